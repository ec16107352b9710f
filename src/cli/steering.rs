//! `waystation task` and `waystation worker`. They cover the groups that this station and the paired ones lead.

use anyhow::bail;
use serde::Serialize;
use waystation_protocol::{
    admin::Admin,
    ask::NamedCollab,
    error::{Code, Failure},
    ids::StationId,
    order::{GroupRows, Order, OrderReply, Steering, TaskRow, WorkerLog, WorkerRow},
    person::Interface,
    task::TaskId,
    task_view::TaskView,
    text::Name,
};

use super::{
    asks::{report_done, user_text},
    output::{Output, plain, table_with_headings},
};
use crate::{
    describe::{in_lines, joined, tasks},
    ipc::{self, console},
    person,
    root::DataRoot,
    words::UiLanguage::English,
};

#[derive(clap::Args)]
pub struct Tasks {
    #[command(subcommand)]
    command: TaskCommand,
    /// Only this group, by its id or name
    #[arg(long, global = true)]
    group: Option<String>,
}

#[derive(clap::Subcommand)]
enum TaskCommand {
    /// List the tasks
    List,
    /// Show all of one task, with its check's output and its diff
    Show { id: Name },
    /// Cancel a task. Its worker is told to stop
    Cancel { id: Name },
    /// Send a task again that has failed, was cancelled or is in review
    Retry {
        id: Name,
        /// What must change. - reads it from stdin
        note: Option<String>,
    },
    /// Accept a task that is in review
    Accept { id: Name },
}

#[derive(clap::Args)]
pub struct Workers {
    #[command(subcommand)]
    command: WorkerCommand,
    /// Only this group, by its id or name
    #[arg(long, global = true)]
    group: Option<String>,
}

#[derive(clap::Subcommand)]
enum WorkerCommand {
    /// List the workers
    List,
    /// Print the end of a spawned worker's log, also after it has ended
    Log {
        /// Its name or code
        worker: Name,
    },
    /// Take a worker out of its group. A spawned one is stopped
    Release {
        /// Its name or code
        worker: Name,
    },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Group {
    #[serde(skip)]
    leader: StationId,
    station: Name,
    #[serde(flatten)]
    collab: NamedCollab,
}

impl Group {
    fn label(&self) -> String {
        format!("{}@{}", self.collab.name, self.station)
    }
}

/// A worker as the list names it.
fn label_of(worker: &WorkerRow) -> String {
    format!("{}@{}", worker.who.name, worker.who.identity_name)
}

/// A row, with the group that it is in.
#[derive(Serialize)]
struct InGroup<'a, T> {
    #[serde(flatten)]
    row: T,
    group: &'a Group,
}

/// The stations that answer, and the groups that they lead.
struct Team<'a> {
    root: &'a DataRoot,
    stations: Vec<StationId>,
    groups: Vec<Group>,
    /// Whether a paired station does not answer.
    is_partial: bool,
}

impl<'a> Team<'a> {
    async fn find(root: &'a DataRoot, wanted: Option<&str>) -> anyhow::Result<Self> {
        ipc::ask_core(root, Admin::RefreshAsks).await?;
        let now = console::read(root, &[]).await?;
        let Some(own) = now.sessions.first() else { bail!("the core did not name its station") };
        let mut stations = vec![(own.station, root.usable_config()?.identity_name)];
        let is_partial = now.paired.iter().any(|paired| !paired.is_linked);
        for paired in now.paired {
            if paired.is_linked {
                stations.push((paired.instance_id, paired.name));
            } else {
                eprintln!(
                    "{}",
                    plain(&format!(
                        "Station {} does not answer, so its groups are left out.",
                        paired.name.quoted()
                    ))
                );
            }
        }

        let mut team = Self {
            root,
            stations: stations.iter().map(|(id, _)| *id).collect(),
            groups: Vec::new(),
            is_partial,
        };
        for (leader, station) in stations {
            if let OrderReply::Groups(led) = team.order(leader, Order::Groups).await? {
                team.groups.extend(led.into_iter().map(|collab| Group {
                    leader,
                    station: station.clone(),
                    collab,
                }));
            }
        }
        if let Some(wanted) = wanted {
            let all = list(team.groups.iter());
            team.groups.retain(|it| {
                it.collab.name.as_str() == wanted
                    || it.label() == wanted
                    || wanted.parse().ok() == Some(it.collab.id)
            });
            if team.groups.is_empty() {
                let problem =
                    format!("No dispatch group is called {}.", Name::fitted(wanted).quoted());
                bail!(
                    Code::CollabNotFound.because(problem).hint(format!("The groups are: {all}."))
                );
            }
        }
        Ok(team)
    }

    /// Ends a sentence that says that there is nothing.
    fn scope(&self) -> &'static str {
        if self.is_partial { " on the stations that answer" } else { "" }
    }

    async fn order(&self, station: StationId, order: Order) -> Result<OrderReply, Failure> {
        console::order(self.root, Interface::Command, Some(station), order).await
    }

    async fn steer(&self, group: &Group, steering: Steering, output: Output) -> anyhow::Result<()> {
        report_done(
            self.order(group.leader, Order::Steer(group.collab.id, steering)).await?,
            output,
        )
    }

    async fn rows(&self) -> Result<Vec<(&Group, GroupRows)>, Failure> {
        let mut all = Vec::new();
        for group in &self.groups {
            if let OrderReply::Group(rows) =
                self.order(group.leader, Order::Group(group.collab.id)).await?
            {
                all.push((group, rows));
            }
        }
        Ok(all)
    }

    async fn workers(&self) -> Result<Vec<InGroup<'_, WorkerRow>>, Failure> {
        let rows = self.rows().await?.into_iter();
        Ok(rows
            .flat_map(|(group, rows)| {
                rows.workers.into_iter().map(move |row| InGroup { row, group })
            })
            .collect())
    }

    async fn task(&self, id: Name) -> Result<InGroup<'_, Box<TaskView>>, Failure> {
        let id = TaskId(id);
        let mut found = Vec::new();
        for group in &self.groups {
            match self.order(group.leader, Order::Task(group.collab.id, id.clone())).await {
                Ok(OrderReply::Task(row)) => found.push(InGroup { row, group }),
                Err(failure) if failure.code != Code::InvalidTaskId => return Err(failure),
                _ => {}
            }
        }
        let unknown =
            Code::InvalidTaskId.because(format!("There is no task {id}{}.", self.scope()));
        only_one(found, &format!("task {id}"), "Give")?
            .ok_or(unknown.hint("`waystation task list` has the ids."))
    }

    async fn worker(&self, wanted: &Name) -> Result<Option<InGroup<'_, WorkerRow>>, Failure> {
        let mut found = self.workers().await?;
        found.retain(|it| {
            it.row.who.name == *wanted
                || label_of(&it.row) == wanted.as_str()
                || wanted.as_str().parse().ok() == Some(it.row.who.seat.session.code())
        });
        only_one(found, &format!("worker {}", wanted.quoted()), "Give its code, or")
    }

    /// A worker that has ended is in no group, so each station is asked for its log.
    async fn log(&self, wanted: Name) -> anyhow::Result<WorkerLog> {
        let (stations, worker) = match self.worker(&wanted).await? {
            Some(InGroup { row, .. }) => {
                (vec![row.who.seat.station], Name::fitted(&row.who.seat.session.code().to_string()))
            }
            None => (self.stations.clone(), wanted),
        };
        let mut problem = anyhow::anyhow!("no station has sent a log");
        for station in stations {
            match self.order(station, Order::Log(worker.clone())).await {
                Ok(OrderReply::Log(log)) => return Ok(log),
                Ok(_) => {}
                Err(failure) => problem = failure.into(),
            }
        }
        Err(problem)
    }
}

fn list<'a>(groups: impl Iterator<Item = &'a Group>) -> String {
    let names: Vec<_> = groups
        .map(|it| {
            format!("{} ({} on {})", it.collab.id, it.collab.name.quoted(), it.station.quoted())
        })
        .collect();
    if names.is_empty() { "none".into() } else { names.join(", ") }
}

fn only_one<'a, T>(
    mut found: Vec<InGroup<'a, T>>,
    what: &str,
    advice: &str,
) -> Result<Option<InGroup<'a, T>>, Failure> {
    if found.len() > 1 {
        let hint =
            format!("{advice} --group with one of: {}.", list(found.iter().map(|it| it.group)));
        return Err(Code::InvalidTargets
            .because(format!("There is more than one {what}."))
            .hint(hint));
    }
    Ok(found.pop())
}

impl Tasks {
    pub async fn run(self, root: &DataRoot, output: Output) -> anyhow::Result<()> {
        person::require("`waystation task`")?;
        let team = Team::find(root, self.group.as_deref()).await?;
        let (id, steering): (_, Box<dyn FnOnce(TaskId) -> Steering>) = match self.command {
            TaskCommand::List => return list_tasks(&team, output).await,
            TaskCommand::Show { id } => return show_task(team.task(id).await?, output),
            TaskCommand::Cancel { id } => (id, Box::new(Steering::Cancel)),
            TaskCommand::Accept { id } => (id, Box::new(|id| Steering::Accept(id, None))),
            TaskCommand::Retry { id, note } => {
                let note = note.map(user_text).transpose()?;
                (id, Box::new(|id| Steering::Retry(id, note)))
            }
        };
        let InGroup { row, group } = team.task(id).await?;
        team.steer(group, steering(row.task_id), output).await
    }
}

async fn list_tasks(team: &Team<'_>, output: Output) -> anyhow::Result<()> {
    #[derive(Serialize)]
    struct Report<'a> {
        ok: bool,
        tasks: Vec<InGroup<'a, TaskRow>>,
        /// How many of the oldest finished tasks are left out.
        more: usize,
    }

    let mut report = Report { ok: true, tasks: Vec::new(), more: 0 };
    for (group, rows) in team.rows().await? {
        report.tasks.extend(rows.tasks.into_iter().map(|row| InGroup { row, group }));
        report.more += rows.more;
    }
    let line = |InGroup { row, group }: &InGroup<TaskRow>| {
        let text = row.text.split_whitespace().collect::<Vec<_>>().join(" ");
        [
            row.task_id.0.to_string(),
            row.status.to_string(),
            joined(&row.workers, ", "),
            group.label(),
            text,
        ]
    };
    Ok(output.report(&report, |Report { tasks, more, .. }| {
        let table = table_with_headings(
            ["TASK", "STATUS", "WORKER", "GROUP", "TEXT"],
            tasks.iter().map(line),
        );
        match (tasks.len(), more) {
            (0, _) => format!("There are no tasks{}.", team.scope()),
            (_, 0) => table,
            _ => format!("{table}\n{more} more are in `waystation export`."),
        }
    })?)
}

fn show_task(task: InGroup<Box<TaskView>>, output: Output) -> anyhow::Result<()> {
    #[derive(Serialize)]
    struct Report<'a> {
        ok: bool,
        task: InGroup<'a, Box<TaskView>>,
    }

    Ok(output.report(
        &Report { ok: true, task },
        |Report { task: InGroup { row, group }, .. }| {
            let place = format!("{} on {}", group.collab.name.quoted(), group.station.quoted());
            format!(
                "Task {} of {place}: {}{}",
                row.task_id,
                row.status,
                in_lines(&tasks::fields(English, row))
            )
        },
    )?)
}

impl Workers {
    pub async fn run(self, root: &DataRoot, output: Output) -> anyhow::Result<()> {
        #[derive(Serialize)]
        struct Log {
            ok: bool,
            #[serde(flatten)]
            log: WorkerLog,
        }

        person::require("`waystation worker`")?;
        let team = Team::find(root, self.group.as_deref()).await?;
        match self.command {
            WorkerCommand::List => list_workers(&team, output).await,
            WorkerCommand::Log { worker } => {
                let report = Log { ok: true, log: team.log(worker).await? };
                Ok(output
                    .report(&report, |Log { log, .. }| format!("{}\n\n{}", log.path, log.text))?)
            }
            WorkerCommand::Release { worker } => {
                let unknown = Code::SessionNotInDispatch.because(format!(
                    "No worker{} is called {}.",
                    team.scope(),
                    worker.quoted()
                ));
                let found = team
                    .worker(&worker)
                    .await?
                    .ok_or(unknown.hint("`waystation worker list` has them."))?;
                team.steer(found.group, Steering::Release(found.row.who.seat), output).await
            }
        }
    }
}

async fn list_workers(team: &Team<'_>, output: Output) -> anyhow::Result<()> {
    #[derive(Serialize)]
    struct Report<'a> {
        ok: bool,
        workers: Vec<InGroup<'a, WorkerRow>>,
    }

    let line = |InGroup { row, group }: &InGroup<WorkerRow>| {
        [
            label_of(row),
            row.who.seat.session.code().to_string(),
            row.trouble.map_or(English.word(row.presence), |kind| English.word(kind)).into(),
            joined(row.tasks.iter().map(|id| &id.0), ", "),
            group.collab.name.to_string(),
            if row.cost_usd.is_zero() { String::new() } else { row.cost_usd.to_string() },
        ]
    };
    Ok(output.report(
        &Report { ok: true, workers: team.workers().await? },
        |Report { workers, .. }| {
            if workers.is_empty() {
                return format!("There are no workers{}.", team.scope());
            }
            table_with_headings(
                ["WORKER", "CODE", "STATE", "TASKS", "GROUP", "COST"],
                workers.iter().map(line),
            )
        },
    )?)
}
