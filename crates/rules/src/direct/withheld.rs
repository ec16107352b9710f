//! Decides whether mail enters its receiver's inbox, waits outside it, or fails.
//!
//! Nobody gains permissions by writing. So mail for a session that can bypass permission prompts waits
//! for its user's consent, unless its sender bypasses them too. Mail for a closed session waits here
//! as well, because the session may be resumed with other permissions than it had.

use serde::{Deserialize, Serialize};
use waystation_protocol::{
    ask::Matter,
    consent::Consent,
    delivery::{Receipt, Stage, Urgency, Why},
    ids::{CollabId, MsgId, SessionId},
    mail::{Author, Letter},
    notice::{Event, ReadyCall},
    peer::Payload,
    session::{SessionKind, Wake},
    time::Timestamp,
};

use super::{Conversation, idle::Watch, party::Party};
use crate::{
    arguments::InviteOutcome,
    asks::{OpenAsk, Subject},
    request::{Ask, Caller, Denial},
    step::Step,
    world::World,
};

/// The most messages that wait for one session in one conversation. Their receipts fit in a frame.
pub(super) const MAX_WITHHELD: usize = 500;

/// What is known of a letter that is stored, but not yet in its receiver's inbox.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Withheld {
    pub msg_id: MsgId,
    /// When it was sent, by this station's clock.
    pub since: Timestamp,
    pub hop: u32,
    pub past_chain_limit: bool,
    pub bypasses: bool,
    pub when_idle: bool,
    /// The reason that its sender was last given.
    pub reported: Option<Why>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Verdict {
    NotAsked,
    Asked,
    Accepted,
    Declined,
}

#[derive(PartialEq)]
enum Admission {
    Now,
    Later(Why),
    Never(Why),
}

pub(super) fn approval(collab_id: CollabId) -> ReadyCall {
    ReadyCall::ApproveInvite { collab_id, invite_id: None, approve: true }
}

/// Tells `sender` that these messages wait, or that they have failed, as `why` implies.
pub(super) fn report(
    step: &mut Step,
    sender: &Author,
    receiver: &SessionId,
    messages: impl IntoIterator<Item = MsgId>,
    why: Why,
) {
    let waits = matches!(why, Why::SeatAway | Why::AwaitsConsent);
    let stage = if waits { Stage::AtStation } else { Stage::Failed };
    let receipt = |msg_id| Receipt::new(msg_id, receiver.clone(), stage, Some(why));
    let receipts: Vec<_> = messages.into_iter().map(receipt).collect();
    if !receipts.is_empty() {
        step.post(sender.seat.station, Payload::Receipts { receipts });
    }
}

impl Party {
    fn admission(&self, world: &World, sender: &Author, mail: &Withheld) -> Admission {
        if !world.is_own(sender.seat.station) {
            return Admission::Never(Why::NotPaired);
        }
        if !world.config.direct_mail || self.verdict == Verdict::Declined {
            return Admission::Never(Why::Declined);
        }

        let id = &self.who.seat.session;
        let Some(session) = world.sessions.get(id).filter(|session| session.is_live()) else {
            // A command reads its inbox at once, and has no permissions of its own to protect.
            let closed = world.closed_sessions.get(id);
            let is_command = closed.is_some_and(|closed| closed.kind == SessionKind::Command);
            return if is_command { Admission::Now } else { Admission::Later(Why::SeatAway) };
        };
        let would_gain = session.profile.permissions.is_guarded() && !mail.bypasses;
        if session.profile.wake == Wake::Declined {
            Admission::Never(Why::Declined)
        } else if would_gain && self.verdict != Verdict::Accepted {
            Admission::Later(Why::AwaitsConsent)
        } else {
            Admission::Now
        }
    }

    /// Whether mail waits for an answer from its user.
    pub fn is_asked(&self) -> bool {
        self.withheld.first().is_some_and(|oldest| oldest.reported == Some(Why::AwaitsConsent))
    }

    pub fn ask(&self, world: &World, sender: &Author) -> Option<OpenAsk> {
        if !self.is_asked() {
            return None;
        }
        let first = self.withheld.first()?.msg_id;
        Some(OpenAsk {
            subject: Subject::HeldSender { session: self.who.seat.session.clone(), first },
            from: sender.name.clone(),
            matter: Matter::HeldSender {
                session: self.who.name.clone(),
                sender: world.sending_station(sender.seat.station, &sender.identity_name),
            },
        })
    }

    /// Takes a letter that has arrived. It never overtakes one that waits.
    pub fn take(&mut self, step: &mut Step, id: CollabId, letter: Letter, mail: Withheld) {
        let sender = letter.from.clone();
        let to = self.who.seat.session.clone();
        match self.admission(step.world, &sender, &mail) {
            Admission::Never(why) => report(step, &sender, &to, [mail.msg_id], why),
            Admission::Now if self.withheld.is_empty() => {
                let urgency = self.admit(step, &mail);
                step.deliver(letter, to, urgency);
            }
            Admission::Now | Admission::Later(_) => {
                step.keep(letter);
                self.withheld.push(mail);
                step.save();
                self.review_withheld(step, id, &sender);
            }
        }
    }

    /// Notes that `mail` enters the inbox, and returns how it is to reach the session.
    fn admit(&mut self, step: &mut Step, mail: &Withheld) -> Urgency {
        if mail.when_idle {
            self.watch = Some(Watch { msg_id: mail.msg_id, hop: mail.hop });
            step.save();
        }
        if self.is_muted {
            Urgency::Muted
        } else if mail.past_chain_limit {
            Urgency::Ride
        } else {
            Urgency::Wake
        }
    }

    /// Delivers or fails the mail that need not wait any longer, and says why the rest does.
    pub fn review_withheld(&mut self, step: &mut Step, id: CollabId, sender: &Author) {
        while let Some(oldest) = self.withheld.first() {
            match self.admission(step.world, sender, oldest) {
                Admission::Now => {
                    let mail = self.withheld.remove(0);
                    let urgency = self.admit(step, &mail);
                    let to = self.who.seat.session.clone();
                    step.deliver_kept(sender.seat.clone(), mail.msg_id, to, urgency);
                    step.save();
                }
                Admission::Never(why) => self.fail_withheld(step, sender, self.withheld.len(), why),
                Admission::Later(why) => return self.keep_waiting(step, id, sender, why),
            }
        }
        // Nothing waits for an answer any more, so the next message that needs one asks again.
        if self.verdict == Verdict::Asked {
            self.verdict = Verdict::NotAsked;
            step.save();
        }
    }

    fn keep_waiting(&mut self, step: &mut Step, id: CollabId, sender: &Author, why: Why) {
        let session = &self.who.seat.session;
        let mut news = Vec::new();
        for mail in self.withheld.iter_mut().filter(|mail| mail.reported != Some(why)) {
            mail.reported = Some(why);
            news.push(mail.msg_id);
            step.save();
        }
        report(step, sender, session, news, why);

        if why == Why::AwaitsConsent && self.verdict == Verdict::NotAsked {
            self.verdict = Verdict::Asked;
            let text = format!(
                "{} has written to this session. This session can bypass permission prompts and that \
                 one does not, so its mail waits unread. Ask your user whether to accept that sender. \
                 They can read the mail first, in `waystation view`.",
                sender.label()
            );
            let urgency = if self.is_muted { Urgency::Ride } else { Urgency::Wake };
            step.notify(session, urgency, Event::SenderHeld.asking(text, approval(id)));
            step.save();
        }
    }

    /// Fails the oldest `count` messages that wait.
    pub fn fail_withheld(&mut self, step: &mut Step, sender: &Author, count: usize, why: Why) {
        let failed = self.withheld.drain(..count).map(|mail| mail.msg_id);
        report(step, sender, &self.who.seat.session, failed, why);
        if self.withheld.is_empty() && self.verdict == Verdict::Asked {
            self.verdict = Verdict::NotAsked;
        }
        step.save();
    }
}

impl Conversation {
    /// Accepts or declines the other party as a sender, for as long as the conversation is stored.
    pub(crate) fn answer(
        &mut self,
        step: &mut Step,
        caller: &Caller,
        approve: bool,
    ) -> Result<InviteOutcome, Denial> {
        let id = self.id();
        let (party, other) = self.as_party(step.world, &caller.session)?;
        if approve && party.verdict != Verdict::Accepted {
            caller.require(Consent::AcceptSender(id), Ask::Always, || {
                format!(
                    "Accept direct mail from {} from now on? It could then have this session do \
                     whatever this session may do without asking you.",
                    other.who.label()
                )
            })?;
        }

        party.verdict = if approve { Verdict::Accepted } else { Verdict::Declined };
        party.review_withheld(step, id, &other.who);
        step.save();
        Ok(if approve { InviteOutcome::Accepted } else { InviteOutcome::Declined })
    }
}
