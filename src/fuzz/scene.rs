//! The states in which a collab meets the fuzzer's input.
//!
//! In a scene, one side opens a collab and seats the other, and each sends a message. Two machines play
//! each scene once. For each input, the own station's moves are then replayed without the peer.

use std::{collections::VecDeque, sync::LazyLock};

use uuid::Uuid;
use waystation_protocol::{
    ids::{ClaimId, CollabId, InviteId, Nonce, SessionId},
    mail::MessageType,
    mode::ModeName,
    peer::Frame,
    task::TaskId,
    text::Line,
};
use waystation_rules::{
    arguments::{Invitee, NewCollab},
    collab::{SendDirect, SendMessage},
    dispatch, forum, managed,
    request::Denial,
};

use super::{
    side::Side,
    station::{Station, draft},
};

pub const NONCE: Nonce = Nonce([7; 16]);
pub const INVITE: InviteId = InviteId(Uuid::from_u128(1));
/// More moves than any scene has.
pub const ALL_MOVES: u8 = 60;

#[derive(Clone, Copy, PartialEq)]
pub struct Scene {
    pub mode: ModeName,
    pub opener: Side,
}

/// The first byte of an input is an index into this. A change of order changes what the findings test.
pub const SCENES: [Scene; 8] = [
    Scene { mode: ModeName::Managed, opener: Side::Own },
    Scene { mode: ModeName::Managed, opener: Side::Peer },
    Scene { mode: ModeName::Forum, opener: Side::Own },
    Scene { mode: ModeName::Forum, opener: Side::Peer },
    Scene { mode: ModeName::Dispatch, opener: Side::Own },
    Scene { mode: ModeName::Dispatch, opener: Side::Peer },
    Scene { mode: ModeName::Direct, opener: Side::Own },
    Scene { mode: ModeName::Direct, opener: Side::Peer },
];

enum Move {
    Open,
    Send,
    Receive(Box<Frame>),
}

/// An input for a collab. Its first byte chooses the scene, and its second how many of the scene's
/// moves are made, with `A` for none. The lines that follow come from the peer.
pub struct Input<'a> {
    scene: Scene,
    moves: usize,
    pub lines: Vec<&'a [u8]>,
}

impl<'a> Input<'a> {
    pub fn split(input: &'a [u8]) -> Option<Self> {
        let [scene, moves, rest @ ..] = input else { return None };
        Some(Self {
            scene: SCENES[usize::from(*scene) % SCENES.len()],
            moves: usize::from(moves.wrapping_sub(b'A')),
            lines: rest.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()).collect(),
        })
    }

    /// The own station, just before the lines arrive.
    pub fn station(&self) -> Station {
        let mut station = self.scene.station(Side::Own);
        for next in self.scene.moves().iter().take(self.moves) {
            self.scene.make(&mut station, next);
        }
        station
    }
}

impl Scene {
    /// The input in which `line` arrives after this many moves.
    pub fn input(self, moves: u8, line: &[u8]) -> Vec<u8> {
        let mut input = vec![b'0' + self.index() as u8, b'A' + moves, b'\n'];
        input.extend_from_slice(line);
        input
    }

    /// One input for each frame that the peer sends in this scene.
    pub fn recorded_inputs(self) -> Vec<Vec<u8>> {
        let mut inputs = Vec::new();
        for (before, next) in (0..ALL_MOVES).zip(self.moves()) {
            if let Move::Receive(frame) = next {
                inputs.push(self.input(before, &frame.encode()));
            }
        }
        inputs
    }

    fn index(self) -> usize {
        SCENES.iter().position(|scene| *scene == self).expect("every scene is listed")
    }

    fn moves(self) -> &'static [Move] {
        static MOVES: LazyLock<[Vec<Move>; SCENES.len()]> =
            LazyLock::new(|| SCENES.map(Scene::play));
        &MOVES[self.index()]
    }

    /// Plays the scene on both stations, and returns the moves of the own one.
    fn play(self) -> Vec<Move> {
        let mut stations = Side::BOTH.map(|side| self.station(side));
        let mut moves = Vec::new();
        for first in [
            (self.opener, Move::Open),
            (self.opener, Move::Send),
            (self.opener.other(), Move::Send),
        ] {
            let mut waiting = VecDeque::from([first]);
            while let Some((side, next)) = waiting.pop_front() {
                let station = &mut stations[side as usize];
                self.make(station, &next);
                for frame in station.sent.drain(..) {
                    if matches!(frame, Frame::Data(_) | Frame::Hint { .. }) {
                        waiting.push_back((side.other(), Move::Receive(Box::new(frame))));
                    }
                }
                if side == Side::Own {
                    moves.push(next);
                }
                assert!(moves.len() < usize::from(ALL_MOVES), "a {} scene has no end", self.mode);
            }
        }
        let has_mail = stations.iter().all(|station| station.has_mail);
        assert!(has_mail, "mail has not gone both ways in a {} scene", self.mode);
        moves
    }

    fn station(self, side: Side) -> Station {
        let collab = if self.mode == ModeName::Direct {
            let [own, peer] = Side::BOTH.map(|side| side.world().seat(&side.session()));
            CollabId::of_conversation(&own, &peer)
        } else {
            CollabId::derive(self.opener.world().me, NONCE)
        };
        Station::new(side, collab, self.session(side))
    }

    /// The session that takes part for `side`.
    fn session(self, side: Side) -> SessionId {
        match self.mode {
            ModeName::Dispatch if side == self.opener => side.master(),
            ModeName::Dispatch => side.worker(),
            ModeName::Managed | ModeName::Forum | ModeName::Direct => side.session(),
        }
    }

    fn make(self, station: &mut Station, next: &Move) {
        match next {
            Move::Open => self.open(station).expect("the collab opens"),
            Move::Send => self.send(station).expect("the message is sent"),
            Move::Receive(frame) => station.receive(Frame::clone(frame)),
        }
    }

    fn open(self, station: &mut Station) -> Result<(), Denial> {
        let other = self.opener.other();
        let guest = self.session(other);
        let invitee =
            Invitee { invite: INVITE, station: other.world().me, session: Some(guest.code()) };
        let collab = NewCollab {
            nonce: NONCE,
            name: Line::fitted("release"),
            topic: Line::fitted("Ship it."),
            lasting: true,
            invitees: vec![invitee],
        };
        match self.mode {
            ModeName::Managed => station.request(managed::Create(collab)),
            ModeName::Forum => station.request(forum::Create(collab)),
            ModeName::Dispatch => {
                station.request(dispatch::Create {
                    name: collab.name,
                    topic: None,
                    auto_claim: Some(false),
                    check: None,
                    branch: None,
                    budget: None,
                })?;
                station.request(dispatch::ClaimSessions {
                    wanted: vec![(guest.to_string(), ClaimId(INVITE.0))],
                    elsewhere: other.world().candidates().collect(),
                })
            }
            ModeName::Direct => {
                station.request(SendDirect { to: other.author(&guest), draft: draft(1) })
            }
        }
    }

    /// In a group, the master sends the task `T1`, and the worker reports progress on it.
    fn send(self, station: &mut Station) -> Result<(), Denial> {
        let is_opener = station.side == self.opener;
        let mut message = draft(if is_opener { 2 } else { 3 });
        if self.mode == ModeName::Dispatch {
            message.kind = Some(if is_opener { MessageType::Task } else { MessageType::Progress });
            message.work.task_id = Some(TaskId(Line::fitted("T1")));
            message.session = Some(self.session(station.side.other()).to_string());
        }
        station.request(SendMessage(message))
    }
}
