//! A temporary station, and the commands that its owner runs.

use std::{
    fmt, fs,
    net::UdpSocket,
    process::{Child, Command, Stdio},
    time::Duration,
};

use anyhow::ensure;
use serde_json::{Value, json};
use tempfile::TempDir;
use uuid::Uuid;

use super::{
    client::{PushSocket, isolated},
    printer::Printer,
    session::Session,
    wait::until,
};

/// A station on loopback, in a home folder of its own. Dropping it leaves nothing behind.
pub struct Station {
    pub name: &'static str,
    home: TempDir,
    /// The core is a child process, so that the demo can kill it and Ctrl-C reaches it.
    core: Option<Child>,
    out: Printer,
}

impl Station {
    /// `seat_grace` is how long a closed session keeps its seats.
    pub fn create(name: &'static str, seat_grace: Duration, out: Printer) -> anyhow::Result<Self> {
        let home = TempDir::with_prefix("ws-demo-")?;
        let port = UdpSocket::bind("127.0.0.1:0")?.local_addr()?.port();
        let config = json!({
            "identityName": name,
            "listen": "127.0.0.1",
            "port": port,
            "linkPort": 0,
            "discovery": false,
            "sessionSeatGraceMs": seat_grace.as_millis(),
        });
        fs::create_dir(home.path().join(".waystation"))?;
        fs::write(home.path().join(".waystation/config.json"), config.to_string())?;

        let mut station = Self { name, home, core: None, out };
        station.start()?;
        Ok(station)
    }

    /// The `waystation` command, as it runs on this station.
    pub fn command(&self) -> anyhow::Result<Command> {
        Ok(isolated(&std::env::current_exe()?, self.home.path()))
    }

    pub fn start(&mut self) -> anyhow::Result<()> {
        self.core = Some(self.command()?.args(["core", "run"]).stderr(Stdio::null()).spawn()?);
        until("the core is ready", || {
            let status = self.command()?.args(["core", "status", "--json"]).output()?;
            Ok(serde_json::from_slice::<Value>(&status.stdout)?["status"] == "ready")
        })
    }

    /// Kills the core, so that it can neither flush its store nor tell other stations.
    pub fn crash(&mut self) {
        if let Some(mut core) = self.core.take() {
            let _ = core.kill();
            let _ = core.wait();
        }
    }

    /// Starts the viewer if it is not running, and returns a new address for it.
    pub fn viewer_address(&self) -> anyhow::Result<String> {
        self.run(&["view", "--no-open"])
    }

    /// Runs a command, and returns what it prints.
    pub fn run(&self, arguments: &[&str]) -> anyhow::Result<String> {
        let output = self.command()?.args(arguments).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

        let printed = String::from_utf8(output.stdout)?;
        self.out.detail(&format!("{self} runs: waystation {}", arguments.join(" ")), &printed)?;
        Ok(printed.trim().into())
    }

    /// Writes a file into the project folder of this station's sessions.
    pub fn write_file(&self, name: &str, content: &str) -> std::io::Result<()> {
        fs::write(self.home.path().join(name), content)
    }

    pub fn open(&self, name: &'static str) -> anyhow::Result<Session> {
        self.resume(name, Uuid::new_v4())
    }

    /// Opens the session that has this id, as a client does when it resumes a conversation.
    pub fn resume(&self, name: &'static str, id: Uuid) -> anyhow::Result<Session> {
        self.open_with(self.command()?, name, id)
    }

    pub fn open_master(&self, name: &'static str) -> anyhow::Result<Session> {
        self.open_in_role("master", name)
    }

    pub fn open_worker(&self, name: &'static str) -> anyhow::Result<Session> {
        self.open_in_role("worker", name)
    }

    fn open_in_role(&self, role: &str, name: &'static str) -> anyhow::Result<Session> {
        let mut bridge = self.command()?;
        bridge.env("WAYSTATION_ROLE", role);
        self.open_with(bridge, name, Uuid::new_v4())
    }

    fn open_with(&self, bridge: Command, name: &'static str, id: Uuid) -> anyhow::Result<Session> {
        let socket = PushSocket::open(self.home.path())?;
        Session::start(bridge, socket, name, id, self.out)
    }
}

impl fmt::Display for Station {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl Drop for Station {
    fn drop(&mut self) {
        if let Ok(mut command) = self.command() {
            let _ = command.args(["view", "--stop"]).output();
        }
        self.crash();
    }
}
