//! Managed collabs and forums on 3 to 8 stations, while the network splits and managers come and go.

mod checkers;
mod forums;
mod sharing;
mod stories;
mod workload;

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use futures_util::future::{join_all, join4};
use serde_json::json;
use tokio::time::sleep;
use waystation_protocol::peer::Payload;

use super::{
    CALM, Run, STORM,
    checkers::{Check, Findings},
    dice::Dice,
    holds_on_every_seed,
    lan::Lan,
    nemesis, simulate,
    station::Station,
    workload::{Actor, Diary},
};
use crate::runtime::faults::Faults;
use checkers::History;

/// `sabotage` breaks each core as it starts, and `tamper` is SQL for each store before the checks.
pub(super) fn run(seed: u64, sabotage: fn(&Faults), tamper: &str) -> Run {
    simulate(async {
        let dice = Dice::new(seed);
        let diary = Diary::default();
        let lan = Lan::new(dice.fork());
        let config = json!({
            "sessionSeatGraceMs": "4s", "sessionSeatTimeoutMs": "15s", "managerLossTimeoutMs": "6s",
            "sessionTakeoverWindowMs": "5s", "handoverConfirmTimeoutMs": "6s", "forumSyncIntervalMs": "20s",
            "lastingCollabs": dice.chance(0.3), "maxReplyChain": 0,
        });
        let mut stations = Vec::new();
        let mut actors = Vec::new();
        for number in 0..dice.between(3, 8) {
            let station = Station::new(&lan, &format!("s{number}"), config.clone(), dice.fork());
            station.sabotage(sabotage);
            station.start().await;
            for letter in ["a", "b"].iter().take(1 + usize::from(dice.chance(0.25))) {
                actors
                    .push(Actor::new(station.session(&format!("s{number}{letter}")), dice.fork()));
            }
            stations.push(station);
        }
        let work = |span| {
            join_all(actors.iter().map(|actor| workload::work(actor, &actors, &diary, span)))
        };
        work(Duration::from_secs(5)).await;
        // With few other faults, more takeovers get through.
        let plagued = &stations[..dice.between(1, stations.len() as u64) as usize];
        let faults = nemesis::rage(&lan, plagued, &actors, dice.fork(), &diary, STORM);
        let history = History::default();
        let splits = nemesis::split(&lan, &stations, dice.fork(), &diary, STORM);
        join4(work(STORM), faults, splits, history.record(&stations, STORM)).await;
        sleep(CALM).await;

        stations.iter().for_each(|station| station.disk.execute(tamper));
        let mut findings = Findings::default();
        checkers::check(&stations, &actors, &diary, &history, &mut findings).await;
        // Mail for the manager of a fork stays queued until a person decides.
        let decided =
            join_all(actors.iter().map(|actor| workload::terminate_forks(actor, &diary))).await;
        sleep(if decided.contains(&true) { CALM / 2 } else { Duration::ZERO }).await;
        findings.0.extend(super::checkers::check(&stations, &actors, &diary).await);
        Run { story: diary.story(), sends: diary.sends().len(), violations: findings.0 }
    })
}

#[test]
fn collabs_and_forums_converge_after_faults() {
    holds_on_every_seed(100, |seed| run(seed, |_| {}, ""));
}

fn is_caught(sabotage: fn(&Faults), tamper: &str, by: Check) -> bool {
    (0..100)
        .any(|seed| run(seed, sabotage, tamper).violations.iter().any(|found| found.check == by))
}

fn swallow(faults: &Faults, is_meant: fn(&Payload) -> bool) {
    *faults.swallow.lock().unwrap() = Some(is_meant);
}

#[test]
fn a_manager_who_ignores_a_takeover_is_caught() {
    assert!(is_caught(|faults| swallow(faults, is_forced_ledger), "", Check::OneManager));
}

fn is_forced_ledger(payload: &Payload) -> bool {
    matches!(payload, Payload::Ledger(_)) && json!(payload).to_string().contains("forced")
}

#[test]
fn a_collab_that_does_not_thaw_is_caught() {
    assert!(is_caught(|faults| faults.no_good_news.store(true, Relaxed), "", Check::TrueReason));
}

#[test]
fn mail_that_does_not_follow_the_role_is_caught() {
    assert!(is_caught(|faults| faults.no_forwarding.store(true, Relaxed), "", Check::NothingLost));
}

#[test]
fn a_missing_post_is_caught() {
    let lose_one = "DELETE FROM log_entry WHERE rowid = (SELECT max(rowid) FROM log_entry WHERE msg_id NOT NULL AND rowid % 7 = 0)";
    assert!(is_caught(|_| {}, lose_one, Check::SamePosts));
}

#[test]
fn posts_in_their_order_of_arrival_are_caught() {
    assert!(is_caught(|_| {}, "UPDATE log_entry SET depth = arrival", Check::SameOrder));
}

#[test]
fn memory_that_is_not_passed_on_is_caught() {
    assert!(is_caught(|faults| faults.no_copying.store(true, Relaxed), "", Check::SameMemory));
}
