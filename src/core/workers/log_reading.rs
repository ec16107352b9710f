//! The end of a worker's log, for the person to read.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    path::Path,
};

use anstream::adapter::strip_str;
use serde::Deserialize;
use serde_json::Value;
use waystation_protocol::{
    ids::SessionCode,
    order::WorkerLog,
    text::{Name, clip},
};

use super::{kept_command::rotated, logs};
use crate::root::DataRoot;

const READ_BYTES: u64 = 512 * 1024;
/// Even with every character escaped, this many fit in a frame.
const SHOWN_CHARS: usize = 30_000;
/// Of a tool's input or result, this much is shown. The file has the rest.
const TOOL_CHARS: usize = 1_000;

/// A line of Claude Code's `--output-format stream-json`.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Event {
    Assistant { message: Message },
    User { message: Message },
    Result { subtype: String },
    System,
}

#[derive(Deserialize)]
struct Message {
    content: Content,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Content {
    Text(String),
    Blocks(Vec<Block>),
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block {
    Text {
        text: String,
    },
    ToolUse {
        name: String,
        input: Value,
    },
    ToolResult {
        content: Option<Content>,
    },
    #[serde(other)]
    Other,
}

impl Content {
    fn in_words(self) -> String {
        let blocks = match self {
            Self::Text(text) => return text,
            Self::Blocks(blocks) => blocks,
        };
        let in_words = |block| match block {
            Block::Text { text } => Some(text),
            Block::ToolUse { name, input } => {
                Some(format!("→ {name} {}", clip(&input.to_string(), TOOL_CHARS)))
            }
            Block::ToolResult { content } => {
                Some(format!("← {}", clip(&content?.in_words(), TOOL_CHARS)))
            }
            Block::Other => None,
        };
        blocks.into_iter().filter_map(in_words).collect::<Vec<_>>().join("\n")
    }
}

/// A line of any other program is shown as it is.
fn in_words(line: &str) -> String {
    match serde_json::from_str(line) {
        Ok(Event::Assistant { message } | Event::User { message }) => message.content.in_words(),
        Ok(Event::Result { subtype }) => format!("— end of turn: {subtype}"),
        Ok(Event::System) => String::new(),
        Err(_) => line.into(),
    }
}

/// The whole lines among a file's last bytes.
fn end_of(path: &Path) -> io::Result<String> {
    let mut file = File::open(path)?;
    let start = file.metadata()?.len().saturating_sub(READ_BYTES);
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(start))?;
    file.take(READ_BYTES).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    Ok(match text.split_once('\n') {
        Some((_, rest)) if start > 0 => rest.into(),
        _ => text.into(),
    })
}

/// The newest log of a worker with this name or code.
pub fn read(root: &DataRoot, worker: &Name) -> io::Result<Option<WorkerLog>> {
    let is_its_log = |path: &Path| {
        let (name, code) = path.file_name()?.to_str()?.strip_suffix(".log")?.rsplit_once('-')?;
        // The log of a check has more after the code.
        code.parse::<SessionCode>().ok()?;
        Some([name, code].contains(&worker.as_str()))
    };
    let own = logs(root).filter(|path| is_its_log(path) == Some(true));
    let Some(path) = own.max_by_key(|path| path.metadata().and_then(|it| it.modified()).ok())
    else {
        return Ok(None);
    };

    // The log may have been rotated a moment ago.
    let raw = end_of(&rotated(&path)).unwrap_or_default() + &end_of(&path)?;
    let lines: Vec<_> = raw.lines().map(in_words).filter(|line| !line.is_empty()).collect();
    let text = strip_str(&lines.join("\n")).to_string();
    let start = text.char_indices().nth_back(SHOWN_CHARS).map_or(0, |(at, _)| at);
    Ok(Some(WorkerLog { path: path.display().to_string(), text: text[start..].into() }))
}
