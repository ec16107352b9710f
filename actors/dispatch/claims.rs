//! Which sessions a master may bind, and the claims that wait for a person.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use super::{
    Answer, Group,
    state::{Claim, ClaimState, Parting},
};
use crate::{
    collab::{Ask, Caller, Denial, Step},
    directory::{Session, World},
    protocol::{
        consent::{Consent, Gate},
        error::{Code, Failure},
        ids::{ClaimId, SessionCode, SessionId, StationId},
        ipc::Profile,
        ledger::Role,
        mail::{Event, Notice, ReadyCall, Urgency},
        session::{self, Attendance, Candidate, Duty, Presence},
        text::{Line, Name},
        time::spoken,
    },
};

const CLAIM_TTL: Duration = Duration::from_secs(10 * 60);
/// Keeps the roster, and a send to all of it, inside one result.
const MAX_WORKERS: usize = 100;

/// What binding a session takes.
#[derive(Clone, Copy, PartialEq)]
enum Terms {
    /// It was started as a worker.
    Volunteer,
    /// It is interactive, and its claim gate is off.
    Ungated,
    Consent,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ScanRow {
    session_id: SessionId,
    session_code: SessionCode,
    name: Name,
    kind: Attendance,
    role: Option<Role>,
    status: Presence,
    /// The master's session.
    claimed_by: Option<SessionId>,
    claimable: bool,
    instance_id: StationId,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClaimResult {
    /// As it was named, if no session was found.
    session_id: String,
    #[serde(flatten)]
    verdict: Verdict,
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

impl Group {
    fn is_bound(&self, world: &World, session: &SessionId) -> bool {
        self.state.workers.contains_key(&world.seat(session))
    }

    /// Whether `session` can become a worker now, and on what terms.
    fn terms(&self, world: &World, id: &SessionId, session: &Session) -> Result<Terms, Failure> {
        let rejected = |why: &str| Err(Code::ClaimRejected.because(why));
        let master = &self.state.master;
        match &session.profile.duty {
            _ if *id == master.seat.session => rejected("It is this group's master."),
            Some(Duty::Master) => rejected("It was started as a master."),
            _ if !session.is_live() => Err(Code::BridgeStale.because("Its client is closed.")),
            Some(Duty::Worker(Some(wanted))) if session::pick(wanted, &[master]).is_err() => {
                rejected("Its WAYSTATION_MASTER names another master.")
            }
            None if session.profile.attendance == Attendance::Headless => {
                rejected("It is headless, and was not started as a worker.")
            }
            _ if self.state.workers.len() >= MAX_WORKERS => Err(Code::CollabFull
                .because(format!("The group has {MAX_WORKERS} workers."))
                .hint("Release one first.")),
            Some(Duty::Worker(_)) => Ok(Terms::Volunteer),
            None if world.asks(id, Gate::Claim) => Ok(Terms::Consent),
            None => Ok(Terms::Ungated),
        }
    }

    pub(super) fn scan(&self, world: &World) -> Vec<ScanRow> {
        let row = |(id, session): (&SessionId, &Arc<Session>)| {
            let (Profile { name, presence, duty, attendance, .. }, is_bound) =
                (&session.profile, self.is_bound(world, id));
            let is_of_use = duty
                .as_ref()
                .map_or(*attendance == Attendance::Interactive, |duty| *duty != Duty::Master);
            (is_bound || is_of_use).then(|| ScanRow {
                session_id: id.clone(),
                session_code: id.code(),
                name: name.clone(),
                kind: *attendance,
                role: duty.as_ref().map(Duty::role),
                status: *presence,
                claimed_by: is_bound.then(|| self.state.master.seat.session.clone()),
                claimable: !is_bound && self.terms(world, id, session).is_ok(),
                instance_id: world.me,
            })
        };
        let mut rows: Vec<_> = world.sessions.iter().filter_map(row).collect();
        rows.sort_by_key(|row| (!row.claimable, row.name.clone()));
        rows
    }

    pub(super) fn claim(&mut self, step: &mut Step, wanted: Vec<(String, ClaimId)>) -> Answer {
        let sessions: Vec<_> =
            step.world.sessions.keys().filter_map(|id| step.world.author(id)).collect();
        let sessions: Vec<_> = sessions.iter().collect();
        let result = |(wanted, claim): (String, ClaimId)| match session::pick(&wanted, &sessions) {
            Ok(found) => ClaimResult {
                session_id: found.seat.session.to_string(),
                verdict: self
                    .claim_one(step, &found.seat.session, claim)
                    .unwrap_or_else(Verdict::from),
            },
            Err(failure) => {
                let failure = Code::SessionNotVisible.because(format!("{}.", failure.message));
                ClaimResult {
                    session_id: Line::<128>::fitted(&wanted).to_string(),
                    verdict: failure.into(),
                }
            }
        };
        let results = wanted.into_iter().map(result).collect();
        Answer::Claimed { results, workers: self.state.workers.len() + self.open_claims().count() }
    }

    fn claim_one(
        &mut self,
        step: &mut Step,
        session: &SessionId,
        id: ClaimId,
    ) -> Result<Verdict, Failure> {
        let world = step.world;
        if self.is_bound(world, session) {
            return Ok(Verdict::Bound);
        }
        let terms = self.terms(world, session, &world.sessions[session])?;
        if terms != Terms::Consent {
            self.state.claims.remove(session);
            self.bind(step, session, terms.reason());
            return Ok(Verdict::Bound);
        }
        if let Some((_, claim_id)) = self.open_claims().find(|(claimed, _)| *claimed == session) {
            return Ok(Verdict::Pending { claim_id });
        }
        let claim = Claim { id, expires: world.now + CLAIM_TTL, state: ClaimState::Open };
        self.state.claims.insert(session.clone(), claim);
        let text = format!(
            "{} Ask your user whether to accept; it stands for {}.",
            self.describe(),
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

    fn describe(&self) -> String {
        let (master, name) = (&self.state.master, self.state.name.quoted());
        format!(
            "{} ({}), a master on this machine, claims this session as a worker in {name}.",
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
    ) -> Result<Answer, Denial> {
        let (world, session) = (step.world, &caller.session);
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
                return Ok(Answer::Approved(approve));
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
            self.close_claim(
                step,
                session,
                ClaimState::Declined,
                Event::DispatchClaimDeclined,
                "declined the claim",
            );
            return Ok(Answer::Approved(false));
        }
        let (listed, consent) = (
            world.sessions.get(session).ok_or(Failure::from(crate::runtime::Gone))?,
            Consent::AcceptClaim(id),
        );
        let terms = self.terms(world, session, listed)?;
        if terms == Terms::Consent && caller.consent != Some(consent) {
            let summary = format!(
                "{} The master can then give it tasks, which it carries out within its own permissions, until it leaves.",
                self.describe()
            );
            return Err(Denial::NeedsConsent { consent, summary, ask: Ask::Always });
        }
        self.state.claims.insert(session.clone(), Claim { state: ClaimState::Approved, ..claim });
        self.bind_and_tell(step, session, terms.reason());
        Ok(Answer::Approved(true))
    }

    pub(super) fn on_claim_expired(&mut self, step: &mut Step, id: ClaimId) {
        let claimed =
            self.open_claims().find(|(_, open)| *open == id).map(|(session, _)| session.clone());
        if let Some(session) = claimed {
            self.close_claim(
                step,
                &session,
                ClaimState::Expired,
                Event::DispatchClaimExpired,
                "did not accept the claim in time",
            );
        }
    }

    fn close_claim(
        &mut self,
        step: &mut Step,
        session: &SessionId,
        state: ClaimState,
        event: Event,
        what: &str,
    ) {
        self.state.claims.entry(session.clone()).and_modify(|claim| claim.state = state);
        let who = step
            .world
            .author(session)
            .map_or_else(|| session.code().to_string(), |who| who.label());
        let notice = Notice {
            session_id: Some(session.clone()),
            ..event.saying(format!("Session {who} {what}."))
        };
        self.tell_master(step, Urgency::Wake, notice);
        step.save();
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
                self.close_claim(
                    step,
                    &session,
                    ClaimState::Expired,
                    Event::DispatchClaimExpired,
                    "closed without answering the claim",
                );
            }
            self.state.claims.remove(&session);
            step.save();
        }
        if !self.state.auto_claim {
            return;
        }
        for (id, session) in world.sessions.iter() {
            let has_said_no = || {
                self.state.claims.get(id).is_some_and(|claim| claim.state == ClaimState::Declined)
                    || matches!(
                        self.state.parting(&world.seat(id)),
                        Some(Parting::Left | Parting::Released)
                    )
            };
            if !self.is_bound(world, id)
                && let Ok(terms @ (Terms::Volunteer | Terms::Ungated)) =
                    self.terms(world, id, session)
                && !has_said_no()
            {
                self.state.claims.remove(id);
                self.bind_and_tell(step, id, terms.reason());
            }
        }
    }
}

impl Terms {
    /// For the session that is bound.
    fn reason(self) -> &'static str {
        match self {
            Self::Volunteer => "Your user started this session as a worker.",
            Self::Ungated => "It was bound unasked, because its claim gate is off.",
            Self::Consent => "Your user has agreed to that.",
        }
    }
}
