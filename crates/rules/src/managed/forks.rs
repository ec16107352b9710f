//! Two who each may be the manager: a forced term beside its predecessor, and a fork.
//!
//! A link's state lags, most of all after a sleep. So a forced term that cannot be accepted is put off
//! for a while before it is refused, and its station then knows that there are two managers.

use std::{collections::BTreeSet, time::Duration};

use waystation_protocol::{
    ids::{StationId, TermId},
    ledger::{FreezeReason, Ledger, MAX_SEATS},
    peer::{Hint, Payload, Refusal},
    term::Via,
};

use super::{Managed, chain::TermChange, replica::ReceivedLedger};
use crate::step::Step;

/// Longer than it takes to find a link dead, or for a station that has returned to be dialled.
pub const CONTEST: Duration = Duration::from_secs(15);

#[derive(Default)]
pub(super) struct Contest {
    /// The station that the term deposes, which this one keeps a link with meanwhile.
    pub deposed: Option<StationId>,
    /// On the deposed station: the others that have accepted the term.
    witnesses: BTreeSet<StationId>,
    pub is_over: bool,
}

impl Managed {
    /// Whether a member of this station's roster has signed or passed on `copy`.
    fn is_vouched_for(&self, copy: &ReceivedLedger) -> bool {
        let seated = self.seated_stations();
        seated.contains(&copy.from)
            || copy.ledger.manager.as_ref().is_some_and(|manager| seated.contains(&manager.station))
    }

    /// Passes if this station accepts the forced term `change`.
    pub(super) fn check_forced_term(
        &mut self,
        step: &mut Step,
        copy: &ReceivedLedger,
        change: &TermChange,
    ) -> Result<(), Refusal> {
        let world = step.world;
        let deposed = change.from;
        let taker = change.term.manager.station;
        let seated = self.seated_stations();
        // A member may yet pass on the term of one that was removed while it was cut off.
        let is_vouched_for = self.is_vouched_for(copy);
        let has_no_objection = !self.state.seats.has_member()
            || copy.from == deposed
            || (deposed == world.me && !self.is_host(world));
        if !is_vouched_for && self.refuse_outsider(taker) == Refusal::NotEntitled {
            return Err(Refusal::NotEntitled);
        } else if is_vouched_for && has_no_objection {
            return Ok(());
        } else if copy.ledger.forked || self.is_forked() {
            return Err(Refusal::Stale);
        } else if is_vouched_for && deposed != world.me && world.is_unreachable(deposed) {
            return Ok(());
        }
        let others: BTreeSet<_> =
            seated.into_iter().filter(|station| ![world.me, taker].contains(station)).collect();
        if !self.volatile.contests.contains_key(&change.id) {
            if self.volatile.contests.len() >= MAX_SEATS {
                return Err(Refusal::ManagerAlive);
            }
            // Whoever has accepted the term, or yielded to it, answers with it.
            let asked = if deposed == world.me { others.clone() } else { [deposed].into() };
            for station in asked {
                self.position()
                    .into_iter()
                    .for_each(|position| step.hint(station, Hint::Standing(position)));
            }
            step.announce();
        }
        let contest = self.volatile.contests.entry(change.id).or_default();
        if deposed == world.me {
            contest.witnesses.extend(others.get(&copy.from));
            // A station that cannot be reached is not following this one.
            if is_vouched_for
                && others
                    .difference(&contest.witnesses)
                    .all(|station| world.is_unreachable(*station))
            {
                return Ok(());
            }
        } else if !contest.is_over {
            contest.deposed = Some(deposed);
        }
        if !contest.is_over {
            return Err(Refusal::NotYet);
        } else if !contest.witnesses.is_empty() {
            self.fork(step);
        }
        Err(Refusal::ManagerAlive)
    }

    /// A past member may honestly think itself the manager, and must learn that there is another.
    fn refuse_outsider(&self, taker: StationId) -> Refusal {
        let mut members = self.state.ledger.iter().flat_map(|ledger| &ledger.members);
        if members.any(|member| member.who.seat.station == taker) {
            Refusal::ManagerAlive
        } else {
            Refusal::NotEntitled
        }
    }

    pub(super) fn on_contest_over(&mut self, step: &mut Step, term: TermId) {
        if let Some(contest) = self.volatile.contests.get_mut(&term) {
            contest.is_over = true;
            contest.deposed = None;
            step.announce();
            step.reconsider();
        }
    }

    /// Neither `rival`'s term nor this station's descends from the other.
    pub(super) fn on_fork(
        &mut self,
        step: &mut Step,
        rival: &ReceivedLedger,
        changes: &[TermChange],
    ) -> Result<(), Refusal> {
        let me = step.world.me;
        let ledger = &rival.ledger;
        let has_part = self.state.seats.has_member() || self.is_host(step.world);
        // A branch that has stopped is no second manager.
        let host = ledger.manager.as_ref().filter(|_| {
            has_part && !self.is_forked() && !ledger.forked && !ledger.status.has_ended()
        });
        let host = host.ok_or(Refusal::Stale)?.station;
        // A term that the last common manager has signed speaks for itself. Any station can force one.
        let forced = changes.first().filter(|change| change.term.via == Via::Forced);
        if let Some(change) = forced.filter(|_| !self.is_vouched_for(rival)) {
            return Err(self.refuse_outsider(change.term.manager.station));
        }
        let seated = self.seated_stations();
        for station in
            BTreeSet::from([host, rival.from]).into_iter().filter(|station| *station != me)
        {
            let replica = &self.state.replica;
            let own = if seated.contains(&station) {
                &replica.signed_ledger
            } else {
                &replica.deposition
            };
            own.iter().for_each(|own| step.post(station, Payload::Ledger(own.clone())));
        }
        if ![me, rival.from].contains(&self.state.home) {
            step.post(self.state.home, Payload::Ledger(rival.signed_ledger.clone()));
        }
        self.fork(step);
        Ok(())
    }

    /// The host tells its own branch.
    pub(super) fn fork(&mut self, step: &mut Step) {
        match self.state.ledger.as_ref().filter(|ledger| self.is_host(step.world) && !ledger.forked)
        {
            Some(ledger) => self.publish(step, Ledger { forked: true, ..ledger.clone() }),
            None => self.freeze(step, FreezeReason::ManagerFork),
        }
    }
}
