//! The requests and queries that every mode takes.

use serde::{Deserialize, Serialize};
use waystation_protocol::{
    error::Failure,
    ids::{CollabId, MsgId, SessionId},
    mail::Author,
};

use super::Collab;
use crate::{
    arguments::{
        Addressed, InviteAnswer, InviteOutcome, Invitee, InvitesSent, LedgerPage, MessageDraft,
        SeatCommand,
    },
    direct::{self, Conversation},
    dispatch, forum, managed,
    request::{Caller, Denial, Done, Query, Request, RequestKind},
    step::Step,
    summary::Summary,
    world::World,
};

impl Request for SeatCommand {
    type Target = Collab;
    type Caller = Caller;
    type Reply = Done;

    fn run(self, collab: &mut Collab, step: &mut Step, caller: &Caller) -> Result<Done, Denial> {
        collab.mode_mut().command(step, &caller.session, self)?;
        Ok(Done::Done)
    }
}

#[derive(Clone)]
pub struct SendMessage(pub MessageDraft);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Sent {
    #[serde(rename = "sent")]
    Managed(managed::Sent),
    #[serde(rename = "posted")]
    Forum(forum::Posted),
    #[serde(rename = "dispatch")]
    Dispatch(dispatch::Sent),
    #[serde(rename = "direct")]
    Direct(direct::Sent),
}

impl Sent {
    /// The message and its receivers. None for an ack without text.
    pub fn message(&self) -> Option<(MsgId, &[Addressed])> {
        match self {
            Self::Managed(sent) => Some((sent.msg_id, &sent.to)),
            Self::Forum(posted) => Some((posted.msg_id, &posted.to)),
            Self::Dispatch(sent) => sent.message(),
            Self::Direct(sent) => Some((sent.msg_id, std::slice::from_ref(&sent.to))),
        }
    }
}

impl Request for SendMessage {
    type Target = Collab;
    type Caller = Caller;
    type Reply = Sent;
    const KIND: RequestKind = RequestKind::Send;

    fn run(self, collab: &mut Collab, step: &mut Step, caller: &Caller) -> Result<Sent, Denial> {
        let Self(draft) = self;
        let session = &caller.session;
        Ok(match collab {
            Collab::Managed(managed) => Sent::Managed(managed.send(step, session, &draft)?),
            Collab::Forum(forum) => Sent::Forum(forum.post(step, session, &draft)?),
            Collab::Dispatch(group) => Sent::Dispatch(group.send(step, session, draft)?),
            Collab::Direct(conversation) => Sent::Direct(conversation.send(step, session, &draft)?),
        })
    }
}

/// Passes if the session may invite.
#[derive(Clone)]
pub struct MayInvite(pub SessionId);

impl Query for MayInvite {
    type Target = Collab;
    type Reply = ();

    fn run(self, collab: &Collab, world: &World) -> Result<(), Failure> {
        match collab {
            Collab::Managed(managed) => managed.as_acting_manager(world, &self.0).map(drop),
            Collab::Forum(forum) => forum.check_member(&self.0),
            Collab::Dispatch(_) => Err(dispatch::no_invitations()),
            Collab::Direct(_) => Err(direct::only_two()),
        }
    }
}

#[derive(Clone)]
pub struct Invite(pub Vec<Invitee>);

impl Request for Invite {
    type Target = Collab;
    type Caller = Caller;
    type Reply = InvitesSent;
    const STORED_UNDER: &[&str] = &["invited"];

    fn run(
        self,
        collab: &mut Collab,
        step: &mut Step,
        caller: &Caller,
    ) -> Result<InvitesSent, Denial> {
        match collab {
            Collab::Managed(managed) => managed.change(step, |managed, step| {
                Ok(managed.invite(step, &caller.session, &self.0)?)
            }),
            Collab::Forum(forum) => {
                forum.change(step, |forum, step| forum.invite(step, caller, &self.0))
            }
            Collab::Dispatch(_) => Err(dispatch::no_invitations().into()),
            Collab::Direct(_) => Err(direct::only_two().into()),
        }
    }
}

impl Request for InviteAnswer {
    type Target = Collab;
    type Caller = Caller;
    type Reply = InviteOutcome;

    fn run(
        self,
        collab: &mut Collab,
        step: &mut Step,
        caller: &Caller,
    ) -> Result<InviteOutcome, Denial> {
        match collab {
            Collab::Managed(managed) => {
                managed.change(step, |managed, step| managed.answer(step, caller, self))
            }
            Collab::Forum(forum) => {
                forum.change(step, |forum, step| forum.answer(step, caller, self))
            }
            Collab::Dispatch(_) => Err(dispatch::no_invitations().into()),
            Collab::Direct(conversation) => conversation.answer(step, caller, self.approve),
        }
    }
}

/// A page of the ledger, as far as `reader` may see it.
#[derive(Clone)]
pub struct ReadLedger {
    pub reader: SessionId,
    pub page: LedgerPage,
}

/// A forum's posts and a group's messages are in the store, and are not part of it.
pub enum Ledger {
    Managed(Box<managed::LedgerView>),
    Forum(Box<forum::ForumView>),
    Dispatch(Box<dispatch::TaskPage>),
}

#[derive(Clone)]
pub struct ReadSummary;

impl Query for ReadSummary {
    type Target = Collab;
    type Reply = Summary;

    fn run(self, collab: &Collab, world: &World) -> Result<Summary, Failure> {
        Ok(collab.mode().summary(world.me))
    }
}

impl Query for ReadLedger {
    type Target = Collab;
    type Reply = Ledger;

    fn run(self, collab: &Collab, world: &World) -> Result<Ledger, Failure> {
        let Self { reader, page } = self;
        Ok(match collab {
            Collab::Managed(managed) => {
                Ledger::Managed(Box::new(managed.view(world, &reader, &page)?))
            }
            Collab::Forum(forum) => Ledger::Forum(Box::new(forum.view(world, &reader)?)),
            Collab::Dispatch(group) => {
                Ledger::Dispatch(Box::new(group.page(world, &reader, &page)?))
            }
            Collab::Direct(_) => return Err(direct::no_ledger()),
        })
    }
}

/// Sends direct mail to `to`, and opens the conversation if it is the first.
#[derive(Clone)]
pub struct SendDirect {
    pub to: Author,
    pub draft: MessageDraft,
}

impl Request for SendDirect {
    type Target = Conversation;
    type Caller = Caller;
    type Reply = Sent;
    const KIND: RequestKind = RequestKind::Open;

    fn open(&self, _: CollabId, world: &World, caller: &Caller) -> Option<Conversation> {
        Some(Conversation::new(world.author(&caller.session)?, self.to.clone()))
    }

    fn run(self, it: &mut Conversation, step: &mut Step, caller: &Caller) -> Result<Sent, Denial> {
        Ok(Sent::Direct(it.send_to(step, &caller.session, self.to, &self.draft)?))
    }
}
