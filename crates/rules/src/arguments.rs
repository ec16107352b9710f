//! The arguments and replies that several modes have in common.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use waystation_protocol::{
    delivery::Why,
    error::{Code, Failure},
    files::Attachments,
    ids::{InviteId, MsgId, Nonce, SeatId, SessionCode, StationId},
    mail::{Author, Message, MessageType},
    person::UserText,
    sharing::Outgoing,
    task::{TaskId, Work},
    text::{Body, MAX_MESSAGE_CHARS, Name, Reason, Search, Topic, check_length},
    time::Timestamp,
};

/// Stands before the words that the person sends through a seat.
pub(crate) const FROM_USER: &str = "My user writes:";

#[derive(Clone)]
pub struct NewCollab {
    pub nonce: Nonce,
    pub name: Name,
    pub topic: Topic,
    pub lasting: bool,
    pub invitees: Vec<Invitee>,
}

/// Records of working memory for the collab's log.
pub struct RecordsToShare {
    pub author: Author,
    pub records: Vec<Outgoing>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Invitee {
    pub invite: InviteId,
    pub station: StationId,
    /// `None` invites every live session on that station.
    pub session: Option<SessionCode>,
}

/// Names invitations to withdraw.
#[derive(Clone, Copy)]
pub enum InviteSelector {
    Id(InviteId),
    Target(StationId, Option<SessionCode>),
}

#[derive(Clone)]
pub struct InviteAnswer {
    pub invite: Option<InviteId>,
    pub approve: bool,
    pub reason: Option<Reason>,
}

/// A message as its sender gave it. What it may hold depends on the mode.
#[derive(Clone)]
pub struct MessageDraft {
    pub msg_id: MsgId,
    pub hop: u32,
    pub kind: Option<MessageType>,
    pub text: Option<Body>,
    pub reply_to: Option<MsgId>,
    pub work: Work,
    pub files: Option<Arc<Attachments>>,
    pub ack_for: Option<MsgId>,
    /// For direct mail: the sender is told when the receiver's turn has ended.
    pub when_idle: bool,
    /// The person has written it, and not the session that sends it.
    pub is_from_user: bool,
    /// An instance id, a station's name or its address.
    pub station: Option<String>,
    pub session: Option<String>,
    pub sessions: Option<Vec<String>>,
}

impl MessageDraft {
    pub fn new(msg_id: MsgId) -> Self {
        Self {
            msg_id,
            hop: 0,
            kind: None,
            text: None,
            reply_to: None,
            work: Work::default(),
            files: None,
            ack_for: None,
            when_idle: false,
            is_from_user: false,
            station: None,
            session: None,
            sessions: None,
        }
    }

    /// The person's words, as a message from a seat of theirs.
    ///
    /// Its first line only informs. A session could write the same, so receivers take it as data.
    pub(crate) fn from_user(
        msg_id: MsgId,
        kind: MessageType,
        words: &UserText,
    ) -> Result<Self, Failure> {
        let text = format!("{FROM_USER}\n{}", words.as_str()).try_into();
        let text =
            text.map_err(|error| Code::MessageTooLong.because(format!("The text {error}.")))?;
        Ok(Self { kind: Some(kind), text: Some(text), is_from_user: true, ..Self::new(msg_id) })
    }

    pub(crate) fn named_sessions(&self) -> impl Iterator<Item = &str> {
        self.sessions.iter().flatten().chain(&self.session).map(String::as_str)
    }

    pub fn lacks_text(&self) -> Failure {
        Code::InvalidMessageText.because("text is required, and must not be blank.")
    }

    /// Builds the message for any mode but dispatch, and refuses what is only for that.
    pub(crate) fn compose(&self) -> Result<Message, Failure> {
        let Self { msg_id, hop, reply_to, .. } = *self;
        if let Some(field) = self.first_dispatch_field() {
            return Err(Code::DispatchFieldRefused
                .because(format!("{field} is only for a dispatch group.")));
        }

        let kind = self.kind.unwrap_or_default();
        let text = self.text.clone().ok_or_else(|| self.lacks_text())?;
        if kind.is_only_for_dispatch() {
            let problem = Code::InvalidMessageType
                .because(format!("Type {kind} is only for a dispatch group."));
            return Err(problem.hint("Use reply, question, task, issue, stop, progress or topic."));
        }
        check_length(text.as_str(), MAX_MESSAGE_CHARS)
            .map_err(|error| Code::MessageTooLong.because(format!("text {error}.")))?;
        Ok(Message {
            msg_id,
            kind,
            text,
            reply_to,
            hop,
            files: self.files.clone(),
            work: Arc::default(),
        })
    }

    /// Whether `toSessionIds` names at least one session.
    pub(crate) fn has_session_list(&self) -> bool {
        self.sessions.as_ref().is_some_and(|sessions| !sessions.is_empty())
    }

    /// The name of the first field that is set although only a dispatch group takes it.
    fn first_dispatch_field(&self) -> Option<&'static str> {
        if let Some(field) = self.work.any_field() {
            Some(field)
        } else if self.ack_for.is_some() {
            Some("ackFor")
        } else if self.has_session_list() {
            Some("toSessionIds")
        } else {
            None
        }
    }
}

#[derive(Clone, Default)]
pub struct LedgerPage {
    pub limit: usize,
    pub before: Option<u32>,
    pub after_task: Option<TaskId>,
    pub search: Search,
}

/// One receiver of a message that was sent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Addressed {
    pub seat: SeatId,
    /// Why the message will wait, if that is known already.
    pub held: Option<Why>,
}

/// What a seat can do in every mode. The reply says only that it was done.
#[derive(Clone)]
pub enum SeatCommand {
    Mute(bool),
    Leave,
    /// The manager or master removes the member that this names.
    Remove(String),
    End,
    Withdraw(InviteSelector),
    Share(Arc<RecordsToShare>),
}

/// The invitations that were sent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InvitesSent {
    /// One id for each invitee.
    pub invites: Vec<InviteId>,
    pub expires: Timestamp,
}

/// What a session's answer has made of its invitation.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum InviteOutcome {
    Accepted,
    Declined,
}
