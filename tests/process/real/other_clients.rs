//! The real Codex, opencode and Gemini CLI, after `setup`, each beside the real Claude Code.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use super::{
    claude::Claude,
    install::{KEY, as_user, fresh, sh},
    mock_api::MockApi,
    terminal::Terminal,
    tool,
};
use crate::support::{Station, items, switch::Switch, text, until};

/// Claude Code, and the API of another client that has been set up beside it.
fn beside_claude(
    station: &Station,
    client: &str,
    config: impl Fn(&str) -> (&'static str, String),
) -> (Claude, MockApi) {
    let claude = Claude::start(station);
    let api = MockApi::start();
    symlink(tool(&format!("{}_BIN", client.to_uppercase())), station.bin().join(client)).unwrap();
    let (path, text) = config(&api.url);
    station.write(path, text);
    sh(station, &api, "waystation setup");
    (claude, api)
}

/// Claude Code's message wakes the session called `name`, which answers with `send_tool`.
fn exchange(claude: &mut Claude, api: &MockApi, name: &str, send_tool: &str) -> Value {
    let target = json!({"instanceId": claude.call("ws_status", json!({}))["instanceId"], "targetSessionId": name});
    let collab = claude.call(
        "ws_create_collab",
        json!({"name": "release", "topic": "ship it", "targets": [target]}),
    )["collabId"]
        .take();
    let answer =
        json!({"collabId": collab, "text": "ECHO"}).to_string().replace("ECHO", "\\u0070ong");
    let sent = claude.call(
        "ws_send_message",
        json!({"collabId": collab, "text": format!("mark-ping\nCALL {send_tool} {answer}")}),
    );
    until("it is woken, and reads the message", || api.times_read("mark-ping") == 1);
    until("its answer wakes Claude Code", || claude.api.times_read("\npong\n") == 1);
    claude.call("ws_delivery_status", json!({"msgId": sent["msgId"]}))["rows"][0]["stage"].take()
}

fn station() -> Station {
    Station::new("desk", json!({"inviteConfirmation": false}))
}

/// Codex with its default model and its daemon.
fn beside_codex(station: &Station) -> (Claude, MockApi) {
    beside_claude(station, "codex", |url| codex_config(station, url))
}

fn codex_config(station: &Station, url: &str) -> (&'static str, String) {
    let config = format!(
        "model_provider = \"mock\"\ncheck_for_update_on_startup = false\n\
         [model_providers.mock]\nname = \"mock\"\nbase_url = \"{url}/v1\"\nenv_key = \"ANTHROPIC_API_KEY\"\n\
         [projects.{}]\ntrust_level = \"trusted\"\n",
        json!(station.home())
    );
    (".codex/config.toml", config)
}

/// Stops Codex's daemon, which would outlive the test.
struct Daemon<'a>(&'a Station, &'a MockApi);

impl Drop for Daemon<'_> {
    fn drop(&mut self) {
        let _ = as_user("codex", self.0, self.1).args(["app-server", "daemon", "stop"]).output();
    }
}

#[test]
#[ignore = "needs tmux, and the clients named by CLAUDE_BIN and CODEX_BIN"]
fn a_codex_workers_subagent_is_no_second_worker_and_marks_nothing() {
    let station = station();
    let (_claude, api) = beside_codex(&station);
    let role = "\n[mcp_servers.waystation.env]\nWAYSTATION_ROLE = \"worker\"\n";
    station.write(".codex/config.toml", station.read(".codex/config.toml") + role);
    let boss = station.master("boss");
    let create = json!({"mode": "dispatch", "name": "crew", "autoClaim": true});
    let group = boss.ok("ws_create_collab", create)["collabId"].take();
    let _daemon = Daemon(&station, &api);
    let codex = Terminal::open("codex", &station, &api, "codex");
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
    let (mut claude, api) = beside_codex(&station);
    let _daemon = Daemon(&station, &api);
    let codex = Terminal::open("codex", &station, &api, "codex 'CALL ws_status {}'");
    until("its first call", || api.times_read("\"wake\":\"bell\"") == 1);
    assert_eq!(exchange(&mut claude, &api, "codex-mcp-client", "ws_send_message"), "seen");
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
    let api = fresh(&desk);
    symlink(tool("CODEX_BIN"), desk.bin().join("codex")).unwrap();
    let (path, config) = codex_config(&desk, &api.url);
    desk.write(path, config);
    sh(&desk, &api, "waystation setup");
    let offer: Value =
        serde_json::from_str(&sh(&laptop, &claude.api, "waystation pair --json")).unwrap();
    sh(&desk, &api, &format!("waystation pair {}", text(&offer["code"])));

    let _daemon = Daemon(&desk, &api);
    let _codex = Terminal::open("codex", &desk, &api, "codex 'CALL ws_status {}'");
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
    let (mut claude, api) = beside_codex(&station);
    let _daemon = Daemon(&station, &api);
    // No argument shows it, so only the calls' own metadata can.
    let settings = "sandbox_mode = \"danger-full-access\"\napproval_policy = \"never\"\n";
    station.write(".codex/config.toml", settings.to_owned() + &station.read(".codex/config.toml"));
    let _codex = Terminal::open("codex", &station, &api, "codex 'CALL ws_status {}'");
    until("its first call", || api.times_read("\"wake\":\"bell\"") == 1);
    let sent =
        claude.call("ws_send_message", json!({"to": "codex-mcp-client", "text": "mark-held"}));
    assert_eq!(sent["delivery"]["targets"][0]["reason"], "awaits-consent", "{sent}");
    until("it is told", || api.times_read("sender-held") > 0);
    assert_eq!(api.times_read("mark-held"), 0);
}

#[test]
#[ignore = "needs tmux, and the clients named by CLAUDE_BIN and OPENCODE_BIN"]
fn opencode_is_woken_by_claude_code_and_answers() {
    let station = station();
    let (mut claude, api) = beside_claude(&station, "opencode", |url| {
        let options = json!({"baseURL": format!("{url}/v1"), "apiKey": KEY});
        let config = json!({"model": "anthropic/claude-sonnet-4-5", "provider": {"anthropic": {"options": options}}});
        (".config/opencode/opencode.json", config.to_string())
    });
    let offline =
        "npm_config_offline=true OPENCODE_DISABLE_MODELS_FETCH=1 OPENCODE_DISABLE_AUTOUPDATE=1";
    let _opencode = Terminal::open(
        "opencode",
        &station,
        &api,
        &format!("{offline} opencode --prompt 'CALL waystation_ws_status {{}}'"),
    );
    until("its first call", || api.times_read("\"wake\":\"push\"") == 1);
    assert_eq!(exchange(&mut claude, &api, "opencode", "waystation_ws_send_message"), "pushed");
}

#[test]
#[ignore = "needs node, and the clients named by CLAUDE_BIN, GEMINI_BIN and NODE_BIN"]
fn gemini_cli_calls_our_tools_and_has_only_the_inbox() {
    let station = station();
    symlink(tool("NODE_BIN"), station.bin().join("node")).unwrap();
    let (_claude, api) = beside_claude(&station, "gemini", |_| {
        let config = json!({
            "security": {"auth": {"selectedType": "gemini-api-key"}}, "model": {"name": "gemini-2.5-flash"},
            "privacy": {"usageStatisticsEnabled": false}, "general": {"enableAutoUpdate": false},
        });
        (".gemini/settings.json", config.to_string())
    });
    let offline = format!(
        "GEMINI_API_KEY={KEY} GOOGLE_GEMINI_BASE_URL={} GEMINI_CLI_TRUST_WORKSPACE=true",
        api.url
    );
    sh(&station, &api, &format!("{offline} gemini --yolo -p 'CALL mcp_waystation_ws_status {{}}'"));
    assert_eq!(api.times_read("\"wake\":\"inbox\""), 1);
}
