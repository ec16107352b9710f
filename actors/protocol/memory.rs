//! Records of working memory, as they are stored, exported and shared.

use std::{fmt, path::PathBuf, str::FromStr, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    ids::{BadId, CollabId, Nonce, SessionId, StationId, digest},
    mail::Author,
    serde_as_text,
    text::Name,
    time::Timestamp,
    to_json,
};

macro_rules! prefixed_ids {
    ($($(#[$doc:meta])* $name:ident($prefix:literal, $bytes:literal, $expected:literal);)+) => {$(
        $(#[$doc])*
        #[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
        pub struct $name(Arc<str>);

        impl $name {
            pub fn derive(parts: &[&[u8]]) -> Self {
                Self(format!("{}{}", $prefix, hex::encode(digest::<$bytes>(parts))).into())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }

        /// Imported ids have other lengths than ours.
        impl FromStr for $name {
            type Err = BadId;

            fn from_str(text: &str) -> Result<Self, BadId> {
                let digits = text.strip_prefix($prefix).filter(|digits| {
                    (1..=40).contains(&digits.len()) && digits.bytes().all(|c| c.is_ascii_alphanumeric())
                });
                digits.map(|_| Self(text.into())).ok_or(BadId($expected))
            }
        }

        serde_as_text!($name);
    )+};
}

prefixed_ids! {
    RecordId("as_", 8, "a record id: as_ and hex digits");
    ThreadId("tp_", 6, "a thread id: tp_ and hex digits");
}

impl RecordId {
    /// Only `station` can show a salt for this id, so nobody else can write under it.
    pub fn salted(station: StationId, salt: Nonce) -> Self {
        Self::derive(&[&station.0, &salt.0])
    }
}

macro_rules! word_enums {
    ($($(#[$doc:meta])* $name:ident { $($variants:tt)+ })+) => {$(
        $(#[$doc])*
        #[derive(
            Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
            strum::Display, strum::EnumString, strum::VariantNames,
        )]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case")]
        pub enum $name { $($variants)+ }
    )+};
}

word_enums! {
    Kind { State, Rule, Guide, Deadend, Conclusion, Fact }
    Scope { Workspace, Global, Collab }
    #[derive(Default)]
    Strength { #[default] Inferred, Measured, UserSaid }
    Suspect { CriteriaWeak, MaybeDup, Vetoed }
    /// `Closed` is the last state of a finished thread. A record is `Superseded` if another has
    /// taken its place, and `Expired` if none has.
    Status { Active, Closed, Superseded, Expired }
}

impl Status {
    pub fn is_live(self) -> bool {
        matches!(self, Self::Active | Self::Closed)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub id: RecordId,
    pub ts: Timestamp,
    /// None if it only ends other records.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<Kind>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub body: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub criteria: Option<String>,
    /// A state without one closes its thread.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread: Option<Thread>,
    #[serde(default)]
    pub anchor: Anchor,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
    #[serde(default)]
    pub strength: Strength,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confidence: Option<f32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub suspect: Vec<Suspect>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub supersedes: Option<RecordId>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub retracts: Vec<RecordId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// None if a person wrote it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<SessionId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shared: Option<Sharing>,
}

impl Record {
    /// One that says nothing yet.
    pub fn blank(id: RecordId, ts: Timestamp) -> Self {
        Self {
            id,
            ts,
            kind: None,
            body: String::new(),
            criteria: None,
            next: None,
            thread: None,
            anchor: Anchor::Turn,
            source: None,
            strength: Strength::Inferred,
            confidence: None,
            suspect: Vec::new(),
            supersedes: None,
            retracts: Vec::new(),
            reason: None,
            session: None,
            branch: None,
            shared: None,
        }
    }

    pub fn is_outside(&self) -> bool {
        self.shared.as_ref().is_some_and(|shared| shared.outside)
    }

    /// A rule that this station's user is known to have stated.
    pub fn is_users_rule(&self) -> bool {
        self.kind == Some(Kind::Rule) && self.strength == Strength::UserSaid && !self.is_outside()
    }

    pub fn quote(&self) -> Option<&str> {
        self.source.as_ref()?.quote.as_deref()
    }

    /// The user's whole sentence, or as much of it as is known.
    pub fn sentence(&self) -> Option<&str> {
        self.source.as_ref()?.sentence.as_deref().or(self.quote())
    }

    /// The records that it supersedes or retracts.
    pub fn targets(&self) -> impl Iterator<Item = &RecordId> {
        self.supersedes.iter().chain(&self.retracts)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Thread {
    pub id: ThreadId,
    pub name: String,
    /// Of a state: one more than in any that its author knew. The highest stands, so stations agree
    /// without comparing clocks.
    #[serde(default)]
    pub step: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Anchor {
    #[default]
    Turn,
    File {
        /// From the top of the checkout.
        path: String,
        line: u32,
        /// None in an imported record.
        #[serde(skip_serializing_if = "Option::is_none")]
        hash: Option<Nonce>,
    },
    Url {
        url: String,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Source {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub author: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quote: Option<String>,
    /// What the user typed around the quote. It is never shared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sentence: Option<String>,
}

/// Where a record was shared. Each station works this out from the log entry.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sharing {
    pub collab_id: CollabId,
    pub author: Author,
    /// It was not written in this workspace of this station.
    pub outside: bool,
}

/// A record in a log entry. It stays text, so that one which this release cannot read is still
/// kept and passed on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Packed {
    salt: Nonce,
    record: Arc<str>,
}

impl Packed {
    /// More than any record that the tools accept.
    const MAX_BYTES: usize = 48 * 1024;

    pub fn new(salt: Nonce, record: &Record) -> Self {
        let source = record.source.clone().map(|source| Source { sentence: None, ..source });
        let bare = Record { source, session: None, branch: None, shared: None, ..record.clone() };
        Self { salt, record: to_json(&bare).into() }
    }

    /// None if it is unreadable, or has an id that is not `station`'s.
    pub fn open(&self, station: StationId) -> Option<Record> {
        let text = Some(&*self.record).filter(|text| text.len() <= Self::MAX_BYTES)?;
        let record: Record = serde_json::from_str(text).ok()?;
        (record.id == RecordId::salted(station, self.salt)).then_some(record)
    }
}

/// The folder's name, `-`, and 8 hex digits of the SHA-256 of its path.
pub type WorkspaceKey = Name;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Workspace {
    pub key: WorkspaceKey,
    /// For people to read.
    pub root: String,
}

/// Where a client works.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Project {
    pub workspace: Workspace,
    /// Relative paths start here.
    pub folder: PathBuf,
    /// The top of its checkout, or else the folder again.
    pub top: PathBuf,
    /// The file that names the branch.
    pub head: Option<PathBuf>,
    /// `WAYSTONE_DATA_DIR`.
    pub data_dir: Option<PathBuf>,
}

/// What a hook tells the memory.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cue {
    pub project: Project,
    /// The part of a prompt that a person typed.
    pub typed: Option<String>,
    /// The tool that was used edits files.
    #[serde(default)]
    pub edited: bool,
    #[serde(default)]
    pub is_worker: bool,
}
