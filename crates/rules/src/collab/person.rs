//! What the person asks of a collab, in any mode and with no seat.

use waystation_protocol::{
    ask::{Answer, AnswerKind},
    consent::Consent,
    delivery::Urgency,
    error::{Code, Failure},
    ids::{CollabId, MsgId, SessionId},
    ledger::{FreezeReason, SeatState},
    mail::MessageType,
    notice::Event,
    person::{ActedFrom, UserText},
    session::Role,
    text::Reason,
};

use super::{Collab, SendMessage, Target};
use crate::{
    arguments::{InviteAnswer, MessageDraft},
    asks::{OpenAsk, Subject},
    dispatch::{self, Group},
    managed::{self, Managed, TakeOverOutcome},
    request::{Caller, Denial, Done, Query, Request},
    step::Step,
    world::World,
};

#[derive(Clone)]
pub struct ReadAsks;

impl Query for ReadAsks {
    type Target = Collab;
    type Reply = Vec<OpenAsk>;

    fn run(self, collab: &Collab, world: &World) -> Result<Vec<OpenAsk>, Failure> {
        Ok(collab.mode().asks(world))
    }
}

/// The person answers an ask. The reply is set if that has begun a takeover.
#[derive(Clone)]
pub struct AnswerAsk {
    pub collab: CollabId,
    pub subject: Subject,
    pub answer: Answer,
    pub from: ActedFrom,
    /// For the message that the answer may send.
    pub msg_id: MsgId,
}

impl Request for AnswerAsk {
    type Target = Collab;
    type Caller = ();
    type Reply = Option<TakeOverOutcome>;

    fn run(self, collab: &mut Collab, step: &mut Step, (): &()) -> Result<Self::Reply, Denial> {
        let Self { collab: id, subject, answer, from, msg_id } = self;
        // The look and the answer are one step, so a dialog cannot come between them.
        if collab.mode().asks(step.world).iter().all(|ask| ask.subject != subject) {
            return Err(Code::AskClosed.because("It has just been settled in another way.").into());
        }

        let approve = answer.kind == AnswerKind::Allow;
        let reason = answer.text.as_ref().map(|text| Reason::fitted(text.as_str()));
        let consenting = |session: &SessionId, consent| Caller {
            session: session.clone(),
            consent: Some(consent),
        };
        let (session, what) = match subject {
            Subject::Invitation { session, invite } => {
                let caller = consenting(&session, Consent::AcceptInvite(id, invite));
                InviteAnswer { invite: Some(invite), approve, reason }
                    .run(collab, step, &caller)?;
                (session, "the invitation")
            }
            Subject::HeldSender { session, .. } => {
                let caller = consenting(&session, Consent::AcceptSender(id));
                InviteAnswer { invite: None, approve, reason }.run(collab, step, &caller)?;
                (session, "the held sender")
            }
            Subject::JoinRequest { manager, request, joiner } => {
                let caller = consenting(&manager, Consent::ApproveJoin(id, request));
                let request = managed::AnswerJoin { wanted: joiner.to_string(), approve, reason };
                request.run(Managed::select_mut(collab)?, step, &caller)?;
                (manager, "a request to join")
            }
            Subject::Handover { session, offer } => {
                let caller = consenting(&session, Consent::AcceptHandover(id, offer));
                let request = managed::AnswerOffer { offer, accept: approve, reason };
                request.run(Managed::select_mut(collab)?, step, &caller)?;
                (session, "the offer of the manager's role")
            }
            Subject::Claim { session, claim } => {
                let caller = consenting(&session, Consent::AcceptClaim(claim));
                dispatch::AnswerClaim { claim, approve }.run(
                    Group::select_mut(collab)?,
                    step,
                    &caller,
                )?;
                (session, "the claim")
            }
            // The members are told of either outcome by the usual notices.
            Subject::Freeze { session, term, reason } => {
                let caller = consenting(&session, Consent::TakeOver(id, term));
                let managed = Managed::select_mut(collab)?;
                return Ok(match reason {
                    _ if answer.kind == AnswerKind::Deny => None,
                    FreezeReason::ManagerOffline => {
                        Some(managed::TakeOver.run(managed, step, &caller)?)
                    }
                    FreezeReason::ManagerFork => {
                        managed::Terminate.run(managed, step, &caller)?;
                        None
                    }
                });
            }
            Subject::Group(subject) => {
                Group::select_mut(collab)?.answer_ask(step, subject, answer, &from, msg_id)?;
                return Ok(None);
            }
        };

        let verb = if approve { "accepted" } else { "declined" };
        let mut text =
            format!("Your user has {verb} {what}, from {from}. Do not ask them about it.");
        if let Some(reason) = &answer.text {
            text += &format!(" Their reason: {}", reason.quoted_in_part());
        }
        step.notify(&session, Urgency::Ride, Event::UserAction.saying(text));
        Ok(None)
    }
}

/// The person writes into a collab. It goes out from the seat here that reaches the most others.
#[derive(Clone)]
pub struct Post {
    pub text: UserText,
    pub msg_id: MsgId,
    /// Set if the person's station may not write to a session that can bypass permission prompts.
    pub unless_guarded: Option<Failure>,
}

impl Request for Post {
    type Target = Collab;
    type Caller = ();
    type Reply = Done;

    fn run(self, collab: &mut Collab, step: &mut Step, (): &()) -> Result<Done, Denial> {
        let summary = collab.mode().summary(step.world.me);
        let seated = summary.seats.into_iter().filter(|(_, seat)| seat.state == SeatState::Member);
        let best =
            seated.min_by_key(|(_, seat)| !matches!(seat.role, Role::Manager | Role::Master));
        let (session, _) = best.ok_or_else(|| {
            Code::NotMember
                .because("No session here has a seat in it.")
                .hint("Write to one session instead.")
        })?;

        // That session is given the words as its user's. One that is closed may come back in any mode.
        let listed = step.world.sessions.get(&session).filter(|listed| listed.is_live());
        if let Some(refusal) = self.unless_guarded
            && listed.is_none_or(|listed| listed.profile.permissions.is_guarded())
        {
            return Err(refusal.into());
        }

        let draft = MessageDraft::from_user(self.msg_id, MessageType::Reply, &self.text)?;
        if let Collab::Dispatch(group) = collab {
            group.send_for_person(step, draft)?;
        } else {
            SendMessage(draft).run(
                collab,
                step,
                &Caller { session: session.clone(), consent: None },
            )?;
        }
        step.notify(&session, Urgency::Wake, Event::UserMessage.saying(self.text.as_str()));
        Ok(Done::Done)
    }
}
