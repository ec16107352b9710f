//! Identifiers. Only these say who or what is meant; names are for display.

use std::{fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::serde_as_text;

#[derive(Debug, thiserror::Error)]
#[error("expected {0}")]
pub struct BadId(pub(super) &'static str);

/// The first `N` bytes of the SHA-256 of `parts`.
pub fn digest<const N: usize>(parts: &[&[u8]]) -> [u8; N] {
    let hash = parts.iter().fold(Sha256::new(), Sha256::chain_update).finalize();
    std::array::from_fn(|at| hash[at])
}

macro_rules! hex_ids {
    ($($(#[$doc:meta])* $name:ident($bytes:literal, $expected:literal);)+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub struct $name(pub [u8; $bytes]);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&hex::encode(self.0))
            }
        }

        impl FromStr for $name {
            type Err = BadId;

            fn from_str(text: &str) -> Result<Self, BadId> {
                hex::FromHex::from_hex(text).map(Self).map_err(|_| BadId($expected))
            }
        }

        serde_as_text!($name);
    )+};
}

hex_ids! {
    /// A station's public Ed25519 key.
    StationKey(32, "a key of 64 hex digits");
    /// A station's `instanceId`, derived from its key.
    StationId(16, "an instance id of 32 hex digits");
    /// The short form of a session id, which strangers may see.
    SessionCode(4, "a session code of 8 hex digits");
    /// Proves that a call is the second step of a consent.
    ConfirmToken(8, "a token of 16 hex digits");
    /// Names something that waits for the person. Random, and short enough to type.
    AskId(4, "an ask's id of 8 hex digits");
    /// A random value that is used once.
    Nonce(16, "32 hex digits");
    /// One start of a core. Random.
    RunId(8, "a run id of 16 hex digits");
    /// Tells a station's key file from a copy of it.
    KeyFileId(8, "a key file's id of 16 hex digits");
    /// Shows a station that the answer to its probe was made with its own secret key.
    KeyProof(8, "a proof of 16 hex digits");
    /// The hash of a manager's term.
    TermId(32, "a term id of 64 hex digits");
    /// The hash of an entry of a shared log.
    EntryId(32, "an entry id of 64 hex digits");
    /// The hash of a shared record's text.
    TextHash(32, "a hash of 64 hex digits");
    /// BLAKE3.
    FileHash(32, "a hash of 64 hex digits");
    /// Ed25519.
    Signature(64, "a signature of 128 hex digits");
}

impl StationKey {
    pub fn id(&self) -> StationId {
        StationId(digest(&[&self.0]))
    }
}

impl KeyFileId {
    /// `created` counts from the Unix epoch.
    pub fn derive(inode: u64, created: std::time::Duration) -> Self {
        let parts = [&inode.to_le_bytes()[..], &created.as_nanos().to_le_bytes()];
        Self(digest(&parts))
    }
}

impl StationId {
    /// What people compare: the first 12 digits, in groups of four.
    pub fn fingerprint(&self) -> String {
        self.0[..6].chunks(2).map(hex::encode).collect::<Vec<_>>().join("-")
    }

    /// Whether `text` is this id or its fingerprint, however that is grouped.
    pub fn is_written_as(&self, text: &str) -> bool {
        // Any longer text is no id, and may be as long as a call.
        if text.len() > 100 {
            return false;
        }
        let digits = text.replace(['-', ' '], "").to_lowercase();
        matches!(digits.len(), 12 | 32) && self.to_string().starts_with(&digits)
    }
}

macro_rules! uuid_ids {
    ($($(#[$doc:meta])* $name:ident;)+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub struct $name(pub Uuid);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl FromStr for $name {
            type Err = BadId;

            fn from_str(text: &str) -> Result<Self, BadId> {
                text.parse().map(Self).map_err(|_| BadId("a UUID"))
            }
        }

        serde_as_text!($name);
    )+};
}

uuid_ids! {
    /// Of a hook's report. Later ones sort later.
    ReportId;
    CollabId;
    /// The same for the sender and every receiver.
    MsgId;
    /// Names an invitation, or a request to join.
    InviteId;
    /// Names an offer of the manager's role.
    OfferId;
    ClaimId;
    /// Names one tool call, so that a repeat takes effect once. A UUIDv7: calls sort by age.
    CallId;
}

impl CollabId {
    /// Stands in an inbox for the collab of what the person writes to a session, which has none.
    pub const NONE: Self = Self(Uuid::nil());
    /// The version of UUIDs that are made from names. No other collab's id has it.
    const CONVERSATIONS: uuid::Version = uuid::Version::Sha1;

    /// Only `creator` can show a nonce for this id, so nobody else can invite to it.
    pub fn derive(creator: StationId, nonce: Nonce) -> Self {
        Self::hashed(&[b"waystation collab", &creator.0, &nonce.0])
    }

    /// The conversation of two sessions. Both of their stations derive the same id.
    pub fn of_conversation(one: &SeatId, other: &SeatId) -> Self {
        let [first, second] = [one.min(other), one.max(other)];
        // A session id holds no NUL, so two pairs never give the same bytes.
        let hash = digest(&[
            b"waystation conversation",
            &first.station.0,
            &second.station.0,
            first.session.0.as_bytes(),
            b"\0",
            second.session.0.as_bytes(),
        ]);
        Self(
            uuid::Builder::from_bytes(hash)
                .with_variant(uuid::Variant::RFC4122)
                .with_version(Self::CONVERSATIONS)
                .into_uuid(),
        )
    }

    /// Whether the id is kept for a conversation, so that no other collab may take it.
    pub fn is_for_conversation(self) -> bool {
        self.0.get_version() == Some(Self::CONVERSATIONS)
    }

    /// The id under which the part of a conversation that starts with `first` is archived.
    pub fn part_from(self, first: MsgId) -> Self {
        Self::hashed(&[b"waystation part", self.0.as_bytes(), first.0.as_bytes()])
    }

    fn hashed(parts: &[&[u8]]) -> Self {
        Self(uuid::Builder::from_custom_bytes(digest(parts)).into_uuid())
    }
}

impl MsgId {
    /// The id under which the same task is sent again. It is derived, because a mode's rules cannot
    /// draw random numbers.
    pub fn successor(self) -> Self {
        let hash = digest(&[b"waystation again", self.0.as_bytes()]);
        Self(uuid::Builder::from_custom_bytes(hash).into_uuid())
    }
}

/// The leader numbers a group's jobs and landings in the order in which it asks for them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct JobId(pub u32);

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

const INVITEE: &str = "invitee:";
const COMMAND_LINE: &str = "cli-";

/// One AI client conversation. Safe as a file name.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct SessionId(Arc<str>);

impl SessionId {
    pub fn generate() -> Self {
        Self(Uuid::new_v4().to_string().into())
    }

    /// The session as which commands act under this name.
    pub fn of_command_line(name: &str) -> Result<Self, BadId> {
        format!("{COMMAND_LINE}{name}").parse()
    }

    pub fn is_command_line(&self) -> bool {
        self.0.starts_with(COMMAND_LINE)
    }

    /// The session that a call spawns, however often the call is repeated.
    pub fn spawned_by(call: CallId) -> Self {
        let hash = digest(&[b"waystation spawn", call.0.as_bytes()]);
        Self(uuid::Builder::from_random_bytes(hash).into_uuid().to_string().into())
    }

    /// Stands for an invited session in the record of a delivery, because its id is known only once
    /// it has accepted. With no `code`, it stands for any session of the invited station.
    pub fn invitee(code: Option<SessionCode>) -> Self {
        let code = code.map_or("any".into(), |code| code.to_string());
        Self(format!("{INVITEE}{code}").into())
    }

    pub fn is_invitee(&self) -> bool {
        self.0.starts_with(INVITEE)
    }

    /// How a sentence names it.
    pub fn described(&self) -> String {
        match self.0.strip_prefix(INVITEE) {
            Some("any") => "any invited session".into(),
            _ => format!("session {}", self.code()),
        }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn code(&self) -> SessionCode {
        if let Some(code) = self.0.strip_prefix(INVITEE).and_then(|code| code.parse().ok()) {
            return code;
        }
        match Uuid::try_parse(&self.0) {
            Ok(id) if id.get_version_num() == 4 => SessionCode(id.as_fields().0.to_be_bytes()),
            _ => SessionCode(digest(&[self.0.as_bytes()])),
        }
    }
}

impl fmt::Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl FromStr for SessionId {
    type Err = BadId;

    fn from_str(text: &str) -> Result<Self, BadId> {
        let allowed = |c: char| c.is_alphanumeric() || "-_.:@+ ".contains(c);
        let fits = (1..=128).contains(&text.chars().count());
        if fits && text.chars().all(allowed) && !text.starts_with(['.', ' ']) {
            return Ok(Self(text.into()));
        }
        Err(BadId("a session id of 1-128 letters, digits, spaces and -_.:@+, with no leading dot"))
    }
}

serde_as_text!(SessionId);

/// A session and its station. Local and remote members have the same kind of id, so one code path
/// serves both.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SeatId {
    #[serde(rename = "instanceId")]
    pub station: StationId,
    #[serde(rename = "sessionId")]
    pub session: SessionId,
}

/// A position in a station's inboxes, in arrival order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Cursor(pub i64);

/// Tells one run of frame numbers from another. Random, so that a restored backup starts a new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Epoch(pub i64);

/// Orders all data frames that one run of a core sends, also across links and epochs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FrameSerial(pub u64);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct OutboxId(pub i64);

#[cfg(test)]
mod tests {
    use super::*;

    fn code(id: &str) -> String {
        id.parse::<SessionId>().unwrap().code().to_string()
    }

    #[test]
    fn a_code_is_the_start_of_a_uuid_v4_and_a_hash_of_anything_else() {
        assert_eq!(code("bd82bcaa-8bef-4925-b4d5-4adfbbd62be6"), "bd82bcaa");
        assert_eq!(code("abc"), "ba7816bf");
        assert_ne!(code("019b5a3e-8bef-7925-b4d5-4adfbbd62be6"), "019b5a3e");
    }

    #[test]
    fn a_session_id_cannot_be_a_path() {
        for bad in ["", "..", "../x", "a/b", "a\\b", "a\nb", &"x".repeat(129)] {
            assert!(bad.parse::<SessionId>().is_err(), "{bad:?}");
        }
    }

    #[test]
    fn a_station_is_named_by_its_id_or_fingerprint() {
        let id: StationId = "00112233445566778899aabbccddeeff".parse().unwrap();
        assert_eq!(id.fingerprint(), "0011-2233-4455");
        assert!(id.is_written_as("0011 2233 4455") && id.is_written_as(&id.to_string()));
        assert!(!id.is_written_as("0011"));
    }
}
