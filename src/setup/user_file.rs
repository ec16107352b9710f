//! Another program's file, which keeps its encoding, line ends, permissions and links.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{bail, ensure};
use waystation_sqlite::disk::put_in_place;

/// Claude Code keeps its state beside its settings, and that grows to megabytes.
const MAX_BYTES: u64 = 64 << 20;
const MARK: &str = "\u{feff}";

/// The file was changed between reading it and writing it.
#[derive(Debug, thiserror::Error)]
#[error("another program keeps changing it; run this again")]
pub struct Overtaken;

#[derive(Clone, Default, PartialEq)]
pub struct UserFile {
    /// None if there is no file.
    pub content: Option<String>,
}

impl UserFile {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        match fs::metadata(path) {
            Ok(file) => ensure!(
                file.is_file() && file.len() <= MAX_BYTES,
                "it is no plain file of up to 64 MiB"
            ),
            Err(_) if path.is_symlink() => bail!("it is a link to nothing"),
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Self::default()),
            Err(error) => return Err(error.into()),
        }
        match String::from_utf8(fs::read(path)?) {
            Ok(content) if !content.contains('\0') => Ok(Self { content: Some(content) }),
            _ => bail!("it is not UTF-8 text; save it as UTF-8"),
        }
    }

    fn raw(&self) -> &str {
        self.content.as_deref().unwrap_or_default()
    }

    pub fn has_mark(&self) -> bool {
        self.raw().starts_with(MARK)
    }

    fn has_crlf(&self) -> bool {
        let raw = self.raw();
        raw.contains('\n') && raw.matches("\r\n").count() == raw.matches('\n').count()
    }

    /// The text without a byte-order mark, and with LF line ends unless they are mixed.
    pub fn text(&self) -> String {
        let text = self.raw().trim_start_matches(MARK);
        if self.has_crlf() { text.replace("\r\n", "\n") } else { text.into() }
    }

    /// `text`, saved the way that this file is.
    pub fn with_text(&self, text: &str) -> Self {
        if text == self.text() {
            return self.clone();
        }
        let mark = if self.has_mark() { MARK } else { "" };
        let text = if self.has_crlf() { text.replace('\n', "\r\n") } else { text.into() };
        Self { content: Some(format!("{mark}{text}")) }
    }

    /// Puts this in the place of `before`, whole or not at all.
    pub fn write(&self, path: &Path, before: &Self) -> anyhow::Result<()> {
        let check_unchanged = || {
            ensure!(Self::read(path)? == *before, Overtaken);
            Ok(())
        };
        let Some(content) = &self.content else {
            check_unchanged()?;
            return Ok(fs::remove_file(path)?);
        };

        let path = dunce::canonicalize(path).unwrap_or_else(|_| path.into());
        let folder = path.parent().unwrap_or(&path);
        fs::create_dir_all(folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(content.as_bytes())?;
        if let Ok(old) = fs::metadata(&path) {
            ensure!(!old.permissions().readonly(), "it is read-only");
            draft.as_file().set_permissions(old.permissions())?;
        }
        draft.as_file().sync_all()?;

        // The check comes last, so that the file's owner has the least time to write in between.
        check_unchanged()?;
        Ok(put_in_place(draft, &path)?)
    }
}

/// The folders above `path` that are not there yet, innermost first.
pub fn missing_folders(path: &Path) -> Vec<PathBuf> {
    path.ancestors().skip(1).take_while(|folder| !folder.exists()).map(Into::into).collect()
}
