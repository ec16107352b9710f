//! What a managed collab waits for.

use waystation_protocol::{
    ids::{InviteId, OfferId, SeatId, StationId, TermId},
    ledger::{FreezeReason, LedgerChange, SeatState},
    log::Arrival,
};

use super::{Managed, forks::CONTEST};
use crate::{membership, step::Step, timing::Due, world::World};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    Seating(membership::Timer),
    /// A request to join is `joinRequestTtlMs` old.
    Request(InviteId),
    /// A joining seat's station has not confirmed within `joinConfirmTtlMs`.
    Confirm(SeatId),
    /// A member's station has been unreachable for `messageTtlMs`.
    Absence(StationId),
    /// The manager's station, this one, has been silent for `managerLossTimeoutMs`.
    ManagerLoss(StationId),
    /// The collab has been frozen for `freezeUnresolvedMs`.
    Reminder,
    /// Members may no longer contest the automatic handover to this term.
    TakeoverWindow(u32),
    /// The host's offer of the role is `handoverConfirmTimeoutMs` old.
    Handover(OfferId),
    /// The same, where the offer was received.
    Offered(OfferId),
    /// A forced term has waited long enough for its predecessor to turn out silent, or to yield.
    Contest(TermId),
    /// Linked stations tell each other which ledger and log they hold.
    Compare,
    /// This request for a page of the log has had no answer.
    Page(u32),
}

impl Managed {
    pub(crate) fn timers(&self, world: &World) -> Vec<(Timer, Due)> {
        if self.has_ended() {
            return Vec::new();
        }
        let state = &self.state;
        let config = &world.config;
        let replica = &self.state.replica;
        let is_unused = state.seats.0.is_empty() && state.ledger.is_none();
        let seating = state
            .invitations
            .timers()
            .chain(state.offers.timers(is_unused))
            .chain(state.seats.timers(world));
        let mut timers: Vec<_> = seating.map(|(timer, due)| (Timer::Seating(timer), due)).collect();
        let Some(ledger) = &state.ledger else { return timers };

        timers.extend(
            state
                .requests
                .iter()
                .map(|request| (Timer::Request(request.id), Due::At(request.expires))),
        );
        timers.extend(
            state.handover.iter().map(|offer| (Timer::Handover(offer.id), Due::At(offer.expires))),
        );
        timers.extend(
            replica.offered.iter().map(|offer| (Timer::Offered(offer.id), Due::At(offer.expires))),
        );
        timers.extend(
            replica
                .window_until
                .map(|until| (Timer::TakeoverWindow(ledger.manager_term), Due::At(until))),
        );
        timers.extend(
            replica
                .freeze
                .and_then(|freeze| freeze.remind_at)
                .map(|at| (Timer::Reminder, Due::At(at))),
        );
        let contests = self.volatile.contests.iter().filter(|(_, contest)| !contest.is_over);
        timers.extend(contests.map(|(term, _)| (Timer::Contest(*term), Due::Awake(CONTEST))));
        if !self.volatile.told_position.is_empty() {
            timers.push((Timer::Compare, Due::In(config.sync_interval)));
        }
        timers.extend(
            self.log
                .awaited_page()
                .map(|(serial, patience)| (Timer::Page(serial), Due::In(patience))),
        );
        if self.is_host(world) {
            timers.extend(ledger.present().filter_map(|member| {
                match (member.state, &member.who.seat) {
                    (SeatState::Joining, seat) => {
                        Some((Timer::Confirm(seat.clone()), Due::Awake(config.join_confirm_ttl)))
                    }
                    (_, seat) if world.is_unreachable(seat.station) => {
                        Some((Timer::Absence(seat.station), Due::Awake(config.message_ttl)))
                    }
                    _ => None,
                }
            }));
        } else if state.seats.has_member() && replica.freeze.is_none() && !world.reaches(state.home)
        {
            timers.push((Timer::ManagerLoss(state.home), Due::Awake(config.manager_loss)));
        }
        timers
    }

    pub(crate) fn on_timer(&mut self, step: &mut Step, timer: Timer) {
        self.expire(step, timer);
        self.settle(step);
    }

    fn expire(&mut self, step: &mut Step, timer: Timer) {
        match timer {
            Timer::Compare => {
                self.volatile.told_position.clear();
                if self.log.last() > Arrival::default() {
                    self.log.tell_heads(step);
                }
                return self.volatile.passed_over.clear();
            }
            Timer::Page(_) => return self.log.on_page_overdue(step),
            Timer::Contest(term) => return self.on_contest_over(step, term),
            Timer::Seating(timer) => self.on_seating_timer(step, timer),
            Timer::Request(request) => self.state.requests.retain(|open| open.id != request),
            Timer::Confirm(seat) => _ = self.unseat(step, &seat, LedgerChange::Lapsed),
            Timer::Absence(station) => self.unseat_station(step, station),
            Timer::ManagerLoss(_) => self.freeze(step, FreezeReason::ManagerOffline),
            Timer::Reminder => self.remind(step),
            Timer::TakeoverWindow(_) => self.state.replica.window_until = None,
            Timer::Handover(offer) => {
                self.fail_handover(step, offer, "it was not accepted in time")
            }
            Timer::Offered(_) => self.state.replica.offered = None,
        }
        step.save();
    }

    fn on_seating_timer(&mut self, step: &mut Step, timer: membership::Timer) {
        match timer {
            membership::Timer::Invitation(invite) => self.close_invitation(step, invite, None),
            membership::Timer::Offer(invite) => self.state.offers.expire(invite),
            membership::Timer::Unanswered(session, invite) => {
                self.state.seats.fail_join(
                    step,
                    &session,
                    invite,
                    &self.state.name,
                    "no answer came in time",
                );
            }
            membership::Timer::Dormancy(session) => self.give_up_seat(step, &session),
            membership::Timer::Forget(_) => step.forget(),
        }
    }
}
