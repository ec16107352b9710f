//! What a mode's rules must provide. They have no socket, clock or SQL, and no retry or
//! deduplication of their own.

use waystation_protocol::{
    delivery::Receipt,
    error::Failure,
    ids::{SeatId, SessionId, StationId},
    ledger::BoardEntry,
    mail::Letter,
    peer::{Hint, Payload, Refusal},
    query::{PeerQuery, Response},
    time::Timestamp,
};

use crate::{
    arguments::SeatCommand,
    asks::OpenAsk,
    log_index::Tip,
    step::Step,
    summary::Summary,
    task::{AckKey, PendingAck, Task},
    view::CollabView,
    world::World,
};

/// The part of a mode whose types are the same in all modes.
/// A mode has its own types for its stored state, its timers, and the replies to a send and a read.
pub trait Mode: Send + Sync {
    /// A refused command has changed nothing.
    fn command(
        &mut self,
        step: &mut Step,
        session: &SessionId,
        command: SeatCommand,
    ) -> Result<(), Failure>;

    /// Runs before each request.
    fn before_request(&mut self, _world: &World) {}

    /// Runs after each request that was not denied.
    fn after_request(&mut self, _step: &mut Step) {}

    /// Takes a payload from a station, which may be this one. A refused payload has changed
    /// nothing.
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
    fn query(
        &mut self,
        _step: &mut Step,
        _from: StationId,
        _query: &PeerQuery,
    ) -> Option<Response> {
        None
    }

    /// Finds another way for receipts to a station, if the direct one may be cut.
    fn report_through_others(&self, _step: &mut Step, _to: StationId, _receipts: &[Receipt]) {}

    /// The current manager's term, if mail for earlier managers may have to be forwarded to it.
    fn term(&self) -> Option<u32> {
        None
    }

    /// The latest term in which `seat` will certainly take no more mail as the manager.
    fn last_term_over(&self, _seat: &SeatId) -> Option<u32> {
        None
    }

    /// Takes the undelivered letters that were for the managers of earlier terms.
    fn forward(&mut self, _step: &mut Step, _letters: Vec<(Letter, Timestamp)>) {}

    /// A session that was started as a master has made a call, or connected.
    fn heard(&mut self, _step: &mut Step, _session: &SessionId) {}

    /// Reacts to the world as it is now. Called after each load and each change.
    fn observe(&mut self, step: &mut Step);

    /// Whether `station` may know that this collab exists. Nothing is stored for any other station.
    fn knows(&self, station: StationId) -> bool;

    fn summary(&self, me: StationId) -> Summary;

    /// What waits for the person on this station.
    fn asks(&self, world: &World) -> Vec<OpenAsk>;

    /// Adds to `view` what the summary does not say.
    fn fill_view(&self, view: &mut CollabView);
}

/// What is stored of a collab row by row, because it would be too much to write at each change.
#[derive(Default)]
pub struct Rows {
    pub board: Vec<BoardEntry>,
    pub tasks: Vec<Task>,
    pub acks: Vec<(AckKey, PendingAck)>,
    pub log: Tip,
}
