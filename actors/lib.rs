//! The core of waystation: a supervised tree of actors. `docs/architecture.md` is the map.
//!
//! This library is internal. The public interface is the tools, the command line, the config file,
//! the hooks and the peer protocol.

pub mod badge;
mod collab;
pub mod config;
mod directory;
mod discovery;
pub mod disk;
mod dispatch;
mod files;
mod forum;
pub mod gateway;
mod hub;
mod janitor;
mod log;
mod managed;
pub mod memory;
pub mod net;
mod peer;
pub mod protocol;
pub mod runtime;
mod seat;
mod seating;
pub mod sight;
pub mod spawn;
pub mod store;
mod supervisor;
pub mod tools;
mod world;

pub use dispatch::{MASTER_PROMPT, Rules, is_mirror};
pub use files::shelf;
pub use hub::{Env, Machine, Resources, Whereabouts};
pub use janitor::Archive;
pub use seat::render::pushed_ids;
pub use supervisor::{Core, Lifetime};

// The simulator switches on faults that exist only in this library's own test build.
#[cfg(test)]
#[path = "../tests/sim/mod.rs"]
mod sim;
