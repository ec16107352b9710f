//! The core as a process: its lock, files, listeners and signals.

mod disk;
pub mod identity;
mod listeners;
pub mod logs;
mod machine;
pub mod model;
mod notify;
pub mod status_files;
pub mod workers;

use std::{
    fs::{self, File},
    pin::pin,
    sync::Arc,
    time::{Duration, SystemTime},
};

use actors::{
    Core, Env, Lifetime, Locations,
    files::blobs,
    net::{Lan, Token},
    runtime::SystemClock,
};
use anyhow::{Context, anyhow, bail};
use listeners::Listeners;
use waystation_protocol::{VERSION, ids::Nonce, release, signed::Signer};
use waystation_sqlite::{DbFile, disk::remove_if_there};
use waystation_store::schema::STATION;

use crate::{
    core_file::{CoreFile, CoreStatus, Ipc},
    ipc::{predecessor, stopping::make_way},
    process::stop_signal,
    root::{CHECK_INTERVAL, DataRoot, Lock},
};

const HEARTBEAT: Duration = Duration::from_secs(30);
/// The lock is also taken for an instant by anyone who checks whether a core is alive.
const LOCK_WAIT: Duration = Duration::from_millis(300);

/// Runs the core until it stops. `ready` is called once clients can connect, or it has begun to wait.
pub async fn run(root: &DataRoot, lifetime: Lifetime, ready: impl FnOnce()) -> anyhow::Result<()> {
    #[cfg(unix)]
    rustix::process::umask(rustix::fs::Mode::RWXG | rustix::fs::Mode::RWXO);
    root.create()?;
    root.check_not_elsewhere()?;
    let lock = lock(root).await?;
    let mut stop_signal = pin!(stop_signal()?);
    let mut ready = Some(ready);
    let mut ready = || {
        if let Some(ready) = ready.take() {
            ready();
        }
    };

    let now = SystemTime::now().into();
    let mut file = CoreFile {
        pid: std::process::id(),
        app_version: release(),
        service: lifetime == Lifetime::Service,
        status: CoreStatus::Starting,
        port: None,
        endpoint: None,
        ipc: Ipc::default(),
        token: Token(Nonce(rand::random())),
        started_at: now,
        heartbeat_at: now,
        startup_error: None,
    };
    tokio::select! {
        free = predecessor::wait_for_exit(root, &file, &mut ready) => free?,
        () = &mut stop_signal => return Ok(remove_if_there(&root.waiting_file())?),
    }

    let publish =
        |file: &CoreFile| root.write_core_file(file).context("cannot write run/core.json");
    publish(&file)?;
    let (mut core, listeners) = start(root, lifetime, &mut file).await.inspect_err(|error| {
        tracing::error!("the core did not start: {error:#}");
        let _ = publish(&CoreFile { startup_error: Some(format!("{error:#}")), ..file.clone() });
    })?;
    file.status = CoreStatus::Ready;
    publish(&file)?;
    tracing::info!("core {VERSION} is ready, as process {}", file.pid);
    ready();

    let beat = async {
        loop {
            tokio::time::sleep(HEARTBEAT).await;
            if root.is_current(Lock::Core, &lock) {
                let _ =
                    publish(&CoreFile { heartbeat_at: SystemTime::now().into(), ..file.clone() });
            }
        }
    };
    let check_store = core.store_check();
    let watch_store = async {
        loop {
            tokio::time::sleep(CHECK_INTERVAL).await;
            check_store();
        }
    };
    let serve = listeners.serve(file.token, core.acceptor());
    let must_stop = tokio::select! {
        () = core.ended() => false,
        () = stop_signal => true,
        // No command could find this core, and the next one would need its ports and its store.
        () = root.lock_lost(Lock::Core, &lock) => {
            tracing::error!("run/core.lock is gone, so this core stops");
            true
        }
        _ = async { tokio::join!(serve, beat, watch_store) } => false,
    };
    if must_stop {
        core.stop();
        core.ended().await;
    }

    tracing::info!("the core has stopped");
    // Without the lock, these files may be another core's by now.
    if root.is_current(Lock::Core, &lock) {
        let _ = fs::remove_file(root.core_file());
        let _ = fs::remove_file(root.socket_file());
    }
    Ok(())
}

async fn lock(root: &DataRoot) -> anyhow::Result<File> {
    const PAUSE: Duration = Duration::from_millis(10);

    for _ in 0..LOCK_WAIT.as_millis() / PAUSE.as_millis() {
        match root.try_core_lock().context("cannot lock run/core.lock")? {
            Some(lock) => return Ok(lock),
            None => tokio::time::sleep(PAUSE).await,
        }
    }
    bail!("a core is already running in {}", root.dir.display())
}

async fn start(
    root: &DataRoot,
    lifetime: Lifetime,
    file: &mut CoreFile,
) -> anyhow::Result<(Core, Listeners)> {
    let config_file = root.config_file();
    let data_dir = root.dir.clone();
    let config = root.usable_config()?;
    root.check_port(&config)?;
    let logs = logs::start(root, &config.startup, lifetime)?;
    for problem in &config.problems {
        tracing::warn!("config.json: {problem}");
    }

    let store = root.store_file();
    let secret = identity::load_or_create(root, &store)?;
    let disk = DbFile::check_or_create(&store, &STATION)
        .map_err(|error| anyhow!("{} cannot be used: {error}", store.display()))?;
    let signer = Arc::new(Signer::from_secret(&secret.to_bytes()));
    blobs::remove_drafts(&root.dir, signer.key().id());
    let listeners = Listeners::bind(root).await.context("cannot listen for local clients")?;

    file.port = Some(config.startup.port());
    file.ipc.tcp = listeners.tcp_address();
    file.endpoint = listeners.path();
    let endpoint =
        file.endpoint.as_ref().map(|path| path.display().to_string()).unwrap_or_default();
    let machine = Arc::new(machine::ThisMachine {
        root: root.clone(),
        logs,
        program: std::env::current_exe()?,
        resources: Arc::default(),
    });
    let env = Env {
        signer,
        config,
        locations: Locations {
            pid: file.pid,
            endpoint,
            data_dir,
            config_file,
            home: std::env::home_dir(),
            key_file: identity::key_file_id(root),
        },
        clock: Arc::new(SystemClock),
        disk: Arc::new(disk::StationDisk::new(disk)?),
        network: Arc::new(Lan(secret)),
        random: machine.clone(),
        settings: machine.clone(),
        status: machine.clone(),
        cleanup: machine.clone(),
        processes: machine.clone(),
        git: Arc::new(workers::repositories::UsersGit(root.clone())),
        memory: machine,
    };
    let core = Core::start(env, lifetime).await.map_err(|fault| anyhow!("{fault}; see the log"))?;
    Ok((core, listeners))
}

/// `core run --service`. It takes over from a core that a client started, and waits while a newer core
/// or another service runs.
pub async fn serve(root: &DataRoot) -> anyhow::Result<()> {
    /// Keeps a service that cannot start from spinning.
    const PAUSE: Duration = Duration::from_secs(5);

    let turn = loop {
        let turn = root.wait_for_lock()?;
        match root.live_core() {
            Some(core) if core.service || core.app_version > release() => drop(turn),
            core => {
                if make_way(root, core.is_some_and(|core| core.is_waiting())).await? {
                    break turn;
                }
                drop(turn);
            }
        }
        tokio::time::sleep(PAUSE).await;
    };
    let outcome = run(root, Lifetime::Service, || drop(turn)).await;
    if outcome.is_err() {
        tokio::time::sleep(PAUSE).await;
    }
    outcome
}
