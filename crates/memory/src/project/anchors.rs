//! The files and lines that records point to.

use std::{
    fs::File,
    io::{BufRead, BufReader, Read},
    path::{Component, Path, PathBuf},
};

use waystation_protocol::{
    ids::{Nonce, digest},
    memory::Anchor,
    workspace::Project,
};

/// No line further into a file can be an anchor.
const MAX_ANCHOR_BYTES: u64 = 8 << 20;

/// Each line's number and hash. Indentation and line endings make no difference.
fn hashed_lines(file: &Path) -> impl Iterator<Item = (u32, Nonce)> {
    // Opening a pipe would wait for its writer.
    let opened = if file.is_file() { File::open(file).ok() } else { None };
    let lines = opened.into_iter().flat_map(|file| {
        BufReader::new(file.take(MAX_ANCHOR_BYTES)).split(b'\n').map_while(Result::ok)
    });
    (1..).zip(lines.map(|line| Nonce(digest(&[line.trim_ascii()]))))
}

/// Resolves `path`, and refuses it if it is outside the checkout. A path may come from another
/// station, so nothing outside is ever read.
fn confine(project: &Project, path: &Path) -> Result<PathBuf, String> {
    match dunce::canonicalize(path) {
        Ok(path) if !path.starts_with(&project.top) => Err("is outside the project".into()),
        found => found.map_err(|error| format!("cannot be read: {error}")),
    }
}

/// An anchor on that file or line as it is now, or what is wrong with the file.
pub fn file_anchor(project: &Project, path: &str, line: Option<u32>) -> Result<Anchor, String> {
    let from_folder = confine(project, &project.folder.join(path));
    let file =
        from_folder.or_else(|error| confine(project, &project.top.join(path)).or(Err(error)))?;
    let parts =
        file.strip_prefix(&project.top).unwrap_or(&file).iter().map(|part| part.to_string_lossy());
    let path = parts.collect::<Vec<_>>().join("/");

    let Some(number) = line else {
        return Ok(Anchor::File { path, line, hash: None, twins: 0 });
    };
    let hash = hashed_lines(&file).find(|(line, _)| *line == number).map(|(_, hash)| hash);
    let hash = hash.ok_or_else(|| format!("has no line {number}"))?;
    let twins = hashed_lines(&file).filter(|(line, other)| *other == hash && *line != number);
    Ok(Anchor::File { path, line, hash: Some(hash), twins: twins.count() as u32 })
}

/// `anchor` with the number that its line has now. None if the line has changed, or it or its
/// file has gone.
pub fn follow_anchor(project: &Project, anchor: &Anchor) -> Option<Anchor> {
    let Anchor::File { path, line, hash, twins } = anchor else { return Some(anchor.clone()) };

    // This is checked before the path is resolved, because resolving a UNC path would contact
    // another host.
    if !Path::new(path).components().all(|part| matches!(part, Component::Normal(_))) {
        return None;
    }
    let file = confine(project, &project.top.join(path)).ok()?;
    let Some(then) = *line else { return Some(anchor.clone()) };

    let mut alike = Vec::new();
    for (number, now) in hashed_lines(&file) {
        if number == then && hash.is_none_or(|hash| hash == now) {
            return Some(anchor.clone());
        }
        if *hash == Some(now) {
            alike.push(number);
        }
    }

    // If there are fewer equal lines than there were, the anchored one has changed, and only its
    // twins are left.
    if alike.len() <= *twins as usize {
        return None;
    }
    let line = alike.into_iter().min_by_key(|number| number.abs_diff(then));
    Some(Anchor::File { path: path.clone(), line, hash: *hash, twins: *twins })
}

pub fn is_stale(project: &Project, anchor: &Anchor) -> bool {
    follow_anchor(project, anchor).is_none()
}
