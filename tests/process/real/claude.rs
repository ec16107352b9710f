//! The real Claude Code, set up as the README says, against a mock API.

use std::{
    io::Write,
    process::{Child, Command, Stdio},
};

use serde_json::{Value, json};

use super::mock_api::MockApi;
use crate::support::{Station, client::isolated, eventually, text, until};

/// A lasting headless client.
struct Claude {
    process: Child,
    api: MockApi,
}

fn script(tool: &str, arguments: &Value) -> String {
    format!("CALL mcp__waystation__{tool} {arguments}")
}

fn client(station: &Station, api: &MockApi) -> Command {
    let program =
        std::env::var_os("CLAUDE_BIN").expect("CLAUDE_BIN names a Claude Code that is for tests");
    let mut command = isolated(program.as_ref(), station.home());
    let ours = std::path::Path::new(env!("CARGO_BIN_EXE_waystation")).parent().unwrap();
    command.env("PATH", format!("{}:/usr/bin:/bin", ours.display()));
    command.envs(
        ["TMPDIR", "XDG_RUNTIME_DIR", "CLAUDE_CODE_TMPDIR"].map(|name| (name, station.home())),
    );
    command.env("ANTHROPIC_API_KEY", "dummy").env("ANTHROPIC_BASE_URL", &api.url);
    command.env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    command
}

impl Claude {
    fn install(station: &Station) -> Self {
        let (api, readme) = (MockApi::start(), include_str!("../../../README.md"));
        let add = readme.lines().find_map(|line| line.strip_prefix("claude mcp add ")).unwrap();
        assert!(
            client(station, &api)
                .args(["mcp", "add"])
                .args(add.split(' '))
                .status()
                .unwrap()
                .success()
        );
        let hooks =
            readme.split("```json").nth(1).and_then(|block| block.split("```").next()).unwrap();
        station.write(".claude/settings.json", hooks);
        let listed = client(station, &api).args(["mcp", "list"]).output().unwrap();
        assert!(String::from_utf8_lossy(&listed.stdout).contains("Connected"), "{listed:?}");
        assert!(!station.has_core(), "listing the servers starts no core");

        let mut headless = client(station, &api);
        headless.args([
            "-p",
            "--verbose",
            "--input-format",
            "stream-json",
            "--output-format",
            "stream-json",
        ]);
        headless.args([
            "--permission-mode",
            "default",
            "--allowedTools",
            "mcp__waystation",
            "Bash",
        ]);
        Self { process: headless.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap(), api }
    }

    fn say(&mut self, prompt: &str) {
        let line = json!({"type": "user", "message": {"role": "user", "content": prompt}});
        writeln!(self.process.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    /// Has the model call a tool, and returns the result as the model read it.
    fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let turns = self.api.inputs().len();
        self.say(&script(tool, &arguments));
        eventually(tool, || {
            let input = self
                .api
                .inputs()
                .into_iter()
                .skip(turns)
                .find(|input| input.contains("{\"ok\":"))?;
            serde_json::Deserializer::from_str(&input[input.find("{\"ok\":")?..])
                .into_iter()
                .next()?
                .ok()
        })
    }

    fn times_read(&self, wanted: &str) -> usize {
        self.api.inputs().concat().matches(wanted).count()
    }
}

impl Drop for Claude {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
#[ignore = "needs Claude Code, named by CLAUDE_BIN"]
fn claude_code_is_invited_woken_and_answers() {
    let (ann, desk) =
        (Station::new("laptop", json!({})).claude("ann"), Station::new("desk", json!({})));
    let mut claude = Claude::install(&desk);
    let status = claude.call("ws_status", json!({}));
    assert_eq!(status["session"]["wake"], "push");
    let target =
        json!({"instanceId": status["instanceId"], "address": "127.0.0.1", "port": desk.port});
    let create = json!({"name": "release", "topic": "ship it", "targets": [target]});
    let collab = ann.ok("ws_create_collab", create)["collabId"].take();
    until("the invitation wakes it", || claude.times_read(text(&collab)) > 0);
    let mut approve = json!({"collabId": collab, "approve": true});
    approve["confirmToken"] =
        claude.call("ws_approve_invite", approve.clone())["confirmToken"].take();
    claude.call("ws_approve_invite", approve);
    until("the seat", || ann.entry(&collab)["memberCount"] == 2);

    let answer =
        script("ws_send_message", &json!({"collabId": collab, "text": "pong from Claude"}));
    let mut sent = vec![ann.send(&collab, &format!("mark-idle\n{answer}"))];
    ann.pushed("pong from Claude");

    claude.say(r#"CALL Bash {"command": "touch busy; while [ ! -e free ]; do sleep 0.1; done"}"#);
    until("it is busy", || desk.home().join("busy").exists());
    sent.extend((0..60).map(|n| ann.send(&collab, &format!("mark-busy-{n:02}"))));
    desk.write("free", "");
    sent.iter().for_each(|sent| ann.await_stage(sent, "seen"));
    until("the model has read the last", || claude.times_read("mark-busy-59") > 0);

    claude.say("/clear");
    assert_eq!(
        claude.call("ws_status", json!({}))["session"]["sessionCode"],
        status["session"]["sessionCode"]
    );
    desk.kill_core();
    ann.await_stage(&ann.send(&collab, "mark-cleared"), "seen");
    until("the model has read it", || claude.times_read("mark-cleared") > 0);
    assert_eq!(claude.times_read("mark-"), 62, "each message is put before the model once");

    drop(claude);
    let member =
        || ann.ok("ws_view_ledger", json!({"collabId": collab}))["ledger"]["members"][1].take();
    until("the bridge has gone with its client", || member()["presence"] == "away");
}
