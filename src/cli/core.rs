//! `waystation core`.

use std::{path::PathBuf, process::ExitCode};

use actors::Lifetime;
use serde::Serialize;
use waystation_protocol::{
    admin::{Admin, AdminAnswer, CoreHealth},
    time::Timestamp,
};

use super::output::{Output, print, table};
use crate::{
    core,
    core_file::{CoreFile, CoreStatus},
    ipc::{
        self,
        launch::{self, READY},
        predecessor::{ADVICE, WAITING},
        stopping::{ANSWER_LIMIT, Ending, stop},
    },
    root::DataRoot,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Say whether it runs, and why. Exits 0 if it is healthy or absent
    Status,
    /// Stop it gracefully, or kill it if it is hung. The next tool call starts another
    Stop {
        /// Kill it if it has not stopped within a second, or is waiting for the Node version's core
        #[arg(long)]
        force: bool,
    },
    /// Run it in the foreground
    Run {
        /// As started by `core start`
        #[arg(long, hide = true)]
        on_demand: bool,
        /// As started by `service install`
        #[arg(long, hide = true, conflicts_with = "on_demand")]
        service: bool,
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
    Waiting,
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
    app_version: semver::Version,
    service: bool,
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
            let is_failing = report
                .health
                .is_some_and(|health| !health.parked.is_empty() || health.store_problem.is_some());
            if is_failing || matches!(report.status, State::Hung) {
                return Ok(ExitCode::FAILURE);
            }
        }
        Command::Stop { force } => {
            #[derive(Serialize)]
            struct Stopped {
                ok: bool,
                outcome: Ending,
            }
            let is_service = root.live_core().is_some_and(|core| core.service);
            let sequel = if is_service { "; the service starts it again" } else { "" };
            let stopped = Stopped { ok: true, outcome: stop(root, force).await? };
            output.report(&stopped, |stopped| format!("core: {}{sequel}", stopped.outcome))?;
        }
        Command::Run { service: true, .. } => core::serve(root).await?,
        Command::Run { on_demand: false, .. } => {
            crate::core::run(root, Lifetime::UntilStopped, || {}).await?
        }
        Command::Run { on_demand: true, .. } => {
            crate::process::detach();
            if let Err(error) =
                crate::core::run(root, Lifetime::OnDemand, || _ = print(READY)).await
            {
                print(&format!("{error:#}").replace('\n', " "))?;
                return Ok(ExitCode::FAILURE);
            }
        }
        Command::Start => launch::start(root).await?,
    }
    Ok(ExitCode::SUCCESS)
}

async fn examine(root: &DataRoot) -> Report {
    let running = root.has_live_core();
    let file = root.read_core_file().ok();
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
        Some(CoreStatus::Waiting) => State::Waiting,
        _ => State::Starting,
    };
    let process = file.filter(|_| running).map(|file| {
        let CoreFile {
            pid, app_version, service, port, endpoint, started_at, heartbeat_at, ..
        } = file;
        Process { pid, app_version, service, port, endpoint, started_at, heartbeat_at }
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
        rows.push(match &health.store_problem {
            Some(problem) => ("store", problem.clone()),
            None => ("undelivered", health.undelivered.to_string()),
        });
        rows.push(("stays because", health.staying.clone()));
        rows.extend(health.net_problem.clone().map(|problem| ("network", problem)));
        rows.extend(health.identity_warning.clone().map(|warning| ("identity", warning)));
        rows.extend(health.parked.iter().map(|actor| ("parked", actor.clone())));
    }
    rows.extend(report.startup_error.clone().map(|cause| ("last start", cause)));
    match report.status {
        State::Hung => rows.push(("next", "run `waystation core stop`".into())),
        State::Waiting => rows.extend([("why", WAITING.into()), ("next", ADVICE.into())]),
        _ => {}
    }
    table(rows.into_iter().map(|(key, value)| [key.into(), value]))
}
