//! Frames between stations. A frame's sender is known from its link's key, never from a field.
//!
//! Unknown fields are ignored, and an unknown kind is refused in a way that its sender can report.

use std::{net::SocketAddr, ops::RangeInclusive};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{
    contact::Names,
    delivery::{Receipt, Why},
    direct::{DirectMail, ForPaired, Idle},
    dispatch::{DispatchMsg, GroupInfo},
    ids::{
        AskId, CollabId, Epoch, FrameSerial, InviteId, KeyFileId, MsgId, Nonce, OfferId, RunId,
        SeatId, SessionCode, SessionId, StationId, TermId,
    },
    is_false,
    ledger::{BoardEntry, CollabSeed, SignedLedger},
    log::{Gossip, RelayedReceipts, SignedEntry, Tracked},
    mail::Message,
    query::{PeerQuery, Response},
    session::{Presence, SessionCard},
    sharing::{ErasureNumber, Erasures},
    signed::Signed,
    term::LedgerPosition,
    text::{Name, Reason, Topic},
};

/// Names the protocol and its version in the link's handshake.
pub const ALPN: &[u8] = b"waystation/1";
/// Room for the longest message or ledger. A longer frame is refused by its length prefix.
pub const MAX_FRAME_BYTES: usize = 256 * 1024;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", content = "body", rename_all = "kebab-case")]
pub enum Frame {
    /// Asks for an `About` that repeats this number. Also the heartbeat.
    Ask(u32),
    About(About),
    Data(Data),
    Ack(Ack),
    Hint {
        collab: CollabId,
        hint: Hint,
    },
    /// The receiver of this stream had put off its first waiting frame, and may be able to take it
    /// now.
    Again {
        collab: CollabId,
    },
    Query {
        serial: u32,
        query: PeerQuery,
    },
    Response {
        serial: u32,
        response: Response,
    },
    Erasures(Erasures),
    /// The receiver has committed the sender's erasures up to this one.
    Erased(ErasureNumber),
    /// The answer to a frame that could not be read.
    Unsupported {
        kind: Name,
    },
    /// The sender has met the receiver's key in two places.
    KeyConflict(KeyConflict),
    /// The sender is stopping.
    Bye {},
}

impl Frame {
    pub fn encode(&self) -> bytes::Bytes {
        super::to_json(self).into()
    }

    /// Reads a frame. If it cannot be read, the error is the kind that it claims to be.
    pub fn decode(bytes: &[u8]) -> Result<Self, Name> {
        #[derive(Deserialize)]
        struct Envelope<'a> {
            kind: String,
            #[serde(borrow)]
            body: &'a RawValue,
        }

        let Envelope { kind, body } =
            serde_json::from_slice(bytes).map_err(|_| Name::fitted("malformed"))?;

        // The frame is put together again with its tag first. If the body came first, serde would
        // have to buffer it, which it cannot do with a raw payload.
        serde_json::from_str(&format!(r#"{{"kind":{},"body":{body}}}"#, super::to_json(&kind)))
            .map_err(|_| Name::fitted(&kind))
    }
}

/// What a station tells another about itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct About {
    /// The `Ask` that this answers, or 0.
    #[serde(default)]
    pub answers: u32,
    pub name: Name,
    pub version: Name,
    pub port: u16,
    pub link_port: u16,
    pub sessions: Vec<SessionCard>,
    /// None from release 0.2, as is `key_file`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<RunId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_file: Option<KeyFileId>,
    /// Set if the sender is paired with the receiver.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paired: Option<ForPaired>,
    /// The sender's open asks. Empty unless it is paired with the receiver.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub asks: Vec<AskId>,
    /// Changes whenever the sender's memory does. None unless it keeps that in step with the receiver's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<Nonce>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct KeyConflict {
    /// The link address of the other core. None if the two take turns.
    pub other: Option<SocketAddr>,
    /// The sender goes on exchanging mail with the receiver.
    pub gets_mail: bool,
}

/// One numbered item of the stream (station, collab, epoch).
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Data {
    pub collab: CollabId,
    pub epoch: Epoch,
    pub seq: u32,
    /// The lowest number that the sender still holds. Nothing below it will come again.
    pub floor: u32,
    pub age_ms: u64,
    /// A frame that is sent again gets a new one. Release 0.2 sends none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub serial: Option<FrameSerial>,
    /// A [`Payload`], left unread so that one of an unknown kind still uses up its number.
    pub payload: Box<RawValue>,
}

/// The receiver has committed the stream up to `through`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ack {
    pub collab: CollabId,
    pub epoch: Epoch,
    pub through: u32,
    /// Every ack repeats the refusals that it covers, so losing one never turns a no into a yes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub refused: Vec<RefusedRun>,
    /// The receiver keeps nothing of this stream, and ignored what came after `through`.
    #[serde(default)]
    pub unkept: bool,
}

impl Ack {
    /// Makes an ack that refuses `data` without anything being stored.
    ///
    /// Returns `None` unless `data` is the first frame that its sender still holds. An ack for a
    /// later frame would also acknowledge those before it, and the sender would take them as
    /// delivered.
    pub fn refusing(data: &Data, refusal: Refusal) -> Option<Self> {
        if data.seq != data.floor {
            return None;
        }
        Some(Self {
            collab: data.collab,
            epoch: data.epoch,
            through: data.seq,
            refused: vec![RefusedRun { seqs: data.seq..=data.seq, refusal }],
            unkept: true,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RefusedRun {
    pub seqs: RangeInclusive<u32>,
    pub refusal: Refusal,
}

/// Why a payload had no effect.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Refusal {
    /// No such collab, or none that the sender may know of.
    UnknownCollab,
    NotEntitled,
    SeatLeft,
    CollabEnded,
    CollabFull,
    InviteGone,
    NoSuchSession,
    RateLimited,
    /// The receiver has a later ledger.
    Stale,
    /// The term is forced, and the receiver still hears from the manager before it.
    ManagerAlive,
    /// It was for the manager of a term that is over.
    ManagerChanged,
    WindowClosed,
    /// It reports on a task that is no longer with its sender.
    TaskNotYours,
    /// It is direct mail, and the receiver is not paired with its sender.
    NotPaired,
    /// Its receiver has `inboxMaxPerCollab` unread messages.
    InboxFull,
    /// Never sent: the receiver cannot judge the payload yet, and leaves it unacknowledged.
    NotYet,
    /// The payload is malformed, or of a kind that this release does not know.
    Unsupported,
    /// Not sent by a receiver: the payload outlived `messageTtlMs` in the outbox.
    Expired,
    #[serde(other)]
    Refused,
}

impl Refusal {
    /// What the sender of refused mail is told.
    pub fn why(self) -> Why {
        match self {
            Self::SeatLeft => Why::SeatLeft,
            Self::CollabEnded => Why::CollabEnded,
            Self::Expired => Why::Expired,
            Self::TaskNotYours => Why::TaskNotYours,
            Self::NotPaired => Why::NotPaired,
            Self::InboxFull => Why::InboxFull,
            _ => Why::Refused,
        }
    }
}

/// What the outbox carries: exactly once, and in order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Payload {
    Mail(Mail),
    /// How mail with files travels, so that a release which knows no files refuses it whole.
    MailWithFiles(Mail),
    Receipts {
        receipts: Vec<Receipt>,
    },
    // From the manager's station:
    Invite(Invite),
    Withdraw {
        invite: InviteId,
    },
    Admit {
        invite: InviteId,
        session: SessionId,
    },
    Dismiss {
        invite: InviteId,
        session: SessionId,
        reason: Option<Reason>,
    },
    /// Also from any other member's station, once it is sealed.
    Ledger(SignedLedger),
    Board {
        entry: BoardEntry,
    },
    /// Clears the board, which may differ from that of an earlier manager's station. All entries of
    /// the sender's board follow.
    NewBoard {},
    /// Offers the manager's role.
    Offer {
        offer: OfferId,
        session: SessionId,
        ttl_ms: u64,
    },
    /// The manager has gone: is this seat still there to inherit the role?
    #[serde(rename = "sound")]
    AskHeir {
        session: SessionId,
        term: TermId,
    },
    // To the manager's station:
    Accept {
        invite: InviteId,
        session: SessionId,
        names: Names,
    },
    Decline {
        invite: InviteId,
        session: SessionCode,
        reason: Option<Reason>,
    },
    /// Every session that was invited has answered.
    Answered {
        invite: InviteId,
    },
    Confirm {
        invite: InviteId,
        session: SessionId,
    },
    Rename {
        session: SessionId,
        names: Names,
        #[serde(default)]
        dormant: bool,
    },
    Leave {
        session: SessionId,
    },
    AskJoin {
        request: InviteId,
        session: SessionId,
        names: Names,
        ttl_ms: u64,
    },
    OfferAnswer {
        offer: OfferId,
        accept: bool,
        reason: Option<Reason>,
    },
    /// Answers `AskHeir`.
    #[serde(rename = "willing")]
    HeirReady {
        session: SessionId,
        term: TermId,
    },
    /// Asks for the role within the takeover window of this term.
    TakeOver {
        session: SessionId,
        term: TermId,
    },
    // In a forum, which answers invitations as above:
    ForumInvite(Invite),
    /// From its author's station to every member's. In a managed collab it goes by way of the host.
    Entry {
        entry: SignedEntry,
        tracked: Option<Tracked>,
    },
    Dispatch {
        #[serde(rename = "word")]
        msg: DispatchMsg,
    },
    // Between paired stations:
    Direct(DirectMail),
    Idle(Idle),
}

impl Payload {
    /// Returns the form in which it goes into the outbox.
    pub fn packed(self) -> Self {
        match self {
            Self::Mail(mail) if mail.message.files.is_some() => Self::MailWithFiles(mail),
            other => other,
        }
    }

    /// Returns the form in which a mode's rules get it.
    pub fn unpacked(self) -> Self {
        if let Self::MailWithFiles(mail) = self { Self::Mail(mail) } else { self }
    }

    /// The same mail for another session of the same station. Any other payload stays as it is.
    pub fn addressed_to(mut self, session: &SessionId) -> Self {
        if let Self::Mail(mail) | Self::MailWithFiles(mail) = &mut self {
            mail.to = session.clone();
        }
        self
    }

    /// The message that it carries, and the sessions that it is for.
    pub fn addressed(&self) -> Option<(MsgId, &[SessionId])> {
        match self {
            Self::Mail(mail) | Self::MailWithFiles(mail) => {
                Some((mail.message.msg_id, std::slice::from_ref(&mail.to)))
            }
            Self::Direct(mail) => Some((mail.message.msg_id, std::slice::from_ref(&mail.to))),
            Self::Entry { tracked: Some(tracked), .. } => Some((tracked.msg_id, &tracked.to)),
            _ => None,
        }
    }

    /// Returns how it makes a collab known to a station that does not have it, if it does.
    ///
    /// This `match` has no wildcard, so that a new payload must be placed in it. If that payload
    /// carries a message, `addressed` must know it too.
    pub fn opening(&self) -> Option<Opening<'_>> {
        match self {
            Self::Invite(invite) => Some(Opening::Managed(invite)),
            Self::ForumInvite(invite) => Some(Opening::Forum(invite)),
            Self::Dispatch { msg: DispatchMsg::GroupInfo { group_info, .. } } => {
                Some(Opening::Dispatch(group_info))
            }
            Self::Direct(mail) => Some(Opening::Direct(mail)),
            Self::Mail(_)
            | Self::MailWithFiles(_)
            | Self::Receipts { .. }
            | Self::Withdraw { .. }
            | Self::Admit { .. }
            | Self::Dismiss { .. }
            | Self::Ledger(_)
            | Self::Board { .. }
            | Self::NewBoard {}
            | Self::Offer { .. }
            | Self::AskHeir { .. }
            | Self::Accept { .. }
            | Self::Decline { .. }
            | Self::Answered { .. }
            | Self::Confirm { .. }
            | Self::Rename { .. }
            | Self::Leave { .. }
            | Self::AskJoin { .. }
            | Self::OfferAnswer { .. }
            | Self::HeirReady { .. }
            | Self::TakeOver { .. }
            | Self::Entry { .. }
            | Self::Dispatch { .. }
            | Self::Idle(_) => None,
        }
    }

    /// Whether a station that the collab does not know yet may send it.
    pub fn introduces_its_sender(&self) -> bool {
        self.opening().is_some()
            || matches!(self, Self::Ledger(_) | Self::AskJoin { .. } | Self::Entry { .. })
    }
}

/// The payload with which a collab of each mode first reaches another station.
#[derive(Clone, Copy)]
pub enum Opening<'a> {
    Managed(&'a Invite),
    Forum(&'a Invite),
    Dispatch(&'a GroupInfo),
    Direct(&'a DirectMail),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Mail {
    pub from: SessionId,
    pub to: SessionId,
    pub message: Message,
    /// It is past the sender's `maxReplyChain`.
    #[serde(default)]
    pub past_chain_limit: bool,
    /// The manager's term that it was sent in. None in dispatch, and in mail from the manager.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub term: Option<u32>,
    /// It was sent to an earlier manager too.
    #[serde(default, skip_serializing_if = "is_false")]
    pub again: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Invite {
    pub invite: InviteId,
    /// The collab's id must follow from this and the creator's station.
    pub nonce: Nonce,
    /// The creator's station. None: the sender.
    pub origin: Option<StationId>,
    pub name: Name,
    pub topic: Topic,
    pub from: Names,
    /// None: every live session.
    pub to: Option<SessionCode>,
    pub ttl_ms: u64,
}

impl Invite {
    pub fn seed(&self, sender: StationId) -> CollabSeed {
        CollabSeed { origin: self.origin.unwrap_or(sender), nonce: self.nonce }
    }
}

/// News that is worth having early and harmless to lose.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Hint {
    Receipts(Vec<Receipt>),
    /// From the manager's station, the only one that hears from every member.
    Presence(Vec<(SeatId, Presence)>),
    /// Says which ledger the sender has. A station that has a later one answers with that.
    #[serde(rename = "standing")]
    Position(LedgerPosition),
    /// Answers a `Position`: the receiver's seats were removed after that ledger.
    Unseated(LedgerPosition),
    Log(Gossip),
    /// Receipts that a third station passes on, because their author cannot be reached directly.
    #[serde(rename = "voucher")]
    RelayedReceipts(Signed<RelayedReceipts>),
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unknown_fields_and_their_order_do_not_matter() {
        let frame = br#"{"body":{"collab":"00000000-0000-0000-0000-000000000001","epoch":7,"seq":2,
            "floor":1,"ageMs":0,"payload":{"kind":"later"},"more":1},"new":true,"kind":"data"}"#;
        let Ok(Frame::Data(data)) = Frame::decode(frame) else { panic!("not read") };
        assert_eq!((data.seq, data.payload.get()), (2, r#"{"kind":"later"}"#));
    }

    #[test]
    fn an_unreadable_frame_is_named_by_its_kind() {
        let kind = |bytes: &[u8]| Frame::decode(bytes).unwrap_err().to_string();
        assert_eq!(kind(br#"{"kind":"later","body":[1]}"#), "later");
        assert_eq!(kind(b"\xff"), "malformed");
    }
}
