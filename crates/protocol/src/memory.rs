//! Records of working memory, as they are stored, exported and shared.

use std::{fmt, str::FromStr, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    ids::{BadId, CollabId, Nonce, SessionId, StationId, digest},
    is_default,
    mail::Author,
    serde_as_text,
    time::Timestamp,
};

/// With fewer digits, one typo in the start of an id could name the wrong record.
const MIN_PREFIX_DIGITS: usize = 4;

macro_rules! prefixed_ids {
    ($($(#[$doc:meta])* $name:ident($prefix:literal, $bytes:literal, $expected:literal);)+) => {$(
        $(#[$doc])*
        #[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
        pub struct $name(Arc<str>);

        impl $name {
            pub fn derive(parts: &[&[u8]]) -> Self {
                Self(format!("{}{}", $prefix, hex::encode(digest::<$bytes>(parts))).into())
            }

            /// An id or the start of one, as a person or a model gives it: perhaps without its prefix.
            pub fn given(text: &str) -> Result<Self, BadId> {
                let text = text.trim();
                format!("{}{}", $prefix, text.strip_prefix($prefix).unwrap_or(text)).parse()
            }

            /// Whether it has enough digits to stand for a longer id.
            pub fn can_be_prefix(&self) -> bool {
                self.0.len() >= $prefix.len() + MIN_PREFIX_DIGITS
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
                let digits = text.strip_prefix($prefix).ok_or(BadId($expected))?;
                let has_valid_length = (1..=40).contains(&digits.len());
                if !has_valid_length || !digits.bytes().all(|c| c.is_ascii_alphanumeric()) {
                    return Err(BadId($expected));
                }
                Ok(Self(text.into()))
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
    /// taken its place, and `Expired` if none has. A `Pending` rule waits for its user's confirmation.
    Status { Active, Closed, Superseded, Expired, Pending, Erased }
    /// Why a rule waits for its user's confirmation.
    Doubt {
        /// Its client has no hooks, so nobody knows what was typed.
        Unwitnessed,
        /// What was typed does not plainly say it.
        Unsupported,
    }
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
    /// Set in a rule that waits for confirmation. Until then it ends no other record.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub doubt: Option<Doubt>,
    /// It is only the outline of a record.
    #[serde(default, rename = "erased", skip_serializing_if = "is_default")]
    pub is_erased: bool,
}

impl Record {
    /// Returns a record with no content yet.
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
            doubt: None,
            is_erased: false,
        }
    }

    /// Returns what stays of the record once it is erased: the fields that other records' statuses
    /// depend on. Without them, the records that it had replaced would come back.
    pub fn outline(&self) -> Self {
        Self {
            kind: self.kind,
            thread: self.thread.clone().map(|thread| Thread { name: String::new(), ..thread }),
            supersedes: self.supersedes.clone(),
            retracts: self.retracts.clone(),
            shared: self.shared.clone(),
            doubt: self.doubt,
            is_erased: true,
            ..Self::blank(self.id.clone(), self.ts)
        }
    }

    /// Every text that its writer or its user gave it.
    pub fn texts_mut(&mut self) -> Vec<&mut String> {
        // No `..` here: the compiler must point out a new field, or masking and erasing would miss
        // it.
        let Self {
            body,
            criteria,
            next,
            thread,
            anchor,
            source,
            reason,
            branch,
            id: _,
            ts: _,
            kind: _,
            strength: _,
            confidence: _,
            suspect: _,
            supersedes: _,
            retracts: _,
            session: _,
            shared: _,
            doubt: _,
            is_erased: _,
        } = self;

        let mut texts = vec![body];
        texts.extend([criteria, next, reason, branch].into_iter().flatten());
        if let Some(thread) = thread {
            texts.push(&mut thread.name);
        }
        if let Anchor::File { path: target, .. } | Anchor::Url { url: target } = anchor {
            texts.push(target);
        }
        if let Some(Source { author, quote, clause, sentence }) = source {
            texts.extend([author, quote, clause, sentence].into_iter().flatten());
        }
        texts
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

    /// The quote, with as much of its clause as is known.
    pub fn clause(&self) -> Option<&str> {
        self.source.as_ref()?.clause.as_deref().or(self.quote())
    }

    /// Its thread, if it is a state.
    pub fn thread_of_state(&self) -> Option<&Thread> {
        if self.kind == Some(Kind::State) { self.thread.as_ref() } else { None }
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
    /// In a state, a number that is higher than in any state of the thread that its author's
    /// station had. It orders states without comparing clocks.
    #[serde(default)]
    pub step: u32,
    /// In a state, the states that its writer had seen, and that it replaces. With `None` it
    /// replaces every state of a lower step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub follows: Option<Vec<RecordId>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Anchor {
    #[default]
    Turn,
    File {
        /// From the top of the checkout.
        path: String,
        /// None: the whole file.
        #[serde(skip_serializing_if = "Option::is_none")]
        line: Option<u32>,
        /// The hash of the line. None in an imported record.
        #[serde(skip_serializing_if = "Option::is_none")]
        hash: Option<Nonce>,
        /// How many other lines of the file were the same.
        #[serde(default, skip_serializing_if = "is_default")]
        twins: u32,
    },
    Url {
        url: String,
    },
}

impl Anchor {
    /// `path:line`, a path or a URL.
    pub fn target(&self) -> Option<String> {
        match self {
            Self::Turn => None,
            Self::File { path, line: Some(line), .. } => Some(format!("{path}:{line}")),
            Self::File { path: target, .. } | Self::Url { url: target } => Some(target.clone()),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Source {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub author: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quote: Option<String>,
    /// The user's clause that holds the quote, with its denials and conditions. It is never shared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clause: Option<String>,
    /// What release 0.2 stored in place of the clause. Only an export shows it.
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
