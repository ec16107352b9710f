//! A newcomer catching up on a forum, and then reconnecting with nothing new.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use sysinfo::{Pid, ProcessesToUpdate, System};

use crate::{
    Samples, TEXT,
    support::{Session, Station, gather_in, text, until},
};

const NEWCOMERS: usize = 5;
const RECONNECTS: u32 = 50;
/// Long enough for the link to come back and the heads to be compared.
const RECONNECT_PAUSE: Duration = Duration::from_millis(300);

/// From the acceptance until the newcomer is seated, which is after the last post.
fn catch_up(ann: &Session, newcomer: &Session, forum: &Value, posts: usize) -> Duration {
    ann.ok("ws_invite", json!({"collabId": forum, "targets": [newcomer.target()]}));
    newcomer.pushed("ws_approve_invite");
    let began = Instant::now();
    newcomer.consent("ws_approve_invite", json!({"collabId": forum, "approve": true}));
    newcomer.pushed_at(&format!("before this session joined: {posts}.")).1 - began
}

/// The frames that the first core has sent and got, and the CPU time of both.
fn spent(sessions: [&Session; 2]) -> (u64, u64) {
    let net = sessions[0].status()["net"].take();
    let mut system = System::new();
    let cores = sessions.map(|session| Pid::from_u32(session.station.core_pid().unwrap()));
    system.refresh_processes(ProcessesToUpdate::Some(&cores), true);
    let frames = ["framesIn", "framesOut"].map(|count| net[count].as_u64().unwrap());
    (
        frames.iter().sum(),
        cores.iter().map(|core| system.process(*core).unwrap().accumulated_cpu_time()).sum(),
    )
}

/// Frames and milliseconds of CPU for each.
fn reconnect(ann: &Session, bo: &Session, forum: &Value) -> (f64, f64) {
    let id = bo.status()["instanceId"].take();
    let before = spent([ann, bo]);
    for _ in 0..RECONNECTS {
        for verb in ["block", "trust"].iter() {
            ann.station.cli(&["peer", verb, text(&id)]);
        }
        std::thread::sleep(RECONNECT_PAUSE);
    }
    let after = spent([ann, bo]);
    until("the link is up", || ann.send(forum, TEXT)["delivery"]["state"] == "delivered");
    let each = |total: u64| total as f64 / f64::from(RECONNECTS);
    (each(after.0 - before.0), each(after.1 - before.1))
}

pub fn measure(station: impl Fn(&'static str) -> Station) {
    println!(
        "\n{:<10}{:>16}{:>20}{:>20}{:>12}",
        "posts", "catch-up ms", "reconnect frames", "reconnect CPU ms", "search ms"
    );
    for posts in [1_000, 10_000] {
        let ann = station("ann").claude("ann");
        let forum = gather_in("forum", &ann, &[]);
        let mut catch_ups = Samples::default();
        let mut searches = Samples::default();
        for _ in 0..posts {
            ann.send(&forum, TEXT);
        }
        let mut last = None::<Session>;
        for _ in 0..NEWCOMERS {
            for member in last.iter() {
                member.ok("ws_leave_collab", json!({"collabId": forum}));
            }
            until("ann is alone", || ann.entry(&forum)["memberCount"] == 1);
            catch_ups.0.push(catch_up(
                &ann,
                last.insert(station("bo").claude("bo")),
                &forum,
                posts,
            ));
            searches
                .time(|| ann.ok("ws_view_ledger", json!({"collabId": forum, "query": "nowhere"})));
        }
        let (frames, cpu_ms) = reconnect(&ann, last.as_ref().unwrap(), &forum);
        let [catch_up, search] = [catch_ups, searches].map(|samples| samples.percentile_ms(50));
        println!("{posts:<10}{catch_up:>16.0}{frames:>20.1}{cpu_ms:>20.1}{search:>12.0}");
    }
}
