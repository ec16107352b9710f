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

use super::{Here, Report};
use crate::cli::output::{self, Output, table};

#[derive(Clone, Serialize)]
struct Row {
    id: WorkspaceKey,
    root: String,
    /// Those that it has been used in, and that are still there.
    folders: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    remote: Option<Remote>,
    /// Live ones.
    records: u32,
    /// It is the current folder's.
    current: bool,
}

#[derive(Serialize)]
struct Rows {
    workspaces: Vec<Row>,
}

fn rows(db: &Db, current: Place) -> rusqlite::Result<Vec<Row>> {
    let mut rows = Vec::new();
    for Listed { place, workspace, folders } in db.workspaces()? {
        if !db.has_records(place)? {
            continue;
        }
        let mut tallies = db.tallies(place)?;
        tallies.retain(|tally| tally.place == place && tally.status.is_live());
        rows.push(Row {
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
pub fn suggestions(here: &Here) -> anyhow::Result<String> {
    let found = here.read(|db| db.suggestions(here.place, &here.project.workspace))?;
    let line = |(key, root): (WorkspaceKey, String)| {
        let key = shlex::try_quote(key.as_str()).unwrap_or_default();
        format!(
            "\nIf this is the project that was used in {root}, run: waystation memory move {key}"
        )
    };
    Ok(found.into_iter().map(line).collect())
}

pub fn list(here: &Here, output: Output) -> anyhow::Result<ExitCode> {
    let workspaces = here.read(|db| rows(db, here.place))?;
    let suggestions = suggestions(here)?;
    output.report(&Report { ok: true, body: Rows { workspaces } }, |report| {
        if report.body.workspaces.is_empty() {
            return "No workspace has a record yet.".into();
        }
        let line = |row: &Row| {
            let folders = match &row.folders[..] {
                [] if Path::new(&row.root).is_absolute() && !Path::new(&row.root).exists() => {
                    format!("{} (gone)", row.root)
                }
                [] => row.root.clone(),
                folders => folders.join(", "),
            };
            let remote = row.remote.as_ref().map_or("-".into(), |remote| remote.0.clone());
            let mark = if row.current { "*" } else { "" };
            [mark.into(), row.id.to_string(), row.records.to_string(), remote, folders]
        };
        let headings = ["", "ID", "RECORDS", "REMOTE", "FOLDERS"].map(String::from);
        table([headings].into_iter().chain(report.body.workspaces.iter().map(line))) + &suggestions
    })?;
    Ok(ExitCode::SUCCESS)
}

pub async fn join(
    here: &Here<'_>,
    given: &str,
    is_confirmed: bool,
    output: Output,
) -> anyhow::Result<ExitCode> {
    let all = here.read(|db| rows(db, here.place))?;
    let path = std::path::absolute(expand_home(given.into()))?;
    let path = dunce::canonicalize(&path).unwrap_or(path);
    let is_at_path =
        |row: &Row| row.folders.iter().chain([&row.root]).any(|folder| Path::new(folder) == path);
    let mut meant: Vec<_> = all.iter().filter(|row| row.id.as_str() == given).collect();
    if meant.is_empty() {
        meant.extend(
            all.iter().filter(|row| {
                !row.current && (is_at_path(row) || row.id.as_str().starts_with(given))
            }),
        );
    }
    let [Row { id, folders, .. }] = meant[..] else {
        let ids: Vec<_> = meant.iter().map(|row| row.id.as_str()).collect();
        let problem = match ids[..] {
            [] => format!("There is no other workspace {given:?}."),
            _ => format!("{given:?} could be any of: {}.", ids.join(", ")),
        };
        bail!(
            Code::InvalidArgument
                .because(problem)
                .hint("`waystation memory workspaces` has the ids.")
        );
    };
    let has_own = all.iter().any(|row| row.current && row.id != *id);
    if has_own && !folders.is_empty() && !is_confirmed {
        let question = format!(
            "{} and {} both have records. Give each the other's, for good?",
            here.project.workspace.root,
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
                return Ok(ExitCode::from(2));
            }
        }
    }
    here.order(MemoryCommand::Move(id.clone())).await?;
    let mut joined = here.read(|db| rows(db, db.place(&here.project.workspace)?))?;
    joined.retain(|row| row.current);
    output.report(&Report { ok: true, body: Rows { workspaces: joined } }, |report| {
        let records: u32 = report.body.workspaces.iter().map(|row| row.records).sum();
        format!("{} now has the workspace {id}. Records: {records}.", here.project.workspace.root)
    })?;
    Ok(ExitCode::SUCCESS)
}
