//! `waystation memory`. It reads the store itself, and leaves all writing to the core.

mod import;
mod listing;

use std::{path::PathBuf, process::ExitCode};

use actors::{
    memory::{
        db::{Db, FILE_NAME, Filter, Stored},
        orders::Order,
        recall::Recall,
        transfer::{self, Exported},
        write::{Draft, Written},
    },
    protocol::{
        admin::{Admin, AdminAnswer},
        error::{Code, Failure},
        memory::{Kind, Project, RecordId, Scope},
        text::is_control,
        to_json,
    },
};
use anyhow::{Context, bail};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::Serialize;

use super::output::{Output, print};
use crate::{ipc, project, root::DataRoot};

/// One of an enum's words, which `--help` lists.
fn word<
    T: strum::VariantNames
        + std::str::FromStr<Err = strum::ParseError>
        + Clone
        + Send
        + Sync
        + 'static,
>() -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(T::VARIANTS).try_map(|word| word.parse())
}

#[derive(clap::Args)]
pub struct Narrow {
    #[arg(long, value_parser = word::<Kind>())]
    kind: Option<Kind>,
    #[arg(long, value_parser = word::<Scope>())]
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

/// Each acts on the workspace of the current folder, and on the global rules.
#[derive(clap::Subcommand)]
pub enum Command {
    /// List records, stronger and newer first
    List(Narrow),
    /// Find records, best first
    Search {
        #[arg(required = true)]
        words: Vec<String>,
        #[command(flatten)]
        narrow: Narrow,
    },
    /// Show a record in full, or a thread with all its records
    Show { id: String },
    /// Record something in your own words, or confirm an unverified rule by its id
    Add(Add),
    /// Withdraw records. They stay readable with --all
    Retract {
        #[arg(required = true)]
        ids: Vec<RecordId>,
        #[arg(long)]
        reason: Option<String>,
        /// Hide a shared record in this workspace only, whoever wrote it
        #[arg(long)]
        here: bool,
    },
    /// Publish a record to a collab that a session here sits in
    Share {
        id: RecordId,
        /// The collab's id or name
        collab: String,
    },
    /// Print every record as a line of JSON, for import
    Export {
        /// Of every workspace
        #[arg(long)]
        all: bool,
    },
    /// Copy records from an export, another data root or the dsh-waystone plugin
    Import(import::Import),
}

#[derive(clap::Args)]
pub struct Add {
    text: String,
    #[arg(long, value_parser = word::<Kind>(), default_value = "rule")]
    kind: Kind,
    /// A rule for all projects
    #[arg(long)]
    global: bool,
    /// How to tell that it was followed
    #[arg(long)]
    criteria: Option<String>,
    /// The thread's id or name. A state starts one that is new
    #[arg(long)]
    topic: Option<String>,
    /// A state's next step. An empty one closes the thread
    #[arg(long)]
    next: Option<String>,
    #[arg(long, value_name = "ID")]
    supersedes: Option<RecordId>,
}

/// The memory of the current folder.
struct Here<'a> {
    root: &'a DataRoot,
    project: Project,
    dir: PathBuf,
}

impl Here<'_> {
    fn read<T>(&self, work: impl FnOnce(&Db) -> rusqlite::Result<T>) -> anyhow::Result<T> {
        let output = Db::read_only(&self.dir).and_then(|db| Ok(work(&db)?));
        output.map_err(|error| {
            Code::StoreFailed
                .because(format!("{} cannot be used: {error}", self.dir.join(FILE_NAME).display()))
                .into()
        })
    }

    fn recall(&self, recall: &Recall) -> anyhow::Result<(Vec<Stored>, usize)> {
        self.read(|db| db.view(|| recall.run(db, db.place(&self.project.workspace.key)?)))
    }

    fn find(&self, id: &RecordId) -> anyhow::Result<Stored> {
        self.read(|db| db.find_visible(db.place(&self.project.workspace.key)?, id))?
            .ok_or_else(|| self.lacks(id).into())
    }

    fn lacks(&self, id: impl std::fmt::Display) -> Failure {
        let problem = format!("The workspace {} has no {id}.", self.project.workspace.root);
        Code::InvalidArgument.because(problem).hint("`waystation memory list --all` has the ids.")
    }

    async fn order(&self, order: Order) -> anyhow::Result<Written> {
        if crate::bridge::is_worker() {
            bail!(
                "this is a worker's shell, and only a person writes memory from the command line"
            );
        }
        match ipc::ask_core(self.root, Admin::Memory { project: self.project.clone(), order })
            .await?
        {
            AdminAnswer::Written(written) => Ok(written),
            _ => bail!("the core did not say what it wrote"),
        }
    }

    fn draft(
        &self,
        Add { text, kind, global, criteria, topic, next, supersedes }: Add,
    ) -> anyhow::Result<Draft> {
        let scope = global.then_some(Scope::Global);
        if let Ok(id) = text.trim().parse::<RecordId>() {
            let Stored { record, status, .. } = self.find(&id)?;
            if record.kind != Some(Kind::Rule) || !status.is_live() {
                bail!("{id} is no active rule, so there is nothing to confirm");
            }
            let (scope, own) = (
                scope.or(Some(self.find(&id)?.scope()).filter(|scope| *scope == Scope::Global)),
                record.shared.is_none(),
            );
            return Ok(Draft {
                scope,
                supersedes: own.then(|| id.to_string()),
                ..Draft::from(&record)
            });
        }
        let (body, supersedes) = (Some(text), supersedes.map(|id| id.to_string()));
        let mut draft =
            Draft { kind: Some(kind), body, scope, criteria, next, supersedes, ..Draft::default() };
        draft.strength = Some(actors::protocol::memory::Strength::UserSaid);
        match topic {
            Some(id) if id.starts_with("tp_") => draft.topic_id = Some(id),
            Some(name) => match self
                .read(|db| db.thread_named(db.place(&self.project.workspace.key)?, &name))?
            {
                Some(thread) => draft.topic_id = Some(thread.id.to_string()),
                None => draft.new_topic = Some(name),
            },
            None if kind == Kind::State => bail!("a state needs --topic"),
            None => {}
        }
        Ok(draft)
    }

    /// The shared copy takes the original's place, unless that holds in other workspaces too.
    fn copy_to_share(&self, id: &RecordId) -> anyhow::Result<Draft> {
        let stored = self.find(id)?;
        if stored.record.is_outside() || !stored.status.is_live() {
            bail!("{id} is someone else's, or no longer in force");
        }
        let supersedes = (stored.scope() == Scope::Workspace).then(|| id.to_string());
        Ok(Draft { supersedes, ..Draft::from(&stored.record) })
    }

    fn export(&self, all: bool) -> anyhow::Result<()> {
        let shelves = self.read(|db| {
            transfer::shelves(db, |workspace| all || workspace.key == self.project.workspace.key)
        })?;
        Ok(Exported::all(shelves).try_for_each(|line| print(&to_json(&line)))?)
    }
}

#[derive(Serialize)]
struct Report<T> {
    ok: bool,
    #[serde(flatten)]
    body: T,
}

pub async fn run(root: &DataRoot, command: Command, output: Output) -> anyhow::Result<ExitCode> {
    let project =
        project::locate(None).context("the current folder is gone, or its path is not Unicode")?;
    let config = root.usable_config()?;
    let here = Here { root, dir: config.memory.dir(&root.dir, &project), project };
    let (draft, collab, only_here, verb) = match command {
        Command::List(narrow) => return listing::list(&here, narrow.asking(String::new()), output),
        Command::Search { words, narrow } => {
            return listing::list(&here, narrow.asking(words.join(" ")), output);
        }
        Command::Show { id } => return listing::show(&here, &id, output),
        Command::Export { all } => return here.export(all).map(|()| ExitCode::SUCCESS),
        Command::Import(import) => return import.run(&here, output).await,
        Command::Add(add) => (here.draft(add)?, None, false, "Recorded as"),
        Command::Share { id, collab } => {
            (here.copy_to_share(&id)?, Some(collab), false, "Shared as")
        }
        Command::Retract { ids, reason, here } => (
            Draft {
                retracts: ids.iter().map(ToString::to_string).collect(),
                reason,
                ..Draft::default()
            },
            None,
            here,
            "Retracted by",
        ),
    };
    let written = here.order(Order::Write { drafts: vec![draft], collab, only_here }).await?;
    if let Some(rejected) = written.rejected.first().filter(|_| !output.json) {
        bail!("{} ({})", rejected.what.message, to_json(&rejected.what.code).trim_matches('"'));
    }
    let ok = written.rejected.is_empty();
    output.report(&Report { ok, body: written }, |Report { body, .. }| {
        let warnings = body.warnings.iter().map(|warning| one_line(&warning.what.message));
        body.accepted
            .iter()
            .map(|id| format!("{verb} {id}."))
            .chain(warnings)
            .collect::<Vec<_>>()
            .join("\n")
    })?;
    Ok(if ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn one_line(text: &str) -> String {
    text.replace(|c| is_control(c) && c.is_whitespace(), " ")
}

impl Narrow {
    fn asking(self, query: String) -> Recall {
        let Self { kind, scope, topic, all, limit } = self;
        Recall { query, filter: Filter { kind, scope, include_expired: all }, topic, limit }
    }
}
