//! `waystation export`.

use std::fmt::Write;

use serde::Serialize;
use waystation_protocol::{task::items, time::Timestamp, to_json};
use waystation_rules::view::CollabView;
use waystation_store::reader::{CollabReader, MessageRow, Window};

use super::output::{Output, print};
use crate::{collab_lookup::CollabLookup, root::DataRoot, words::Tongue};

const WORDS: Tongue = Tongue::English;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Md,
    Json,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Export<'a> {
    v: u32,
    exported_at: Timestamp,
    #[serde(flatten)]
    view: &'a CollabView,
    messages: &'a [MessageRow],
}

pub fn run(root: &DataRoot, wanted: &str, format: Format, output: Output) -> anyhow::Result<()> {
    let collab = CollabLookup::open(root)?.find(wanted)?;
    let said = collab.page(Window::Oldest, usize::MAX)?.said;
    if format == Format::Json || output.json {
        let exported_at = std::time::SystemTime::now().into();
        return Ok(print(&to_json(&Export {
            v: 1,
            exported_at,
            view: &collab.view,
            messages: &said,
        }))?);
    }
    print(&heading(&collab)?)?;
    said.iter().try_for_each(|said| Ok(print(&message(root, &collab, said)?)?))
}

/// A name or a line that Markdown leaves as it is.
fn literal(text: impl ToString) -> String {
    let escaped = |c: char| {
        [
            "\\".repeat("\\`*_[]<>&|~!#".contains(c).into()),
            if c == '\n' { " ".into() } else { c.to_string() },
        ]
        .concat()
    };
    text.to_string().chars().map(escaped).collect()
}

fn heading(collab: &CollabReader) -> Result<String, std::fmt::Error> {
    let it = &collab.view;
    let mut text = String::new();
    writeln!(text, "# {}\n", literal(&it.name))?;
    it.topic.iter().try_for_each(|topic| writeln!(text, "Topic: {}\n", literal(topic)))?;
    writeln!(
        text,
        "{} `{}`, {}\n\n## Members\n",
        WORDS.word(it.mode),
        it.id,
        WORDS.word(it.state)
    )?;
    writeln!(text, "| Session | Station | Role | Seat |\n|---|---|---|---|")?;
    for seat in &it.seats {
        let name = literal(&seat.who.name);
        let station = literal(&seat.who.identity_name);
        writeln!(
            text,
            "| {name} | {station} | {} | {} |",
            WORDS.word(seat.role),
            WORDS.word(seat.state)
        )?;
    }
    if !it.tasks.is_empty() {
        writeln!(
            text,
            "\n## Tasks\n\n| Task | Status | With | Acceptance | After | Text |\n|---|---|---|---|---|---|"
        )?;
    }
    for task in &it.tasks {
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
    if !it.board.is_empty() {
        writeln!(text, "\n## Board")?;
    }
    for entry in &it.board {
        writeln!(
            text,
            "\n{} · {}\n\n{}",
            literal(&entry.from.name),
            entry.ts,
            quoted(entry.text.as_str())
        )?;
    }
    Ok(text + "\n## Messages")
}

/// As a quotation, so that no message can pass for the heading of another, or leave a code block open.
/// One that could hold HTML, an image or a link, or whose marks a preview would swallow, is fenced.
fn quoted(text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    let fence = text
        .contains(['<', '[', '\\', '_', '*', '~', '&'])
        .then(|| "`".repeat(longest_run.max(2) + 1));
    (fence.as_deref().into_iter().chain(text.lines()).chain(fence.as_deref()))
        .map(|line| format!("> {line}").trim_end().to_owned())
        .collect::<Vec<_>>()
        .join("\n")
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
    message
        .work
        .task_id
        .iter()
        .try_for_each(|task| write!(text, " · task {}", literal(&task.0)))?;
    message.reply_to.iter().try_for_each(|id| write!(text, " · answers `{id}`"))?;
    delivery.iter().try_for_each(|reach| {
        write!(text, " · {}: {}", literal(collab.name_of(&reach.to)), WORDS.word(reach.stage))
    })?;
    write!(text, "\n\n{}", quoted(&message.in_full()))?;
    for file in message.shown_files(&root.dir, from) {
        write!(text, "\n\nFile: {}", literal(file))?;
    }
    Ok(text)
}
