//! `waystation memory workspaces` and `waystation memory move`.

use std::{path::Path, process::ExitCode};

use anyhow::bail;
use serde::Serialize;
use waystation_memory::{
    db::{Db, Listed},
    ids::Place,
};
use waystation_protocol::{
    admin::MemoryCommand,
    config::expand_home,
    error::Code,
    workspace::{Remote, WorkspaceKey},
};

use super::{
    LocalMemory, Report,
    syncing::{Partners, Standing},
};
use crate::cli::output::{self, EXIT_NEEDS_USER, Output, table_with_headings};

#[derive(Clone, Serialize)]
struct Row {
    id: WorkspaceKey,
    root: String,
    /// The folders that it has been used in, and that still exist.
    folders: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    remote: Option<Remote>,
    /// The number of live records.
    records: u32,
    /// Whether this is the current folder's workspace.
    current: bool,
    sync: Standing,
}

impl Row {
    fn cells(&self) -> [String; 6] {
        let root = Path::new(&self.root);
        let folders = if !self.folders.is_empty() {
            self.folders.join(", ")
        } else if root.is_absolute() && !root.exists() {
            format!("{} (gone)", self.root)
        } else {
            self.root.clone()
        };
        let remote = self.remote.as_ref().map_or("-".into(), |remote| remote.0.clone());
        let mark = if self.current { "*" } else { "" };
        [
            mark.into(),
            self.id.to_string(),
            self.records.to_string(),
            self.sync.describe(),
            remote,
            folders,
        ]
    }
}

#[derive(Serialize)]
struct Rows {
    workspaces: Vec<Row>,
}

fn rows(db: &Db, current: Place, partners: &Partners) -> rusqlite::Result<Vec<Row>> {
    let mut rows = Vec::new();
    for Listed { place, workspace, folders } in db.workspaces()? {
        if !db.has_records(place)? && !db.stays_home(place)? {
            continue;
        }

        let mut tallies = db.tallies(place)?;
        tallies.retain(|tally| tally.place == place && tally.status.is_live());
        rows.push(Row {
            sync: partners.standing(db, place, workspace.repository.is_some())?,
            id: workspace.key,
            root: workspace.root,
            folders,
            remote: workspace.repository.and_then(|repository| repository.remote),
            records: tallies.iter().map(|tally| tally.records).sum(),
            current: place == current,
        });
    }
    Ok(rows)
}

/// A line for each workspace that the current folder may belong to, while its own is empty.
pub fn suggestions(memory: &LocalMemory) -> anyhow::Result<String> {
    let found = memory.read(|db| db.suggestions(memory.place, &memory.project.workspace))?;
    let line = |(key, root): (WorkspaceKey, String)| {
        let key = shlex::try_quote(key.as_str()).unwrap_or_default();
        format!(
            "\nIf this is the project that was used in {root}, run: waystation memory move {key}"
        )
    };
    Ok(found.into_iter().map(line).collect())
}

pub async fn list(memory: &LocalMemory<'_>, output: Output) -> anyhow::Result<ExitCode> {
    let partners = Partners::of(memory).await?;
    let workspaces = memory.read(|db| rows(db, memory.place, &partners))?;
    let mut suggestions = suggestions(memory)?;
    let global = memory.read(|db| partners.standing(db, Place::GLOBAL, true))?;
    if matches!(&global, Standing::Shared { stations } if !stations.is_empty()) {
        suggestions.insert_str(0, &format!("\nGlobal rules: {}.", global.describe()));
    }
    output.report(&Report { ok: true, body: Rows { workspaces } }, |report| {
        if report.body.workspaces.is_empty() {
            return format!("No workspace has a record yet.{suggestions}");
        }
        let headings = ["", "ID", "RECORDS", "SYNC", "REMOTE", "FOLDERS"];
        table_with_headings(headings, report.body.workspaces.iter().map(Row::cells)) + &suggestions
    })?;
    Ok(ExitCode::SUCCESS)
}

/// Finds the one workspace that `given` names: by its id, by the start of its id, or by a folder.
fn find<'a>(all: &'a [Row], given: &str) -> anyhow::Result<&'a Row> {
    let path = std::path::absolute(expand_home(given.into()))?;
    let path = dunce::canonicalize(&path).unwrap_or(path);
    let is_at_path =
        |row: &Row| row.folders.iter().chain([&row.root]).any(|folder| Path::new(folder) == path);

    let mut matching: Vec<_> = all.iter().filter(|row| row.id.as_str() == given).collect();
    if matching.is_empty() {
        let others = all.iter().filter(|row| !row.current);
        matching =
            others.filter(|row| is_at_path(row) || row.id.as_str().starts_with(given)).collect();
    }

    let problem = match matching[..] {
        [row] => return Ok(row),
        [] => format!("There is no other workspace {given:?}."),
        _ => {
            let ids: Vec<_> = matching.iter().map(|row| row.id.as_str()).collect();
            format!("{given:?} could be any of: {}.", ids.join(", "))
        }
    };
    bail!(
        Code::InvalidArgument.because(problem).hint("`waystation memory workspaces` has the ids.")
    )
}

pub async fn join(
    memory: &LocalMemory<'_>,
    given: &str,
    is_confirmed: bool,
    output: Output,
) -> anyhow::Result<ExitCode> {
    let partners = Partners::of(memory).await?;
    let all = memory.read(|db| rows(db, memory.place, &partners))?;
    let Row { id, folders, .. } = find(&all, given)?;

    let has_own_records = all.iter().any(|row| row.current && row.id != *id);
    if has_own_records && !folders.is_empty() && !is_confirmed {
        let question = format!(
            "{} and {} both have records. Give each the other's, for good?",
            memory.project.workspace.root,
            folders.join(", ")
        );
        match output::confirm(&question, false)? {
            Some(true) => {}
            Some(false) => bail!("nothing was moved"),
            None => {
                let both = all.iter().filter(|row| row.current || row.id == *id).cloned();
                let preview = Report { ok: false, body: Rows { workspaces: both.collect() } };
                output.report(&preview, |_| {
                    format!("{question}\nNothing was moved. --yes joins them.")
                })?;
                return Ok(ExitCode::from(EXIT_NEEDS_USER));
            }
        }
    }

    memory.submit(MemoryCommand::Move(id.clone())).await?;

    let mut joined = memory.read(|db| rows(db, db.place(&memory.project.workspace)?, &partners))?;
    joined.retain(|row| row.current);
    output.report(&Report { ok: true, body: Rows { workspaces: joined } }, |report| {
        let records: u32 = report.body.workspaces.iter().map(|row| row.records).sum();
        format!("{} now has the workspace {id}. Records: {records}.", memory.project.workspace.root)
    })?;
    Ok(ExitCode::SUCCESS)
}
