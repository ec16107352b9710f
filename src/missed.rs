//! Files for the reports of hooks that the memory could not store at once. Each stays until it is stored.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use waystation_protocol::{ids::ReportId, ipc::HookReport, to_json};
use waystation_sqlite::disk::{listed, read_limited, remove_if_there, replace};

use crate::root::DataRoot;

/// Past this the oldest go, as when the hooks are installed and nothing ever starts a core.
const MAX_REPORTS: usize = 256;
/// A report of an edit is dropped once this many are waiting. Edits are only counted, so they must not
/// push prompts out.
const MAX_REPORTS_WITH_EDITS: usize = 32;
const _: () = assert!(MAX_REPORTS_WITH_EDITS < MAX_REPORTS);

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

fn file(root: &DataRoot, report: ReportId) -> PathBuf {
    folder(&root.dir).join(format!("{report}.json"))
}

/// Does nothing in a data root that no core has ever run in.
pub fn leave(root: &DataRoot, report: &HookReport) -> io::Result<()> {
    let is_edit = report.memory.as_ref().is_some_and(|input| input.edited);
    let is_news = report.is_vital() || is_edit;
    if !is_news || !root.read_config().is_ok_and(|config| config.memory.enabled) {
        return Ok(());
    }

    let folder = folder(&root.dir);
    // Another hook may make it first. If nobody can, the write below says why.
    let _ = fs::create_dir(&folder);
    let waiting = list(&folder);
    if !report.is_vital() && waiting.len() >= MAX_REPORTS_WITH_EDITS {
        return Ok(());
    }
    for oldest in waiting.iter().rev().skip(MAX_REPORTS - 1) {
        remove_if_there(oldest)?;
    }
    replace(&file(root, report.id), to_json(report).as_bytes())
}

/// Oldest first. A file that holds no report is removed.
pub fn read(root: &DataRoot) -> Vec<HookReport> {
    let read = |path: PathBuf| {
        let bytes = read_limited(&path).ok()?;
        let id = path.file_stem().and_then(|name| name.to_str()?.parse().ok());
        let report = serde_json::from_slice(&bytes);
        let (Some(id), Ok(report)) = (id, report) else {
            let _ = fs::remove_file(&path);
            return None;
        };
        Some(HookReport { id, ..report })
    };
    list(&folder(&root.dir)).into_iter().filter_map(read).collect()
}

/// If this fails, the report is read again, and the memory knows it by its id.
pub fn remove(root: &DataRoot, report: ReportId) {
    let _ = fs::remove_file(file(root, report));
}
