//! Desks joined by a perfect wire. Sessions whose names start alike share a station.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use serde_json::{Value, value::to_raw_value};
use uuid::Uuid;

use crate::{
    collab::{
        Answer, Caller, Command, Denial, Draft, Invitee, ModeTimer, Outcome, Page, Saved, Summary,
        desk::{Desk, Output},
    },
    config::Config,
    directory::{LinkInfo, LinkState, Session, SessionKind, World},
    managed::Timer,
    protocol::{
        consent::Consent,
        error::Code,
        ids::{CollabId, Epoch, InviteId, MsgId, Nonce, SessionId, StationId},
        ipc::Profile,
        ledger::SeatState,
        mail::{Event, MessageType, Urgency},
        peer::{Data, Frame, Refusal},
        text::{Line, Name},
    },
    store::{Write, collabs::Stored, outbox},
};

const NONCE: Nonce = Nonce([7; 16]);

pub fn id(name: &str) -> SessionId {
    name.parse().unwrap()
}

fn station(name: &str) -> StationId {
    StationId([name.as_bytes()[0]; 16])
}

pub fn code(outcome: Result<Outcome, Denial>) -> Code {
    match outcome {
        Err(Denial::Failed(failure)) => failure.code,
        other => panic!("not a failure: {other:?}"),
    }
}

struct Station {
    desk: Desk,
    world: World,
    /// What a restart would find.
    saved: Option<Saved>,
}

pub struct Lan {
    pub refusals: Vec<Refusal>,
    manager: String,
    collab: CollabId,
    stations: BTreeMap<StationId, Station>,
    wire: VecDeque<(StationId, outbox::Draft)>,
    is_held: bool,
    writes: Vec<Write>,
    serial: u128,
}

impl Lan {
    pub fn created_by(manager: &str, others: &[&str]) -> Self {
        let (collab, names) =
            (CollabId::derive(station(manager), NONCE), [&[manager], others].concat());
        let up = Arc::new(LinkInfo { state: LinkState::Up, sessions: Vec::new() });
        let build = |me: StationId| {
            let sessions = names.iter().filter(|name| station(name) == me).map(|name| {
                let profile = Profile::named(Name::fitted(name));
                (id(name), Arc::new(Session::new(SessionKind::Client, profile)))
            });
            let world = World {
                sessions: Arc::new(sessions.collect()),
                links: Arc::new(names.iter().map(|name| (station(name), up.clone())).collect()),
                ..World::bare(me)
            };
            (
                me,
                Station {
                    desk: Desk::new(collab, Epoch(1), Stored::default()),
                    world,
                    saved: None,
                },
            )
        };
        let mut lan = Self {
            refusals: Vec::new(),
            manager: manager.into(),
            collab,
            stations: names.iter().map(|name| build(station(name))).collect(),
            wire: VecDeque::new(),
            is_held: false,
            writes: Vec::new(),
            serial: 0,
        };
        let (name, topic) = (Line::fitted("release"), Line::fitted("ship it"));
        lan.command(manager, Command::Create { nonce: NONCE, name, topic, invitees: Vec::new() })
            .unwrap();
        lan
    }

    /// The first manages, and the others have joined in order.
    pub fn managed(names: &[&str]) -> Self {
        let mut lan = Self::created_by(names[0], &names[1..]);
        names[1..].iter().for_each(|name| lan.join(name));
        lan
    }

    pub fn configure(&mut self, change: impl Fn(&mut Config)) {
        self.stations
            .values_mut()
            .for_each(|station| change(Arc::make_mut(&mut station.world.config)));
    }

    pub fn command(&mut self, name: &str, command: Command) -> Result<Outcome, Denial> {
        self.command_with(name, command, None)
    }

    fn command_with(
        &mut self,
        name: &str,
        command: Command,
        consent: Option<Consent>,
    ) -> Result<Outcome, Denial> {
        let Station { desk, world, .. } = self.stations.get_mut(&station(name)).unwrap();
        let (outcome, output) =
            desk.command(world, &Caller { session: id(name), consent }, command);
        assert!(outcome.is_ok() || output.writes.is_empty(), "a denied command has written");
        self.commit(station(name), output);
        self.settle();
        outcome
    }

    fn next_id(&mut self) -> Uuid {
        self.serial += 1;
        Uuid::from_u128(self.serial)
    }

    pub fn invite(&mut self, name: &str) -> InviteId {
        let invitee = Invitee {
            invite: InviteId(self.next_id()),
            station: station(name),
            session: Some(id(name).code()),
        };
        self.command(&self.manager.clone(), Command::Invite(vec![invitee])).unwrap();
        invitee.invite
    }

    pub fn invite_station_of(&mut self, name: &str) {
        let invitee =
            Invitee { invite: InviteId(self.next_id()), station: station(name), session: None };
        self.command(&self.manager.clone(), Command::Invite(vec![invitee])).unwrap();
    }

    pub fn answer(
        &mut self,
        name: &str,
        approve: bool,
        consent: Option<Consent>,
    ) -> Result<Outcome, Denial> {
        self.command_with(
            name,
            Command::Answer(Answer { invite: None, approve, reason: None }),
            consent,
        )
    }

    pub fn accept(&mut self, name: &str) {
        let Err(Denial::NeedsConsent { consent, .. }) = self.answer(name, true, None) else {
            panic!("not asked")
        };
        self.answer(name, true, Some(consent)).unwrap();
    }

    pub fn join(&mut self, name: &str) {
        self.invite(name);
        self.accept(name);
    }

    pub fn write(
        &mut self,
        from: &str,
        kind: MessageType,
        to: Option<&str>,
        text: &str,
    ) -> Result<Outcome, Denial> {
        let (kind, text, session) =
            (Some(kind), text.to_owned().try_into().ok(), to.map(Into::into));
        let draft = Draft { kind, text, session, ..Draft::new(MsgId(self.next_id())) };
        self.command(from, Command::Send(Box::new(draft)))
    }

    pub fn send(&mut self, from: &str, text: &str) -> Result<Outcome, Denial> {
        self.write(from, MessageType::Reply, None, text)
    }

    pub fn send_to(&mut self, from: &str, to: &str, text: &str) -> Result<Outcome, Denial> {
        self.write(from, MessageType::Reply, Some(to), text)
    }

    pub fn send_as(
        &mut self,
        from: &str,
        kind: MessageType,
        text: &str,
    ) -> Result<Outcome, Denial> {
        self.write(from, kind, None, text)
    }

    /// The session outstays its grace.
    pub fn close(&mut self, name: &str) {
        let Station { desk, world, .. } = self.stations.get_mut(&station(name)).unwrap();
        Arc::make_mut(&mut world.sessions).remove(&id(name));
        let output = desk.observe(world);
        self.commit(station(name), output);
        self.settle();
    }

    /// Fires the timer that `name`'s station has armed and `is_it` picks.
    pub fn fire(&mut self, name: &str, is_it: impl Fn(&Timer) -> bool) {
        let Station { desk, world, .. } = self.stations.get_mut(&station(name)).unwrap();
        let armed = desk
            .timers(world)
            .into_iter()
            .find(|(timer, _)| matches!(timer, ModeTimer::Managed(timer) if is_it(timer)));
        let output = desk.timer(world, armed.expect("the timer is armed").0);
        self.commit(station(name), output);
        self.settle();
    }

    /// Frames stay on the wire until `release`.
    pub fn hold(&mut self) {
        self.is_held = true;
    }

    pub fn release(&mut self) {
        self.is_held = false;
        self.settle();
    }

    fn settle(&mut self) {
        while !self.is_held && !self.wire.is_empty() {
            self.carry_one();
        }
    }

    pub fn carry_one(&mut self) {
        let (from, outbox::Draft { station: to, collab, epoch, seq, payload, .. }) =
            self.wire.pop_front().unwrap();
        let data = Data {
            collab,
            epoch,
            seq,
            floor: seq,
            age_ms: 0,
            payload: to_raw_value(&payload).unwrap(),
        };
        let Station { desk, world, .. } = self.stations.get_mut(&to).unwrap();
        let output =
            desk.receive(world, from, &data, Ok(serde_json::from_str(data.payload.get()).unwrap()));
        let Some((_, Frame::Ack(ack))) = output.frames.last() else { panic!("no ack") };
        let refusal = ack.refused.first().map(|run| run.refusal);
        self.commit(to, output);
        if let Some(refusal) = refusal {
            self.refusals.push(refusal);
            let bounce = outbox::Bounce {
                id: Default::default(),
                station: to,
                refusal,
                transmitted: true,
                payload,
            };
            let Station { desk, world, .. } = self.stations.get_mut(&from).unwrap();
            let output = desk.chores(world, Vec::new(), vec![bounce]);
            self.commit(from, output);
        }
    }

    fn commit(&mut self, at: StationId, output: Output) {
        let station = self.stations.get_mut(&at).unwrap();
        for write in output.writes {
            match write {
                Write::Post(draft) => self.wire.push_back((at, draft)),
                Write::State(_, saved) => station.saved = Some(saved),
                Write::Forget(_) => station.saved = None,
                write => self.writes.push(write),
            }
        }
        assert_eq!(station.desk.saved(), station.saved, "a change was not saved");
    }

    pub fn summary(&self, name: &str) -> Option<Summary> {
        self.stations[&station(name)]
            .desk
            .summary()
            .inspect(|summary| assert_eq!(summary.id, self.collab))
    }

    pub fn seat(&self, name: &str) -> Option<SeatState> {
        self.summary(name)?.seats.get(&id(name)).map(|seat| seat.state)
    }

    pub fn open_invitations(&self) -> usize {
        self.summary(&self.manager).unwrap().sent.len()
    }

    pub fn ledger(&mut self, name: &str) -> Value {
        self.page(name, None)
    }

    pub fn page(&mut self, name: &str, before: Option<u32>) -> Value {
        let outcome =
            self.command(name, Command::View(Page { limit: 500, before, after_task: None }));
        let Ok(Outcome::Ledger(view)) = outcome else { panic!("no ledger") };
        serde_json::to_value(view).unwrap()["ledger"].take()
    }

    /// The members in order of joining, which every one of them must see alike.
    pub fn agreed_roster(&mut self) -> Vec<String> {
        let mut roster = |name: &str| {
            let ledger = self.ledger(name);
            let members =
                ledger["members"].as_array().unwrap().iter().filter(|m| m["state"] == "member");
            members.map(|member| member["name"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
        };
        let agreed = roster("ann");
        agreed.iter().for_each(|member| assert_eq!(roster(member), agreed));
        agreed
    }

    pub fn mail(&self, name: &str) -> Vec<String> {
        let text = |write: &Write| match write {
            Write::Deliver { letter, to, .. } if *to == id(name) => {
                Some(letter.message.text.as_str().into())
            }
            _ => None,
        };
        self.writes.iter().filter_map(text).collect()
    }

    pub fn notices(&self, name: &str) -> Vec<(Event, Urgency)> {
        let event = |write: &Write| match write {
            Write::Notify { notice, to, urgency, .. } if *to == id(name) => {
                Some((notice.event, *urgency))
            }
            _ => None,
        };
        self.writes.iter().filter_map(event).collect()
    }

    /// How often a station has come to trust another.
    pub fn trusted(&self) -> usize {
        self.writes.iter().filter(|write| matches!(write, Write::Trust(_))).count()
    }
}
