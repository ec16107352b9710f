//! What a mode's rules must provide. They have no socket, clock or SQL, and no retry or
//! deduplication of their own.

use serde::{Deserialize, Serialize};

use super::{Caller, Command, Denial, Outcome, Step, Summary};
use crate::{
    directory::World,
    dispatch::{self, AckKey, Group, PendingAck, Task},
    managed::{self, Managed},
    protocol::{
        ids::{SeatId, SessionId, StationId},
        ledger::BoardEntry,
        peer::{Payload, Refusal},
        session::Presence,
    },
    runtime::Due,
};

pub trait Mode: Send + Sync {
    /// A denied command has changed nothing.
    fn command(
        &mut self,
        step: &mut Step,
        caller: &Caller,
        command: Command,
    ) -> Result<Outcome, Denial>;

    /// Takes a payload from a station, which may be this one. A refused one has changed nothing.
    fn receive(
        &mut self,
        step: &mut Step,
        from: StationId,
        payload: Payload,
    ) -> Result<(), Refusal>;

    /// A payload for `to` was refused or has expired.
    fn bounced(&mut self, step: &mut Step, to: StationId, payload: Payload, refusal: Refusal);

    /// Up to `count` payloads from `from` will never come.
    fn missed(&mut self, step: &mut Step, from: StationId, count: u32);

    fn hear_presence(&mut self, from: StationId, seats: Vec<(SeatId, Presence)>);

    /// A session that was started as a master has made a call, or connected.
    fn heard(&mut self, _step: &mut Step, _session: &SessionId) {}

    /// Reacts to the world as it is now. Called after each load and each change.
    fn observe(&mut self, step: &mut Step);

    /// All that it waits for. A timer that stays in this list keeps running.
    fn timers(&self, world: &World) -> Vec<(ModeTimer, Due)>;

    fn timer(&mut self, step: &mut Step, timer: ModeTimer);

    /// Whether `station` may know that this collab exists. Nothing is stored for any other.
    fn knows(&self, station: StationId) -> bool;

    fn summary(&self) -> Summary;

    fn saved(&self) -> Saved;
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum ModeName {
    #[default]
    Managed,
    Dispatch,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ModeTimer {
    Managed(managed::Timer),
    Dispatch(dispatch::Timer),
}

/// A collab's stored state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Saved {
    Managed(Box<managed::State>),
    Dispatch(Box<dispatch::State>),
}

/// What is stored of a collab row by row, because it would be too much to write at each change.
#[derive(Default)]
pub struct Rows {
    pub board: Vec<BoardEntry>,
    pub tasks: Vec<Task>,
    pub acks: Vec<(AckKey, PendingAck)>,
}

impl Saved {
    pub fn revive(self, rows: Rows) -> Box<dyn Mode> {
        match self {
            Self::Managed(state) => Box::new(Managed::revive(*state, rows.board)),
            Self::Dispatch(state) => Box::new(Group::revive(*state, rows)),
        }
    }

    /// The session whose mail waits for a successor if it closes.
    pub fn role_holder(&self) -> Option<&SessionId> {
        match self {
            Self::Managed(_) => None,
            Self::Dispatch(state) => state.role_holder(),
        }
    }
}
