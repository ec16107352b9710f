//! A collab's shared log: signed entries that name their parents, and how stations compare logs.

use serde::{Deserialize, Serialize};

use crate::{
    contact::{Contact, Names},
    delivery::Receipt,
    ids::{CollabId, EntryId, InviteId, MsgId, Nonce, SessionId, StationId},
    is_false,
    mail::{Author, Message, MessageType},
    sharing::{Outgoing, Packed, Texts},
    signed::{Signable, Signed},
    text::{Name, Topic},
    time::Timestamp,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// The heads that its author knew.
    pub parents: Vec<EntryId>,
    /// In a forum, the entry that seated its author. None in the first.
    pub seat: Option<EntryId>,
    /// By its author's clock, and only for display.
    pub ts: Timestamp,
    pub act: Act,
}

impl Signable for Entry {
    const PURPOSE: &str = "entry";
}

/// An entry, with the texts of its records if it has any.
pub type SignedEntry = Signed<Entry, Texts>;

impl SignedEntry {
    pub fn id(&self, collab: CollabId) -> EntryId {
        EntryId(self.hash(collab))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Act {
    /// Seats the originator. The collab's id must follow from the nonce and the originator's
    /// station.
    Open {
        nonce: Nonce,
        name: Name,
        topic: Topic,
        lasting: bool,
        who: Author,
        contact: Contact,
    },
    /// Seats a session that has accepted the author's invitation.
    Seat {
        invite: InviteId,
        who: Author,
        contact: Contact,
    },
    Post(Post),
    /// Records whose texts are signed with the entry, and so must stay in it. Release 0.2 wrote these.
    Memory(SharedRecords),
    /// Records whose texts are beside the entry.
    Records(SharedRecords),
    Rename {
        names: Names,
        dormant: bool,
    },
    Leave,
    End,
    /// An act of a later release. It is kept and passed on like any other.
    #[serde(other)]
    Unknown,
}

impl Act {
    /// Its records of working memory.
    pub fn shared(&self) -> Option<&SharedRecords> {
        match self {
            Self::Memory(shared) | Self::Records(shared) => Some(shared),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredPost", into = "StoredPost")]
pub struct Post {
    pub names: Names,
    pub message: Message,
    /// It is past its author's `maxReplyChain`.
    pub past_chain_limit: bool,
}

/// A question is written as an `issue` with a flag. Every release must agree on which entries are
/// valid, or their logs would differ for good, and release 0.2 rejects a post of type `question`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredPost {
    names: Names,
    message: Message,
    #[serde(default)]
    past_chain_limit: bool,
    #[serde(default, skip_serializing_if = "is_false")]
    is_question: bool,
}

impl From<Post> for StoredPost {
    fn from(Post { names, mut message, past_chain_limit }: Post) -> Self {
        let is_question = message.kind == MessageType::Question;
        if is_question {
            message.kind = MessageType::Issue;
        }
        Self { names, message, past_chain_limit, is_question }
    }
}

impl From<StoredPost> for Post {
    fn from(StoredPost { names, mut message, past_chain_limit, is_question }: StoredPost) -> Self {
        if is_question {
            message.kind = MessageType::Question;
        }
        Self { names, message, past_chain_limit }
    }
}

/// Records of working memory, from a session of the station that signed them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SharedRecords {
    pub session: SessionId,
    pub names: Names,
    pub records: Vec<Packed>,
}

impl SharedRecords {
    /// This many of the longest records fit in an entry.
    const MAX_RECORDS: usize = 4;

    pub fn pack(author: &Author, records: &[Outgoing]) -> impl Iterator<Item = (Act, Texts)> {
        records.chunks(Self::MAX_RECORDS).map(|records| {
            let shared = Self {
                session: author.seat.session.clone(),
                names: author.names(),
                records: records.iter().map(|record| record.packed.clone()).collect(),
            };
            let texts = records.iter().map(|record| (record.id.clone(), record.text.clone()));
            (Act::Records(shared), texts.collect())
        })
    }
}

/// The seats of one station that a post's author awaits receipts from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tracked {
    pub msg_id: MsgId,
    pub to: Vec<SessionId>,
}

/// The place of an entry in the order in which one station got them, from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Arrival(pub u32);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Gossip {
    /// The sender's newest entries, and the members' stations that it has a link with.
    Heads {
        heads: Vec<EntryId>,
        reach: Vec<Contact>,
    },
    /// Asks for the entries that follow `after`, or for those that are neither in `have` nor
    /// ancestors of one that is.
    Want {
        serial: u32,
        have: Vec<EntryId>,
        after: Option<Arrival>,
    },
    Page(LogPage),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LogPage {
    /// The `Want` that it answers. None for entries that are passed on unasked.
    pub serial: Option<u32>,
    /// Parents first.
    pub entries: Vec<AgedEntry>,
    /// Set if more follow.
    pub after: Option<Arrival>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AgedEntry {
    pub entry: SignedEntry,
    pub age_ms: u64,
}

/// Receipts for an author whose station can be reached only through a third.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RelayedReceipts {
    pub to: StationId,
    pub receipts: Vec<Receipt>,
}

impl Signable for RelayedReceipts {
    const PURPOSE: &str = "receipts";
}
