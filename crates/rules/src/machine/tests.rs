//! A station with a grant opens a group under an id that belongs to another collab.

use std::sync::Arc;

use serde_json::value::to_raw_value;
use uuid::Uuid;
use waystation_protocol::{
    contact::Names,
    dispatch::{DispatchMsg, Grant, GroupInfo, GroupStatus, Trust},
    ids::{CollabId, Epoch, InviteId, Nonce, SeatId, SessionId, StationId},
    ipc::Profile,
    mode::ModeName,
    peer::{Data, Frame, Invite, Payload, Refusal},
    session::SessionKind,
    text::{Line, Name},
};

use super::{CollabMachine, StoredCollabState};
use crate::{
    log_index::Excerpt,
    world::{KeyFiles, Session, Station, World},
};

const NONCE: Nonce = Nonce([7; 16]);

fn id(name: &str) -> SessionId {
    name.parse().unwrap()
}

fn leader() -> StationId {
    World::bare(2).me
}

fn host() -> StationId {
    World::bare(3).me
}

fn names() -> Names {
    Names { station: Name::fitted("station"), session: Name::fitted("ann") }
}

fn group_info() -> Payload {
    let group_info = GroupInfo {
        name: Name::fitted("crew"),
        topic: None,
        status: GroupStatus::Active,
        master: id("boss"),
        names: names(),
        auto_claim: false,
        history: Vec::new(),
    };
    Payload::Dispatch { msg: DispatchMsg::GroupInfo { group_info, rules: None } }
}

fn invitation(nonce: Nonce) -> Payload {
    Payload::Invite(Invite {
        invite: InviteId(Uuid::from_u128(1)),
        nonce,
        origin: None,
        name: Name::fitted("release"),
        topic: Line::fitted("ship it"),
        from: names(),
        to: Some(id("bo").code()),
        ttl_ms: 60_000,
    })
}

/// A station that has the session bo, and has granted `dispatch` to the leader.
struct Receiver {
    collab: CollabId,
    machine: CollabMachine,
    world: World,
}

impl Receiver {
    fn new(collab: CollabId) -> Self {
        let mut world = World::bare(1);
        let bo = Session::new(SessionKind::Client, Profile::named(Name::fitted("bo")));
        Arc::make_mut(&mut world.sessions).insert(id("bo"), Arc::new(bo));
        let granted = Station {
            key: World::bare(2).signer.key(),
            name: Name::fitted("leader"),
            address: "127.0.0.1:7321".parse().unwrap(),
            link_port: 0,
            verified: true,
            added: true,
            last_seen: world.now,
            grants: [Grant::Dispatch].into(),
            key_files: KeyFiles::default(),
            paired: None,
            trust: Trust::Trusted,
            other_addresses: Vec::new(),
        };
        Arc::make_mut(&mut world.stations).insert(leader(), Arc::new(granted));
        let machine = CollabMachine::new(collab, Epoch(1), StoredCollabState::default());
        Self { collab, machine, world }
    }

    /// Takes `payload` as the first frame of a stream. Returns what the ack says, if there is one.
    fn receive(&mut self, from: StationId, payload: Payload) -> Option<Result<(), Refusal>> {
        let data = Data {
            collab: self.collab,
            epoch: Epoch(1),
            seq: 1,
            floor: 1,
            age_ms: 0,
            serial: None,
            payload: to_raw_value(&payload).unwrap(),
        };
        while self.machine.give_way(&self.world, from, &payload).is_some() {}
        let received = (Ok(payload), Excerpt::default());
        let output = self.machine.receive(&self.world, from, &data, received);
        let Some((_, Frame::Ack(ack))) = output.after_commit.frames.last() else { return None };
        match ack.refused.first() {
            Some(run) => Some(Err(run.refusal)),
            None => Some(Ok(())),
        }
    }

    /// The mode of the collab that it has, unless that has ended.
    fn open_mode(&self) -> Option<ModeName> {
        let summary = self.machine.summary(self.world.me)?;
        if summary.state.has_ended() { None } else { Some(summary.mode) }
    }
}

#[test]
fn a_replica_gives_way_only_to_an_invitation_that_proves_the_id() {
    let mut receiver = Receiver::new(CollabId::derive(host(), NONCE));
    assert_eq!(receiver.receive(leader(), group_info()), Some(Ok(())));
    let forged = invitation(Nonce([8; 16]));
    assert_eq!(receiver.receive(host(), forged), Some(Err(Refusal::UnknownCollab)));
    assert_eq!(receiver.open_mode(), Some(ModeName::Dispatch));

    // The invitation is sent again for as long as it gets no ack.
    assert_eq!(receiver.receive(host(), invitation(NONCE)), Some(Ok(())));
    assert_eq!(receiver.open_mode(), Some(ModeName::Managed));
}

#[test]
fn a_group_cannot_take_the_id_of_a_conversation() {
    let bo = World::bare(1).seat(&id("bo"));
    let ann = SeatId { station: host(), session: id("ann") };
    let mut receiver = Receiver::new(CollabId::of_conversation(&ann, &bo));
    assert_eq!(receiver.receive(leader(), group_info()), Some(Err(Refusal::UnknownCollab)));
    assert!(receiver.machine.is_vacant());
}
