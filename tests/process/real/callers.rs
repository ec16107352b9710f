//! The real Claude Code: its subagents, worktrees, resumed conversations and `--settings`.

use serde_json::{Value, json};

use super::{
    claude::Claude,
    install::{install, sh},
    mock_api::{MockApi, script},
};
use crate::support::{Session, Station, eventually, items, text, until};

/// A session beside `claude`, and their collab.
fn join(station: &Station, claude: &mut Claude) -> (Session, Value) {
    let ann = station.plain("ann");
    let create = json!({"name": "release", "topic": "ship it", "targets": [ann.target()]});
    let collab = claude.call("ws_create_collab", create)["collabId"].take();
    until("the seat", || ann.entry(&collab)["sessionState"] == "member");
    (ann, collab)
}

fn station() -> Station {
    Station::new("desk", json!({"inviteConfirmation": false}))
}

#[test]
#[ignore = "needs Claude Code, named by CLAUDE_BIN"]
fn files_follow_a_worktree_and_a_subagent_marks_no_mail() {
    let station = station();
    let api = install(&station);
    station.write("report.md", "old");
    sh(
        &station,
        &api,
        "git init -q && git add report.md && git -c user.name=a -c user.email=a@b commit -qm a",
    );
    let mut claude = Claude::run(&station, api, &[]);
    let (ann, collab) = join(&station, &mut claude);

    claude.say(r#"CALL EnterWorktree {"name": "fix"}"#);
    until("the worktree", || claude.api.times_read(".claude/worktrees/fix") > 0);
    station.write(".claude/worktrees/fix/report.md", "new");
    station.write(".claude/worktrees/fix/only-here.md", "a line");
    claude
        .call("ws_send_message", json!({"collabId": collab, "text": "it", "files": ["report.md"]}));
    let path = eventually("the file", || {
        ann.inbox().pop()?["files"][0]["path"].as_str().map(String::from)
    });
    assert_eq!(std::fs::read_to_string(path).unwrap(), "new");
    let anchor = json!({"type": "file", "path": "only-here.md", "line": 1});
    let record = json!({"kind": "conclusion", "body": "It is here", "anchor": anchor});
    assert_eq!(claude.call("waystone_write", json!({"records": [record]}))["rejected"], json!([]));

    // Muted, the parent is not given the message by a push.
    claude.call("ws_set_mute", json!({"collabId": collab, "muted": true}));
    let sent = ann.send(&collab, "mark-parent");
    let read = script("ws_check_inbox", &json!({"unread": true}));
    let task = json!({"description": "read", "prompt": read, "subagent_type": "general-purpose"});
    claude.say(&format!("CALL Agent {task}"));
    until("the subagent has read it", || claude.api.times_read("mark-parent") > 0);
    assert!(claude.api.times_read("read marks nothing") > 0);
    assert_eq!(ann.delivery(&sent)["stage"], "at-station");
}

#[test]
#[ignore = "needs Claude Code, named by CLAUDE_BIN"]
fn resuming_a_cleared_conversation_leaves_the_first_terminal_its_seat() {
    let station = station();
    let mut first = Claude::start(&station);
    let (ann, collab) = join(&station, &mut first);
    let session = |claude: &mut Claude| claude.call("ws_status", json!({}))["session"].take();
    let before = session(&mut first);
    first.say("/clear");
    assert_eq!(session(&mut first)["sessionId"], before["sessionId"]);

    let refusing = r#"{"crossSessionInbound": "refuse"}"#;
    let options = ["--resume", text(&before["sessionId"]), "--settings", refusing];
    let mut second = Claude::run(&station, MockApi::start(), &options);
    let resumed = session(&mut second);
    assert_ne!(resumed["sessionId"], before["sessionId"]);
    assert_eq!((items(&resumed["seats"]).len(), text(&resumed["wake"])), (0, "declined"));

    ann.await_stage(&ann.send(&collab, "mark-first"), "seen");
    until("the first terminal has it", || first.api.times_read("mark-first") == 1);
    assert_eq!(second.api.times_read("mark-first"), 0);
}
