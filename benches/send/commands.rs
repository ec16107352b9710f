//! A process for each send: our command line, and hcom's if `HCOM_BIN` names it. hcom between two
//! devices also needs `mosquitto`. Give it no route out, or it looks for updates.

use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread::{self, sleep},
    time::{Duration, Instant},
};

use serde_json::json;
use tempfile::TempDir;

use crate::{
    Build, SENDERS, Samples, TEXT,
    support::{Station, client::isolated, eventually, text},
};

const SAMPLES: usize = 60;
const SENDS_EACH: usize = 100;
/// For a receiver to start and begin to wait.
const HEAD_START: Duration = Duration::from_millis(150);
const BROKER_PORT: &str = "21883";

fn printed(mut command: Command) -> String {
    let done = command.stdin(Stdio::null()).output().unwrap();
    assert!(done.status.success(), "{command:?}: {done:?}");
    String::from_utf8(done.stdout).unwrap()
}

fn with(mut command: Command, arguments: &[&str]) -> Command {
    command.args(arguments);
    command
}

/// Times sends, and the wait of a receiving process that ends once it has the message.
fn latencies(
    what: &str,
    floor: &Samples,
    send: impl Fn() -> Command,
    wait: impl Fn() -> Command + Sync,
) {
    let (mut sending, mut received) = <(Samples, Samples)>::default();
    for _ in 0..SAMPLES {
        thread::scope(|scope| {
            let receiver = scope.spawn(|| (printed(wait()), Instant::now()));
            // Not in step with a receiver that polls.
            sleep(HEAD_START + Duration::from_millis(rand::random_range(0..100)));
            let began = Instant::now();
            sending.time(|| printed(send()));
            let (mail, at) = receiver.join().unwrap();
            assert!(mail.contains(TEXT), "{mail}");
            received.0.push(at - began);
        });
    }
    sending.print(&format!("{what}: send"), floor);
    received.print(&format!("{what}: until received"), floor);
}

fn throughput(what: &str, send: impl Fn(&str) -> Command + Sync) {
    let began = Instant::now();
    let send = &send;
    thread::scope(|scope| {
        for name in senders() {
            scope.spawn(move || (0..SENDS_EACH).for_each(|_| _ = printed(send(&name))));
        }
    });
    let rate = (SENDERS * SENDS_EACH) as f64 / began.elapsed().as_secs_f64();
    println!("{what}: {rate:.0} messages a second, {SENDERS} senders");
}

fn senders() -> impl Iterator<Item = String> {
    ('a'..).take(SENDERS).map(|letter| format!("mem{letter}"))
}

fn ours(what: &str, floor: &Samples, here: &Station, there: &Station) {
    let call = |station: &Station, name: &str, tool: &str, arguments: serde_json::Value| {
        let done =
            station.run(&["call", tool, &arguments.to_string(), "--json", "--session", name]);
        serde_json::from_slice::<serde_json::Value>(&done.stdout).unwrap()
    };
    let _open = [here.plain("keeps the core"), there.plain("keeps the core")];
    let collab =
        call(there, "boss", "ws_create_collab", json!({"name": "c", "topic": "t"}))["collabId"]
            .take();
    for name in senders() {
        let status = call(here, &name, "ws_status", json!({}));
        let target = json!({
            "instanceId": status["instanceId"], "address": "127.0.0.1", "port": here.port,
            "targetSessionId": status["session"]["sessionCode"],
        });
        call(there, "boss", "ws_invite", json!({"collabId": collab, "targets": [target]}));
        let mut approve = json!({"collabId": collab, "approve": true});
        approve["confirmToken"] = eventually("the invitation", || {
            call(here, &name, "ws_approve_invite", approve.clone()).get("confirmToken").cloned()
        });
        assert_eq!(call(here, &name, "ws_approve_invite", approve)["joined"], true);
    }
    there.cli(&["inbox", "--session", "boss"]);
    let send = |name: &str| with(here.command(), &["send", text(&collab), TEXT, "--session", name]);
    latencies(
        what,
        floor,
        || send("mema"),
        || with(there.command(), &["inbox", "--wait", "--session", "boss"]),
    );
    throughput(what, send);
}

struct Hcom(PathBuf, TempDir);

impl Hcom {
    fn command(&self, arguments: &[&str]) -> Command {
        with(isolated(&self.0, self.1.path()), arguments)
    }
}

fn theirs(program: &Path, folder: &Path, floor: &Samples) {
    let [here, there] = [(); 2].map(|()| Hcom(program.into(), TempDir::new_in(folder).unwrap()));
    for name in senders().chain(["boss".into()]) {
        printed(here.command(&["start", "--as", &name]));
    }
    let send =
        |from: &str, to: &str| here.command(&["send", to, "--name", from, "--quiet", "--", TEXT]);
    let wait = |device: &Hcom, name| {
        device.command(&["listen", "--name", name, "--json", "--timeout", "20"])
    };
    latencies("hcom, one device", floor, || send("mema", "@boss"), || wait(&here, "boss"));

    let Ok(mut broker) =
        Command::new("mosquitto").args(["-p", BROKER_PORT]).stderr(Stdio::null()).spawn()
    else {
        return println!("hcom on two devices needs mosquitto on PATH");
    };
    sleep(HEAD_START);
    printed(there.command(&["start", "--as", "cyra"]));
    let opened = printed(here.command(&[
        "relay",
        "new",
        "--broker",
        &format!("mqtt://127.0.0.1:{BROKER_PORT}"),
    ]));
    let token = opened.split_once("relay connect ").unwrap().1.split_whitespace().next().unwrap();
    printed(there.command(&["relay", "connect", token]));
    let far = eventually("the other device", || {
        printed(here.command(&["list", "--names"]))
            .lines()
            .find(|name| name.starts_with("cyra"))
            .map(|name| format!("@{name}"))
    });
    latencies("hcom, two devices", floor, || send("mema", &far), || wait(&there, "cyra"));
    for device in [&here, &there] {
        printed(device.command(&["relay", "off"]));
    }
    broker.kill().and_then(|()| broker.wait()).unwrap();
    throughput("hcom, one device", |name| send(name, "@boss"));
}

pub fn measure(folder: &Path, station: Build, floor: &Samples) {
    println!();
    let one = station("one");
    ours("our CLI, one station", floor, &one, &one);
    ours("our CLI, two stations", floor, &station("here"), &station("there"));
    if let Some(program) = std::env::var_os("HCOM_BIN") {
        theirs(program.as_ref(), folder, floor);
    }
}
