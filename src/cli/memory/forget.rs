//! `waystation memory forget`: shows what would go, asks, erases, and then looks for what is left.

use std::{
    fmt::Write as _,
    fs::File,
    io::{self, Read},
    path::Path,
    process::ExitCode,
};

use serde::Serialize;
use waystation_memory::{
    db::{Db, presentable},
    erase::{self, Raw},
    ids::Place,
};
use waystation_protocol::text::Name;
use waystation_protocol::{
    admin::{EraseTarget, MemoryCommand},
    memory::{Kind, RecordId},
    text::clip,
    to_json,
};

use super::{LocalMemory, Report, one_line, unknown_id};
use crate::cli::output::{self, EXIT_NEEDS_USER, Output, table_with_headings};

/// A shorter body would be found in some file by chance.
const MIN_SOUGHT_BYTES: usize = 12;
/// Each text that is sought costs one more search through every file in the data root.
const MAX_SOUGHT: usize = 64;
const PREVIEW_CHARS: usize = 100;

#[derive(clap::Args)]
pub struct Forget {
    /// Of any workspace. Records that repeat their text go with them
    #[arg(value_parser = RecordId::given, required_unless_present = "matching", conflicts_with = "matching")]
    ids: Vec<RecordId>,
    /// Every record and kept prompt that has this text, in any workspace and any case
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    matching: Option<String>,
    /// Do not ask. This cannot be undone
    #[arg(long, short)]
    yes: bool,
}

#[derive(Serialize)]
struct Row {
    id: RecordId,
    kind: Option<Kind>,
    /// None for a global rule.
    workspace: Option<String>,
    /// Only the preview shows this, so that erased text is not printed again.
    #[serde(skip)]
    text: String,
    shared: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Outcome {
    erased: bool,
    records: Vec<Row>,
    /// The files that have the text for another reason.
    still_in: Vec<String>,
    /// The paired stations that have yet to erase them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    still_on: Vec<Name>,
}

fn row(db: &Db, Raw { place, record, .. }: &Raw) -> rusqlite::Result<Row> {
    let record = presentable(record.clone());
    let workspace =
        if *place == Place::GLOBAL { None } else { db.name_of(*place)?.map(|(_, root)| root) };
    let text = if record.kind.is_some() { record.body } else { record.reason.unwrap_or_default() };
    Ok(Row { id: record.id, kind: record.kind, workspace, text, shared: record.shared.is_some() })
}

fn preview(rows: &[Row]) -> String {
    if rows.is_empty() {
        return "No record has that text, but a kept prompt may.".into();
    }
    let line = |row: &Row| {
        let kind = row.kind.map_or("retraction".into(), |kind| kind.to_string());
        let workspace = row.workspace.clone().unwrap_or("all projects".into());
        [row.id.to_string(), kind, workspace, one_line(&clip(&row.text, PREVIEW_CHARS))]
    };
    table_with_headings(["ID", "KIND", "WORKSPACE", "TEXT"], rows.iter().map(line))
}

impl Forget {
    pub(super) async fn run(
        self,
        memory: &LocalMemory<'_>,
        output: Output,
    ) -> anyhow::Result<ExitCode> {
        let unwanted = match &self.matching {
            Some(text) => EraseTarget::Matching(text.clone()),
            None => EraseTarget::Ids(self.ids),
        };
        let selected =
            memory.read(|db| erase::select(&unwanted, db, memory.place))?.map_err(unknown_id)?;
        let records = memory.read(|db| selected.iter().map(|raw| row(db, raw)).collect())?;
        let mut outcome =
            Outcome { erased: false, records, still_in: Vec::new(), still_on: Vec::new() };

        let preview = preview(&outcome.records);
        let question = format!("{preview}\nErase for good?");
        let answer = if self.yes { Some(true) } else { output::confirm(&question, false)? };
        match answer {
            Some(true) => {}
            Some(false) => {
                let report = Report { ok: false, body: outcome };
                output.report(&report, |_| "Nothing was erased.".into())?;
                return Ok(ExitCode::FAILURE);
            }
            None => {
                let report = Report { ok: false, body: outcome };
                let text = format!("{preview}\nNothing was erased. --yes erases for good.");
                output.report(&report, |_| text)?;
                return Ok(ExitCode::from(EXIT_NEEDS_USER));
            }
        }

        memory.submit(MemoryCommand::Forget(unwanted)).await?;
        outcome.erased = true;

        let sought = match self.matching {
            Some(text) => vec![text],
            None => {
                let bodies = selected.into_iter().map(|raw| raw.record.body);
                bodies.filter(|body| body.len() >= MIN_SOUGHT_BYTES).take(MAX_SOUGHT).collect()
            }
        };
        outcome.still_in = files_with(memory, &sought);
        outcome.still_on = super::syncing::lacking_erasures(memory).await?;

        output.report(&Report { ok: true, body: outcome }, |report| {
            report.body.describe() + &report.body.describe_stations()
        })?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Outcome {
    fn describe_stations(&self) -> String {
        let line = |name: &Name| {
            format!(
                "\n{} has not erased them yet. It will once it is reached, and both have sync on.",
                name.quoted()
            )
        };
        self.still_on.iter().map(line).collect()
    }

    fn describe(&self) -> String {
        let mut text = match self.records.len() {
            0 => "No record had that text, and no kept prompt has it now.".into(),
            count => format!("Records erased: {count}."),
        };
        if self.records.iter().any(|row| row.shared) {
            text += " What this station shared is erased at the others when they are next reached.";
        }
        if !self.still_in.is_empty() {
            let _ = write!(
                text,
                "\nThe text is also in: {}.\nIn memory.db that is another record, which --matching finds. Anywhere else it is \
                 mail, a log, a received file, or a record that release 0.2 shared. `waystation purge-data` deletes all mail and collabs.",
                self.still_in.join(", ")
            );
        }
        text
    }
}

/// Finds the files that hold one of `texts`, either as it is or escaped as JSON. It searches the
/// data root and the memory's folder.
fn files_with(memory: &LocalMemory, texts: &[String]) -> Vec<String> {
    let mut spellings = texts.to_vec();
    for text in texts {
        let json = to_json(text);
        let without_quotes = &json[1..json.len() - 1];
        spellings.push(without_quotes.to_owned());
    }
    spellings.sort();
    spellings.dedup();

    let mut folders = vec![&memory.root.dir];
    if !memory.dir.starts_with(&memory.root.dir) {
        folders.push(&memory.dir);
    }

    let mut files = Vec::new();
    for entry in folders.into_iter().flat_map(walkdir::WalkDir::new).flatten() {
        if entry.file_type().is_file() && has_any(entry.path(), &spellings).unwrap_or(false) {
            files.push(entry.path().display().to_string());
        }
    }
    files
}

fn has_any(path: &Path, texts: &[String]) -> io::Result<bool> {
    const CHUNK_BYTES: u64 = 1 << 20;

    let Some(longest) = texts.iter().map(String::len).max() else { return Ok(false) };
    let file = File::open(path)?;
    let mut window = Vec::new();
    while (&file).take(CHUNK_BYTES).read_to_end(&mut window)? > 0 {
        if texts.iter().any(|text| memchr::memmem::find(&window, text.as_bytes()).is_some()) {
            return Ok(true);
        }
        // The end of this chunk is kept. Otherwise a text that spans two chunks would be missed.
        window.drain(..window.len().saturating_sub(longest));
    }
    Ok(false)
}
