//! A send on a station with ten times as much of one thing, and on as many stations as a collab can have.

use serde_json::{Value, json};

use crate::{
    Build, Samples, TEXT, rss_mb,
    support::{Session, Station, gather},
};

const SESSIONS: usize = 10;
const COLLABS: usize = 10;
const MESSAGES: usize = 3_000;
const ROUNDS: usize = 20;
const SENDS_PER_ROUND: usize = 15;

/// A sender, the collab that it writes in, and the other sessions. No push paces its receiver.
fn crowd(
    station: &Station,
    sessions: usize,
    collabs: usize,
    messages: usize,
) -> (Value, Vec<Session>) {
    let all: Vec<_> = (0..sessions).map(|n| station.plain(&format!("session {n}"))).collect();
    for session in all.iter() {
        session.ok("ws_list_collabs", json!({}));
    }
    let collab =
        (0..collabs).map(|_| gather(&all[0], &[&all[1]])).reduce(|first, _| first).unwrap();
    for _ in 0..messages {
        all[0].send(&collab, TEXT);
    }
    (collab, all)
}

pub fn measure(station: Build) {
    let sizes = [[1, 1, 1], [10, 1, 1], [1, 10, 1], [1, 1, 10]]
        .map(|[s, c, m]| (s * SESSIONS, c * COLLABS, m * MESSAGES));
    let crowds = sizes
        .map(|(sessions, collabs, messages)| crowd(&station("crowd"), sessions, collabs, messages));
    let mut samples = sizes.map(|_| Samples::default());
    for _ in 0..ROUNDS {
        for ((collab, sessions), samples) in crowds.iter().zip(&mut samples) {
            for _ in 0..SENDS_PER_ROUND {
                samples.time(|| sessions[0].send(collab, TEXT));
            }
        }
    }
    println!("\nsessions, collabs, messages; the third figure is against the first row");
    for (size, measured) in sizes.iter().zip(&samples) {
        measured.print(&format!("send, {size:?}"), &samples[0]);
    }
    let core = crowds[1].1[0].station.core_pid().unwrap();
    println!("RSS of the core with {} sessions: {:.1} MB", sizes[1].0, rss_mb(core));
}

#[cfg(target_os = "linux")]
pub fn stations(folder: &std::path::Path) {
    use crate::support::{items, switch::Switch, until};

    const STATIONS: u8 = 32;
    let mut switch = Switch::under(folder);
    let sessions: Vec<_> =
        (1..=STATIONS).map(|n| switch.plug_in(n).claude(&format!("s{n}"))).collect();
    let ([manager, members @ ..], mut scans, mut sends) =
        (&sessions[..], Samples::default(), Samples::default())
    else {
        return;
    };
    for member in members.iter() {
        member.status();
    }
    until("all are found", || {
        items(&scans.time(|| manager.ok("ws_list_hosts", json!({})))["hosts"]).len()
            == members.len()
    });
    let collab = gather(manager, &members.iter().collect::<Vec<_>>());
    // Within the clients' rate limit.
    for number in 0..20 {
        let text = format!("{number}: {TEXT}");
        let began = std::time::Instant::now();
        manager.send(&collab, &text);
        sends.0.extend(
            members.iter().map(|member| member.pushed_at(&format!("\n{text}")).1 - began).max(),
        );
    }
    println!(
        "\n{STATIONS} stations: all found by scan {}; a send is pushed on the last in {:.0} ms (p50), {:.0} ms at most; the manager's core has {:.1} MB",
        scans.0.len(),
        sends.percentile_ms(50),
        sends.percentile_ms(99),
        rss_mb(manager.station.core_pid().unwrap())
    );
}
