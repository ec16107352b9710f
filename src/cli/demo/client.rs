//! A scripted AI client: MCP on a child's stdio, and a stand-in for Claude Code's messaging socket.
//!
//! It sees the product from outside, as JSON. The tests and the benchmark use it too.

use std::{
    io::{self, BufRead, BufReader, Write},
    path::{Path, PathBuf},
    process::{Child, Command, Output, Stdio},
    sync::mpsc::{self, Receiver},
    thread,
    time::{Duration, Instant},
};

use interprocess::local_socket::{GenericFilePath, ListenerOptions, prelude::*};
use serde_json::{Value, json};

const REPLY_LIMIT: Duration = Duration::from_secs(40);

/// A command that has none of the caller's environment, and `home` as its home folder.
pub fn isolated(program: &Path, home: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear();
    for name in ["PATH", "SystemRoot"] {
        if let Some(value) = std::env::var_os(name) {
            command.env(name, value);
        }
    }
    command.env("HOME", home).env("USERPROFILE", home).current_dir(home);
    command
}

/// Runs `command` with `input` on its stdin, which it need not read.
pub fn feed(command: &mut Command, input: impl AsRef<[u8]>) -> io::Result<Output> {
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    if let Some(mut stdin) = child.stdin.take() {
        let _ = stdin.write_all(input.as_ref());
    }
    child.wait_with_output()
}

/// The server is killed when this is dropped.
pub struct McpClient {
    pub server: Child,
    replies: Receiver<Value>,
    last_id: u64,
}

impl McpClient {
    /// Starts `server` and shakes hands as the client `name`.
    pub fn start(mut server: Command, name: &str, capabilities: &Value) -> io::Result<Self> {
        let mut server = server.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let stdout = server.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let (sender, replies) = mpsc::channel();
        thread::spawn(move || {
            for line in BufReader::new(stdout).lines().map_while(Result::ok) {
                let Ok(reply) = serde_json::from_str(&line) else { continue };
                if sender.send(reply).is_err() {
                    break;
                }
            }
        });

        let mut client = Self { server, replies, last_id: 0 };
        let hello = json!({
            "protocolVersion": "2025-11-25",
            "capabilities": capabilities,
            "clientInfo": {"name": name, "version": "0"},
        });
        let id = client.request("initialize", &hello)?;
        client.reply(id)?;
        client.write(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}))?;
        Ok(client)
    }

    pub fn write(&mut self, message: &Value) -> io::Result<()> {
        let stdin = self.server.stdin.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        stdin.write_all(format!("{message}\n").as_bytes())
    }

    /// Sends a request, and returns its id.
    pub fn request(&mut self, method: &str, params: &Value) -> io::Result<u64> {
        self.last_id += 1;
        self.write(
            &json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}),
        )?;
        Ok(self.last_id)
    }

    /// The server's next message.
    pub fn receive(&mut self) -> io::Result<Value> {
        self.replies.recv_timeout(REPLY_LIMIT).map_err(io::Error::other)
    }

    /// The result of request `id`. Replies to other requests are discarded.
    pub fn reply(&mut self, id: u64) -> io::Result<Value> {
        loop {
            let mut reply = self.receive()?;
            if reply["id"] == id {
                let result = reply.get_mut("result").map(Value::take);
                return result.ok_or_else(|| io::Error::other(reply.to_string()));
            }
        }
    }

    pub fn begin_call(&mut self, tool: &str, arguments: &Value) -> io::Result<u64> {
        self.request("tools/call", &json!({"name": tool, "arguments": arguments}))
    }

    /// The JSON in the result of call `id`.
    pub fn end_call(&mut self, id: u64) -> io::Result<Value> {
        let result = self.reply(id)?;
        let text = result["content"][0]["text"].as_str().unwrap_or_default();
        Ok(serde_json::from_str(text)?)
    }

    pub fn call(&mut self, tool: &str, arguments: &Value) -> io::Result<Value> {
        let id = self.begin_call(tool, arguments)?;
        self.end_call(id)
    }
}

impl Drop for McpClient {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

/// Claude Code takes this many pushes in a burst.
const PUSH_BURST: f64 = 30.0;
/// After a burst, Claude Code takes one push in each such interval.
const PUSH_INTERVAL: Duration = Duration::from_secs(2);

/// Takes pushes as Claude Code does, and so drops those that exceed its rate limit.
pub struct PushSocket {
    pub path: PathBuf,
    /// Each push's text, and when it came.
    pub pushes: Receiver<(String, Instant)>,
}

impl PushSocket {
    pub fn open(folder: &Path) -> io::Result<Self> {
        let name = format!("{:08x}.sock", rand::random::<u32>());
        let path = if cfg!(windows) { Path::new(r"\\.\pipe\") } else { folder }.join(name);
        let listener = ListenerOptions::new()
            .name(path.clone().to_fs_name::<GenericFilePath>()?)
            .create_sync()?;

        let (sender, pushes) = mpsc::channel();
        thread::spawn(move || {
            let mut allowance = PUSH_BURST;
            let mut last = Instant::now();
            let connections = listener.incoming().map_while(Result::ok);
            let lines =
                connections.flat_map(|stream| BufReader::new(stream).lines().map_while(Result::ok));
            for line in lines {
                let frame: Value = serde_json::from_str(&line).unwrap_or_default();
                let Some(text) = frame["message"]["content"].as_str() else { continue };

                let earned = last.elapsed().div_duration_f64(PUSH_INTERVAL);
                allowance = (allowance + earned).min(PUSH_BURST);
                last = Instant::now();
                if allowance >= 1.0 {
                    allowance -= 1.0;
                    let _ = sender.send((text.to_owned(), last));
                }
            }
        });
        Ok(Self { path, pushes })
    }

    /// Gives `server` the variables that Claude Code would.
    pub fn offer_to(&self, server: &mut Command, session_id: &str) {
        server
            .env("CLAUDE_CODE_SESSION_ID", session_id)
            .env("CLAUDE_CODE_MESSAGING_SOCKET", &self.path)
            .env("CLAUDE_CODE_MESSAGING_TOKEN", "token");
    }
}
