//! A group across stations.
//!
//! The master's station is its **home**, and has all of it. Another station has a **branch**: the same
//! `Group` under the same rules, with only its own workers and their tasks. Whatever concerns a session
//! is decided where that session is, and whatever concerns a task at home.

use std::collections::BTreeSet;

use super::{Group, GroupStatus, Task};
use crate::{
    collab::Step,
    protocol::{
        ids::{CollabId, SeatId, StationId},
        mail::Author,
        peer::{Payload, Refusal},
        task::{Share, TaskStatus},
        team::{Assignment, Charter, Grant, Parting, Setback, Word},
        text::Body,
    },
    world::World,
};

pub(super) fn post(step: &mut Step, to: StationId, word: Word) {
    step.post(to, Payload::Dispatch { word });
}

fn master_of(home: StationId, charter: &Charter) -> Author {
    Author::new(SeatId { station: home, session: charter.master.clone() }, charter.names.clone())
}

impl Group {
    /// A branch that its charter has yet to open.
    pub fn branch(id: CollabId, home: StationId, charter: &Charter) -> Self {
        Self::new(id, charter.name.clone(), master_of(home, charter))
    }

    pub(super) fn home(&self) -> StationId {
        self.state.master.seat.station
    }

    pub(super) fn is_home(&self, world: &World) -> bool {
        self.home() == world.me
    }

    /// At home there is nobody to tell.
    pub(super) fn tell_home(&self, step: &mut Step, word: Word) {
        if !self.is_home(step.world) {
            post(step, self.home(), word);
        }
    }

    pub(super) fn open_branch(&mut self, step: &mut Step, station: StationId) {
        let (rules, charter) = (self.read_rules(step).body(), self.state.charter());
        self.state.branches.insert(station);
        post(step, station, Word::Charter { charter, rules });
    }

    pub(super) fn update_branches(&mut self, step: &mut Step) {
        let charter = self.state.charter();
        if std::mem::replace(&mut self.told, charter.clone()) != charter {
            for station in &self.state.branches {
                post(step, *station, Word::Charter { charter: charter.clone(), rules: None });
            }
        }
    }

    /// Tells each branch how `task`, which is about to be stored, has changed for its workers.
    pub(super) fn tell_branches_of(&self, step: &mut Step, task: &Task) {
        for station in &self.state.branches {
            let (before, now) = (
                self.table.get(&task.id).map(|it| it.as_seen_from(*station)),
                task.as_seen_from(*station),
            );
            let is_concerned = before.iter().chain([&now]).any(|it| !it.shares.is_empty());
            if is_concerned && before.as_ref() != Some(&now) {
                post(step, *station, Word::Task(Box::new(now)));
            }
        }
    }

    /// The stations that have to do with a worker of this group, but for this one.
    pub(super) fn partners(&self, me: StationId) -> BTreeSet<StationId> {
        let seats = self.state.workers.keys().filter(|_| !self.has_ended());
        let mut stations: BTreeSet<_> =
            seats.flat_map(|seat| [seat.station, self.home()]).collect();
        stations.remove(&me);
        stations
    }

    /// From a branch.
    pub(super) fn on_report(
        &mut self,
        step: &mut Step,
        station: StationId,
        word: Word,
    ) -> Result<(), Refusal> {
        let seat = |session| SeatId { station, session };
        match word {
            Word::Joined { session, names, attendance, site } => {
                let who = Author::new(seat(session), names);
                let is_sought = self.state.sought.iter().any(|sought| sought.who.seat == who.seat);
                if !self.state.branches.contains(&station) || !(is_sought || self.state.auto_claim)
                {
                    return Err(Refusal::NotEntitled);
                }
                // One session's id must not stand for two.
                let is_twin =
                    |other: &SeatId| other.session == who.seat.session && other.station != station;
                if self.state.workers.keys().chain([&self.state.master.seat]).any(is_twin) {
                    return Err(Refusal::NotEntitled);
                }
                self.check_roster_room().map_err(|_| Refusal::CollabFull)?;
                let seat = who.seat.clone();
                self.enrol(step, who, attendance, site);
                self.announce_worker(step, &seat);
                step.trust(station);
            }
            Word::Renamed { session, names } => self.rename(step, &seat(session), names),
            Word::Muted { session, muted } => {
                let seat = seat(session);
                self.state.muted.remove(&seat);
                self.state.muted.extend(
                    Some(seat).filter(|seat| muted && self.state.workers.contains_key(seat)),
                );
                step.save();
            }
            Word::Setback { session, setback } => self.on_setback(step, &seat(session), setback),
            Word::Left { session, parting } => {
                let parting = if parting == Parting::Displaced { Parting::Left } else { parting };
                self.vacate(step, &seat(session), parting);
            }
            Word::Ack { session, msg_id } => {
                let seat = seat(session);
                self.unblock(step, &seat);
                self.watch_worker(step, &seat);
                self.take_ack(step, (msg_id, seat));
            }
            _ => return Err(Refusal::NotEntitled),
        }
        Ok(())
    }

    /// From home.
    pub(super) fn on_order(&mut self, step: &mut Step, word: Word) -> Result<(), Refusal> {
        match word {
            Word::Charter { charter, rules } => self.on_charter(step, charter, rules),
            Word::Rules(text) => {
                self.state.rules = Some(text);
                let rules = self.read_rules(step);
                self.push_rules(step, &rules);
                step.save();
            }
            Word::Claim { session, claim } => self.on_claim(step, &session, claim),
            Word::Spawn(errand) => self.on_errand(step, errand)?,
            Word::Task(assignment) => self.on_assignment(step, *assignment)?,
            // The answer keeps both ends agreed, even if the session has been bound again meanwhile.
            Word::Left { session, parting } => {
                self.unseat(step, &step.world.seat(&session), parting)
            }
            _ => return Err(Refusal::NotEntitled),
        }
        Ok(())
    }

    fn on_charter(&mut self, step: &mut Step, charter: Charter, rules: Option<Body>) {
        let master = master_of(self.home(), &charter);
        if master.seat != self.state.master.seat {
            step.redirect(&self.state.master.seat, &charter.master);
            self.succeed(step, master.clone());
        }
        let state = &mut self.state;
        (state.master, state.name, state.topic) = (master, charter.name, charter.topic);
        (state.auto_claim, state.rules) = (charter.auto_claim, rules.or(state.rules.take()));
        self.master_seen_at = step.world.now - step.age;
        step.save();
        match charter.status {
            GroupStatus::Ended if self.has_ended() => {}
            GroupStatus::Ended => self.close(step),
            status => {
                self.set_status(step, status);
                self.follow_claims(step);
            }
        }
    }

    fn on_assignment(&mut self, step: &mut Step, assignment: Assignment) -> Result<(), Refusal> {
        let Assignment {
            task_id,
            mut shares,
            is_cancelled,
            msg_id,
            text,
            first_text,
            acceptance,
            depends_on,
            paths,
        } = assignment;
        self.table.check_room(&task_id, &[]).map_err(|_| Refusal::CollabFull)?;
        shares.retain(|share| {
            !share.status.is_open() || self.state.workers.contains_key(&share.seat)
        });
        let same = self.table.get(&task_id).filter(|task| task.msg_id == msg_id).cloned();
        let task = same.unwrap_or_else(|| Task::new(task_id, &[], step.world.now));
        for share in &mut shares {
            // A report from here may have crossed this.
            share.status = task
                .share_of(&share.seat)
                .filter(|_| share.status.is_held())
                .unwrap_or(share.status);
        }
        self.apply(
            step,
            Task {
                shares,
                is_cancelled,
                msg_id,
                text,
                first_text,
                acceptance,
                depends_on,
                paths,
                ..task
            },
            &[],
        );
        Ok(())
    }

    /// Ends a branch whose grant is gone, and the workers that were spawned under one that is.
    pub(super) fn follow_grants(&mut self, step: &mut Step) {
        let [may_spawn, may_dispatch] =
            [Grant::Spawn, Grant::Dispatch].map(|grant| step.world.grants(self.home(), grant));
        if may_spawn && may_dispatch {
            return;
        }
        let spawned: BTreeSet<_> = self.state.spawns.keys().cloned().collect();
        self.unseat_all(step, Parting::Denied, |seat| {
            !may_dispatch || spawned.contains(&seat.session)
        });
        if !may_spawn {
            for session in &spawned {
                self.end_spawn(step, session, Parting::Denied, Setback::NotGranted(Grant::Spawn));
            }
        }
        if !may_dispatch {
            for session in
                self.open_claims().map(|(session, _)| session.clone()).collect::<Vec<_>>()
            {
                self.set_back(step, &session, Setback::NotGranted(Grant::Dispatch));
            }
            self.close(step);
        }
    }

    /// Idle workers go first, or home would give them the tasks of the others.
    fn unseat_all(
        &mut self,
        step: &mut Step,
        parting: Parting,
        is_meant: impl Fn(&SeatId) -> bool,
    ) {
        let mut seats: Vec<_> =
            self.state.workers.keys().filter(|seat| is_meant(seat)).cloned().collect();
        seats.sort_by_key(|seat| self.table.held_by(seat).next().is_some());
        seats.iter().for_each(|seat| self.unseat(step, seat, parting));
    }

    pub(super) fn on_bounce(
        &mut self,
        step: &mut Step,
        station: StationId,
        payload: Payload,
        refusal: Refusal,
    ) {
        let (me, is_home) = (step.world.me, self.is_home(step.world));
        let is_shut_out =
            matches!(refusal, Refusal::UnknownCollab | Refusal::Unsupported | Refusal::Expired);
        match payload {
            // Home has the last word, so the task is not with its sender, whatever this station made of that.
            Payload::Mail(mail) if refusal == Refusal::TaskNotYours => {
                let own = mail.message.work.task_id.as_ref().and_then(|id| self.table.get(id));
                if let Some(mut task) = own.filter(|task| task.msg_id.is_none()).cloned() {
                    task.shares.retain(|share| share.seat != step.world.seat(&mail.from));
                    self.touch(step, task);
                }
            }
            Payload::Mail(_)
                if refusal != Refusal::Expired && refusal != Refusal::UnknownCollab => {}
            Payload::Dispatch { word: Word::Left { .. } | Word::WorktreeKept(_) }
            | Payload::Receipts { .. }
            | Payload::Entry { .. } => {}
            Payload::Dispatch { word: Word::Claim { session, .. } } => {
                self.on_setback(
                    step,
                    &SeatId { station, session },
                    Setback::of_bounce(refusal, Grant::Dispatch),
                );
            }
            Payload::Dispatch { word: Word::Spawn(errand) } => {
                let lacking = if is_shut_out { Grant::Dispatch } else { Grant::Spawn };
                self.on_setback(
                    step,
                    &SeatId { station, session: errand.session },
                    Setback::of_bounce(refusal, lacking),
                );
            }
            Payload::Dispatch { word: Word::Joined { session, .. } } if !is_shut_out => {
                self.unseat(step, &step.world.seat(&session), Parting::Released);
            }
            _ if !is_shut_out || station == me => {}
            _ if is_home => self.unseat_all(
                step,
                if refusal == Refusal::Expired { Parting::Lapsed } else { Parting::Denied },
                |seat| seat.station == station,
            ),
            _ => {
                self.unseat_all(step, Parting::Lapsed, |seat| seat.station == me);
                self.close(step);
            }
        }
    }
}

impl Setback {
    fn of_bounce(refusal: Refusal, grant: Grant) -> Self {
        if refusal == Refusal::Expired { Self::Expired } else { Self::NotGranted(grant) }
    }
}

impl Task {
    fn as_seen_from(&self, station: StationId) -> Assignment {
        let shares = self.assignees().filter(|share| share.seat.station == station);
        // A branch learns of its workers' progress, and of a result for review, before home does.
        let plain = |share: &Share| Share {
            status: if share.status.is_open() { TaskStatus::Assigned } else { share.status },
            ..share.clone()
        };
        Assignment {
            task_id: self.id.clone(),
            shares: shares.map(plain).collect(),
            is_cancelled: self.is_cancelled,
            msg_id: self.msg_id,
            text: self.text.clone(),
            first_text: self.first_text.clone(),
            acceptance: self.acceptance.clone(),
            depends_on: self.depends_on.clone(),
            paths: self.paths.clone(),
        }
    }
}
