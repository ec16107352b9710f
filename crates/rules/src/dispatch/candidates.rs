//! Which sessions a master may bind, and on what terms.

use serde::Serialize;
use waystation_protocol::{
    dispatch::{Candidate, Trust},
    error::{Code, Failure},
    ids::{SessionCode, SessionId, StationId},
    session::{self, DispatchRole, Interactivity, Presence, Role},
    text::Name,
};

use super::Group;
use crate::world::World;

/// The most workers in a group. It keeps the roster, and the reply to a send to all, within one
/// tool result.
pub const MAX_WORKERS: usize = 100;

/// On what grounds a session can be made a worker.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ClaimBasis {
    /// It was started as a worker.
    Volunteer,
    /// It is interactive, and its claim gate is off.
    Ungated,
    /// Its user must agree.
    Consent,
}

impl ClaimBasis {
    /// How this is explained to the session that is bound.
    pub fn reason(self) -> &'static str {
        match self {
            Self::Volunteer => "Your user started this session as a worker.",
            Self::Ungated => "It was bound unasked, because its claim gate is off.",
            Self::Consent => "Your user has agreed to that.",
        }
    }
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ScanRow {
    session_id: SessionId,
    session_code: SessionCode,
    name: Name,
    kind: Interactivity,
    role: Option<Role>,
    status: Presence,
    /// The master's session.
    claimed_by: Option<SessionId>,
    claimable: bool,
    instance_id: StationId,
    /// Set for a session on another station, as is `trust`.
    #[serde(skip_serializing_if = "Option::is_none")]
    station: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    trust: Option<Trust>,
}

impl Group {
    pub(super) fn check_roster_room(&self) -> Result<(), Failure> {
        if self.state.workers.len() >= MAX_WORKERS {
            return Err(Code::CollabFull
                .because(format!("The group has {MAX_WORKERS} workers."))
                .hint("Release one first."));
        }
        Ok(())
    }

    /// Whether a session can become a worker now, and on what terms.
    pub(super) fn claim_basis(&self, candidate: &Candidate) -> Result<ClaimBasis, Failure> {
        let rejected = |why: &str| Err(Code::ClaimRejected.because(why));
        let master = &self.state.master;
        let claim_basis = match &candidate.dispatch_role {
            _ if candidate.who.seat == master.seat => rejected("It is this group's master."),
            Some(DispatchRole::Master) => rejected("It was started as a master."),
            _ if !candidate.is_live => Err(Code::BridgeStale.because("Its client is closed.")),
            _ if candidate.group.is_some_and(|group| group != self.state.id) => {
                rejected("It works for another master.")
            }
            Some(DispatchRole::Worker(Some(wanted)))
                if session::pick(wanted, &[master]).is_err() =>
            {
                rejected("Its WAYSTATION_MASTER names another master.")
            }
            None if candidate.interactivity == Interactivity::Headless => {
                rejected("It is headless, and was not started as a worker.")
            }
            Some(DispatchRole::Worker(_)) => Ok(ClaimBasis::Volunteer),
            None if candidate.asks => Ok(ClaimBasis::Consent),
            None => Ok(ClaimBasis::Ungated),
        }?;
        self.check_roster_room()?;
        Ok(claim_basis)
    }

    pub(super) fn scan(&self, world: &World, elsewhere: Vec<Candidate>) -> Vec<ScanRow> {
        let row = |candidate: Candidate| {
            let seat = &candidate.who.seat;
            let is_here = candidate.who.seat.station == world.me;
            let is_bound = self.state.workers.contains_key(seat);
            if !is_bound && !candidate.is_listed() {
                return None;
            }
            let station = if is_here { None } else { world.stations.get(&seat.station) };
            Some(ScanRow {
                session_id: seat.session.clone(),
                session_code: seat.session.code(),
                name: candidate.who.name.clone(),
                kind: candidate.interactivity,
                role: candidate.dispatch_role.as_ref().map(DispatchRole::role),
                status: candidate.presence,
                claimed_by: if is_bound {
                    Some(self.state.master.seat.session.clone())
                } else {
                    None
                },
                claimable: !is_bound && self.claim_basis(&candidate).is_ok(),
                instance_id: seat.station,
                station: if is_here { None } else { Some(candidate.who.identity_name.clone()) },
                trust: station.map(|known| known.trust),
            })
        };
        let mut rows: Vec<_> = world.candidates().chain(elsewhere).filter_map(row).collect();
        // A stranger's rows must not crowd the others out.
        rows.sort_by_key(|row| {
            (row.trust == Some(Trust::Stranger), !row.claimable, row.name.clone())
        });
        rows
    }
}
