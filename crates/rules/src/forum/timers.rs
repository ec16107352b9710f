//! What a forum waits for.

use std::time::Duration;

use waystation_protocol::ids::StationId;

use super::Forum;
use crate::{membership, step::Step, timing::Due, world::World};

/// A catch-up is over once nothing has come for this long.
const CATCH_UP_PAUSE: Duration = Duration::from_millis(500);

/// What a forum waits for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    Seating(membership::Timer),
    /// `forumSyncIntervalMs` has passed since linked stations last compared heads.
    Compare,
    /// This request for a page has had no answer.
    Page(u32),
    /// No post has come since this many were missed.
    CatchUp(u32),
    /// No member has had a link with this station for `messageTtlMs`.
    Absence(StationId),
    /// Entries that crossed the end have had time to spread.
    LinksAfterEnd,
}

impl Forum {
    pub(crate) fn timers(&self, world: &World) -> Vec<(Timer, Due)> {
        let state = &self.state;
        let config = &world.config;
        let is_unused = state.seats.0.is_empty() && !self.takes_part(world.me);
        let mut seating = if self.has_ended() { Vec::new() } else { state.seats.timers(world) };
        seating.extend(state.invitations.timers());
        seating.extend(state.offers.timers(is_unused));
        let mut timers: Vec<_> =
            seating.into_iter().map(|(timer, due)| (Timer::Seating(timer), due)).collect();

        let page = self.log.awaited_page();
        if let Some((serial, timeout)) = page {
            timers.push((Timer::Page(serial), Due::In(timeout)));
        }
        let missed: u32 = self.owed_a_summary().map(|(_, missed)| missed).sum();
        if (missed > 0 || self.is_catching_up) && page.is_none() {
            timers.push((Timer::CatchUp(missed), Due::In(CATCH_UP_PAUSE)));
        }
        if let Some(until) = state.open_until {
            timers.push((Timer::LinksAfterEnd, Due::At(until)));
        }

        let partners = self.partners();
        if self.log.is_linked() && !partners.is_empty() {
            timers.push((Timer::Compare, Due::In(config.sync_interval)));
        }
        for station in partners {
            let is_absent = world.is_unreachable(station)
                && !state.lapsed.contains(&station)
                && self.log.relays_to(station).next().is_none();
            if is_absent {
                timers.push((Timer::Absence(station), Due::Awake(config.message_ttl)));
            }
        }
        timers
    }

    pub(crate) fn on_timer(&mut self, step: &mut Step, timer: Timer) {
        match timer {
            Timer::Compare => return self.log.tell_heads(step),
            Timer::Page(_) => {
                self.log.on_page_overdue(step);
                return self.settle(step);
            }
            Timer::Seating(timer) => self.on_seating_timer(step, timer),
            Timer::CatchUp(_) => self.summarise_missed(step),
            Timer::Absence(station) => {
                self.state.lapsed.insert(station);
            }
            Timer::LinksAfterEnd => self.state.open_until = None,
        }
        step.save();
        self.settle(step);
    }

    fn on_seating_timer(&mut self, step: &mut Step, timer: membership::Timer) {
        match timer {
            membership::Timer::Invitation(invite) => self.close_invitation(step, invite, None),
            membership::Timer::Offer(invite) => self.state.offers.expire(invite),
            membership::Timer::Unanswered(session, invite) => {
                self.fail_join(step, &session, invite, "no answer came in time")
            }
            membership::Timer::Dormancy(session) => self.give_up_seat(step, &session),
            membership::Timer::Forget(_) => step.forget(),
        }
    }
}
