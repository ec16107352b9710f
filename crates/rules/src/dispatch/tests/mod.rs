//! Transcripts: the rules of a group, with no actor, clock or store.

mod harness;
mod paths;
mod review;
mod roster;
mod targets;
mod tasks;
mod timers;

use std::time::Duration;

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);
