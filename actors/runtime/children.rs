//! An actor's children, and the policy by which they are restarted.

use std::{sync::Arc, time::Duration};

use ractor::{ActorCell, ActorId};
use tokio::time::Instant;

use super::{Health, Kind, Runtime};

/// The pause before a first restart. It doubles with each further failure.
const FIRST_PAUSE: Duration = Duration::from_millis(25);
/// A child that fails this often in a row is parked.
const PARK_AFTER: u32 = 8;
/// A parked child gets another try after this long.
const PARKED_FOR: Duration = Duration::from_secs(5 * 60);
/// A child that ran this long starts with a clean record.
const HEALTHY_AFTER: Duration = Duration::from_secs(30);
/// How long a child may take over a graceful stop before it is killed.
const DRAIN_LIMIT: Duration = Duration::from_secs(5);

pub(super) type Launch = Box<dyn Fn() -> Option<ActorCell> + Send + Sync>;

struct Child {
    kind: Kind,
    label: String,
    /// None for a child that is not restarted.
    launch: Option<Launch>,
    running: Option<ActorCell>,
    launched: Instant,
    failures: u32,
}

impl Child {
    fn title(&self) -> String {
        Health::title(self.kind, &self.label)
    }
}

/// Names a child across its restarts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot(u64);

pub(super) struct Children {
    runtime: Arc<Runtime>,
    /// In the order in which they were first started.
    slots: std::collections::BTreeMap<Slot, Child>,
    next: u64,
}

impl Children {
    pub fn new(runtime: Arc<Runtime>) -> Self {
        Self { runtime, slots: Default::default(), next: 0 }
    }

    pub fn add(&mut self, kind: Kind, label: String, launch: Launch, restart: bool) {
        let running = launch();
        let launched = Instant::now();
        let launch = if restart { Some(launch) } else { None };
        self.next += 1;
        self.slots
            .insert(Slot(self.next), Child { kind, label, launch, running, launched, failures: 0 });
    }

    pub fn relaunch(&mut self, slot: Slot) {
        if let Some(child) = self.slots.get_mut(&slot) {
            child.running = child.launch.as_ref().and_then(|launch| launch());
            child.launched = Instant::now();
            let title = child.title();
            self.record(|health| _ = health.parked.remove(&title));
        }
    }

    /// Forgets a child that has finished its work.
    pub fn finished(&mut self, id: ActorId) {
        if let Some(slot) = self.slot_of(id) {
            self.slots.remove(&slot);
        }
    }

    /// Records a failure, and says when to start the child again.
    pub fn failed(&mut self, id: ActorId, cause: &str) -> Option<(Slot, Duration)> {
        let slot = self.slot_of(id)?;
        let mut child = self.slots.remove(&slot)?;
        let kind = child.kind;
        let title = child.title();
        tracing::error!("{title} failed: {cause}");
        self.record(|health| *health.restarts.entry(kind).or_default() += 1);
        // A child that cannot be launched again is forgotten.
        child.launch.as_ref()?;

        if child.launched.elapsed() >= HEALTHY_AFTER {
            child.failures = 0;
        }
        child.failures += 1;
        child.running = None;
        let pause = if child.failures >= PARK_AFTER {
            self.record(|health| _ = health.parked.insert(title.clone()));
            PARKED_FOR
        } else {
            FIRST_PAUSE * 2u32.pow(child.failures - 1)
        };
        self.slots.insert(slot, child);
        Some((slot, pause))
    }

    /// Takes the running children, youngest first. Each future stops one of them gracefully.
    pub fn drains(&mut self) -> Vec<impl Future<Output = ()> + Send + use<>> {
        let running = std::mem::take(&mut self.slots).into_values().rev().flat_map(|c| c.running);
        let drain = |cell: ActorCell| async move {
            if cell.drain_and_wait(Some(DRAIN_LIMIT)).await.is_err() {
                cell.kill();
            }
        };
        running.map(drain).collect()
    }

    fn slot_of(&self, id: ActorId) -> Option<Slot> {
        let is_it = |child: &Child| child.running.as_ref().is_some_and(|cell| cell.get_id() == id);
        self.slots.iter().find(|(_, child)| is_it(child)).map(|(slot, _)| *slot)
    }

    fn record(&self, change: impl Fn(&mut Health)) {
        self.runtime.health.rcu(|health| {
            let mut health = Health::clone(health);
            change(&mut health);
            health
        });
    }
}
