//! Working memory: records that outlast a session's context, and the SQL of `memory.db`.

pub mod block;
pub mod context;
pub mod copy;
pub mod db;
pub mod erase;
pub mod hooks;
pub mod ids;
pub mod language;
pub mod meaning;
pub mod merge;
pub mod project;
pub mod prompts;
pub mod ranking;
pub mod recall;
pub mod secrets;
pub mod status;
pub mod sync;
pub mod transfer;
mod unrecorded;
pub mod write;

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        // The default generator is slow in a debug build.
        rng_algorithm: proptest::test_runner::RngAlgorithm::XorShift,
        failure_persistence: None,
        ..Default::default()
    }
}
