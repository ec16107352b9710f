//! The record of a managed collab, which only its manager's station writes.

use std::{collections::BTreeSet, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    contact::Contact,
    ids::{CollabId, InviteId, MsgId, Nonce, SeatId, SessionCode, StationId},
    mail::Author,
    session::Nameable,
    signed::{Seal, Signable, Signed, Signer},
    term::Term,
    text::{Body, Name, Topic},
    time::Timestamp,
    to_json,
};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum CollabState {
    /// Nobody but the creator has been seated yet.
    Proposed,
    Active,
    /// Each station decides this for itself, so no ledger has this state.
    Frozen,
    Completed,
    /// Ended before it became active, or by `ws_decide` while it was frozen.
    Terminated,
}

impl CollabState {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Completed | Self::Terminated)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum FreezeReason {
    ManagerOffline,
    ManagerFork,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum SeatState {
    Joining,
    Member,
    Left,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Member {
    #[serde(flatten)]
    pub who: Author,
    pub state: SeatState,
    pub join_seq: u32,
    /// The invitation behind this seat; none for the creator. It tells a seat from an earlier one
    /// of the same session.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub invite: Option<InviteId>,
    #[serde(default)]
    pub dormant: bool,
}

impl Nameable for Member {
    fn code(&self) -> SessionCode {
        self.who.seat.session.code()
    }

    fn name(&self) -> Option<&Name> {
        Some(&self.who.name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LedgerChange {
    Created,
    Joined,
    Left,
    Removed,
    /// Removed because its station stayed silent for `messageTtlMs`.
    Lapsed,
    TopicChanged,
    /// The event names the new manager.
    ManagerChanged,
    Ended,
    /// A change of a later release.
    #[serde(other)]
    Other,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LedgerEvent {
    pub ts: Timestamp,
    pub event: LedgerChange,
    pub session_code: SessionCode,
    pub name: Name,
    /// The version of the ledger that first had it. It is 0 if release 0.1 stored it.
    #[serde(default)]
    pub version: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ledger {
    pub version: u32,
    pub name: Name,
    pub topic: Topic,
    pub status: CollabState,
    pub manager_term: u32,
    pub manager: Option<SeatId>,
    pub members: Vec<Member>,
    pub events: Vec<LedgerEvent>,
    /// None if release 0.1 stored it.
    #[serde(rename = "birth")]
    pub seed: Option<CollabSeed>,
    /// The latest terms, oldest first.
    #[serde(default)]
    pub terms: Vec<Signed<Term>>,
    /// Where the members' stations are, in case one of them becomes the manager's.
    #[serde(default)]
    pub contacts: Vec<Contact>,
    #[serde(default)]
    pub lasting: bool,
    /// The manager's station knows of a second manager.
    #[serde(default)]
    pub forked: bool,
    /// What was left of the takeover window when this was signed.
    #[serde(default)]
    pub window_ms: u64,
}

/// What a collab's id is derived from. Only those who were invited know the nonce.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CollabSeed {
    pub origin: StationId,
    pub nonce: Nonce,
}

impl CollabSeed {
    pub fn id(self) -> CollabId {
        CollabId::derive(self.origin, self.nonce)
    }
}

impl Signable for Ledger {
    const PURPOSE: &str = "ledger";
}

/// A ledger as it travels. It keeps the fields of later releases, because the seal covers them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SignedLedger {
    ledger: Arc<Map<String, Value>>,
    /// None in an outbox row that release 0.1 stored. No station takes such a ledger.
    pub seal: Option<Seal>,
}

impl SignedLedger {
    pub fn new(signer: &Signer, collab: CollabId, ledger: &Ledger) -> Self {
        let text = to_json(ledger);
        let ledger = serde_json::from_str(&text).expect("a ledger is an object");
        Self { ledger, seal: Some(signer.seal::<Ledger>(collab, &text)) }
    }

    /// What it says, whether or not it is genuine.
    pub fn read(&self) -> Option<Ledger> {
        Ledger::deserialize(&*self.ledger).ok()
    }

    /// The station that has really signed it.
    pub fn signer(&self, collab: CollabId) -> Option<StationId> {
        let seal = self.seal?;
        if !seal.covers::<Ledger>(collab, &to_json(&self.ledger)) {
            return None;
        }
        Some(seal.key.id())
    }
}

impl Ledger {
    pub fn member(&self, seat: &SeatId) -> Option<&Member> {
        self.members.iter().find(|member| member.who.seat == *seat)
    }

    /// The full members, without those who are joining or have left.
    pub fn seated(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| member.state == SeatState::Member)
    }

    /// Members, and those who are joining.
    pub fn present(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| member.state != SeatState::Left)
    }

    pub fn seats(&self, seat: &SeatId) -> bool {
        self.seated().any(|member| member.who.seat == *seat)
    }

    pub fn seated_stations(&self) -> BTreeSet<StationId> {
        self.seated().map(|member| member.who.seat.station).collect()
    }

    pub fn manager_member(&self) -> Option<&Member> {
        self.member(self.manager.as_ref()?)
    }

    pub fn is_manager(&self, seat: &SeatId) -> bool {
        self.manager.as_ref() == Some(seat)
    }
}

/// A `progress` message on the board. Entries travel singly, apart from the ledger.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BoardEntry {
    pub seq: u32,
    pub msg_id: MsgId,
    pub ts: Timestamp,
    pub from: Author,
    pub text: Body,
}

pub const MAX_SEATS: usize = 32;

pub const BOARD_ENTRIES: u32 = 200;

/// The ledger keeps this many past members, and `MAX_EVENTS` events, so that it fits in a frame and
/// in a result.
const MAX_DEPARTED: usize = 32;

const MAX_EVENTS: usize = 50;

/// Edits by the manager's station, of a ledger that is yet to be published.
impl Ledger {
    pub fn record(&mut self, now: Timestamp, event: LedgerChange, who: &Author) {
        let session_code = who.seat.session.code();
        let name = who.name.clone();
        let version = self.version.saturating_add(1);
        self.events.push(LedgerEvent { ts: now, event, session_code, name, version });
        self.events.drain(..self.events.len().saturating_sub(MAX_EVENTS));
    }

    /// Marks a member as having left, and forgets the oldest past member if there are too many.
    pub fn retire(&mut self, now: Timestamp, seat: &SeatId, how: LedgerChange) {
        let Some(at) = self.members.iter().position(|member| member.who.seat == *seat) else {
            return;
        };
        let member = self.members.remove(at);
        self.record(now, how, &member.who);
        self.members.push(Member { state: SeatState::Left, dormant: false, ..member });

        let has_left = |member: &Member| member.state == SeatState::Left;
        let departed = self.members.iter().filter(|member| has_left(member)).count();
        if departed > MAX_DEPARTED
            && let Some(oldest) = self.members.iter().position(has_left)
        {
            self.members.remove(oldest);
        }
    }
}
