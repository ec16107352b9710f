//! A plan of checked tasks, done by spawned workers on several stations that fail. Some workers lie,
//! some exit, and the master cancels some tasks.

mod checkers;
mod workload;

use std::time::Duration;

use futures_util::future::{join_all, join3};
use serde_json::{Value, json};
use tokio::time::Instant;
use waystation_protocol::{dispatch::Grant, session::DispatchRole};

use super::{
    FAULT_PHASE, RECOVERY_PHASE,
    agent::Agent,
    checkers::Findings,
    cluster::{Cluster, Defect, Run},
    nemesis, seeds, simulate,
    team::workload::edit_host,
};
use crate::messages::HostEdit;

const DEFAULT_SEEDS: u64 = 2;
/// How long the master adds tasks, and the faults go on.
const PLANNING_PHASE: Duration = FAULT_PHASE;

struct Plan {
    cluster: Cluster,
    group: Value,
    /// When the master and the workers stop.
    deadline: Instant,
}

impl Plan {
    async fn start(seed: u64, defect: Defect) -> Self {
        let mut cluster = Cluster::new(seed, defect);
        let config = json!({
            "sessionSeatGraceMs": "8s", "sessionSeatTimeoutMs": "12s", "maxReplyChain": 0,
            "dispatch": {"launchers": {"claude": {"cwd": std::env::temp_dir()}}},
        });
        for _ in 0..cluster.rng.between(2, 3) {
            cluster.add_station(&config).await;
        }
        cluster.add_agent(cluster.stations[0].session_as("boss", DispatchRole::Master));
        for station in cluster.stations.clone().iter().skip(1) {
            cluster.add_agent(station.session(&format!("owner-{}", station.name())));
        }
        let master = &cluster.agents[0].client;
        let create = json!({"mode": "dispatch", "name": "plan", "check": "test"});
        let group = master.ok("ws_create_collab", create).await["collabId"].take();

        for Agent { client: owner, .. } in &cluster.agents[1..] {
            // A station must know the master's before it can grant it anything.
            owner.ok("ws_list_hosts", json!({})).await;
            for grant in [Grant::Dispatch, Grant::Spawn] {
                edit_host(&owner.station, master.station.id, HostEdit::Allow(grant)).await;
            }
        }
        Self { cluster, group, deadline: Instant::now() + PLANNING_PHASE + 3 * RECOVERY_PHASE }
    }

    fn master(&self) -> &Agent {
        &self.cluster.agents[0]
    }

    /// Empty if the master cannot read them just now.
    async fn tasks(&self) -> Vec<Value> {
        let ledger = json!({"collabId": self.group, "limit": 1});
        let ledger = self.master().client.try_call("ws_view_ledger", ledger).await;
        ledger.unwrap_or_default()["tasks"].as_array().cloned().unwrap_or_default()
    }
}

pub fn run(seed: u64, defect: Defect) -> Run {
    simulate(async {
        let plan = Plan::start(seed, defect).await;
        let cluster = &plan.cluster;
        join3(
            join_all(cluster.stations.iter().map(|station| workload::play_workers(station, &plan))),
            workload::lead(&plan),
            nemesis::inject_faults(cluster, &cluster.stations, PLANNING_PHASE),
        )
        .await;
        let findings = Findings::default();
        checkers::check(&plan, &findings).await;
        cluster.finish(&findings)
    })
}

#[test]
fn each_task_lands_once_after_its_check_or_not_at_all() {
    seeds::assert_no_violation(DEFAULT_SEEDS, run);
}
