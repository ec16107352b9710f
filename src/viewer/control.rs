//! What a form asks to have done. The page holds it as JSON, and the form adds what the person types.

use serde::{Deserialize, Serialize};
use waystation_protocol::{
    ask::{AnswerKind, AnswerOption},
    ids::{AskId, CollabId, SeatId, SessionCode, StationId},
    memory::{Kind, RecordId},
    task::TaskId,
    time::Timestamp,
};

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Control {
    StartCore,
    Answer(StationId, AskId, AnswerKind),
    Choose(StationId, AskId, AnswerOption),
    Write(StationId, SessionCode),
    Post(StationId, CollabId),
    Task(StationId, CollabId, TaskId, TaskVerb),
    Release(StationId, CollabId, SeatId),
    DismissFailures(CollabId, SeatId),
    /// The number is that of the workspace's place in the store.
    Memory(i64, MemoryControl),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TaskVerb {
    /// The task as it was at that time.
    Accept(Timestamp),
    Retry,
    Cancel,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MemoryControl {
    Add(Kind),
    Confirm(RecordId),
    Retract(RecordId),
    Erase(RecordId),
}
