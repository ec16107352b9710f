//! The files of a message, and the frames that fetch them.

use std::{
    collections::BTreeSet,
    fmt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::{
    git::FetchCommits,
    ids::{CollabId, FileHash, MsgId, Nonce, StationId, digest},
    text::Line,
    to_json,
};

const MAX_FILES: usize = 16;
pub const MAX_BYTES: u64 = 256 << 20;
/// A stored name is cut to this length, so that it fits any file system even with a number before
/// it.
const MAX_NAME_BYTES: usize = 150;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attachment {
    /// The name that the sender gave it. [`Attachments::names`] gives the name to store it under.
    pub name: Line<255>,
    pub size: u64,
    pub blake3: FileHash,
}

/// The files of one message, whose number and total size are within the limits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "(Nonce, Vec<Attachment>)")]
pub struct Attachments(Nonce, Vec<Attachment>);

impl TryFrom<(Nonce, Vec<Attachment>)> for Attachments {
    type Error = String;

    fn try_from((id, files): (Nonce, Vec<Attachment>)) -> Result<Self, String> {
        check_limits(files.iter().map(|file| file.size))?;
        Ok(Self(id, files))
    }
}

pub fn check_limits(sizes: impl ExactSizeIterator<Item = u64>) -> Result<(), String> {
    let count = sizes.len();
    if !(1..=MAX_FILES).contains(&count) {
        return Err(format!("files has {count} entries; it takes 1 to {MAX_FILES}."));
    }

    let bytes = sizes.fold(0, u64::saturating_add);
    if bytes > MAX_BYTES {
        let limit_mib = MAX_BYTES >> 20;
        return Err(format!("The files have {bytes} bytes; the limit is {limit_mib} MiB in all."));
    }
    Ok(())
}

/// A file as a reader is shown it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ShownFile {
    pub name: Line<255>,
    pub size: u64,
    /// None unless it is on this station.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
}

impl fmt::Display for ShownFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, size, path } = self;
        match path {
            Some(path) => write!(f, "{path} ({size} bytes)"),
            None => write!(f, "{} ({size} bytes; not on this station)", name.quoted()),
        }
    }
}

impl Attachments {
    pub fn files(&self) -> &[Attachment] {
        &self.1
    }

    pub fn bytes(&self) -> u64 {
        self.1.iter().map(|file| file.size).sum()
    }

    /// Returns the names to store the files under. Each is a plain file name on any system, and no
    /// two differ only in case.
    pub fn names(&self) -> Vec<String> {
        let mut taken = BTreeSet::new();
        let mut names = Vec::new();
        for file in &self.1 {
            let name = file.name.as_str();
            let start = name.ceil_char_boundary(name.len().saturating_sub(MAX_NAME_BYTES));
            let options =
                sanitize_filename::Options { windows: true, truncate: false, replacement: "_" };
            let safe = sanitize_filename::sanitize_with_options(&name[start..], options);

            let mut unique = safe.clone();
            let mut number = 2;
            while !taken.insert(unique.to_lowercase()) {
                unique = format!("{number}-{safe}");
                number += 1;
            }
            names.push(unique);
        }
        names
    }

    /// Returns the folder that holds these files from `sender`, on any station. The folder appears
    /// whole or not at all. It is named after its content, so that no other message can claim it.
    pub fn folder(&self, data_dir: &Path, sender: StationId) -> PathBuf {
        let hash = digest::<8>(&[&sender.0, to_json(self).as_bytes()]);
        station_folder(data_dir, sender).join(hex::encode(hash))
    }

    pub fn show(&self, data_dir: &Path, sender: StationId) -> Vec<ShownFile> {
        let folder = self.folder(data_dir, sender);
        let shown = |(file, stored): (&Attachment, String)| {
            let path = folder.join(stored);
            let path = if path.is_file() { Some(path.display().to_string()) } else { None };
            ShownFile { name: file.name.clone(), size: file.size, path }
        };
        self.1.iter().zip(self.names()).map(shown).collect()
    }
}

/// The folder that holds the files from all stations.
pub fn root(data_dir: &Path) -> PathBuf {
    data_dir.join("files")
}

/// The folder that holds the files from one station.
pub fn station_folder(data_dir: &Path, sender: StationId) -> PathBuf {
    root(data_dir).join(sender.fingerprint())
}

/// The frame that opens a stream.
#[derive(Deserialize)]
#[serde(untagged)]
pub enum Wanted {
    Files(Fetch),
    Commits(FetchCommits),
}

/// The only frame that the receiver of a transfer sends. It asks for the files of a message.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Fetch {
    pub collab: CollabId,
    pub msg_id: MsgId,
    /// How many bytes of each file the receiver has already.
    pub have: Vec<u64>,
}

/// The sender's answer to a [`Fetch`], and its only frame.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// The rest of each file follows, in order and with nothing between.
    Coming,
    /// It no longer has them, or they were not for this station.
    Gone,
    #[serde(other)]
    Later,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn attachments(names: &[&str], size: u64) -> Result<Attachments, String> {
        let file = |name: &&str| Attachment {
            name: name.parse().unwrap(),
            size,
            blake3: FileHash([0; 32]),
        };
        (Nonce([0; 16]), names.iter().map(file).collect()).try_into()
    }

    #[test]
    fn no_name_leaves_the_folder_or_takes_anothers_place() {
        let long = "字".repeat(250) + ".txt";
        let names = [
            "../../config.json",
            "..",
            "C:\\x",
            "nul.txt",
            "a.txt",
            "A.TXT",
            "2-a.txt",
            "x. ",
            &long,
        ];
        let safe = attachments(&names, 1).unwrap().names();
        assert_eq!(
            safe[..8],
            [".._.._config.json", "_", "C__x", "2-_", "a.txt", "2-A.TXT", "2-2-a.txt", "x_"]
        );
        assert!(safe[8].len() <= MAX_NAME_BYTES && safe[8].ends_with("字.txt"));
    }

    #[test]
    fn attachments_past_the_limits_cannot_be_read() {
        assert!(attachments(&["a"; 16], 16 << 20).is_ok());
        for bad in [
            attachments(&[], 0),
            attachments(&["a"; 17], 0),
            attachments(&["a"], MAX_BYTES + 1),
            attachments(&["a"; 2], 1 << 63),
        ] {
            assert!(bad.is_err());
        }
    }
}
