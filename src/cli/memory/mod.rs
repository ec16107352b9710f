//! `waystation memory`. It reads the store itself, and leaves all writing to the core.

mod add;
mod forget;
mod import;
pub mod instructions;
mod listing;
mod model;
mod syncing;
mod workspaces;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, bail};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::Serialize;
use waystation_memory::{
    copy,
    db::{Db, FILE_NAME, Filter, Stored},
    ids::Place,
    recall::Recall,
    transfer::{self, Exported},
};
use waystation_protocol::{
    admin::{Admin, AdminAnswer, MemoryCommand},
    error::{Code, Failure},
    memory::{Kind, RecordId, Scope},
    memory_draft::RecordDraft,
    memory_write::Written,
    person::Interface,
    text::is_control,
    to_json,
    workspace::Project,
};
use waystation_sqlite::OpenError;

use super::output::{Output, exit_code, print};
use crate::person::Shell;
use crate::{ipc, project, root::DataRoot};

/// Parses the name of an enum's variant, and lets `--help` list the names.
fn variant<T>() -> impl TypedValueParser<Value = T>
where
    T: strum::VariantNames + std::str::FromStr<Err = strum::ParseError>,
    T: Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(T::VARIANTS).try_map(|word| word.parse())
}

#[derive(clap::Args)]
pub struct ListOptions {
    #[arg(long, value_parser = variant::<Kind>())]
    kind: Option<Kind>,
    #[arg(long, value_parser = variant::<Scope>())]
    scope: Option<Scope>,
    /// A thread's id or name
    #[arg(long)]
    topic: Option<String>,
    /// Superseded and expired records too
    #[arg(long)]
    all: bool,
    #[arg(long, default_value_t = 50)]
    limit: usize,
}

/// Each acts on the workspace of the current folder, and on the global rules. The start of an id will do.
#[derive(clap::Subcommand)]
pub enum Command {
    /// List records, stronger and newer first
    List(ListOptions),
    /// Find records, best first
    Search {
        #[arg(required = true)]
        words: Vec<String>,
        #[command(flatten)]
        options: ListOptions,
    },
    /// Show a record in full, or a thread with all its records
    Show { id: String },
    /// Record something in your own words, or confirm or restore a record by its id
    Add(add::Add),
    /// Withdraw records. They stay readable with --all
    Retract {
        #[arg(required = true, value_parser = RecordId::given)]
        ids: Vec<RecordId>,
        #[arg(long)]
        reason: Option<String>,
        /// Hide a shared record in this workspace only, whoever wrote it
        #[arg(long)]
        here: bool,
    },
    /// Erase records for good: here, on paired stations, and wherever this station has shared them
    Forget(forget::Forget),
    /// Publish a record to a collab that a session here sits in
    Share {
        #[arg(value_parser = RecordId::given)]
        id: RecordId,
        /// The collab's id or name
        collab: String,
    },
    /// Print the block that a new session here would get
    Block,
    /// List the workspaces that have records, and whether paired stations have them too
    Workspaces,
    /// Keep this workspace in step with paired stations, or at home
    Sync { state: syncing::Switch },
    /// Recall by meaning, with an embedding model that runs on this machine
    #[command(subcommand)]
    Model(model::Command),
    /// Make a workspace that of the current folder. The folder's own records join it, which cannot be undone
    Move {
        /// Its id, the start of that, or its folder
        workspace: String,
        /// Do not ask before two projects that are both in use are joined
        #[arg(long, short)]
        yes: bool,
    },
    /// Print this workspace's records as lines of JSON, for import
    Export {
        /// With the global rules
        #[arg(long)]
        global: bool,
        /// Of every workspace, with the global rules
        #[arg(long)]
        all: bool,
    },
    /// Copy records from an export, another data root or the dsh-waystone plugin, or rules from a CLAUDE.md or AGENTS.md
    Import(import::Import),
}

/// The memory of the current folder.
struct LocalMemory<'a> {
    root: &'a DataRoot,
    project: Project,
    dir: PathBuf,
    place: Place,
}

fn request(project: &Project, command: MemoryCommand) -> Admin {
    Admin::Memory {
        project: Box::new(project.clone()),
        order: Box::new(command),
        interface: Interface::Command,
    }
}

impl<'a> LocalMemory<'a> {
    async fn locate(root: &'a DataRoot) -> anyhow::Result<Self> {
        let project = project::locate(None)
            .context("the current folder is gone, or its path is not Unicode")?;
        let dir = root.usable_config()?.memory.dir(&root.dir, &project);

        // Only the core writes, so it must do any upgrade or regrouping before this process reads.
        let needs_core = match Db::read_only(&dir) {
            Ok(db) => db.is_regrouping_due(&project.workspace).unwrap_or(false),
            Err(error) => matches!(error, OpenError::Older),
        };
        if needs_core {
            ipc::ask_core(root, request(&project, MemoryCommand::Prepare)).await?;
        }

        let mut memory = Self { root, project, dir, place: Place::NOWHERE };
        memory.place = memory.read(|db| db.place(&memory.project.workspace))?;
        Ok(memory)
    }

    fn read<T>(&self, work: impl FnOnce(&Db) -> rusqlite::Result<T>) -> anyhow::Result<T> {
        let output = Db::read_only(&self.dir).and_then(|db| Ok(work(&db)?));
        output.map_err(|error| {
            Code::StoreFailed
                .because(format!("{} cannot be used: {error}", self.dir.join(FILE_NAME).display()))
                .into()
        })
    }

    fn recall(&self, recall: &Recall) -> anyhow::Result<(Vec<Stored>, usize)> {
        self.read(|db| db.view(|| recall.run(db, self.place)))
    }

    fn find(&self, id: &RecordId) -> anyhow::Result<Stored> {
        let found = self.read(|db| db.look_up(self.place, id))?;
        Ok(found.or_problem(id).map_err(unknown_id)?)
    }

    /// Has the core carry out a command that writes.
    async fn submit(&self, command: MemoryCommand) -> anyhow::Result<Written> {
        if Shell::here() == Shell::Worker {
            bail!(
                "this is a worker's shell, and only a person writes memory from the command line"
            );
        }
        match ipc::ask_core(self.root, request(&self.project, command)).await? {
            AdminAnswer::Written(written) => Ok(written),
            _ => bail!("the core did not say what it wrote"),
        }
    }

    /// The shared copy supersedes the original, unless the original also holds in other workspaces.
    fn copy_to_share(&self, id: &RecordId) -> anyhow::Result<RecordDraft> {
        let stored = self.find(id)?;
        if stored.record.is_outside() || !stored.status.is_live() {
            bail!("{id} is someone else's, or no longer in force");
        }

        let supersedes =
            if stored.scope() == Scope::Workspace { Some(id.to_string()) } else { None };
        Ok(RecordDraft { supersedes, ..copy::of(&self.project, stored) })
    }

    fn export(&self, global: bool, all: bool) -> anyhow::Result<()> {
        let is_wanted = |place| all || place == self.place || (global && place == Place::GLOBAL);
        let records = self.read(|db| transfer::records_by_owner(db, is_wanted))?;
        for line in Exported::all(records) {
            print(&to_json(&line))?;
        }
        Ok(())
    }
}

fn unknown_id(problem: String) -> Failure {
    Code::InvalidArgument.because(problem).hint("`waystation memory list --all` has the ids.")
}

#[derive(Serialize)]
struct Report<T> {
    ok: bool,
    #[serde(flatten)]
    body: T,
}

pub async fn run(root: &DataRoot, command: Command, output: Output) -> anyhow::Result<ExitCode> {
    let memory = LocalMemory::locate(root).await?;
    match command {
        Command::List(options) => {
            listing::list(&memory, options.into_recall(String::new()), output).await
        }
        Command::Search { words, options } => {
            listing::list(&memory, options.into_recall(words.join(" ")), output).await
        }
        Command::Show { id } => listing::show(&memory, &id, output),
        Command::Export { global, all } => memory.export(global, all).map(|()| ExitCode::SUCCESS),
        Command::Forget(forget) => forget.run(&memory, output).await,
        Command::Block => listing::block(&memory, output),
        Command::Workspaces => workspaces::list(&memory, output).await,
        Command::Sync { state } => syncing::switch(&memory, state, output).await,
        Command::Model(command) => command.run(&memory, output).await,
        Command::Move { workspace, yes } => {
            workspaces::join(&memory, &workspace, yes, output).await
        }
        Command::Import(import) => import.run(&memory, output).await,
        Command::Add(add) => {
            let drafts = vec![add.draft(&memory)?];
            let command = MemoryCommand::Write { drafts, collab: None, only_here: false };
            report_written(memory.submit(command).await?, "Recorded as", output)
        }
        Command::Share { id, collab } => {
            let drafts = vec![memory.copy_to_share(&id)?];
            let command = MemoryCommand::Write { drafts, collab: Some(collab), only_here: false };
            report_written(memory.submit(command).await?, "Shared as", output)
        }
        Command::Retract { ids, reason, here: only_here } => {
            let retracts = ids.iter().map(ToString::to_string).collect();
            let drafts = vec![RecordDraft { retracts, reason, ..RecordDraft::default() }];
            let command = MemoryCommand::Write { drafts, collab: None, only_here };
            report_written(memory.submit(command).await?, "Retracted by", output)
        }
    }
}

/// Prints `verb` before the id of each new record.
fn report_written(written: Written, verb: &str, output: Output) -> anyhow::Result<ExitCode> {
    if !output.json
        && let Some(rejected) = written.rejected.first()
    {
        bail!("{} ({})", rejected.what.message, to_json(&rejected.what.code).trim_matches('"'));
    }

    let ok = written.rejected.is_empty();
    output.report(&Report { ok, body: written }, |Report { body, .. }| {
        let mut lines: Vec<_> = body.accepted.iter().map(|id| format!("{verb} {id}.")).collect();
        lines.extend(body.warnings.iter().map(|warning| one_line(&warning.what.message)));
        lines.join("\n")
    })?;
    Ok(exit_code(ok))
}

fn one_line(text: &str) -> String {
    text.replace(|c| is_control(c) && c.is_whitespace(), " ")
}

impl ListOptions {
    fn into_recall(self, query: String) -> Recall {
        let Self { kind, scope, topic, all, limit } = self;
        Recall {
            query,
            filter: Filter { kind, scope, include_expired: all },
            topic,
            limit,
            with_pending: true,
        }
    }
}
