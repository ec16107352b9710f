//! A checked task in a repository of 10,000 files, in turn with the bare git commands for the same.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Duration,
};

use serde_json::json;

use super::{
    Samples,
    support::{
        Session, Station, eventually, items, pair_stations,
        plan::{Plan, master_in, shell},
        switch::Switch,
        text,
    },
};

const FOLDERS: usize = 100;
const FILES_EACH: usize = 100;
const TASKS: usize = 40;
/// Git reads every file that is as new as its index, so a checkout is left to age for this long.
const AGEING: Duration = Duration::from_millis(1_100);

pub fn measure(folder: &Path) {
    let mut switch = Switch::under(folder);
    let [laptop, server] = [1, 2].map(|number| switch.plug_in(number));
    // The benchmark itself connects as the worker.
    let command = ["sh", "-c", "echo $WAYSTATION_SESSION_ID > ~/worker; exec sleep 3600"];
    let launcher = json!({"command": command, "cwd": "~/app", "runChecks": true});
    for station in [&laptop, &server] {
        station.configure("dispatch", json!({"launchers": {"claude": launcher}}));
        station.configure("persistentCore", json!(true));
    }
    let (_, repository) = master_in(&laptop, "app");
    for number in 0..FOLDERS * FILES_EACH {
        let path = format!("app/{}/{number}.txt", number / FILES_EACH);
        laptop.write(&path, format!("line {number}\n").repeat(40));
    }
    shell(&repository, "git add -A; git -c gc.auto=0 commit -qm files; git gc -q");
    shell(server.home(), &format!("git clone -q --no-local {} app", repository.display()));
    let plan = Plan::new(&laptop, json!({"check": "true"}));

    time(&plan);
    pair_stations(&laptop, &server);
    for grant in ["dispatch", "spawn"] {
        server.cli(&["peer", "allow", laptop.read(".waystation/instance-id").trim(), grant]);
    }
    count_bytes(&plan, &server, &switch);
}

fn spawn(plan: &Plan, station: &Station, name: &str) -> (Session, PathBuf) {
    let there = station.read(".waystation/instance-id");
    let order = json!({"name": name, "worktree": true, "station": there.trim()});
    let call = plan.boss.mcp().begin_call("ws_dispatch_spawn", &order).unwrap();
    let id = eventually("its id", || station.read("worker").strip_suffix('\n').map(String::from));
    let mut bridge = station.command();
    bridge
        .env("WAYSTATION_ROLE", "worker")
        .env("WAYSTATION_SESSION_ID", &id)
        .env("WAYSTATION_SESSION_NAME", name);
    let worker = Session::start(station, bridge, "plain", name, &id);
    let folder = PathBuf::from(text(&plan.boss.mcp().end_call(call).unwrap()["cwd"]));
    age(&folder);
    (worker, folder)
}

fn age(checkout: &Path) {
    std::thread::sleep(AGEING);
    shell(checkout, "git status");
}

fn await_task(worker: &Session) {
    loop {
        let page = worker.ok("ws_check_inbox", json!({"unread": true, "waitMs": 60_000}));
        if items(&page["messages"]).iter().any(|entry| entry["type"] == "task") {
            return;
        }
    }
}

fn time(plan: &Plan) {
    let (worker, worktree) = spawn(plan, &plan.boss.station, "here");
    let bare = plan.repository.with_file_name("bare");
    shell(
        &plan.repository,
        &format!("git branch group; git worktree add -q -b task0 {}", bare.display()),
    );
    age(&bare);
    for number in 0..=TASKS {
        plan.send("task", &format!("T{number}"), json!({}));
    }
    await_task(&worker);

    let (mut ours, mut floor) = <(Samples, Samples)>::default();
    for number in 0..TASKS {
        let change = format!("echo more >> 0/{number}.txt; git commit -qam change");
        shell(&worktree, &change);
        let result = plan.message("result", &format!("T{number}"), json!({"text": "Done."}));
        ours.time(|| {
            worker.ok("ws_send_message", result);
            await_task(&worker);
        });
        shell(&bare, &change);
        floor.time(|| bare_commands(&bare, number + 1));
    }
    println!(
        "\n{:<44}{:>8}{:>8}{:>13}{:>9}",
        "10,000 files", "p50 ms", "p99 ms", "p50 / bare", "samples"
    );
    floor.print("the bare git commands", &floor);
    ours.print("from a result to the next task", &floor);
    plan.send("cancel", &format!("T{TASKS}"), json!({}));
    plan.boss.ok("ws_dispatch_release", json!({"sessionId": "here"}));
}

/// What a person would type: see that all is committed, merge, check, move the branch, see that
/// nothing is left over, and start the next task's branch.
fn bare_commands(worktree: &Path, next: usize) {
    let switch = format!("git checkout -q -b task{next} group");
    let lines = [
        "git status --porcelain",
        "git merge -q group",
        "git diff --name-only group HEAD",
        "sh -c true",
        "git update-ref refs/heads/group HEAD",
        "git status --porcelain",
        &switch,
    ];
    for line in lines {
        let words: Vec<_> = line.split(' ').collect();
        let mut command = Command::new(words[0]);
        let done = command.args(&words[1..]).current_dir(worktree).stdout(Stdio::null()).status();
        assert!(done.unwrap().success(), "{line}");
    }
}

fn count_bytes(plan: &Plan, server: &Station, switch: &Switch) {
    let (worker, worktree) = spawn(plan, server, "there");
    let on_the_wire = || switch.bytes_to(1) + switch.bytes_to(2);
    println!(
        "\n{:<44}{:>12}{:>12}{:>8}",
        "a landing between stations, bytes", "its bundle", "the wire", "ratio"
    );
    for (id, files, bytes) in
        [("one line", 1, 30), ("10 files of 4 KB", 10, 3_000), ("100 files of 40 KB", 100, 30_000)]
    {
        plan.send("task", id, json!({}));
        await_task(&worker);
        let change = format!(
            "for n in $(seq {files}); do head -c {bytes} /dev/urandom | base64 >> 1/$((99 + n)).txt; done"
        );
        shell(
            &worktree,
            &format!(
                "{change}; git commit -qam change; git bundle create -q ../bundle HEAD~..HEAD"
            ),
        );
        let bundle = fs::metadata(worktree.with_file_name("bundle")).unwrap().len();

        let before = on_the_wire();
        worker.ok("ws_send_message", plan.message("result", id, json!({"text": "Done."})));
        plan.reaches(id, "done");
        let sent = on_the_wire() - before;
        println!("{id:<44}{bundle:>12}{sent:>12}{:>8.2}", sent as f64 / bundle as f64);
    }
}
