//! Dispatch on one station, whose workers, masters and core keep dying.

mod model;
mod workload;

use futures_util::future::{join, join_all};
use serde_json::json;
use tokio::time::sleep;
use waystation_protocol::session::DispatchRole;

use super::{
    FAULT_PHASE, RECOVERY_PHASE,
    checkers::{Findings, directory},
    cluster::{Cluster, Defect, Run},
    lan::Lan,
    nemesis,
    rng::Rng,
    scenarios::SECOND,
    seeds, simulate,
    station::Station,
};

const DEFAULT_SEEDS: u64 = 2;

pub fn run(seed: u64, defect: Defect) -> Run {
    simulate(async {
        let mut cluster = Cluster::new(seed, defect);
        let config = json!({
            "sessionSeatGraceMs": "4s",
            "dispatchAckTtlMs": "3s",
            "dispatch": {"master_timeout_ms": "5s", "task_stale_ms": "4s", "blocked_ms": "3s"},
        });
        let station = cluster.add_station(&config).await;
        for name in ["m1", "m2"] {
            cluster.add_agent(station.session_as(name, DispatchRole::Master));
        }
        for name in workload::WORKERS {
            cluster.add_agent(station.session_as(name, DispatchRole::Worker(None)));
        }

        let span = 2 * FAULT_PHASE;
        let work = cluster.agents.iter().map(|agent| workload::work(agent, &cluster.trace, span));
        join(join_all(work), nemesis::inject_faults(&cluster, &cluster.stations, span)).await;
        sleep(RECOVERY_PHASE).await;
        let findings = Findings::default();
        // A restart fills the directory from the store, so they are compared before it.
        directory::check(&cluster, &findings).await;

        // The next core must not give any notice again.
        station.crash().await;
        cluster.tamper();
        station.start().await;
        sleep(RECOVERY_PHASE).await;
        model::check(&cluster, &findings).await;
        cluster.finish(&findings)
    })
}

#[test]
fn no_task_is_lost_or_doubled_and_each_notice_comes_once() {
    seeds::assert_no_violation(DEFAULT_SEEDS, run);
}

#[test]
fn a_group_that_could_not_be_stored_keeps_no_worker() {
    simulate(async {
        let rng = Rng::new(1);
        let station = Station::new(&Lan::new(rng.fork()), "s0", json!({}), rng.fork());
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
