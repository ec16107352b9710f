//! The data root, and the file through which a running core is found.

use std::{
    fs::{self, File, TryLockError},
    io::{self, Write},
    net::SocketAddr,
    path::{Path, PathBuf},
};

use actors::{
    config::{Config, ConfigError, expand_home},
    gateway::Token,
    protocol::{release, text::Name, time::Timestamp, to_json},
};
use anyhow::Context;
use serde::{Deserialize, Serialize};

/// A variable's value, unless it is unset or blank.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

#[derive(Clone)]
pub struct DataRoot {
    pub dir: PathBuf,
    /// It is `~/.waystation`.
    pub is_default: bool,
}

impl DataRoot {
    /// `chosen` outranks `WAYSTATION_HOME`.
    pub fn locate(chosen: Option<PathBuf>) -> anyhow::Result<Self> {
        let default = std::env::home_dir().map(|home| home.join(".waystation"));
        let inherited = std::env::var_os("WAYSTATION_HOME").filter(|dir| !dir.is_empty());
        let dir = chosen.or(inherited.map(PathBuf::from)).map(expand_home).or(default.clone());
        let dir =
            std::path::absolute(dir.context("there is no home folder; set WAYSTATION_HOME")?)?;
        Ok(Self { is_default: Some(&dir) == default.as_ref(), dir })
    }

    pub fn config_file(&self) -> PathBuf {
        self.dir.join("config.json")
    }

    pub fn read_config(&self) -> Result<Config, ConfigError> {
        let host_name = Name::fitted(&sysinfo::System::host_name().unwrap_or_default());
        Config::parse(&read_if_there(&self.config_file())?, &host_name)
    }

    /// With an error that says where the file is.
    pub fn usable_config(&self) -> anyhow::Result<Config> {
        self.read_config().map_err(|error| anyhow::anyhow!("in {}, {error}", self.dir.display()))
    }

    pub fn check_port(&self, config: &Config) -> anyhow::Result<()> {
        anyhow::ensure!(
            self.is_default || config.startup.port.is_some(),
            "{} must give a port, such as {{\"port\": 7322}}, because it is in a second data root{}",
            self.config_file().display(),
            config.problems.iter().map(|problem| format!("; {problem}")).collect::<String>(),
        );
        Ok(())
    }

    /// A text that the user may have put in the root. None if it is missing or blank.
    pub fn own_text(&self, name: &str) -> anyhow::Result<Option<String>> {
        let path = self.dir.join(name);
        match read_limited(&path) {
            Ok(bytes) => match encoding_rs::UTF_8.decode(&bytes) {
                (text, _, false) => Ok(Some(text.replace("\r\n", "\n").replace('\r', "\n"))
                    .filter(|text| !text.trim().is_empty())),
                _ => anyhow::bail!("{} is not UTF-8 text; save it as UTF-8", path.display()),
            },
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => anyhow::bail!("cannot read {}: {error}", path.display()),
        }
    }

    /// The user's own outranks the built-in one.
    pub fn master_prompt(&self) -> anyhow::Result<String> {
        Ok(self.own_text("master-prompt.md")?.unwrap_or_else(|| actors::MASTER_PROMPT.into()))
    }

    pub fn run_dir(&self) -> PathBuf {
        self.dir.join("run")
    }

    /// Creates the root and its `run` folder, for their user alone.
    pub fn create(&self) -> anyhow::Result<()> {
        let mut folders = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
        let (run, is_ours) = (self.run_dir(), self.is_default || !self.dir.exists());
        folders
            .recursive(true)
            .create(&run)
            .with_context(|| format!("cannot create {}", run.display()))?;
        // Another root may be a folder that its owner shares.
        for dir in [Some(&run), is_ours.then_some(&self.dir)].into_iter().flatten() {
            #[cfg(unix)]
            let done =
                fs::set_permissions(dir, std::os::unix::fs::PermissionsExt::from_mode(0o700));
            #[cfg(windows)]
            let done = crate::windows::make_private(dir);
            done.with_context(|| format!("cannot make {} private", dir.display()))?;
        }
        Ok(())
    }

    /// A file in `run` that is only ever locked.
    pub fn lock_file(&self, name: &str) -> io::Result<File> {
        File::options().write(true).create(true).truncate(false).open(self.run_dir().join(name))
    }

    /// While this is held, no other process starts a core.
    pub fn take_turn(&self) -> anyhow::Result<File> {
        self.create()?;
        let turn = self.lock_file("launch.lock").and_then(|turn| turn.lock().map(|()| turn));
        turn.with_context(|| format!("cannot write in {}", self.dir.display()))
    }

    /// The lock that a core holds for as long as it lives, unless another has it.
    pub fn try_core_lock(&self) -> io::Result<Option<File>> {
        let file = self.lock_file("core.lock")?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    pub fn has_live_core(&self) -> bool {
        File::open(self.run_dir().join("core.lock"))
            .is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// What the last core wrote, which may have died since.
    pub fn read_core_file(&self) -> io::Result<CoreFile> {
        let bytes = fs::read(self.waiting_file()).or_else(|_| fs::read(self.core_file()))?;
        Ok(serde_json::from_slice(&bytes)?)
    }

    pub fn live_core(&self) -> Option<CoreFile> {
        self.has_live_core().then(|| self.read_core_file().ok()).flatten()
    }

    pub fn write_core_file(&self, core: &CoreFile) -> io::Result<()> {
        let path = if core.is_waiting() { self.waiting_file() } else { self.core_file() };
        replace(&path, to_json(core).as_bytes()).map(drop)
    }

    /// Stands in for `core.json` while that is another program's.
    pub fn waiting_file(&self) -> PathBuf {
        self.run_dir().join("waiting.json")
    }

    pub fn store_file(&self) -> PathBuf {
        self.dir.join("station.db")
    }

    pub fn archive_dir(&self) -> PathBuf {
        self.dir.join("archive").join("collabs")
    }

    pub fn core_file(&self) -> PathBuf {
        self.run_dir().join("core.json")
    }
}

/// Writes a private file so that a reader finds the old or the new one, never a part.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<File> {
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    draft.write_all(bytes)?;
    put_in_place(draft, path)
}

/// Unlike `persist`, this also replaces a file that a Windows program has open.
pub fn put_in_place(draft: tempfile::NamedTempFile, path: &Path) -> io::Result<File> {
    let (file, draft) = draft.keep()?;
    fs::rename(&draft, path).inspect_err(|_| _ = fs::remove_file(&draft))?;
    Ok(file)
}

/// What is in a folder, which may be missing.
pub fn listed(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

pub fn remove_if_there(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

/// Renames a file that is not ours to overwrite.
pub fn set_aside(path: &Path) -> io::Result<()> {
    let now = Timestamp::from(std::time::SystemTime::now()).millis();
    fs::rename(path, path.with_added_extension(format!("before-{now}")))
}

pub fn read_if_there(path: &Path) -> io::Result<Vec<u8>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        read => read,
    }
}

/// Reads a text that a person wrote, unless it is far too large to be one.
pub fn read_limited(path: &Path) -> io::Result<Vec<u8>> {
    const MAX_BYTES: u64 = 1 << 20;
    match fs::metadata(path)? {
        file if file.is_file() && file.len() <= MAX_BYTES => fs::read(path),
        _ => Err(io::Error::other("it is no plain file of up to 1 MiB")),
    }
}

/// `run/core.json`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CoreFile {
    pub pid: u32,
    pub app_version: semver::Version,
    #[serde(default)]
    pub service: bool,
    pub status: CoreStatus,
    pub port: Option<u16>,
    /// The Unix socket or named pipe.
    pub endpoint: Option<PathBuf>,
    pub ipc: Ipc,
    pub token: Token,
    pub started_at: Timestamp,
    pub heartbeat_at: Timestamp,
    pub startup_error: Option<String>,
}

impl CoreFile {
    pub fn is_waiting(&self) -> bool {
        self.status == CoreStatus::Waiting
    }

    /// Whether a core of this release should take its place.
    pub fn is_outdated(&self) -> bool {
        self.app_version < release()
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CoreStatus {
    Ready,
    /// For the core of the Node product to end.
    Waiting,
    #[serde(other)]
    Starting,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Ipc {
    pub tcp: Option<SocketAddr>,
}
