//! Claiming sessions, and the claims that wait for a person.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use waystation_protocol::{
    consent::Consent,
    delivery::Urgency,
    dispatch::{Candidate, ClaimFailure, DispatchMsg, Grant, LeaveReason},
    error::{Code, Failure},
    ids::{ClaimId, SeatId, SessionId},
    notice::{Event, Notice, ReadyCall},
    session::{self, DispatchRole, Nameable},
    text::{Line, Reason},
    time::spoken,
};

use super::{
    Claimed, Group,
    candidates::ClaimBasis,
    master::project_of,
    replication::{Leader, Replica},
    state::{Claim, ClaimState},
};
use crate::{
    request::{Ask, Caller, Denial, unlisted},
    step::Step,
    summary::GroupSummary,
    world::World,
};

/// How long a session's user has to answer a claim.
const CLAIM_TTL: Duration = Duration::from_secs(10 * 60);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClaimResult {
    /// As it was named, if no session was found.
    session_id: String,
    #[serde(flatten)]
    verdict: Verdict,
    #[serde(skip)]
    awaited: Option<SeatId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "kebab-case", rename_all_fields = "camelCase")]
enum Verdict {
    Bound,
    Pending { claim_id: ClaimId },
    Rejected { code: Code, reason: String, hint: String },
}

impl From<Failure> for Verdict {
    fn from(Failure { code, message, hint, .. }: Failure) -> Self {
        Self::Rejected { code, reason: message, hint }
    }
}

impl ClaimResult {
    /// The session, if its station has yet to say what has come of the claim.
    pub fn awaited(&self) -> Option<&SeatId> {
        self.awaited.as_ref()
    }

    pub fn update(&mut self, group: &GroupSummary) {
        let Some(seat) = &self.awaited else { return };
        if group.workers.contains_key(seat) {
            self.verdict = Verdict::Bound;
        } else if let Some(failure) = group.claim_failures.get(seat) {
            self.verdict = failure.clone().into();
        }
    }
}

impl Group {
    fn is_bound(&self, world: &World, session: &SessionId) -> bool {
        self.state.workers.contains_key(&world.seat(session))
    }

    fn claim_here(
        &mut self,
        step: &mut Step,
        candidate: &Candidate,
        id: ClaimId,
    ) -> Result<Verdict, Failure> {
        let world = step.world;
        let session = &candidate.who.seat.session;
        if self.state.workers.contains_key(&candidate.who.seat) {
            return Ok(Verdict::Bound);
        }

        let claim_basis = self.claim_basis(candidate)?;
        if claim_basis != ClaimBasis::Consent {
            self.state.claims.remove(session);
            self.bind(step, session, claim_basis.reason());
            return Ok(Verdict::Bound);
        }
        if let Some((_, claim_id)) = self.open_claims().find(|(claimed, _)| *claimed == session) {
            return Ok(Verdict::Pending { claim_id });
        }

        let claim = Claim { id, expires: world.now + CLAIM_TTL, state: ClaimState::Open };
        self.state.claims.insert(session.clone(), claim);
        let text = format!(
            "{} Ask your user whether to accept; it stands for {}.",
            self.describe(world),
            spoken(CLAIM_TTL)
        );
        let call = Some(ReadyCall::ApproveClaim { claim_id: id, approve: true });
        step.notify(session, Urgency::Wake, Notice { call, ..Event::DispatchClaim.saying(text) });
        step.save();
        Ok(Verdict::Pending { claim_id: id })
    }

    pub(super) fn open_claims(&self) -> impl Iterator<Item = (&SessionId, ClaimId)> {
        let open = self.state.claims.iter().filter(|(_, claim)| claim.state == ClaimState::Open);
        open.map(|(session, claim)| (session, claim.id))
    }

    fn describe(&self, world: &World) -> String {
        let master = &self.state.master;
        let name = self.state.name.quoted();
        let place = match master.seat.station {
            station if station == world.me => "this machine".into(),
            station => {
                format!("station {} ({})", master.identity_name.quoted(), world.describe(station))
            }
        };
        format!(
            "{} ({}), a master on {place}, claims this session as a worker in {name}.",
            master.name.quoted(),
            master.code()
        )
    }

    pub(super) fn approve(
        &mut self,
        step: &mut Step,
        caller: &Caller,
        id: ClaimId,
        approve: bool,
    ) -> Result<bool, Denial> {
        let world = step.world;
        let session = &caller.session;
        let not_found = |why: &str| Err(Code::ClaimNotFound.because(why).into());
        let claim = match self.state.claims.iter().find(|(_, claim)| claim.id == id) {
            Some((claimed, claim)) if claimed == session => *claim,
            Some(_) => {
                return Err(Code::ClaimNotYours
                    .because("That claim is for another session.")
                    .into());
            }
            None => return not_found("There is no such claim."),
        };
        match (claim.state, approve) {
            (ClaimState::Open, _) if world.now < claim.expires => {}
            (ClaimState::Open | ClaimState::Expired, _) => {
                return Err(Code::ClaimExpired.because("The claim has expired.").into());
            }
            (ClaimState::Approved, true) | (ClaimState::Declined, false) => {
                return Ok(approve);
            }
            (ClaimState::Approved, false) => {
                return not_found(
                    "The claim was accepted. To stop being a worker, use ws_leave_collab.",
                );
            }
            (ClaimState::Declined, true) => {
                return not_found("The claim was declined, and it takes a new one.");
            }
        }

        if !approve {
            self.close_claim(step, session, ClaimFailure::Declined);
            return Ok(false);
        }

        let candidate = world.candidate(session).ok_or_else(unlisted)?;
        let claim_basis = self.claim_basis(&candidate)?;
        let consent = Consent::AcceptClaim(id);
        if claim_basis == ClaimBasis::Consent && caller.consent != Some(consent) {
            let summary = format!(
                "{} The master can then give it tasks, which it carries out within its own permissions, until it leaves.",
                self.describe(world)
            );
            return Err(Denial::NeedsConsent { consent, summary, ask: Ask::Always });
        }

        self.state.claims.insert(session.clone(), Claim { state: ClaimState::Approved, ..claim });
        self.bind_and_tell(step, session, claim_basis.reason());
        Ok(true)
    }

    pub(super) fn on_claim_expired(&mut self, step: &mut Step, id: ClaimId) {
        let claimed =
            self.open_claims().find(|(_, open)| *open == id).map(|(session, _)| session.clone());
        if let Some(session) = claimed {
            self.close_claim(step, &session, ClaimFailure::Expired);
        }
    }

    fn close_claim(&mut self, step: &mut Step, session: &SessionId, claim_failure: ClaimFailure) {
        let state = if claim_failure == ClaimFailure::Declined {
            ClaimState::Declined
        } else {
            ClaimState::Expired
        };
        if let Some(claim) = self.state.claims.get_mut(session) {
            claim.state = state;
        }
        self.fail_claim(step, session, claim_failure);
    }

    /// Drops the claims of sessions that have closed, and carries out `autoClaim`.
    pub(super) fn follow_claims(&mut self, step: &mut Step) {
        let world = step.world;
        let closed: Vec<_> = self
            .state
            .claims
            .keys()
            .filter(|id| !world.sessions.contains_key(id))
            .cloned()
            .collect();
        for session in closed {
            if self.state.claims[&session].state == ClaimState::Open {
                self.close_claim(step, &session, ClaimFailure::Closed);
            }
            self.state.claims.remove(&session);
            step.save();
        }

        if !self.state.auto_claim {
            return;
        }
        for id in world.sessions.keys() {
            if self.is_bound(world, id) || self.state.spawns.contains_key(id) {
                continue;
            }
            let Some(candidate) = world.candidate(id) else { continue };
            let Ok(claim_basis) = self.claim_basis(&candidate) else { continue };
            if claim_basis != ClaimBasis::Consent
                && !self.has_opted_out(world, id)
                && self.is_for_this_group(world, &candidate)
            {
                self.state.claims.remove(id);
                self.bind_and_tell(step, id, claim_basis.reason());
            }
        }
    }

    /// If the station leads several groups, a worker is for that of its own project, or else for the
    /// master that it has named.
    fn is_for_this_group(&self, world: &World, candidate: &Candidate) -> bool {
        let has_rivals =
            self.is_leader(world) && world.led_groups.keys().any(|id| *id != self.state.id);
        let has_named_master =
            matches!(candidate.dispatch_role, Some(DispatchRole::Worker(Some(_))));
        !has_rivals
            || has_named_master
            || project_of(world, &candidate.who.seat.session) == self.state.project.as_ref()
    }

    /// Whether `session` has declined a claim, left, been released or exited. `autoClaim` passes
    /// over such a session, or it would be bound again at once.
    fn has_opted_out(&self, world: &World, session: &SessionId) -> bool {
        let claim = self.state.claims.get(session);
        let has_declined = claim.is_some_and(|claim| claim.state == ClaimState::Declined);
        let has_left = matches!(
            self.state.leave_reason(&world.seat(session)),
            Some(LeaveReason::Left | LeaveReason::Released | LeaveReason::Exited)
        );
        has_declined || has_left
    }
}

impl Leader<'_> {
    pub(super) fn claim(
        &mut self,
        step: &mut Step,
        wanted: Vec<(String, ClaimId)>,
        elsewhere: &[Candidate],
    ) -> Claimed {
        let here: Vec<_> = step.world.candidates().collect();
        let local: Vec<_> = here.iter().collect();
        let all: Vec<_> = here.iter().chain(elsewhere).collect();

        let mut results = Vec::new();
        for (wanted, claim) in wanted {
            // A session on this station wins over one of the same name on another.
            let found = session::pick(&wanted, &local).or_else(|_| session::pick(&wanted, &all));
            let (session_id, outcome) = match found {
                Ok(found) => {
                    (found.who.seat.session.to_string(), self.claim_anywhere(step, found, claim))
                }
                Err(failure) => {
                    let failure = Code::SessionNotVisible.because(format!("{}.", failure.message));
                    (Line::<128>::fitted(&wanted).to_string(), Err(failure))
                }
            };
            let (verdict, awaited) = outcome.unwrap_or_else(|failure| (failure.into(), None));
            results.push(ClaimResult { session_id, verdict, awaited });
        }
        Claimed { results, workers: self.headcount() }
    }

    /// Workers, and sessions that may be about to become one.
    pub(super) fn headcount(&self) -> usize {
        let pending = self.state.pending.iter().filter(|pending| pending.claim_failure.is_none());
        self.state.workers.len() + self.open_claims().count() + pending.count()
    }

    /// Claims a session on any station. It also returns the seat if another station will answer
    /// without asking a person, so that the caller can wait for that answer.
    fn claim_anywhere(
        &mut self,
        step: &mut Step,
        candidate: &Candidate,
        claim: ClaimId,
    ) -> Result<(Verdict, Option<SeatId>), Failure> {
        let seat = &candidate.who.seat;
        if seat.station == step.world.me || self.state.workers.contains_key(seat) {
            return Ok((self.claim_here(step, candidate, claim)?, None));
        }

        let needs_consent = self.claim_basis(candidate)? == ClaimBasis::Consent;
        let awaited = if needs_consent { None } else { Some(seat.clone()) };
        let msg = DispatchMsg::Claim { session: seat.session.clone(), claim };
        self.await_worker(step, candidate.who.clone(), Grant::Dispatch, Some(msg));
        Ok((Verdict::Pending { claim_id: claim }, awaited))
    }
}

impl Replica<'_> {
    /// The master's station claims a session here.
    pub(super) fn on_claim(&mut self, step: &mut Step, session: &SessionId, claim: ClaimId) {
        let Some(candidate) = step.world.candidate(session) else {
            return self.fail_claim(step, session, ClaimFailure::Closed);
        };
        if let Err(failure) = self.claim_here(step, &candidate, claim) {
            self.fail_claim(
                step,
                session,
                ClaimFailure::Rejected(Reason::fitted(&failure.message)),
            );
        }
    }
}
