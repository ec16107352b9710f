//! The core as a process: its lock, files, listeners and signals.

pub mod badges;
pub mod file;
pub mod identity;
pub mod launch;
mod listeners;
pub mod logs;
mod machine;
pub mod predecessor;
pub mod stopping;
pub mod workers;

use std::{
    fs::{self, File},
    pin::pin,
    sync::Arc,
    time::{Duration, SystemTime},
};

use actors::{
    Core, Env, Lifetime, Whereabouts,
    disk::{read_limited, remove_if_there},
    gateway::Token,
    net::Lan,
    protocol::{VERSION, ids::Nonce, release, signed::Signer},
    runtime::SystemClock,
    store::{DbFile, STATION},
};
use anyhow::{Context, anyhow, bail};

use crate::{
    core::file::{CoreFile, CoreStatus, Ipc},
    process::stop_signal,
    root::{CHECK_INTERVAL, DataRoot, Lock},
};
use listeners::Listeners;

const HEARTBEAT: Duration = Duration::from_secs(30);
/// The lock is also taken for an instant by anyone who checks whether a core is alive.
const LOCK_PATIENCE: Duration = Duration::from_millis(300);

/// Runs the core until it stops. `ready` is called once clients can connect, or it has begun to wait.
pub async fn run(root: &DataRoot, lifetime: Lifetime, ready: impl FnOnce()) -> anyhow::Result<()> {
    #[cfg(unix)]
    rustix::process::umask(rustix::fs::Mode::RWXG | rustix::fs::Mode::RWXO);
    root.create()?;
    root.check_not_elsewhere()?;
    let lock = lock(root).await?;
    let (mut stop_signal, mut ready) = (pin!(stop_signal()?), Some(ready));
    let mut ready = || ready.take().into_iter().for_each(|ready| ready());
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
        free = predecessor::outwait(root, &file, &mut ready) => free?,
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
    let serve = listeners.serve(file.token, core.door());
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

    for _ in 0..LOCK_PATIENCE.as_millis() / PAUSE.as_millis() {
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
    let (config_file, data_dir) = (root.config_file(), root.dir.clone());
    let config = root.usable_config()?;
    root.check_port(&config)?;
    let logs = logs::start(root, &config.startup, lifetime)?;
    config.problems.iter().for_each(|problem| tracing::warn!("config.json: {problem}"));
    let store = root.store_file();
    let secret = identity::load_or_create(root, &store)?;
    let disk = DbFile::check_or_create(&store, &STATION)
        .map_err(|error| anyhow!("{} cannot be used: {error}", store.display()))?;
    let listeners = Listeners::bind(root).await.context("cannot listen for local clients")?;
    (file.port, file.ipc.tcp, file.endpoint) =
        (Some(config.startup.port()), listeners.tcp_address(), listeners.path());
    let endpoint =
        file.endpoint.as_ref().map(|path| path.display().to_string()).unwrap_or_default();
    let rules = root.rules_file();
    let env = Env {
        signer: Arc::new(Signer(secret.clone())),
        config,
        whereabouts: Whereabouts {
            pid: file.pid,
            endpoint,
            data_dir,
            config_file,
            home: std::env::home_dir(),
            key_file: identity::key_file_id(root),
        },
        clock: Arc::new(SystemClock),
        disk: Arc::new(disk),
        network: Arc::new(Lan(secret)),
        machine: Arc::new(machine::ThisMachine {
            root: root.clone(),
            logs,
            program: std::env::current_exe()?,
        }),
        rules_file: Arc::new(move || read_limited(&rules)),
    };
    let core = Core::start(env, lifetime).await.map_err(|fault| anyhow!("{fault}; see the log"))?;
    Ok((core, listeners))
}
