//! Records as a person reads them.

use std::process::ExitCode;

use serde::Serialize;
use waystation_memory::{
    db::{Filter, Lookup, Stored},
    recall::{Hit, Recall},
};
use waystation_protocol::{
    memory::{RecordId, Status},
    time::Timestamp,
};

use super::{Here, Report, one_line, unknown_id, workspaces};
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
        match hit.status {
            Status::Active => None,
            Status::Pending => Some(format!("waits for you: waystation memory add {}", hit.id)),
            status => Some(status.to_string()),
        },
        (hit.is_unverified() && hit.status != Status::Pending).then(|| "unverified".into()),
        hit.stale.then(|| "stale".into()),
        hit.author.as_ref().map(|author| format!("from {}", author.label())),
    ];
    notes.into_iter().flatten().map(|note| format!(" [{note}]")).collect()
}

/// The day in this machine's time zone.
fn date(time: Timestamp) -> String {
    let time = jiff::Timestamp::from_millisecond(time.millis().cast_signed())
        .unwrap_or(jiff::Timestamp::MAX);
    jiff::tz::TimeZone::system().to_datetime(time).date().to_string()
}

pub fn list(here: &Here, recall: Recall, output: Output) -> anyhow::Result<ExitCode> {
    let suggestions = workspaces::suggestions(here)?;
    output.report(
        &report(here, here.recall(&recall)?),
        |Report { body: Found { total, hits }, .. }| {
            if *total == 0 {
                return format!(
                    "No record is found in the workspace {}.{suggestions}",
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
                    date(hit.updated_at),
                    one_line(&format!("{thread}{}{next}{}", hit.body, notes(hit))),
                ]
            });
            let table = table(
                [["ID", "KIND", "SCOPE", "DATE", "TEXT"].map(String::from)].into_iter().chain(rows),
            );
            match total - hits.len() {
                0 => table + &suggestions,
                rest => format!("{table}\n{rest} more; --limit shows them."),
            }
        },
    )?;
    Ok(ExitCode::SUCCESS)
}

pub fn show(here: &Here, id: &str, output: Output) -> anyhow::Result<ExitCode> {
    let record =
        RecordId::given(id).ok().map(|id| here.read(|db| Ok((db.look_up(here.place, &id)?, id))));
    let found = match (record.transpose()?, here.read(|db| db.thread_by_id(here.place, id))?) {
        (None | Some((Lookup::Missing, _)), Some(thread)) => {
            let filter = Filter { include_expired: true, ..Filter::default() };
            let query = thread.id.to_string();
            here.recall(&Recall {
                topic: Some(query.clone()),
                query,
                filter,
                limit: usize::MAX,
                with_pending: false,
            })?
        }
        (Some((found, id)), _) => (vec![found.or_problem(&id).map_err(unknown_id)?], 1),
        (None, None) => {
            return Err(
                unknown_id(format!("This workspace has no record or thread {id:?}.")).into()
            );
        }
    };
    output.report(&report(here, found), |report| {
        report.body.hits.iter().map(in_full).collect::<Vec<_>>().join("\n\n")
    })?;
    Ok(ExitCode::SUCCESS)
}

fn in_full(hit: &Hit) -> String {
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
        ("anchor", hit.anchor.target()),
        ("collab", hit.collab_id.map(|id| id.to_string())),
    ];
    table(fields.into_iter().filter_map(|(name, value)| Some([name.into(), one_line(&value?)])))
}
