//! What the person can have a station do with no seat, and what it answers.

use serde::{Deserialize, Serialize};

use crate::{
    ask::{Answer, NamedCollab},
    ids::{AskId, CallId, CollabId, SeatId, SessionCode},
    mail::Author,
    person::{Action, Interface, UserText},
    session::Presence,
    spending::{TroubleKind, Usd},
    task::TaskId,
    task_status::TaskStatus,
    task_view::TaskView,
    text::Name,
    time::Timestamp,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OrderCall {
    /// A link may repeat an order. The id makes it take effect once.
    pub id: CallId,
    pub interface: Interface,
    pub order: Order,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Order {
    Answer(AskId, Answer),
    Write(SessionCode, UserText),
    /// Writes into a collab, through a seat of that station.
    Post(CollabId, UserText),
    Steer(CollabId, Steering),
    /// Stops listing the mail for this seat that has failed so far.
    DismissFailures(CollabId, SeatId),
    /// Asks for the dispatch groups that the station leads.
    Groups,
    Group(CollabId),
    Task(CollabId, TaskId),
    /// Asks for the end of the log of the spawned worker with this name or code.
    Log(Name),
}

/// What the person can do in a dispatch group, in its master's place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Steering {
    Cancel(TaskId),
    /// Sends the task again, with what must change.
    Retry(TaskId, Option<UserText>),
    /// With a time, only if the task has not changed since. The person has then seen what they accept.
    Accept(TaskId, Option<Timestamp>),
    Release(SeatId),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OrderReply {
    Done(Action),
    Groups(Vec<NamedCollab>),
    Group(GroupRows),
    Task(Box<TaskView>),
    Log(WorkerLog),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GroupRows {
    /// Open ones from the oldest, then finished ones from the newest.
    pub tasks: Vec<TaskRow>,
    /// How many of the last tasks had no room.
    pub more: usize,
    pub workers: Vec<WorkerRow>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskRow {
    pub task_id: TaskId,
    pub status: TaskStatus,
    pub workers: Vec<Name>,
    /// The start of its text.
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkerRow {
    #[serde(flatten)]
    pub who: Author,
    pub presence: Presence,
    pub spawned: bool,
    pub trouble: Option<TroubleKind>,
    pub tasks: Vec<TaskId>,
    pub cost_usd: Usd,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorkerLog {
    pub path: String,
    /// Its end, with the client's events put into words.
    pub text: String,
}
