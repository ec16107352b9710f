//! `waystation service`.

use std::{path::PathBuf, process::ExitCode, time::Duration};

use serde::Serialize;

use super::{
    journal::{Action, Journal},
    output::{Output, exit_code, table},
};
use crate::{
    core_file::CoreStatus,
    ipc::{predecessor::WAITING, stopping::stop},
    root::DataRoot,
    setup::{
        Site,
        service::{self, Service},
    },
};

const START_LIMIT: Duration = Duration::from_secs(15);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Install and start it, for this user: under systemd, launchd or the task scheduler
    Install {
        /// Only show its definition and the commands
        #[arg(long)]
        dry_run: bool,
    },
    /// Stop and remove it
    Uninstall,
    /// Say whether it is installed and runs. Exits 1 if it is installed and does not
    Status,
    /// Run the core again whenever it ends, as the task scheduler does not
    #[command(hide = true)]
    Keep {
        #[arg(long)]
        detach: bool,
    },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    name: String,
    installed: bool,
    running: bool,
    file: PathBuf,
    pid: Option<u32>,
    startup_error: Option<String>,
}

impl Status {
    fn of(root: &DataRoot, service: &Service) -> Self {
        let pid = match root.live_core() {
            Some(core) if core.service && core.status == CoreStatus::Ready => Some(core.pid),
            _ => None,
        };
        let startup_error = match root.read_core_file() {
            Ok(core) if core.is_waiting() => Some(WAITING.into()),
            Ok(core) => core.startup_error,
            Err(_) => None,
        };

        Self {
            name: service.name.clone(),
            installed: service.is_installed(),
            running: pid.is_some(),
            file: service.file.clone(),
            pid,
            startup_error,
        }
    }

    fn describe(&self) -> String {
        let state = match (self.pid, self.installed) {
            (Some(pid), _) => format!("running, as process {pid}"),
            (None, true) => "installed, but not running; run `waystation service install`".into(),
            (None, false) => "not installed".into(),
        };

        let mut rows = vec![["service".into(), state]];
        if self.installed {
            rows.push(["file".into(), self.file.display().to_string()]);
        }
        if let Some(cause) = &self.startup_error {
            rows.push(["last start".into(), cause.clone()]);
        }
        table(rows)
    }
}

pub async fn run(root: DataRoot, command: Command, output: Output) -> anyhow::Result<ExitCode> {
    let site = Site::here(root)?;
    let root = &site.root;
    let service = Service::of(&site);
    match command {
        Command::Install { dry_run } => install(&site, &service, dry_run).await?.finish(output),
        Command::Uninstall => {
            let mut journal = Journal::default();
            if service.is_installed() {
                let _launch_lock = root.wait_for_lock()?;
                remove(&service, &mut journal)?;
                if root.live_core().is_some_and(|core| core.service) {
                    stop(root, false).await?;
                }
            } else {
                journal.notes.push("The service is not installed.".into());
            }
            journal.finish(output)
        }
        Command::Status => {
            let status = Status::of(root, &service);
            output.report(&status, Status::describe)?;
            Ok(exit_code(status.running || !status.installed))
        }
        Command::Keep { detach: true } => service::detach_keeper(&site).map(|()| ExitCode::SUCCESS),
        Command::Keep { detach: false } => service::keep(&site).map(|()| ExitCode::SUCCESS),
    }
}

async fn install(site: &Site, service: &Service, dry_run: bool) -> anyhow::Result<Journal> {
    let root = &site.root;
    let steps = service.starting_steps()?;
    let mut journal = Journal::new(dry_run);
    root.check_port(&root.usable_config()?)?;
    super::setup::keep_program_from_npm(site, &mut journal)?;
    let commands_from = |first: usize| {
        steps[first..].iter().map(|step| format!("\n    {}", step.line())).collect::<String>()
    };

    let action = if service.is_installed() { Action::Change } else { Action::Create };
    journal.note_file(action, &service.file, "service");
    if dry_run {
        journal.notes.push(service.definition(site)?.trim_end().into());
        journal.notes.push(format!("It would then run:{}", commands_from(0)));
        return Ok(journal);
    }

    service.write(site)?;
    for (index, step) in steps.iter().enumerate() {
        if let Err(error) = step.run() {
            journal.manual.push(format!("start it, because {error:#}{}", commands_from(index)));
            return Ok(journal);
        }
    }

    let started = async {
        while !Status::of(root, service).running {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    };
    if tokio::time::timeout(START_LIMIT, started).await.is_err() {
        let cause = Status::of(root, service)
            .startup_error
            .unwrap_or("see `waystation core status`".into());
        journal
            .errors
            .push(format!("the service is installed, but its core has not started: {cause}"));
    } else if cfg!(target_os = "linux") {
        let note = "The service runs. To keep it running while you are logged out, run \
                    `loginctl enable-linger`.";
        journal.notes.push(note.into());
    } else {
        journal.notes.push("The service runs, and starts whenever you log in.".into());
    }
    Ok(journal)
}

pub fn remove(service: &Service, journal: &mut Journal) -> anyhow::Result<()> {
    if !journal.dry_run
        && let Some(error) = service.remove()?
    {
        journal.notes.push(format!("The service manager may not have had it: {error:#}"));
    }
    journal.note_file(Action::Delete, &service.file, "service");
    Ok(())
}
