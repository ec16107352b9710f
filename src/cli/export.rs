//! `waystation export`.

use std::{
    fmt::Write as _,
    io::{self, BufWriter, Seek, Write},
};

use serde::Serialize;
use waystation_protocol::{task::items, time::Timestamp, to_json};
use waystation_rules::view::CollabView;
use waystation_store::reader::{CollabReader, MessageRow, Window};

use super::output::{Output, plain};
use crate::{collab_lookup::CollabLookup, root::DataRoot, words::UiLanguage};

const WORDS: UiLanguage = UiLanguage::English;
/// A longer export goes to a temporary file that has no name.
const MAX_IN_MEMORY: usize = 4 << 20;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Md,
    Json,
}

/// The fields of the JSON that come before `messages`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Head<'a> {
    v: u32,
    exported_at: Timestamp,
    #[serde(flatten)]
    view: &'a CollabView,
}

/// Each message is written as it is read, so a long collab takes no more memory than a short one.
///
/// All of the text is written before any is printed. A pager may stop reading for hours, and for as long as the
/// store is being read, no erased text can be wiped from it.
pub fn run(root: &DataRoot, wanted: &str, format: Format, output: Output) -> anyhow::Result<()> {
    let collab = CollabLookup::open(root)?.find(wanted)?;
    let mut out = BufWriter::new(tempfile::spooled_tempfile(MAX_IN_MEMORY));
    if format == Format::Json || output.json {
        write_json(&mut out, &collab)?;
    } else {
        write_markdown(&mut out, root, &collab)?;
    }
    drop(collab);

    let mut text = out.into_inner()?;
    text.rewind()?;
    io::copy(&mut text, &mut io::stdout())?;
    Ok(())
}

fn write_json(out: &mut impl Write, collab: &CollabReader) -> anyhow::Result<()> {
    let exported_at = std::time::SystemTime::now().into();
    let head = plain(&to_json(&Head { v: 1, exported_at, view: &collab.view }));
    let unclosed = head.strip_suffix('}').unwrap_or(&head);
    write!(out, r#"{unclosed},"messages":["#)?;

    let mut separator = "";
    collab.for_each(Window::Oldest, |row| {
        write!(out, "{separator}{}", plain(&to_json(row)))?;
        separator = ",";
        anyhow::Ok(())
    })?;
    Ok(out.write_all(b"]}\n")?)
}

fn write_markdown(
    out: &mut impl Write,
    root: &DataRoot,
    collab: &CollabReader,
) -> anyhow::Result<()> {
    writeln!(out, "{}", plain(&overview(collab)?))?;
    collab.for_each(Window::Oldest, |row| {
        writeln!(out, "{}", plain(&message(root, collab, row)?))?;
        anyhow::Ok(())
    })
}

/// Puts `text` on one line, and escapes it so that Markdown shows it as it is.
fn literal(text: impl ToString) -> String {
    let mut escaped = String::new();
    for c in text.to_string().chars() {
        if "\\`*_[]<>&|~!#".contains(c) {
            escaped.push('\\');
        }
        escaped.push(if c == '\n' { ' ' } else { c });
    }
    escaped
}

/// Everything that comes before the first message.
fn overview(collab: &CollabReader) -> Result<String, std::fmt::Error> {
    let view = &collab.view;
    let mut text = String::new();
    writeln!(text, "# {}\n", literal(&view.name))?;
    if let Some(topic) = &view.topic {
        writeln!(text, "Topic: {}\n", literal(topic))?;
    }
    writeln!(text, "{} `{}`, {}", WORDS.word(view.mode), view.id, WORDS.word(view.state))?;

    writeln!(text, "\n## Members\n")?;
    writeln!(text, "| Session | Station | Role | Seat |\n|---|---|---|---|")?;
    for seat in &view.seats {
        let name = literal(&seat.who.name);
        let station = literal(&seat.who.identity_name);
        let role = WORDS.word(seat.role);
        let state = WORDS.word(seat.state);
        writeln!(text, "| {name} | {station} | {role} | {state} |")?;
    }

    if !view.tasks.is_empty() {
        writeln!(text, "\n## Tasks\n")?;
        writeln!(text, "| Task | Status | With | Acceptance | After | Text |")?;
        writeln!(text, "|---|---|---|---|---|---|")?;
    }
    for task in &view.tasks {
        let with: Vec<_> =
            task.workers.iter().map(|worker| literal(collab.name_of(worker))).collect();
        let acceptance: Vec<_> =
            items(&task.acceptance).iter().map(|line| literal(line.as_str())).collect();
        let after: Vec<_> = items(&task.depends_on).iter().map(|id| literal(&id.0)).collect();
        writeln!(
            text,
            "| {} | {} | {} | {} | {} | {} |",
            literal(&task.task_id.0),
            WORDS.word(task.status),
            with.join(", "),
            acceptance.join("; "),
            after.join(", "),
            literal(task.text.as_ref().map_or("", |text| text.as_str()))
        )?;
    }

    if !view.board.is_empty() {
        writeln!(text, "\n## Board")?;
    }
    for entry in &view.board {
        let author = literal(&entry.from.name);
        writeln!(text, "\n{author} · {}\n\n{}", entry.ts, quoted(entry.text.as_str()))?;
    }

    Ok(text + "\n## Messages")
}

/// Makes `text` a block quotation, so that it cannot pass for the heading of another message or
/// leave a code block open. It is also fenced if it could hold HTML, an image or a link, or has
/// characters that a preview would hide.
fn quoted(text: &str) -> String {
    // The fence is longer than any run of backticks in the text, which could otherwise close it.
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest_run.max(2) + 1);

    let mut lines: Vec<_> = text.lines().collect();
    if text.contains(['<', '[', '\\', '_', '*', '~', '&']) {
        lines.insert(0, &fence);
        lines.push(&fence);
    }

    let quote = |line: &str| format!("> {line}").trim_end().to_owned();
    lines.into_iter().map(quote).collect::<Vec<_>>().join("\n")
}

fn message(
    root: &DataRoot,
    collab: &CollabReader,
    MessageRow { ts, from, message, delivery, .. }: &MessageRow,
) -> Result<String, std::fmt::Error> {
    let mut text = format!(
        "\n### {} on {} · {} · {ts}\n\n`{}`",
        literal(&from.name),
        literal(&from.identity_name),
        message.kind,
        message.msg_id
    );
    if let Some(task) = &message.work.task_id {
        write!(text, " · task {}", literal(&task.0))?;
    }
    if let Some(id) = &message.reply_to {
        write!(text, " · answers `{id}`")?;
    }
    for receiver in delivery {
        let name = literal(collab.name_of(&receiver.to));
        write!(text, " · {name}: {}", WORDS.word(receiver.stage))?;
    }

    write!(text, "\n\n{}", quoted(&message.in_full()))?;
    for file in message.shown_files(&root.dir, from) {
        write!(text, "\n\nFile: {}", literal(file))?;
    }
    Ok(text)
}
