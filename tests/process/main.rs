//! The built binary, over real MCP, IPC and links on loopback.
//!
//! The tests in `real` need root and other programs. `cargo test -- --ignored` runs them.

mod abuse;
mod bounds;
mod callers;
mod catalogue;
mod cli;
mod consent;
mod copies;
mod core;
mod delivery;
mod dialects;
mod direct;
mod dispatch;
mod governance;
mod hooks;
mod intruders;
mod joining;
#[cfg(unix)]
mod landing;
mod memory;
mod newest_mcp;
mod operate;
mod person;
#[cfg(target_os = "linux")]
mod real;
mod released;
mod search;
mod sessions;
#[cfg(unix)]
mod store;
mod support;
mod team;
mod watching;
