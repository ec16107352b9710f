//! What the actors of one core know of each other and of the machine.

use std::{ops::Deref, path::PathBuf, sync::Arc};

use arc_swap::ArcSwap;
use uuid::Uuid;

use crate::{
    collab::Collabs,
    config::{Config, ConfigError},
    directory::{Directory, World},
    discovery::Discovery,
    gateway::Gateway,
    net::{Counters, Network},
    peer::Peers,
    protocol::ids::{StationId, StationKey},
    runtime::{Addr, Clock, Runtime, Time},
    seat::Seats,
    store::{Disk, Store},
    supervisor::Supervisor,
};

/// Everything outside the process. The simulator brings its own.
pub struct Env {
    pub key: StationKey,
    pub config: Config,
    pub whereabouts: Whereabouts,
    pub clock: Arc<dyn Clock>,
    pub disk: Arc<dyn Disk>,
    pub network: Arc<dyn Network>,
    pub machine: Arc<dyn Machine>,
}

pub trait Machine: Send + Sync {
    /// The config file as it is now.
    fn read_config(&self) -> Result<Config, ConfigError>;
    /// Fills `bytes` so that nobody can guess them.
    fn randomise(&self, bytes: &mut [u8]);
}

/// Where this core can be found, for `ws_status`.
#[derive(Clone, Default)]
pub struct Whereabouts {
    pub pid: u32,
    pub endpoint: String,
    pub data_dir: PathBuf,
    pub config_file: PathBuf,
}

#[derive(Clone)]
pub struct Hub(Arc<Shared>);

pub struct Shared {
    pub env: Env,
    pub id: StationId,
    pub runtime: Arc<Runtime>,
    pub directory: Directory,
    pub counters: Counters,
    config: ArcSwap<Config>,
    pub supervisor: Addr<Supervisor>,
    pub store: Addr<Store>,
    pub discovery: Addr<Discovery>,
    pub peers: Addr<Peers>,
    pub seats: Addr<Seats>,
    pub collabs: Addr<Collabs>,
    pub gateway: Addr<Gateway>,
}

impl Deref for Hub {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Hub {
    pub fn new(env: Env) -> Self {
        Self(Arc::new(Shared {
            id: env.key.id(),
            runtime: Runtime::new(env.clock.clone()),
            config: ArcSwap::from_pointee(env.config.clone()),
            env,
            directory: Directory::default(),
            counters: Counters::default(),
            supervisor: Addr::default(),
            store: Addr::default(),
            discovery: Addr::default(),
            peers: Addr::default(),
            seats: Addr::default(),
            collabs: Addr::default(),
            gateway: Addr::default(),
        }))
    }

    pub fn time(&self) -> &Time {
        &self.runtime.time
    }

    pub fn config(&self) -> Arc<Config> {
        self.config.load_full()
    }

    /// Reads the config file again, and says whether anything changed.
    pub fn reload_config(&self) -> bool {
        let new = Arc::new(self.config().reloaded(self.env.machine.read_config()));
        self.config.swap(new.clone()) != new
    }

    pub fn world(&self) -> World {
        self.directory.world(self.id, self.time().now(), self.config())
    }

    pub fn random<const N: usize>(&self) -> [u8; N] {
        let mut bytes = [0; N];
        self.env.machine.randomise(&mut bytes);
        bytes
    }

    /// Ordered by time, so that an index on these ids grows at its end.
    pub fn new_uuid(&self) -> Uuid {
        let now = self.time().now().millis();
        uuid::Builder::from_unix_timestamp_millis(now, &self.random()).into_uuid()
    }
}
