//! The rules of a dispatch group: a master hands out tasks to workers, and hears of each one that
//! is finished, stuck or gone.

mod acks;
mod board;
mod branches;
mod brief;
mod claims;
mod draft;
mod mail;
mod master;
mod mirror;
mod moves;
mod order;
mod portrait;
mod prospects;
mod review;
mod rules;
mod seeking;
mod sharing;
mod spawns;
mod state;
mod sweeps;
mod table;
mod targets;
mod task;
#[cfg(test)]
mod tests;
mod view;
mod watch;
mod workers;
mod worktrees;

pub use acks::{AckKey, PendingAck};
pub use claims::ClaimResult;
pub use mirror::{Mirror, Outdated, is_mirror};
pub use order::{Answer, Order};
pub use prospects::ScanRow;
pub use rules::{MASTER_PROMPT, Rules, RulesFile};
pub use spawns::SPAWN_PATIENCE;
pub use state::{Spawn, State};
pub use sweeps::Timer;
pub use task::Task;
pub use view::{GroupSummary, Overview, TaskPage};

use std::collections::BTreeMap;

use crate::{
    collab::{Caller, Command, Denial, Mode, ModeTimer, Outcome, Rows, Saved, Step, Summary},
    log::Log,
    managed::Motion,
    protocol::{
        delivery::Urgency,
        error::{Code, Failure},
        ids::{CollabId, SessionId, StationId},
        mail::Author,
        notice::{Event, Notice},
        peer::{Hint, Payload, Refusal},
        session::Duty,
        team::{Charter, Grant, GroupStatus, Parting, Setback, Word},
        text::{Name, Text},
        time::Timestamp,
    },
    runtime::Due,
    sight::Portrait,
    world::World,
};
use state::Worker;
use sweeps::Watches;
use table::Table;

pub struct Group {
    state: State,
    /// Stored row by row, apart from the state, as are the acks.
    table: Table,
    acks: BTreeMap<AckKey, PendingAck>,
    log: Log,
    watches: Watches,
    /// Later than the stored one, which is not worth a commit for each call.
    master_seen_at: Timestamp,
    /// What the branches were last sent.
    told: Charter,
}

/// Who a caller is to a group that goes on.
#[derive(Clone, Copy, PartialEq)]
enum Standing {
    Master,
    Worker,
}

impl Group {
    /// A group that its master's `Order::Create` has yet to open.
    pub fn new(id: CollabId, name: Name, master: Author) -> Self {
        Self::revive(State::new(id, name, master), Rows::default())
    }

    pub fn revive(state: State, Rows { tasks, acks, log, .. }: Rows) -> Self {
        Self {
            master_seen_at: state.master_seen_at,
            told: state.charter(),
            log: Log::new(state.id, log),
            state,
            table: Table::new(tasks),
            acks: acks.into_iter().collect(),
            watches: Watches::default(),
        }
    }

    fn has_ended(&self) -> bool {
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

    fn standing(&self, world: &World, session: &SessionId) -> Result<Standing, Failure> {
        self.check_open()?;
        let seat = world.seat(session);
        if self.state.workers.contains_key(&seat) {
            Ok(Standing::Worker)
        } else if seat == self.state.master.seat {
            check_duty(world, session).map(|()| Standing::Master)
        } else if self.state.parting(&seat) == Some(Parting::Displaced) {
            let master = self.state.master.label();
            Err(Code::DispatchTakenOver.because(format!("{master} has taken this group over.")))
        } else {
            let name = self.state.name.quoted();
            Err(Code::NotDispatchMember.because(format!("This session has no seat in {name}.")))
        }
    }

    fn as_master(&self, world: &World, session: &SessionId) -> Result<(), Failure> {
        match self.standing(world, session) {
            Ok(Standing::Master) => Ok(()),
            Err(failure) if failure.code != Code::NotDispatchMember => Err(failure),
            _ => {
                check_duty(world, session)?;
                let master = self.state.master.label();
                let problem =
                    Code::DispatchMasterRequired.because(format!("The master is {master}."));
                Err(problem
                    .hint("Once its status is pending-takeover, ws_create_collab takes over."))
            }
        }
    }

    fn tell_master(&self, step: &mut Step, urgency: Urgency, notice: Notice) {
        // A branch sends word, of which home makes the notice.
        if self.is_home(step.world) {
            step.notify(&self.state.master.seat.session, urgency, notice);
        }
    }

    /// Whether anything that `station` sends is looked at.
    fn heeds(&self, world: &World, station: StationId) -> bool {
        station == world.me
            || if self.is_home(world) {
                self.knows(station)
            } else {
                station == self.home() && world.grants(station, Grant::Dispatch)
            }
    }

    /// Ends each step that may have changed something.
    fn settle(&mut self, step: &mut Step) {
        if self.is_home(step.world) {
            self.update_branches(step);
            self.run_board(step);
        }
        self.log.follow_links(step, &self.partners(step.world.me));
    }

    fn order(&mut self, step: &mut Step, caller: &Caller, order: Order) -> Result<Answer, Denial> {
        let (world, session) = (step.world, &caller.session);
        if order.is_masters() {
            self.as_master(world, session)?;
        }
        Ok(match order {
            Order::Create { topic, auto_claim, .. } => {
                self.create(step, session, topic, auto_claim)?
            }
            Order::Scan(elsewhere) => Answer::Scanned(self.scan(world, elsewhere)),
            Order::Claim(wanted, elsewhere) => self.claim(step, wanted, &elsewhere),
            Order::Spawn(station, errand) => self.spawn(step, station, errand)?,
            Order::Launched(spawned, site) => {
                self.on_launched(step, &spawned, site);
                Answer::Noted
            }
            Order::Exited(spawned, cause) => {
                self.end_spawn(
                    step,
                    &spawned,
                    Parting::Exited,
                    Setback::NotStarted(Text::fitted(&cause)),
                );
                Answer::Noted
            }
            Order::WorktreeKept(kept) => {
                self.on_worktree_kept(step, world.me, kept);
                Answer::Noted
            }
            Order::Approve { claim, approve } => self.approve(step, caller, claim, approve)?,
            Order::Release(wanted) => Answer::Released(self.release(step, &wanted)?),
            Order::ReloadRules => self.reload_rules(step)?,
            Order::Overview { room } => {
                Answer::Overview(Box::new(self.overview(world, session, room)))
            }
            Order::Brief { room } => Answer::Brief(self.brief(step, session, room)),
            Order::Mirror => Answer::Mirror(Box::new(self.mirrored())),
            Order::Tidy { until, dry_run } => Answer::Tidied(self.table.tidy(step, until, dry_run)),
        })
    }
}

/// Whether `session` was started as a master.
pub fn check_duty(world: &World, session: &SessionId) -> Result<(), Failure> {
    match world.sessions.get(session).and_then(|listed| listed.profile.duty.as_ref()) {
        Some(Duty::Master) => Ok(()),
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

impl Group {
    fn obey(
        &mut self,
        step: &mut Step,
        caller: &Caller,
        command: Command,
    ) -> Result<Outcome, Denial> {
        let (world, session) = (step.world, &caller.session);
        self.begin_watching(world);
        match command {
            Command::Dispatch(order) => {
                return self.order(step, caller, order).map(Outcome::Dispatch);
            }
            Command::Send(draft) => {
                return Ok(Outcome::Dispatch(self.send(step, session, *draft)?));
            }
            Command::View(page) => {
                return Ok(Outcome::Dispatch(Answer::Tasks(Box::new(
                    self.page(world, session, &page)?,
                ))));
            }
            Command::Share(share) => {
                self.standing(world, session)?;
                self.log.share(step, &share, &self.partners(world.me));
            }
            Command::Mute(muted) => self.mute(step, session, muted)?,
            Command::Leave => self.leave(step, session)?,
            Command::Remove(wanted) => {
                self.as_master(world, session)?;
                self.release(step, &wanted)?;
            }
            Command::End => self.end(step, session)?,
            Command::Govern(_) => return Err(Motion::unsupported("a dispatch group").into()),
            Command::Create(_)
            | Command::MayInvite
            | Command::Invite(_)
            | Command::Withdraw(_)
            | Command::Answer(_) => {
                return Err(Code::DispatchTargetsRefused
                    .because("A dispatch group has no invitations.")
                    .into());
            }
        }
        Ok(Outcome::Done)
    }
}

impl Mode for Group {
    fn command(
        &mut self,
        step: &mut Step,
        caller: &Caller,
        command: Command,
    ) -> Result<Outcome, Denial> {
        let outcome = self.obey(step, caller, command)?;
        if step.has_changed() {
            self.settle(step);
        }
        Ok(outcome)
    }

    fn receive(
        &mut self,
        step: &mut Step,
        from: StationId,
        payload: Payload,
    ) -> Result<(), Refusal> {
        self.begin_watching(step.world);
        match payload {
            _ if !self.heeds(step.world, from) => return Err(Refusal::UnknownCollab),
            Payload::Mail(mail) if from == step.world.me => return self.on_mail(step, from, mail),
            // A branch that has lost its grant opens again with the next one.
            Payload::Dispatch { word: word @ Word::Charter { .. } } if from == self.home() => {
                self.on_order(step, word)
            }
            // The end of the group ends its workers, so this may come after it.
            Payload::Dispatch { word: Word::WorktreeKept(kept) } if self.is_home(step.world) => {
                self.on_worktree_kept(step, from, kept);
                return Ok(());
            }
            _ if self.has_ended() => Err(Refusal::CollabEnded),
            Payload::Mail(mail) => self.on_mail(step, from, mail),
            Payload::Entry { entry, .. } => self.on_entry(step, from, entry),
            Payload::Dispatch { word } if from == self.home() => self.on_order(step, word),
            Payload::Dispatch { word } => self.on_report(step, from, word),
            _ => Err(Refusal::NotEntitled),
        }?;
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
            self.on_master_heard(step);
            self.update_branches(step);
        }
    }

    fn observe(&mut self, step: &mut Step) {
        if self.has_ended() {
            return;
        }
        self.begin_watching(step.world);
        if self.is_home(step.world) {
            self.follow_master(step);
        } else {
            self.follow_grants(step);
        }
        if !self.has_ended() {
            self.follow_workers(step);
            self.follow_spawns(step);
            self.follow_claims(step);
            self.settle(step);
        }
    }

    fn timers(&self, world: &World) -> Vec<(ModeTimer, Due)> {
        let timers = self.awaited(world).filter(|_| !self.has_ended());
        timers.map(|(timer, due)| (ModeTimer::Dispatch(timer), due)).collect()
    }

    fn timer(&mut self, step: &mut Step, timer: ModeTimer) {
        if let ModeTimer::Dispatch(timer) = timer {
            self.sweep(step, timer);
            self.settle(step);
        }
    }

    fn knows(&self, station: StationId) -> bool {
        station == self.home() || self.state.branches.contains(&station)
    }

    fn summary(&self, me: StationId) -> Summary {
        self.summarise(me)
    }

    fn portray(&self, portrait: &mut Portrait) {
        self.sit_for(portrait);
    }

    fn saved(&self) -> Saved {
        Saved::Dispatch(Box::new(self.state.clone()))
    }
}
