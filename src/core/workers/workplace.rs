//! A spawned worker's folder: making it ready, and running the worker and its checks in it.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs::{self, File},
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use actors::machine::{ClientReport, Launch, Workplace};
use anyhow::{Context, bail, ensure};
use futures_util::{FutureExt, future::BoxFuture};
use tokio::{sync::mpsc, task::spawn_blocking};
use tokio_util::sync::CancellationToken;
use waystation_protocol::{
    config::{Input, in_shell},
    dispatch::WorkerSite,
    landing::{Action, CheckOrder, Job, JobOutcome, Rejection, Verified},
    spending::ConversationId,
    text::{Cause, Line, Name, Text, clip},
};
use waystation_sqlite::disk::{listed, remove_if_there};

use super::{
    env_file,
    environment::Environment,
    kept_command::KeptCommand,
    log_dir,
    worktree::{self, Opened, Worktree, checking::Merged, record::Owner},
};
use crate::{
    root::DataRoot,
    setup::{Site, codex},
};

/// How much of a log's end the master gets.
const TAIL_CHARS: usize = 2_000;
/// How much of a check's output is read. The text that holds it keeps as much as it has room for.
const OUTPUT_CHARS: usize = 3_000;
const LOCK_PREFIX: &str = "worker-";

pub struct Folder {
    launch: Launch,
    site: WorkerSite,
    worker: KeptCommand,
    place: Place,
}

enum Place {
    Worktree(Box<Worktree>),
    /// The launcher's own folder. The lock shows the next core whether the worker still runs.
    Shared {
        lock: File,
        lock_path: PathBuf,
    },
}

/// The lock files of workers that have no worktree.
pub fn locks(root: &DataRoot) -> impl Iterator<Item = PathBuf> + use<> {
    let is_ours = |path: &PathBuf| {
        path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(LOCK_PREFIX))
    };
    listed(&root.run_dir()).filter(is_ours)
}

pub async fn open(
    program: PathBuf,
    root: DataRoot,
    launch: Launch,
    stop: CancellationToken,
) -> anyhow::Result<Folder> {
    let preparing = spawn_blocking({
        let root = root.clone();
        let launch = launch.clone();
        move || prepare(program, &root, &launch)
    });
    let (environment, mut worker) = preparing.await??;
    let Launch { spawn_request, launcher, .. } = &launch;
    let mut site = WorkerSite {
        cwd: Line::fitted(&launcher.cwd.to_string_lossy()),
        branch: None,
        log: Line::fitted(&worker.log.to_string_lossy()),
        resumed: false,
        worktree_warnings: None,
        runs_checks: spawn_request.worktree && launcher.run_checks,
        resumable: launcher.is_resumable(),
    };

    let place = if spawn_request.worktree {
        let opened = open_worktree(root, environment, &launch, &worker, &stop).await?;
        site.cwd = Line::fitted(&opened.cwd.to_string_lossy());
        site.branch = Some(Name::fitted(&opened.branch));
        site.resumed = opened.is_resumed;
        site.worktree_warnings = in_lines(&opened.warnings);
        worker.cwd = opened.cwd;
        Place::Worktree(Box::new(opened.worktree))
    } else {
        let code = spawn_request.session.code();
        let lock_path = root.run_dir().join(format!("{LOCK_PREFIX}{code}.lock"));
        let lock = File::create(&lock_path)?;
        let lock = spawn_blocking(move || lock.lock().map(|()| lock)).await??;
        Place::Shared { lock, lock_path }
    };
    Ok(Folder { launch, site, worker, place })
}

/// Checks that the worker can start, and returns its environment and its command. This reads files of
/// the user's, which may be large or on a slow disk, so it must not run on the actors' thread.
fn prepare(
    program: PathBuf,
    root: &DataRoot,
    launch: &Launch,
) -> anyhow::Result<(Environment, KeptCommand)> {
    let Launch { spawn_request, launcher, .. } = launch;
    ensure!(launcher.cwd.is_dir(), "The launcher's cwd, {}, is no folder.", launcher.cwd.display());
    fs::create_dir_all(log_dir(root)).context("cannot create the folder for its log")?;
    let environment = Environment::for_workers(root);
    let name = spawn_request.name.name().as_str();
    let code = spawn_request.session.code();
    let worker = KeptCommand {
        keeper: program,
        words: launcher.command.iter().map(|word| word.replace("{name}", name)).collect(),
        cwd: launcher.cwd.clone(),
        variables: variables(root, &environment, launch)?,
        mark: spawn_request.session.to_string(),
        input: launcher.input,
        log: log_dir(root).join(format!("{name}-{code}.log")),
    };
    if launcher.needs_codex_hooks() {
        let folder = worker.variables.get(&OsString::from("CODEX_HOME")).map(PathBuf::from);
        let site = Site::here(root.clone())?;
        ensure!(
            codex::runs_hooks(&site, folder),
            "Codex would not run waystation's hooks, so a worker could not wait for tasks. On that machine, run `waystation setup`, start `codex` once, and trust the hooks."
        );
    }
    Ok((environment, worker))
}

fn variables(
    root: &DataRoot,
    environment: &Environment,
    Launch { spawn_request, launcher, .. }: &Launch,
) -> anyhow::Result<BTreeMap<OsString, OsString>> {
    let mut all = BTreeMap::<OsString, OsString>::new();
    all.extend(environment.variables().iter().map(|(name, value)| (name.into(), value.clone())));
    if let Some(file) = &launcher.env_file {
        let from_file = env_file::read(&root.dir.join(file))?;
        all.extend(from_file.into_iter().map(|(name, value)| (name.into(), value.into())));
    }
    all.extend(launcher.env.iter().map(|(name, value)| (name.into(), value.into())));
    all.remove(&OsString::from("WAYSTATION_MASTER"));
    all.insert("WAYSTATION_HOME".into(), root.dir.clone().into());
    all.insert("WAYSTATION_ROLE".into(), "worker".into());
    all.insert("WAYSTATION_SESSION_NAME".into(), spawn_request.name.to_string().into());
    Ok(all)
}

async fn open_worktree(
    root: DataRoot,
    environment: Environment,
    launch: &Launch,
    worker: &KeptCommand,
    stop: &CancellationToken,
) -> anyhow::Result<Opened> {
    let owner = Owner { group: launch.group, session: launch.spawn_request.session.clone() };
    let opened = spawn_blocking({
        let Launch { spawn_request, launcher, .. } = launch.clone();
        let owner = owner.clone();
        move || worktree::open(&root, &environment, &launcher.cwd, &spawn_request.name, &owner)
    });
    let mut opened = opened.await??;

    // The worktree is in use only after its setup, so one whose setup is cut off is made again.
    if let Some(words) = &launch.launcher.setup
        && opened.worktree.is_new()
    {
        let setup =
            KeptCommand { cwd: opened.cwd.clone(), ..beside(worker, "setup", words.clone()) };
        let ending = setup.run_within(launch.setup_timeout, opened.worktree.lock(), stop).await;
        if !ending.has_succeeded {
            spawn_blocking(move || opened.worktree.close()).await?;
            let output = setup.tail(TAIL_CHARS).await;
            bail!("The launcher's setup failed. {} The end of its output:\n{output}", ending.how);
        }
    }
    let has_setup = launch.launcher.setup.is_some();
    spawn_blocking(move || {
        if has_setup && opened.worktree.is_new() {
            opened.warnings.extend(opened.worktree.warning_about_setup());
        }
        opened.worktree.begin_use(owner).map(|()| opened)
    })
    .await?
}

/// Another command in the worker's folder and environment, with a log of its own.
fn beside(worker: &KeptCommand, what: &str, words: Vec<String>) -> KeptCommand {
    KeptCommand {
        words,
        mark: format!("{}-{what}", worker.mark),
        input: Input::Closed,
        log: worker.log.with_extension(format!("{what}.log")),
        ..worker.clone()
    }
}

/// None if there are no warnings. Too many are cut at the end, because the first matter most.
fn in_lines<const MAX: usize>(warnings: &[String]) -> Option<Text<MAX>> {
    if warnings.is_empty() {
        return None;
    }
    let lines: Vec<_> = warnings.iter().map(|warning| warning.replace('\n', " ")).collect();
    Some(Text::fitted(&clip(&lines.join("\n"), MAX - 1)))
}

impl Workplace for Folder {
    fn site(&self) -> WorkerSite {
        self.site.clone()
    }

    fn run(
        &self,
        resume: Option<ConversationId>,
        reports: mpsc::UnboundedSender<ClientReport>,
        stop: CancellationToken,
    ) -> BoxFuture<'_, String> {
        let mut worker = self.worker.clone();
        if let Some(ConversationId(id)) = resume {
            worker.words.extend(["--resume".into(), id.to_string()]);
        }
        let lock = match &self.place {
            Place::Worktree(worktree) => worktree.lock(),
            Place::Shared { lock, .. } => lock,
        };
        Box::pin(async move {
            let how = worker.run(lock, &stop, move |said| _ = reports.send(said)).await.how;
            match worker.tail(TAIL_CHARS).await {
                tail if tail.is_empty() => how,
                tail => format!("{how} The end of its log:\n{tail}"),
            }
        })
    }

    fn run_job(
        &self,
        job: Job,
        check_timeout: Duration,
        stop: CancellationToken,
    ) -> BoxFuture<'_, JobOutcome> {
        Box::pin(async move {
            self.try_job(job, check_timeout, &stop).await.unwrap_or_else(|error| {
                JobOutcome::Rejected(Rejection::Obstacle(Cause::fitted(&format!("{error:#}"))))
            })
        })
    }

    fn close(self: Box<Self>) -> BoxFuture<'static, ()> {
        let Self { launch, place, .. } = *self;
        let clear_up = move || match place {
            Place::Worktree(worktree) => {
                let project = worktree.project();
                worktree.close();
                worktree::task_branches::delete_landed(&project, &launch.refs);
            }
            Place::Shared { lock, lock_path } => {
                drop(lock);
                let _ = remove_if_there(&lock_path);
            }
        };
        spawn_blocking(clear_up).map(drop).boxed()
    }
}

impl Folder {
    async fn try_job(
        &self,
        job: Job,
        check_timeout: Duration,
        stop: &CancellationToken,
    ) -> anyhow::Result<JobOutcome> {
        let Place::Worktree(worktree) = &self.place else { bail!("The worker has no worktree.") };
        let task = Arc::new(worktree.task_branch(&self.launch.refs, &job, &self.worker.cwd));
        let order = match job.action {
            Action::Check(order) => order,
            Action::Prepare { continues } => {
                let earlier = continues.map(|it| self.launch.refs.task_branch(&job.task_id, it));
                spawn_blocking(move || task.switch(earlier)).await??;
                return Ok(JobOutcome::Prepared);
            }
        };

        let merging = spawn_blocking({
            let task = task.clone();
            let order = order.clone();
            move || task.merge(&order)
        });
        let Merged { commit, changed } = match merging.await?? {
            Ok(merged) => merged,
            Err(outcome) => return Ok(outcome),
        };

        let CheckOrder { command, .. } = order;
        let check = beside(&self.worker, "check", in_shell(command.as_str()));
        let began = Instant::now();
        let ending = check.run_within(check_timeout, worktree.lock(), stop).await;
        let ms = began.elapsed().as_millis().try_into()?;
        let output = check.tail(OUTPUT_CHARS).await;
        let checked = commit.clone();
        let disturbance = spawn_blocking(move || task.after_check(&checked)).await??;

        Ok(match disturbance {
            _ if !ending.has_succeeded => JobOutcome::Rejected(Rejection::Failed {
                ending: Cause::fitted(&ending.how),
                output: end_of(&output),
            }),
            Some(rejection) => JobOutcome::Rejected(rejection),
            None => {
                let output = end_of(&output);
                JobOutcome::Passed(Verified { commit, command, exit_code: 0, ms, changed, output })
            }
        })
    }
}

fn end_of<const MAX: usize>(output: &str) -> Option<Text<MAX>> {
    if output.is_empty() { None } else { Some(Text::fitted(output)) }
}
