//! Managed collabs and forums on 3 to 8 stations, while the network splits and managers come and go.

mod checkers;
mod forums;
pub mod managed;
mod sharing;
mod terms;
mod workload;

use std::time::Duration;

use futures_util::future::{join_all, join4};
use serde_json::json;
use terms::TermHistory;
use tokio::time::sleep;

use super::{
    FAULT_PHASE, RECOVERY_PHASE,
    checkers::{Findings, check_all},
    cluster::{Cluster, Defect, Run},
    nemesis, seeds, simulate,
};

const DEFAULT_SEEDS: u64 = 2;
/// Time for the collabs to form before the first fault.
const WARM_UP: Duration = Duration::from_secs(5);

pub fn run(seed: u64, defect: Defect) -> Run {
    simulate(async {
        let cluster = start_cluster(seed, defect).await;
        let Cluster { agents, stations, trace, .. } = &cluster;
        let work =
            |span| join_all(agents.iter().map(|agent| workload::work(agent, &cluster, span)));
        work(WARM_UP).await;

        // With few other faults, more takeovers get through.
        let faulty = cluster.rng.between(1, stations.len() as u64) as usize;
        let terms = TermHistory::default();
        join4(
            work(FAULT_PHASE),
            nemesis::inject_faults(&cluster, &stations[..faulty], FAULT_PHASE),
            nemesis::split_network(&cluster, FAULT_PHASE),
            terms.record(stations, FAULT_PHASE),
        )
        .await;
        sleep(RECOVERY_PHASE).await;

        cluster.tamper();
        let findings = Findings::default();
        checkers::check(&cluster, &terms, &findings).await;
        // Mail for the manager of a fork stays queued until a person decides.
        let decisions = agents.iter().map(|agent| workload::terminate_forks(agent, trace));
        if join_all(decisions).await.contains(&true) {
            sleep(RECOVERY_PHASE / 2).await;
        }
        check_all(&cluster, &findings).await;
        cluster.finish(&findings)
    })
}

async fn start_cluster(seed: u64, defect: Defect) -> Cluster {
    let mut cluster = Cluster::new(seed, defect);
    let config = json!({
        "sessionSeatGraceMs": "4s",
        "sessionSeatTimeoutMs": "15s",
        "managerLossTimeoutMs": "6s",
        "sessionTakeoverWindowMs": "5s",
        "handoverConfirmTimeoutMs": "6s",
        "forumSyncIntervalMs": "20s",
        "lastingCollabs": cluster.rng.chance(0.3),
        "maxReplyChain": 0,
    });
    for _ in 0..cluster.rng.between(3, 8) {
        let station = cluster.add_station(&config).await;
        cluster.add_agent(station.session(&format!("{}a", station.name())));
        if cluster.rng.chance(0.25) {
            cluster.add_agent(station.session(&format!("{}b", station.name())));
        }
    }
    cluster
}

#[test]
fn collabs_and_forums_converge_after_faults() {
    seeds::assert_no_violation(DEFAULT_SEEDS, run);
}
