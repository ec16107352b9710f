//! `waystation core`.

use std::{path::PathBuf, process::ExitCode, time::Duration};

use actors::Lifetime;
use serde::Serialize;
use waystation_protocol::{
    admin::{Admin, AdminAnswer, CoreHealth, RunningWorker},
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

impl From<CoreFile> for Process {
    fn from(file: CoreFile) -> Self {
        let CoreFile {
            pid, app_version, service, port, endpoint, started_at, heartbeat_at, ..
        } = file;
        Self { pid, app_version, service, port, endpoint, started_at, heartbeat_at }
    }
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
                #[serde(skip_serializing_if = "Vec::is_empty")]
                interrupted: Vec<RunningWorker>,
            }

            // This is read first, because there is no live core to ask about after the stop.
            let is_service = root.live_core().is_some_and(|core| core.service);
            let restart_note = if is_service { "; the service starts it again" } else { "" };
            let interrupted = running_workers(root).await;
            let stopped = Stopped { ok: true, outcome: stop(root, force).await?, interrupted };
            output.report(&stopped, |stopped| {
                let work = describe_interrupted(&stopped.interrupted);
                format!("core: {}{restart_note}{work}", stopped.outcome)
            })?;
        }
        Command::Run { service: true, .. } => core::serve(root).await?,
        Command::Run { on_demand: false, .. } => {
            core::run(root, Lifetime::UntilStopped, || {}).await?
        }
        Command::Run { on_demand: true, .. } => {
            crate::process::detach();
            // The process that started this one reads one line: either `READY` or the error.
            let announce_ready = || {
                let _ = print(READY);
            };
            if let Err(error) = core::run(root, Lifetime::OnDemand, announce_ready).await {
                print(&format!("{error:#}").replace('\n', " "))?;
                return Ok(ExitCode::FAILURE);
            }
        }
        Command::Start => launch::start(root).await?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Returns `None` if the core does not answer in time.
async fn ask_health(root: &DataRoot) -> Option<CoreHealth> {
    match tokio::time::timeout(ANSWER_LIMIT, ipc::admin(root, Admin::Health)).await {
        Ok(Ok(AdminAnswer::Health(health))) => Some(health),
        _ => None,
    }
}

/// Empty if no core runs, or if it does not say at once. A hung core must not delay its own stop.
async fn running_workers(root: &DataRoot) -> Vec<RunningWorker> {
    const LIMIT: Duration = Duration::from_millis(500);

    match tokio::time::timeout(LIMIT, ipc::admin(root, Admin::Workers)).await {
        Ok(Ok(AdminAnswer::Workers(workers))) => workers,
        _ => Vec::new(),
    }
}

fn describe_interrupted(workers: &[RunningWorker]) -> String {
    let mut text = String::new();
    for RunningWorker { name, group, tasks } in workers {
        let tasks: Vec<_> = tasks.iter().map(ToString::to_string).collect();
        let tasks = if tasks.is_empty() { "no task".into() } else { tasks.join(", ") };
        text += &format!("\ninterrupted: worker {name} of {}, with {tasks}", group.quoted());
    }
    if !workers.is_empty() {
        text += "\nThe next core starts these workers again. Release them to end them for good.";
    }
    text
}

async fn examine(root: &DataRoot) -> Report {
    let running = root.has_live_core();
    let file = root.read_core_file().ok();
    let health = if running { ask_health(root).await } else { None };
    let startup_error = file.as_ref().and_then(|file| file.startup_error.clone());

    let status = if startup_error.is_some() {
        State::Failed
    } else if !running {
        State::Stopped
    } else if health.is_some() {
        State::Ready
    } else {
        match file.as_ref().map(|file| file.status) {
            Some(CoreStatus::Ready) => State::Hung,
            Some(CoreStatus::Waiting) => State::Waiting,
            _ => State::Starting,
        }
    };

    let process = if running { file.map(Process::from) } else { None };
    Report { status, running, data_dir: root.dir.clone(), process, health, startup_error }
}

fn describe(report: &Report) -> String {
    let mut rows = vec![
        ("core", report.status.to_string()),
        ("data root", report.data_dir.display().to_string()),
    ];

    if let Some(Process { pid, app_version, started_at, port, .. }) = &report.process {
        rows.push(("process", format!("{pid}, version {app_version}, since {started_at}")));
        if let Some(port) = port {
            rows.push(("port", port.to_string()));
        }
    }

    if let Some(health) = &report.health {
        rows.push(("sessions", health.sessions.to_string()));
        rows.push(match &health.store_problem {
            Some(problem) => ("store", problem.clone()),
            None => ("undelivered", health.undelivered.to_string()),
        });
        rows.push(("stays because", health.staying.clone()));
        if let Some(problem) = &health.net_problem {
            rows.push(("network", problem.clone()));
        }
        if let Some(warning) = &health.identity_warning {
            rows.push(("identity", warning.clone()));
        }
        rows.extend(health.parked.iter().map(|actor| ("parked", actor.clone())));
    }

    if let Some(cause) = &report.startup_error {
        rows.push(("last start", cause.clone()));
    }
    match report.status {
        State::Hung => rows.push(("next", "run `waystation core stop`".into())),
        State::Waiting => rows.extend([("why", WAITING.into()), ("next", ADVICE.into())]),
        _ => {}
    }

    table(rows.into_iter().map(|(key, value)| [key.into(), value]))
}
