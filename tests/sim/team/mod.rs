//! A master with a random graph of tasks, and workers on several stations that fail and lose their grants.

mod model;

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures_util::future::{join_all, join4};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use waystation_protocol::{dispatch::Grant, session::DispatchRole};

use super::{
    CALM, Run, STORM,
    checkers::{Check, Violation},
    dice::Dice,
    holds_on_every_seed,
    lan::Lan,
    nemesis, simulate,
    station::Station,
    workload::{Actor, Diary},
};
use crate::messages::{HostEdit, PeersMsg};

/// Each with the files that it covers, as bits.
const PATHS: [(&str, u8); 5] = [
    ("src/**", 0b0011),
    ("src/a.rs", 0b0001),
    ("src/b.rs", 0b0010),
    ("docs", 0b0100),
    ("tests/*.rs", 0b1000),
];

/// What the sessions know, apart from the product.
#[derive(Default)]
struct Team {
    diary: Diary,
    /// Each task that the master has tried to send.
    plan: RefCell<BTreeMap<String, Planned>>,
    /// The tasks that a worker has finished, whether or not it could say so.
    finished: RefCell<BTreeSet<String>>,
    violations: RefCell<Vec<Violation>>,
}

#[derive(Clone, Default)]
struct Planned {
    depends_on: Vec<String>,
    covers: u8,
    /// The result of its send, if that was accepted.
    sent: Option<Value>,
}

impl Team {
    fn violate(&self, check: Check, what: String) {
        self.violations.borrow_mut().push(Violation { check, what });
    }
}

/// `omitted` is an argument that the master leaves out, though the checkers count on it.
pub(super) fn run(seed: u64, omitted: &str) -> Run {
    simulate(async {
        let dice = Dice::new(seed);
        let team = Team::default();
        let lan = Lan::new(dice.fork());
        let diary = &team.diary;
        let config =
            json!({"sessionSeatGraceMs": "8s", "sessionSeatTimeoutMs": "12s", "maxReplyChain": 0});
        let mut stations = Vec::new();
        let mut actors = Vec::new();
        for number in 0..dice.between(2, 4) {
            let station = Station::new(&lan, &format!("s{number}"), config.clone(), dice.fork());
            station.start().await;
            if number == 0 {
                actors.push(Actor::new(
                    station.session_as("boss", DispatchRole::Master),
                    dice.fork(),
                ));
            }
            for letter in ["a", "b"].iter().take(dice.between(1, 2) as usize) {
                let worker =
                    station.session_as(&format!("w{number}{letter}"), DispatchRole::Worker(None));
                actors.push(Actor::new(worker, dice.fork()));
            }
            stations.push(station);
        }
        let (boss, workers) = actors.split_first().unwrap();
        let create = json!({"mode": "dispatch", "name": "crew", "autoClaim": dice.chance(0.5)});
        let group = boss.client.ok("ws_create_collab", create).await["collabId"].take();
        for worker in workers {
            worker.client.ok("ws_list_hosts", json!({})).await;
        }
        let until = Instant::now() + 2 * STORM + 3 * CALM;
        join4(
            lead(boss, workers, &team, &group, omitted, until),
            join_all(workers.iter().map(|worker| work(worker, &team, until))),
            nemesis::rage(&lan, &stations, &actors, dice.fork(), diary, 2 * STORM),
            join_all(
                stations[1..]
                    .iter()
                    .map(|station| grant(station, &stations[0], dice.fork(), diary)),
            ),
        )
        .await;
        model::check(boss, &team, &group).await;
        Run { story: diary.story(), sends: diary.sends().len(), violations: team.violations.take() }
    })
}

/// The owner of `station` allows dispatch, and now and then takes that back for a while.
async fn grant(station: &Station, home: &Station, dice: Dice, diary: &Diary) {
    let edit = async |edit| loop {
        if let Some(hub) = station.hub.load_full()
            && let Ok(Ok(())) = hub.peers.ask(|reply| PeersMsg::Edit(home.id, edit, reply)).await
        {
            break;
        }
        sleep(Duration::from_secs(1)).await;
    };
    edit(HostEdit::Allow(Grant::Dispatch)).await;
    if dice.chance(0.4) {
        sleep(dice.millis(5_000, 60_000)).await;
        diary.note(format!("{} denies", station.name()));
        edit(HostEdit::Deny(None)).await;
        sleep(dice.millis(10, 10_000)).await;
        edit(HostEdit::Allow(Grant::Dispatch)).await;
    }
}

async fn lead(
    boss: &Actor,
    workers: &[Actor],
    team: &Team,
    group: &Value,
    omitted: &str,
    until: Instant,
) {
    let dice = &boss.dice;
    let began = Instant::now();
    let names = Vec::from_iter(workers.iter().map(|it| it.client.name.as_str()));
    for number in 0.. {
        let is_planning = began.elapsed() < 2 * STORM;
        sleep(if is_planning { dice.millis(200, 3_000) } else { dice.millis(9_000, 11_000) }).await;
        if Instant::now() + CALM > until {
            return;
        }
        if is_planning && dice.chance(0.03) {
            let spawn = json!({"name": "more", "station": dice.pick(workers).client.station.id});
            let spawning = boss.call(&team.diary, "ws_dispatch_spawn", spawn);
            let _ = tokio::time::timeout(Duration::from_secs(1), spawning).await;
        }
        if number == 0 || !is_planning || dice.chance(0.2) {
            boss.call(&team.diary, "ws_dispatch_claim", json!({"sessionIds": names})).await;
            continue;
        }
        let known: Vec<_> = team
            .plan
            .borrow()
            .iter()
            .filter(|(_, it)| it.sent.is_some())
            .map(|(id, _)| id.clone())
            .collect();
        let depends_on: Vec<_> = (0..dice.between(0, 2))
            .filter(|_| !known.is_empty())
            .map(|_| dice.pick(&known).clone())
            .collect();
        let id = format!("T{number}");
        let (path, covers) = *dice.pick(&PATHS);
        let mut task = json!({"collabId": group, "taskId": id, "dependsOn": depends_on, "toSessionIds": ["any"], "paths": [path]});
        // A direct assignment may overlap, so it names no paths.
        let is_direct = dice.chance(0.2);
        if is_direct {
            task["toSessionIds"] = json!([dice.pick(&names)]);
            task["paths"] = Value::Null;
        }
        task.as_object_mut().unwrap().remove(omitted);
        let planned =
            Planned { depends_on, covers: if is_direct { 0 } else { covers }, sent: None };
        team.plan.borrow_mut().insert(id.clone(), planned);
        let sent = boss.write(&team.diary, task).await;
        team.plan.borrow_mut().get_mut(&id).unwrap().sent = sent.filter(|sent| sent["ok"] == true);
    }
}

/// Does each task that it reads, and reports on it until that is answered for good.
async fn work(worker: &Actor, team: &Team, until: Instant) {
    let Actor { client, dice, .. } = worker;
    let mut cursor = json!(0);
    while Instant::now() < until {
        sleep(dice.millis(100, 600)).await;
        let read =
            client.try_call("ws_check_inbox", json!({"after": cursor, "waitMs": 20_000})).await;
        let Some(page) = read.filter(|page| page["ok"] == true) else { continue };
        cursor = page["cursor"].clone();
        for task in
            page["messages"].as_array().unwrap().iter().filter(|entry| entry["type"] == "task")
        {
            let id = task["taskId"].as_str().unwrap();
            team.diary.note(format!("{} begins {id}", client.name));
            if let Some(early) = team.plan.borrow()[id]
                .depends_on
                .iter()
                .find(|it| !team.finished.borrow().contains(*it))
            {
                team.violate(
                    Check::DependenciesFirst,
                    format!("{id} is begun before {early} is finished"),
                );
            }
            sleep(dice.millis(100, 3_000)).await;
            let kind = if id.ends_with("13") || dice.chance(0.03) { "error" } else { "result" };
            team.finished.borrow_mut().extend((kind == "result").then(|| id.to_owned()));
            let report = json!({"collabId": task["collabId"], "taskId": id, "type": kind});
            let is_passing = |answer: Value| {
                ["store-failed", "tool-timeout", "internal-error"]
                    .iter()
                    .any(|code| answer["code"] == *code)
            };
            while worker.write(&team.diary, report.clone()).await.is_none_or(is_passing) {
                sleep(Duration::from_secs(1)).await;
            }
        }
    }
}

#[test]
fn tasks_keep_their_order_and_each_ends_or_is_reported() {
    holds_on_every_seed(50, |seed| run(seed, ""));
}

#[test]
fn each_checker_can_fail() {
    for (omitted, check) in [
        ("dependsOn", Check::DependenciesFirst),
        ("paths", Check::PathsApart),
        ("dependsOn", Check::EndsOrIsReported),
    ] {
        assert!(
            (0..20)
                .any(|seed| run(seed, omitted).violations.iter().any(|found| found.check == check)),
            "{check:?}"
        );
    }
}
