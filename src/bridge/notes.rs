//! What the hooks of one client leave in files for its bridge and for each other. These clients tell an
//! MCP server nothing of their conversations, and files need no running core.

use std::{
    fs, io,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use waystation_protocol::{
    ids::{MsgId, Nonce, SessionId, digest},
    to_json,
};
use waystation_sqlite::disk::{listed, remove_unchanged, replace};

use super::opencode::Plugin;
use crate::{process::client_key, root::DataRoot};

/// No hook runs when a client is killed, so its files go once they are this old.
const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 60 * 60);

#[derive(Clone)]
pub struct Notes {
    folder: PathBuf,
    /// The names of this client's files start with it.
    key: String,
}

impl Notes {
    pub fn of_client_process(root: &DataRoot) -> Option<Self> {
        Some(Self { folder: root.client_notes_dir(), key: client_key()? })
    }

    /// One opencode process has a plugin and a bridge for each of its folders.
    pub fn of_opencode_plugin(root: &DataRoot) -> Option<Self> {
        let socket = Plugin::from_environment()?.socket;
        let key = Nonce(digest(&[socket.as_os_str().as_encoded_bytes()])).to_string();
        Some(Self { folder: root.client_notes_dir(), key })
    }

    fn file(&self, what: &str) -> PathBuf {
        self.folder.join(format!("{}.{what}", self.key))
    }

    fn create_folder(&self, root: &DataRoot) -> io::Result<()> {
        root.create().map_err(io::Error::other)?;
        fs::create_dir_all(&self.folder)
    }

    /// The conversation that the last hook ran in.
    pub fn conversation(&self) -> Option<SessionId> {
        fs::read_to_string(self.file("conversation")).ok()?.parse().ok()
    }

    pub fn set_conversation(&self, root: &DataRoot, id: &SessionId) -> io::Result<()> {
        if self.conversation().as_ref() == Some(id) {
            return Ok(());
        }
        self.create_folder(root)?;
        // An old note that cannot be removed must not keep the new one from being written.
        let _ =
            remove_unchanged(listed(&self.folder), (SystemTime::now() - KEPT_FOR).into(), false);
        replace(&self.file("conversation"), id.to_string().as_bytes())
    }

    /// Calls `changed` whenever the conversation may have changed, for as long as the watcher is kept.
    pub fn watch(
        &self,
        root: &DataRoot,
        changed: impl Fn() + Send + 'static,
    ) -> notify::Result<RecommendedWatcher> {
        self.create_folder(root)?;
        let ours = self.file("conversation");
        watch_folder(&self.folder, move |path| path.file_name() == ours.file_name(), changed)
    }

    /// Each has a file of its own, because the hooks of parallel calls run at once.
    fn subagents(&self) -> impl Iterator<Item = PathBuf> {
        let prefix = format!("{}.subagent-", self.key);
        listed(&self.folder).filter(move |path| {
            path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(&prefix))
        })
    }

    pub fn has_subagents(&self) -> bool {
        self.subagents().next().is_some()
    }

    pub fn begin_subagent(&self) -> io::Result<()> {
        fs::write(self.file(&format!("subagent-{}", Nonce(rand::random()))), "")
    }

    pub fn end_subagents(&self, count: usize) {
        self.subagents().filter_map(|path| fs::remove_file(path).ok()).take(count).for_each(drop);
    }

    /// Notes that the client has taken a result of one of our tools, with these messages in it.
    pub fn note_result(&self, messages: &[MsgId]) -> io::Result<()> {
        replace(&self.file("result"), to_json(&(Nonce(rand::random()), messages)).as_bytes())
    }

    /// The nonce changes with each such result.
    pub fn last_result(&self) -> Option<(Nonce, Vec<MsgId>)> {
        serde_json::from_slice(&fs::read(self.file("result")).ok()?).ok()
    }

    /// How many bytes of `transcript` the hooks have read. None if they have read another.
    pub fn transcript_read(&self, transcript: &Path) -> Option<u64> {
        let (path, bytes): (PathBuf, u64) =
            serde_json::from_slice(&fs::read(self.file("transcript")).ok()?).ok()?;
        if path == transcript { Some(bytes) } else { None }
    }

    pub fn set_transcript_read(&self, transcript: &Path, bytes: u64) -> io::Result<()> {
        replace(&self.file("transcript"), to_json(&(transcript, bytes)).as_bytes())
    }
}

/// Calls `changed` whenever a file in `folder` that `is_ours` may have changed.
pub(super) fn watch_folder(
    folder: &Path,
    is_ours: impl Fn(&Path) -> bool + Send + 'static,
    changed: impl Fn() + Send + 'static,
) -> notify::Result<RecommendedWatcher> {
    let on_event = move |event: notify::Result<notify::Event>| {
        if event
            .is_ok_and(|event| event.need_rescan() || event.paths.iter().any(|path| is_ours(path)))
        {
            changed();
        }
    };
    // Each call of each session reads a file there, which must not wake all the others.
    let changes = notify::Config::default().with_event_kinds(notify::EventKindMask::CORE);
    let mut watcher = RecommendedWatcher::new(on_event, changes)?;
    watcher.watch(folder, RecursiveMode::NonRecursive)?;
    Ok(watcher)
}
