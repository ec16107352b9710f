//! Which session a client is, and what happens when it comes and goes.

use serde_json::json;

use crate::support::{Session, Station, items, pair, until};

#[test]
fn a_session_is_visible_before_any_call_and_its_presence_follows_its_client() {
    let station = Station::new("one", json!({}));
    let ann = station.plain("ann");
    let bo = station.claude("bo");
    let has_presence = |wanted: &str| {
        let hosts = ann.ok("ws_list_hosts", json!({}));
        items(&hosts["self"]["sessions"])
            .iter()
            .any(|s| s["sessionCode"] == bo.code() && s["presence"] == wanted)
    };
    until("idle", || has_presence("idle"));
    bo.update_file("status", "waiting");
    until("waiting", || has_presence("waiting"));
}

#[test]
fn a_restarted_bridge_and_a_new_id_keep_the_address_and_the_backlog() {
    let (ann, bo, collab) = pair(json!({}));
    ann.send(&collab, "before");
    bo.pushed("before");
    bo.update_file("sessionId", &uuid::Uuid::new_v4().to_string());
    assert_eq!(bo.status()["session"]["sessionCode"], bo.code());
    bo.kill();
    ann.send(&collab, "while away");

    let by_new_id = bo.resume();
    by_new_id.pushed("while away");
    by_new_id.kill();
    let by_old_id = Session::claude(&bo.station, "bo", &bo.id);
    assert_eq!(by_old_id.status()["session"]["sessionCode"], bo.code());
    assert_eq!(by_old_id.texts(), ["before", "while away"]);
}

#[test]
fn a_newer_bridge_replaces_the_older() {
    let (ann, bo, collab) = pair(json!({}));
    let newer = bo.resume();
    newer.status();
    until("the refusal", || bo.call("ws_status", json!({}))["code"] == "session-replaced");
    bo.station.kill_core();
    ann.send(&collab, "for the newer");
    newer.pushed("for the newer");
    bo.refused("session-replaced", "ws_status", json!({}));
}

#[cfg(unix)]
#[test]
fn a_nested_client_that_inherited_the_id_gets_its_own() {
    let station = Station::new("one", json!({}));
    let outer = station.plain("outer");
    outer.status();
    // The shell stands for a client that the outer one has started.
    let mut nested = crate::support::client::isolated("sh".as_ref(), station.home());
    nested
        .args(["-c", "\"$0\"; exit", env!("CARGO_BIN_EXE_waystation")])
        .env("WAYSTATION_SESSION_ID", &outer.id);
    let nested = Session::start(&station, nested, "plain", "nested", &outer.id);
    assert_ne!(nested.status()["session"]["sessionId"], outer.id);

    let mut other = station.command();
    other.env("CLAUDE_CODE_SESSION_ID", &outer.id).env("CLAUDE_CODE_MESSAGING_SOCKET", "/nowhere");
    let other = Session::start(&station, other, "another-client", "other", &outer.id).status();
    assert_eq!(
        (other["session"]["sessionId"] == outer.id, &other["session"]["wake"]),
        (false, &json!("inbox"))
    );
    assert_eq!(outer.status()["session"]["sessionId"], outer.id);
    nested.mcp().server.stdin.take();
    nested.mcp().server.wait().unwrap();
}

#[test]
fn a_bridge_exits_with_its_client_and_the_roster_says_so() {
    let (ann, bo, collab) = pair(json!({"sessionSeatGraceMs": "3s", "lastingCollabs": false}));
    let member =
        || ann.ok("ws_view_ledger", json!({"collabId": collab}))["ledger"]["members"][1].take();
    bo.mcp().begin_call("ws_check_inbox", &json!({"unread": true, "waitMs": 100_000})).unwrap();
    bo.mcp().server.stdin.take();
    until("the bridge exits", || {
        bo.mcp().server.try_wait().unwrap().is_some_and(|exit| exit.success())
    });
    until("away", || member()["presence"] == "away");
    until("left", || member()["state"] == "left");
    until("the core exits", || !bo.station.has_core());
    assert_eq!(bo.resume().entry(&collab)["sessionState"], "left");
}

#[cfg(unix)]
#[test]
fn a_bridge_exits_on_a_signal() {
    let station = Station::new("one", json!({}));
    for stop in [sysinfo::Signal::Interrupt, sysinfo::Signal::Term] {
        let bo = station.claude("bo");
        crate::support::signal(bo.pid(), stop);
        until("the bridge exits", || {
            bo.mcp().server.try_wait().unwrap().is_some_and(|exit| exit.success())
        });
    }
}

#[test]
fn listing_the_servers_is_no_session_and_starts_no_core() {
    let station = Station::new("one", json!({}));
    let check = Session::start(&station, station.command(), "claude-code", "check", "");
    let listing = check.mcp().request("tools/list", &json!({})).unwrap();
    assert!(!items(&check.mcp().reply(listing).unwrap()["tools"]).is_empty());
    assert!(!station.root().join("run").exists());
}
