//! The invitations that this station's sessions have sent.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use waystation_protocol::{
    delivery::Urgency,
    error::{Code, Failure},
    ids::{InviteId, SessionCode, SessionId, StationId},
    ledger::CollabSeed,
    mail::Author,
    notice::{Event, Notice},
    peer::{Invite, Payload, Refusal},
    session::Nameable,
    text::{Name, Reason},
    time::{Timestamp, millis},
};

use super::{InvitingMode, Timer, Title};
use crate::{
    arguments::{InviteSelector, Invitee, InvitesSent},
    step::Step,
    summary::PendingInvite,
    timing::Due,
};

/// The most invitations to one collab that can be open at once.
const MAX_INVITATIONS: usize = 128;
/// The most answers that one invitation of a whole station takes.
const MAX_ANSWERS: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Invitations(Vec<Invitation>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Invitation {
    id: InviteId,
    /// The session that sent it. None if release 0.1 stored it, and then that is the manager.
    by: Option<SessionId>,
    station: StationId,
    session: Option<SessionCode>,
    /// What that session was called, if this station knew.
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<Name>,
    expires: Timestamp,
    /// Each session answers once, so a removed member cannot come back on it.
    answered: BTreeSet<SessionCode>,
}

/// A notice for the session that sent an invitation.
pub type InviterNotice = (Option<SessionId>, Urgency, Notice);

impl Invitations {
    /// Passes if none of `invitees` is among those `present`, and there is room for them all.
    pub fn check<'a>(
        &self,
        invitees: &[Invitee],
        mut present: impl Iterator<Item = &'a Author>,
    ) -> Result<(), Failure> {
        let is_invitee = |who: &&Author| {
            invitees.iter().any(|invitee| {
                (invitee.station, invitee.session) == (who.seat.station, Some(who.code()))
            })
        };
        if let Some(who) = present.find(is_invitee) {
            let problem = format!("{} has a seat already.", who.label());
            return Err(Code::InvalidTargets.because(problem).hint("Leave that target out."));
        }
        if self.0.len() + invitees.len() > MAX_INVITATIONS {
            let problem = format!("At most {MAX_INVITATIONS} invitations can be open.");
            return Err(Code::LimitReached.because(problem).hint("Withdraw some first."));
        }
        Ok(())
    }

    pub fn send(
        &mut self,
        step: &mut Step,
        title: Title,
        seed: CollabSeed,
        by: &Author,
        invitees: &[Invitee],
    ) -> InvitesSent {
        let ttl = step.world.config.invite_ttl;
        let expires = step.world.now + ttl;
        let wrap = match title.mode {
            InvitingMode::Managed => Payload::Invite,
            InvitingMode::Forum => Payload::ForumInvite,
        };
        for &Invitee { invite, station, session } in invitees {
            step.post(
                station,
                wrap(Invite {
                    invite,
                    nonce: seed.nonce,
                    origin: Some(seed.origin),
                    name: title.name.clone(),
                    topic: title.topic.clone(),
                    from: by.names(),
                    to: session,
                    ttl_ms: millis(ttl),
                }),
            );
            self.0.push(Invitation {
                id: invite,
                by: Some(by.seat.session.clone()),
                station,
                session,
                name: session.and_then(|code| step.world.session_name(station, code)),
                expires,
                answered: BTreeSet::new(),
            });
        }
        InvitesSent { invites: invitees.iter().map(|invitee| invitee.invite).collect(), expires }
    }

    pub fn withdraw(&mut self, step: &mut Step, which: InviteSelector) -> Result<(), Failure> {
        let is_meant = |invitation: &Invitation| match which {
            InviteSelector::Id(id) => invitation.id == id,
            InviteSelector::Target(station, session) => {
                invitation.station == station
                    && (session.is_none() || invitation.session == session)
            }
        };
        if !self.0.iter().any(is_meant) {
            return Err(Code::InviteNotFound.because("No such invitation is open."));
        }
        self.withdraw_where(step, is_meant);
        Ok(())
    }

    /// Withdraws the invitations that `sender` sent, or all of them if it is `None`.
    pub fn withdraw_all(&mut self, step: &mut Step, sender: Option<&SessionId>) {
        self.withdraw_where(step, |invitation| {
            sender.is_none() || invitation.by.as_ref() == sender
        });
    }

    fn withdraw_where(&mut self, step: &mut Step, is_meant: impl Fn(&Invitation) -> bool) {
        for invitation in self.0.extract_if(.., |invitation| is_meant(invitation)) {
            step.post(invitation.station, Payload::Withdraw { invite: invitation.id });
        }
    }

    /// Notes the one answer that `session` of `station` may give. Returns the invitation's sender.
    pub fn take_answer(
        &mut self,
        step: &Step,
        invite: InviteId,
        station: StationId,
        session: SessionCode,
    ) -> Result<Option<SessionId>, Refusal> {
        let invitation = self.0.iter_mut().find(|invitation| {
            (invitation.id, invitation.station) == (invite, station)
                && invitation.session.is_none_or(|named| named == session)
                && invitation.expires > step.world.now
                && invitation.answered.len() < MAX_ANSWERS
                && !invitation.answered.contains(&session)
        });
        let invitation = invitation.ok_or(Refusal::InviteGone)?;
        invitation.answered.insert(session);
        let by = invitation.by.clone();

        // An invitation of a whole station stays open for its other sessions.
        self.0.retain(|invitation| invitation.id != invite || invitation.session.is_none());
        Ok(by)
    }

    pub fn declined(
        &mut self,
        step: &Step,
        collab: &Name,
        station: StationId,
        (invite, session): (InviteId, SessionCode),
        reason: Option<Reason>,
    ) -> Result<InviterNotice, Refusal> {
        let by = self.take_answer(step, invite, station, session)?;
        // A stranger's own words are not shown to the session.
        let reason = match reason {
            Some(reason) if step.world.trusts(station) => format!(": {}", reason.quoted()),
            _ => String::new(),
        };
        let name = collab.quoted();
        let station = station.fingerprint();
        let text =
            format!("Session {session} on station {station} declined to join {name}{reason}.");
        Ok((by, Urgency::Wake, Event::InviteDeclined.saying(text)))
    }

    /// Closes an invitation, because every session that it was for on `station` has answered.
    pub fn answered(&mut self, station: StationId, invite: InviteId) {
        self.0.retain(|open| (open.id, open.station) != (invite, station));
    }

    /// Closes an invitation that was refused, or that has expired if `refusal` is `None`.
    /// Its sender gets a notice only if nobody has answered it.
    pub fn fail(
        &mut self,
        collab: &Name,
        invite: InviteId,
        refusal: Option<Refusal>,
    ) -> Option<InviterNotice> {
        let Invitation { by, station, answered, .. } =
            self.0.extract_if(.., |open| open.id == invite).next()?;
        if !answered.is_empty() {
            return None;
        }

        let (urgency, how) = match refusal {
            Some(refusal) => (Urgency::Wake, format!("failed ({refusal})")),
            None => (Urgency::Ride, "expired unanswered".into()),
        };
        let text = format!(
            "The invitation of station {} to {} {how}.",
            station.fingerprint(),
            collab.quoted()
        );
        Some((by, urgency, Event::InviteFailed.saying(text)))
    }

    /// Whether `invitee` can still accept its invitation, or another that names it.
    pub fn awaits(&self, invitee: &Invitee) -> bool {
        self.0.iter().any(|open| {
            let names_it = open.session.is_some()
                && (open.station, open.session) == (invitee.station, invitee.session);
            let has_answered = invitee.session.is_some_and(|code| open.answered.contains(&code));
            (open.id == invitee.invite || names_it) && !has_answered
        })
    }

    /// Whom the invitations are for that nobody has answered yet, each with the session's name.
    pub fn unanswered(&self) -> impl Iterator<Item = (Invitee, Option<&Name>)> {
        self.0.iter().filter(|open| open.answered.is_empty()).map(|open| {
            (
                Invitee { invite: open.id, station: open.station, session: open.session },
                open.name.as_ref(),
            )
        })
    }

    pub fn timers(&self) -> impl Iterator<Item = (Timer, Due)> {
        self.0
            .iter()
            .map(|invitation| (Timer::Invitation(invitation.id), Due::At(invitation.expires)))
    }

    pub fn pending(&self) -> Vec<PendingInvite> {
        let pending = |invitation: &Invitation| PendingInvite {
            invite_id: invitation.id,
            expires_at: invitation.expires,
            to_instance_id: Some(invitation.station),
            to_session_code: invitation.session,
        };
        self.0.iter().map(pending).collect()
    }
}
