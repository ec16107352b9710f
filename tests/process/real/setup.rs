//! The real Claude Code in a terminal, after `setup` alone.

use serde_json::json;

use super::{
    install::{as_user, fresh, install, sh},
    mock_api::script,
    terminal::Terminal,
};
use crate::support::{Station, outcome, plan::shell, until};

const PROMPT: &str = "❯";

#[test]
#[ignore = "needs tmux, and Claude Code named by CLAUDE_BIN"]
fn it_runs_our_hooks_status_line_and_commands_until_uninstall() {
    let station = Station::new("desk", json!({}));
    let api = fresh(&station);
    let mine = "\u{feff}{\r\n  \"permissions\": {\"deny\": [\"WebFetch\"]}\r\n}";
    station.write(".claude/settings.json", mine);
    sh(&station, &api, "waystation setup");
    assert!(sh(&station, &api, "claude mcp list").contains("Connected"));

    let person = Terminal::open("person", &station, &api, "claude --name person");
    person.shows(PROMPT);
    let create = script("ws_create_collab", &json!({"name": "release", "topic": "ship it"}));
    until("its bridge", || {
        station.operate(&["doctor"]).1.contains("mail wakes session \"person\"")
    });
    person.enter(&format!("/ws-collab mark-argument\n{create}\nthanks"));
    until("the command is expanded", || {
        api.times_read("Start a waystation collab. My arguments: mark-argument") > 0
    });
    assert!(api.times_read("Working memory") > 0, "the start-up hook has run");
    person.shows("release (manager, 1 seat, 0 messages)");
    assert!(sh(&station, &api, "waystation doctor").contains("Claude Code is set up"));

    drop(person);
    until("it has gone", || !station.operate(&["doctor"]).1.contains("person"));
    sh(&station, &api, "waystation uninstall");
    assert_eq!(station.read(".claude/settings.json"), mine);
    assert!(
        !station.read(".claude.json").contains("\"waystation\":")
            && !station.home().join(".claude/commands").exists()
    );
    assert!(!sh(&station, &api, "claude mcp list").contains("waystation"));
}

#[test]
#[ignore = "needs tmux, and Claude Code named by CLAUDE_BIN"]
fn a_claude_code_with_no_socket_is_woken_by_a_hook_again_and_again() {
    let station = Station::new("desk", json!({"inviteConfirmation": false}));
    let api = install(&station);
    let ann = station.claude("ann");
    // This switches its socket off.
    let person =
        Terminal::open("person", &station, &api, "CLAUDE_CODE_HARBOR_KITE=0 claude --name person");
    person.shows(PROMPT);
    until("its hook waits", || {
        station.operate(&["doctor"]).1.contains("mail wakes session \"person\"")
    });
    let target = json!({"instanceId": ann.status()["instanceId"], "targetSessionId": "person"});
    let collab = ann.ok(
        "ws_create_collab",
        json!({"name": "release", "topic": "ship it", "targets": [target]}),
    )["collabId"]
        .take();
    for round in ["first", "second"] {
        let answer = script(
            "ws_send_message",
            &json!({"collabId": collab, "text": format!("{round} pong")}),
        );
        ann.send(&collab, &format!("mark-{round}\n{answer}"));
        ann.pushed(&format!("{round} pong"));
        assert_eq!(api.times_read(&format!("mark-{round}")), 1);
    }
    assert_eq!(api.times_read("<cross-session-message"), 0, "it came by no socket");
}

#[test]
#[ignore = "needs Claude Code named by CLAUDE_BIN"]
fn a_master_under_cc_connect_can_merge_with_nobody_to_ask() {
    let station = Station::new("desk", json!({}));
    let api = install(&station);
    station.write(
        ".cc-connect/config.toml",
        "[[projects]]\nname = 'p'\n[projects.agent]\ntype = 'claudecode'\n",
    );
    sh(&station, &api, "waystation setup cc-connect --yes");
    let config: toml_edit::DocumentMut = station.read(".cc-connect/config.toml").parse().unwrap();
    let allowed = config["projects"][0]["agent"]["options"]["allowed_tools"].as_array().unwrap();
    let allowed: Vec<_> = allowed.iter().filter_map(|tool| tool.as_str()).collect();
    shell(
        station.home(),
        "git init -qb main; git commit -qm one --allow-empty; git switch -qc work; touch a; git add a; git commit -qm two; git switch -q main",
    );
    station.write("Makefile", "test:\n\ttouch tested\n");

    for command in ["git merge work", "make test", "touch other"] {
        let prompt = format!("Go on.\nCALL Bash {}", json!({"command": command}));
        let options =
            ["-p", &prompt, "--permission-mode", "dontAsk", "--allowedTools", &allowed.join(",")];
        assert_eq!(outcome(as_user("claude", &station, &api).args(options)).0, 0);
    }
    assert_eq!(
        ["a", "tested", "other"].map(|file| station.home().join(file).exists()),
        [true, true, false]
    );
}
