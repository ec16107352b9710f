//! Messages for the parent of the spawned workers' actors.

use waystation_protocol::ids::SessionId;

pub enum SpawnerMsg {
    /// A group's summary may have changed.
    Review,
    Ended(SessionId, String),
    /// The worktrees that an earlier core left have been cleared up.
    Recovered,
}
