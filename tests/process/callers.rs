//! Calls and hooks that are not simply the session's: a subagent's, and a resumed conversation's.

use serde_json::{Value, json};

use crate::support::{Session, Station, gather, items, until};

/// A collab of `manager`'s that `guest` is in without being pushed or asked anything.
fn seated(manager: &Session, guest: &Session) -> Value {
    let create = json!({"name": "release", "topic": "ship it", "targets": [guest.target()]});
    let collab = manager.ok("ws_create_collab", create)["collabId"].take();
    until("the seat", || guest.entry(&collab)["sessionState"] == "member");
    collab
}

#[test]
fn a_subagent_reads_its_parents_mail_and_marks_none_of_it() {
    let station = Station::new("one", json!({}));
    let ann = station.claude("ann");
    let bo = station.claude("bo");
    let sent = ann.send(&gather(&ann, &[&bo]), "for the parent");
    ann.await_stage(&sent, "pushed");
    bo.hook("PreToolUse", json!({"tool_use_id": "toolu_1", "agent_id": "a1"}));
    // The hook's word does not depend on a core.
    station.kill_core();
    let meta = json!({"claudecode/toolUseId": "toolu_1"});
    let page = bo.call_with(&meta, "ws_check_inbox", json!({"unread": true}));
    assert!(page.to_string().contains("for the parent") && page["note"].is_string(), "{page}");
    assert_eq!(ann.delivery(&sent)["stage"], "pushed");
    assert_ne!(bo.read_push("for the parent")["decision"], "block");
    ann.await_stage(&sent, "seen");
}

#[test]
fn an_opencode_subagent_marks_nothing_either() {
    let station = Station::new("one", json!({"inviteConfirmation": false}));
    let ann = station.claude("ann");
    let opencode = Session::start(&station, station.command(), "opencode", "", "");
    opencode.ok("ws_status", json!({"_session": "ses_1"}));
    ann.send(&seated(&ann, &opencode), "for the parent");
    let unread = |is_subagent: bool| {
        let read = json!({"_session": "ses_1", "_subagent": is_subagent, "unread": true});
        opencode.ok("ws_check_inbox", read).to_string().contains("for the parent")
    };
    assert_eq!([true, true, false, false].map(unread), [true, true, true, false]);
}

#[test]
fn a_codex_workers_subagent_speaks_for_it_and_is_no_second_worker() {
    for given_id in [None, Some("spawned")] {
        let station = Station::new("one", json!({}));
        let boss = station.master("boss");
        let create = json!({"mode": "dispatch", "name": "crew", "autoClaim": true});
        let group = boss.ok("ws_create_collab", create)["collabId"].take();
        let workers = || items(&boss.status()["dispatch"]["slaves"]).len();
        let bridge = || {
            let mut bridge = station.command();
            bridge
                .env("WAYSTATION_ROLE", "worker")
                .envs(given_id.map(|id| ("WAYSTATION_SESSION_ID", id)));
            Session::start(&station, bridge, "codex-mcp-client", "", "")
        };
        let thread = |id: &str| -> Value {
            json!({"threadId": id, "sessionId": "root", "x-codex-turn-metadata": {"turn_trigger": "exec"}})
        };
        let parent = bridge();
        until("it is bound before any call", || workers() == 1);
        parent.call_with(&thread("root"), "ws_status", json!({}));
        let sent =
            boss.ok("ws_send_message", json!({"collabId": group, "taskId": "A", "text": "fix it"}));

        let subagent = bridge();
        let page = subagent.call_with(&thread("below"), "ws_check_inbox", json!({"unread": true}));
        assert!(page.to_string().contains("fix it"), "{page}");
        let progress =
            json!({"collabId": group, "type": "progress", "taskId": "A", "text": "begun"});
        assert_eq!(subagent.call_with(&thread("below"), "ws_send_message", progress)["ok"], true);
        assert_eq!((workers(), &boss.delivery(&sent)["stage"]), (1, &json!("at-station")));

        drop(subagent);
        parent.call_with(&thread("root"), "ws_check_inbox", json!({"unread": true}));
        boss.await_stage(&sent, "seen");
    }
}

#[test]
fn a_cleared_conversation_that_is_resumed_elsewhere_is_a_session_of_its_own() {
    let station = Station::new("one", json!({}));
    let ann = station.claude("ann");
    let bo = station.claude("bo");
    let collab = gather(&ann, &[&bo]);
    bo.update_file("sessionId", "after-the-clear");
    bo.hook("SessionStart", json!({"source": "clear"}));
    let id = |session: &Session| session.status()["session"]["sessionId"].take();
    assert_eq!(id(&bo), bo.id);

    let resumed = Session::claude(&station, "old", &bo.id);
    let own = id(&resumed);
    assert_ne!(own, bo.id);
    station.kill_core();
    assert_eq!([id(&resumed), id(&bo)], [own, json!(bo.id)]);
    ann.send(&collab, "for the first terminal");
    bo.pushed("for the first terminal");
    let context = resumed.context("SessionStart", json!({"source": "resume"}));
    assert!(!context.contains("for the first terminal"), "{context}");
}

#[test]
fn no_hook_hands_over_mail_that_managed_settings_refuse() {
    let station = Station::new("one", json!({"inviteConfirmation": false}));
    station.write("policy/managed-settings.d/mail.json", r#"{"crossSessionInbound": "refuse"}"#);
    let ann = station.claude("ann");
    let bo = station.claude_with("bo", &[("CLAUDE_CODE_MANAGED_SETTINGS_PATH", "policy")]);
    ann.send(&seated(&ann, &bo), "not wanted");
    assert_eq!(bo.status()["session"]["wake"], "declined");
    assert!(!bo.types("go on").contains("not wanted"));
}
