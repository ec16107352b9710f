//! What is particular to the real Codex, with its default model and its daemon, beside the real Claude Code.

use serde_json::{Value, json};

use super::equipment::{Client, Installed};
use crate::{
    real::{claude::Claude, install::sh, mock_api::MockApi},
    support::{Station, items, switch::Switch, text, until},
};

/// Claude Code's message wakes Codex, which answers.
fn exchange(claude: &mut Claude, api: &MockApi) -> Value {
    let hosts = claude.call("ws_list_hosts", json!({}));
    let is_codex =
        |session: &&Value| session["name"] == Client::Codex.name() && session["presence"] != "away";
    let code = &items(&hosts["self"]["sessions"]).iter().find(is_codex).unwrap()["sessionCode"];
    let target = json!({"instanceId": claude.call("ws_status", json!({}))["instanceId"], "targetSessionId": code});
    let collab = claude.call(
        "ws_create_collab",
        json!({"name": "release", "topic": "ship it", "targets": [target]}),
    )["collabId"]
        .take();
    let answer =
        json!({"collabId": collab, "text": "ECHO"}).to_string().replace("ECHO", "\\u0070ong");
    let sent = claude.call(
        "ws_send_message",
        json!({"collabId": collab, "text": format!("mark-ping\nCALL ws_send_message {answer}")}),
    );
    until("it is woken, and reads the message", || api.times_read("mark-ping") == 1);
    until("its answer wakes Claude Code", || claude.api.times_read("\npong\n") == 1);
    claude.call("ws_delivery_status", json!({"msgId": sent["msgId"]}))["rows"][0]["stage"].take()
}

fn station() -> Station {
    Station::new("desk", json!({"inviteConfirmation": false}))
}

fn beside_codex(station: &Station) -> (Claude, Installed) {
    let installed = Installed::new(Client::Codex, station);
    installed.sh("waystation setup");
    (Claude::run(station, MockApi::start(), &[]), installed)
}

#[test]
#[ignore = "needs tmux, and the clients named by CLAUDE_BIN and CODEX_BIN"]
fn a_codex_workers_subagent_is_no_second_worker_and_marks_nothing() {
    let station = station();
    let (_claude, installed) = beside_codex(&station);
    let api = &installed.api;
    let role = "\n[mcp_servers.waystation.env]\nWAYSTATION_ROLE = \"worker\"\n";
    station.write(".codex/config.toml", station.read(".codex/config.toml") + role);
    let boss = station.master("boss");
    let create = json!({"mode": "dispatch", "name": "crew", "autoClaim": true});
    let group = boss.ok("ws_create_collab", create)["collabId"].take();
    let codex = installed.terminal("codex", "codex");
    let workers = || items(&boss.status()["dispatch"]["slaves"]).len();
    until("it is bound", || workers() == 1);
    // Muted, it is not woken to read the message itself.
    codex.enter(&format!("CALL ws_set_mute {}", json!({"collabId": group, "muted": true})));
    until("it is woken for its rules", || api.times_read("dispatch-bound") > 0);
    let sent = boss
        .ok("ws_send_message", json!({"collabId": group, "type": "reply", "text": "mark-parent"}));

    let task = json!({"task_name": "reader", "fork_turns": "none", "message": "\nCALL ws_check_inbox {}\n"});
    codex.enter(&format!("CALL collaboration.spawn_agent {task}"));
    until("the subagent has read it", || api.times_read("mark-parent") > 0);
    assert_eq!(boss.delivery(&sent)["stage"], "at-station");
    assert_eq!(workers(), 1);
}

#[test]
#[ignore = "needs tmux, and the clients named by CLAUDE_BIN and CODEX_BIN"]
fn codex_is_woken_by_claude_code_and_answers_but_not_in_a_thread_that_was_cleared() {
    let station = station();
    let (mut claude, installed) = beside_codex(&station);
    let api = &installed.api;
    let codex = installed.terminal("codex", "codex 'CALL ws_status {}'");
    until("its first call", || api.times_read("\"wake\":\"bell\"") == 1);
    assert_eq!(exchange(&mut claude, api), "seen");
    let collab = claude.call("ws_list_collabs", json!({}))["collabs"][0]["collabId"].take();
    let long = format!("{0}mark-middle {0}mark-end", "word ".repeat(1_500));
    claude.call("ws_send_message", json!({"collabId": collab, "text": long}));
    until("it reads a long message", || api.times_read("mark-end") == 1);
    assert_eq!(api.times_read("mark-middle"), 1, "Codex has cut it");

    until("its turn has ended", || !codex.screen().contains("esc to interrupt"));
    codex.enter("/clear");
    until("the old thread is closed", || {
        let ledger = claude.call("ws_view_ledger", json!({"collabId": collab}));
        ledger["ledger"]["members"][1]["presence"] == "away"
    });
    let sent = claude.call("ws_send_message", json!({"collabId": collab, "text": "mark-cleared"}));
    assert_eq!(sent["delivery"]["targets"][0]["reason"], "seat-away");
    assert_eq!(api.times_read("mark-cleared"), 0);
}

#[test]
#[ignore = "needs root, tmux, and the clients named by CLAUDE_BIN and CODEX_BIN"]
fn claude_code_asks_codex_on_a_paired_machine_after_nothing_but_setup_and_pair() {
    let mut switch = Switch::new();
    let [laptop, desk] = [1, 2].map(|number| switch.plug_in(number));
    let mut claude = Claude::start(&laptop);
    let installed = Installed::new(Client::Codex, &desk);
    let api = &installed.api;
    let offer: Value =
        serde_json::from_str(&sh(&laptop, &claude.api, "waystation pair --json")).unwrap();
    installed.sh(&format!("waystation pair {}", text(&offer["code"])));

    let _codex = installed.terminal("codex", "codex 'CALL ws_status {}'");
    until("its first call", || api.times_read("\"wake\":\"bell\"") == 1);
    let asker = claude.call("ws_status", json!({}))["session"]["sessionCode"].take();
    let answer = json!({"to": asker, "text": "8080"});
    let question = format!("Which port?\nCALL ws_send_message {answer}");
    let result = claude.call(
        "ws_send_message",
        json!({"to": "codex-mcp-client", "text": question, "waitMs": 50_000}),
    );
    assert_eq!(result["reply"]["text"], "8080", "{result}");
}

#[test]
#[ignore = "needs tmux, and the clients named by CLAUDE_BIN and CODEX_BIN"]
fn direct_mail_waits_for_consent_in_a_codex_that_bypasses_its_approvals() {
    let station = station();
    let (mut claude, installed) = beside_codex(&station);
    let api = &installed.api;
    // No argument shows it, and its model makes no call.
    let settings = "sandbox_mode = \"danger-full-access\"\napproval_policy = \"never\"\n";
    station.write(".codex/config.toml", settings.to_owned() + &station.read(".codex/config.toml"));
    let _codex = installed.terminal("codex", "codex mark-hello");
    until("its first turn", || api.times_read("mark-hello") == 1);
    let sent =
        claude.call("ws_send_message", json!({"to": "codex-mcp-client", "text": "mark-held"}));
    assert_eq!(sent["delivery"]["targets"][0]["reason"], "awaits-consent", "{sent}");
    until("it is told", || api.times_read("sender-held") > 0);
    assert_eq!(api.times_read("mark-held"), 0);
}
