//! Messages for the supervisor, at the top of the core's tree.

use waystation_protocol::admin::CoreHealth;

use crate::runtime::Reply;

pub enum SupervisorMsg {
    /// How many sessions are connected now.
    Clients(usize),
    /// Something that kept the core running may have ended.
    Reconsider,
    /// The person is looking at asks, which only a running core can list and answer.
    Watched,
    Health(Reply<CoreHealth>),
    /// How many spawned workers are running now.
    Workers(usize),
    Stop,
}
