//! The data root: the names of its files, and its locks.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::PathBuf,
    time::Duration,
};

use anyhow::Context;
use waystation_protocol::{
    config::{Config, ConfigError, expand_home},
    ids::CollabId,
    text::Name,
    to_json,
};
use waystation_sqlite::{
    FileState, check_owner,
    disk::{read_if_there, read_limited, replace, replace_synced, typed_text},
};

use crate::core_file::CoreFile;

const MASTER_PROMPT: &str = include_str!("../templates/master-prompt.md");
/// How often a core or a viewer looks whether its data root is still there.
pub const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// A variable's value, unless it is unset or blank.
pub fn variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?;
    if value.trim().is_empty() { None } else { Some(value) }
}

/// A file in `run` that is only ever locked.
#[derive(Clone, Copy, strum::Display, strum::EnumIter)]
#[strum(serialize_all = "kebab-case")]
pub enum Lock {
    /// Each of these three is held by its process for as long as that lives.
    Core,
    Service,
    Viewer,
    /// Held by whoever starts a core.
    Launch,
    /// Held by whoever starts a viewer.
    View,
    /// Held by whoever works on a worktree whose repository has gone.
    WorktreeWithoutRepository,
}

#[derive(Clone)]
pub struct DataRoot {
    pub dir: PathBuf,
    /// Whether the root is `~/.waystation`.
    pub is_default: bool,
}

impl DataRoot {
    /// `chosen` outranks `WAYSTATION_HOME`.
    pub fn locate(chosen: Option<PathBuf>) -> anyhow::Result<Self> {
        let default = std::env::home_dir().map(|home| home.join(".waystation"));
        let dir = match (chosen, std::env::var_os("WAYSTATION_HOME")) {
            (Some(chosen), _) => expand_home(chosen),
            (None, Some(inherited)) if !inherited.is_empty() => expand_home(inherited.into()),
            (None, _) => default.clone().context("there is no home folder; set WAYSTATION_HOME")?,
        };
        let dir = std::path::absolute(dir)?;
        Ok(Self { is_default: Some(&dir) == default.as_ref(), dir })
    }

    pub fn config_file(&self) -> PathBuf {
        self.dir.join("config.json")
    }

    pub fn read_config(&self) -> Result<Config, ConfigError> {
        let host_name = Name::fitted(&sysinfo::System::host_name().unwrap_or_default());
        let path = self.config_file();
        // A broken link is not a missing file. Its settings are out of reach, and the defaults could
        // allow what they forbid.
        let bytes = if path.is_symlink() { fs::read(&path) } else { read_if_there(&path) };
        Config::parse(&bytes?, &host_name)
    }

    /// Replaces the config file by what `edit` makes of it.
    pub fn write_config(
        &self,
        edit: impl FnOnce(&[u8]) -> Result<String, ConfigError>,
    ) -> Result<(), String> {
        // A file that is a link into someone's dotfiles stays one.
        let path = fs::canonicalize(self.config_file()).unwrap_or_else(|_| self.config_file());
        let edited = read_if_there(&path).map_err(ConfigError::from).and_then(|bytes| edit(&bytes));
        replace_synced(&path, edited.map_err(|error| error.to_string())?.as_bytes())
            .map_err(|error| format!("config.json cannot be written: {error}"))
    }

    /// Like `read_config`, with an error that says where the file is.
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

    /// The user's own master prompt, or the built-in one if that is missing or blank.
    pub fn master_prompt(&self) -> anyhow::Result<String> {
        let path = self.master_prompt_file();
        let bytes = match read_limited(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            read => read.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let own = typed_text(&bytes)
            .with_context(|| format!("{} is not UTF-8 text; save it as UTF-8", path.display()))?;
        Ok(if own.trim().is_empty() { MASTER_PROMPT.into() } else { own })
    }

    pub fn master_prompt_file(&self) -> PathBuf {
        self.dir.join("master-prompt.md")
    }

    pub fn rules_file(&self) -> PathBuf {
        self.dir.join("dispatch-rules.md")
    }

    pub fn key_file(&self) -> PathBuf {
        self.dir.join("station.key")
    }

    pub fn id_file(&self) -> PathBuf {
        self.dir.join("instance-id")
    }

    pub fn socket_file(&self) -> PathBuf {
        self.run_dir().join("core.sock")
    }

    pub fn viewer_key_file(&self) -> PathBuf {
        self.run_dir().join("viewer.key")
    }

    pub fn viewer_file(&self) -> PathBuf {
        self.run_dir().join("viewer.json")
    }

    pub fn callers_dir(&self) -> PathBuf {
        self.run_dir().join("callers")
    }

    pub fn client_notes_dir(&self) -> PathBuf {
        self.run_dir().join("client-notes")
    }

    pub fn codex_locks_dir(&self) -> PathBuf {
        self.run_dir().join("codex")
    }

    pub fn run_dir(&self) -> PathBuf {
        self.dir.join("run")
    }

    /// Creates the root and its `run` folder, for their user alone.
    pub fn create(&self) -> anyhow::Result<()> {
        let mut folders = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
        let run = self.run_dir();
        let is_ours = self.is_default || !self.dir.exists();
        folders
            .recursive(true)
            .create(&run)
            .with_context(|| format!("cannot create {}", run.display()))?;

        // Another root may be a folder that its owner shares, so its permissions are left alone.
        let mut private = vec![&run];
        if is_ours {
            private.push(&self.dir);
        }
        for dir in private {
            #[cfg(unix)]
            let done =
                fs::set_permissions(dir, std::os::unix::fs::PermissionsExt::from_mode(0o700));
            #[cfg(windows)]
            let done = crate::windows::make_private(dir);
            done.with_context(|| format!("cannot make {} private", dir.display()))?;
        }
        Ok(())
    }

    pub fn lock_path(&self, lock: Lock) -> PathBuf {
        self.run_dir().join(format!("{lock}.lock"))
    }

    pub fn lock_file(&self, lock: Lock) -> io::Result<File> {
        File::options().write(true).create(true).truncate(false).open(self.lock_path(lock))
    }

    pub fn is_held(&self, lock: Lock) -> bool {
        File::open(self.lock_path(lock))
            .is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Whether `held` is still the file that other processes try to lock. It is not once the root, or
    /// its `run` folder, has been deleted or moved.
    pub fn is_current(&self, lock: Lock, held: &File) -> bool {
        match (FileState::at(&self.lock_path(lock)), held.metadata()) {
            (Ok(there), Ok(held)) => there.inode == FileState::of(&held).inode,
            _ => false,
        }
    }

    /// Resolves once `held` is no longer [current](Self::is_current).
    pub async fn lock_lost(&self, lock: Lock, held: &File) {
        while self.is_current(lock, held) {
            tokio::time::sleep(CHECK_INTERVAL).await;
        }
    }

    /// Fails if another machine uses this root. All that is in `run` is then that machine's.
    pub fn check_not_elsewhere(&self) -> anyhow::Result<()> {
        let store = self.store_file();
        check_owner(&store)
            .map_err(|error| anyhow::anyhow!("{} cannot be used: {error}", store.display()))
    }

    /// Waits for the launch lock. While the file is held, no other process starts a core.
    pub fn wait_for_lock(&self) -> anyhow::Result<File> {
        self.create()?;
        let turn = self.lock_file(Lock::Launch).and_then(|turn| turn.lock().map(|()| turn));
        turn.with_context(|| format!("cannot write in {}", self.dir.display()))
    }

    /// Takes the lock that a core holds for as long as it lives. Returns None if another has it.
    pub fn try_core_lock(&self) -> io::Result<Option<File>> {
        let file = self.lock_file(Lock::Core)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    pub fn has_live_core(&self) -> bool {
        self.is_held(Lock::Core)
    }

    /// What the last core wrote, which may have died since.
    pub fn read_core_file(&self) -> io::Result<CoreFile> {
        let bytes = fs::read(self.waiting_file()).or_else(|_| fs::read(self.core_file()))?;
        Ok(serde_json::from_slice(&bytes)?)
    }

    pub fn live_core(&self) -> Option<CoreFile> {
        if !self.has_live_core() {
            return None;
        }
        self.read_core_file().ok()
    }

    pub fn write_core_file(&self, core: &CoreFile) -> io::Result<()> {
        let path = if core.is_waiting() { self.waiting_file() } else { self.core_file() };
        replace(&path, to_json(core).as_bytes())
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

    pub fn archive_file(&self, id: CollabId) -> PathBuf {
        self.archive_dir().join(format!("{id}.json.gz"))
    }

    pub fn core_file(&self) -> PathBuf {
        self.run_dir().join("core.json")
    }
}
