//! A master with a random graph of tasks, and workers on several stations that fail and lose their grants.

mod model;
pub mod workload;

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures_util::future::{join_all, join4};
use serde_json::{Value, json};
use tokio::time::Instant;
use waystation_protocol::session::DispatchRole;

use super::{
    FAULT_PHASE, RECOVERY_PHASE,
    agent::Agent,
    checkers::{Findings, directory},
    cluster::{Cluster, Defect, Run},
    nemesis, seeds, simulate,
};

const DEFAULT_SEEDS: u64 = 2;
/// How long the master adds tasks, and the faults go on.
const PLANNING_PHASE: Duration = FAULT_PHASE.saturating_mul(2);

/// What the sessions know, apart from the product.
struct Team {
    cluster: Cluster,
    group: Value,
    /// When the workers stop.
    deadline: Instant,
    /// Each task that the master has tried to send.
    plan: RefCell<BTreeMap<String, Planned>>,
    /// The tasks that a worker has finished, whether or not it could say so.
    finished: RefCell<BTreeSet<String>>,
    findings: Findings,
}

#[derive(Clone, Default)]
struct Planned {
    depends_on: Vec<String>,
    /// The files that its paths cover, as bits.
    files: u8,
    /// The result of its send, if that was accepted.
    sent: Option<Value>,
}

impl Team {
    async fn start(seed: u64, defect: Defect) -> Self {
        let mut cluster = Cluster::new(seed, defect);
        let config =
            json!({"sessionSeatGraceMs": "8s", "sessionSeatTimeoutMs": "12s", "maxReplyChain": 0});
        for number in 0..cluster.rng.between(2, 4) {
            let station = cluster.add_station(&config).await;
            if number == 0 {
                cluster.add_agent(station.session_as("boss", DispatchRole::Master));
            }
            let worker = |name: String| station.session_as(&name, DispatchRole::Worker(None));
            cluster.add_agent(worker(format!("w{number}a")));
            if cluster.rng.chance(0.5) {
                cluster.add_agent(worker(format!("w{number}b")));
            }
        }
        let (master, workers) = cluster.agents.split_first().unwrap();
        let auto_claim = cluster.rng.chance(0.5);
        let create = json!({"mode": "dispatch", "name": "crew", "autoClaim": auto_claim});
        let group = master.client.ok("ws_create_collab", create).await["collabId"].take();
        // A station must know the master's before it can grant it anything.
        for worker in workers {
            worker.client.ok("ws_list_hosts", json!({})).await;
        }
        Self {
            cluster,
            group,
            deadline: Instant::now() + PLANNING_PHASE + 3 * RECOVERY_PHASE,
            plan: RefCell::default(),
            finished: RefCell::default(),
            findings: Findings::default(),
        }
    }

    fn master(&self) -> &Agent {
        &self.cluster.agents[0]
    }

    fn workers(&self) -> &[Agent] {
        &self.cluster.agents[1..]
    }

    /// The plan for a task. A task that the master never sent has an empty one.
    fn planned(&self, id: &str) -> Planned {
        self.plan.borrow().get(id).cloned().unwrap_or_default()
    }
}

pub fn run(seed: u64, defect: Defect) -> Run {
    simulate(async {
        let team = Team::start(seed, defect).await;
        let cluster = &team.cluster;
        let remote_stations = &cluster.stations[1..];
        join4(
            workload::lead(&team),
            join_all(team.workers().iter().map(|worker| workload::work(worker, &team))),
            join_all(remote_stations.iter().map(|station| workload::grant(station, cluster))),
            nemesis::inject_faults(cluster, &cluster.stations, PLANNING_PHASE),
        )
        .await;
        directory::check(cluster, &team.findings).await;
        model::check(&team).await;
        cluster.finish(&team.findings)
    })
}

#[test]
fn tasks_keep_their_order_and_each_ends_or_is_reported() {
    seeds::assert_no_violation(DEFAULT_SEEDS, run);
}
