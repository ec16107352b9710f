//! `waystation statusline`. It reads the session's file, and so never waits for the core.

use actors::{
    badge::Row,
    config::Language,
    protocol::{
        ids::SessionId,
        ledger::{CollabState, Role},
    },
};
use serde::Deserialize;

use super::output::print;
use crate::{core::badges, root::DataRoot};

#[derive(Deserialize)]
struct Input {
    session_id: SessionId,
}

pub fn run(root: &DataRoot, input: &[u8]) -> anyhow::Result<()> {
    let Input { session_id } = serde_json::from_str(&encoding_rs::UTF_8.decode(input).0)?;
    // A core that was killed leaves its files behind.
    let badge = badges::read(&badges::path(root, &session_id)).filter(|_| root.has_live_core());
    let Some(badge) = badge.filter(|badge| !badge.collabs.is_empty()) else { return Ok(()) };
    let language = match root.read_config().map(|config| config.language) {
        Ok(Language::Auto) | Err(_) => {
            sys_locale::get_locale().and_then(|locale| locale.parse().ok())
        }
        Ok(chosen) => Some(chosen),
    };
    let word = if language == Some(Language::Chinese) { chinese } else { english };
    let shown =
        |row: &Row| format!("{}{}{}", if row.muted { "🔇 " } else { "" }, row.name, word(row));
    Ok(print(&badge.collabs.iter().map(shown).collect::<Vec<_>>().join(" | "))?)
}

fn english(row: &Row) -> String {
    let counted =
        |count: usize, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    let role = match row.role {
        Role::Manager => "manager",
        Role::Member => "member",
        Role::Originator => "originator",
        Role::Master => "master",
        Role::Slave => "worker",
    };
    let mut facts = vec![role.into(), counted(row.member_count, "seat")];
    facts.push(counted(row.msg_count as usize, if row.is_forum() { "post" } else { "message" }));
    facts.extend((row.unread > 0).then(|| format!("{} unread", row.unread)));
    facts.extend((row.state == CollabState::Frozen).then(|| "frozen".into()));
    format!(" ({})", facts.join(", "))
}

fn chinese(row: &Row) -> String {
    let role = match row.role {
        Role::Manager => "站长",
        Role::Member => "成员",
        Role::Originator => "发起人",
        Role::Master => "调度长",
        Role::Slave => "组员",
    };
    let mut facts = vec![role.into(), format!("{} 人", row.member_count)];
    facts.push(format!("{} {}", row.msg_count, if row.is_forum() { "帖" } else { "条" }));
    facts.extend((row.unread > 0).then(|| format!("{} 条未读", row.unread)));
    facts.extend((row.state == CollabState::Frozen).then(|| "已冻结".into()));
    format!("（{}）", facts.join("，"))
}
