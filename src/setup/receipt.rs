//! `setup/receipt.json` in the data root: what set-up has touched, and what was there before.
//!
//! It is written before each change, so that a set-up which stops half-way can be undone too.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::Context;
use serde::{Deserialize, Serialize};
use waystation_protocol::time::Timestamp;
use waystation_sqlite::disk::{listed, read_if_there, remove_if_there, replace_synced};

use super::{Part, user_file::UserFile};
use crate::root::DataRoot;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Receipt {
    pub files: BTreeMap<PathBuf, Touched>,
    /// The folders that set-up made.
    pub folders: BTreeSet<PathBuf>,
    /// The program's file, if an install script put it there.
    pub program: Option<PathBuf>,
}

#[derive(Serialize, Deserialize)]
pub struct Touched {
    pub parts: Vec<Part>,
    /// The name of its first backup. None if set-up created it.
    pub original: Option<String>,
}

pub fn folder(root: &DataRoot) -> PathBuf {
    root.dir.join("setup")
}

pub fn backups(root: &DataRoot) -> PathBuf {
    folder(root).join("backups")
}

impl Receipt {
    pub fn path(root: &DataRoot) -> PathBuf {
        folder(root).join("receipt.json")
    }

    pub fn load(root: &DataRoot) -> anyhow::Result<Self> {
        let path = Self::path(root);
        let read = || match read_if_there(&path)? {
            bytes if bytes.is_empty() => anyhow::Ok(Self::default()),
            bytes => Ok(serde_json::from_slice(&bytes)?),
        };
        read().with_context(|| {
            format!("{} cannot be read; move it aside to go on without it", path.display())
        })
    }

    pub fn save(&self, root: &DataRoot) -> anyhow::Result<()> {
        write(root, &Self::path(root), &serde_json::to_string_pretty(self)?)
    }

    /// What `path` was before set-up, if that is known.
    pub fn original(&self, root: &DataRoot, path: &Path) -> Option<UserFile> {
        let Some(name) = &self.files.get(path)?.original else { return Some(UserFile::default()) };
        let backup = UserFile::read(&backups(root).join(name)).ok()?;
        if backup.content.is_some() { Some(backup) } else { None }
    }
}

/// Saves a copy of a file's `content`, and returns the copy's name.
pub fn back_up(root: &DataRoot, path: &Path, content: &str) -> anyhow::Result<String> {
    let last_two: Vec<_> = path.iter().rev().take(2).map(|name| name.to_string_lossy()).collect();
    let plain = last_two
        .iter()
        .rev()
        .map(|name| name.trim_matches(['.', '/', '\\']))
        .collect::<Vec<_>>()
        .join("-");
    let name =
        format!("{}-{plain}", Timestamp::from(SystemTime::now()).to_string().replace(':', ""));
    write(root, &backups(root).join(&name), content)?;
    Ok(name)
}

/// The copies, and the drafts of copies that a crash has left. A root may be a folder that holds other files.
pub fn backup_files(root: &DataRoot) -> anyhow::Result<Vec<PathBuf>> {
    let ours = regex_lite::Regex::new(r"^(\d{4}-\d\d-\d\dT[\d.]+Z-.+|\.tmp\w{6})$")?;
    let is_ours =
        |path: &PathBuf| ours.is_match(&path.file_name().unwrap_or_default().to_string_lossy());
    Ok(listed(&backups(root)).filter(is_ours).collect())
}

/// Removes the copies, and their folders if that leaves them empty.
pub fn remove_backups(root: &DataRoot) -> anyhow::Result<()> {
    for path in backup_files(root)? {
        remove_if_there(&path).with_context(|| format!("cannot remove {}", path.display()))?;
    }
    if fs::remove_dir(backups(root)).is_ok() {
        let _ = fs::remove_dir(folder(root));
    }
    Ok(())
}

fn write(root: &DataRoot, path: &Path, text: &str) -> anyhow::Result<()> {
    root.create()?;
    let written =
        fs::create_dir_all(backups(root)).and_then(|()| replace_synced(path, text.as_bytes()));
    written.with_context(|| format!("cannot write {}", path.display()))
}
