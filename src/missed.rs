//! What hooks leave behind when no core answers, so that the next core makes up for them.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use actors::{
    disk::{listed, read_limited, replace},
    protocol::{
        ipc::{HookEvent, HookReport},
        to_json,
    },
};

use crate::root::DataRoot;

/// Past this the oldest go, as when the hooks are installed and nothing ever starts a core.
const MAX_REPORTS: usize = 64;

pub fn folder(data_root: &Path) -> PathBuf {
    data_root.join("run/missed-hooks")
}

/// Oldest first.
fn list(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = listed(folder)
        .filter(|path| path.extension().is_some_and(|extension| extension == "json"))
        .collect();
    paths.sort();
    paths
}

/// Does nothing in a data root that no core has ever run in.
pub fn leave(root: &DataRoot, report: &HookReport) -> io::Result<()> {
    let is_news = matches!(report.event, HookEvent::Start { .. } | HookEvent::Compacted)
        || report.memory.as_ref().is_some_and(|cue| cue.typed.is_some() || cue.edited);
    if !is_news || !root.read_config().is_ok_and(|config| config.memory.enabled) {
        return Ok(());
    }
    let folder = folder(&root.dir);
    if !folder.is_dir() {
        fs::create_dir(&folder)?;
    }
    list(&folder).iter().rev().skip(MAX_REPORTS - 1).try_for_each(fs::remove_file)?;
    replace(&folder.join(format!("{}.json", uuid::Uuid::now_v7())), to_json(report).as_bytes())
        .map(drop)
}

pub fn take(data_root: &Path) -> Vec<HookReport> {
    let take = |path: PathBuf| {
        let bytes = read_limited(&path);
        fs::remove_file(&path).ok()?;
        serde_json::from_slice(&bytes.ok()?).ok()
    };
    list(&folder(data_root)).into_iter().filter_map(take).collect()
}
