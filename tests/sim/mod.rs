//! The simulator: real cores in one process, on a paused clock, an in-memory disk and an in-memory
//! network. A seed decides the workload and every fault, so it replays a failure.
//!
//! `SIM_SEEDS=3000` runs more seeds, and `SIM_SEED=17` that one alone with its story.

mod checkers;
mod client;
mod dice;
mod disk;
mod dispatch;
mod frames;
mod governance;
mod lan;
mod nemesis;
mod scenarios;
mod station;
mod team;
mod workload;

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use checkers::{Check, Violation};
use dice::Dice;
use lan::Lan;
use serde_json::json;
use station::Station;
use tokio::time::sleep;
use workload::{Actor, Diary};

use crate::runtime::faults::Faults;

/// How long the workload and the faults go on.
const STORM: Duration = Duration::from_secs(45);
/// Long enough for every back-off, retry and short time to live.
const CALM: Duration = Duration::from_secs(60);

/// Lines of a story that show how far its seed has got.
const TALLIED: [[&str; 2]; 4] = [
    ["ws_handover", "managerTerm"],
    ["ws_take_over", "managerTerm"],
    ["collab-frozen", "manager-offline"],
    ["ws_decide", "\"ok\":true"],
];

/// Runs `story` on a paused clock, which jumps ahead whenever everything waits.
fn simulate<T>(story: impl Future<Output = T>) -> T {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().start_paused(true).build().unwrap().block_on(story)
}

struct Run {
    story: Vec<String>,
    sends: usize,
    violations: Vec<Violation>,
}

/// `sabotage` breaks each core as it starts.
fn run(seed: u64, sabotage: fn(&Faults)) -> Run {
    simulate(async {
        let dice = Dice::new(seed);
        let diary = Diary::default();
        let lan = Lan::new(dice.fork());
        let config = json!({
            "sessionSeatGraceMs": "8s",
            "sessionSeatTimeoutMs": "15s",
            "messageTtlMs": if dice.chance(0.3) { "12s" } else { "7d" },
            "queueMaxPerCollab": if dice.chance(0.2) { 4 } else { 10_000 },
            "maxReplyChain": 0,
        });
        let mut stations = Vec::new();
        let mut actors = Vec::new();
        for number in 0..dice.between(2, 4) {
            let station = Station::new(&lan, &format!("s{number}"), config.clone(), dice.fork());
            station.sabotage(sabotage);
            station.start().await;
            for letter in ["a", "b"].iter().take(dice.between(1, 2) as usize) {
                actors
                    .push(Actor::new(station.session(&format!("s{number}{letter}")), dice.fork()));
            }
            stations.push(station);
        }

        let work =
            actors.iter().enumerate().map(|(at, actor)| actor.work(at < 2, &actors, &diary, STORM));
        let faults = nemesis::rage(&lan, &stations, &actors, dice.fork(), &diary, STORM);
        let work = futures_util::future::join_all(work);
        futures_util::future::join(work, faults).await;
        sleep(CALM).await;
        let violations = checkers::check(&stations, &actors, &diary).await;
        Run { story: diary.story(), sends: diary.sends().len(), violations }
    })
}

fn number(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|value| value.parse().unwrap())
}

fn holds_on_every_seed(by_default: u64, run: fn(u64) -> Run) {
    if let Some(seed) = number("SIM_SEED") {
        let Run { story, violations, .. } = run(seed);
        println!("{}", story.join("\n"));
        return assert!(violations.is_empty(), "{violations:#?}");
    }
    let seeds = number("SIM_SEEDS").unwrap_or(by_default);
    let next = AtomicU64::new(0);
    let sends = AtomicU64::new(0);
    let tallies = TALLIED.map(|_| AtomicU64::new(0));
    let work = || {
        let mine =
            std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|seed| *seed < seeds);
        let failure = |seed| {
            let Ok(run) = std::panic::catch_unwind(|| run(seed)) else {
                return Some(format!("SIM_SEED={seed}: panicked"));
            };
            sends.fetch_add(run.sends as u64, Relaxed);
            for (words, count) in TALLIED.iter().zip(&tallies) {
                count.fetch_add(
                    run.story
                        .iter()
                        .any(|line| words.iter().all(|word| line.contains(word)))
                        .into(),
                    Relaxed,
                );
            }
            run.violations
                .first()
                .map(|violation| format!("SIM_SEED={seed}: {:.600}", format!("{violation:?}")))
        };
        mine.filter_map(failure).collect::<Vec<_>>()
    };
    let failures: Vec<_> = std::thread::scope(|scope| {
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        let threads: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    let sends = sends.into_inner();
    let [offered, taken, frozen, forked] = tallies.map(AtomicU64::into_inner);
    println!(
        "{seeds} seeds, {sends} sends; seeds with a handover {offered}, a takeover {taken}, a freeze {frozen}, a fork {forked}"
    );
    assert!(sends > 20 * seeds, "the workload has stalled");
}

#[test]
fn the_delivery_promise_holds_under_faults() {
    holds_on_every_seed(100, |seed| run(seed, |_| {}));
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..3 {
        assert_eq!(run(seed, |_| {}).story, run(seed, |_| {}).story, "seed {seed}");
    }
}

fn is_caught(sabotage: fn(&Faults), by: Check) -> bool {
    (0..100).any(|seed| run(seed, sabotage).violations.iter().any(|found| found.check == by))
}

#[test]
fn acking_before_the_commit_is_caught() {
    assert!(is_caught(|faults| faults.ack_before_commit.store(true, Relaxed), Check::NothingLost));
}

#[test]
fn turning_deduplication_off_is_caught() {
    assert!(is_caught(|faults| faults.no_deduplication.store(true, Relaxed), Check::AtMostOnce));
}
