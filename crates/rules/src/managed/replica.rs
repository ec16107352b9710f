//! How a station comes to hold the latest ledger, from whichever member has it.

use std::{collections::BTreeSet, time::Duration};

use waystation_protocol::{
    delivery::Urgency,
    ids::{SessionId, StationId},
    ledger::{CollabState, FreezeReason, Ledger, SignedLedger},
    notice::Event,
    peer::{Payload, Refusal},
    term::Via,
    time::spoken,
};

use super::{
    Managed, Volatile,
    chain::{self, Chain, ChainRelation, TermChange},
};
use crate::step::Step;

/// A ledger whose signer is entitled by the ledger's own terms. Those terms may still be forged.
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
        let is_from_host = from == self.state.host;
        let seats = &self.state.seats;
        let ledger = signed_ledger.read().ok_or(Refusal::Unsupported)?;
        if ledger.status == CollabState::Frozen {
            return Err(Refusal::Unsupported);
        }
        if seats.0.is_empty() {
            return Err(if is_from_host { Refusal::SeatLeft } else { Refusal::NotEntitled });
        }

        let signer = signed_ledger.signer(id).ok_or(Refusal::NotEntitled)?;
        let theirs = Chain::of(id, &ledger).ok_or(Refusal::NotEntitled)?;
        if !theirs.may_sign(signer, ledger.version) || ledger.seed.is_none() {
            return Err(Refusal::NotEntitled);
        }

        // A station that is joining ignores any ledger from an earlier stay, and believes the host
        // that its session chose.
        let is_joining = seats.holds_any() && !seats.has_member() && !self.is_host(step.world);
        let (version, relation) = if !is_joining
            && let Some(own) = &self.state.ledger
            && let Some(ours) = Chain::of(id, own)
        {
            (own.version, ours.compare(&theirs))
        } else if is_from_host {
            (0, ChainRelation::Same)
        } else {
            // A seat here may have been confirmed just before a handover. The old host's ledger is
            // then still on its way, and this one must wait for it.
            let is_confirmed = seats
                .joining()
                .iter()
                .any(|(_, invite)| ledger.seated().any(|member| member.invite == Some(*invite)));
            return Err(if is_confirmed { Refusal::NotYet } else { Refusal::Stale });
        };
        if !matches!(relation, ChainRelation::Foreign) {
            self.end_outgoing_terms(step, from, ledger.manager_term);
        }

        // Every member passes the first ledger of a term on to its manager, so a late copy is no
        // error.
        let is_first = theirs.last().is_some_and(|term| term.version == ledger.version);
        let copy = ReceivedLedger { from, ledger, signed_ledger };
        match relation {
            ChainRelation::Foreign => return Err(Refusal::NotEntitled),
            ChainRelation::Fork(changes) => return self.on_fork(step, &copy, &changes),
            ChainRelation::Same if copy.ledger.version < version && is_first => {}
            ChainRelation::Earlier => return Err(Refusal::Stale),
            ChainRelation::Same if copy.ledger.version < version => return Err(Refusal::Stale),
            ChainRelation::Same if copy.ledger.version == version && from != signer => {}
            // This station's data is from a backup. The host's ledger is the one that counts, so it
            // is published again under a version that is higher than any that the members have.
            ChainRelation::Same if self.is_host(step.world) => {
                if signer == step.world.me
                    && let Some(own) = self.state.ledger.clone()
                {
                    self.publish(step, Ledger { version: copy.ledger.version, ..own });
                }
            }
            ChainRelation::Same => self.adopt(step, copy, signer),
            ChainRelation::Later(changes) => self.on_later_term(step, copy, signer, &changes)?,
        }
        Ok(())
    }

    /// Stops accepting mail from `station`'s managers of the terms before `term`. A station's
    /// payloads come in order, so no such mail can follow its ledger of a later term.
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
        for change in &forced {
            self.check_forced_term(step, &copy, change)?;
        }

        // This ledger may have overtaken the last mail of an outgoing manager on a third station.
        // That mail must still be accepted, so such managers are remembered.
        let me = step.world.me;
        let replica = &mut self.state.replica;
        let mut manager = self.state.ledger.as_ref().and_then(|ledger| ledger.manager.clone());
        for TermChange { term, from, .. } in changes {
            let outgoing = manager.replace(term.manager.clone());
            let is_third_station = *from != me && *from != copy.from;
            if term.via != Via::Forced
                && is_third_station
                && let Some(seat) = outgoing
            {
                replica.outgoing.insert(term.number.saturating_sub(1), seat);
            }
        }
        replica.outgoing.retain(|term, _| {
            copy.ledger.manager_term.saturating_sub(*term) as usize <= chain::MAX_TERMS
        });

        let mut to_tell = BTreeSet::new();
        if !forced.is_empty() {
            replica.forced_ledger = Some(copy.signed_ledger.clone());
        }
        // Passing a forced term on says that this station has accepted it, or has yielded to it.
        for TermChange { from: deposed, .. } in forced {
            if *deposed == me {
                to_tell.extend(self.seated_stations());
            } else if self.state.seats.has_member() {
                to_tell.insert(*deposed);
            }
        }
        // The new manager must have its term before it gets this station's mail, or it would refuse
        // it.
        if let Some(manager) = manager {
            to_tell.insert(manager.station);
        }
        for station in to_tell {
            if ![me, copy.from, signer].contains(&station) {
                step.post(station, Payload::Ledger(copy.signed_ledger.clone()));
            }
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
        // A copy that was passed on may have waited for any length of time, so it does not extend
        // the window of a term that is known already.
        if is_new_term || window.is_zero() || from == signer {
            self.state.replica.window_until =
                if window.is_zero() { None } else { Some(world.now + window) };
        }
        self.state.seed = ledger.seed;
        self.install(step, ledger, signed_ledger);
        self.introduce_members(step, from);
    }

    /// Makes `ledger` the current one, whether this station has signed it or received it.
    pub(super) fn install(&mut self, step: &mut Step, ledger: Ledger, signed_ledger: SignedLedger) {
        let position = self.position();
        let old_host = self.state.host;
        let was_host = self.is_host(step.world);
        let had_member = self.state.seats.has_member();
        let before = self.state.ledger.replace(ledger.clone());
        self.state.replica.signed_ledger = Some(signed_ledger);
        self.state.host = ledger.manager.as_ref().map_or(old_host, |manager| manager.station);
        step.save();

        let is_new_term = position
            .is_some_and(|before| before.term != chain::position(self.state.id, &ledger).term);
        let earlier_members = self.state.seats.members();
        self.follow_roster(step, &ledger, before.as_ref());
        if is_new_term && let Some(mut before) = before {
            // The past manager's unread mail fails, so that its senders forward it to the new one.
            if was_host
                && let Some(manager) = &before.manager
                && !ledger.is_manager(manager)
            {
                if self.state.seats.member(&manager.session).is_some() {
                    step.abandon_role(&manager.session);
                } else {
                    step.abandon(&manager.session);
                }
            }
            if was_host && !self.is_host(step.world) {
                self.turn_away_joiners(step, &mut before, "the manager has changed");
            }
            self.tell_of_manager(step, &ledger, &earlier_members);
        }

        if ledger.status.has_ended() {
            return self.archive(step);
        }
        let is_first_seat = !had_member && !was_host;
        if is_new_term || is_first_seat {
            self.enter_term(step, &ledger, old_host, was_host);
        }
        if ledger.forked && (self.state.seats.has_member() || self.is_host(step.world)) {
            self.freeze(step, FreezeReason::ManagerFork);
        }
    }

    /// Drops what belonged to the last term, and takes up the host's duties if they have come here.
    fn enter_term(
        &mut self,
        step: &mut Step,
        ledger: &Ledger,
        old_host: StationId,
        was_host: bool,
    ) {
        let replica = &mut self.state.replica;
        replica.freeze.take_if(|freeze| freeze.reason == FreezeReason::ManagerOffline);
        replica.offered = None;
        self.state.handover = None;
        replica.aspirants.clear();

        if self.state.host != old_host {
            self.volatile = Volatile::default();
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
            for request in &self.state.requests {
                self.ask_manager(step, request);
            }
        }
    }

    fn become_host(&mut self, step: &mut Step, ledger: &Ledger) {
        let state = &mut self.state;
        state.guests.extend(ledger.members.iter().map(|member| (member.who.seat.station, 0)));
        state.last_join_seq =
            ledger.members.iter().map(|member| member.join_seq).max().unwrap_or(0);

        // If the last host signed this ledger, the new one signs its own, and starts the window
        // anew.
        let seal =
            state.replica.signed_ledger.as_ref().and_then(|signed_ledger| signed_ledger.seal);
        if seal.is_some_and(|seal| seal.key.id() != step.world.me) {
            state.replica.window_until = if ledger.window_ms > 0 {
                Some(step.world.now + step.world.config.takeover_window)
            } else {
                None
            };
            self.publish(step, ledger.clone());
        }

        for station in ledger.seated_stations() {
            self.start_board(step, station);
        }
        self.share_board(step);
        self.share_presence(step);
    }

    fn tell_of_manager(&self, step: &mut Step, ledger: &Ledger, sessions: &[SessionId]) {
        if ledger.status.has_ended() {
            return;
        }
        let name = self.state.name.quoted();
        let world = step.world;
        let how = match ledger.terms.last().and_then(|term| term.read()).map(|term| term.via) {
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
