//! Messages for the parent of the spawned workers' actors.

use waystation_protocol::ids::{CollabId, SessionId};
use waystation_rules::summary::Landing;

pub enum SpawnerMsg {
    /// A group's summary may have changed.
    Review,
    Ended(SessionId, String),
    /// The worktrees that an earlier core left have been cleared up.
    Recovered,
    /// The group has stored the outcome of this landing.
    Landed(CollabId, Box<Landing>),
}
