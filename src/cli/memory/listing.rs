//! Records as a person reads them.

use std::process::ExitCode;

use actors::{
    memory::{
        db::{Filter, Stored},
        recall::{Hit, Recall},
    },
    protocol::memory::{Anchor, RecordId, Status, ThreadId},
};
use serde::Serialize;

use super::{Here, Report, one_line};
use crate::cli::output::{Output, table};

#[derive(Serialize)]
struct Found {
    total: usize,
    hits: Vec<Hit>,
}

fn report(here: &Here, (found, total): (Vec<Stored>, usize)) -> Report<Found> {
    Report {
        ok: true,
        body: Found {
            total,
            hits: found.into_iter().map(|stored| Hit::new(stored, &here.project)).collect(),
        },
    }
}

/// What is unusual about it.
fn notes(hit: &Hit) -> String {
    let notes = [
        (hit.status != Status::Active).then(|| hit.status.to_string()),
        hit.is_unverified().then(|| "unverified".into()),
        hit.stale.then(|| "stale".into()),
        hit.author.as_ref().map(|author| format!("from {}", author.label())),
    ];
    notes.into_iter().flatten().map(|note| format!(" [{note}]")).collect()
}

pub fn list(here: &Here, recall: Recall, output: Output) -> anyhow::Result<ExitCode> {
    output.report(
        &report(here, here.recall(&recall)?),
        |Report { body: Found { total, hits }, .. }| {
            if *total == 0 {
                return format!(
                    "No record is found in the workspace {}.",
                    here.project.workspace.root
                );
            }
            let rows = hits.iter().map(|hit| {
                let thread =
                    hit.topic_name.as_ref().map(|name| format!("{name}: ")).unwrap_or_default();
                let next = hit
                    .next
                    .as_ref()
                    .filter(|next| !next.is_empty())
                    .map(|next| format!(" Next: {next}"))
                    .unwrap_or_default();
                let kind = hit.kind.map(|kind| kind.to_string()).unwrap_or_default();
                [
                    hit.id.to_string(),
                    kind,
                    hit.scope.to_string(),
                    one_line(&format!("{thread}{}{next}{}", hit.body, notes(hit))),
                ]
            });
            let table =
                table([["ID", "KIND", "SCOPE", "TEXT"].map(String::from)].into_iter().chain(rows));
            match total - hits.len() {
                0 => table,
                rest => format!("{table}\n{rest} more; --limit shows them."),
            }
        },
    )?;
    Ok(ExitCode::SUCCESS)
}

pub fn show(here: &Here, id: &str, output: Output) -> anyhow::Result<ExitCode> {
    let found = match (id.parse::<RecordId>(), id.parse::<ThreadId>()) {
        (Ok(id), _) => (vec![here.find(&id)?], 1),
        (_, Ok(id)) => {
            let filter = Filter { include_expired: true, ..Filter::default() };
            here.recall(&Recall {
                query: id.to_string(),
                filter,
                topic: Some(id.to_string()),
                limit: usize::MAX,
            })?
        }
        _ => (Vec::new(), 0),
    };
    if found.1 == 0 {
        return Err(here.lacks(format!("record or thread {id:?}")).into());
    }
    output.report(&report(here, found), |report| {
        report.body.hits.iter().map(in_full).collect::<Vec<_>>().join("\n\n")
    })?;
    Ok(ExitCode::SUCCESS)
}

fn in_full(hit: &Hit) -> String {
    let anchor = match &hit.anchor {
        Anchor::Turn => None,
        Anchor::File { path, line, .. } => Some(format!("{path}:{line}")),
        Anchor::Url { url } => Some(url.clone()),
    };
    let fields = [
        ("id", Some(format!("{}{}", hit.id, notes(hit)))),
        ("kind", hit.kind.map(|kind| format!("{kind}, {}, {}", hit.scope, hit.strength))),
        ("written", Some(hit.updated_at.to_string())),
        (
            "thread",
            hit.topic_name
                .as_ref()
                .zip(hit.topic_id.as_ref())
                .map(|(name, id)| format!("{name} ({id})")),
        ),
        ("body", Some(hit.body.clone())),
        ("next", hit.next.clone()),
        ("criteria", hit.criteria.clone()),
        ("quote", hit.quote.clone()),
        ("anchor", anchor),
        ("collab", hit.collab_id.map(|id| id.to_string())),
    ];
    table(fields.into_iter().filter_map(|(name, value)| Some([name.into(), one_line(&value?)])))
}
