//! What `packaging/build.mjs` makes, and the Claude Code plugin.

use std::{fs, os::unix::fs::symlink};

use serde_json::{Value, json};

use super::{
    install::{KEY, fresh, sh},
    mock_api::MockApi,
    terminal::Terminal,
    tool,
};
use crate::{
    operate::ODD,
    support::{BINARY, Station, plan::Plan, until},
};

const SOURCE: &str = env!("CARGO_MANIFEST_DIR");
const PLUGINS_TOOLS: &str = "mcp__plugin_waystation_waystation__";

/// Builds the packages into `~/dist`, in a home that has Claude Code and npm, and no waystation.
fn with_packages(station: &Station) -> MockApi {
    let api = fresh(station);
    fs::remove_dir_all(station.home().join(ODD)).unwrap();
    let node = tool("NODE_BIN");
    for program in ["node", "npm", "npx"] {
        symlink(node.with_file_name(program), station.bin().join(program)).unwrap();
    }
    // Packing takes as long as the program is large.
    let folder = format!("programs/waystation-{}-unknown-linux-musl", std::env::consts::ARCH);
    sh(station, &api, &format!("mkdir -p {folder} && strip -o {folder}/waystation '{BINARY}'"));
    sh(
        station,
        &api,
        &format!(
            "node '{SOURCE}/packaging/build.mjs' example/waystation programs dist && rm -r programs"
        ),
    );
    api
}

#[test]
#[ignore = "needs npm beside NODE_BIN, and Claude Code named by CLAUDE_BIN"]
fn the_npm_packages_and_the_released_plugin_work_with_no_cargo() {
    let station = Station::new("desk", json!({}));
    let api = with_packages(&station);
    let run = |line: &str| sh(&station, &api, line);
    let server = station.json("dist/server.json");
    let manifest: Value =
        serde_json::from_str(&run("tar xzOf dist/waystation-[0-9]*.tgz package/package.json"))
            .unwrap();
    assert_eq!(
        (&server["name"], &server["packages"][0]["version"]),
        (&manifest["mcpName"], &manifest["version"])
    );

    run(
        "tar xzf dist/waystation-plugin.tar.gz && claude plugin marketplace add ./waystation-plugin && claude plugin install waystation",
    );
    assert!(run("! command -v waystation && claude mcp list").contains("Connected"));
    run("claude plugin uninstall waystation");

    run("! command -v cargo && npm install --offline --no-audit --prefix app ./dist/*.tgz");
    run("cd app && npx waystation setup && npx waystation doctor && npx waystation demo");
    run("rm -r app");
    assert!(station.read(".claude/settings.json").contains(".local/bin/waystation hook"));
    assert!(run("claude mcp list").contains("Connected"));
    run(".local/bin/waystation uninstall");
    assert!(!station.home().join(".local/bin/waystation").exists());
}

fn install_plugin(station: &Station, api: &MockApi) {
    let lines = format!(
        "claude plugin validate '{SOURCE}' && claude plugin validate '{SOURCE}/plugin' && claude plugin marketplace add '{SOURCE}' && claude plugin install waystation"
    );
    sh(station, api, &lines);
}

#[test]
#[ignore = "needs tmux, and Claude Code named by CLAUDE_BIN"]
fn as_a_plugin_it_has_tools_hooks_commands_and_workers() {
    let station = Station::new("desk", json!({}));
    let api = fresh(&station);
    install_plugin(&station, &api);
    let path = format!("{0}/bin:{0}/{ODD}:/usr/bin:/bin", station.home().display());
    let env = json!({
        "PATH": path, "ANTHROPIC_BASE_URL": api.url, "ANTHROPIC_API_KEY": KEY, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": 1,
        "CLAUDE_CODE_TMPDIR": station.home(), "XDG_RUNTIME_DIR": station.home(),
    });
    station.configure("dispatch", json!({"launchers": {"claude": {"env": env}}}));

    let plan = Plan::new(&station, json!({}));
    plan.boss.ok("ws_dispatch_spawn", json!({"name": "w"}));
    let result = json!({"collabId": plan.created["collabId"], "type": "result", "taskId": "A", "text": "done"});
    let mut task = plan.message("task", "A", json!({}));
    task["text"] = format!("Do this:\nCALL {PLUGINS_TOOLS}ws_send_message {result}").into();
    plan.boss.ok("ws_send_message", task);
    plan.reaches("A", "done");
    plan.boss.ok("ws_dispatch_release", json!({"sessionId": "w"}));

    // Set-up adds only what a plugin cannot bring.
    sh(&station, &api, "waystation setup");
    let settings = station.json(".claude/settings.json");
    assert!(
        settings["hooks"].is_null() && station.json(".claude.json")["mcpServers"].is_null(),
        "{settings}"
    );
    assert!(sh(&station, &api, "waystation doctor").contains("has the plugin"));

    let person = Terminal::open("person", &station, &api, "claude --name person");
    until("its bridge", || {
        station.operate(&["doctor"]).1.contains("mail wakes session \"person\"")
    });
    let ann = station.claude("ann");
    let answer = json!({"to": "ann", "text": "pong"});
    let sent =
        ann.write_to("person", &format!("mark-ping\nCALL {PLUGINS_TOOLS}ws_send_message {answer}"));
    ann.pushed("\npong\n");
    ann.await_stage(&sent, "seen");
    person.enter("/waystation:ws-purge please");
    until("the command names the plugin's script", || api.times_read("/run\" purge-data") == 1);
    assert_eq!(api.times_read("CLAUDE_PLUGIN_ROOT"), 0);
}

#[test]
#[ignore = "needs Claude Code named by CLAUDE_BIN"]
fn a_plugin_that_comes_after_setup_adds_no_tool_and_no_hook() {
    let station = Station::new("desk", json!({}));
    let api = fresh(&station);
    sh(&station, &api, "waystation setup && waystation memory add --kind rule mark-rule");
    install_plugin(&station, &api);
    sh(&station, &api, "claude -p hello </dev/null");
    let turn = api.turns().remove(0).to_string();
    assert!(turn.contains("mcp__waystation__ws_send_message") && !turn.contains(PLUGINS_TOOLS));
    assert_eq!(turn.matches("mark-rule").count(), 1);
    assert!(sh(&station, &api, "waystation doctor").contains("claude plugin uninstall"));
}
