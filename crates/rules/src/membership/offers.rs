//! The invitations that this station's sessions have received.

use std::{collections::BTreeSet, time::Duration};

use serde::{Deserialize, Serialize};
use waystation_protocol::{
    ask::Matter,
    consent::{Consent, Gate},
    contact::Names,
    delivery::Urgency,
    error::{Code, Failure},
    ids::{InviteId, SessionId, StationId},
    notice::{Event, ReadyCall},
    peer::{Invite, Payload, Refusal},
    text::Topic,
    time::Timestamp,
};

use super::{InvitingMode, Seats, Timer, Title};
use crate::{
    arguments::{InviteAnswer, InviteOutcome},
    asks::{OpenAsk, Subject},
    request::{Ask, Caller, Denial},
    step::Step,
    summary::{PendingInvite, Summary},
    timing::Due,
    world::World,
};

/// The most unanswered invitations to one collab that a station keeps.
const MAX_OFFERS: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Offers {
    offers: Vec<Offer>,
    /// The sessions that have declined. They are kept so that declining twice is harmless.
    declined: BTreeSet<SessionId>,
    /// The collab is not forgotten before this time, so that a repeated invitation is still
    /// recognised as a duplicate.
    keep_until: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Offer {
    id: InviteId,
    station: StationId,
    from: Names,
    expires: Timestamp,
    /// The sessions that have yet to answer.
    open: BTreeSet<SessionId>,
}

pub enum Answered {
    /// The session may take this invitation of this station.
    Yes(InviteId, StationId),
    Done(InviteOutcome),
}

impl Offer {
    fn describe(&self, world: &World, title: Title, with_topic: bool) -> String {
        let topic =
            if with_topic { format!(", about {}", title.topic.quoted()) } else { String::new() };
        format!(
            "{} on {} ({}) invites this session to the {} {}{}.",
            self.from.session.quoted(),
            self.from.station.quoted(),
            world.describe(self.station),
            match title.mode {
                InvitingMode::Managed => "collab",
                InvitingMode::Forum => "forum",
            },
            title.name.quoted(),
            topic,
        )
    }
}

impl Offers {
    /// Takes an invitation, and tells the sessions that it is for. Returns those that accept it
    /// without asking their user.
    pub fn receive<H: Clone>(
        &mut self,
        step: &mut Step,
        title: Title,
        seats: &Seats<H>,
        station: StationId,
        invite: &Invite,
    ) -> Result<Vec<SessionId>, Refusal> {
        let world = step.world;
        let id = invite.invite;
        let ttl = Duration::from_millis(invite.ttl_ms).saturating_sub(step.age);
        let invited = world.sessions.iter().filter(|(id, session)| {
            let is_meant = match invite.to {
                Some(code) => code == id.code(),
                None => session.is_live(),
            };
            is_meant && !seats.holds(id)
        });
        let open: BTreeSet<_> = invited.map(|(id, _)| id.clone()).collect();
        if invite.seed(station).id() != title.id {
            return Err(Refusal::NotEntitled);
        } else if ttl.is_zero() || self.offers.iter().any(|offer| offer.id == id) {
            return Err(Refusal::InviteGone);
        } else if open.is_empty() {
            return Err(Refusal::NoSuchSession);
        } else if self.offers.len() >= MAX_OFFERS {
            return Err(Refusal::RateLimited);
        }

        let expires = world.now + ttl.min(world.config.invite_ttl);
        self.keep_until(expires);
        self.declined.retain(|session| !open.contains(session));
        let offer = Offer { id, station, from: invite.from.clone(), expires, open };

        let is_trusted = world.trusts(station);
        // A stranger's words reach a push only as short, quoted names.
        let invitation = offer.describe(world, Title { topic: &invite.topic, ..title }, is_trusted);
        let mut unasked = Vec::new();
        for session in &offer.open {
            if is_trusted && invite.to.is_some() && !world.asks(session, Gate::Invite) {
                let text = format!("{invitation} It was accepted, because the invite gate is off.");
                step.notify(session, Urgency::Ride, Event::Invite.saying(text));
                unasked.push(session.clone());
            } else {
                let call = ReadyCall::ApproveInvite {
                    collab_id: title.id,
                    invite_id: Some(id),
                    approve: true,
                };
                let text = format!("{invitation} Ask your user whether to accept.");
                step.notify(session, Urgency::Wake, Event::Invite.asking(text, call));
            }
        }
        self.offers.push(offer);
        Ok(unasked)
    }

    /// Takes a session's answer to an invitation. `is_in` says that the session already holds a
    /// seat, and that the collab has not ended.
    pub fn answer(
        &mut self,
        step: &mut Step,
        title: Title,
        is_in: bool,
        caller: &Caller,
        answer: InviteAnswer,
    ) -> Result<Answered, Denial> {
        let world = step.world;
        let session = &caller.session;
        let is_meant = |offer: &&Offer| {
            offer.open.contains(session)
                && offer.expires > world.now
                && answer.invite.is_none_or(|invite| invite == offer.id)
        };
        let offer = match self.offers.iter().filter(is_meant).collect::<Vec<_>>()[..] {
            [offer] => offer,
            // Repeating an answer is harmless.
            [] if answer.approve && is_in => return Ok(Answered::Done(InviteOutcome::Accepted)),
            [] if !answer.approve && self.declined.contains(session) => {
                return Ok(Answered::Done(InviteOutcome::Declined));
            }
            [] => return Err(gone(title).into()),
            ref several => {
                let ids: Vec<_> = several.iter().map(|offer| offer.id.to_string()).collect();
                let failure = Code::InvalidArgument.because("Several invitations are pending.");
                return Err(failure.hint(format!("Give an inviteId: {}.", ids.join(", "))).into());
            }
        };

        let invite = offer.id;
        let station = offer.station;
        if !answer.approve {
            step.post(
                station,
                Payload::Decline { invite, session: session.code(), reason: answer.reason },
            );
            self.declined.insert(session.clone());
            self.close(step, session, Some(invite));
            return Ok(Answered::Done(InviteOutcome::Declined));
        }

        let is_trusted = world.trusts(station);
        if world.asks(session, Gate::Invite) || !is_trusted {
            let ask = if is_trusted { Ask::UnlessWaived } else { Ask::Always };
            caller.require(Consent::AcceptInvite(title.id, invite), ask, || {
                let mut summary = offer.describe(world, title, true);
                summary += match title.mode {
                    InvitingMode::Forum => " Every member, and whoever they invite, can then send this session messages.",
                    InvitingMode::Managed => " Its manager, and any member who gets that role, can then send this session messages.",
                };
                if !is_trusted {
                    summary += " Accepting makes that station trusted: compare the fingerprint with \
                                `waystation status` there.";
                }
                summary
            })?;
        }
        Ok(Answered::Yes(invite, station))
    }

    pub fn asks(&self, world: &World, topic: &Topic) -> Vec<OpenAsk> {
        let mut asks = Vec::new();
        for offer in &self.offers {
            for session in &offer.open {
                asks.push(OpenAsk {
                    subject: Subject::Invitation { session: session.clone(), invite: offer.id },
                    from: offer.from.session.clone(),
                    matter: Matter::Invitation {
                        session: world.name_of(session),
                        sender: world.sending_station(offer.station, &offer.from.station),
                        topic: topic.clone(),
                    },
                });
            }
        }
        asks
    }

    /// Asks `station` for the seat that it has offered.
    pub fn accept<H: Clone>(
        &mut self,
        step: &mut Step,
        seats: &mut Seats<H>,
        session: &SessionId,
        invite: InviteId,
        station: StationId,
    ) {
        let Some(names) = step.world.names(session) else { return };
        seats.join(session, invite, names.clone(), step.world.now + step.world.config.message_ttl);
        step.post(station, Payload::Accept { invite, session: session.clone(), names });
        self.close(step, session, None);
    }

    /// Marks one invitation, or all, as answered by `session`.
    fn close(&mut self, step: &mut Step, session: &SessionId, only: Option<InviteId>) {
        self.offers.retain_mut(|offer| {
            if only.is_none_or(|invite| invite == offer.id) {
                offer.open.remove(session);
            }
            if offer.open.is_empty() {
                step.post(offer.station, Payload::Answered { invite: offer.id });
            }
            !offer.open.is_empty()
        });
    }

    pub fn withdrawn(
        &mut self,
        step: &mut Step,
        title: Title,
        station: StationId,
        invite: InviteId,
    ) {
        let text = format!("The invitation to {} was withdrawn.", title.name.quoted());
        for offer in
            self.offers.extract_if(.., |offer| (offer.id, offer.station) == (invite, station))
        {
            for session in &offer.open {
                step.notify(session, Urgency::Ride, Event::InviteWithdrawn.saying(&text));
            }
        }
    }

    pub fn expire(&mut self, invite: InviteId) {
        self.offers.retain(|offer| offer.id != invite);
    }

    /// Drops the invitations from these stations, and tells nobody.
    pub fn drop_from(&mut self, step: &mut Step, is_meant: impl Fn(StationId) -> bool) {
        if self.offers.extract_if(.., |offer| is_meant(offer.station)).count() > 0 {
            step.save();
        }
    }

    pub fn keep_until(&mut self, until: Timestamp) {
        self.keep_until = self.keep_until.max(until);
    }

    pub fn is_from(&self, station: StationId) -> bool {
        self.offers.iter().any(|offer| offer.station == station)
    }

    /// `is_unused` says that this station knows the collab only from invitations, and so may forget
    /// it.
    pub fn timers(&self, is_unused: bool) -> Vec<(Timer, Due)> {
        let mut timers = Vec::new();
        for offer in &self.offers {
            timers.push((Timer::Offer(offer.id), Due::At(offer.expires)));
        }
        if is_unused && self.offers.is_empty() {
            timers.push((Timer::Forget(self.keep_until), Due::At(self.keep_until)));
        }
        timers
    }

    pub fn summarise(&self, summary: &mut Summary) {
        for Offer { id, station, expires, open, .. } in &self.offers {
            let pending = PendingInvite {
                invite_id: *id,
                expires_at: *expires,
                to_instance_id: None,
                to_session_code: None,
            };
            summary.received.extend(open.iter().map(|session| (session.clone(), pending.clone())));
            summary.inviters.insert(*station);
        }
    }
}

fn gone(title: Title) -> Failure {
    Code::InviteNotFound.because(format!(
        "This session has no such invitation to {}: it may have expired or been withdrawn.",
        title.name.quoted()
    ))
}
