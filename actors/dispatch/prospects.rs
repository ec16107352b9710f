//! Which sessions a master may bind, and on what terms.

use serde::{Deserialize, Serialize};

use super::Group;
use crate::{
    protocol::{
        error::{Code, Failure},
        ids::{SessionCode, SessionId, StationId},
        ledger::Role,
        session::{self, Attendance, Duty, Presence},
        team::{Prospect, Trust},
        text::Name,
    },
    world::World,
};

/// Keeps the roster, and a send to all of it, inside one result.
const MAX_WORKERS: usize = 100;

/// What binding a session takes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Terms {
    /// It was started as a worker.
    Volunteer,
    /// It is interactive, and its claim gate is off.
    Ungated,
    Consent,
}

impl Terms {
    /// For the session that is bound.
    pub fn reason(self) -> &'static str {
        match self {
            Self::Volunteer => "Your user started this session as a worker.",
            Self::Ungated => "It was bound unasked, because its claim gate is off.",
            Self::Consent => "Your user has agreed to that.",
        }
    }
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
    /// Of a session on another station, as is `trust`.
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
    pub(super) fn terms(&self, prospect: &Prospect) -> Result<Terms, Failure> {
        let rejected = |why: &str| Err(Code::ClaimRejected.because(why));
        let master = &self.state.master;
        let terms = match &prospect.duty {
            _ if prospect.who.seat == master.seat => rejected("It is this group's master."),
            Some(Duty::Master) => rejected("It was started as a master."),
            _ if !prospect.is_live => Err(Code::BridgeStale.because("Its client is closed.")),
            _ if prospect.group.is_some_and(|group| group != self.state.id) => {
                rejected("It works for another master.")
            }
            Some(Duty::Worker(Some(wanted))) if session::pick(wanted, &[master]).is_err() => {
                rejected("Its WAYSTATION_MASTER names another master.")
            }
            None if prospect.attendance == Attendance::Headless => {
                rejected("It is headless, and was not started as a worker.")
            }
            Some(Duty::Worker(_)) => Ok(Terms::Volunteer),
            None if prospect.asks => Ok(Terms::Consent),
            None => Ok(Terms::Ungated),
        }?;
        self.check_roster_room().map(|()| terms)
    }

    pub(super) fn scan(&self, world: &World, elsewhere: Vec<Prospect>) -> Vec<ScanRow> {
        let row = |prospect: Prospect| {
            let (seat, is_here) = (&prospect.who.seat, prospect.who.seat.station == world.me);
            let is_bound = self.state.workers.contains_key(seat);
            let station = world.stations.get(&seat.station).filter(|_| !is_here);
            (is_bound || prospect.is_of_use()).then(|| ScanRow {
                session_id: seat.session.clone(),
                session_code: seat.session.code(),
                name: prospect.who.name.clone(),
                kind: prospect.attendance,
                role: prospect.duty.as_ref().map(Duty::role),
                status: prospect.presence,
                claimed_by: is_bound.then(|| self.state.master.seat.session.clone()),
                claimable: !is_bound && self.terms(&prospect).is_ok(),
                instance_id: seat.station,
                station: (!is_here).then(|| prospect.who.identity_name.clone()),
                trust: station.map(|known| known.trust),
            })
        };
        let mut rows: Vec<_> = world.prospects().chain(elsewhere).filter_map(row).collect();
        // A stranger's rows must not crowd the others out.
        rows.sort_by_key(|row| {
            (row.trust == Some(Trust::Stranger), !row.claimable, row.name.clone())
        });
        rows
    }
}
