//! What the rest of the core knows of a group without asking it.

use waystation_protocol::{
    ids::StationId,
    ledger::{CollabState, SeatState},
    mode::ModeName,
    session::Role,
};

use super::Group;
use crate::summary::{BranchSummary, GroupSummary, SeatSummary, Summary};

impl Group {
    pub(super) fn summarise(&self, me: StationId) -> Summary {
        let state = &self.state;
        let past = state.past.iter().map(|(seat, _)| (seat, SeatState::Left, Role::Slave));
        let workers = state.workers.keys().map(|seat| (seat, SeatState::Member, Role::Slave));
        let seats =
            past.chain(workers).chain([(&state.master.seat, SeatState::Member, Role::Master)]);
        let seats = seats.filter(|(seat, ..)| seat.station == me).map(|(seat, seated, role)| {
            (
                seat.session.clone(),
                SeatSummary { state: seated, role, muted: state.muted.contains(seat) },
            )
        });

        let status = if self.has_ended() { CollabState::Completed } else { CollabState::Active };
        Summary {
            member_count: state.workers.len() + 1,
            seats: seats.collect(),
            partners: self.partners(me),
            member_stations: state.replicas.clone(),
            group: Some(GroupSummary {
                status: state.status,
                slave_count: state.workers.len(),
                task_count: self.table.len(),
                master: state.master.seat.clone(),
                claims: self
                    .open_claims()
                    .map(|(session, claim)| (session.clone(), claim))
                    .collect(),
                led_from: if self.leader() == me { None } else { Some(self.leader()) },
                workers: state
                    .workers
                    .iter()
                    .map(|(seat, worker)| (seat.clone(), worker.site.clone()))
                    .collect(),
                claim_failures: state
                    .pending
                    .iter()
                    .filter_map(|pending| Some((pending.who.seat.clone(), pending.failure()?)))
                    .collect(),
                spawns: state.spawns.clone(),
                project: state.project.clone(),
                history: state.history.clone(),
                branch: state.branch.as_ref().map(|branch| BranchSummary {
                    repository: branch.repository.clone(),
                    start: branch.start.clone(),
                    head: branch.head.clone(),
                    landing: branch.landing.clone(),
                }),
            }),
            ..Summary::bare(state.id, state.name.clone(), ModeName::Dispatch, status)
        }
    }
}
