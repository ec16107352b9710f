//! Drives the real binary over MCP, and measures the floor in between, under the same conditions.

mod asks;
mod builds;
mod commands;
mod direct;
mod dispatch;
#[cfg(target_os = "linux")]
mod files;
mod floor;
#[cfg(target_os = "linux")]
mod footprint;
mod forum;
#[cfg(target_os = "linux")]
mod growth;
#[cfg(target_os = "linux")]
mod landing;
#[cfg(target_os = "linux")]
mod meaning;
mod memory;
mod neighbours;
mod scale;
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/process/support/mod.rs"]
mod support;
mod viewer;

use std::{
    path::Path,
    time::{Duration, Instant},
};

use floor::Floor;
use serde_json::{Value, json};
use support::{Session, Station, gather};
use sysinfo::{Pid, ProcessesToUpdate, System};

const TEXT: &str = "The migration is done and the tests pass. Please review the diff before noon, \
                    and tell me if the rollback script needs another look.";
/// Each round has a fresh client, whose rate limit lets this many pushes through at once.
const PUSHES_PER_ROUND: usize = 25;
const ROUNDS: usize = 40;
/// Sends of each round after the client's rate limit is used up.
const PACED_PER_ROUND: usize = 50;
const SENDERS: usize = 8;
const SENDS_EACH: usize = 1_000;
/// Fewer than the calls that one session may have running.
const PIPELINED: usize = 200;

#[derive(Default)]
struct Samples(Vec<Duration>);

impl Samples {
    fn time<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let began = Instant::now();
        let output = work();
        self.0.push(began.elapsed());
        output
    }

    fn percentile_ms(&self, percent: usize) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort();
        sorted[sorted.len() * percent / 100].as_secs_f64() * 1e3
    }

    fn print(&self, what: &str, floor: &Samples) {
        let p50 = self.percentile_ms(50);
        let p99 = self.percentile_ms(99);
        println!(
            "{what:<44}{p50:>8.2}{p99:>8.2}{:>13.1}{:>9}",
            p50 / floor.percentile_ms(50),
            self.0.len()
        );
    }
}

#[derive(Default)]
struct Latencies {
    delivered: Samples,
    to_push: Samples,
    paced: Samples,
}

fn latencies(here: &Station, there: &Station, floor: &mut Floor) -> Latencies {
    let ann = here.claude("ann");
    let mut bo = there.claude("bo");
    let collab = gather(&ann, &[&bo]);
    let mut measured = Latencies::default();
    for round in 0..ROUNDS {
        // What the last round left waiting would be pushed in this one.
        bo.inbox();
        bo = bo.resume();
        bo.entry(&collab);
        floor.measure(PUSHES_PER_ROUND);
        for number in 0..PUSHES_PER_ROUND {
            let text = format!("{round}-{number}: {TEXT}");
            let began = Instant::now();
            measured.delivered.time(|| ann.send(&collab, &text));
            measured.to_push.0.push(bo.pushed_at(&text).1 - began);
        }
        while ann.send(&collab, TEXT)["delivery"]["targets"][0]["reason"] != "paced" {}
        for _ in 0..PACED_PER_ROUND {
            measured.paced.time(|| ann.send(&collab, TEXT));
        }
    }
    measured
}

/// Messages a second from eight members to their manager, until the last is in its inbox.
fn throughput(senders: &Station, receiver: &Station) -> (f64, Vec<Session>) {
    let manager = receiver.claude("manager");
    let members: Vec<_> = (0..SENDERS).map(|n| senders.claude(&format!("member {n}"))).collect();
    let collab = gather(&manager, &members.iter().collect::<Vec<_>>());
    let held =
        || manager.ok("ws_check_inbox", json!({"limit": 1}))["total"].as_u64().unwrap() as usize;
    let before = held();
    let began = Instant::now();
    let members = std::thread::scope(|scope| {
        let send_all = |member: Session| {
            for _ in 0..SENDS_EACH {
                member.send(&collab, TEXT);
            }
            member
        };
        let threads: Vec<_> =
            members.into_iter().map(|member| scope.spawn(move || send_all(member))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    support::until("all have arrived", || held() - before == SENDERS * SENDS_EACH);
    ((SENDERS * SENDS_EACH) as f64 / began.elapsed().as_secs_f64(), members)
}

/// Makes the same call `count` times, with up to `PIPELINED` of them open at once. All must succeed.
fn repeat(session: &Session, tool: &str, arguments: Value, count: usize) {
    let calls = vec![arguments; PIPELINED];
    for done in (0..count).step_by(PIPELINED) {
        for result in session.call_many(tool, &calls[..PIPELINED.min(count - done)]) {
            assert_eq!(result["ok"], true, "{tool}: {result}");
        }
    }
}

fn rss_mb(pid: u32) -> f64 {
    let pid = Pid::from_u32(pid);
    let mut system = System::new();
    system.refresh_processes(ProcessesToUpdate::Some(&[pid]), true);
    system.process(pid).unwrap().memory() as f64 / 1e6
}

fn main() {
    if std::env::args().any(|argument| argument == floor::SERVE) {
        return floor::serve();
    }
    // On the project's disk: the system's temporary folder may be in memory, where a sync is free.
    let folder = tempfile::tempdir_in(Path::new(env!("CARGO_TARGET_TMPDIR"))).unwrap();
    let station =
        |name: &'static str| Station::under(folder.path(), name, json!({"maxReplyChain": 0}));
    let named: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    // Those that are not run by default need root, a browser, a model or a second build.
    let parts: &[(&str, bool, &dyn Fn())] = &[
        ("send", true, &|| sending(folder.path(), &station)),
        ("builds", false, &|| builds::measure(folder.path())),
        ("direct", true, &|| direct::measure(&station)),
        ("dispatch", true, &|| dispatch::measure(&station("dispatch"))),
        ("forum", true, &|| forum::measure(station)),
        ("viewer", true, &|| viewer::measure(station)),
        ("asks", false, &|| asks::measure(&station)),
        ("memory", true, &|| memory::measure(&station("memory"))),
        #[cfg(target_os = "linux")]
        ("meaning", false, &|| meaning::measure(&station("meaning"))),
        ("scale", true, &|| scale::measure(&station)),
        #[cfg(target_os = "linux")]
        ("growth", true, &|| growth::measure(&station)),
        ("neighbours", true, &|| neighbours::measure(&station("neighbours"))),
        #[cfg(target_os = "linux")]
        ("footprint", true, &|| footprint::measure(&station)),
        #[cfg(target_os = "linux")]
        ("stations", false, &|| scale::stations(folder.path())),
        #[cfg(target_os = "linux")]
        ("files", false, &|| files::measure(folder.path())),
        #[cfg(target_os = "linux")]
        ("landing", false, &|| landing::measure(folder.path())),
    ];
    for (name, is_default, measure) in parts {
        if named.iter().any(|wanted| wanted == name) || (named.is_empty() && *is_default) {
            measure();
        }
    }
}

type Build<'a> = &'a dyn Fn(&'static str) -> Station;

fn sending(folder: &Path, station: Build) {
    let mut floor = Floor::new(folder);
    let one = station("one");
    let local = latencies(&one, &one, &mut floor);
    let remote = latencies(&station("here"), &station("there"), &mut floor);

    println!("{:<44}{:>8}{:>8}{:>13}{:>9}", "", "p50 ms", "p99 ms", "p50 / floor", "samples");
    floor.calls.print("bare MCP call", &floor.both);
    floor.commits.print("synced commit", &floor.both);
    floor.both.print("floor: the one, then the other", &floor.both);
    for (place, measured) in [("one station", local), ("two stations", remote)] {
        measured.paced.print(&format!("send, answered as paced, {place}"), &floor.both);
        measured.delivered.print(&format!("send, answered as delivered, {place}"), &floor.both);
        measured.to_push.print(&format!("send to push, {place}"), &floor.both);
    }

    let (two_stations, _) = throughput(&station("here"), &station("there"));
    let busy = station("busy");
    let (one_station, members) = throughput(&busy, &busy);
    println!(
        "\nmessages a second, {SENDERS} senders: {one_station:.0} on one station, {two_stations:.0} across two"
    );
    let bridge = rss_mb(members[0].pid());
    let core = rss_mb(busy.core_pid().unwrap());
    println!("RSS after that: {bridge:.1} MB for a bridge, {core:.1} MB for the core");
    drop((members, busy));
    commands::measure(folder, station, &floor.both);
}

/// A line of the process's status, such as `VmHWM`.
#[cfg(target_os = "linux")]
fn status_mb(pid: u32, key: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let kib = status.split_once(key).unwrap().1.split_whitespace().nth(1).unwrap();
    kib.parse::<f64>().unwrap() * 1024.0 / 1e6
}
