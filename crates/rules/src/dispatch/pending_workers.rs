//! Sessions that the master has asked for and that are not workers yet, and why some never are.

use waystation_protocol::{
    delivery::Urgency,
    dispatch::{ClaimFailure, DispatchMsg, Grant},
    error::{Code, Failure},
    ids::{SeatId, SessionId},
    mail::Author,
    notice::{Event, Notice},
    to_json,
};

use super::{
    Group, SPAWN_WAIT,
    candidates::MAX_WORKERS,
    replication::{self, Leader},
    state::PendingWorker,
};
use crate::step::Step;

/// How many pending workers are remembered. One whose claim has failed is forgotten first.
const MAX_PENDING_WORKERS: usize = 128;
// A master that asks for a whole group at once must not make this station forget an open claim.
const _: () = assert!(MAX_WORKERS < MAX_PENDING_WORKERS);

impl Group {
    /// Reports that a session here will not become a worker.
    pub(super) fn fail_claim(
        &mut self,
        step: &mut Step,
        session: &SessionId,
        claim_failure: ClaimFailure,
    ) {
        self.tell_leader(
            step,
            DispatchMsg::ClaimFailed {
                session: session.clone(),
                claim_failure: claim_failure.clone(),
            },
        );
        self.on_claim_failure(step, &step.world.seat(session), claim_failure);
        step.save();
    }

    pub(super) fn on_claim_failure(
        &mut self,
        step: &mut Step,
        seat: &SeatId,
        claim_failure: ClaimFailure,
    ) {
        let world = step.world;
        let session = &seat.session;
        let pending = self
            .state
            .pending
            .iter_mut()
            .find(|pending| pending.who.seat == *seat && pending.claim_failure.is_none());
        let (who, event, urgency) = match pending {
            Some(pending) => {
                pending.claim_failure = Some(claim_failure.clone());
                step.save();
                // While the call that asked for a spawn still waits, its result gives the cause.
                // The master need not be woken for it.
                let urgency = if world.now.since(pending.since) < SPAWN_WAIT {
                    Urgency::Ride
                } else {
                    Urgency::Wake
                };
                match pending.by {
                    Grant::Spawn => (pending.who.label(), Event::DispatchSpawnFailed, urgency),
                    Grant::Dispatch => {
                        (pending.who.label(), event_of(&claim_failure), Urgency::Wake)
                    }
                }
            }
            None if seat.station != world.me => return,
            None => (
                world.author(session).map_or_else(|| session.code().to_string(), |who| who.label()),
                event_of(&claim_failure),
                Urgency::Wake,
            ),
        };

        let notice = event.saying(format!("Session {who} {}", explain(&claim_failure)));
        self.tell_master(step, urgency, Notice { session_id: Some(session.clone()), ..notice });
    }
}

impl PendingWorker {
    pub fn failure(&self) -> Option<Failure> {
        let claim_failure = self.claim_failure.as_ref()?;
        let code = match (claim_failure, self.by) {
            (ClaimFailure::NotGranted(_), _) => Code::NotGranted,
            (_, Grant::Spawn) => Code::SpawnFailed,
            (_, Grant::Dispatch) => Code::ClaimRejected,
        };
        Some(code.because(format!("Session {} {}", self.who.label(), explain(claim_failure))))
    }
}

fn event_of(failure: &ClaimFailure) -> Event {
    if matches!(failure, ClaimFailure::Expired | ClaimFailure::Closed) {
        Event::DispatchClaimExpired
    } else {
        Event::DispatchClaimDeclined
    }
}

fn explain(failure: &ClaimFailure) -> String {
    match failure {
        ClaimFailure::Declined => "declined the claim.".into(),
        ClaimFailure::Expired => "did not accept the claim in time.".into(),
        ClaimFailure::Closed => "closed without answering the claim.".into(),
        ClaimFailure::Rejected(why) => format!("cannot be claimed: {}", why.quoted()),
        ClaimFailure::NotStarted(why) => format!("did not start: {}", to_json(why)),
        ClaimFailure::NotGranted(grant) => {
            format!("is out of reach: its station has not granted this one `{grant}`.")
        }
    }
}

impl Leader<'_> {
    /// Notes that `who` is to become a worker. If it is on another station, `msg` asks that
    /// station.
    pub(super) fn await_worker(
        &mut self,
        step: &mut Step,
        who: Author,
        by: Grant,
        msg: Option<DispatchMsg>,
    ) {
        if let Some(msg) = msg {
            self.open_replica(step, who.seat.station);
            replication::post(step, who.seat.station, msg);
        }

        let pending = &mut self.state.pending;
        pending.retain(|earlier| earlier.who.seat != who.seat);
        if pending.len() >= MAX_PENDING_WORKERS {
            let oldest_failed = pending.iter().position(|earlier| earlier.claim_failure.is_some());
            pending.remove(oldest_failed.unwrap_or(0));
        }
        pending.push(PendingWorker { who, since: step.world.now, by, claim_failure: None });
        step.save();
    }
}
