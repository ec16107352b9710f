//! This station's own seats in a collab. A seat is created only by its own session, and never by
//! another station.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use waystation_protocol::{
    contact::Names,
    delivery::Urgency,
    error::{Code, Failure},
    ids::{InviteId, SessionId},
    ledger::SeatState,
    notice::{Event, Notice},
    session::Role,
    text::Name,
    time::Timestamp,
};

use super::Timer;
use crate::{step::Step, summary::SeatSummary, timing::Due, world::World};

/// Past this many seats, those that have left are forgotten. A lasting collab would otherwise gain
/// one for each session that ever sat in it, and write them all at each save.
const MAX_KEPT: usize = 512;

/// `H` says where the collab stood when a seat left it. The seat reads nothing that came later.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Seat<H> {
    pub state: SeatState,
    /// The invitation or request behind it. None for the creator.
    pub invite: Option<InviteId>,
    /// Where the collab stood when it left. Set from then until it is a member again.
    pub horizon: Option<H>,
    pub muted: bool,
    /// What the other stations have been told to call it.
    pub names: Names,
    pub dormant_since: Option<Timestamp>,
    /// When it stops waiting to be seated.
    #[serde(rename = "patience")]
    pub join_deadline: Option<Timestamp>,
}

impl<H> Seat<H> {
    pub fn new(state: SeatState, invite: Option<InviteId>, names: Names) -> Self {
        Self {
            state,
            invite,
            horizon: None,
            muted: false,
            names,
            dormant_since: None,
            join_deadline: None,
        }
    }

    /// It has been a member, so it may read the ledger.
    pub fn was_seated(&self) -> bool {
        self.state != SeatState::Joining || self.horizon.is_some()
    }

    pub fn is_dormant(&self) -> bool {
        self.dormant_since.is_some()
    }

    /// How a letter reaches it.
    pub fn urgency(&self, past_chain_limit: bool) -> Urgency {
        if self.muted {
            Urgency::Muted
        } else if past_chain_limit {
            Urgency::Ride
        } else {
            Urgency::Wake
        }
    }
}

/// What has happened to a seat's session.
pub enum SessionChange {
    /// It has a new name, or has turned dormant or been resumed.
    Changed,
    /// The session has been closed for longer than its grace, so the seat must be given up.
    Gone,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Seats<H>(pub BTreeMap<SessionId, Seat<H>>);

impl<H> Default for Seats<H> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<H: Clone> Seats<H> {
    pub fn get(&self, session: &SessionId) -> Option<&Seat<H>> {
        self.0.get(session)
    }

    pub fn member(&self, session: &SessionId) -> Option<&Seat<H>> {
        self.get(session).filter(|seat| seat.state == SeatState::Member)
    }

    pub fn members(&self) -> Vec<SessionId> {
        self.0.keys().filter(|session| self.member(session).is_some()).cloned().collect()
    }

    pub fn has_member(&self) -> bool {
        self.0.values().any(|seat| seat.state == SeatState::Member)
    }

    /// Whether `session` is a member or becoming one.
    pub fn holds(&self, session: &SessionId) -> bool {
        self.get(session).is_some_and(|seat| seat.state != SeatState::Left)
    }

    pub fn holds_any(&self) -> bool {
        self.0.keys().any(|session| self.holds(session))
    }

    pub fn joining(&self) -> Vec<(SessionId, InviteId)> {
        let joining = self.0.iter().filter(|(_, seat)| seat.state == SeatState::Joining);
        joining.filter_map(|(session, seat)| Some((session.clone(), seat.invite?))).collect()
    }

    pub fn is_joining(&self, session: &SessionId, invite: InviteId) -> bool {
        self.get(session)
            .is_some_and(|seat| seat.state == SeatState::Joining && seat.invite == Some(invite))
    }

    /// Passes for a member of a collab that goes on.
    pub fn check_member(
        &self,
        session: &SessionId,
        collab: &Name,
        has_ended: bool,
    ) -> Result<(), Failure> {
        let name = collab.quoted();
        match self.get(session).map(|seat| seat.state) {
            Some(_) if has_ended => Err(Code::CollabEnded.because(format!("{name} has ended."))),
            Some(SeatState::Member) => Ok(()),
            Some(SeatState::Joining) => Err(Code::NotMember
                .because(format!("This session is still joining {name}."))
                .hint("A notice follows once it is seated.")),
            _ => Err(Code::NotMember.because(format!("This session has no seat in {name}."))),
        }
    }

    pub fn join(
        &mut self,
        session: &SessionId,
        invite: InviteId,
        names: Names,
        deadline: Timestamp,
    ) {
        let horizon = self.get(session).and_then(|seat| seat.horizon.clone());
        let seat = Seat::new(SeatState::Joining, Some(invite), names);
        self.0.insert(session.clone(), Seat { horizon, join_deadline: Some(deadline), ..seat });
    }

    pub fn confirm(
        &mut self,
        step: &mut Step,
        session: &SessionId,
        urgency: Urgency,
        collab: &Name,
    ) {
        if let Some(seat) = self.0.get_mut(session) {
            seat.state = SeatState::Member;
            seat.horizon = None;
            seat.join_deadline = None;
            let text = format!("This session is now a member of {}.", collab.quoted());
            step.notify(session, urgency, Event::Joined.saying(text));
        }
    }

    /// Marks a seat as left. One that was never a member is removed instead.
    pub fn vacate(&mut self, session: &SessionId, horizon: Option<H>) {
        match self.0.get_mut(session) {
            Some(seat) if seat.was_seated() => {
                let horizon = seat.horizon.take().or(horizon);
                *seat =
                    Seat { horizon, ..Seat::new(SeatState::Left, seat.invite, seat.names.clone()) };
            }
            _ => {
                self.0.remove(session);
            }
        }
    }

    pub fn fail_join(
        &mut self,
        step: &mut Step,
        session: &SessionId,
        invite: InviteId,
        collab: &Name,
        why: &str,
    ) {
        if self.is_joining(session, invite) {
            self.vacate(session, None);
            let text = format!(
                "Joining {} failed: {why}. It takes a new invitation or request.",
                collab.quoted()
            );
            step.notify(session, Urgency::Wake, Event::JoinFailed.saying(text));
        }
    }

    pub fn mute(&mut self, step: &mut Step, session: &SessionId, muted: bool) {
        if let Some(seat) = self.0.get_mut(session) {
            seat.muted = muted;
        }
        if muted { step.mute(session) } else { step.unmute(session) }
    }

    pub fn tell_members(&self, step: &mut Step, urgency: Urgency, notice: &Notice) {
        for session in self.members() {
            step.notify(&session, urgency, notice.clone());
        }
    }

    /// The collab has ended: nothing is muted any more, and no mail waits for a closed session.
    pub fn close(&mut self, step: &mut Step, collab: &Name) {
        for (session, invite) in self.joining() {
            self.fail_join(step, &session, invite, collab, "it has ended");
        }
        for (session, seat) in &self.0 {
            if !step.world.sessions.contains_key(session) {
                step.abandon(session);
            } else if seat.muted {
                step.unmute(session);
            }
        }
    }

    /// Updates each seat's name and dormancy from its session, and returns what has changed. The
    /// caller gives up the seats whose sessions are gone.
    pub fn follow_sessions(
        &mut self,
        step: &mut Step,
        lasting: bool,
    ) -> Vec<(SessionId, SessionChange)> {
        let mut changes = Vec::new();
        for (session, seat) in self.0.iter_mut().filter(|(_, seat)| seat.state != SeatState::Left) {
            let change = match step.world.names(session) {
                Some(names) if names == seat.names && !seat.is_dormant() => continue,
                Some(names) => {
                    seat.names = names;
                    seat.dormant_since = None;
                    SessionChange::Changed
                }
                None if seat.is_dormant() => continue,
                None if lasting && seat.state == SeatState::Member => {
                    seat.dormant_since = Some(step.world.now);
                    SessionChange::Changed
                }
                None => SessionChange::Gone,
            };
            changes.push((session.clone(), change));
            step.save();
        }
        changes
    }

    /// Forgets seats that have left, as far as there are too many, and says whether there were any.
    /// A session that is open, or has closed lately, keeps its seat so that it can read the ledger.
    pub fn forget_past(&mut self, world: &World) -> bool {
        let excess = self.0.len().saturating_sub(MAX_KEPT);
        let past = self.0.extract_if(.., |session, seat| {
            seat.state == SeatState::Left
                && !world.sessions.contains_key(session)
                && !world.closed_sessions.contains_key(session)
        });
        past.take(excess).count() > 0
    }

    pub fn timers(&self, world: &World) -> Vec<(Timer, Due)> {
        let mut timers = Vec::new();
        for (session, seat) in &self.0 {
            if let Some(since) = seat.dormant_since {
                let expires = since + world.config.message_ttl;
                timers.push((Timer::Dormancy(session.clone()), Due::At(expires)));
            } else if let Some(invite) = seat.invite
                && let Some(deadline) = seat.join_deadline
            {
                timers.push((Timer::Unanswered(session.clone(), invite), Due::At(deadline)));
            }
        }
        timers
    }

    pub fn summarise(&self, role: impl Fn(&SessionId) -> Role) -> BTreeMap<SessionId, SeatSummary> {
        let summary = |session, seat: &Seat<H>| SeatSummary {
            state: seat.state,
            role: role(session),
            muted: seat.muted,
        };
        self.0.iter().map(|(session, seat)| (session.clone(), summary(session, seat))).collect()
    }
}

/// Tells a session that it has lost its seat without asking to.
pub fn tell_of_loss(step: &mut Step, session: &SessionId, collab: &Name, why: &str) {
    let text = format!("This session no longer has a seat in {}: {why}.", collab.quoted());
    step.notify(session, Urgency::Wake, Event::SeatLeft.saying(text));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_seats_that_have_left_are_forgotten_and_only_past_the_limit() {
        let names = Names { station: Name::fitted("station"), session: Name::fitted("ann") };
        let mut seats = Seats::<()>::default();
        for number in 0..MAX_KEPT + 10 {
            let state = if number < 5 { SeatState::Member } else { SeatState::Left };
            let session = format!("s{number:04}").parse().unwrap();
            seats.0.insert(session, Seat::new(state, None, names.clone()));
        }

        let world = World::bare(1);
        assert!(seats.forget_past(&world));
        assert!(!seats.forget_past(&world));
        assert_eq!((seats.0.len(), seats.members().len()), (MAX_KEPT, 5));
    }
}
