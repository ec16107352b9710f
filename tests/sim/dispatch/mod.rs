//! Dispatch on one station, whose workers, masters and core keep dying.

mod model;
mod workload;

use futures_util::future::{join, join_all};
use serde_json::json;
use tokio::time::sleep;
use waystation_protocol::session::DispatchRole;

use super::{
    CALM, Run, STORM,
    checkers::Check,
    dice::Dice,
    holds_on_every_seed,
    lan::Lan,
    nemesis,
    scenarios::SECOND,
    simulate,
    station::Station,
    workload::{Actor, Diary},
};

/// `tampering` is SQL that is run while the core is down, after the faults.
fn run(seed: u64, tampering: &str) -> Run {
    simulate(async {
        let dice = Dice::new(seed);
        let diary = Diary::default();
        let lan = Lan::new(dice.fork());
        let config = json!({
            "sessionSeatGraceMs": "4s",
            "dispatchAckTtlMs": "3s",
            "dispatch": {"master_timeout_ms": "5s", "task_stale_ms": "4s", "blocked_ms": "3s"},
        });
        let stations = [Station::new(&lan, "s0", config, dice.fork())];
        let [station] = &stations;
        station.start().await;
        let actors = ["m1", "m2", "w1", "w2", "w3"].map(|name| {
            let dispatch_role = if name.starts_with('m') {
                DispatchRole::Master
            } else {
                DispatchRole::Worker(None)
            };
            Actor::new(station.session_as(name, dispatch_role), dice.fork())
        });
        let work = join_all(actors.iter().map(|actor| workload::work(actor, &diary, 2 * STORM)));
        join(work, nemesis::rage(&lan, &stations, &actors, dice.fork(), &diary, 2 * STORM)).await;
        sleep(CALM).await;
        // Whatever has been told must not be told again by the next core.
        station.crash().await;
        station.disk.execute(tampering);
        station.start().await;
        sleep(CALM).await;
        let violations = model::check(station, &actors, &diary).await;
        Run { story: diary.story(), sends: diary.sends().len(), violations }
    })
}

#[test]
fn no_task_is_lost_or_doubled_and_each_notice_comes_once() {
    holds_on_every_seed(50, |seed| run(seed, ""));
}

#[test]
fn a_group_that_could_not_be_stored_keeps_no_worker() {
    simulate(async {
        let dice = Dice::new(1);
        let station = Station::new(&Lan::new(dice.fork()), "s0", json!({}), dice.fork());
        station.start().await;
        let master = station.session_as("m1", DispatchRole::Master);
        let _worker = station.session_as("w1", DispatchRole::Worker(None));
        sleep(SECOND).await;
        let create = json!({"mode": "dispatch", "name": "crew", "autoClaim": true});
        station.disk.set_full(true);
        assert_eq!(master.call("ws_create_collab", create.clone()).await["code"], "store-failed");
        station.disk.set_full(false);
        sleep(SECOND).await;
        assert_eq!(master.ok("ws_create_collab", create).await["slaveCount"], 1);
    });
}

#[test]
fn each_checker_can_fail() {
    let second_holder = "UPDATE task SET task = json_insert(task, '$.shares[#]',
        json_set(task -> '$.shares[0]', '$.sessionId', 'w9', '$.status', 'assigned'))";
    for (tampering, check) in [
        ("DELETE FROM task WHERE rowid = 1", Check::NoTaskVanishes),
        (second_holder, Check::OneHolder),
        ("UPDATE task SET task = json_set(task, '$.isStale', json('false'))", Check::NoticesOnce),
    ] {
        let is_caught =
            |seed| run(seed, tampering).violations.iter().any(|found| found.check == check);
        assert!((0..20).any(is_caught), "{check:?}");
    }
}
