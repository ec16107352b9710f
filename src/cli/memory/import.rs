//! `waystation memory import`: finds each record's workspace, copies, verifies, and only then prunes.

use std::{
    collections::BTreeMap,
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
    ipc::MAX_FRAME_BYTES,
    memory::{Record, RecordId},
    text::Line,
    to_json,
    workspace::Workspace,
};

use super::{LocalMemory, Report, instructions};
use crate::{
    cli::output::{self, Output, exit_code},
    root::DataRoot,
    words::UiLanguage,
};

/// Hooks wait while the core writes a batch. A much larger batch would make them time out.
const BATCH_RECORDS: usize = 200;

// A batch is closed once it reaches `MAX_LINE_BYTES`, and its last record may be as long again.
// The whole batch must fit in one frame to the core.
const _: () = assert!(2 * MAX_LINE_BYTES < MAX_FRAME_BYTES);

#[derive(clap::Args)]
pub struct Import {
    /// An export, a CLAUDE.md or AGENTS.md, a data root of waystation, or the plugin's, such as ~/.dsh/waystone/data
    #[arg(long, value_name = "PATH")]
    from: PathBuf,
    /// A project folder that the source has records of, or KEY=DIR for one that has moved. May be repeated
    #[arg(long, value_name = "DIR")]
    workspace: Vec<String>,
    /// Add the source's global rules too, or make those of a Markdown file global. They then hold in every project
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
    /// Take the rules of a Markdown file without asking
    #[arg(long, short)]
    yes: bool,
    /// Report in Chinese, as the viewer may ask
    #[arg(long, hide = true)]
    chinese: bool,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Outcome {
    dry_run: bool,
    workspaces: Vec<Copied>,
    /// The number of records under each key whose folder is not known.
    unmatched: BTreeMap<String, usize>,
    /// The number of global records that were left out because `--global` was not given.
    global_left_out: usize,
    /// The number of records in which a secret was masked.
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

/// The key `None` holds the global rules.
type RecordsByWorkspace = BTreeMap<Option<Workspace>, Vec<Record>>;

fn key(owner: &Owner) -> Option<&str> {
    match owner {
        Owner::Global => None,
        Owner::Workspace(workspace) => Some(workspace.key.as_str()),
        Owner::Key(key) => Some(key),
    }
}

/// The plugin hashed a path as its client spelt it, so both that spelling and the canonical one
/// are tried.
fn is_key_of(key: &str, folder: &Path) -> bool {
    let is_hash_of = |path: &Path| {
        let suffix = key_suffix(&path.display().to_string());
        key.ends_with(&format!("-{suffix}"))
    };
    let as_spelt: PathBuf = folder.components().collect();
    is_hash_of(&as_spelt) || dunce::canonicalize(folder).is_ok_and(|path| is_hash_of(&path))
}

fn folder(given: &str) -> anyhow::Result<PathBuf> {
    let folder = std::path::absolute(expand_home(given.into()))?;
    ensure!(folder.is_dir(), "--workspace: {} is no folder", folder.display());
    Ok(folder)
}

/// Asks which folder `key` belongs to. Returns `None` if there is nobody to ask, or they skip it.
fn ask_for_folder(key: &str, records: usize) -> Option<PathBuf> {
    let key = Line::<100>::fitted(key).quoted();
    let question = format!("Which folder is {key} (records: {records})? Enter passes:");
    while let Some(answer) = output::ask(&question, "").ok()? {
        if answer.is_empty() {
            return None;
        }
        match folder(&answer) {
            Ok(folder) => return Some(folder),
            Err(error) => writeln!(io::stderr(), "{error}").ok()?,
        }
    }
    None
}

/// Returns the store's records. They are masked like those of the source, so that a record with a
/// secret still equals its copy.
fn stored_records(
    db: &Db,
    workspace: &Option<Workspace>,
) -> rusqlite::Result<BTreeMap<RecordId, Record>> {
    let place = match workspace {
        Some(workspace) => db.place(workspace)?,
        None => Place::GLOBAL,
    };

    let mut records = db.records(place)?;
    for record in &mut records {
        let _ = secrets::mask_all(record.texts_mut());
    }
    Ok(records.into_iter().map(|record| (record.id.clone(), record)).collect())
}

/// Whether the source is the store of another data root, and a core is running there.
fn has_other_live_core(memory: &LocalMemory, from: &Path, files: &[PathBuf]) -> bool {
    let Some(store) = transfer::store_at(from) else { return false };
    let Some(dir) = store.parent().and_then(Path::parent) else { return false };
    if !files.contains(&store) || dir == memory.root.dir {
        return false;
    }
    DataRoot { dir: dir.to_owned(), is_default: false }.has_live_core()
}

fn folder_of_key(known: &[PathBuf], key: &str) -> Option<PathBuf> {
    known.iter().find(|folder| is_key_of(key, folder)).cloned()
}

impl Import {
    fn language(&self) -> UiLanguage {
        if self.chinese { UiLanguage::Chinese } else { UiLanguage::English }
    }

    pub(super) async fn run(
        self,
        memory: &LocalMemory<'_>,
        output: Output,
    ) -> anyhow::Result<ExitCode> {
        let from = expand_home(self.from.clone());
        if instructions::is_markdown(&from) {
            ensure!(
                !self.prune && self.workspace.is_empty(),
                "--prune and --workspace do not apply to a Markdown file"
            );
            let import = instructions::Import {
                file: &from,
                is_global: self.global,
                is_dry_run: self.dry_run,
                is_confirmed: self.yes,
            };
            return import.run(memory, output).await;
        }
        let Source { records_by_owner: mut by_owner, unreadable, masked, files } =
            Source::read(&from, &memory.dir.join(FILE_NAME))?;
        if self.prune && has_other_live_core(memory, &from, &files) {
            bail!("a core is running in the source; stop it before --prune");
        }

        let mut outcome =
            Outcome { dry_run: self.dry_run, unreadable, masked, ..Outcome::default() };
        if !self.global
            && let Some(rules) = by_owner.remove(&Owner::Global)
        {
            let stored = memory.read(|db| stored_records(db, &None))?;
            outcome.global_left_out =
                rules.iter().filter(|rule| !stored.contains_key(&rule.id)).count();
        }

        // Every workspace is checked before the first is copied, so that a refusal imports nothing.
        let by_workspace = self.assign_workspaces(memory, by_owner, &mut outcome)?;
        let missing = self.missing_records(memory, &by_workspace, &mut outcome)?;
        if !self.dry_run {
            copy(memory, missing).await?;
            outcome.conflicts = verify(memory, &by_workspace)?;
        }

        // Pruning deletes the source, so it would lose any record that was skipped.
        let has_skipped = !outcome.unreadable.is_empty() || outcome.global_left_out > 0;
        let is_skipping_allowed = !self.prune && !by_workspace.is_empty();
        let ok = outcome.unmatched.is_empty()
            && outcome.conflicts.is_empty()
            && (!has_skipped || is_skipping_allowed);
        if self.prune && ok && !self.dry_run {
            prune(&from, &files)?;
            outcome.pruned = true;
        }

        output.report(&Report { ok, body: outcome }, |report| {
            report.body.describe(self.language(), self.prune)
        })?;
        Ok(exit_code(ok))
    }

    /// Returns the records that the store lacks. Without `--merge`, it refuses to add to a
    /// workspace that has other records.
    fn missing_records(
        &self,
        memory: &LocalMemory,
        source: &RecordsByWorkspace,
        outcome: &mut Outcome,
    ) -> anyhow::Result<RecordsByWorkspace> {
        let mut missing = RecordsByWorkspace::new();
        for (workspace, records) in source {
            let stored = memory.read(|db| stored_records(db, workspace))?;
            let new: Vec<_> =
                records.iter().filter(|record| !stored.contains_key(&record.id)).cloned().collect();

            let mut others = stored;
            for record in records {
                others.remove(&record.id);
            }
            let would_merge = !others.is_empty() && !new.is_empty();
            if would_merge
                && !self.merge
                && let Some(workspace) = workspace
            {
                let root = &workspace.root;
                let count = others.len();
                let (problem, hint) = self.language().pick(
                    (
                        format!("The workspace {root} has other records already: {count}."),
                        "Nothing was imported. --merge adds to them.",
                    ),
                    (
                        format!("工作区 {root} 已有 {count} 条其他记录。"),
                        "没有导入任何内容。加 --merge 可以合并。",
                    ),
                );
                bail!(Code::InvalidArgument.because(problem).hint(hint));
            }

            outcome.workspaces.push(Copied {
                workspace: workspace.clone(),
                records: records.len(),
                new: new.len(),
            });
            missing.insert(workspace.clone(), new);
        }
        Ok(missing)
    }

    /// Matches each `--workspace` to one of the source's `keys`.
    fn chosen_folders(
        &self,
        keys: &[&str],
        known: &[PathBuf],
    ) -> anyhow::Result<BTreeMap<String, PathBuf>> {
        let mut chosen = BTreeMap::<String, PathBuf>::new();
        let mut spare_folders = Vec::new();
        for given in &self.workspace {
            if let Some((key, dir)) = given.split_once('=')
                && keys.contains(&key)
            {
                chosen.insert(key.into(), folder(dir)?);
                continue;
            }

            let dir = folder(given)?;
            let is_its_key = |key: &&str| {
                is_key_of(key, &dir) || *key == project_at(&dir).workspace.key.as_str()
            };
            if let Some(key) = keys.iter().copied().find(is_its_key) {
                chosen.insert(key.into(), dir);
            } else {
                spare_folders.push(dir);
            }
        }

        let mut spare_keys = keys.to_vec();
        spare_keys.retain(|key| !chosen.contains_key(*key));
        if spare_keys.len() > 1 {
            spare_keys.retain(|key| folder_of_key(known, key).is_none());
        }

        match (&spare_keys[..], &spare_folders[..]) {
            (_, []) => {}
            // The source has only global records, or none, so it needs no folder.
            _ if keys.is_empty() => {}
            // One key and one folder are left, so they belong together.
            ([key], [dir]) => {
                chosen.insert((*key).into(), dir.clone());
            }
            (_, [dir, ..]) => {
                bail!(
                    "the source has no records of {}; use --workspace KEY=DIR with one of: {}",
                    dir.display(),
                    keys.join(", ")
                );
            }
        }
        Ok(chosen)
    }

    /// Finds the workspace on this station for each owner in the source. An owner that has none is
    /// noted in `outcome`, and its records are left out.
    fn assign_workspaces(
        &self,
        memory: &LocalMemory,
        source: BTreeMap<Owner, Vec<Record>>,
        outcome: &mut Outcome,
    ) -> anyhow::Result<RecordsByWorkspace> {
        let listed = memory.read(Db::workspaces)?;
        let mut known: Vec<_> =
            listed.into_iter().map(|listed| PathBuf::from(listed.workspace.root)).collect();
        known.extend(memory.project.folder.ancestors().map(PathBuf::from));

        let keys: Vec<_> = source.keys().filter_map(key).collect();
        let chosen = self.chosen_folders(&keys, &known)?;

        // The current folder has whatever workspace the environment gives it.
        let workspace_of = |dir: &Path| {
            let project = project_at(dir);
            if project.folder == memory.project.folder {
                memory.project.workspace.clone()
            } else {
                project.workspace
            }
        };
        // An export may come from another machine, where the same project has another path.
        let is_export = transfer::store_at(&expand_home(self.from.clone())).is_none();
        let is_elsewhere = |workspace: &Workspace| {
            let root = Path::new(&workspace.root);
            let is_known =
                memory.read(|db| db.place(workspace)).is_ok_and(|place| place != Place::NOWHERE);
            workspace.root.contains(['/', '\\'])
                && !is_known
                && !root.exists()
                && !known.iter().any(|known| known == root)
        };

        let mut by_workspace = RecordsByWorkspace::new();
        for (owner, mut records) in source {
            let chosen_folder = key(&owner).and_then(|key| chosen.get(key));
            let workspace = match (chosen_folder, owner) {
                (Some(dir), _) => Some(workspace_of(dir)),
                (_, Owner::Global) => None,
                (_, Owner::Workspace(workspace)) if is_export && is_elsewhere(&workspace) => {
                    outcome.unmatched.insert(workspace.key.to_string(), records.len());
                    continue;
                }
                (_, Owner::Workspace(workspace)) => Some(workspace),
                (_, Owner::Key(key)) => {
                    let dir =
                        folder_of_key(&known, &key).or_else(|| ask_for_folder(&key, records.len()));
                    let Some(dir) = dir else {
                        outcome.unmatched.insert(key, records.len());
                        continue;
                    };
                    Some(workspace_of(&dir))
                }
            };
            by_workspace.entry(workspace).or_default().append(&mut records);
        }
        Ok(by_workspace)
    }
}

async fn copy(memory: &LocalMemory<'_>, missing: RecordsByWorkspace) -> anyhow::Result<()> {
    for (workspace, records) in missing {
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

            let command = MemoryCommand::Import { workspace: workspace.clone(), records: batch };
            memory
                .submit(command)
                .await
                .context("the import stopped part of the way; run it again to finish")?;
        }
    }
    Ok(())
}

/// Returns the records that the store does not have exactly as the source does. A record that is
/// erased on either side is not a conflict.
fn verify(memory: &LocalMemory, source: &RecordsByWorkspace) -> anyhow::Result<Vec<RecordId>> {
    let mut conflicts = Vec::new();
    for (workspace, records) in source {
        let stored = memory.read(|db| stored_records(db, workspace))?;
        for record in records {
            let is_copied = stored
                .get(&record.id)
                .is_some_and(|copy| copy == record || copy.is_erased || record.is_erased);
            if !is_copied {
                conflicts.push(record.id.clone());
            }
        }
    }
    Ok(conflicts)
}

/// Removes the files that were read, and the folders within `root` that this leaves empty.
fn prune(root: &Path, files: &[PathBuf]) -> anyhow::Result<()> {
    for file in files {
        fs::remove_file(file).with_context(|| {
            format!("all was imported, but {} cannot be removed", file.display())
        })?;

        for dir in file.ancestors().skip(1).take_while(|dir| dir.starts_with(root)) {
            if fs::remove_dir(dir).is_err() {
                break;
            }
        }
    }
    Ok(())
}

impl Outcome {
    fn describe(&self, language: UiLanguage, wants_prune: bool) -> String {
        let t = |english, chinese| language.pick(english, chinese);
        let mut text = String::new();
        let mut line =
            |english: String, chinese: String| text += &(language.pick(english, chinese) + "\n");
        let verb = if self.dry_run {
            t("would be imported", "将导入")
        } else {
            t("imported", "已导入")
        };
        for Copied { workspace, records, new } in &self.workspaces {
            let name = workspace
                .as_ref()
                .map_or(t("Global rules", "全局规则"), |workspace| &workspace.root);
            let old = records - new;
            line(
                format!("{name}: {new} {verb}, {old} there already."),
                format!("{name}：{verb} {new} 条，已有 {old} 条。"),
            );
        }
        for (key, records) in &self.unmatched {
            line(
                format!(
                    "{key}: {records} left out, as its folder is not known. Run again with --workspace {key}=DIR."
                ),
                format!(
                    "{key}：不知道它的目录，跳过 {records} 条。请加上 --workspace {key}=DIR 再运行。"
                ),
            );
        }
        if let count @ 1.. = self.global_left_out {
            line(
                format!("Global rules: {count} left out. --global adds them, for every project."),
                format!("全局规则：跳过 {count} 条。加 --global 可以导入，它们会对所有项目生效。"),
            );
        }
        if let count @ 1.. = self.masked {
            line(
                format!("Records in which a secret is masked: {count}."),
                format!("有 {count} 条记录里的密钥已被遮盖。"),
            );
        }
        for Unreadable { file, line: number, problem } in &self.unreadable {
            line(
                format!("{file}, line {number}, cannot be read: {problem}"),
                format!("{file} 第 {number} 行无法读取：{problem}"),
            );
        }
        for id in &self.conflicts {
            line(
                format!("{id} is left out: another record has that id."),
                format!("跳过 {id}：另一条记录用了这个 ID。"),
            );
        }

        let source = if self.pruned {
            t("The source is removed.", "来源已删除。")
        } else if wants_prune && !self.dry_run {
            t(
                "The source is kept, because not all of it was imported.",
                "没有全部导入，所以来源仍然保留。",
            )
        } else {
            t("The source is unchanged.", "来源没有改动。")
        };
        let unreadable = self.unreadable.len();
        language.pick(
            format!("{text}Unreadable lines: {unreadable}. {source}"),
            format!("{text}无法读取的行：{unreadable}。{source}"),
        )
    }
}
