//! Records of working memory on their way to other stations, and the notice that erases them there.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{
    ids::{CollabId, Nonce, StationId, TextHash, digest},
    memory::{Record, RecordId, Source},
    signed::{Signable, Signed, Signer},
    to_json,
};

/// A record in a log entry. It stays text, so that one which this release cannot read is still
/// kept and passed on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Packed {
    salt: Nonce,
    /// The record's outline. In an entry of release 0.2 it is the whole record.
    record: Arc<str>,
    /// The hash of its [`Text`]. The entry's signature covers the text only through this hash.
    #[serde(skip_serializing_if = "Option::is_none")]
    hash: Option<TextHash>,
}

/// The whole of a record. It travels beside the signed entry, so it can be taken away.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Text {
    /// A random value that is hashed with the text and erased with it. Without it, anyone could
    /// test a guess at an erased text against the hash, which stays.
    blinding: Nonce,
    record: Arc<str>,
}

/// The texts of an entry's records that have not been erased.
pub type Texts = BTreeMap<RecordId, Text>;

impl Text {
    fn hash(&self) -> TextHash {
        TextHash(digest(&[&self.blinding.0, self.record.as_bytes()]))
    }
}

/// A record that is ready for a collab's log.
#[derive(Clone, Debug)]
pub struct Outgoing {
    pub id: RecordId,
    pub packed: Packed,
    pub text: Text,
}

impl Outgoing {
    /// The record's id must follow from `salt`, and `blinding` must be random.
    pub fn new(salt: Nonce, blinding: Nonce, record: &Record) -> Self {
        let without_clause = |source| Source { clause: None, sentence: None, ..source };
        let source = record.source.clone().map(without_clause);
        let bare = Record { source, session: None, branch: None, shared: None, ..record.clone() };
        let text = Text { blinding, record: to_json(&bare).into() };
        let outline = to_json(&bare.outline()).into();
        Self {
            id: bare.id,
            packed: Packed { salt, record: outline, hash: Some(text.hash()) },
            text,
        }
    }
}

impl Packed {
    /// More than any record that the tools accept.
    const MAX_BYTES: usize = 48 * 1024;

    /// Only `station` can show the salt for this id, so nobody else can write under it.
    pub fn id(&self, station: StationId) -> RecordId {
        RecordId::salted(station, self.salt)
    }

    /// Whether `text` is the one that was signed for.
    pub fn vouches_for(&self, text: &Text) -> bool {
        self.hash == Some(text.hash())
    }

    /// The record, or its outline if `texts` lack it. None if it is unreadable, or has an id that is
    /// not `station`'s.
    pub fn open(&self, station: StationId, texts: &Texts) -> Option<Record> {
        let id = self.id(station);
        let json = match texts.get(&id) {
            Some(text) if self.vouches_for(text) => &text.record,
            _ => &self.record,
        };
        if json.len() > Self::MAX_BYTES {
            return None;
        }

        let record: Record = serde_json::from_str(json).ok()?;
        if record.id == id { Some(record) } else { None }
    }
}

/// A station's signed request that records which it has shared be erased everywhere.
///
/// It belongs to no collab, because a record stays in a workspace after its collab has ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Erasure {
    pub records: Vec<RecordId>,
}

impl Signable for Erasure {
    const PURPOSE: &str = "erasure";
}

impl Erasure {
    pub const MAX_RECORDS: usize = 100;
    /// The longest signed text. It has room for `MAX_RECORDS` of the longest ids.
    pub const MAX_BYTES: usize = 8 * 1024;

    pub fn signed_by(&self, signer: &Signer) -> Signed<Self> {
        signer.sign(CollabId::NONE, self)
    }

    /// None unless it is genuine, and within its size.
    pub fn open(signed: &Signed<Self>) -> Option<Self> {
        if signed.body.len() > Self::MAX_BYTES || !signed.is_genuine(CollabId::NONE) {
            return None;
        }
        signed.read()
    }
}

/// The place of an erasure in the order in which one station got them, from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ErasureNumber(pub i64);

/// The sender's next erasures: its own, and those that it passes on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Erasures {
    pub notices: Vec<Signed<Erasure>>,
    /// The number of the last of the notices.
    pub through: ErasureNumber,
}

impl Erasures {
    pub const MAX_NOTICES: usize = 12;
}

// A full `Erasures` must fit in a frame. Escaping as JSON at most doubles a notice's text.
const _: () =
    assert!(2 * Erasure::MAX_BYTES * Erasures::MAX_NOTICES < super::peer::MAX_FRAME_BYTES);

/// A shared record, by the station that signed it and its id.
pub type SharedId = (StationId, RecordId);
