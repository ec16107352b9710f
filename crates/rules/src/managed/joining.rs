//! A session asks for a seat, and the manager answers.

use std::time::Duration;

use waystation_protocol::{
    consent::{Consent, Gate},
    contact::Names,
    delivery::Urgency,
    error::{Code, Failure},
    ids::{InviteId, SeatId, SessionId, StationId},
    ledger::LedgerChange,
    mail::Author,
    notice::{Event, ReadyCall},
    peer::{Payload, Refusal},
    query::Found,
    session::{self, Nameable},
    term::Via,
    text::Reason,
    time::millis,
};

use super::{JoinOutcome, Managed, host::check_room, state::JoinRequest};
use crate::{
    request::{Ask, Caller, Denial},
    step::Step,
    world::World,
};

/// Unanswered requests to one collab, and those of one station among them.
const MAX_REQUESTS: (usize, usize) = (64, 8);

impl Managed {
    /// Where to ask. A station whose seats have all left tells only itself.
    pub(super) fn found(&self, world: &World, asker: StationId) -> Option<Found> {
        let knows_host = self.state.seats.has_member() || self.is_host(world) || asker == world.me;
        self.state.ledger.as_ref().filter(|_| knows_host)?;
        let host = world.contact(self.state.home).filter(|_| !self.is_host(world));
        Some(Found::Managed { collab_id: self.state.id, name: self.state.name.clone(), host })
    }

    pub(super) fn ask_to_join(
        &mut self,
        step: &mut Step,
        session: &SessionId,
        request: InviteId,
        home: StationId,
    ) -> Result<(), Failure> {
        let world = step.world;
        let names = world
            .names(session)
            .ok_or_else(|| Code::InternalError.because("This session is not listed."))?;
        if self.may_reopen() {
            self.reopen(step);
        }
        if self.has_ended() {
            return Err(
                Code::CollabEnded.because(format!("{} has ended.", self.state.name.quoted()))
            );
        } else if self.state.seats.holds(session) {
            return Ok(());
        } else if self.state.role_holder(world.me) == Some(session) {
            // Nobody could be reached to take the role from it.
            self.state.seats.confirm(step, session, Urgency::Ride, &self.state.name);
            self.hand_over(step, &world.seat(session), Via::Handover);
            return Ok(());
        }
        if self.may_govern(step, home) {
            self.state.home = home;
        }
        let ttl = world.config.join_request_ttl;
        // An approval at the last moment still has time to be confirmed.
        let patience = world.now + ttl + world.config.join_confirm_ttl.min(ttl);
        self.state.seats.join(session, request, names.clone(), patience);
        self.state.offers.keep_until(patience + ttl);
        self.state.replica.asked.insert(session.clone());
        step.post(
            self.state.home,
            Payload::AskJoin { request, session: session.clone(), names, ttl_ms: millis(ttl) },
        );
        Ok(())
    }

    pub(super) fn on_request(
        &mut self,
        step: &mut Step,
        id: InviteId,
        seat: SeatId,
        names: Names,
        ttl_ms: u64,
    ) -> Result<(), Refusal> {
        let world = step.world;
        self.check_seatable(&seat)?;
        let manager =
            self.state.role_holder(world.me).filter(|manager| self.state.seats.holds(manager));
        let manager =
            manager.filter(|_| self.check_thawed().is_ok()).ok_or(Refusal::ManagerChanged)?.clone();
        let ttl = Duration::from_millis(ttl_ms)
            .saturating_sub(step.age)
            .min(world.config.join_request_ttl);
        let others = || self.state.requests.iter().filter(|open| open.who.seat != seat);
        if ttl.is_zero() {
            return Err(Refusal::Expired);
        } else if others().count() >= MAX_REQUESTS.0
            || others().filter(|open| open.who.seat.station == seat.station).count()
                >= MAX_REQUESTS.1
        {
            return Err(Refusal::RateLimited);
        }
        // It has left, and the word of that went to an earlier manager.
        if self.state.ledger.as_ref().is_some_and(|ledger| ledger.seats(&seat)) {
            self.unseat(step, &seat, LedgerChange::Left)?;
        }
        let request = JoinRequest { id, who: Author::new(seat, names), expires: world.now + ttl };
        if world.trusts(request.who.seat.station) && !world.asks(&manager, Gate::Join) {
            let text = format!(
                "{} It was approved, because the join gate is off.",
                self.describe(world, &request)
            );
            step.notify(&manager, Urgency::Ride, Event::JoinRequest.saying(text));
            self.admit(step, request.who, id);
        } else {
            self.put_to_manager(step, &request);
            self.state.requests.retain(|open| open.who.seat != request.who.seat);
            self.state.requests.push(request);
        }
        Ok(())
    }

    fn describe(&self, world: &World, JoinRequest { who, .. }: &JoinRequest) -> String {
        format!(
            "{} ({}) asks to join {}.",
            who.label(),
            world.describe(who.seat.station),
            self.state.name.quoted()
        )
    }

    pub(super) fn approval(&self, request: &JoinRequest) -> ReadyCall {
        ReadyCall::ApproveJoin {
            collab_id: self.state.id,
            session_id: request.who.code(),
            approve: true,
        }
    }

    pub(super) fn put_to_manager(&self, step: &mut Step, request: &JoinRequest) {
        let text =
            format!("{} Ask your user whether to approve.", self.describe(step.world, request));
        self.tell_manager(
            step,
            Urgency::Wake,
            Event::JoinRequest.asking(text, self.approval(request)),
        );
    }

    pub(super) fn answer_request(
        &mut self,
        step: &mut Step,
        caller: &Caller,
        wanted: &str,
        approve: bool,
        reason: Option<Reason>,
    ) -> Result<JoinOutcome, Denial> {
        let world = step.world;
        let ledger = self.as_acting_manager(world, &caller.session)?;
        let askers: Vec<_> = self.state.requests.iter().map(|request| &request.who).collect();
        let seat = match session::pick(wanted, &askers) {
            Ok(who) => &who.seat,
            Err(failure) => {
                // Repeating an approval is harmless.
                let seated = session::pick(wanted, &ledger.present().collect::<Vec<_>>())
                    .ok()
                    .filter(|_| approve);
                let failure = Failure {
                    code: Code::JoinRequestNotFound,
                    message: format!(
                        "{} among those who ask to join.",
                        failure.message.replace(" here", "")
                    ),
                    ..failure
                };
                let failure = if askers.is_empty() {
                    Code::JoinRequestNotFound
                        .because("No request is open: it was answered, taken back or has expired.")
                } else {
                    failure
                };
                return seated
                    .map(|member| JoinOutcome::Admitted(member.who.seat.clone()))
                    .ok_or(failure.into());
            }
        };
        let request = self.state.requests.iter().find(|request| request.who.seat == *seat).cloned();
        let request =
            request.ok_or_else(|| Code::JoinRequestNotFound.because("The request has expired."))?;
        let SeatId { station, session } = request.who.seat.clone();
        if !approve {
            self.state.requests.retain(|open| *open != request);
            let reason = reason.map(|reason| format!(": {reason}")).unwrap_or_default();
            let reason = Some(Reason::fitted(&format!("The manager declined{reason}")));
            step.post(station, Payload::Dismiss { invite: request.id, session, reason });
            return Ok(JoinOutcome::Declined);
        }
        check_room(ledger)?;
        let is_trusted = world.trusts(station);
        if !is_trusted || world.asks(&caller.session, Gate::Join) {
            let ask = if is_trusted { Ask::InDialog } else { Ask::Always };
            caller.require(Consent::ApproveJoin(self.state.id, request.id), ask, || {
                let trust = " Approving makes that station trusted: compare the fingerprint with `waystation status` there.";
                let trust = if is_trusted { "" } else { trust };
                format!("{} It can then read the ledger and send this session messages.{trust}", self.describe(world, &request))
            })?;
        }
        self.admit(step, request.who, request.id);
        Ok(JoinOutcome::Admitted(SeatId { station, session }))
    }
}
