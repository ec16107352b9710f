//! Checks out the submodules of a new worktree.

use std::{ffi::OsStr, fs};

use super::git::Git;

/// `source` is the same place in the project. A submodule that fails adds a warning.
pub fn check_out(checkout: &Git, source: &Git, warnings: &mut Vec<String>) -> anyhow::Result<()> {
    for entry in checkout.index()? {
        let Some(commit) = &entry.submodule_commit else { continue };
        let submodule = checkout.at(&checkout.folder().join(&entry.path));
        let its_source = source.at(&source.folder().join(&entry.path));
        let outcome = if is_at(&submodule, commit) {
            // The project's `post-checkout` hook has done it.
            Ok(())
        } else if has_commit(&its_source, commit) {
            clone(checkout, &entry.path, &its_source, commit)
        } else {
            update(checkout, &entry.path)
        };
        match outcome {
            Ok(()) if submodule.folder().join(".git").exists() => {
                check_out(&submodule, &its_source, warnings)?;
            }
            // Its settings say `update = none`.
            Ok(()) => {}
            Err(error) => {
                // A part of a submodule must not pass for all of it.
                fs::remove_dir_all(submodule.folder())?;
                fs::create_dir(submodule.folder())?;
                warnings.push(format!("Submodule {:?} is not checked out: {error:#}", entry.path));
            }
        }
    }
    Ok(())
}

fn is_at(submodule: &Git, commit: &str) -> bool {
    submodule.folder().join(".git").exists()
        && submodule.run(&["rev-parse", "HEAD"]).is_ok_and(|head| head == commit)
}

fn has_commit(source: &Git, commit: &str) -> bool {
    source.folder().join(".git").exists() && source.succeeds(&["cat-file", "-e", commit])
}

/// The project's own checkout needs no network and no credentials, and has its unpushed commits.
fn clone(checkout: &Git, path: &str, source: &Git, commit: &str) -> anyhow::Result<()> {
    let options = ["clone", "--quiet", "--no-checkout", "--origin=origin", "--"].map(OsStr::new);
    checkout.run(&[&options[..], &[source.folder().as_os_str(), path.as_ref()]].concat())?;
    let submodule = checkout.at(&checkout.folder().join(path));
    submodule.run(&["update-ref", "--no-deref", "HEAD", commit])?;
    submodule.run(&["reset", "--quiet", "--hard", "--no-recurse-submodules"])?;
    // A push from the worktree goes where one from the project would.
    if let Ok(url) = source.run(&["config", "remote.origin.url"]) {
        submodule.run(&["config", "--", "remote.origin.url", &url])?;
    }
    // This fails for a repository that `.gitmodules` does not list, which is usable all the same.
    checkout.succeeds(&["--literal-pathspecs", "submodule", "--quiet", "init", "--", path]);
    Ok(())
}

/// Fetches from the address in `.gitmodules`, under git's own rules about which addresses are safe.
fn update(checkout: &Git, path: &str) -> anyhow::Result<()> {
    let update = ["--literal-pathspecs", "submodule", "--quiet", "update", "--init", "--", path];
    checkout.run(&update).map(drop)
}
