//! One person's memory on three stations, under every kind of fault and a split network.
//! s1 is paired with s0 and with s2, so what those two write reaches the other only through s1.

mod model;
mod workload;

use std::{collections::BTreeMap, time::Duration};

use futures_util::future::{join_all, join4};
pub use model::Helpers;
use serde_json::json;
use tokio::time::sleep;
use waystation_memory::{db::Db, ids::Place, project::project_at};
use waystation_protocol::{
    memory::{RecordId, Status},
    workspace::{Project, Remote, Repository},
};
use workload::History;

use super::{
    FAULT_PHASE, RECOVERY_PHASE,
    checkers::{Check, Findings},
    cluster::{Cluster, Defect, Run},
    direct::pair,
    nemesis, seeds, simulate,
    station::Station,
};

const DEFAULT_SEEDS: u64 = 2;

/// The project that every session works in.
pub fn project() -> Project {
    let mut project = project_at("/simulated".as_ref());
    let remote = Some(Remote("example.invalid/app".into()));
    project.workspace.repository = Some(Repository { remote, ..Repository::default() });
    project
}

/// Each record's status and body.
type Contents = BTreeMap<RecordId, (Option<Status>, String)>;

/// None if the station's core is down.
async fn contents(station: &Station) -> Option<Contents> {
    let read = |db: &Db| {
        let mut contents = Contents::new();
        for place in [Place::GLOBAL, db.place(&project().workspace)?] {
            for record in db.records(place)? {
                let status = db.find(place, &record.id)?.map(|stored| stored.status);
                contents.insert(record.id, (status, record.body));
            }
        }
        Ok(contents)
    };
    station.hub.load_full()?.with_memory(&project(), read).await.ok()
}

pub fn run(seed: u64, defect: Defect) -> Run {
    simulate(async {
        let mut cluster = Cluster::new(seed, defect);
        for _ in 0..3 {
            let station = cluster.add_station(&json!({"memory": {"rulesMax": 200}})).await;
            cluster.add_agent(station.session(&format!("{}a", station.name())));
        }
        sleep(Duration::from_secs(1)).await;
        for end in [0, 2] {
            pair(&cluster.stations[end], &cluster.stations[1], Default::default()).await;
        }

        let history = History::default();
        let findings = Findings::default();
        let act = |station| workload::act_as_person(station, &cluster, &history, &findings);
        join4(
            join_all(cluster.agents.iter().map(|agent| workload::write(agent, &cluster, &history))),
            join_all(cluster.stations.iter().map(act)),
            nemesis::inject_faults(&cluster, &cluster.stations, FAULT_PHASE),
            nemesis::split_network(&cluster, FAULT_PHASE),
        )
        .await;
        sleep(RECOVERY_PHASE).await;

        check(&cluster, &history, &findings).await;
        Run { sends: history.written.borrow().len(), ..cluster.finish(&findings) }
    })
}

async fn check(cluster: &Cluster, history: &History, findings: &Findings) {
    let first = contents(&cluster.stations[0]).await.unwrap();
    for station in &cluster.stations {
        let name = station.name();
        let own = contents(station).await.unwrap();
        for id in own.keys().chain(first.keys()).chain(history.written.borrow().iter()) {
            let (here, there) = (own.get(id), first.get(id));
            findings.require(Check::OneMemory, here.is_some() && here == there, || {
                format!("{id} is {here:?} on {name}, and {there:?} on s0")
            });
        }
        for (_, id) in history.erased.borrow().iter() {
            let is_erased = own.get(id).is_none_or(|(_, body)| body.is_empty());
            findings.require(Check::StaysErased, is_erased, || format!("{name} has {id}"));
        }
    }
}

#[test]
fn paired_memories_converge_and_what_was_erased_stays_erased() {
    seeds::assert_no_violation(DEFAULT_SEEDS, run);
}
