//! Decides between two sessions that may each be the manager: after a forced takeover, and in a
//! fork.
//!
//! What a station knows of its links lags behind the truth, most of all after a sleep. So a forced
//! term that cannot be accepted is put off for a while before it is refused. The refusal tells the
//! station that forced it that there are two managers.

use std::{collections::BTreeSet, time::Duration};

use waystation_protocol::{
    ids::{StationId, TermId},
    ledger::{FreezeReason, Ledger, MAX_SEATS},
    peer::{Hint, Payload, Refusal},
    term::Via,
};

use super::{Managed, chain::TermChange, replica::ReceivedLedger};
use crate::step::Step;

/// How long a forced term is put off. This is longer than it takes to find that a link is dead, or
/// to dial a station that has returned.
pub const CONTEST_DURATION: Duration = Duration::from_secs(15);

/// A forced term that this station has put off.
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
        }
        if is_vouched_for && has_no_objection {
            return Ok(());
        }
        if copy.ledger.forked || self.is_forked() {
            return Err(Refusal::Stale);
        }
        if is_vouched_for && deposed != world.me && world.is_unreachable(deposed) {
            return Ok(());
        }

        // The deposed manager may still be there, so the term is contested.
        let others: BTreeSet<_> =
            seated.into_iter().filter(|station| ![world.me, taker].contains(station)).collect();
        if !self.volatile.contests.contains_key(&change.id) {
            if self.volatile.contests.len() >= MAX_SEATS {
                return Err(Refusal::ManagerAlive);
            }
            // A station that has accepted the term, or yielded to it, answers this hint with it.
            let asked = if deposed == world.me { others.clone() } else { [deposed].into() };
            if let Some(position) = self.position() {
                for station in asked {
                    step.hint(station, Hint::Position(position));
                }
            }
            step.announce();
        }

        let contest = self.volatile.contests.entry(change.id).or_default();
        if deposed == world.me {
            if others.contains(&copy.from) {
                contest.witnesses.insert(copy.from);
            }
            // The deposed station yields once no member follows it: each has either accepted the
            // new term or cannot be reached.
            let has_followers = others
                .difference(&contest.witnesses)
                .any(|station| !world.is_unreachable(*station));
            if is_vouched_for && !has_followers {
                return Ok(());
            }
        } else if !contest.is_over {
            contest.deposed = Some(deposed);
        }

        if !contest.is_over {
            return Err(Refusal::NotYet);
        }
        if !contest.witnesses.is_empty() {
            self.fork(step);
        }
        Err(Refusal::ManagerAlive)
    }

    /// The refusal for a term that no member vouches for. A past member may honestly believe that
    /// it is the manager, and must learn that there is another. Anyone else learns nothing.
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
        let takes_part = self.state.seats.has_member() || self.is_host(step.world);
        // A branch that has stopped is not a second manager.
        let has_stopped = ledger.forked || ledger.status.has_ended();
        if !takes_part || self.is_forked() || has_stopped {
            return Err(Refusal::Stale);
        }
        let rival_host = ledger.manager.as_ref().ok_or(Refusal::Stale)?.station;

        // A term that the last common manager has signed proves itself. But any station can sign a
        // forced term, so without a member to vouch for it, an outsider could freeze the collab.
        if let Some(change) = changes.first()
            && change.term.via == Via::Forced
            && !self.is_vouched_for(rival)
        {
            return Err(self.refuse_outsider(change.term.manager.station));
        }

        // Show each side the other's ledger, so that both freeze.
        let seated = self.seated_stations();
        let replica = &self.state.replica;
        for station in BTreeSet::from([rival_host, rival.from]) {
            let own = if seated.contains(&station) {
                &replica.signed_ledger
            } else {
                &replica.forced_ledger
            };
            if station != me
                && let Some(own) = own
            {
                step.post(station, Payload::Ledger(own.clone()));
            }
        }
        if ![me, rival.from].contains(&self.state.host) {
            step.post(self.state.host, Payload::Ledger(rival.signed_ledger.clone()));
        }
        self.fork(step);
        Ok(())
    }

    /// Freezes the collab as forked. The host does so through a new ledger, which tells its
    /// members.
    pub(super) fn fork(&mut self, step: &mut Step) {
        if self.is_host(step.world)
            && let Some(ledger) = &self.state.ledger
            && !ledger.forked
        {
            self.publish(step, Ledger { forked: true, ..ledger.clone() });
        } else {
            self.freeze(step, FreezeReason::ManagerFork);
        }
    }
}
