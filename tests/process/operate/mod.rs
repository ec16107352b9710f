//! Installing, running and removing it.

mod cc_connect;
mod doctor;
mod janitor;
mod purge;
#[cfg(target_os = "linux")]
mod releases;
#[cfg(target_os = "linux")]
mod service;
mod setup;
mod status_files;
mod wakes;

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use crate::support::Station;

/// A folder's name that every shell and template would like to read something into.
pub const ODD: &str =
    if cfg!(windows) { "it's $HOME & 书房 `x`" } else { "it's \"$HOME\" $1 100% & 书房 `x`\\" };

/// Every file and folder in the home folder, but for the data root and the test's own.
pub fn snapshot(station: &Station) -> BTreeMap<PathBuf, Vec<u8>> {
    fn walk(folder: &Path, into: &mut BTreeMap<PathBuf, Vec<u8>>) {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if [".waystation", "bin", ODD].iter().all(|name| !path.ends_with(name))
                || folder.ends_with(".local")
            {
                into.insert(path.clone(), fs::read(&path).unwrap_or_default());
                if path.is_dir() {
                    walk(&path, into);
                }
            }
        }
    }

    let mut all = BTreeMap::new();
    walk(station.home(), &mut all);
    all
}

/// The output of a command that must end with `code`.
#[track_caller]
pub fn exits(station: &Station, code: i32, line: &str) -> String {
    let (got, output) = station.operate(&line.split(' ').collect::<Vec<_>>());
    assert_eq!(got, code, "{line}: {output}");
    output
}
