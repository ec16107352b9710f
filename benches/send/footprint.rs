//! What it costs to have waystation there at all: its start, its memory and its idle time.

use std::{fs, process::Command, time::Duration};

use serde_json::json;

use crate::{
    Build, SENDERS, Samples, TEXT, floor, status_mb,
    support::{
        client::{McpClient, isolated},
        gather,
    },
};

const STARTS: usize = 100;
const IDLE: Duration = Duration::from_secs(30);

fn list_tools(server: Command) -> McpClient {
    let mut client = McpClient::start(server, "bench", &json!({})).unwrap();
    let request = client.request("tools/list", &json!({})).unwrap();
    client.reply(request).unwrap();
    client
}

/// Of the threads that it has now.
fn cpu(pid: u32) -> Duration {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    let stats = threads.flat_map(|thread| fs::read_to_string(thread.path().join("schedstat")));
    stats.map(|stat| Duration::from_nanos(stat.split(' ').next().unwrap().parse().unwrap())).sum()
}

pub fn measure(station: Build) {
    let home = station("home");
    let sessions: Vec<_> = (0..SENDERS).map(|n| home.claude(&format!("session {n}"))).collect();
    let peers = [station("left").claude("left"), station("right").claude("right")];
    let collab = gather(&sessions[0], &sessions[1..].iter().chain(&peers).collect::<Vec<_>>());
    for session in sessions.iter().chain(&peers) {
        session.send(&collab, TEXT);
    }
    let bridge = sessions[1].pid();
    let core = home.core_pid().unwrap();

    let bare = || {
        let mut server = isolated(&std::env::current_exe().unwrap(), home.home());
        server.arg(floor::SERVE);
        server
    };
    let idle = list_tools(bare());
    // Before the idle time, in which a system may take pages back.
    for (what, pid) in [("bare rmcp server", idle.server.id()), ("bridge", bridge), ("core", core)]
    {
        let all = status_mb(pid, "VmRSS");
        let own = status_mb(pid, "RssAnon");
        println!(
            "{what}: RSS {all:.1} MB, of which {own:.1} MB are its own and not the program's shared pages"
        );
    }

    // Until the threads for the disk have gone.
    std::thread::sleep(Duration::from_secs(12));
    let before = cpu(core);
    std::thread::sleep(IDLE);
    let share = cpu(core).saturating_sub(before).as_secs_f64() / IDLE.as_secs_f64();
    println!("idle core with {SENDERS} sessions and 2 peers: {:.3}% of a CPU", share * 100.0);

    let (mut floor, mut ours) = <(Samples, Samples)>::default();
    for _ in 0..STARTS {
        drop((floor.time(|| list_tools(bare())), ours.time(|| list_tools(home.command()))));
    }
    floor.print("start until tools/list, bare server", &floor);
    ours.print("start until tools/list", &floor);
}
