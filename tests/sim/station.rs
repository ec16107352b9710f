//! A simulated machine with a real core on it.

use std::{
    cell::{Cell, RefCell},
    net::IpAddr,
    path::{Path, PathBuf},
    rc::Rc,
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use arc_swap::ArcSwapOption;
use futures_util::future::BoxFuture;
use rusqlite::Connection;
use serde_json::Value;
use tokio::time::{Instant, sleep, sleep_until};
use waystation_memory::db::SCHEMA;
use waystation_protocol::{
    config::{Config, ConfigError, ModelName},
    ids::{ReportId, SessionId, StationId},
    ipc::HookReport,
    session::{DispatchRole, Permissions},
    signed::Signer,
    status_file::StatusFile,
    text::Name,
    time::Timestamp,
};
use waystation_sqlite::{OpenDb, OpenError};
use waystation_store::archive::Archive;

use super::{
    client::Client,
    disk::SimDisk,
    lan::{Lan, Nic},
    memory::Helpers,
    processes::SimProcesses,
    rng::Rng,
};
use crate::{
    Core, Env, Lifetime, Locations,
    hub::Hub,
    machine::{Cleanup, MemoryFiles, ModelProcess, Random, Settings, StatusWriter},
    runtime::{Clock, faults::Bug},
};

#[derive(Clone)]
pub struct SimClock(Arc<Mutex<ClockState>>);

struct ClockState {
    origin: Instant,
    /// What the wall clock showed at `origin`.
    wall: Timestamp,
    asleep_until: Instant,
}

impl SimClock {
    pub async fn awake(&self) {
        loop {
            let until = self.0.lock().unwrap().asleep_until;
            if until <= Instant::now() {
                return;
            }
            sleep_until(until).await;
        }
    }

    pub fn set(&self, change: impl FnOnce(Timestamp) -> Timestamp) {
        let mut state = self.0.lock().unwrap();
        state.wall = change(state.wall);
    }
}

impl Clock for SimClock {
    fn now(&self) -> Timestamp {
        let state = self.0.lock().unwrap();
        state.wall + state.origin.elapsed()
    }

    fn sleep(&self, span: Duration) -> BoxFuture<'static, ()> {
        let clock = self.clone();
        let timer = sleep(span);
        Box::pin(async move {
            timer.await;
            clock.awake().await;
        })
    }
}

struct SimMachine {
    name: Name,
    config: Value,
    rng: Rng,
    /// The memory's store, and the connection that keeps it alive between cores.
    memory: OnceLock<(String, Mutex<Connection>)>,
    helpers: Helpers,
}

#[derive(Clone)]
pub struct Station(Rc<Parts>);

pub struct Parts {
    pub id: StationId,
    pub clock: SimClock,
    pub disk: SimDisk,
    pub processes: Arc<SimProcesses>,
    /// The hub of the running core, to which clients connect.
    pub hub: Arc<ArcSwapOption<Hub>>,
    pub signer: Arc<Signer>,
    /// Every core that starts here has it.
    pub bug: Cell<Option<Bug>>,
    lan: Lan,
    nic: Nic,
    machine: Arc<SimMachine>,
    core: RefCell<Option<Core>>,
    rng: Rng,
}

impl std::ops::Deref for Station {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

impl Station {
    /// Its clock is up to a day off.
    pub fn new(lan: &Lan, name: &str, config: Value, rng: Rng) -> Self {
        let signer = Arc::new(Signer::from_secret(&rng.bytes()));
        let key = signer.key();
        let origin = Instant::now();
        let wall = Timestamp::from_millis(1_800_000_000_000) + rng.millis(0, 86_400_000);
        let state = ClockState { origin, wall, asleep_until: origin };
        let clock = SimClock(Arc::new(Mutex::new(state)));
        Self(Rc::new(Parts {
            id: key.id(),
            disk: SimDisk::new(clock.clone(), rng.fork()),
            clock,
            hub: Arc::default(),
            processes: Arc::default(),
            signer,
            lan: lan.clone(),
            nic: lan.attach(key),
            machine: Arc::new(SimMachine {
                name: Name::fitted(name),
                config,
                rng: rng.fork(),
                memory: OnceLock::new(),
                helpers: Helpers::default(),
            }),
            core: RefCell::default(),
            bug: Cell::new(None),
            rng,
        }))
    }

    pub fn name(&self) -> &Name {
        &self.machine.name
    }

    pub fn ip(&self) -> IpAddr {
        self.nic.ip.into()
    }

    pub fn helpers(&self) -> &Helpers {
        &self.machine.helpers
    }

    pub fn running(&self) -> Hub {
        Hub::clone(&self.hub.load_full().expect("the core is running"))
    }

    pub fn session(&self, name: &str) -> Client {
        Client::open(self.clone(), name, None, Permissions::default(), self.rng.fork())
    }

    pub fn bypassing_session(&self, name: &str) -> Client {
        Client::open(self.clone(), name, None, Permissions::BYPASSES, self.rng.fork())
    }

    pub fn session_as(&self, name: &str, dispatch_role: DispatchRole) -> Client {
        Client::open(
            self.clone(),
            name,
            Some(dispatch_role),
            Permissions::default(),
            self.rng.fork(),
        )
    }

    pub async fn start(&self) {
        self.start_for(Lifetime::UntilStopped).await;
    }

    pub async fn start_for(&self, lifetime: Lifetime) {
        self.lan.state().offline.remove(&self.ip());
        let env = Env {
            signer: self.signer.clone(),
            config: self.machine.read_config().unwrap(),
            locations: Locations::default(),
            clock: Arc::new(self.clock.clone()),
            disk: Arc::new(self.disk.clone()),
            network: Arc::new(self.nic.clone()),
            random: self.machine.clone(),
            settings: self.machine.clone(),
            status: self.machine.clone(),
            cleanup: self.machine.clone(),
            processes: self.processes.clone(),
            git: Arc::new(self.processes.git.clone()),
            memory: self.machine.clone(),
        };
        let core = Core::start(env, lifetime).await.unwrap();
        if let Some(bug) = self.bug.get() {
            core.hub.runtime.faults.enable(bug);
        }
        self.hub.store(Some(Arc::new(core.hub.clone())));
        self.core.replace(Some(core));
    }

    /// Returns once the core has ended, after `end` has been done to it.
    pub async fn ended(&self, end: impl FnOnce(&Core)) {
        let mut core = self.core.take().expect("the core is running");
        end(&core);
        core.ended().await;
        self.hub.store(None);
        sleep(Duration::from_millis(1)).await;
    }

    /// Ends the core as `kill -9` would. Other stations hear nothing of it.
    pub async fn crash(&self) {
        self.lan.state().offline.insert(self.ip());
        self.ended(Core::kill).await;
    }

    pub async fn suspend(&self, span: Duration) {
        self.clock.0.lock().unwrap().asleep_until = Instant::now() + span;
        self.lan.state().offline.insert(self.ip());
        sleep(span).await;
        self.lan.state().offline.remove(&self.ip());
    }
}

impl Random for SimMachine {
    fn randomise(&self, bytes: &mut [u8]) {
        bytes.fill_with(|| self.rng.bytes::<1>()[0]);
    }
}

impl Settings for SimMachine {
    fn read_config(&self) -> Result<Config, ConfigError> {
        Config::parse(self.config.to_string().as_bytes(), &self.name)
    }

    fn write_flag(&self, _: &str, _: Option<bool>) -> Result<(), String> {
        Err("the config is fixed".into())
    }

    fn read_worker_rules(&self) -> std::io::Result<Vec<u8>> {
        Ok(b"Report often.".into())
    }
}

impl StatusWriter for SimMachine {
    fn write_mirror(
        &self,
        _: PathBuf,
        _: Box<dyn FnOnce() -> String + Send>,
    ) -> BoxFuture<'static, std::io::Result<()>> {
        Box::pin(async { Ok(()) })
    }

    fn write_status_files(
        &self,
        _: StationId,
        _: Vec<StatusFile>,
        _: std::collections::BTreeSet<SessionId>,
    ) -> BoxFuture<'static, std::io::Result<()>> {
        Box::pin(async { Ok(()) })
    }
}

impl Cleanup for SimMachine {
    fn write_archive(&self, _: Archive) -> BoxFuture<'static, std::io::Result<()>> {
        Box::pin(async { Ok(()) })
    }

    fn remove_logs(&self, _: Timestamp, _: bool) -> BoxFuture<'static, std::io::Result<usize>> {
        Box::pin(async { Ok(0) })
    }

    fn remove_files(&self, _: Timestamp, _: bool) -> BoxFuture<'static, std::io::Result<usize>> {
        Box::pin(async { Ok(0) })
    }
}

impl MemoryFiles for SimMachine {
    fn open_memory(&self, _: &Path) -> Result<OpenDb, OpenError> {
        let (uri, _) = self.memory.get_or_init(|| {
            let uri = format!("file:/{}?vfs=memdb", uuid::Uuid::new_v4());
            let connection = Connection::open(&uri).unwrap();
            (uri, Mutex::new(connection))
        });
        SCHEMA.prepare(Connection::open(uri)?).map(Into::into)
    }

    fn start_model(&self, _: &ModelName) -> std::io::Result<ModelProcess> {
        Ok(self.helpers.start())
    }

    fn missed_hooks(&self) -> Vec<HookReport> {
        Vec::new()
    }

    fn keep_missed_hook(&self, _: &HookReport) {}

    fn remove_missed_hook(&self, _: ReportId) {}
}
