//! Linked stations tell each other which ledger they hold, so that none stays behind unnoticed.

use waystation_protocol::{
    ids::StationId,
    ledger::{MAX_SEATS, SignedLedger},
    peer::{Hint, Payload, Refusal},
    term::LedgerPosition,
};

use super::{Managed, chain::Chain};
use crate::step::Step;

impl Managed {
    pub(super) fn introduce_fellows(&self, step: &mut Step, teller: StationId) {
        let world = step.world;
        let stations = self.seated_stations();
        for contact in self.state.ledger.iter().flat_map(|ledger| &ledger.contacts).take(MAX_SEATS)
        {
            let station = contact.key.id();
            let is_news = world.contact(station).is_none_or(|known| {
                (known.address, known.link_port) != (contact.address, contact.link_port)
            });
            if is_news
                && station != world.me
                && stations.contains(&station)
                && !world.reaches(station)
            {
                step.introduce(world.as_told_by(teller, contact.clone()));
            }
        }
    }

    pub(super) fn follow_links(&mut self, step: &mut Step) {
        self.thaw_if_manager_answers(step);
        if self.volatile.contests.values().any(|contest| !contest.is_over) {
            step.reconsider();
        }
        // The book of known hosts may have lost what it was last told.
        if self.state.seats.has_member()
            && self
                .partners(step.world.me)
                .iter()
                .any(|station| step.world.contact(*station).is_none())
        {
            self.introduce_fellows(step, self.state.home);
        }
    }

    /// Tells each partner which ledger this station holds, once for each link and each `Compare`.
    pub(super) fn tell_position(&mut self, step: &mut Step) {
        let has_part = self.state.seats.has_member() || self.is_host(step.world);
        let position = self.position().filter(|_| {
            has_part && self.state.replica.signed_ledger.is_some() && !self.is_forked()
        });
        let seated = self.seated_stations();
        let mut linked = self.partners(step.world.me);
        linked.retain(|station| {
            position.is_some() && seated.contains(station) && step.world.reaches(*station)
        });
        for station in linked.difference(&self.volatile.told_position) {
            position.into_iter().for_each(|position| step.hint(*station, Hint::Standing(position)));
        }
        self.volatile.told_position = linked;
    }

    pub(super) fn on_position(&mut self, step: &mut Step, from: StationId, theirs: LedgerPosition) {
        let state = &self.state;
        let replica = &self.state.replica;
        let Some((ours, chain)) = self
            .position()
            .zip(state.ledger.as_ref().and_then(|ledger| Chain::of(state.id, ledger)))
        else {
            return;
        };
        let is_ancestor = chain.contains(theirs.term);
        let has_stopped = self.is_forked()
            || replica.is_terminated
            || state.ledger.as_ref().is_some_and(|ledger| ledger.forked);
        if !has_stopped && theirs.is_after(&ours) && (is_ancestor || theirs.number > ours.number) {
            // It answers with its ledger.
            if !self.has_ended() {
                step.hint(from, Hint::Standing(ours));
            }
        } else if has_stopped && theirs.term != ours.term && !chain.has_passed_on(theirs.term) {
            // The other branch may go on, and still count the seats here, even those that have left this one.
            for session in state.seats.0.keys().filter(|_| self.has_ended() || from != state.home) {
                step.post(from, Payload::Leave { session: session.clone() });
            }
        } else if !ours.is_after(&theirs) && is_ancestor {
            // A seat here may have failed to return since this ledger came.
            if from == state.home && !self.has_ended() {
                state.ledger.iter().for_each(|ledger| self.reconcile(step, ledger));
            }
        } else if self.seated_stations().contains(&from) {
            replica
                .signed_ledger
                .iter()
                .for_each(|signed_ledger| step.post(from, Payload::Ledger(signed_ledger.clone())));
        } else {
            let is_unseen = |signed_ledger: &&SignedLedger| {
                signed_ledger
                    .read()
                    .is_some_and(|ledger| !is_ancestor || ledger.manager_term > theirs.number)
            };
            match replica.deposition.as_ref().filter(is_unseen) {
                Some(signed_ledger) => step.post(from, Payload::Ledger(signed_ledger.clone())),
                None => step.hint(from, Hint::Unseated(theirs)),
            }
        }
    }

    pub(super) fn on_unseated(&mut self, step: &mut Step, position: LedgerPosition) {
        if self.position() == Some(position) && !self.has_ended() && !self.is_host(step.world) {
            for session in self.state.seats.members() {
                self.lose_seat(step, &session, "the manager's station removed it");
                step.save();
            }
        }
    }

    /// On the host.
    pub(super) fn on_ledger_bounced(
        &mut self,
        step: &mut Step,
        to: StationId,
        signed_ledger: &SignedLedger,
        refusal: Refusal,
    ) {
        let is_latest = self.state.replica.signed_ledger.as_ref() == Some(signed_ledger);
        match refusal {
            Refusal::ManagerAlive => self.fork(step),
            Refusal::UnknownCollab | Refusal::CollabEnded | Refusal::SeatLeft if is_latest => {
                self.unseat_station(step, to)
            }
            Refusal::Stale if is_latest => _ = self.volatile.told_position.remove(&to),
            _ => {}
        }
    }
}
