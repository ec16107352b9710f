//! What a mode's rules must provide. They have no socket, clock or SQL, and no retry or
//! deduplication of their own.

use serde::{Deserialize, Serialize};

use super::{Caller, Command, Denial, Outcome, Step, Summary};
use crate::{
    dispatch::{self, AckKey, Group, PendingAck, Task},
    forum::{self, Forum},
    log::Tip,
    managed::{self, Managed},
    protocol::{
        delivery::Receipt,
        ids::{SeatId, SessionId, StationId},
        ledger::BoardEntry,
        mail::Letter,
        peer::{Hint, Payload, Refusal},
        query::{Query, Response},
        time::Timestamp,
    },
    runtime::Due,
    sight::Portrait,
    world::World,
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
    fn missed(&mut self, _step: &mut Step, _from: StationId, _count: u32) {}

    /// Takes a hint from any station, even one that it does not know.
    fn hint(&mut self, _step: &mut Step, _from: StationId, _hint: Hint) -> Result<(), Refusal> {
        Err(Refusal::NotEntitled)
    }

    /// Answers any station, which may be this one. None if the query is not about this collab.
    fn query(&mut self, _step: &mut Step, _from: StationId, _query: &Query) -> Option<Response> {
        None
    }

    /// Finds another way for receipts to a station, if the direct one may be cut.
    fn report_through_others(&self, _step: &mut Step, _to: StationId, _receipts: &[Receipt]) {}

    /// The term whose manager is to have the mail that follows the role.
    fn term(&self) -> Option<u32> {
        None
    }

    /// The last term for which `seat` takes no more mail as the manager.
    fn last_term_over(&self, _seat: &SeatId) -> Option<u32> {
        None
    }

    /// Takes the undelivered letters that were for the managers of earlier terms.
    fn forward(&mut self, _step: &mut Step, _letters: Vec<(Letter, Timestamp)>) {}

    /// A session that was started as a master has made a call, or connected.
    fn heard(&mut self, _step: &mut Step, _session: &SessionId) {}

    /// Reacts to the world as it is now. Called after each load and each change.
    fn observe(&mut self, step: &mut Step);

    /// All that it waits for. A timer that stays in this list keeps running.
    fn timers(&self, world: &World) -> Vec<(ModeTimer, Due)>;

    fn timer(&mut self, step: &mut Step, timer: ModeTimer);

    /// Whether `station` may know that this collab exists. Nothing is stored for any other.
    fn knows(&self, station: StationId) -> bool;

    fn summary(&self, me: StationId) -> Summary;

    /// Adds what its summary does not say.
    fn portray(&self, portrait: &mut Portrait);

    fn saved(&self) -> Saved;
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
    strum::Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum ModeName {
    #[default]
    Managed,
    Forum,
    Dispatch,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ModeTimer {
    Managed(managed::Timer),
    Forum(forum::Timer),
    Dispatch(dispatch::Timer),
}

/// A collab's stored state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Saved {
    Managed(Box<managed::State>),
    Forum(Box<forum::State>),
    Dispatch(Box<dispatch::State>),
}

/// What is stored of a collab row by row, because it would be too much to write at each change.
#[derive(Default)]
pub struct Rows {
    pub board: Vec<BoardEntry>,
    pub tasks: Vec<Task>,
    pub acks: Vec<(AckKey, PendingAck)>,
    pub log: Tip,
}

impl Saved {
    pub fn revive(self, rows: Rows) -> Box<dyn Mode> {
        match self {
            Self::Managed(state) => Box::new(Managed::revive(*state, rows)),
            Self::Forum(state) => Box::new(Forum::revive(*state, rows.log)),
            Self::Dispatch(state) => Box::new(Group::revive(*state, rows)),
        }
    }

    /// The session whose mail waits for a successor if it closes.
    pub fn role_holder(&self, me: StationId) -> Option<&SessionId> {
        match self {
            Self::Managed(state) => state.role_holder(me),
            Self::Forum(_) => None,
            Self::Dispatch(state) => state.role_holder(me),
        }
    }

    /// Whether a seat's mail waits for it if its session closes.
    pub fn is_lasting(&self) -> bool {
        match self {
            Self::Managed(state) => state.is_lasting(),
            Self::Forum(state) => state.is_lasting(),
            Self::Dispatch(_) => false,
        }
    }
}
