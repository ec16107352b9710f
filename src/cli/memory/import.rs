//! `waystation memory import`: finds each record's workspace, copies, verifies, and only then prunes.

use std::{
    collections::BTreeMap,
    fmt::Write as _,
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, bail, ensure};
use serde::Serialize;
use waystation_memory::{
    db::{Db, FILE_NAME},
    ids::Place,
    project::{key_suffix, project_at},
    secrets,
    transfer::{self, MAX_LINE_BYTES, Owner, Source, Unreadable},
};
use waystation_protocol::{
    admin::MemoryCommand,
    config::expand_home,
    error::Code,
    memory::{Record, RecordId},
    text::Line,
    to_json,
    workspace::Workspace,
};

use super::{Here, Report};
use crate::{
    cli::output::{self, Output},
    root::DataRoot,
};

/// Few enough that hooks get their turn in between.
const BATCH_RECORDS: usize = 200;

#[derive(clap::Args)]
pub struct Import {
    /// An export, a data root of waystation, or the plugin's, such as ~/.dsh/waystone/data
    #[arg(long, value_name = "PATH")]
    from: PathBuf,
    /// A project folder that the source has records of, or KEY=DIR for one that has moved. May be repeated
    #[arg(long, value_name = "DIR")]
    workspace: Vec<String>,
    /// Add the source's global rules too. They then hold in every project
    #[arg(long)]
    global: bool,
    /// Only say what would be done
    #[arg(long)]
    dry_run: bool,
    /// Add to workspaces that have other records already
    #[arg(long)]
    merge: bool,
    /// Remove the source, once all of it is copied and verified
    #[arg(long)]
    prune: bool,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Outcome {
    dry_run: bool,
    workspaces: Vec<Copied>,
    /// Keys whose folders are not known, with their records.
    unmatched: BTreeMap<String, usize>,
    /// The records of global rules that were left out for want of `--global`.
    global_left_out: usize,
    /// The records in which a secret was masked.
    masked: usize,
    unreadable: Vec<Unreadable>,
    /// The store, or an earlier line, has another record under each of these ids.
    conflicts: Vec<RecordId>,
    pruned: bool,
}

#[derive(Serialize)]
struct Copied {
    /// None for the global rules.
    workspace: Option<Workspace>,
    records: usize,
    new: usize,
}

type Shelves = BTreeMap<Option<Workspace>, Vec<Record>>;

fn key(owner: &Owner) -> Option<&str> {
    match owner {
        Owner::Global => None,
        Owner::Workspace(workspace) => Some(workspace.key.as_str()),
        Owner::Key(key) => Some(key),
    }
}

/// The plugin hashed the path as its client spelt it, so that counts beside the true one.
fn is_key_of(key: &str, folder: &Path) -> bool {
    let spellings = [Some(folder.components().collect()), dunce::canonicalize(folder).ok()];
    spellings.iter().flatten().any(|path: &PathBuf| {
        key.ends_with(&format!("-{}", key_suffix(&path.display().to_string())))
    })
}

fn folder(given: &str) -> anyhow::Result<PathBuf> {
    let folder = std::path::absolute(expand_home(given.into()))?;
    ensure!(folder.is_dir(), "--workspace: {} is no folder", folder.display());
    Ok(folder)
}

/// None if nobody is there to ask, or they pass.
fn ask_for(key: &str, records: usize) -> Option<PathBuf> {
    let key = Line::<100>::fitted(key).quoted();
    let question = format!("Which folder is {key} (records: {records})? Enter passes:");
    while let Some(answer) = output::ask(&question, "").ok()? {
        match folder(Some(answer.as_str()).filter(|answer| !answer.is_empty())?) {
            Ok(folder) => return Some(folder),
            Err(error) => writeln!(io::stderr(), "{error}").ok()?,
        }
    }
    None
}

/// The records that the store has, masked as those of the source are.
fn held(db: &Db, workspace: &Option<Workspace>) -> rusqlite::Result<BTreeMap<RecordId, Record>> {
    let place = workspace.as_ref().map_or(Ok(Place::GLOBAL), |workspace| db.place(workspace))?;
    let mut records = db.records(place)?;
    records.iter_mut().for_each(|record| _ = secrets::mask_all(record.texts_mut()));
    Ok(records.into_iter().map(|record| (record.id.clone(), record)).collect())
}

impl Import {
    pub(super) async fn run(self, here: &Here<'_>, output: Output) -> anyhow::Result<ExitCode> {
        let from = expand_home(self.from.clone());
        let Source { mut shelves, unreadable, masked, files } =
            Source::read(&from, &here.dir.join(FILE_NAME))?;
        let other_root = transfer::store_at(&from)
            .filter(|file| files.contains(file))
            .and_then(|file| Some(file.parent()?.parent()?.to_owned()));
        if self.prune
            && other_root.is_some_and(|dir| {
                dir != here.root.dir
                    && dir.join("run/core.lock").exists()
                    && DataRoot { dir, is_default: false }.has_live_core()
            })
        {
            bail!("a core is running in the source; stop it before --prune");
        }
        let mut outcome =
            Outcome { dry_run: self.dry_run, unreadable, masked, ..Outcome::default() };
        if !self.global
            && let Some(rules) = shelves.remove(&Owner::Global)
        {
            let held = here.read(|db| held(db, &None))?;
            outcome.global_left_out =
                rules.iter().filter(|rule| !held.contains_key(&rule.id)).count();
        }
        let shelves = self.place(here, shelves, &mut outcome)?;
        let mut missing = Shelves::new();
        for (workspace, records) in &shelves {
            let mut held = here.read(|db| held(db, workspace))?;
            let new: Vec<_> =
                records.iter().filter(|record| !held.contains_key(&record.id)).cloned().collect();
            records.iter().for_each(|record| _ = held.remove(&record.id));
            if let Some(workspace) =
                workspace.as_ref().filter(|_| !held.is_empty() && !new.is_empty() && !self.merge)
            {
                let problem = format!(
                    "The workspace {} has other records already: {}.",
                    workspace.root,
                    held.len()
                );
                bail!(
                    Code::InvalidArgument
                        .because(problem)
                        .hint("Nothing was imported. --merge adds to them.")
                );
            }
            outcome.workspaces.push(Copied {
                workspace: workspace.clone(),
                records: records.len(),
                new: new.len(),
            });
            missing.insert(workspace.clone(), new);
        }
        if !self.dry_run {
            copy(here, missing).await?;
            outcome.conflicts = verify(here, &shelves)?;
        }
        let is_whole = outcome.unreadable.is_empty() && outcome.global_left_out == 0;
        let ok = outcome.unmatched.is_empty()
            && outcome.conflicts.is_empty()
            && (is_whole || !(self.prune || shelves.is_empty()));
        if self.prune && ok && !self.dry_run {
            prune(&from, &files)?;
            outcome.pruned = true;
        }
        output.report(&Report { ok, body: outcome }, |report| report.body.describe(self.prune))?;
        Ok(if ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    /// Gives each of the source's shelves its workspace here.
    fn place(
        &self,
        here: &Here,
        source: BTreeMap<Owner, Vec<Record>>,
        outcome: &mut Outcome,
    ) -> anyhow::Result<Shelves> {
        let keys: Vec<_> = source.keys().filter_map(key).collect();
        let mut chosen = BTreeMap::<String, PathBuf>::new();
        let mut spare = Vec::new();
        for given in &self.workspace {
            let (key, dir) = match given.split_once('=').filter(|(key, _)| keys.contains(key)) {
                Some((key, dir)) => (Some(key), folder(dir)?),
                None => folder(given).map(|dir| {
                    (
                        keys.iter().copied().find(|key| {
                            is_key_of(key, &dir) || *key == project_at(&dir).workspace.key.as_str()
                        }),
                        dir,
                    )
                })?,
            };
            match key {
                Some(key) => _ = chosen.insert(key.into(), dir),
                None => spare.push(dir),
            }
        }
        let mut known: Vec<_> = here
            .read(Db::workspaces)?
            .into_iter()
            .map(|listed| PathBuf::from(listed.workspace.root))
            .collect();
        known.extend(here.project.folder.ancestors().map(PathBuf::from));
        let known_folder = |key: &str| known.iter().find(|folder| is_key_of(key, folder)).cloned();
        let mut open = keys.clone();
        open.retain(|key| !chosen.contains_key(*key));
        if open.len() > 1 {
            open.retain(|key| known_folder(key).is_none());
        }
        match (&open[..], &spare[..]) {
            (_, []) => {}
            // It has global records at most.
            _ if keys.is_empty() => {}
            ([key], [dir]) => _ = chosen.insert((*key).into(), dir.clone()),
            (_, [dir, ..]) => {
                bail!(
                    "the source has no records of {}; use --workspace KEY=DIR with one of: {}",
                    dir.display(),
                    keys.join(", ")
                );
            }
        }
        // The current folder has whatever workspace the environment gives it.
        let workspace_of = |dir: &Path| match project_at(dir) {
            found if found.folder == here.project.folder => here.project.workspace.clone(),
            found => found.workspace,
        };
        // An export may come from another machine, where the same project has another path.
        let is_export = transfer::store_at(&expand_home(self.from.clone())).is_none();
        let is_elsewhere = |workspace: &Workspace| {
            let root = Path::new(&workspace.root);
            let is_known =
                here.read(|db| db.place(workspace)).is_ok_and(|place| place != Place::NOWHERE);
            workspace.root.contains(['/', '\\'])
                && !is_known
                && !root.exists()
                && !known.iter().any(|known| known == root)
        };
        let mut shelves = Shelves::new();
        for (owner, mut records) in source {
            let workspace = match (key(&owner).and_then(|key| chosen.get(key)), owner) {
                (Some(dir), _) => Some(workspace_of(dir)),
                (_, Owner::Global) => None,
                (_, Owner::Workspace(workspace)) if is_export && is_elsewhere(&workspace) => {
                    outcome.unmatched.insert(workspace.key.to_string(), records.len());
                    continue;
                }
                (_, Owner::Workspace(workspace)) => Some(workspace),
                (_, Owner::Key(key)) => {
                    match known_folder(&key).or_else(|| ask_for(&key, records.len())) {
                        Some(dir) => Some(workspace_of(&dir)),
                        None => {
                            outcome.unmatched.insert(key, records.len());
                            continue;
                        }
                    }
                }
            };
            shelves.entry(workspace).or_default().append(&mut records);
        }
        Ok(shelves)
    }
}

async fn copy(here: &Here<'_>, shelves: Shelves) -> anyhow::Result<()> {
    for (workspace, records) in shelves {
        let mut records = records.into_iter().peekable();
        while records.peek().is_some() {
            let mut batch = Vec::new();
            let mut bytes = 0;
            while let Some(record) =
                records.next_if(|_| batch.len() < BATCH_RECORDS && bytes < MAX_LINE_BYTES)
            {
                bytes += to_json(&record).len();
                batch.push(record);
            }
            let order = MemoryCommand::Import { workspace: workspace.clone(), records: batch };
            here.order(order)
                .await
                .context("the import stopped part of the way; run it again to finish")?;
        }
    }
    Ok(())
}

/// The records that the store does not have exactly as the source does. One that is erased on either side is no conflict.
fn verify(here: &Here, shelves: &Shelves) -> anyhow::Result<Vec<RecordId>> {
    let mut conflicts = Vec::new();
    for (workspace, records) in shelves {
        let held = here.read(|db| held(db, workspace))?;
        conflicts.extend(
            records
                .iter()
                .filter(|record| {
                    held.get(&record.id)
                        .is_none_or(|own| own != *record && !own.is_erased && !record.is_erased)
                })
                .map(|record| record.id.clone()),
        );
    }
    Ok(conflicts)
}

/// Removes the files that were read, and the folders within `root` that this leaves empty.
fn prune(root: &Path, files: &[PathBuf]) -> anyhow::Result<()> {
    for file in files {
        fs::remove_file(file).with_context(|| {
            format!("all was imported, but {} cannot be removed", file.display())
        })?;
        let _ = file
            .ancestors()
            .skip(1)
            .take_while(|dir| dir.starts_with(root))
            .try_for_each(fs::remove_dir);
    }
    Ok(())
}

impl Outcome {
    fn describe(&self, wants_prune: bool) -> String {
        let mut text = String::new();
        let verb = if self.dry_run { "would be imported" } else { "imported" };
        for Copied { workspace, records, new } in &self.workspaces {
            let name = workspace.as_ref().map_or("Global rules", |workspace| &workspace.root);
            let _ = writeln!(text, "{name}: {new} {verb}, {} there already.", records - new);
        }
        for (key, records) in &self.unmatched {
            let _ = writeln!(
                text,
                "{key}: {records} left out, as its folder is not known. Run again with --workspace {key}=DIR."
            );
        }
        if self.global_left_out > 0 {
            let _ = writeln!(
                text,
                "Global rules: {} left out. --global adds them, for every project.",
                self.global_left_out
            );
        }
        if self.masked > 0 {
            let _ = writeln!(text, "Records in which a secret is masked: {}.", self.masked);
        }
        for Unreadable { file, line, problem } in &self.unreadable {
            let _ = writeln!(text, "{file}, line {line}, cannot be read: {problem}");
        }
        for id in &self.conflicts {
            let _ = writeln!(text, "{id} is left out: another record has that id.");
        }
        let source = match (self.pruned, wants_prune && !self.dry_run) {
            (true, _) => "The source is removed.",
            (_, true) => "The source is kept, because not all of it was imported.",
            _ => "The source is unchanged.",
        };
        format!("{text}Unreadable lines: {}. {source}", self.unreadable.len())
    }
}
