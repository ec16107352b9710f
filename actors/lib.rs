//! The core of waystation: a supervised tree of actors. `docs/architecture.md` is the map.
//!
//! This library is internal. The public interface is the tools, the command line, the config file,
//! the hooks and the peer protocol.

mod asks;
mod collab;
mod directory;
mod discovery;
pub mod files;
pub mod gateway;
pub mod hub;
mod janitor;
pub mod machine;
pub mod memory;
pub mod messages;
pub mod mirror;
pub mod net;
mod peer;
pub mod runtime;
mod session;
pub mod spawn;
mod status_files;
pub mod store;
mod supervisor;
pub mod tools;
pub mod worker_rules;

// The simulator switches on faults that exist only in this library's own test build.
#[cfg(test)]
#[path = "../tests/sim/mod.rs"]
mod sim;

pub use machine::{Env, Locations, Resources};
pub use mirror::is_mirror;
pub use session::render::pushed_ids;
pub use supervisor::{Core, Lifetime};
