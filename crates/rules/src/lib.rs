//! The rules of collabs: who may do what, and what follows from it.
//!
//! Nothing here has a socket, a clock, a file or SQL. A rule gets a snapshot of the world, and asks
//! for effects, which the collab's actor commits. `docs/architecture.md` has the map.

pub mod arguments;
pub mod asks;
pub mod collab;
pub mod direct;
pub mod dispatch;
pub mod forum;
mod log;
pub mod log_index;
pub mod machine;
pub mod managed;
mod membership;
pub mod mode;
pub mod notices;
pub mod outline;
pub mod request;
pub mod step;
pub mod stream;
pub mod summary;
pub mod task;
pub mod timing;
pub mod view;
pub mod world;
pub mod write;
