//! Workers that a station starts for the master. The group keeps the intent, and the spawner
//! carries it out.

use std::time::Duration;

use waystation_protocol::{
    contact::Names,
    dispatch::{ClaimFailure, DispatchMsg, Grant, LeaveReason, SpawnRequest, WorkerSite},
    error::{Code, Failure},
    ids::{SeatId, SessionId, StationId},
    mail::Author,
    peer::Refusal,
    text::Text,
};

use super::{
    Group, Spawning,
    replication::{Leader, Replica},
};
use crate::{
    step::Step,
    summary::{Conversation, Spawn},
};

/// How long a call waits for its worker. It is more than `spawn_timeout_ms` can be, so that the
/// call's result can say why a spawn has failed.
pub const SPAWN_WAIT: Duration = Duration::from_secs(100);

impl Group {
    fn take_spawn_request(
        &mut self,
        step: &mut Step,
        spawn_request: SpawnRequest,
    ) -> Result<(), Failure> {
        let world = step.world;
        let master = if self.is_leader(world) {
            world.sessions.get(&self.state.master.seat.session)
        } else {
            None
        };
        let project = master.and_then(|master| master.profile.project.as_ref());
        let folder = project.map(|project| project.folder.clone());
        world
            .config
            .dispatch
            .launcher(&spawn_request.launcher, folder.as_deref())
            .map_err(|why| Code::SpawnFailed.because(why))?;
        self.check_roster_room()?;

        let ordered = world.now - step.age;
        self.state.spawns.insert(
            spawn_request.session.clone(),
            Spawn {
                spawn_request,
                folder,
                ordered,
                site: None,
                job: None,
                returned: None,
                interrupts: 0,
                absence: None,
                conversation: Conversation::default(),
            },
        );
        step.save();
        Ok(())
    }

    pub(super) fn on_launched(&mut self, step: &mut Step, session: &SessionId, site: WorkerSite) {
        if let Some(spawn) = self.state.spawns.get_mut(session) {
            spawn.site = Some(site);
            step.save();
            self.follow_spawns(step);
        }
    }

    /// Binds the spawned sessions that have arrived.
    pub(super) fn follow_spawns(&mut self, step: &mut Step) {
        let world = step.world;
        let has_arrived = |(session, spawn): &(&SessionId, &Spawn)| {
            spawn.site.is_some()
                && world.sessions.get(session).is_some_and(|listed| listed.is_live())
                && !self.state.workers.contains_key(&world.seat(session))
        };
        let arrived = self.state.spawns.iter().filter(has_arrived);
        let arrived: Vec<_> = arrived.map(|(session, _)| session.clone()).collect();
        for session in arrived {
            self.bind_and_tell(
                step,
                &session,
                "The master has had it started for that, and nobody is watching it.",
            );
        }
    }

    /// Gives up a spawned session. One that is a worker already leaves with `leave_reason`, and any
    /// other is reported with `claim_failure`.
    pub(super) fn end_spawn(
        &mut self,
        step: &mut Step,
        session: &SessionId,
        leave_reason: LeaveReason,
        claim_failure: ClaimFailure,
    ) {
        let seat = step.world.seat(session);
        if self.state.spawns.remove(session).is_none() {
            return;
        }
        if self.state.workers.contains_key(&seat) {
            self.unseat(step, &seat, leave_reason);
        } else {
            self.state.note_leave_reason(step.world, seat, LeaveReason::Exited);
            self.fail_claim(step, session, claim_failure);
        }
    }
}

impl Leader<'_> {
    pub(super) fn spawn(
        &mut self,
        step: &mut Step,
        station: StationId,
        spawn_request: SpawnRequest,
    ) -> Result<Spawning, Failure> {
        let world = step.world;
        let state = &self.state;
        self.check_roster_room()?;
        let coming = state
            .pending
            .iter()
            .filter(|pending| pending.claim_failure.is_none())
            .map(|pending| &pending.who);
        let workers = state.workers.values().map(|worker| &worker.who);
        if let Some(twin) = workers.chain(coming).find(|who| spawn_request.name.is_like(&who.name))
        {
            let problem = Code::InvalidArgument
                .because(format!("name: {} has that name already.", twin.label()));
            return Err(problem.hint("Choose another, or release that worker first."));
        }

        let contact = world
            .contact(station)
            .ok_or_else(|| Code::InvalidTargets.because("That station is not known."))?;
        let names = Names { station: contact.name, session: spawn_request.name.name().clone() };
        let who = Author::new(SeatId { station, session: spawn_request.session.clone() }, names);
        let msg = if station == world.me {
            self.take_spawn_request(step, spawn_request)?;
            None
        } else {
            Some(DispatchMsg::Spawn(spawn_request))
        };
        self.await_worker(step, who, Grant::Spawn, msg);
        Ok(Spawning { workers: self.headcount() })
    }
}

impl Replica<'_> {
    /// The leader asks this station to start a worker.
    pub(super) fn on_spawn_request(
        &mut self,
        step: &mut Step,
        spawn_request: SpawnRequest,
    ) -> Result<(), Refusal> {
        let session = spawn_request.session.clone();
        // The id must not be that of a session which is here by other means.
        let is_taken =
            step.world.sessions.contains_key(&session) || step.world.group_of(&session).is_some();
        if is_taken || !step.world.grants(self.leader(), Grant::Spawn) {
            return Err(Refusal::NotEntitled);
        }
        if let Err(failure) = self.take_spawn_request(step, spawn_request) {
            self.fail_claim(
                step,
                &session,
                ClaimFailure::NotStarted(Text::fitted(&failure.message)),
            );
        }
        Ok(())
    }
}
