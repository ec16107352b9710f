//! One session's sends, while another session of the same station does its worst.

use std::{thread, time::Duration};

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::{
    PIPELINED, Samples, TEXT, memory, repeat,
    support::{Session, Station, crew, gather},
};

const SENDS: usize = 600;
/// Spreads the sends over several rounds of a slow load.
const PAUSE: Duration = Duration::from_millis(2);
const LONG_MESSAGES: usize = 10_000;
const PAGE: usize = 500;
/// More than a sweep of an inbox gets through while the sends of one row are measured.
const UNREAD: usize = 10_000;
/// Lets the sweeps of the last row end before the quiet sends of the next.
const REST: Duration = Duration::from_secs(10);

/// The sessions that make the loads. They share no collab with the session that is measured.
struct Neighbour {
    /// It manages `collab`, and its inbox has many long messages and then a page of short ones.
    manager: Session,
    member: Session,
    collab: Value,
    master: Session,
    _workers: [Session; 2],
    group: Value,
    /// In each of these collabs of the manager, the member has `UNREAD` messages.
    to_mute: Value,
    to_leave: Value,
}

/// What the neighbour does, and how it does the round with a given number.
type Load = (&'static str, fn(&Neighbour, usize));

const LOADS: &[Load] = &[
    ("200 sends of 16,000 characters at once", |neighbour, _| {
        let letter = json!({"collabId": neighbour.collab, "text": "x".repeat(16_000)});
        neighbour.pipeline("ws_send_message", letter);
    }),
    ("200 ws_status at once", |neighbour, _| neighbour.pipeline("ws_status", json!({}))),
    ("200 ws_check_inbox of 500 at once", |neighbour, _| {
        neighbour.pipeline("ws_check_inbox", json!({"limit": PAGE}));
    }),
    ("a search of 10,000 long messages", |neighbour, _| {
        neighbour.manager.ok("ws_check_inbox", json!({"query": "absent"}));
    }),
    ("tasks with 20 of the worst globs", Neighbour::book_and_cancel),
    // The bridge passes the first of these on to the core, and refuses the second itself.
    ("calls of just under 1 MiB", |neighbour, _| neighbour.send_too_much((1 << 20) - 4_096)),
    ("calls of 4 MiB", |neighbour, _| neighbour.send_too_much(4 << 20)),
    ("waystone_write of 100 records", |neighbour, round| {
        let record = |n| memory::record(2, &format!("Round {round} has found result {n}."));
        let records: Vec<_> = (0..100_usize).map(record).collect();
        neighbour.manager.ok("waystone_write", json!({"records": records}));
    }),
    ("leaving with 10,000 unread", |neighbour, round| {
        if round == 0 {
            neighbour.member.ok("ws_leave_collab", json!({"collabId": neighbour.to_leave}));
        }
        thread::sleep(PAUSE);
    }),
    // It comes last, because its sweeps go on for longer than `REST`.
    ("muting and unmuting with 10,000 unread", |neighbour, round| {
        let mute = json!({"collabId": neighbour.to_mute, "muted": round % 2 == 0});
        neighbour.member.ok("ws_set_mute", mute);
    }),
];

impl Neighbour {
    fn new(station: &Station) -> Self {
        let manager = station.plain("manager");
        let member = station.plain("member");
        let collab = gather(&manager, &[&member]);
        let long = json!({"collabId": collab, "text": "Ünïcode words 文字 ".repeat(400)});
        repeat(&member, "ws_send_message", long, LONG_MESSAGES);
        repeat(&member, "ws_send_message", json!({"collabId": collab, "text": "Done."}), PAGE);
        let [to_mute, to_leave] = [(); 2].map(|()| {
            let collab = gather(&manager, &[&member]);
            repeat(&manager, "ws_send_message", json!({"collabId": collab, "text": TEXT}), UNREAD);
            collab
        });

        let master = station.master("boss");
        let workers = ["busy", "free"].map(|name| station.worker(name));
        let group = crew(&master, &workers);
        let paths: Vec<_> = (0..20).map(|n| format!("{}{n}", "a".repeat(180))).collect();
        let held = json!({
            "collabId": group, "type": "task", "taskId": "held", "text": "Do it.",
            "toSessionIds": [workers[0].code()], "paths": paths,
        });
        master.ok("ws_send_message", held);
        Self { manager, member, collab, master, _workers: workers, group, to_mute, to_leave }
    }

    fn pipeline(&self, tool: &str, arguments: Value) {
        repeat(&self.manager, tool, arguments, PIPELINED);
    }

    fn send_too_much(&self, bytes: usize) {
        let letter = json!({"collabId": self.collab, "text": "x".repeat(bytes)});
        assert_eq!(self.manager.call("ws_send_message", letter)["ok"], false);
    }

    /// Each glob nearly matches each path of the held task, at every place in it.
    fn book_and_cancel(&self, round: usize) {
        let id = format!("T{round}");
        let paths: Vec<_> = (0..20).map(|n| format!("*{}b{n}*", "a".repeat(90))).collect();
        let task = json!({
            "collabId": self.group, "type": "task", "taskId": id, "text": "Do it.",
            "toSessionIds": ["any"], "paths": paths,
        });
        self.master.ok("ws_send_message", task);
        let cancel =
            json!({"collabId": self.group, "type": "cancel", "taskId": id, "text": "Drop it."});
        self.master.ok("ws_send_message", cancel);
    }
}

fn sends(sender: &Session, collab: &Value) -> Samples {
    let mut samples = Samples::default();
    for _ in 0..SENDS {
        thread::sleep(PAUSE);
        samples.time(|| sender.send(collab, TEXT));
    }
    samples
}

pub fn measure(station: &Station) {
    let ann = station.plain("ann");
    let bo = station.plain("bo");
    let collab = gather(&ann, &[&bo]);
    let mut neighbour = Neighbour::new(station);

    println!(
        "\n{:<44}{:>11}{:>11}{:>8}{:>8}{:>13}{:>8}",
        "a send in ms, beside", "quiet p50", "quiet p99", "p50", "p99", "p99 / quiet", "rounds"
    );
    for (name, load) in LOADS {
        thread::sleep(REST);
        let quiet = sends(&ann, &collab);
        let over = &CancellationToken::new();
        let neighbour = &mut neighbour;
        let (loaded, rounds) = thread::scope(|scope| {
            let rounds = scope.spawn(move || {
                let mut round = 0;
                while !over.is_cancelled() {
                    load(neighbour, round);
                    round += 1;
                }
                round
            });
            // The load must stop even if a send panics, or the scope would never end.
            let stop = over.drop_guard_ref();
            let loaded = sends(&ann, &collab);
            drop(stop);
            (loaded, rounds.join().unwrap())
        });

        let [quiet_p50, quiet_p99] = [50, 99].map(|percent| quiet.percentile_ms(percent));
        let [p50, p99] = [50, 99].map(|percent| loaded.percentile_ms(percent));
        println!(
            "{name:<44}{quiet_p50:>11.2}{quiet_p99:>11.2}{p50:>8.2}{p99:>8.2}{:>13.1}{rounds:>8}",
            p99 / quiet_p99
        );
    }
}
