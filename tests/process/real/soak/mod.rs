//! Three machines in all modes, under crashes, suspension, link loss and roster churn, for `SOAK_SECS`.

mod landing;
mod users;

use std::{
    collections::BTreeMap,
    fs,
    time::{Duration, Instant},
};

use landing::Landings;
use rand::{random_range, seq::IndexedRandom};
use rustix::process::Resource;
use serde_json::{Value, json};
use sysinfo::Signal;
use users::Users;

use crate::support::{Session, cap, gather_in, items, signal, switch::Switch, text, until};

/// A descriptor that leaks with each visitor soon makes the core deaf.
const DESCRIPTORS: u64 = 128;
const BEAT: Duration = Duration::from_millis(25);
/// Caches fill, and closed sessions pile up for their grace, so a shorter run shows no leak.
const LONG_RUN: Duration = Duration::from_secs(600);

/// RSS in kB, descriptors, and async tasks.
fn footprint(session: &Session) -> [u64; 3] {
    let status = session.status();
    let pid = session.station.core_pid().unwrap();
    let own = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let rss =
        own.split_once("RssAnon:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap();
    [
        rss,
        fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count() as u64,
        status["asyncTasks"].as_u64().unwrap(),
    ]
}

#[derive(Default)]
struct Books {
    /// The texts that each session is owed, in order, by sender and collab.
    owed: BTreeMap<String, BTreeMap<(String, String), Vec<String>>>,
    sent: usize,
}

impl Books {
    /// `all` are the sessions whose inboxes are checked.
    fn send(&mut self, sender: &Session, mut message: Value, all: &[Session]) {
        self.sent += 1;
        let words = format!("#{}", self.sent);
        let collab = text(&message["collabId"]).to_owned();
        message["text"] = words.as_str().into();
        let has_files = message["files"].is_array();
        for target in items(&sender.ok("ws_send_message", message)["delivery"]["targets"]) {
            if all.iter().any(|session| target["sessionId"] == session.id) {
                let stream = (sender.id.clone(), format!("{collab} {has_files}"));
                self.owed
                    .entry(text(&target["sessionId"]).into())
                    .or_default()
                    .entry(stream)
                    .or_default()
                    .push(words.clone());
            }
        }
    }

    fn is_settled(&self, session: &Session) -> bool {
        let mut got = BTreeMap::<_, Vec<_>>::new();
        for entry in session.inbox().iter().filter(|entry| entry["type"] != "notice") {
            let stream = (
                text(&entry["from"]["sessionId"]).into(),
                format!("{} {}", text(&entry["collabId"]), entry["files"].is_array()),
            );
            got.entry(stream)
                .or_default()
                .push(text(&entry["text"]).rsplit(' ').next().unwrap().to_owned());
        }
        let owed = &self.owed[&session.id];
        for (stream, texts) in &got {
            assert!(
                owed[stream].starts_with(texts),
                "{} has mail twice or out of order in {stream:?}",
                session.name
            );
        }
        got == *owed
    }
}

#[test]
#[ignore = "needs root"]
fn soak() {
    let span =
        Duration::from_secs(std::env::var("SOAK_SECS").map_or(20, |secs| secs.parse().unwrap()));
    let mut switch = Switch::new();
    let stations = [1, 2, 3].map(|number| switch.plug_in(number));
    for station in stations.iter() {
        station.configure("maxReplyChain", json!(0));
    }
    for station in stations.iter() {
        station.write("notes", vec![7; 100_000]);
    }
    landing::equip(&stations);
    let mut all = [
        stations[0].master("boss"),
        stations[0].worker("w1"),
        stations[1].worker("w2"),
        stations[2].worker("w3"),
    ];
    for session in all.iter() {
        session.status();
    }
    until("they have met", || all[0].ok("ws_list_hosts", json!({}))["hosts"][1].is_object());
    let [managed, forum] =
        ["managed", "forum"].map(|mode| gather_in(mode, &all[0], &Vec::from_iter(&all[1..])));
    let home = all[0].status()["instanceId"].take();
    for station in stations[1..].iter() {
        for grant in ["dispatch", "spawn"] {
            station.cli(&["peer", "allow", text(&home), grant]);
        }
    }
    let group =
        all[0].ok("ws_create_collab", json!({"mode": "dispatch", "name": "crew"}))["collabId"]
            .take();
    all[0].ok("ws_dispatch_claim", json!({"sessionIds": ["w1", "w2", "w3"]}));
    let mut users = Users::pair(&stations);
    let mut landings = Landings::start(&stations);
    // The first core is never killed, so that whatever it leaks adds up.
    let core = stations[0].core_pid().unwrap();
    cap(core, Resource::Nofile, DESCRIPTORS);

    let began = Instant::now();
    let mut books = Books::default();
    let mut faults = [0; 5];
    let mut samples = Vec::new();
    // One session's station may be out of action for the round.
    let work = |books: &mut Books, users: &mut Users, all: &[Session], absent: Option<usize>| {
        for _ in 0..random_range(10..60) {
            let at = random_range(0..all.len());
            let collab = [&managed, &forum, &group].choose(&mut rand::rng()).copied().unwrap();
            let mut message = json!({"collabId": collab, "type": "reply"});
            if collab == &group {
                let kind = if at == 0 { "task" } else { "result" };
                message = json!({"collabId": collab, "type": kind, "taskId": format!("T{at}-{}", random_range(0..20))});
                // A task for any worker may wait in the queue, and its result then names no receiver.
                if at == 0 {
                    message["toSessionIds"] = json!(["all"]);
                }
            }
            message["files"] = json!((random_range(0..50) == 0).then_some(["notes"]));
            if Some(at) != absent {
                books.send(&all[at], message, all);
            }
            std::thread::sleep(BEAT);
        }
        // The first station has two of `all`, and each other has one.
        users.write(absent.map(|at| at - 1));
    };
    // The first core rightly keeps each task and record, so a long run makes fewer of them. The pace
    // shares no factor with the number of faults, so each kind of fault still follows some.
    let pace = if span >= LONG_RUN { 3 } else { 1 };
    while began.elapsed() < span {
        let round = faults.iter().sum::<usize>();
        // This comes just before the fault, which then finds jobs, landings and syncs under way.
        if round.is_multiple_of(pace) {
            users.answer_and_ask();
            users.remember();
            landings.advance();
        }
        let fault = round % faults.len();
        let victim = random_range(2..4);
        let station = all[victim].station.clone();
        faults[fault] += 1;
        match fault {
            0 => station.kill_core(),
            1 => {
                let pid = all[victim].status()["core"]["pid"].as_u64().unwrap() as u32;
                signal(pid, Signal::Stop);
                work(&mut books, &mut users, &all, Some(victim));
                signal(pid, Signal::Continue);
            }
            2 => {
                switch.ip(&format!("link set port{victim} nomaster"));
                for _ in 0..random_range(1..5) {
                    work(&mut books, &mut users, &all, None);
                }
                switch.ip(&format!("link set port{victim} master switch"));
            }
            3 => {
                let at = random_range(0..all.len());
                all[at].kill();
                all[at] = all[at].resume();
            }
            _ => {
                for collab in [&managed, &forum] {
                    let visitor = stations[0].plain("visitor");
                    all[0].ok(
                        "ws_invite",
                        json!({"collabId": collab, "targets": [visitor.target()]}),
                    );
                    visitor.join(collab);
                    visitor.ok("ws_leave_collab", json!({"collabId": collab}));
                }
                samples.push(footprint(&all[0]));
            }
        }
        work(&mut books, &mut users, &all, None);
    }

    for session in all.iter() {
        until("all mail has come", || books.is_settled(session));
    }
    users.assert_settled();
    landings.assert_settled();
    for (at, session) in all.iter().enumerate() {
        let words = format!("is {} deaf?", session.name);
        all[usize::from(at == 0)].ok(
            "ws_send_message",
            json!({"collabId": managed, "text": words, "toSessionId": session.code()}),
        );
        session.pushed(&words);
        assert_eq!(session.status()["actorRestarts"], json!({}));
        session.station.assert_sound();
    }
    let peak = |part: &[[u64; 3]]| {
        [0, 1, 2].map(|at| part.iter().map(|sample| sample[at]).max().unwrap_or(0))
    };
    let quarters = Vec::from_iter(samples.chunks(samples.len().div_ceil(4).max(1)).map(peak));
    println!(
        "{} sends; of each fault {faults:?}; peak kB, descriptors and tasks in each quarter: {quarters:?}",
        books.sent
    );
    assert_eq!(stations[0].core_pid(), Some(core));
    if span >= LONG_RUN {
        assert!(
            (0..3).all(|at| quarters[3][at] * 4 <= quarters[1][at] * 5),
            "something has grown by more than a quarter"
        );
    }
}
