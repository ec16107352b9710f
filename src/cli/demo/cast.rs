//! The demo's stations and sessions.

use std::{
    fs,
    net::UdpSocket,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::client::{McpClient, PushSocket, feed, isolated};

const PATIENCE: Duration = Duration::from_secs(20);

/// A station on loopback, in a home folder of its own. Dropping it leaves nothing behind.
pub struct Station {
    home: TempDir,
    pub port: u16,
    /// A child of the demo, so that the demo can cut its power, and so that Ctrl-C reaches it.
    core: Option<std::process::Child>,
}

impl Station {
    /// `grace` is how long a closed session keeps its seats.
    pub fn build(name: &str, grace: &str) -> anyhow::Result<Self> {
        let home = TempDir::with_prefix("ws-demo-")?;
        let port = UdpSocket::bind("127.0.0.1:0")?.local_addr()?.port();
        let config = json!({
            "identityName": name, "listen": "127.0.0.1", "port": port, "linkPort": 0, "discovery": false,
            "sessionSeatGraceMs": grace,
        });
        fs::create_dir(home.path().join(".waystation"))?;
        fs::write(home.path().join(".waystation/config.json"), config.to_string())?;
        let mut station = Self { home, port, core: None };
        station.power_on()?;
        Ok(station)
    }

    fn command(&self) -> anyhow::Result<Command> {
        Ok(isolated(&std::env::current_exe()?, self.home.path()))
    }

    pub fn power_on(&mut self) -> anyhow::Result<()> {
        self.core = Some(self.command()?.args(["core", "run"]).stderr(Stdio::null()).spawn()?);
        until("the core is ready", || {
            let status = self.command()?.args(["core", "status", "--json"]).output()?;
            Ok(serde_json::from_slice::<Value>(&status.stdout)?["status"] == "ready")
        })
    }

    /// Starts its viewer, and answers with the address.
    pub fn view(&self) -> anyhow::Result<String> {
        self.run(&["view", "--no-open"])
    }

    /// What a command prints.
    pub fn run(&self, arguments: &[&str]) -> anyhow::Result<String> {
        let done = self.command()?.args(arguments).output()?;
        ensure!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
        Ok(String::from_utf8(done.stdout)?.trim().into())
    }

    /// Into its sessions' project folder.
    pub fn write(&self, name: &str, content: &str) -> std::io::Result<()> {
        fs::write(self.home.path().join(name), content)
    }

    /// Kills the core, with no chance to say goodbye.
    pub fn power_off(&mut self) {
        if let Some(mut core) = self.core.take() {
            let _ = core.kill();
            let _ = core.wait();
        }
    }

    pub fn open_session(&self, name: &str, id: &str) -> anyhow::Result<Session> {
        self.open(self.command()?, name, id)
    }

    pub fn open_new(&self, name: &str) -> anyhow::Result<Session> {
        self.open_session(name, &uuid::Uuid::new_v4().to_string())
    }

    pub fn open_as(&self, role: &str, name: &str) -> anyhow::Result<Session> {
        let mut bridge = self.command()?;
        bridge.env("WAYSTATION_ROLE", role);
        self.open(bridge, name, &uuid::Uuid::new_v4().to_string())
    }

    fn open(&self, mut bridge: Command, name: &str, id: &str) -> anyhow::Result<Session> {
        let socket = PushSocket::open(self.home.path())?;
        socket.offer_to(bridge.env("WAYSTATION_SESSION_NAME", name), id);
        Ok(Session {
            mcp: McpClient::start(bridge, "claude-code", &json!({}))?,
            socket,
            id: id.into(),
        })
    }
}

impl Drop for Station {
    fn drop(&mut self) {
        let _ = self.command().map(|mut viewer| viewer.args(["view", "--stop"]).output());
        self.power_off();
    }
}

pub struct Session {
    mcp: McpClient,
    socket: PushSocket,
    id: String,
}

impl Session {
    pub fn try_call(&mut self, tool: &str, arguments: &Value) -> anyhow::Result<Value> {
        self.mcp.call(tool, arguments).with_context(|| format!("calling {tool}"))
    }

    pub fn call(&mut self, tool: &str, arguments: &Value) -> anyhow::Result<Value> {
        let result = self.try_call(tool, arguments)?;
        ensure!(result["ok"] == true, "{tool} failed: {result}");
        Ok(result)
    }

    /// Makes a call that asks for consent, as with a user who agrees.
    pub fn consent(&mut self, tool: &str, mut arguments: Value) -> anyhow::Result<Value> {
        arguments["confirmToken"] = self.try_call(tool, &arguments)?["confirmToken"].take();
        self.call(tool, &arguments)
    }

    /// Runs the hook as its client would, and returns what that adds to the model's context.
    pub fn hook(&self, station: &Station, mut input: Value) -> anyhow::Result<String> {
        input["session_id"] = self.id.as_str().into();
        let output = feed(station.command()?.arg("hook"), input.to_string())?;
        let output: Value =
            serde_json::from_slice(&output.stdout).context("the hook said nothing")?;
        Ok(output["hookSpecificOutput"]["additionalContext"].as_str().unwrap_or_default().into())
    }

    /// This session as the target of an invitation.
    pub fn target(&mut self) -> anyhow::Result<Value> {
        let status = self.call("ws_status", &json!({}))?;
        Ok(
            json!({"instanceId": status["instanceId"], "targetSessionId": status["session"]["sessionCode"]}),
        )
    }

    /// Takes the invitation that is on its way.
    pub fn join(&mut self, collab: &Value) -> anyhow::Result<()> {
        self.woken_by("ws_approve_invite")?;
        let approve = json!({"collabId": collab, "approve": true});
        self.consent("ws_approve_invite", approve.clone())?;
        until("the seat", || Ok(self.call("ws_approve_invite", &approve)?["joined"] == true))
    }

    /// All that is pushed up to the push that holds `text`.
    pub fn woken_by(&self, text: &str) -> anyhow::Result<String> {
        let mut pushed = String::new();
        while !pushed.contains(text) {
            pushed += &self
                .socket
                .pushes
                .recv_timeout(PATIENCE)
                .with_context(|| format!("waiting for {text:?}"))?
                .0;
        }
        Ok(pushed)
    }
}

pub fn until(what: &str, mut holds: impl FnMut() -> anyhow::Result<bool>) -> anyhow::Result<()> {
    let began = Instant::now();
    while !holds()? {
        ensure!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}
