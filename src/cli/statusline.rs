//! `waystation statusline`. It reads the session's file, and so never waits for the core.

use serde::Deserialize;
use waystation_protocol::{
    config::Language, ids::SessionId, ledger::CollabState, status_file::StatusRow,
};

use super::output::print;
use crate::{core::status_files, root::DataRoot, words::UiLanguage};

#[derive(Deserialize)]
struct Input {
    session_id: SessionId,
}

pub fn run(root: &DataRoot, input: &[u8]) -> anyhow::Result<()> {
    let (input, ..) = encoding_rs::UTF_8.decode(input);
    let Input { session_id } = serde_json::from_str(&input)?;

    let Some(status_file) = status_files::read(&status_files::path(root, &session_id)) else {
        return Ok(());
    };
    // A core that was killed leaves its files behind, and they are out of date.
    if !root.has_live_core() || (status_file.collabs.is_empty() && status_file.asks == 0) {
        return Ok(());
    }

    let language = root.read_config().map_or(Language::Auto, |config| config.language);
    let ui_language = UiLanguage::of(language, sys_locale::get_locale);
    let mut parts = Vec::new();
    if status_file.asks > 0 {
        parts.push(format!("⚑ {}", ui_language.counted(status_file.asks, "ask", "件事等你处理")));
    }
    parts.extend(status_file.collabs.iter().map(|row| describe(ui_language, row)));
    Ok(print(&parts.join(" | "))?)
}

fn describe(ui_language: UiLanguage, row: &StatusRow) -> String {
    let (english, chinese) =
        if row.mode.has_posts() { ("post", "帖") } else { ("message", "条") };
    let mut facts = vec![
        ui_language.word(row.role).into(),
        ui_language.counted(row.member_count, "seat", "人"),
        ui_language.counted(row.msg_count as usize, english, chinese),
    ];
    if row.unread > 0 {
        facts.push(format!("{} {}", row.unread, ui_language.pick("unread", "条未读")));
    }
    if row.state == CollabState::Frozen {
        facts.push(ui_language.word(row.state).into());
    }

    let facts =
        ui_language.pick(format!(" ({})", facts.join(", ")), format!("（{}）", facts.join("，")));
    let mute_mark = if row.muted { "🔇 " } else { "" };
    format!("{mute_mark}{}{facts}", row.name)
}
