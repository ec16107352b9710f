//! A master in a repository, with spawned workers whose part the test plays.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::{Value, json};

use super::{BINARY, Session, Station, eventually, items, text};

/// A client that only connects, and then passes on each line that is written to `~/NAME.calls`. What
/// is written to `~/NAME.says` is its own output.
const CLIENT: &str = r#"
    : > ~/"$1.calls"; : > ~/"$1.says"; echo "$$" >> ~/"$1.starts"
    tail -f ~/"$1.says" &
    { echo '{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"plain","version":"0"}}}'
      echo '{"jsonrpc":"2.0","method":"notifications/initialized"}'
      tail -f ~/"$1.calls"; } | "$0" > ~/"$1.results""#;

/// `fields` with the command of such a client.
pub fn played_launcher(mut fields: Value) -> Value {
    fields["command"] = json!(["sh", "-c", CLIENT, BINARY, "{name}"]);
    json!({"launchers": {"claude": fields}})
}

/// Runs a line of shell, which must succeed, and returns its output.
#[track_caller]
pub fn shell(folder: impl AsRef<Path>, line: &str) -> String {
    let mut shell = Command::new("sh");
    shell.args(["-ec", line]).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    for who in ["AUTHOR", "COMMITTER"] {
        shell
            .env(format!("GIT_{who}_NAME"), "test")
            .env(format!("GIT_{who}_EMAIL"), "test@example.com");
    }
    let done = shell.current_dir(folder).output().unwrap();
    assert!(done.status.success(), "{line}: {done:?}");
    String::from_utf8(done.stdout).unwrap().trim().into()
}

/// A master that works in the repository `name`, which is made if need be.
pub fn master_in(station: &Station, name: &str) -> (Session, PathBuf) {
    let folder = station.home().join(name);
    if !folder.exists() {
        fs::create_dir(&folder).unwrap();
        shell(
            &folder,
            "git init -qb main; printf '.env\\nbuild/\\n# %s\\n' $PWD > .gitignore; git add .; git commit -qm first",
        );
    }
    let mut bridge = station.command();
    bridge.current_dir(&folder).env("WAYSTATION_ROLE", "master");
    bridge.env("WAYSTATION_SESSION_NAME", format!("boss-{name}"));
    (Session::start(station, bridge, "plain", "boss", ""), folder)
}

pub struct Plan {
    pub boss: Session,
    pub repository: PathBuf,
    /// What `ws_create_collab` has returned.
    pub created: Value,
}

impl Plan {
    pub fn new(station: &Station, mut fields: Value) -> Self {
        let (boss, repository) = master_in(station, "app");
        fields["mode"] = "dispatch".into();
        fields["name"] = "plan".into();
        let created = boss.ok("ws_create_collab", fields);
        Self { boss, repository, created }
    }

    #[track_caller]
    pub fn spawn_on(&self, station: &Station, name: &str) -> PlayedWorker {
        let there = station.read(".waystation/instance-id");
        let spawn = json!({"name": name, "worktree": true, "station": there.trim()});
        let spawned = self.boss.ok("ws_dispatch_spawn", spawn);
        PlayedWorker {
            station: station.clone(),
            name: name.into(),
            group: self.created["collabId"].clone(),
            folder: text(&spawned["cwd"]).into(),
        }
    }

    #[track_caller]
    pub fn spawn(&self, name: &str) -> PlayedWorker {
        self.spawn_on(&self.boss.station, name)
    }

    pub fn message(&self, kind: &str, id: &str, mut fields: Value) -> Value {
        fields["collabId"] = self.created["collabId"].clone();
        fields["type"] = kind.into();
        fields["taskId"] = id.into();
        if kind == "task" {
            fields["text"] = format!("do {id}").into();
        }
        fields
    }

    #[track_caller]
    pub fn send(&self, kind: &str, id: &str, fields: Value) -> Value {
        self.boss.ok("ws_send_message", self.message(kind, id, fields))
    }

    pub fn task(&self, id: &str) -> Value {
        let ledger = self
            .boss
            .ok("ws_view_ledger", json!({"collabId": self.created["collabId"], "limit": 1}));
        items(&ledger["tasks"])
            .iter()
            .find(|task| task["taskId"] == id)
            .cloned()
            .unwrap_or_default()
    }

    /// Waits until the task has this status, and returns it.
    #[track_caller]
    pub fn reaches(&self, id: &str, status: &str) -> Value {
        eventually(&format!("{id} is {status}"), || {
            Some(self.task(id)).filter(|it| it["status"] == status)
        })
    }

    /// Waits for the master's first notice of this event, and returns its text.
    #[track_caller]
    pub fn told(&self, event: &str) -> String {
        text(&eventually(event, || self.boss.notices(event).into_iter().next())["text"]).into()
    }

    pub fn branch(&self) -> String {
        text(&self.boss.status()["dispatch"]["branch"]).into()
    }

    /// The files on the group's branch that the first commit lacks.
    pub fn landed(&self) -> String {
        let added =
            shell(&self.repository, &format!("git diff --name-only main...{}", self.branch()));
        added.replace('\n', " ")
    }
}

pub struct PlayedWorker {
    pub station: Station,
    pub name: String,
    group: Value,
    pub folder: PathBuf,
}

impl PlayedWorker {
    fn append(&self, extension: &str, line: &Value) {
        use std::io::Write;
        let path = self.station.home().join(format!("{}.{extension}", self.name));
        let mut file = fs::File::options().append(true).open(path).unwrap();
        file.write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    /// A client that is started again has lost the call, so it gets the call again.
    #[track_caller]
    pub fn call(&self, tool: &str, arguments: Value) -> Value {
        let params = json!({"name": tool, "arguments": arguments});
        let mut id = String::new();
        let mut called = None;
        eventually(tool, || {
            let client = Some(self.starts().len());
            if called != client {
                called = client;
                id = uuid::Uuid::new_v4().to_string();
                self.append(
                    "calls",
                    &json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}),
                );
            }
            let results = self.station.read(&format!("{}.results", self.name));
            let answer: Value =
                serde_json::from_str(results.lines().rfind(|line| line.contains(&id))?).ok()?;
            serde_json::from_str(text(&answer["result"]["content"][0]["text"])).ok()
        })
    }

    /// Prints a line, as its client would.
    pub fn says(&self, line: Value) {
        self.append("says", &line);
    }

    /// The process id of each of its clients, oldest first.
    pub fn starts(&self) -> Vec<u32> {
        self.station.read(&format!("{}.starts", self.name)).lines().flat_map(str::parse).collect()
    }

    /// Reads its mail up to the next task or returned task, and returns that entry.
    #[track_caller]
    pub fn next_work(&self) -> Value {
        eventually("a task", || {
            let page = self.call("ws_check_inbox", json!({"unread": true, "waitMs": 1_000}));
            items(&page["messages"]).iter().find(|entry| is_work(entry)).cloned()
        })
    }

    #[track_caller]
    pub fn report(&self, kind: &str, id: &str, said: &str) -> Value {
        let sent = self.call(
            "ws_send_message",
            json!({"collabId": self.group, "taskId": id, "type": kind, "text": said}),
        );
        assert_eq!(sent["ok"], true, "{sent}");
        sent
    }

    /// Runs a line of shell in its worktree, and says that all is well.
    #[track_caller]
    pub fn answer(&self, id: &str, line: &str) -> Value {
        shell(&self.folder, line);
        self.report("result", id, "All tests pass.")
    }

    /// Waits for the task `id`, and answers it.
    #[track_caller]
    pub fn does(&self, id: &str, line: &str) -> Value {
        assert_eq!(self.next_work()["taskId"], id);
        self.answer(id, line)
    }

    /// Waits until its task comes back, and returns what it is told.
    #[track_caller]
    pub fn returned(&self) -> String {
        let notice = self.next_work();
        assert_eq!(notice["event"], "dispatch-task-returned", "{notice}");
        text(&notice["text"]).into()
    }
}

/// Whether an inbox entry gives or returns a task.
pub fn is_work(entry: &Value) -> bool {
    entry["type"] == "task" || entry["event"] == "dispatch-task-returned"
}

/// The line of shell that commits a file.
pub fn writes(name: &str, content: &str) -> String {
    format!("echo {content} > {name}; git add -A; git commit -qm {name}")
}
