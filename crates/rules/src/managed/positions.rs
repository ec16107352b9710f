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
    /// Learns the addresses in the ledger that `teller` sent, for members that cannot be reached
    /// now.
    pub(super) fn introduce_members(&self, step: &mut Step, teller: StationId) {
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
        // The list of known hosts may have forgotten a member's address.
        let lacks_address = |station: &StationId| step.world.contact(*station).is_none();
        if self.state.seats.has_member() && self.partners(step.world.me).iter().any(lacks_address) {
            self.introduce_members(step, self.state.host);
        }
    }

    /// Tells each linked member which ledger this station holds: once for each new link, and again
    /// after each `Timer::Compare`.
    pub(super) fn tell_position(&mut self, step: &mut Step) {
        let takes_part = self.state.seats.has_member() || self.is_host(step.world);
        let has_ledger_to_offer =
            takes_part && self.state.replica.signed_ledger.is_some() && !self.is_forked();
        let position = if has_ledger_to_offer { self.position() } else { None };
        let Some(position) = position else {
            self.volatile.told_position.clear();
            return;
        };

        let seated = self.seated_stations();
        let mut linked = self.partners(step.world.me);
        linked.retain(|station| seated.contains(station) && step.world.reaches(*station));
        for station in linked.difference(&self.volatile.told_position) {
            step.hint(*station, Hint::Position(position));
        }
        self.volatile.told_position = linked;
    }

    /// Compares another station's ledger with this one's, and helps whichever is behind.
    pub(super) fn on_position(&mut self, step: &mut Step, from: StationId, theirs: LedgerPosition) {
        let state = &self.state;
        let replica = &self.state.replica;
        let Some(ledger) = &state.ledger else { return };
        let Some(ours) = self.position() else { return };
        let Some(chain) = Chain::of(state.id, ledger) else { return };

        let is_ancestor = chain.contains(theirs.term);
        let has_stopped = self.is_forked() || replica.is_terminated || ledger.forked;
        let is_ahead = theirs.is_after(&ours) && (is_ancestor || theirs.number > ours.number);
        // A term that this station has given up goes on nowhere. Its members wait for this station,
        // and may be linked with no other, so they must get the later ledger from here.
        let is_other_branch = theirs.term != ours.term
            && !chain.has_passed_on(theirs.term)
            && !chain.was_hosted_by(theirs.term, step.world.me);

        if !has_stopped && is_ahead {
            // When it hears that this station is behind, it answers with its ledger.
            if !self.has_ended() {
                step.hint(from, Hint::Position(ours));
            }
        } else if has_stopped && is_other_branch {
            // The other branch may go on and still count the seats here, even those that have left.
            if self.has_ended() || from != state.host {
                for session in state.seats.0.keys() {
                    step.post(from, Payload::Leave { session: session.clone() });
                }
            }
        } else if !ours.is_after(&theirs) && is_ancestor {
            // The ledgers agree, but a seat here may have failed to return since this one came.
            if from == state.host && !self.has_ended() {
                self.reconcile(step, ledger);
            }
        } else if self.seated_stations().contains(&from) {
            if let Some(signed_ledger) = &replica.signed_ledger {
                step.post(from, Payload::Ledger(signed_ledger.clone()));
            }
        } else {
            // A station without a seat is shown only the last forced term, if it has missed that.
            if let Some(signed_ledger) = &replica.forced_ledger
                && let Some(forced) = signed_ledger.read()
                && (!is_ancestor || forced.manager_term > theirs.number)
            {
                step.post(from, Payload::Ledger(signed_ledger.clone()));
            } else {
                step.hint(from, Hint::Unseated(theirs));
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

    /// On the host: the station `to` has refused a ledger.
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
            Refusal::Stale if is_latest => {
                self.volatile.told_position.remove(&to);
            }
            _ => {}
        }
    }
}
