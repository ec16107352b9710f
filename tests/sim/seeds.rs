//! Runs a simulation on many seeds, on all processors.

use std::{
    panic,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    thread,
};

use super::cluster::{Defect, Run, Simulation};

/// Fewer sends than this in the average run mean that the checkers had little to check.
const MIN_SENDS_PER_SEED: usize = 20;

/// Rare events, each with the words of a line that shows it in a trace.
const RARE_EVENTS: [(&str, [&str; 2]); 4] = [
    ("a handover", ["ws_handover", "managerTerm"]),
    ("a takeover", ["ws_take_over", "managerTerm"]),
    ("a freeze", ["collab-frozen", "manager-offline"]),
    ("a fork", ["ws_decide", "\"ok\":true"]),
];

/// What is kept of a run.
#[derive(Default)]
struct Outcome {
    failure: Option<String>,
    sends: usize,
    rare_events: Vec<&'static str>,
}

pub fn assert_no_violation(default_seeds: u64, simulation: Simulation) {
    if let Some(seed) = number_from_env("SIM_SEED") {
        let Run { lines, violations, .. } = simulation(seed, Defect::None);
        println!("{}", lines.join("\n"));
        assert!(violations.is_empty(), "{violations:#?}");
        return;
    }
    let seeds = number_from_env("SIM_SEEDS").unwrap_or(default_seeds);
    let outcomes = run_all(seeds, simulation);
    let failures: Vec<_> = outcomes.iter().filter_map(|run| run.failure.as_deref()).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));

    let sends: usize = outcomes.iter().map(|run| run.sends).sum();
    println!("{seeds} seeds, {sends} sends");
    for (event, _) in RARE_EVENTS {
        let count = outcomes.iter().filter(|run| run.rare_events.contains(&event)).count();
        if count > 0 {
            println!("seeds with {event}: {count}");
        }
    }
    assert!(sends > MIN_SENDS_PER_SEED * outcomes.len(), "the workload has stalled");
}

fn number_from_env(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|value| value.parse().unwrap())
}

fn run_all(seeds: u64, simulation: Simulation) -> Vec<Outcome> {
    let next_seed = AtomicU64::new(0);
    let work = || {
        let mut outcomes = Vec::new();
        loop {
            let seed = next_seed.fetch_add(1, Relaxed);
            if seed >= seeds {
                return outcomes;
            }
            outcomes.push(run_one(seed, simulation));
        }
    };
    thread::scope(|scope| {
        let processors = thread::available_parallelism().map_or(1, usize::from);
        let threads: Vec<_> = (0..processors).map(|_| scope.spawn(work)).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    })
}

fn run_one(seed: u64, simulation: Simulation) -> Outcome {
    let Ok(run) = panic::catch_unwind(|| simulation(seed, Defect::None)) else {
        let failure = Some(format!("SIM_SEED={seed}: panicked"));
        return Outcome { failure, ..Outcome::default() };
    };
    let mut outcome = Outcome { sends: run.sends, ..Outcome::default() };
    if let Some(violation) = run.violations.first() {
        let details = &violation.details;
        outcome.failure = Some(format!("SIM_SEED={seed}: {:?}: {details:.600}", violation.check));
    }
    for (event, words) in RARE_EVENTS {
        if run.lines.iter().any(|line| words.iter().all(|word| line.contains(word))) {
            outcome.rare_events.push(event);
        }
    }
    outcome
}
