//! Mail in managed collabs on 2 to 4 stations, under every kind of fault.

mod workload;

use futures_util::future::{join, join_all};
use serde_json::json;
use tokio::time::sleep;

use super::{
    FAULT_PHASE, RECOVERY_PHASE,
    checkers::{self, Findings},
    cluster::{Cluster, Defect, Run},
    nemesis, seeds, simulate,
};

const DEFAULT_SEEDS: u64 = 2;

pub fn run(seed: u64, defect: Defect) -> Run {
    simulate(async {
        let mut cluster = Cluster::new(seed, defect);
        let config = json!({
            "sessionSeatGraceMs": "8s",
            "sessionSeatTimeoutMs": "15s",
            // This timer frees the seat of a session whose join has expired. A restart resets it.
            // It must end within the recovery phase, or the checks find its `Dismiss` in flight.
            "joinConfirmTtlMs": "45s",
            "messageTtlMs": if cluster.rng.chance(0.3) { "12s" } else { "7d" },
            "queueMaxPerCollab": if cluster.rng.chance(0.2) { 4 } else { 10_000 },
            "maxReplyChain": 0,
            "lastingCollabs": seed % 2 == 1,
        });
        for _ in 0..cluster.rng.between(2, 4) {
            let station = cluster.add_station(&config).await;
            cluster.add_agent(station.session(&format!("{}a", station.name())));
            if cluster.rng.chance(0.5) {
                cluster.add_agent(station.session(&format!("{}b", station.name())));
            }
        }

        let work = cluster.agents.iter().map(|agent| workload::work(agent, &cluster, FAULT_PHASE));
        let faults = nemesis::inject_faults(&cluster, &cluster.stations, FAULT_PHASE);
        join(join_all(work), faults).await;
        sleep(RECOVERY_PHASE).await;

        cluster.tamper();
        let findings = Findings::default();
        checkers::check_all(&cluster, &findings).await;
        cluster.finish(&findings)
    })
}

#[test]
fn the_delivery_promise_holds_under_faults() {
    seeds::assert_no_violation(DEFAULT_SEEDS, run);
}

#[test]
fn a_seed_replays_exactly() {
    assert_eq!(run(0, Defect::None).lines, run(0, Defect::None).lines);
}
