//! Tells the bridge who within a session makes a call.
//!
//! Subagents use their parent's bridge, and only the hook before a call learns the caller and its
//! folder. The hook saves them in a file, so this needs no running core.

use std::{
    fs, io,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use serde_json::{Map, Value};
use waystation_protocol::{ipc::Origin, to_json};
use waystation_sqlite::disk::{listed, remove_unchanged};

use crate::root::DataRoot;

/// The tools whose outcome depends on the caller.
pub const TOOLS: [&str; 3] = ["ws_check_inbox", "ws_send_message", "waystone_write"];
/// A call may wait for its user's permission. One that is denied leaves its file behind.
const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 60 * 60);

fn file(root: &DataRoot, tool_use: &str) -> PathBuf {
    root.callers_dir().join(blake3::hash(tool_use.as_bytes()).to_hex().as_str())
}

pub fn leave(root: &DataRoot, tool_use: &str, origin: &Origin) -> io::Result<()> {
    let folder = root.callers_dir();
    // Another hook may make it first. If nobody can, the write below says why.
    let _ = fs::create_dir(&folder);
    let _ = remove_unchanged(listed(&folder), (SystemTime::now() - KEPT_FOR).into(), false);
    fs::write(file(root, tool_use), to_json(origin))
}

/// `meta` is a call's `_meta`. None if the session itself calls, from its own folder.
pub fn take(root: &DataRoot, meta: &Map<String, Value>) -> Option<Origin> {
    let path = file(root, meta.get("claudecode/toolUseId")?.as_str()?);
    let bytes = fs::read(&path).ok()?;
    let _ = fs::remove_file(path);
    serde_json::from_slice(&bytes).ok()
}
