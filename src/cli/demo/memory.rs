//! The fifth act: a rule and a state outlast a compaction, and a dead end crosses the network.

use serde_json::json;

use super::{
    cast::{Station, until},
    quote,
};
use crate::cli::output::print;

pub fn play(laptop: &Station, desk: &Station) -> anyhow::Result<()> {
    const PROMPT: &str = "Port the parser. From now on, never force-push.";

    print(&format!("\n11. On laptop, hal's user types: {PROMPT}"))?;
    let mut hal = laptop.open_new("hal")?;
    let mut ivy = desk.open_new("ivy")?;
    let create = json!({"name": "port", "topic": "port the parser", "targets": [ivy.target()?]});
    let collab = hal.call("ws_create_collab", &create)?["collabId"].take();
    ivy.join(&collab)?;
    hal.hook(laptop, json!({"hook_event_name": "UserPromptSubmit", "prompt": PROMPT}))?;
    let rule = |quote| json!({"kind": "rule", "body": quote, "criteria": "git log shows it", "source": {"quote": quote}});
    let state = json!({"kind": "state", "new_topic": "parser", "body": "The lexer is ported.", "next": "Port the grammar."});
    let written = hal.call(
        "waystone_write",
        &json!({"records": [rule("never force-push"), state, rule("skip the tests")]}),
    )?;
    print(
        "   its model records the rule and where it stands. A rule that nobody typed is refused:",
    )?;
    quote(&written["rejected"][0].to_string())?;

    print("   ivy, on desk, shares a dead end")?;
    let dead_end = json!({
        "kind": "deadend", "body": "A regex cannot parse nested comments.", "source": {"quote": "test nested ... FAILED"},
        "scope": "collab", "collabId": collab,
    });
    ivy.call("waystone_write", &json!({"records": [dead_end]}))?;
    until("hal has it", || {
        Ok(hal
            .call("waystone_recall", &json!({"query": "parsing a comment", "kind": "deadend"}))?["total"]
            == 1)
    })?;
    print("   hal's context is compacted. After the lines on how to record, its model reads:")?;
    let block =
        hal.hook(laptop, json!({"hook_event_name": "SessionStart", "source": "compact"}))?;
    quote(block.find("## ").map_or("", |start| &block[start..]))?;
    hal.call("ws_end_collab", &json!({"collabId": collab})).map(drop)
}
