//! Which file a path in `files` means, and whether a session may attach it.

use std::{
    fs::File,
    io,
    path::{Component, Path, PathBuf},
};

use waystation_protocol::{config::expand_home, text::Line};

pub struct Chosen {
    pub name: Line<255>,
    /// With every link resolved.
    pub path: PathBuf,
    /// The file that was checked. The path may lead elsewhere by now, so only this is read.
    pub file: File,
    pub size: u64,
    pub is_hidden: bool,
}

/// The folders that decide what a path means. All their links have been resolved.
pub struct Folders {
    pub project: PathBuf,
    /// Where the caller's shell is, if that is known.
    pub shell: Option<PathBuf>,
    pub data_root: PathBuf,
}

impl Folders {
    /// The error continues a sentence that starts with the path.
    pub fn choose(&self, given: &str) -> Result<Chosen, String> {
        let unreadable = |error: io::Error| format!("cannot be read: {error}");
        let written = self.locate(&expand_home(given.into()))?;
        let path = dunce::canonicalize(&written).map_err(unreadable)?;
        if path.starts_with(&self.data_root) {
            return Err("is in waystation's data root".into());
        }
        let Ok(within) = path.strip_prefix(&self.project) else {
            return Err(format!("is outside the project folder, {}", self.project.display()));
        };

        let is_dotted = |part: Component| part.as_os_str().as_encoded_bytes().starts_with(b".");
        let is_hidden = within.components().any(is_dotted);
        let not_plain = || "is not a plain file; pack a folder first".to_owned();
        if !path.is_file() {
            return Err(not_plain());
        }

        let file = open_without_links(&self.project, within).map_err(unreadable)?;
        let opened = file.metadata().map_err(unreadable)?;
        if !opened.is_file() {
            return Err(not_plain());
        }
        let name = Line::fitted(&written.file_name().unwrap_or_default().to_string_lossy());
        Ok(Chosen { name, path, file, size: opened.len(), is_hidden })
    }

    /// A model may mean a relative path from its shell's folder, or from the project's.
    fn locate(&self, given: &Path) -> Result<PathBuf, String> {
        let in_project = self.project.join(given);
        let Some(shell) = &self.shell else { return Ok(in_project) };
        let in_shell = shell.join(given);
        if !shell.starts_with(&self.project) || in_shell == in_project || !in_shell.exists() {
            return Ok(in_project);
        }
        if in_project.exists() {
            let first = in_shell.display();
            let second = in_project.display();
            return Err(format!("may be {first} or {second}; give its whole path"));
        }
        Ok(in_shell)
    }
}

/// Fails if any part of `within` has become a link since it was resolved. It does not wait for a FIFO.
#[cfg(unix)]
fn open_without_links(folder: &Path, within: &Path) -> io::Result<File> {
    use rustix::fs::{Mode, OFlags, openat};

    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let mut opened = File::open(folder)?;
    for part in within {
        opened = openat(&opened, part, flags, Mode::empty())?.into();
    }
    Ok(opened)
}

/// Fails if any part of `within` has become a link since it was resolved.
#[cfg(windows)]
fn open_without_links(folder: &Path, within: &Path) -> io::Result<File> {
    use std::os::windows::fs::OpenOptionsExt;

    // Without FILE_SHARE_DELETE, neither the file nor a folder above it can be renamed while it is open.
    const SHARE_READ_AND_WRITE: u32 = 0x1 | 0x2;
    let path = folder.join(within);
    let file = File::options().read(true).share_mode(SHARE_READ_AND_WRITE).open(&path)?;
    if dunce::canonicalize(&path)? != path {
        return Err(io::Error::other("it was replaced by a link"));
    }
    Ok(file)
}

#[cfg(all(test, unix))]
mod tests {
    use std::{fs, io::Read, os::unix::fs::symlink};

    use super::*;

    fn folders(home: &Path) -> Folders {
        let home = dunce::canonicalize(home).unwrap();
        for (path, text) in
            [("p/a.md", "top"), ("p/sub/a.md", "sub"), ("p/sub/b.md", "b"), ("key", "key")]
        {
            fs::create_dir_all(home.join(path).parent().unwrap()).unwrap();
            fs::write(home.join(path), text).unwrap();
        }
        Folders { project: home.join("p"), shell: None, data_root: home.join("data") }
    }

    fn read(mut chosen: Chosen) -> String {
        let mut text = String::new();
        chosen.file.read_to_string(&mut text).unwrap();
        text
    }

    #[test]
    fn what_is_swapped_in_at_any_time_is_not_read() {
        let home = tempfile::tempdir().unwrap();
        let folders = folders(home.path());
        let project = &folders.project;
        let chosen = folders.choose("a.md").unwrap();
        fs::remove_file(project.join("a.md")).unwrap();
        symlink(home.path().join("key"), project.join("a.md")).unwrap();
        assert_eq!(read(chosen), "top");

        // These stand for swaps between resolving a path and opening it.
        symlink(home.path(), project.join("folder")).unwrap();
        for linked in ["a.md", "folder/key"] {
            assert!(open_without_links(project, linked.as_ref()).is_err(), "{linked}");
        }
        assert!(
            std::process::Command::new("mkfifo")
                .arg(project.join("fifo"))
                .status()
                .unwrap()
                .success()
        );
        let fifo = open_without_links(project, "fifo".as_ref()).unwrap();
        assert!(!fifo.metadata().unwrap().is_file());
    }

    #[test]
    fn a_path_starts_at_the_shell_or_at_the_project_unless_both_have_it() {
        let home = tempfile::tempdir().unwrap();
        let mut folders = folders(home.path());
        folders.shell = Some(folders.project.join("sub"));
        assert_eq!(read(folders.choose("b.md").unwrap()), "b");
        assert_eq!(read(folders.choose("sub/a.md").unwrap()), "sub");
        assert!(folders.choose("a.md").is_err_and(|why| why.contains("whole path")));
    }
}
