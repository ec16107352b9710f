//! The steps that the tests of a managed collab are written in. Sessions whose names start alike
//! share a station.

use std::{sync::Arc, time::Duration};

use serde_json::Value;
use uuid::Uuid;
use waystation_protocol::{
    config::Config,
    consent::Consent,
    delivery::Urgency,
    error::Code,
    ids::{CollabId, InviteId, MsgId, Nonce, OfferId, SessionId, StationId},
    ipc::Profile,
    ledger::SeatState,
    mail::MessageType,
    notice::Event,
    query::{PeerQuery, Response},
    session::{Role, SessionKind},
    text::{Line, Name},
};

use super::wire::Wire;
use crate::{
    arguments::{InviteAnswer, InviteOutcome, Invitee, LedgerPage, MessageDraft, NewCollab},
    collab::{Invite, Ledger, ReadLedger, SendMessage, Sent, SessionRequest},
    managed::{self, OfferOutcome, TakeOverOutcome},
    request::{Caller, Denial, Done},
    summary::Summary,
    world::{Session, World},
    write::Write,
};

pub const MINUTE: Duration = Duration::from_secs(60);
pub const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const NONCE: Nonce = Nonce([7; 16]);

pub type Answered<T> = Result<T, Denial>;

pub fn id(name: &str) -> SessionId {
    name.parse().unwrap()
}

pub fn station(name: &str) -> StationId {
    World::bare(name.as_bytes()[0]).me
}

#[track_caller]
pub fn code<T: std::fmt::Debug>(outcome: Answered<T>) -> Code {
    match outcome {
        Err(Denial::Failed(failure)) => failure.code,
        other => panic!("not a failure: {other:?}"),
    }
}

pub struct Lan {
    pub wire: Wire,
    pub collab: CollabId,
    names: Vec<String>,
    serial: u128,
}

impl Lan {
    pub fn created_by(manager: &str, others: &[&str]) -> Self {
        Self::found(&[&[manager], others].concat(), false)
    }

    /// The first manages, and the others have joined in order.
    pub fn managed(names: &[&str]) -> Self {
        Self::found(names, false).joined()
    }

    pub fn lasting(names: &[&str]) -> Self {
        Self::found(names, true).joined()
    }

    fn found(names: &[&str], lasting: bool) -> Self {
        let mut wire = Wire::default();
        let collab = CollabId::derive(station(names[0]), NONCE);
        for name in names {
            wire.add(collab, World::bare(name.as_bytes()[0]));
        }
        let mut lan = Self {
            wire,
            collab,
            names: names.iter().map(|name| name.to_string()).collect(),
            serial: 0,
        };
        for name in names {
            lan.open(name);
        }
        let name = Line::fitted("release");
        let topic = Line::fitted("ship it");
        let new_collab = NewCollab { nonce: NONCE, name, topic, lasting, invitees: Vec::new() };
        lan.command(names[0], managed::Create(new_collab)).unwrap();
        lan
    }

    fn joined(mut self) -> Self {
        for name in &self.names.clone()[1..] {
            self.join(name);
        }
        self.wire.writes.clear();
        self
    }

    pub fn world(&mut self, name: &str) -> &mut World {
        &mut self.wire.stations.get_mut(&station(name)).unwrap().world
    }

    pub fn configure(&mut self, change: impl Fn(&mut Config)) {
        for station in self.wire.stations.values_mut() {
            change(Arc::make_mut(&mut station.world.config));
        }
    }

    pub fn open(&mut self, name: &str) {
        let session = Session::new(SessionKind::Client, Profile::named(Name::fitted(name)));
        Arc::make_mut(&mut self.world(name).sessions).insert(id(name), Arc::new(session));
        self.wire.look();
    }

    /// The sessions outstay their grace.
    pub fn close(&mut self, names: &[&str]) {
        for name in names {
            Arc::make_mut(&mut self.world(name).sessions).remove(&id(name));
        }
        self.wire.look();
    }

    pub fn power_off(&mut self, name: &str) {
        self.wire.set_power(station(name), false);
        self.wire.look();
    }

    pub fn power_on(&mut self, name: &str) {
        self.wire.set_power(station(name), true);
        self.wire.look();
    }

    pub fn split(&mut self, these: &[&str], those: &[&str]) {
        self.set_links(these, those, false);
    }

    pub fn heal(&mut self, these: &[&str], those: &[&str]) {
        self.set_links(these, those, true);
    }

    fn set_links(&mut self, these: &[&str], those: &[&str], is_up: bool) {
        for one in these {
            for other in those {
                self.wire.set_link(station(one), station(other), is_up);
            }
        }
        self.wire.look();
    }

    pub fn advance(&mut self, span: Duration) {
        self.wire.advance(span);
    }

    /// Frames stay on the wire until `release`.
    pub fn hold(&mut self) {
        self.wire.is_held = true;
    }

    pub fn release(&mut self) {
        self.wire.is_held = false;
        self.wire.settle();
    }

    /// Carries all that waits on the way from one station to another.
    pub fn carry(&mut self, from: &str, to: &str) {
        let meant = (station(from), station(to));
        while self.wire.carry(|way| way == meant) {}
    }

    pub fn command<R: SessionRequest>(&mut self, name: &str, command: R) -> Answered<R::Reply> {
        self.command_with(name, command, None)
    }

    fn command_with<R: SessionRequest>(
        &mut self,
        name: &str,
        command: R,
        consent: Option<Consent>,
    ) -> Answered<R::Reply> {
        let outcome = self.wire.step(station(name), |machine, world| {
            let (outcome, output) =
                machine.request(world, &Caller { session: id(name), consent }, command);
            assert!(outcome.is_ok() || output.commit.is_empty(), "a denied command has written");
            (outcome, output)
        });
        self.wire.settle();
        outcome
    }

    /// Runs a command that must ask its user, who agrees.
    pub fn with_consent<R: SessionRequest>(
        &mut self,
        name: &str,
        command: R,
    ) -> Answered<R::Reply> {
        match self.command(name, command.clone()) {
            Err(Denial::NeedsConsent { consent, .. }) => {
                self.command_with(name, command, Some(consent))
            }
            Ok(_) => panic!("nobody was asked"),
            refusal => refusal,
        }
    }

    pub fn next_id(&mut self) -> Uuid {
        self.serial += 1;
        Uuid::from_u128(self.serial)
    }

    /// The session that its own station takes for the manager.
    fn manager(&self) -> String {
        self.managers().first().unwrap().clone()
    }

    /// All who act as the manager, on stations that are not frozen.
    pub fn managers(&self) -> Vec<String> {
        let manages = |name: &&String| {
            self.summary(name).is_some_and(|summary| {
                let seat =
                    summary.seats.get(&id(name)).filter(|seat| seat.state == SeatState::Member);
                seat.is_some_and(|seat| seat.role == Role::Manager)
                    && summary.freeze().is_none()
                    && !summary.state.has_ended()
            })
        };
        self.names.iter().filter(manages).cloned().collect()
    }

    pub fn invite(&mut self, name: &str) -> InviteId {
        let invitee = Invitee {
            invite: InviteId(self.next_id()),
            station: station(name),
            session: Some(id(name).code()),
        };
        self.command(&self.manager(), Invite(vec![invitee])).unwrap();
        invitee.invite
    }

    pub fn invite_station_of(&mut self, name: &str) {
        let invitee =
            Invitee { invite: InviteId(self.next_id()), station: station(name), session: None };
        self.command(&self.manager(), Invite(vec![invitee])).unwrap();
    }

    pub fn answer(&mut self, name: &str, approve: bool) -> Answered<InviteOutcome> {
        self.command(name, InviteAnswer { invite: None, approve, reason: None })
    }

    pub fn accept(&mut self, name: &str) {
        self.with_consent(name, InviteAnswer { invite: None, approve: true, reason: None })
            .unwrap();
    }

    pub fn join(&mut self, name: &str) {
        self.invite(name);
        self.accept(name);
    }

    pub fn offer_role(&mut self, manager: &str, member: &str) -> OfferId {
        let offer = OfferId(self.next_id());
        self.command(
            manager,
            managed::OfferRole { offer, station: None, session: Some(member.into()) },
        )
        .unwrap();
        offer
    }

    pub fn accept_role(&mut self, name: &str, offer: OfferId) -> Answered<OfferOutcome> {
        self.with_consent(name, managed::AnswerOffer { offer, accept: true, reason: None })
    }

    /// As `ws_take_over` does it.
    pub fn take_over(&mut self, name: &str) -> Answered<Done> {
        let (term, stations) = match self.with_consent(name, managed::TakeOver)? {
            TakeOverOutcome::CollectVotes { term, stations } => (term, stations),
            TakeOverOutcome::Asked | TakeOverOutcome::Done => return Ok(Done::Done),
        };
        let taker = station(name);
        let query = PeerQuery::TakeoverVote(self.collab);
        let world = self.world(name).clone();
        let mut vote = |voter| match self
            .wire
            .step(voter, |machine, world| machine.answer_peer(world, taker, &query))
        {
            Some(Response::Vote(vote)) => vote,
            other => panic!("no vote: {other:?}"),
        };
        let votes = stations
            .into_iter()
            .map(|voter| (voter, if world.reaches(voter) { Some(vote(voter)) } else { None }))
            .collect();
        self.command(name, managed::FinishTakeover { term, votes })
    }

    pub fn write(
        &mut self,
        from: &str,
        kind: MessageType,
        to: Option<&str>,
        text: &str,
    ) -> Answered<Sent> {
        let kind = Some(kind);
        let text = text.to_owned().try_into().ok();
        let session = to.map(Into::into);
        let draft =
            MessageDraft { kind, text, session, ..MessageDraft::new(MsgId(self.next_id())) };
        self.command(from, SendMessage(draft))
    }

    pub fn send(&mut self, from: &str, text: &str) -> Answered<Sent> {
        self.write(from, MessageType::Reply, None, text)
    }

    pub fn send_to(&mut self, from: &str, to: &str, text: &str) -> Answered<Sent> {
        self.write(from, MessageType::Reply, Some(to), text)
    }

    pub fn send_as(&mut self, from: &str, kind: MessageType, text: &str) -> Answered<Sent> {
        self.write(from, kind, None, text)
    }

    pub fn summary(&self, name: &str) -> Option<Summary> {
        let at = station(name);
        self.wire.stations[&at]
            .machine
            .summary(at)
            .inspect(|summary| assert_eq!(summary.id, self.collab))
    }

    /// The collab's state on `name`'s station, with the reason if it is frozen.
    pub fn state(&self, name: &str) -> String {
        let summary = self.summary(name).unwrap();
        summary
            .freeze()
            .map_or(summary.state.to_string(), |reason| format!("{}: {reason}", summary.state))
    }

    pub fn seat(&self, name: &str) -> Option<SeatState> {
        self.summary(name)?.seat_state(&id(name))
    }

    pub fn open_invitations(&self) -> usize {
        self.summary(&self.names[0]).unwrap().sent.len()
    }

    pub fn ledger(&mut self, name: &str) -> Value {
        self.page(name, None)
    }

    pub fn page(&mut self, name: &str, before: Option<u32>) -> Value {
        let page = LedgerPage { limit: 500, before, ..LedgerPage::default() };
        let query = ReadLedger { reader: id(name), page: page.clone() };
        let at = &self.wire.stations[&station(name)];
        let Ok(Ledger::Managed(mut view)) = at.machine.query(&at.world, query) else {
            panic!("no ledger")
        };
        view.cut_to(&page);
        serde_json::to_value(view).unwrap()["ledger"].take()
    }

    /// The members in order of joining, which every one of them must see alike.
    pub fn agreed_roster(&mut self) -> Vec<String> {
        let manager = self.manager();
        let mut roster = |name: &str| {
            let ledger = self.ledger(name);
            let members =
                ledger["members"].as_array().unwrap().iter().filter(|m| m["state"] == "member");
            members.map(|member| member["name"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
        };
        let agreed = roster(&manager);
        for member in &agreed {
            assert_eq!(roster(member), agreed);
        }
        agreed
    }

    /// The only manager and its term, which every member must see alike.
    #[track_caller]
    pub fn agreed_manager(&mut self) -> (String, u64) {
        let [manager] = &self.managers()[..] else {
            panic!("the managers are {:?}", self.managers())
        };
        let term = self.ledger(manager)["managerTerm"].take();
        for member in self.agreed_roster() {
            let ledger = self.ledger(&member);
            assert_eq!(
                (&ledger["manager"]["sessionId"], &ledger["managerTerm"]),
                (&manager.as_str().into(), &term)
            );
            assert_eq!(ledger["status"], "active", "for {member}");
        }
        (manager.clone(), term.as_u64().unwrap())
    }

    pub fn mail(&self, name: &str) -> Vec<String> {
        let text = |write: &Write| match write {
            Write::Deliver { letter, to, .. } if *to == id(name) => {
                Some(letter.message.text.as_str().into())
            }
            _ => None,
        };
        self.wire.writes.iter().filter_map(text).collect()
    }

    pub fn notices(&self, name: &str) -> Vec<(Event, Urgency)> {
        let event = |write: &Write| match write {
            Write::Notify { notice, to, urgency, .. } if *to == id(name) => {
                Some((notice.event, *urgency))
            }
            _ => None,
        };
        self.wire.writes.iter().filter_map(event).collect()
    }

    /// The notices that have woken `name`.
    pub fn wakes(&self, name: &str) -> Vec<Event> {
        self.notices(name)
            .into_iter()
            .filter(|(_, urgency)| *urgency == Urgency::Wake)
            .map(|(event, _)| event)
            .collect()
    }

    /// How often a station has come to trust another.
    pub fn trusted(&self) -> usize {
        self.wire.writes.iter().filter(|write| matches!(write, Write::Trust(_))).count()
    }
}
