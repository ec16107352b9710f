//! The program's own file, where an install script or a set-up from npm keeps it.

use std::{
    env::consts::EXE_SUFFIX,
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::Context;
use waystation_sqlite::disk::{listed, put_in_place, remove_if_there, set_aside};

use super::{SERVER, Site, receipt::Receipt, user_file::missing_folders};
use crate::root::DataRoot;

pub fn destination(root: &DataRoot) -> anyhow::Result<PathBuf> {
    let home = std::env::home_dir().context("there is no home folder")?;
    let folder = if cfg!(windows) { root.dir.join("bin") } else { home.join(".local/bin") };
    Ok(folder.join(format!("{SERVER}{EXE_SUFFIX}")))
}

/// npm and npx remove their packages' folders at will, so no client's settings may name a file there.
pub fn is_from_npm(program: &Path) -> bool {
    program.components().any(|folder| folder.as_os_str() == "node_modules")
}

/// The release of the program at `path`, if there is one that says.
pub fn version_at(path: &str) -> Option<semver::Version> {
    let output = std::process::Command::new(path).arg("--version").output().ok()?;
    String::from_utf8_lossy(&output.stdout).split_whitespace().find_map(|word| word.parse().ok())
}

/// Copies the running program to where `site` has it. Sessions that run the file before it go on.
pub fn install(site: &Site) -> anyhow::Result<()> {
    let running = std::env::current_exe()?;
    let path = Path::new(&site.program);
    let mut receipt = Receipt::load(&site.root)?;
    let folder = path.parent().unwrap_or(path);
    site.root.create()?;
    receipt.folders.extend(missing_folders(path));
    receipt.program = Some(path.into());
    receipt.save(&site.root)?;

    let copy = || {
        fs::create_dir_all(folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        io::copy(&mut fs::File::open(&running)?, &mut draft)?;
        draft.as_file().set_permissions(fs::metadata(&running)?.permissions())?;
        draft.as_file().sync_all()?;
        // Windows lets a running program be renamed, but not replaced.
        if cfg!(windows) && path.exists() {
            set_aside(path)?;
        }
        put_in_place(draft, path)
    };

    if dunce::canonicalize(path).ok() != Some(dunce::canonicalize(&running)?) {
        copy().with_context(|| format!("cannot write {}", path.display()))?;
    }
    remove_earlier(path);
    #[cfg(windows)]
    crate::windows::set_on_path(folder, true).context("cannot change your PATH")?;
    Ok(())
}

/// Removes the programs that installs on Windows have set aside. One that still runs goes at the next
/// install.
fn remove_earlier(path: &Path) {
    if !cfg!(windows) {
        return;
    }
    let prefix = format!("{}.before-", path.display());
    for other in listed(path.parent().unwrap_or(path)) {
        if other.to_string_lossy().starts_with(&prefix) {
            let _ = fs::remove_file(other);
        }
    }
}

/// The file that an install script put there, if one did.
pub fn installed(root: &DataRoot) -> anyhow::Result<Option<PathBuf>> {
    match Receipt::load(root)?.program {
        Some(path) if path.exists() => Ok(Some(path)),
        _ => Ok(None),
    }
}

pub fn uninstall(path: &Path) -> anyhow::Result<()> {
    remove_earlier(path);
    let remove = || {
        #[cfg(windows)]
        {
            let folder = path.parent().unwrap_or(path);
            crate::windows::set_on_path(folder, false)?;
            if dunce::canonicalize(path)? == dunce::canonicalize(std::env::current_exe()?)? {
                return self_replace::self_delete_outside_path(folder.parent().unwrap_or(folder));
            }
        }
        remove_if_there(path)
    };
    remove().with_context(|| {
        format!("cannot remove {}; close the sessions that use it", path.display())
    })
}
