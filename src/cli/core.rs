//! `waystation core`.

use std::{path::PathBuf, process::ExitCode, time::Duration};

use actors::{
    Lifetime,
    protocol::{
        ipc::{Admin, AdminAnswer, CoreHealth},
        time::Timestamp,
    },
};
use anyhow::{Context, ensure};
use serde::Serialize;
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use super::output::{Output, print, table};
use crate::{
    core::launch,
    ipc,
    root::{CoreFile, CoreStatus, DataRoot},
};

/// How long a core may take to answer, and then to drain, before it counts as hung.
const ANSWER_LIMIT: Duration = Duration::from_secs(5);
const DRAIN_LIMIT: Duration = Duration::from_secs(20);
const FORCED_LIMIT: Duration = Duration::from_secs(1);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Say whether it runs, and why. Exits 0 if it is healthy or absent
    Status,
    /// Stop it gracefully, or kill it if it is hung. The next tool call starts another
    Stop {
        /// Kill it if it has not stopped within a second
        #[arg(long)]
        force: bool,
    },
    /// Run it in the foreground
    Run {
        /// As started by `core start`
        #[arg(long, hide = true)]
        on_demand: bool,
    },
    /// Start it in the background, as a bridge does
    #[command(hide = true)]
    Start,
}

#[derive(Clone, Copy, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
enum State {
    Stopped,
    /// The last start failed.
    Failed,
    Starting,
    Ready,
    Hung,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    status: State,
    running: bool,
    data_dir: PathBuf,
    #[serde(flatten)]
    process: Option<Process>,
    #[serde(flatten)]
    health: Option<CoreHealth>,
    #[serde(skip_serializing_if = "Option::is_none")]
    startup_error: Option<String>,
}

/// `run/core.json`, without its token.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Process {
    pid: u32,
    app_version: String,
    port: Option<u16>,
    endpoint: Option<PathBuf>,
    started_at: Timestamp,
    heartbeat_at: Timestamp,
}

pub async fn run(root: &DataRoot, command: Command, output: Output) -> anyhow::Result<ExitCode> {
    match command {
        Command::Status => {
            let report = examine(root).await;
            output.report(&report, describe)?;
            let has_parked = report.health.is_some_and(|health| !health.parked.is_empty());
            if has_parked || matches!(report.status, State::Hung) {
                return Ok(ExitCode::FAILURE);
            }
        }
        Command::Stop { force } => {
            #[derive(Serialize)]
            struct Stopped {
                ok: bool,
                outcome: &'static str,
            }
            let stopped = Stopped { ok: true, outcome: stop(root, force).await? };
            output.report(&stopped, |stopped| format!("core: {}", stopped.outcome))?;
        }
        Command::Run { on_demand: false } => {
            crate::core::run(root, Lifetime::UntilStopped, || {}).await?
        }
        Command::Run { on_demand: true } => {
            launch::detach();
            if let Err(error) =
                crate::core::run(root, Lifetime::OnDemand, || _ = print(launch::READY)).await
            {
                print(&format!("{error:#}").replace('\n', " "))?;
                return Ok(ExitCode::FAILURE);
            }
        }
        Command::Start => launch::start(root)?,
    }
    Ok(ExitCode::SUCCESS)
}

async fn examine(root: &DataRoot) -> Report {
    let (running, file) = (root.has_live_core(), root.read_core_file().ok());
    let asking = async {
        let answer = tokio::time::timeout(ANSWER_LIMIT, ipc::admin(root, Admin::Health)).await;
        if let Ok(Ok(AdminAnswer::Health(health))) = answer { Some(health) } else { None }
    };
    let health = if running { asking.await } else { None };
    let startup_error = file.as_ref().and_then(|file| file.startup_error.clone());
    let status = match file.as_ref().map(|file| file.status) {
        _ if startup_error.is_some() => State::Failed,
        _ if !running => State::Stopped,
        _ if health.is_some() => State::Ready,
        Some(CoreStatus::Ready) => State::Hung,
        _ => State::Starting,
    };
    let process = file.filter(|_| running).map(|file| {
        let CoreFile { pid, app_version, port, endpoint, started_at, heartbeat_at, .. } = file;
        Process { pid, app_version, port, endpoint, started_at, heartbeat_at }
    });
    Report { status, running, data_dir: root.dir.clone(), process, health, startup_error }
}

fn describe(report: &Report) -> String {
    let mut rows = vec![
        ("core", report.status.to_string()),
        ("data root", report.data_dir.display().to_string()),
    ];
    if let Some(process) = &report.process {
        rows.push((
            "process",
            format!(
                "{}, version {}, since {}",
                process.pid, process.app_version, process.started_at
            ),
        ));
        rows.extend(process.port.map(|port| ("port", port.to_string())));
    }
    if let Some(health) = &report.health {
        rows.push(("sessions", health.sessions.to_string()));
        rows.push(("undelivered", health.undelivered.to_string()));
        rows.push(("stays because", health.staying.clone()));
        rows.extend(health.net_problem.clone().map(|problem| ("network", problem)));
        rows.extend(health.parked.iter().map(|actor| ("parked", actor.clone())));
    }
    rows.extend(report.startup_error.clone().map(|cause| ("last start", cause)));
    rows.extend(
        (report.status == State::Hung).then(|| ("next", "run `waystation core stop`".into())),
    );
    table(rows.into_iter().map(|(key, value)| [key.into(), value]))
}

async fn stop(root: &DataRoot, force: bool) -> anyhow::Result<&'static str> {
    if !root.has_live_core() {
        return Ok("not running");
    }
    let (answer_limit, drain_limit) =
        if force { (FORCED_LIMIT, FORCED_LIMIT) } else { (ANSWER_LIMIT, DRAIN_LIMIT) };
    // A core that is still starting takes a moment to listen.
    let ask = async {
        loop {
            let core = root.read_core_file().ok();
            if !root.has_live_core() || ipc::admin(root, Admin::Stop).await.is_ok() {
                return core;
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    let core = match tokio::time::timeout(answer_limit, ask).await {
        Ok(core) if has_ended(root, core.as_ref(), drain_limit).await => return Ok("stopped"),
        Ok(core) => core,
        Err(_) => root.read_core_file().ok(),
    };
    let core =
        core.context("a core holds the lock, but run/core.json does not say which process it is")?;
    kill(&core)?;
    ensure!(
        has_ended(root, Some(&core), ANSWER_LIMIT).await,
        "process {} outlived being killed",
        core.pid
    );
    Ok("killed, because it was hung")
}

/// Whether `core` ends within `limit`. A session with a call open may have started another since.
async fn has_ended(root: &DataRoot, core: Option<&CoreFile>, limit: Duration) -> bool {
    let is_another =
        || root.read_core_file().is_ok_and(|now| Some(now.pid) != core.map(|core| core.pid));
    let wait = async {
        while root.has_live_core() && !is_another() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(limit, wait).await.is_ok()
}

/// Kills the process only if it is a core, and no younger than the file that names it.
fn kill(core: &CoreFile) -> anyhow::Result<()> {
    let (pid, mut system) = (Pid::from_u32(core.pid), System::new());
    let with_arguments = ProcessRefreshKind::nothing().with_cmd(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, with_arguments);
    let process = system.process(pid).filter(|process| {
        process.cmd().windows(2).any(|words| words == ["core", "run"])
            && process.start_time() <= core.heartbeat_at.millis() / 1000 + 2
    });
    let process = process
        .with_context(|| format!("process {pid} is not this station's core; nothing was killed"))?;
    ensure!(process.kill(), "process {pid} could not be killed");
    Ok(())
}
