//! Questions and permission requests on three stations, under every kind of fault and a split network.
//! s1 is paired with s0 and with s2, which are not paired with each other. The person answers on all three.

mod checkers;
mod workload;

use std::time::Duration;

use futures_util::future::{join_all, join5};
use serde_json::json;
use tokio::time::sleep;
use waystation_protocol::dispatch::Grant;
use workload::Record;

use super::{
    FAULT_PHASE, RECOVERY_PHASE,
    checkers::Findings,
    cluster::{Cluster, Defect, Run},
    direct::pair,
    nemesis, seeds, simulate,
};

const DEFAULT_SEEDS: u64 = 2;

pub fn run(seed: u64, defect: Defect) -> Run {
    simulate(async {
        let mut cluster = Cluster::new(seed, defect);
        for _ in 0..3 {
            let station = cluster
                .add_station(&json!({"sessionSeatGraceMs": "3s", "sessionSeatTimeoutMs": "15s"}))
                .await;
            cluster.add_agent(station.session(&format!("{}a", station.name())));
        }
        sleep(Duration::from_secs(1)).await;
        for end in [0, 2] {
            pair(&cluster.stations[end], &cluster.stations[1], [Grant::Dispatch].into()).await;
        }

        let record = Record::default();
        join5(
            join_all(cluster.agents.iter().map(|agent| workload::ask(agent, &cluster, &record))),
            join_all(
                cluster.agents.iter().map(|agent| workload::request(agent, &cluster, &record)),
            ),
            join_all(
                cluster.stations.iter().map(|station| workload::answer(station, &cluster, &record)),
            ),
            nemesis::inject_faults(&cluster, &cluster.stations, FAULT_PHASE),
            nemesis::split_network(&cluster, FAULT_PHASE),
        )
        .await;
        sleep(RECOVERY_PHASE).await;

        let findings = Findings::default();
        checkers::check(&cluster, &record, &findings).await;
        Run { sends: record.answers.borrow().len(), ..cluster.finish(&findings) }
    })
}

#[test]
fn an_ask_is_answered_at_most_once_also_across_a_partition() {
    seeds::assert_no_violation(DEFAULT_SEEDS, run);
}
