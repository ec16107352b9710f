//! Records as a person reads them.

use std::process::ExitCode;

use actors::memory::CONTRACT;
use serde::Serialize;
use waystation_memory::{
    db::{Filter, Lookup, Stored},
    meaning::{Nearest, Tuning},
    recall::{Hit, Recall},
    status::preview,
};
use waystation_protocol::{
    admin::{Admin, AdminAnswer},
    memory::{RecordId, Status},
    time::Timestamp,
};

use super::{LocalMemory, Report, one_line, unknown_id, workspaces};
use crate::{
    cli::output::{Output, table, table_with_headings},
    ipc,
};

#[derive(Serialize)]
struct Found {
    total: usize,
    hits: Vec<Hit>,
}

fn report(memory: &LocalMemory, (found, total): (Vec<Stored>, usize)) -> Report<Found> {
    let hits = found.into_iter().map(|stored| Hit::new(stored, &memory.project)).collect();
    Report { ok: true, body: Found { total, hits } }
}

/// Lists what is unusual about a record, with each note in brackets.
fn notes(hit: &Hit) -> String {
    let mut notes = Vec::new();
    match hit.status {
        Status::Active => {}
        Status::Pending => notes.push(format!("waits for you: waystation memory add {}", hit.id)),
        status => notes.push(status.to_string()),
    }
    if hit.is_unverified() && hit.status != Status::Pending {
        notes.push("unverified".into());
    }
    if hit.stale {
        notes.push("stale".into());
    }
    if let Some(author) = &hit.author {
        notes.push(format!("from {}", author.label()));
    }

    notes.iter().map(|note| format!(" [{note}]")).collect()
}

/// The day in this machine's time zone.
fn date(time: Timestamp) -> String {
    let time = jiff::Timestamp::from_millisecond(time.millis().cast_signed())
        .unwrap_or(jiff::Timestamp::MAX);
    jiff::tz::TimeZone::system().to_datetime(time).date().to_string()
}

fn row(hit: &Hit) -> [String; 5] {
    let mut text = String::new();
    if let Some(thread) = &hit.topic_name {
        text += &format!("{thread}: ");
    }
    text += &hit.body;
    if let Some(next) = &hit.next
        && !next.is_empty()
    {
        text += &format!(" Next: {next}");
    }
    text += &notes(hit);

    let kind = hit.kind.map(|kind| kind.to_string()).unwrap_or_default();
    [hit.id.to_string(), kind, hit.scope.to_string(), date(hit.updated_at), one_line(&text)]
}

/// Asks the core's model, if there is one.
async fn nearest(memory: &LocalMemory<'_>, recall: &Recall) -> anyhow::Result<Option<Nearest>> {
    let config = memory.root.usable_config()?;
    let Some(model) = config.memory.model_in_use().filter(|_| recall.has_meaning()) else {
        return Ok(None);
    };
    let request =
        Admin::Nearest { project: memory.project.clone().into(), text: recall.query.clone() };
    let Ok(AdminAnswer::Nearest(Some(ids))) = ipc::ask_core(memory.root, request).await else {
        return Ok(None);
    };

    memory.read(|db| {
        let mut found = Vec::new();
        for (id, cosine) in ids {
            if let Lookup::Found(stored) = db.look_up(memory.place, &id)? {
                found.push((db.entry(stored.seq)?, cosine));
            }
        }
        Ok(Some(Nearest { found, tuning: Tuning::of(model) }))
    })
}

/// What to say if a search finds nothing.
fn advice(memory: &LocalMemory, recall: &Recall, is_by_meaning: bool) -> anyhow::Result<String> {
    if !recall.has_meaning() {
        return Ok(String::new());
    }
    let of_model = match memory.root.usable_config()?.memory.model_in_use() {
        None => " With `waystation memory model install`, a search also goes by meaning.".into(),
        Some(_) if !is_by_meaning => {
            " The model did not answer; `waystation doctor` checks it.".into()
        }
        Some(model) => match memory.read(|db| db.count_without_vector(model))? {
            0 => String::new(),
            pending => format!(" Records that the model has yet to index: {pending}."),
        },
    };
    Ok(format!("\nTry other words, or --all for ended records too.{of_model}"))
}

pub fn block(memory: &LocalMemory, output: Output) -> anyhow::Result<ExitCode> {
    #[derive(Serialize)]
    struct Block {
        text: String,
    }

    let config = memory.root.usable_config()?.memory;
    config.check_enabled()?;
    let now = std::time::SystemTime::now().into();
    let text =
        memory.read(|db| preview(db, (memory.place, &memory.project), &config, CONTRACT, now))?;
    output.report(&Report { ok: true, body: Block { text } }, |report| {
        report.body.text.trim_end().into()
    })?;
    Ok(ExitCode::SUCCESS)
}

pub async fn list(
    memory: &LocalMemory<'_>,
    recall: Recall,
    output: Output,
) -> anyhow::Result<ExitCode> {
    let suggestions = workspaces::suggestions(memory)?;
    let nearest = nearest(memory, &recall).await?;
    let is_by_meaning = nearest.is_some();
    let found = memory
        .read(|db| db.view(|| recall.finish(db, recall.by_words(db, memory.place)?, nearest)))?;
    let advice =
        if found.0.is_empty() { advice(memory, &recall, is_by_meaning)? } else { String::new() };

    output.report(&report(memory, found), |report| {
        let Found { total, hits } = &report.body;
        if *total == 0 {
            let workspace = &memory.project.workspace.root;
            return format!(
                "No record is found in the workspace {workspace}.{advice}{suggestions}"
            );
        }

        let headings = ["ID", "KIND", "SCOPE", "DATE", "TEXT"];
        let table = table_with_headings(headings, hits.iter().map(row));
        match total - hits.len() {
            0 => table + &suggestions,
            rest => format!("{table}\n{rest} more; --limit shows them."),
        }
    })?;
    Ok(ExitCode::SUCCESS)
}

pub fn show(memory: &LocalMemory, id: &str, output: Output) -> anyhow::Result<ExitCode> {
    let record = match RecordId::given(id) {
        Ok(record_id) => {
            let lookup = memory.read(|db| db.look_up(memory.place, &record_id))?;
            Some((lookup, record_id))
        }
        Err(_) => None,
    };
    let thread = memory.read(|db| db.thread_by_id(memory.place, id))?;

    let found = match (record, thread) {
        (None | Some((Lookup::Missing, _)), Some(thread)) => {
            let filter = Filter { include_expired: true, ..Filter::default() };
            let query = thread.id.to_string();
            memory.recall(&Recall {
                topic: Some(query.clone()),
                query,
                filter,
                limit: usize::MAX,
                with_pending: false,
            })?
        }
        (Some((lookup, record_id)), _) => {
            let stored = lookup.or_problem(&record_id).map_err(unknown_id)?;
            (vec![stored], 1)
        }
        (None, None) => {
            return Err(
                unknown_id(format!("This workspace has no record or thread {id:?}.")).into()
            );
        }
    };

    output.report(&report(memory, found), |report| {
        report.body.hits.iter().map(in_full).collect::<Vec<_>>().join("\n\n")
    })?;
    Ok(ExitCode::SUCCESS)
}

fn in_full(hit: &Hit) -> String {
    let thread = match (&hit.topic_name, &hit.topic_id) {
        (Some(name), Some(id)) => Some(format!("{name} ({id})")),
        _ => None,
    };
    let fields = [
        ("id", Some(format!("{}{}", hit.id, notes(hit)))),
        ("kind", hit.kind.map(|kind| format!("{kind}, {}, {}", hit.scope, hit.strength))),
        ("written", Some(hit.updated_at.to_string())),
        ("thread", thread),
        ("body", Some(hit.body.clone())),
        ("next", hit.next.clone()),
        ("criteria", hit.criteria.clone()),
        ("quote", hit.quote.clone()),
        ("anchor", hit.anchor.target()),
        ("collab", hit.collab_id.map(|id| id.to_string())),
    ];
    table(fields.into_iter().filter_map(|(name, value)| Some([name.into(), one_line(&value?)])))
}
