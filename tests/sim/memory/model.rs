//! The life of the model's helper process.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use serde_json::json;
use tokio::time::{Instant, sleep};
use waystation_memory::meaning::{FromModel, ToModel};
use waystation_protocol::{
    ids::Nonce,
    ipc::{HookEvent, HookReport, MemoryInput},
};

use super::project;
use crate::{
    machine::ModelProcess,
    memory,
    net::Channel,
    sim::{
        cluster::{Cluster, Defect},
        scenarios::{MINUTE, SECOND},
        simulate,
    },
};

const LOADING: Duration = Duration::from_secs(3);

/// Counts the helpers that are running.
#[derive(Default)]
pub struct Helpers(Arc<AtomicUsize>);

impl Helpers {
    pub fn start(&self) -> ModelProcess {
        let (ours, theirs) = tokio::io::duplex(1 << 16);
        let running = self.0.clone();
        running.fetch_add(1, Relaxed);
        tokio::spawn(async move {
            let mut core = Channel::new(Box::new(theirs));
            sleep(LOADING).await;
            let mut answer = FromModel::Ready(Nonce([1; 16]));
            while core.send(&answer).await.is_ok() {
                answer = match core.expect().await {
                    Ok(ToModel::Record(_)) => FromModel::Vector(vec![1]),
                    Ok(ToModel::Question(_)) => FromModel::Nearest(Vec::new()),
                    Err(_) => break,
                };
            }
            running.fetch_sub(1, Relaxed);
        });
        ModelProcess::new(ours, ())
    }

    fn running(&self) -> usize {
        self.0.load(Relaxed)
    }
}

#[test]
fn no_write_and_no_hook_waits_for_the_helper_which_ends_when_it_is_idle() {
    simulate(async {
        let mut cluster = Cluster::new(0, Defect::None);
        let station = cluster.add_station(&json!({"memory": {"model": "some/model"}})).await;
        let ann = station.session("ann");
        let pending =
            async || ann.ok("waystone_status", json!({})).await["model"]["pending"].take();
        assert_eq!((pending().await, station.helpers().running()), (json!(0), 0));

        ann.ok(
            "waystone_write",
            json!({"records": [{"kind": "fact", "body": "The linker is mold"}]}),
        )
        .await;
        assert_eq!(pending().await, 1);
        sleep(LOADING + SECOND).await;
        assert_eq!((pending().await, station.helpers().running()), (json!(0), 1));
        sleep(16 * MINUTE).await;
        assert_eq!(station.helpers().running(), 0);

        let input: MemoryInput =
            serde_json::from_value(json!({"project": project(), "typed": "Which linker?"}))
                .unwrap();
        let event = HookEvent::Prompt { pushed: Vec::new(), typed: true, only_pushes: false };
        let report =
            HookReport { memory: Some(input), ..HookReport::bare(ann.id.clone(), None, event) };
        let hub = station.running();
        let began = Instant::now();
        let call = memory::call_of(&hub, Some(&ann.id), &report).unwrap();
        assert!(
            memory::remember(&hub, &report, call, 9_000).await.unwrap().offer.text.contains("mold")
        );
        assert!(began.elapsed() < SECOND / 4, "this is the simulator's time");
        sleep(SECOND).await;
        assert_eq!(station.helpers().running(), 1);
    });
}
