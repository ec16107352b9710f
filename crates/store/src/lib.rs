//! All SQL of `station.db`. It stores what the rules have decided, and reports what it has committed.

pub mod actions;
pub mod apply;
pub mod archive;
pub mod asks;
pub mod batch;
pub mod calls;
pub mod collabs;
pub mod committed;
pub mod deferred;
pub mod deliveries;
pub mod ended;
pub mod erasures;
pub mod inbox;
pub mod log;
pub mod messages;
pub mod outbox;
pub mod pairing;
pub mod reader;
mod removal;
pub mod retention;
pub mod role_mail;
pub mod schema;
pub mod scratch;
pub mod sessions;
pub mod stations;
pub mod tasks;
pub mod tx;

#[cfg(test)]
mod tests;
