//! What a managed collab waits for.

use waystation_protocol::{
    ids::{InviteId, OfferId, SeatId, StationId, TermId},
    ledger::{FreezeReason, LedgerChange, SeatState},
    log::Arrival,
};

use super::{Managed, forks::CONTEST_DURATION};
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
    /// The manager's station, which this names, has been silent for `managerLossTimeoutMs`.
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
        let mut seating: Vec<_> = state.invitations.timers().collect();
        seating.extend(state.offers.timers(is_unused));
        seating.extend(state.seats.timers(world));
        let mut timers: Vec<_> =
            seating.into_iter().map(|(timer, due)| (Timer::Seating(timer), due)).collect();
        let Some(ledger) = &state.ledger else { return timers };

        for request in &state.requests {
            timers.push((Timer::Request(request.id), Due::At(request.expires)));
        }
        if let Some(offer) = &state.handover {
            timers.push((Timer::Handover(offer.id), Due::At(offer.expires)));
        }
        if let Some(offer) = &replica.offered {
            timers.push((Timer::Offered(offer.id), Due::At(offer.expires)));
        }
        if let Some(until) = replica.window_until {
            timers.push((Timer::TakeoverWindow(ledger.manager_term), Due::At(until)));
        }
        if let Some(freeze) = replica.freeze
            && let Some(at) = freeze.remind_at
        {
            timers.push((Timer::Reminder, Due::At(at)));
        }
        for (term, contest) in &self.volatile.contests {
            if !contest.is_over {
                timers.push((Timer::Contest(*term), Due::Awake(CONTEST_DURATION)));
            }
        }
        if !self.volatile.told_position.is_empty() {
            timers.push((Timer::Compare, Due::In(config.sync_interval)));
        }
        if let Some((serial, timeout)) = self.log.awaited_page() {
            timers.push((Timer::Page(serial), Due::In(timeout)));
        }

        if self.is_host(world) {
            for member in ledger.present() {
                let seat = &member.who.seat;
                if member.state == SeatState::Joining {
                    timers
                        .push((Timer::Confirm(seat.clone()), Due::Awake(config.join_confirm_ttl)));
                } else if world.is_unreachable(seat.station) {
                    timers.push((Timer::Absence(seat.station), Due::Awake(config.message_ttl)));
                }
            }
        } else if state.seats.has_member() && replica.freeze.is_none() && !world.reaches(state.host)
        {
            timers.push((Timer::ManagerLoss(state.host), Due::Awake(config.manager_loss)));
        }
        timers
    }

    pub(crate) fn on_timer(&mut self, step: &mut Step, timer: Timer) {
        self.expire(step, timer);
        self.settle(step);
    }

    fn expire(&mut self, step: &mut Step, timer: Timer) {
        match timer {
            // The first three change nothing that is stored, and return before the save.
            Timer::Compare => {
                self.volatile.told_position.clear();
                if self.log.last() > Arrival::default() {
                    self.log.tell_heads(step);
                }
                self.volatile.passed_over.clear();
                return;
            }
            Timer::Page(_) => return self.log.on_page_overdue(step),
            Timer::Contest(term) => return self.on_contest_over(step, term),
            Timer::Seating(timer) => self.on_seating_timer(step, timer),
            Timer::Request(request) => self.state.requests.retain(|open| open.id != request),
            Timer::Confirm(seat) => {
                let _ = self.unseat(step, &seat, LedgerChange::Lapsed);
            }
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
