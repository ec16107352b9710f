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
use waystation_protocol::{
    admin::{EraseTarget, MemoryCommand},
    memory::{Kind, RecordId},
    text::clip,
    to_json,
};

use super::{Here, Report, one_line, unknown_id};
use crate::cli::output::{self, Output, table};

/// A shorter body would be found in some file by chance.
const MIN_SOUGHT_BYTES: usize = 12;
/// Each is a pass over the data root.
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
    /// It is not printed once it is erased.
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
    table(
        [["ID", "KIND", "WORKSPACE", "TEXT"].map(String::from)]
            .into_iter()
            .chain(rows.iter().map(line)),
    )
}

impl Forget {
    pub(super) async fn run(self, here: &Here<'_>, output: Output) -> anyhow::Result<ExitCode> {
        let unwanted =
            self.matching.clone().map_or(EraseTarget::Ids(self.ids), EraseTarget::Matching);
        let selected =
            here.read(|db| erase::select(&unwanted, db, here.place))?.map_err(unknown_id)?;
        let records = here.read(|db| selected.iter().map(|raw| row(db, raw)).collect())?;
        let mut outcome = Outcome { erased: false, records, still_in: Vec::new() };
        let question = format!("{}\nErase for good?", preview(&outcome.records));
        let answer = if self.yes { Some(true) } else { output::confirm(&question, false)? };
        if answer != Some(true) {
            output.report(&Report { ok: false, body: outcome }, |report| match answer {
                None => format!(
                    "{}\nNothing was erased. --yes erases for good.",
                    preview(&report.body.records)
                ),
                Some(_) => "Nothing was erased.".into(),
            })?;
            return Ok(ExitCode::from(if answer.is_none() { 2 } else { 1 }));
        }
        here.order(MemoryCommand::Forget(unwanted)).await?;
        outcome.erased = true;
        let bodies = selected
            .into_iter()
            .map(|raw| raw.record.body)
            .filter(|body| body.len() >= MIN_SOUGHT_BYTES);
        let sought: Vec<_> =
            self.matching.map_or_else(|| bodies.take(MAX_SOUGHT).collect(), |text| vec![text]);
        outcome.still_in = files_with(here, &sought);
        output.report(&Report { ok: true, body: outcome }, |report| report.body.describe())?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Outcome {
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

/// The files of the data root and of the memory's folder that have one of `texts`, as it is or as JSON writes it.
fn files_with(here: &Here, texts: &[String]) -> Vec<String> {
    let escaped = texts.iter().map(to_json).map(|json| json[1..json.len() - 1].to_owned());
    let mut texts: Vec<_> = escaped.chain(texts.iter().cloned()).collect();
    texts.sort();
    texts.dedup();
    let mut folders = vec![&here.root.dir];
    folders.extend(Some(&here.dir).filter(|dir| !dir.starts_with(&here.root.dir)));
    let entries = folders.into_iter().flat_map(walkdir::WalkDir::new).flatten();
    let files =
        entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path);
    files
        .filter(|file| has_any(file, &texts).unwrap_or(false))
        .map(|file| file.display().to_string())
        .collect()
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
        // A text may lie across two chunks.
        window.drain(..window.len().saturating_sub(longest));
    }
    Ok(false)
}
