//! Clients with no messaging socket.

use std::{
    io::Write,
    process::{Child, Stdio},
};

use serde_json::{Value, json};

use crate::support::{Session, Station, gather, pair, until};

fn wait_hook(session: &Session, entrypoint: &str) -> Child {
    let mut hook = session.station.command();
    hook.args(["hook", "--wait"]).env("CLAUDE_CODE_ENTRYPOINT", entrypoint);
    let mut hook = hook.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let input = json!({"session_id": session.id, "hook_event_name": "Stop"});
    hook.stdin.take().unwrap().write_all(input.to_string().as_bytes()).unwrap();
    hook
}

#[test]
fn once_all_is_read_ten_hooks_are_silent() {
    let (ann, bo, collab) = pair(json!({}));
    ann.send(&collab, "by push");
    bo.read_push("by push");
    ann.send(&collab, "by reading");
    until("it is read", || bo.texts().len() == 2);
    bo.types("the first prompt brings the memory's block");
    for (event, input) in [
        ("UserPromptSubmit", json!({"prompt": "next"})),
        ("PostToolUse", json!({})),
        ("Stop", json!({})),
    ] {
        for _ in 0..10 {
            assert_eq!(bo.hook(event, input.clone()), Value::Null, "{event}");
        }
    }
}

#[test]
fn one_waiting_hook_wakes_its_client_even_across_a_crash() {
    let station = Station::new("one", json!({}));
    let ann = station.claude("ann");
    let bo = station.plain("bo");
    let collab = gather(&ann, &[&bo]);
    assert!(
        wait_hook(&bo, "sdk-cli").wait().unwrap().success(),
        "a headless client would wait for it"
    );
    let mut first = wait_hook(&bo, "cli");
    until("it waits", || bo.status()["session"]["wake"] == "push");
    let second = wait_hook(&bo, "cli");
    assert!(first.wait().unwrap().success(), "the newer one takes its place");
    station.kill_core();
    let sent = ann.send(&collab, "wake up");
    let woken = second.wait_with_output().unwrap();
    assert!(
        woken.status.code() == Some(2)
            && String::from_utf8_lossy(&woken.stderr).contains("wake up"),
        "{woken:?}"
    );
    ann.await_stage(&sent, "seen");

    let mut orphan = wait_hook(&bo, "cli");
    bo.kill();
    until("it is away", || {
        ann.ok("ws_view_ledger", json!({"collabId": collab}))["ledger"]["members"][1]["presence"]
            == "away"
    });
    assert_eq!(ann.send(&collab, "anyone?")["delivery"]["targets"][0]["reason"], "seat-away");
    assert!(orphan.try_wait().unwrap().is_none(), "a hook that outlives its client gets nothing");
    orphan.kill().and_then(|()| orphan.wait()).unwrap();
}

#[test]
fn each_of_opencodes_sessions_is_one_of_ours() {
    let station = Station::new("one", json!({}));
    let client = Session::start(&station, station.command(), "opencode", "", "");
    let id = |session: &str| {
        client.ok("ws_status", json!({"_session": session}))["session"]["sessionCode"].take()
    };
    let before_any = client.status()["session"]["sessionCode"].take();
    let first = id("ses_a");
    let second = id("ses_b");
    assert_eq!((&first, id("ses_a"), first == second), (&before_any, first.clone(), false));
    drop(client);
    let resumed = Session::start(&station, station.command(), "opencode", "", "");
    assert_eq!(
        resumed.ok("ws_status", json!({"_session": "ses_b"}))["session"]["sessionCode"],
        second
    );
}

#[cfg(unix)]
#[test]
fn codex_is_rung_without_the_text_and_nothing_counts_as_delivered_until_it_reads() {
    let station = Station::new("one", json!({}));
    station.script("codex", r#"echo "$@" >>rings"#);
    let mut bridge = station.command();
    bridge.env("PATH", station.bin());
    let ann = station.claude("ann");
    let codex = Session::start(&station, bridge, "codex-mcp-client", "", "");
    let collab = gather(&ann, &[&codex]);
    let call = json!({"name": "ws_status", "arguments": {}, "_meta": {"threadId": "t-1"}});
    let call = codex.mcp().request("tools/call", &call).unwrap();
    assert_eq!(codex.mcp().end_call(call).unwrap()["session"]["wake"], "bell");

    for round in 1..=2 {
        let sent = ["private", "words"].map(|text| ann.send(&collab, text));
        until("the bell", || station.read("rings").lines().count() == round);
        assert!(sent.iter().all(|sent| sent["delivery"]["state"] == "queued"));
        codex.inbox();
        ann.await_stage(&sent[1], "seen");
    }
    let rings = station.read("rings");
    assert!(
        rings.starts_with("queue --thread=t-1")
            && rings.lines().count() == 2
            && !rings.contains("private"),
        "{rings}"
    );
}
