//! The rules of a dispatch group: a master hands out tasks to workers, and hears of each one that
//! is finished, stuck or gone.

mod acks;
mod asks;
mod branch;
mod brief;
mod candidates;
mod checking;
mod claims;
mod draft;
mod jobs;
mod landing;
mod leader;
mod mail;
mod master;
mod pending_workers;
mod questions;
mod queue;
mod replica;
mod replication;
mod requests;
mod restarts;
mod review;
mod rows;
mod saving;
mod sharing;
mod spawns;
mod spending;
mod state;
mod steering;
mod summary;
mod table;
mod targets;
mod task_messages;
#[cfg(test)]
mod tests;
mod timers;
mod view;
mod viewer;
mod watch;
mod worker_rules;
mod workers;
mod worktrees;

use std::collections::BTreeMap;

pub use branch::BranchStart;
pub use candidates::{MAX_WORKERS, ScanRow};
pub use claims::ClaimResult;
pub use landing::LandingOutcome;
pub use mail::Sent;
use replication::Side;
pub use requests::{
    AnswerClaim, BranchMoved, Brief, ClaimSessions, Claimed, Create, Created, ProcessEvent,
    ReadMirror, ReadOverview, ReadRunningWorkers, Release, ReloadRules, RemoveFinished,
    RulesReloaded, Scan, SpawnWorker, Spawning, StartBranch,
};
pub use spawns::SPAWN_WAIT;
pub use state::State;
use state::Worker;
pub use steering::{ReadRows, ReadTask, Steer};
use table::Table;
pub use timers::Timer;
use timers::Watches;
pub use view::{MirroredGroup, Overview, TaskPage};
use waystation_protocol::{
    delivery::Urgency,
    dispatch::{DispatchMsg, Grant, GroupInfo, GroupStatus, LeaveReason},
    error::{Code, Failure},
    ids::{CollabId, SessionId, StationId},
    mail::Author,
    notice::{Event, Notice},
    peer::{Hint, Payload, Refusal},
    session::DispatchRole,
    text::Name,
    time::Timestamp,
};

use crate::summary::Return;
use crate::{
    arguments::SeatCommand,
    asks::OpenAsk,
    log::Log,
    mode::{Mode, Rows},
    step::Step,
    summary::Summary,
    task::{AckKey, PendingAck},
    view::CollabView,
    world::World,
};

pub struct Group {
    state: State,
    /// Stored row by row, apart from the state, as are the acks.
    table: Table,
    acks: BTreeMap<AckKey, PendingAck>,
    log: Log,
    watches: Watches,
    /// This may be later than the time in `state`, because it is not worth a commit for each call.
    master_seen_at: Timestamp,
    /// The info that the replicas were last sent.
    told: GroupInfo,
}

/// What a caller is in a group that has not ended.
#[derive(Clone, Copy, PartialEq)]
enum CallerRole {
    Master,
    Worker,
}

impl Group {
    /// A group that its master's [`Create`] has yet to open.
    pub fn new(id: CollabId, name: Name, master: Author) -> Self {
        Self::load(State::new(id, name, master), Rows::default())
    }

    pub(crate) fn load(state: State, Rows { tasks, acks, log, .. }: Rows) -> Self {
        Self {
            master_seen_at: state.master_seen_at,
            told: state.group_info(),
            log: Log::new(state.id, log),
            state,
            table: Table::new(tasks),
            acks: acks.into_iter().collect(),
            watches: Watches::default(),
        }
    }

    pub(crate) fn state(&self) -> &State {
        &self.state
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.state.status == GroupStatus::Ended
    }

    fn check_open(&self) -> Result<(), Failure> {
        if self.has_ended() {
            return Err(
                Code::CollabEnded.because(format!("{} has ended.", self.state.name.quoted()))
            );
        }
        Ok(())
    }

    fn caller_role(&self, world: &World, session: &SessionId) -> Result<CallerRole, Failure> {
        self.check_open()?;
        let seat = world.seat(session);
        if self.state.workers.contains_key(&seat) {
            Ok(CallerRole::Worker)
        } else if seat == self.state.master.seat {
            check_started_as_master(world, session).map(|()| CallerRole::Master)
        } else if self.state.leave_reason(&seat) == Some(LeaveReason::Displaced) {
            let master = self.state.master.label();
            Err(Code::DispatchTakenOver.because(format!("{master} has taken this group over.")))
        } else {
            let name = self.state.name.quoted();
            Err(Code::NotDispatchMember.because(format!("This session has no seat in {name}.")))
        }
    }

    fn check_master(&self, world: &World, session: &SessionId) -> Result<(), Failure> {
        match self.caller_role(world, session) {
            Ok(CallerRole::Master) => Ok(()),
            Err(failure) if failure.code != Code::NotDispatchMember => Err(failure),
            _ => {
                check_started_as_master(world, session)?;
                let master = self.state.master.label();
                let problem =
                    Code::DispatchMasterRequired.because(format!("The master is {master}."));
                Err(problem
                    .hint("Once its status is pending-takeover, ws_create_collab takes over."))
            }
        }
    }

    fn tell_master(&self, step: &mut Step, urgency: Urgency, notice: Notice) {
        // A replica sends the leader a message instead, and the leader makes the notice from that.
        if self.is_leader(step.world) {
            step.notify(&self.state.master.seat.session, urgency, notice);
        }
    }

    /// Whether anything that `station` sends is looked at.
    fn accepts_from(&self, world: &World, station: StationId) -> bool {
        if station == world.me {
            true
        } else if self.is_leader(world) {
            self.knows(station)
        } else {
            station == self.leader() && world.grants(station, Grant::Dispatch)
        }
    }

    fn receive_while_open(
        &mut self,
        step: &mut Step,
        from: StationId,
        payload: Payload,
    ) -> Result<(), Refusal> {
        if self.has_ended() {
            return Err(Refusal::CollabEnded);
        }
        match payload {
            Payload::Mail(mail) => self.on_mail(step, from, mail),
            Payload::Entry { entry, .. } => self.on_entry(step, from, entry),
            // The leader's own workers get these as those of a replica do.
            Payload::Dispatch { msg: DispatchMsg::Job { session, job } }
                if from == self.leader() =>
            {
                self.on_job(step, &session, *job);
                Ok(())
            }
            Payload::Dispatch {
                msg: DispatchMsg::Returned { session, task_id, rejection, returns },
            } if from == self.leader() => {
                let msg_id = self.table.get(&task_id).and_then(|task| task.msg_id);
                self.on_returned(step, &session, Return { task_id, msg_id, rejection, returns });
                Ok(())
            }
            Payload::Dispatch { msg } => match self.side(step.world) {
                Side::Leader(mut leader) => leader.on_replica_msg(step, from, msg),
                Side::Replica(mut replica) => replica.on_leader_msg(step, msg),
            },
            _ => Err(Refusal::NotEntitled),
        }
    }

    /// Ends a replica whose id belongs to another collab. One that has ended is forgotten.
    pub(crate) fn give_way(&mut self, step: &mut Step) {
        if self.has_ended() {
            return step.forget();
        }
        self.unseat_all(step, LeaveReason::Denied, |_| true);
        self.close(step);
    }

    /// Updates the replicas, and starts what can start. It ends each step that may have changed something.
    fn settle(&mut self, step: &mut Step) {
        self.unseat_exited(step);
        if let Side::Leader(mut leader) = self.side(step.world) {
            leader.update_replicas(step);
            leader.order_jobs(step);
            leader.run_line(step);
            leader.run_queue(step);
            leader.tell_of_finished_plan(step);
        }
        self.log.follow_links(step, &self.partners(step.world.me));
    }
}

pub(crate) fn no_invitations() -> Failure {
    Code::DispatchTargetsRefused.because("A dispatch group has no invitations.")
}

/// Whether `session` was started as a master.
pub fn check_started_as_master(world: &World, session: &SessionId) -> Result<(), Failure> {
    match world.sessions.get(session).and_then(|listed| listed.profile.dispatch_role.as_ref()) {
        Some(DispatchRole::Master) => Ok(()),
        _ => Err(Code::DispatchMasterRequired.because("This session was not started as a master.")),
    }
}

impl Worker {
    /// A notice to the master about this worker.
    fn notice(&self, event: Event, what: impl std::fmt::Display) -> Notice {
        let session_id = Some(self.who.seat.session.clone());
        Notice { session_id, ..event.saying(format!("Worker {} {what}", self.who.label())) }
    }
}

impl Mode for Group {
    fn command(
        &mut self,
        step: &mut Step,
        session: &SessionId,
        command: SeatCommand,
    ) -> Result<(), Failure> {
        let world = step.world;
        match command {
            SeatCommand::Share(share) => {
                self.caller_role(world, session)?;
                self.log.share(step, &share, &self.partners(world.me));
                Ok(())
            }
            SeatCommand::Mute(muted) => self.mute(step, session, muted),
            SeatCommand::Leave => self.leave(step, session),
            SeatCommand::Remove(wanted) => {
                self.as_master(world, session)?.release(step, &wanted).map(drop)
            }
            SeatCommand::End => self.end(step, session),
            SeatCommand::Withdraw(_) => Err(no_invitations()),
        }
    }

    fn before_request(&mut self, world: &World) {
        self.begin_watching(world);
    }

    fn after_request(&mut self, step: &mut Step) {
        if step.has_changed() {
            self.settle(step);
        }
    }

    fn receive(
        &mut self,
        step: &mut Step,
        from: StationId,
        payload: Payload,
    ) -> Result<(), Refusal> {
        self.begin_watching(step.world);
        if !self.accepts_from(step.world, from) {
            return Err(Refusal::UnknownCollab);
        }
        match (self.side(step.world), payload) {
            // Local mail is taken within the step that posted it, and that step has settled
            // already.
            (_, Payload::Mail(mail)) if from == step.world.me => {
                return self.on_mail(step, from, mail);
            }
            // A replica that ended when it lost its grant opens again with the next one.
            (
                Side::Replica(mut replica),
                Payload::Dispatch { msg: msg @ DispatchMsg::GroupInfo { .. } },
            ) => replica.on_leader_msg(step, msg)?,
            // The end of the group ends its workers, so this may come after it.
            (Side::Leader(leader), Payload::Dispatch { msg: DispatchMsg::WorktreeKept(kept) }) => {
                leader.on_worktree_kept(step, from, kept);
                return Ok(());
            }
            (_, payload) => self.receive_while_open(step, from, payload)?,
        }
        self.settle(step);
        Ok(())
    }

    fn bounced(&mut self, step: &mut Step, to: StationId, payload: Payload, refusal: Refusal) {
        if !self.has_ended() {
            self.begin_watching(step.world);
            self.on_bounce(step, to, payload, refusal);
            self.settle(step);
        }
    }

    fn hint(&mut self, step: &mut Step, from: StationId, hint: Hint) -> Result<(), Refusal> {
        if let Hint::Log(gossip) = hint {
            self.on_gossip(step, from, gossip)
        } else {
            Err(Refusal::NotEntitled)
        }
    }

    fn heard(&mut self, step: &mut Step, session: &SessionId) {
        if !self.has_ended() && step.world.seat(session) == self.state.master.seat {
            self.begin_watching(step.world);
            if let Side::Leader(mut leader) = self.side(step.world) {
                leader.on_master_heard(step);
                leader.update_replicas(step);
            }
        }
    }

    fn observe(&mut self, step: &mut Step) {
        if self.has_ended() {
            return;
        }
        self.begin_watching(step.world);
        match self.side(step.world) {
            Side::Leader(mut leader) => leader.follow_master(step),
            Side::Replica(mut replica) => replica.follow_grants(step),
        }
        if !self.has_ended() {
            self.follow_workers(step);
            self.follow_spawns(step);
            self.follow_claims(step);
            self.settle(step);
        }
    }

    fn knows(&self, station: StationId) -> bool {
        station == self.leader() || self.state.replicas.contains(&station)
    }

    fn summary(&self, me: StationId) -> Summary {
        self.summarise(me)
    }

    fn asks(&self, world: &World) -> Vec<OpenAsk> {
        self.open_asks(world)
    }

    fn fill_view(&self, view: &mut CollabView) {
        self.describe_in(view);
    }
}
