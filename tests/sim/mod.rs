//! The simulator: real cores in one process, on a paused clock, an in-memory disk and an in-memory
//! network. A seed decides the workload and every fault, so it replays a failure.
//!
//! `SIM_SEEDS=3000` runs more seeds. `SIM_SEED=17` runs that one alone, and prints its trace.

mod agent;
mod asks;
mod can_fail;
mod checkers;
mod client;
mod cluster;
mod delivery;
mod direct;
mod disk;
mod dispatch;
mod executor;
mod frames;
mod git;
mod governance;
mod lan;
mod landing;
mod memory;
mod nemesis;
mod processes;
mod releases;
mod rng;
mod scenarios;
mod seeds;
mod station;
mod streams;
mod team;
mod trace;

use std::time::Duration;

use executor::simulate;

/// How long the workload and the faults go on.
const FAULT_PHASE: Duration = Duration::from_secs(45);
/// The time without faults that follows. It outlasts every back-off, retry and short time to live.
const RECOVERY_PHASE: Duration = Duration::from_secs(60);
