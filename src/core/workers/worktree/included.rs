//! Copies the ignored files that `.worktreeinclude` names into a new worktree.

use std::{fs, io, path::Path};

use super::git::Git;

/// Its patterns are those of a `.gitignore`.
const LIST: &str = ".worktreeinclude";

/// A file that cannot be copied adds a warning.
pub fn copy(project: &Git, worktree: &Git, warnings: &mut Vec<String>) -> anyhow::Result<()> {
    if !project.folder().join(LIST).is_file() {
        return Ok(());
    }
    let from_list = format!("--exclude-from={LIST}");
    let named = project.run(&["ls-files", "-z", "--others", "--ignored", &from_list])?;
    // The worktree's own rules decide. A file that it does not ignore would end up in a commit.
    let ignored = worktree.fed(&named)?.output(&["check-ignore", "-z", "--stdin"])?;
    for path in String::from_utf8_lossy(&ignored.stdout).split_terminator('\0') {
        if let Err(error) = copy_file(&project.folder().join(path), &worktree.folder().join(path)) {
            warnings.push(format!("{path:?}, which {LIST} names, is not copied: {error}"));
        }
    }
    Ok(())
}

/// A link is copied as the file that it leads to, so that a worker cannot change the original.
fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    if to.symlink_metadata().is_ok() {
        return Ok(());
    }
    if !from.metadata()?.is_file() {
        return Err(io::Error::other("it is no regular file"));
    }
    fs::create_dir_all(to.parent().unwrap_or(to))?;
    fs::copy(from, to).map(drop)
}
