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

/// The most unanswered requests to join one collab.
const MAX_REQUESTS: usize = 64;
/// The most of those that may come from one station, so that it cannot crowd out the others.
const MAX_REQUESTS_PER_STATION: usize = 8;
const _: () = assert!(MAX_REQUESTS_PER_STATION < MAX_REQUESTS);

impl Managed {
    /// Tells a station that looks for this collab where to ask to join. Once all seats here have
    /// left, the host may have changed unnoticed, so only this station's own sessions are told.
    pub(super) fn found(&self, world: &World, asker: StationId) -> Option<Found> {
        let knows_host = self.state.seats.has_member() || self.is_host(world) || asker == world.me;
        if !knows_host || self.state.ledger.is_none() {
            return None;
        }
        let host = if self.is_host(world) { None } else { world.contact(self.state.host) };
        Some(Found::Managed { collab_id: self.state.id, name: self.state.name.clone(), host })
    }

    pub(super) fn ask_to_join(
        &mut self,
        step: &mut Step,
        session: &SessionId,
        request: InviteId,
        host: StationId,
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
        }
        if self.state.seats.holds(session) {
            return Ok(());
        }
        if self.state.role_holder(world.me) == Some(session) {
            // It left as the manager, and no successor could be reached. So it gets the role back.
            self.state.seats.confirm(step, session, Urgency::Ride, &self.state.name);
            self.hand_over(step, &world.seat(session), Via::Handover);
            return Ok(());
        }

        if self.may_govern(step, host) {
            self.state.host = host;
        }

        let ttl = world.config.join_request_ttl;
        // An approval at the last moment still has time to be confirmed.
        let deadline = world.now + ttl + world.config.join_confirm_ttl.min(ttl);
        self.state.seats.join(session, request, names.clone(), deadline);
        self.state.offers.keep_until(deadline + ttl);
        self.state.replica.asked.insert(session.clone());
        step.post(
            self.state.host,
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
        let manager = self.state.role_holder(world.me).ok_or(Refusal::ManagerChanged)?.clone();
        if !self.state.seats.holds(&manager) || self.freeze_reason().is_some() {
            return Err(Refusal::ManagerChanged);
        }

        let ttl = Duration::from_millis(ttl_ms)
            .saturating_sub(step.age)
            .min(world.config.join_request_ttl);
        if ttl.is_zero() {
            return Err(Refusal::Expired);
        }
        // A session's new request replaces its earlier one, which therefore does not count.
        let others = || self.state.requests.iter().filter(|open| open.who.seat != seat);
        let from_station = others().filter(|open| open.who.seat.station == seat.station).count();
        if others().count() >= MAX_REQUESTS || from_station >= MAX_REQUESTS_PER_STATION {
            return Err(Refusal::RateLimited);
        }

        // If the ledger still seats it, it has left and told an earlier manager.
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
            self.ask_manager(step, &request);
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

    pub(super) fn ask_manager(&self, step: &mut Step, request: &JoinRequest) {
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
                let present: Vec<_> = ledger.present().collect();
                if approve && let Ok(member) = session::pick(wanted, &present) {
                    return Ok(JoinOutcome::Admitted(member.who.seat.clone()));
                }
                if askers.is_empty() {
                    let problem = "No request is open: it was answered, taken back or has expired.";
                    return Err(Code::JoinRequestNotFound.because(problem).into());
                }
                let message = format!(
                    "{} among those who ask to join.",
                    failure.message.replace(" here", "")
                );
                return Err(Failure { code: Code::JoinRequestNotFound, message, ..failure }.into());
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
