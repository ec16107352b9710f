//! One station's group on a fake clock. A session's name says what it was started as: `w...` a
//! worker, `boss` and `heir` masters, and any other a person's.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde_json::{Value, json};
use uuid::Uuid;
use waystation_protocol::{
    config::Config,
    consent::Consent,
    delivery::Urgency,
    error::Code,
    ids::{ClaimId, CollabId, Epoch, MsgId, SessionId},
    ipc::Profile,
    mail::Letter,
    notice::{Event, Notice},
    session::{DispatchRole, Interactivity, Presence, SessionKind},
    task::TaskId,
    text::Name,
};

use crate::{
    arguments::{LedgerPage, MessageDraft},
    collab::{self, Ledger, ReadLedger, Saved, SendMessage, SessionRequest, Target},
    dispatch::{self, Sent},
    machine::{CollabMachine, Output, StoredCollabState},
    mode::Rows,
    request::{Caller, Denial, Query},
    task::{AckKey, PendingAck, Task},
    timing::Due,
    world::{Session, World},
    write::Write,
};

const GROUP: CollabId = CollabId(Uuid::max());

pub fn id(name: &str) -> SessionId {
    name.parse().unwrap()
}

#[track_caller]
pub fn code<T: std::fmt::Debug>(outcome: Result<T, Denial>) -> Code {
    match outcome {
        Err(Denial::Failed(failure)) => failure.code,
        other => panic!("not a failure: {other:?}"),
    }
}

pub struct Harness {
    pub world: World,
    machine: CollabMachine,
    // What a restart would find:
    saved: Option<Saved>,
    tasks: BTreeMap<TaskId, Task>,
    acks: BTreeMap<AckKey, PendingAck>,
    letters: Vec<(SessionId, Letter, Urgency)>,
    notices: Vec<(SessionId, Notice, Urgency)>,
    serial: u128,
}

impl Harness {
    /// boss leads a group, and has claimed `workers`.
    pub fn of(workers: &[&str]) -> Self {
        let world = World::bare(1);
        let machine = CollabMachine::new(GROUP, Epoch(1), StoredCollabState::default());
        let mut group = Self {
            world,
            machine,
            saved: None,
            tasks: BTreeMap::new(),
            acks: BTreeMap::new(),
            letters: Vec::new(),
            notices: Vec::new(),
            serial: 0,
        };
        group.open("boss");
        group.create("boss", None).unwrap();
        for worker in workers {
            group.open(worker);
            assert_eq!(group.claim(worker)["status"], "bound");
        }
        group.notices.clear();
        group
    }

    pub fn configure(&mut self, config: Value) {
        let config =
            Config::parse(config.to_string().as_bytes(), &Name::fitted("station")).unwrap();
        assert_eq!(config.problems, [""; 0]);
        self.world.config = Arc::new(config);
        self.observe();
    }

    pub fn open(&mut self, name: &str) {
        self.open_as(name, |_| {});
    }

    pub fn open_as(&mut self, name: &str, change: impl FnOnce(&mut Session)) {
        let dispatch_role = match name {
            "boss" | "heir" => Some(DispatchRole::Master),
            _ if name.starts_with('w') => Some(DispatchRole::Worker(None)),
            _ => None,
        };
        let presence = Presence::Busy;
        let interactivity = Interactivity::Interactive;
        let mut session = Session::new(
            SessionKind::Client,
            Profile {
                dispatch_role,
                presence,
                interactivity,
                ..Profile::named(Name::fitted(name))
            },
        );
        change(&mut session);
        Arc::make_mut(&mut self.world.sessions).insert(id(name), Arc::new(session));
        self.observe();
    }

    pub fn turn(&mut self, name: &str, presence: Presence) {
        self.open_as(name, |session| session.profile.presence = presence);
    }

    /// The session outstays its grace.
    pub fn close(&mut self, name: &str) {
        Arc::make_mut(&mut self.world.sessions).remove(&id(name));
        self.observe();
    }

    pub fn restart(&mut self) {
        let tasks = self.tasks.values().cloned().collect();
        let acks = self.acks.clone().into_iter().collect();
        let rows = Rows { tasks, acks, ..Rows::default() };
        self.machine = CollabMachine::new(
            GROUP,
            Epoch(2),
            StoredCollabState { saved: self.saved.clone(), rows, ..StoredCollabState::default() },
        );
        self.observe();
    }

    /// Lets `span` pass, and fires each timer at its time.
    pub fn advance(&mut self, span: Duration) {
        let end = self.world.uptime.now + span;
        loop {
            let wait = |due| match due {
                Due::In(span) | Due::Awake(span) => span,
                Due::At(time) => time.since(self.world.now),
            };
            let left = end - self.world.uptime.now;
            let timers =
                self.machine.timers(&self.world).into_iter().map(|(timer, due)| (wait(due), timer));
            let next = timers.min().filter(|(wait, _)| *wait <= left);
            self.pass(next.as_ref().map_or(left, |(wait, _)| *wait));
            let Some((_, timer)) = next else { return };
            let output = self.machine.timer(&self.world, timer);
            self.commit(output);
        }
    }

    /// The machine sleeps for `span`.
    pub fn suspend(&mut self, span: Duration) {
        self.pass(span);
        self.world.uptime.woke = self.world.uptime.now;
    }

    fn pass(&mut self, span: Duration) {
        self.world.uptime.now += span;
        self.world.now = self.world.now + span;
    }

    fn observe(&mut self) {
        let output = self.machine.observe(&self.world);
        self.commit(output);
    }

    fn commit(&mut self, output: Output) {
        if output.commit.state.is_some() {
            self.saved = output.commit.state;
        }
        for write in output.commit.writes {
            match write {
                Write::Task(_, id, Some(task)) => {
                    self.tasks.insert(id, *task);
                }
                Write::Task(_, id, None) => {
                    self.tasks.remove(&id);
                }
                Write::Ack(_, key, Some(ack)) => {
                    self.acks.insert(key, ack);
                }
                Write::Ack(_, key, None) => {
                    self.acks.remove(&key);
                }
                Write::Deliver { letter, to, urgency, .. } => {
                    self.letters.push((to, letter, urgency))
                }
                Write::Notify { notice, to, urgency, .. } => {
                    self.notices.push((to, notice, urgency))
                }
                _ => {}
            }
        }
        assert_eq!(self.machine.saved(), self.saved, "a change was not saved");
    }

    fn next_id(&mut self) -> Uuid {
        self.serial += 1;
        Uuid::from_u128(self.serial)
    }

    pub fn command<R: SessionRequest>(
        &mut self,
        name: &str,
        command: R,
    ) -> Result<R::Reply, Denial> {
        let heard = self.machine.heard(&self.world, &id(name));
        self.commit(heard);
        self.unheard(name, command, None)
    }

    /// A command that does not count as a sign of the master.
    pub fn unheard<R: SessionRequest>(
        &mut self,
        name: &str,
        command: R,
        consent: Option<Consent>,
    ) -> Result<R::Reply, Denial> {
        let (outcome, output) =
            self.machine.request(&self.world, &Caller { session: id(name), consent }, command);
        assert!(outcome.is_ok() || output.commit.is_empty(), "a denied command has written");
        self.commit(output);
        outcome
    }

    pub fn create(
        &mut self,
        name: &str,
        auto_claim: Option<bool>,
    ) -> Result<dispatch::Created, Denial> {
        self.command(
            name,
            dispatch::Create {
                name: Name::fitted("crew"),
                topic: None,
                auto_claim,
                check: None,
                branch: None,
                budget: None,
            },
        )
    }

    pub fn claim(&mut self, name: &str) -> Value {
        let claim = ClaimId(self.next_id());
        let request =
            dispatch::ClaimSessions { wanted: vec![(name.into(), claim)], elsewhere: Vec::new() };
        json!(self.command("boss", request).unwrap().results[0])
    }

    /// `fields` are those of `ws_send_message`, with `to` for `toSessionIds`.
    pub fn send(&mut self, from: &str, fields: Value) -> Result<Sent, Denial> {
        fn read<T: serde::de::DeserializeOwned>(value: &Value) -> T {
            T::deserialize(value).unwrap()
        }
        let draft = MessageDraft {
            kind: read(&fields["type"]),
            text: read(&fields["text"]),
            ack_for: read(&fields["ackFor"]),
            sessions: read(&fields["to"]),
            work: read(&fields),
            hop: 7,
            ..MessageDraft::new(MsgId(self.next_id()))
        };
        match self.command(from, SendMessage(draft))? {
            collab::Sent::Dispatch(sent) => Ok(sent),
            other => panic!("not a group's reply: {other:?}"),
        }
    }

    #[track_caller]
    pub fn assign(&mut self, task: &str, to: &[&str]) {
        self.send(
            "boss",
            json!({"type": "task", "taskId": task, "to": to, "text": format!("do {task}")}),
        )
        .unwrap();
    }

    pub fn report(&mut self, worker: &str, kind: &str, task: &str) -> Result<Sent, Denial> {
        self.send(
            worker,
            json!({"type": kind, "taskId": task, "text": format!("{kind} of {task}")}),
        )
    }

    pub fn query<Q: Query<Target: Target>>(&self, query: Q) -> Result<Q::Reply, Denial> {
        Ok(self.machine.query(&self.world, query)?)
    }

    pub fn brief(&mut self, name: &str) -> String {
        let request = dispatch::Brief { session: id(name), room: 8_500 };
        let (brief, output) = self.machine.request(&self.world, &(), request);
        self.commit(output);
        brief.unwrap()
    }

    pub fn overview(&mut self, name: &str) -> Value {
        json!(self.query(dispatch::ReadOverview { reader: id(name), room: 7_000 }).unwrap())
    }

    /// Every task that `name` can see, from all pages of the ledger.
    pub fn ledger(&mut self, name: &str) -> Vec<Value> {
        let mut rows = Vec::new();
        let mut after_task = None;
        loop {
            let page = LedgerPage { limit: 1, after_task, ..LedgerPage::default() };
            let Ok(Ledger::Dispatch(page)) = self.query(ReadLedger { reader: id(name), page })
            else {
                panic!("no ledger")
            };
            rows.extend(json!(page)["tasks"].as_array().unwrap().iter().cloned());
            after_task = page.after_task;
            if after_task.is_none() {
                return rows;
            }
        }
    }

    pub fn task(&mut self, task: &str) -> Value {
        self.ledger("boss").into_iter().find(|row| row["taskId"] == task).unwrap_or_default()
    }

    pub fn status(&mut self, task: &str) -> Value {
        self.task(task)["status"].take()
    }

    /// The letters that `name` has got since this was last asked.
    pub fn letters(&mut self, name: &str) -> Vec<(Letter, Urgency)> {
        let own = self.letters.extract_if(.., |(to, ..)| *to == id(name));
        own.map(|(_, letter, urgency)| (letter, urgency)).collect()
    }

    /// The notices that `name` has got since this was last asked.
    pub fn notices(&mut self, name: &str) -> Vec<(Notice, Urgency)> {
        let own = self.notices.extract_if(.., |(to, ..)| *to == id(name));
        own.map(|(_, notice, urgency)| (notice, urgency)).collect()
    }

    /// As `notices`, of those that wake it.
    pub fn wakes(&mut self, name: &str) -> Vec<Event> {
        let waking =
            self.notices(name).into_iter().filter(|(_, urgency)| *urgency == Urgency::Wake);
        waking.map(|(notice, _)| notice.event).collect()
    }
}
