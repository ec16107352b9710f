//! How a station comes to hold the latest ledger, from whichever member has it.

use std::{collections::BTreeSet, time::Duration};

use waystation_protocol::{
    delivery::Urgency,
    ids::{SeatId, SessionId, StationId},
    ledger::{CollabState, FreezeReason, Ledger, SignedLedger},
    notice::Event,
    peer::{Payload, Refusal},
    term::Via,
    time::spoken,
};

use super::{
    Managed,
    chain::{self, Chain, ChainRelation, TermChange},
};
use crate::step::Step;

/// A ledger that is signed by a station which its own terms entitle.
pub(super) struct ReceivedLedger {
    pub from: StationId,
    pub ledger: Ledger,
    pub signed_ledger: SignedLedger,
}

impl Managed {
    pub(super) fn on_ledger(
        &mut self,
        step: &mut Step,
        from: StationId,
        signed_ledger: SignedLedger,
    ) -> Result<(), Refusal> {
        let id = self.state.id;
        let home = self.state.home;
        let seats = &self.state.seats;
        let ledger = signed_ledger
            .read()
            .filter(|ledger| ledger.status != CollabState::Frozen)
            .ok_or(Refusal::Unsupported)?;
        if seats.0.is_empty() {
            return Err(if from == home { Refusal::SeatLeft } else { Refusal::NotEntitled });
        }
        let (signer, theirs) =
            signed_ledger.signer(id).zip(Chain::of(id, &ledger)).ok_or(Refusal::NotEntitled)?;
        if !theirs.may_sign(signer, ledger.version) || ledger.seed.is_none() {
            return Err(Refusal::NotEntitled);
        }
        // A station that joins takes the word of the one that its session chose.
        let is_joining = seats.holds_any() && !seats.has_member() && !self.is_host(step.world);
        let ours = self.state.ledger.as_ref().filter(|_| !is_joining);
        let (version, relation) =
            match ours.and_then(|ours| Some((ours.version, Chain::of(id, ours)?))) {
                Some((version, ours)) => (version, ours.compare(&theirs)),
                None if from == home => (0, ChainRelation::Same),
                // A seat here was confirmed just before a handover, and that news is still on its way.
                None if seats.joining().iter().any(|(_, invite)| {
                    ledger.seated().any(|member| member.invite == Some(*invite))
                }) =>
                {
                    return Err(Refusal::NotYet);
                }
                None => return Err(Refusal::Stale),
            };
        if !matches!(relation, ChainRelation::Foreign) {
            self.end_outgoing_terms(step, from, ledger.manager_term);
        }
        // Every member passes the first ledger of a term on to its manager.
        let is_first = theirs.last().is_some_and(|term| term.version == ledger.version);
        let copy = ReceivedLedger { from, ledger, signed_ledger };
        match relation {
            ChainRelation::Foreign => return Err(Refusal::NotEntitled),
            ChainRelation::Fork(changes) => return self.on_fork(step, &copy, &changes),
            ChainRelation::Same if copy.ledger.version < version && is_first => {}
            ChainRelation::Earlier => return Err(Refusal::Stale),
            ChainRelation::Same if copy.ledger.version < version => return Err(Refusal::Stale),
            ChainRelation::Same if copy.ledger.version == version && from != signer => {}
            // This station's data is from a backup. Its ledger rules, so it must be the newest.
            ChainRelation::Same if self.is_host(step.world) => {
                let ledger = self.state.ledger.clone().filter(|_| signer == step.world.me);
                ledger.into_iter().for_each(|own| {
                    self.publish(step, Ledger { version: copy.ledger.version, ..own })
                });
            }
            ChainRelation::Same => self.adopt(step, copy, signer),
            ChainRelation::Later(changes) => self.on_later_term(step, copy, signer, &changes)?,
        }
        Ok(())
    }

    /// A station's mail comes in order, so none follows the ledger that ends its manager's term.
    fn end_outgoing_terms(&mut self, step: &mut Step, station: StationId, term: u32) {
        let outgoing = &mut self.state.replica.outgoing;
        if outgoing.extract_if(..term, |_, manager| manager.station == station).count() > 0 {
            step.save();
        }
    }

    fn on_later_term(
        &mut self,
        step: &mut Step,
        copy: ReceivedLedger,
        signer: StationId,
        changes: &[TermChange],
    ) -> Result<(), Refusal> {
        let forced: Vec<_> =
            changes.iter().filter(|change| change.term.via == Via::Forced).collect();
        forced.iter().try_for_each(|change| self.check_forced_term(step, &copy, change))?;

        let me = step.world.me;
        let replica = &mut self.state.replica;
        let mut manager = self.state.ledger.as_ref().and_then(|ledger| ledger.manager.clone());
        for TermChange { term, from, .. } in changes {
            let outgoing = manager.replace(term.manager.clone());
            if term.via != Via::Forced && ![me, copy.from].contains(from) {
                replica.outgoing.extend(outgoing.map(|seat| (term.number.saturating_sub(1), seat)));
            }
        }
        replica.outgoing.retain(|term, _| {
            copy.ledger.manager_term.saturating_sub(*term) as usize <= chain::MAX_TERMS
        });

        let mut to_tell = BTreeSet::new();
        if !forced.is_empty() {
            replica.deposition = Some(copy.signed_ledger.clone());
        }
        // Passing a forced term on says that this station has accepted it, or has yielded to it.
        for TermChange { from: deposed, .. } in forced {
            if *deposed == me {
                to_tell.extend(self.seated_stations());
            } else if self.state.seats.has_member() {
                to_tell.insert(*deposed);
            }
        }
        // The new manager must have its term before it gets this station's mail.
        to_tell.extend(manager.map(|manager| manager.station));
        for station in
            to_tell.into_iter().filter(|station| ![me, copy.from, signer].contains(station))
        {
            step.post(station, Payload::Ledger(copy.signed_ledger.clone()));
        }
        self.adopt(step, copy, signer);
        Ok(())
    }

    fn adopt(
        &mut self,
        step: &mut Step,
        ReceivedLedger { from, ledger, signed_ledger }: ReceivedLedger,
        signer: StationId,
    ) {
        let world = step.world;
        let window = Duration::from_millis(ledger.window_ms).saturating_sub(step.age);
        let is_new_term = self
            .position()
            .is_none_or(|ours| ours.term != chain::position(self.state.id, &ledger).term);
        // A copy that was passed on may have waited for any time.
        if is_new_term || window.is_zero() || from == signer {
            self.state.replica.window_until = (!window.is_zero()).then(|| world.now + window);
        }
        self.state.seed = ledger.seed;
        self.install(step, ledger, signed_ledger);
        self.introduce_fellows(step, from);
    }

    /// Makes `ledger` this station's, be it the host's own or a copy.
    pub(super) fn install(&mut self, step: &mut Step, ledger: Ledger, signed_ledger: SignedLedger) {
        let position = self.position();
        let old_home = self.state.home;
        let was_host = self.is_host(step.world);
        let had_member = self.state.seats.has_member();
        let before = self.state.ledger.replace(ledger.clone());
        self.state.replica.signed_ledger = Some(signed_ledger);
        self.state.home = ledger.manager.as_ref().map_or(old_home, |manager| manager.station);
        step.save();

        let is_new_term = position
            .is_some_and(|before| before.term != chain::position(self.state.id, &ledger).term);
        let witnesses = self.state.seats.members();
        self.follow_roster(step, &ledger, before.as_ref());
        if let Some(mut before) = before.filter(|_| is_new_term) {
            let manager = before.manager.clone().filter(|_| was_host);
            match manager.filter(|manager| !ledger.is_manager(manager)) {
                Some(SeatId { session, .. }) if self.state.seats.member(&session).is_some() => {
                    step.abandon_role(&session)
                }
                Some(SeatId { session, .. }) => step.abandon(&session),
                None => {}
            }
            if was_host && !self.is_host(step.world) {
                self.turn_away_joiners(step, &mut before, "the manager has changed");
            }
            self.tell_of_manager(step, &ledger, &witnesses);
        }
        if ledger.status.has_ended() {
            return self.archive(step);
        }
        if is_new_term || !(had_member || was_host) {
            self.enter_term(step, &ledger, old_home, was_host);
        }
        if ledger.forked && (self.state.seats.has_member() || self.is_host(step.world)) {
            self.freeze(step, FreezeReason::ManagerFork);
        }
    }

    fn enter_term(
        &mut self,
        step: &mut Step,
        ledger: &Ledger,
        old_home: StationId,
        was_host: bool,
    ) {
        let replica = &mut self.state.replica;
        replica.freeze.take_if(|freeze| freeze.reason == FreezeReason::ManagerOffline);
        replica.offered = None;
        self.state.handover = None;
        replica.aspirants.clear();
        if self.state.home != old_home {
            self.volatile = Default::default();
            for (session, invite) in self.state.seats.joining() {
                self.state.seats.fail_join(
                    step,
                    &session,
                    invite,
                    &self.state.name,
                    "the manager has changed",
                );
            }
        }
        self.reconcile(step, ledger);
        step.reconsider();
        if self.is_host(step.world) && !was_host {
            self.become_host(step, ledger);
        } else if self.is_host(step.world) {
            self.state.requests.iter().for_each(|request| self.put_to_manager(step, request));
        }
    }

    fn become_host(&mut self, step: &mut Step, ledger: &Ledger) {
        let state = &mut self.state;
        state.guests.extend(ledger.members.iter().map(|member| (member.who.seat.station, 0)));
        state.last_join_seq =
            ledger.members.iter().map(|member| member.join_seq).max().unwrap_or(0);
        if state
            .replica
            .signed_ledger
            .as_ref()
            .and_then(|signed_ledger| signed_ledger.seal)
            .is_some_and(|seal| seal.key.id() != step.world.me)
        {
            let is_inherited = ledger.window_ms > 0;
            state.replica.window_until =
                is_inherited.then(|| step.world.now + step.world.config.takeover_window);
            self.publish(step, ledger.clone());
        }
        ledger.seated_stations().into_iter().for_each(|station| self.start_board(step, station));
        self.share_board(step);
        self.share_presence(step);
    }

    fn tell_of_manager(&self, step: &mut Step, ledger: &Ledger, sessions: &[SessionId]) {
        let name = self.state.name.quoted();
        let world = step.world;
        let how = match ledger.terms.last().and_then(|term| term.read()).map(|term| term.via) {
            _ if ledger.status.has_ended() => return,
            Some(Via::Auto) => "The last one's session has closed or left.",
            Some(Via::Forced) => "It took over while the last one's station was silent.",
            Some(Via::Window) => "It took the role in the takeover window.",
            Some(Via::Handover) | None => "The last one handed the role over.",
        };
        let window = self.state.replica.window_until.map(|until| {
            format!(
                " For {} any member can take the role with ws_take_over, if its user wants that.",
                spoken(until.since(world.now))
            )
        });
        for session in sessions.iter().filter(|session| self.state.seats.member(session).is_some())
        {
            let is_manager = ledger.is_manager(&world.seat(session));
            let text = match &window {
                _ if is_manager => format!(
                    "This session is now the manager of {name}. {how} Members' mail now comes here; ws_view_ledger has the topic and the board."
                ),
                Some(window) => {
                    format!("{} is now the manager of {name}. {how}{window}", self.manager_label())
                }
                None => format!("{} is now the manager of {name}. {how}", self.manager_label()),
            };
            // One that asked for the role hears it in its call's result, or at its next turn.
            let urgency = if is_manager && self.state.replica.aspirants.contains(session) {
                Urgency::Ride
            } else {
                Urgency::Wake
            };
            step.notify(session, urgency, Event::ManagerChanged.saying(text));
        }
    }
}
