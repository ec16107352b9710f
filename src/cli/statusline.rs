//! `waystation statusline`. It reads the session's file, and so never waits for the core.

use serde::Deserialize;
use waystation_protocol::{
    config::Language, ids::SessionId, ledger::CollabState, status_file::StatusRow,
};

use super::output::print;
use crate::{core::status_files, root::DataRoot, words::Tongue};

#[derive(Deserialize)]
struct Input {
    session_id: SessionId,
}

pub fn run(root: &DataRoot, input: &[u8]) -> anyhow::Result<()> {
    let Input { session_id } = serde_json::from_str(&encoding_rs::UTF_8.decode(input).0)?;
    // A core that was killed leaves its files behind.
    let status_file =
        status_files::read(&status_files::path(root, &session_id)).filter(|_| root.has_live_core());
    let Some(status_file) = status_file.filter(|status_file| !status_file.collabs.is_empty())
    else {
        return Ok(());
    };
    let tongue = Tongue::of(
        root.read_config().map_or(Language::Auto, |config| config.language),
        sys_locale::get_locale,
    );
    Ok(print(
        &status_file.collabs.iter().map(|row| shown(tongue, row)).collect::<Vec<_>>().join(" | "),
    )?)
}

fn shown(tongue: Tongue, row: &StatusRow) -> String {
    let (english, chinese) = if row.is_forum() { ("post", "帖") } else { ("message", "条") };
    let mut facts =
        vec![tongue.word(row.role).into(), tongue.counted(row.member_count, "seat", "人")];
    facts.push(tongue.counted(row.msg_count as usize, english, chinese));
    facts.extend(
        (row.unread > 0).then(|| format!("{} {}", row.unread, tongue.pick("unread", "条未读"))),
    );
    facts.extend((row.state == CollabState::Frozen).then(|| tongue.word(row.state).into()));
    let facts =
        tongue.pick(format!(" ({})", facts.join(", ")), format!("（{}）", facts.join("，")));
    format!("{}{}{facts}", if row.muted { "🔇 " } else { "" }, row.name)
}
