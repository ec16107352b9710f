use std::{
    fs,
    net::UdpSocket,
    path::{Path, PathBuf},
    process::{Command, Output},
    sync::{
        Arc,
        atomic::{AtomicU16, Ordering::Relaxed},
    },
};

use serde_json::{Value, json};
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, Signal, System};
use tempfile::TempDir;

use super::{Session, client::isolated, eventually, items, text, until};

pub const BINARY: &str = env!("CARGO_BIN_EXE_waystation");

pub fn signal(pid: u32, signal: Signal) {
    let pid = Pid::from_u32(pid);
    let mut system = System::new();
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[pid]),
        true,
        ProcessRefreshKind::nothing(),
    );
    system.process(pid).map(|process| process.kill_with(signal));
}

/// Below the range that the system hands out, so that a port stays free while its core is down.
fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    let first = 20_000 + (std::process::id() % 20) as u16 * 500;
    let mut ports = std::iter::repeat_with(|| first + NEXT.fetch_add(1, Relaxed));
    ports.find(|port| UdpSocket::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

/// One machine, with a throw-away home folder. Its core is stopped when the last handle goes.
#[derive(Clone)]
pub struct Station(Arc<Machine>);

pub struct Machine {
    pub port: u16,
    home: TempDir,
    binary: String,
    /// The network namespace that its programs run in.
    namespace: Option<String>,
}

impl std::ops::Deref for Station {
    type Target = Machine;

    fn deref(&self) -> &Machine {
        &self.0
    }
}

impl Station {
    /// On loopback, with `settings` added to its config.
    pub fn new(name: &str, settings: Value) -> Self {
        Self::under(&std::env::temp_dir(), name, settings)
    }

    pub fn under(folder: &Path, name: &str, settings: Value) -> Self {
        Self::of_build(BINARY, folder, name, settings)
    }

    /// Runs `binary` in place of the program that cargo built.
    pub fn of_build(binary: &str, folder: &Path, name: &str, settings: Value) -> Self {
        let home = TempDir::with_prefix_in("ws-", folder).unwrap();
        let machine = Machine { port: free_port(), home, binary: binary.into(), namespace: None };
        let station = Self(Arc::new(machine));
        let mut config = json!({
            "identityName": name, "listen": "127.0.0.1", "port": station.port, "linkPort": free_port(),
            "discovery": false,
        });
        config.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
        station.write(".waystation/config.json", config.to_string());
        station
    }

    /// With no config at all.
    #[cfg(target_os = "linux")]
    pub fn in_namespace(folder: &Path, namespace: &str) -> Self {
        let home = TempDir::with_prefix_in("ws-", folder).unwrap();
        let namespace = Some(namespace.into());
        Self(Arc::new(Machine { port: 7321, home, binary: BINARY.into(), namespace }))
    }

    /// A session of a client that takes pushes as Claude Code does.
    pub fn claude(&self, name: &str) -> Session {
        Session::claude(self, name, &uuid::Uuid::new_v4().to_string())
    }

    pub fn claude_with(
        &self,
        name: &str,
        variables: &'static [(&'static str, &'static str)],
    ) -> Session {
        Session::claude_with(self, name, &uuid::Uuid::new_v4().to_string(), variables)
    }

    pub fn master(&self, name: &str) -> Session {
        self.claude_with(name, &[("WAYSTATION_ROLE", "master")])
    }

    pub fn worker(&self, name: &str) -> Session {
        self.claude_with(name, &[("WAYSTATION_ROLE", "worker")])
    }

    /// A session of a client that has nothing but MCP.
    pub fn plain(&self, name: &str) -> Session {
        Session::plain(self, name, &uuid::Uuid::new_v4().to_string())
    }
}

impl Machine {
    pub fn home(&self) -> &Path {
        self.home.path()
    }

    pub fn root(&self) -> PathBuf {
        self.home().join(".waystation")
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.home().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.home().join(path)).unwrap_or_default()
    }

    /// The files of the data root that have `text`.
    pub fn files_with(&self, text: &str) -> Vec<PathBuf> {
        let files = walkdir::WalkDir::new(self.root()).into_iter().flatten();
        let has_it = |path: &PathBuf| {
            path.is_file()
                && fs::read(path)
                    .is_ok_and(|bytes| memchr::memmem::find(&bytes, text.as_bytes()).is_some())
        };
        files.map(walkdir::DirEntry::into_path).filter(has_it).collect()
    }

    #[track_caller]
    pub fn assert_no_file_has(&self, text: &str) {
        assert_eq!(self.files_with(text), [] as [PathBuf; 0], "{text}");
    }

    /// Null unless it is there, and is JSON.
    pub fn json(&self, path: &str) -> Value {
        serde_json::from_str(self.read(path).trim_start_matches('\u{feff}')).unwrap_or_default()
    }

    /// A copy of `program` in `folder` of the home folder.
    pub fn place(&self, program: &Path, folder: &str) -> PathBuf {
        let path =
            self.home().join(folder).join(format!("waystation{}", std::env::consts::EXE_SUFFIX));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        // A file that this process writes is busy for as long as any thread's fork has it open.
        #[cfg(unix)]
        assert!(Command::new("install").arg(program).arg(&path).status().unwrap().success());
        #[cfg(windows)]
        fs::copy(program, &path).unwrap();
        path
    }

    /// A shell script in `bin`.
    #[cfg(unix)]
    pub fn script(&self, name: &str, body: &str) {
        self.write("script", format!("#!/bin/sh\n{body}\n"));
        fs::rename(self.place(&self.home().join("script"), "scripts"), self.bin().join(name))
            .unwrap();
    }

    /// The only folder on the `PATH` of [`Self::operate`].
    pub fn bin(&self) -> PathBuf {
        fs::create_dir_all(self.home().join("bin")).map(|()| self.home().join("bin")).unwrap()
    }

    /// The exit code and all the output of a command that can find none of this machine's programs.
    pub fn operate(&self, arguments: &[&str]) -> (i32, String) {
        outcome(self.command().env("PATH", self.bin()).args(arguments))
    }

    pub fn configure(&self, key: &str, value: Value) {
        let mut config = self.json(".waystation/config.json");
        config[key] = value;
        self.write(".waystation/config.json", config.to_string());
    }

    pub fn command(&self) -> Command {
        self.program(&self.binary)
    }

    pub fn program(&self, program: &str) -> Command {
        let Some(namespace) = &self.namespace else {
            return isolated(Path::new(program), self.home());
        };
        let mut command = isolated(&which::which("ip").unwrap(), self.home());
        command.args(["netns", "exec", namespace, program]);
        command
    }

    /// Runs `work` in a thread whose sockets are this machine's.
    #[cfg(target_os = "linux")]
    pub fn on_its_network<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        use std::os::fd::AsFd;

        let enter = || {
            if let Some(namespace) = &self.namespace {
                let link = fs::File::open(Path::new("/run/netns").join(namespace)).unwrap();
                rustix::thread::move_into_link_name_space(link.as_fd(), None).unwrap();
            }
            work()
        };
        std::thread::scope(|scope| scope.spawn(enter).join().unwrap())
    }

    pub fn run(&self, arguments: &[&str]) -> Output {
        feed(self.command().args(arguments), "")
    }

    /// What a command prints, which must succeed.
    #[track_caller]
    pub fn cli(&self, arguments: &[&str]) -> String {
        let done = self.run(arguments);
        assert!(done.status.success(), "{arguments:?}: {done:?}");
        String::from_utf8(done.stdout).unwrap()
    }

    /// What a command prints with `--json`, which must succeed.
    #[track_caller]
    pub fn cli_json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.cli(&[arguments, &["--json"]].concat())).unwrap()
    }

    pub fn asks(&self) -> Vec<Value> {
        items(&self.cli_json(&["asks"])["asks"]).into()
    }

    /// Waits for an ask that has `word` anywhere in its JSON.
    #[track_caller]
    pub fn ask_about(&self, word: &str) -> Value {
        eventually(word, || self.asks().into_iter().find(|ask| ask.to_string().contains(word)))
    }

    /// Waits for such an ask, and answers it.
    #[track_caller]
    pub fn answer(&self, word: &str, answer: &[&str]) -> Value {
        let ask = self.ask_about(word);
        self.cli(&[&["answer", text(&ask["id"])], answer].concat());
        ask
    }

    pub fn core_file(&self) -> Value {
        serde_json::from_slice(&fs::read(self.root().join("run/core.json")).unwrap_or_default())
            .unwrap_or_default()
    }

    pub fn has_core(&self) -> bool {
        fs::File::open(self.root().join("run/core.lock")).is_ok_and(|lock| lock.try_lock().is_err())
    }

    pub fn core_pid(&self) -> Option<u32> {
        self.core_file()["pid"].as_u64().filter(|_| self.has_core()).map(|pid| pid as u32)
    }

    /// Its stores pass SQLite's check, and no core has logged a panic.
    #[track_caller]
    pub fn assert_sound(&self) {
        for store in ["station.db", "memory/memory.db"]
            .map(|name| self.root().join(name))
            .iter()
            .filter(|path| path.exists())
        {
            let store = rusqlite::Connection::open(store).unwrap();
            assert_eq!(
                store
                    .query_row("PRAGMA integrity_check", [], |row| row.get::<_, String>(0))
                    .unwrap(),
                "ok"
            );
        }
        let logs = fs::read_dir(self.root().join("logs")).into_iter().flatten().flatten();
        let log: String = logs.flat_map(|file| fs::read_to_string(file.path())).collect();
        assert_eq!(log.find("panicked").map(|at| format!("{:.300}", &log[at..])), None);
    }

    pub fn kill_core(&self) {
        if let Some(pid) = self.core_pid() {
            signal(pid, Signal::Kill);
            until("the core is gone", || self.core_pid() != Some(pid));
        }
    }
}

pub fn feed(command: &mut Command, input: &str) -> Output {
    super::client::feed(command, input).unwrap()
}

pub fn outcome(command: &mut Command) -> (i32, String) {
    let done = feed(command, "");
    (
        done.status.code().unwrap(),
        String::from_utf8_lossy(&[done.stdout, done.stderr].concat()).into(),
    )
}

impl Drop for Machine {
    fn drop(&mut self) {
        // A launcher may still be at work for a bridge that has just been killed.
        let _turn =
            fs::File::open(self.root().join("run/launch.lock")).inspect(|turn| _ = turn.lock());
        self.kill_core();
    }
}
