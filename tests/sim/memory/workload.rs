//! Sessions write, replace and retract records, and the person adds rules and erases on every station.

use std::cell::RefCell;

use serde_json::json;
use tokio::time::{Instant, sleep};
use waystation_protocol::{
    admin::{EraseTarget, MemoryCommand},
    ids::StationId,
    memory::{Kind, RecordId, Scope},
    memory_draft::RecordDraft,
};

use super::{contents, project};
use crate::{
    memory::commands,
    sim::{
        FAULT_PHASE,
        agent::Agent,
        checkers::{Check, Findings},
        cluster::Cluster,
        station::Station,
    },
};

/// What has been confirmed to its caller.
#[derive(Default)]
pub struct History {
    pub written: RefCell<Vec<RecordId>>,
    pub erased: RefCell<Vec<(StationId, RecordId)>>,
}

pub async fn write(agent: &Agent, cluster: &Cluster, history: &History) {
    let rng = &agent.rng;
    let began = Instant::now();
    while began.elapsed() < FAULT_PHASE {
        sleep(rng.millis(200, 2_500)).await;
        let recalled = agent
            .call(&cluster.trace, "waystone_recall", json!({"scope": "workspace", "limit": 5}))
            .await;
        let hits = recalled
            .and_then(|mut it| it["hits"].as_array_mut().map(std::mem::take))
            .unwrap_or_default();

        let body = agent.next_text();
        let topic = *rng.pick(&["parser", "linker"]);
        let record = match rng.between(0, 6) {
            0 if !hits.is_empty() => json!({"retracts": [rng.pick(&hits)["id"]]}),
            1 if !hits.is_empty() => {
                json!({"kind": "conclusion", "body": body, "supersedes": rng.pick(&hits)["id"]})
            }
            3 if !hits.is_empty() => {
                json!({"kind": "state", "topic": topic, "body": body, "next": "go on", "supersedes": rng.pick(&hits)["id"]})
            }
            2 => json!({"kind": "conclusion", "body": body}),
            _ => json!({"kind": "state", "topic": topic, "body": body, "next": "go on"}),
        };
        if let Some(mut written) =
            agent.call(&cluster.trace, "waystone_write", json!({"records": [record]})).await
        {
            let ids: Vec<RecordId> =
                serde_json::from_value(written["accepted"].take()).unwrap_or_default();
            history.written.borrow_mut().extend(ids);
        }
    }
}

pub async fn act_as_person(
    station: &Station,
    cluster: &Cluster,
    history: &History,
    findings: &Findings,
) {
    let rng = cluster.rng.fork();
    let began = Instant::now();
    while began.elapsed() < FAULT_PHASE {
        sleep(rng.millis(1_000, 6_000)).await;
        station.clock.awake().await;
        let Some(mut whole) = contents(station).await else { continue };
        whole.retain(|_, (_, body)| !body.is_empty());
        for (eraser, id) in history.erased.borrow().iter() {
            let has_come_back = *eraser == station.id && whole.contains_key(id);
            findings.require(Check::StaysErased, !has_come_back, || {
                format!("{id} is back on {}", station.name())
            });
        }

        let Some(hub) = station.hub.load_full() else { continue };
        let ids: Vec<_> = whole.into_keys().collect();
        if !ids.is_empty() && rng.chance(0.7) {
            let id = rng.pick(&ids).clone();
            let forget = MemoryCommand::Forget(EraseTarget::Ids(vec![id.clone()]));
            if commands::run(&hub, project(), forget).await.is_ok() {
                cluster.trace.note(format!("{} erases {id}", station.name()));
                history.erased.borrow_mut().push((station.id, id));
            }
        } else {
            let body = Some(format!("Never use tool{}", rng.between(0, 1_000_000)));
            let rule = RecordDraft {
                kind: Some(Kind::Rule),
                scope: Some(Scope::Global),
                body,
                ..RecordDraft::default()
            };
            let add = MemoryCommand::Write { drafts: vec![rule], collab: None, only_here: false };
            let written = commands::run(&hub, project(), add).await.unwrap_or_default();
            history.written.borrow_mut().extend(written.accepted);
        }
    }
}
