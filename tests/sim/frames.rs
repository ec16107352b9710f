//! The frames and datagrams that the simulations send: as release 0.2 sent them, and mutated on their way.

#[path = "../process/support/fixtures.rs"]
mod fixtures;
#[path = "../process/support/mutation.rs"]
mod mutation;

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    panic,
    rc::Rc,
};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};
use waystation_protocol::{
    beacon::Beacon,
    peer::{Frame, Payload},
};

use super::{
    cluster::{Defect, Simulation},
    delivery, governance,
    lan::Tap,
    team,
};

const RECORDED: &str = "peer-frames.jsonl";

/// The simulations that have several stations.
const WITH_FRAMES: &[Simulation] = &[delivery::run, governance::run, team::run];

/// Runs one of `simulations`. They take turns as the seed rises.
fn run_one_of(simulations: &[Simulation], seed: u64) {
    let turn = seed % simulations.len() as u64;
    simulations[turn as usize](seed, Defect::None);
}

#[test]
fn released_frames_are_read_whole() {
    for then in fixtures::lines(RECORDED) {
        let text = then.to_string();
        let now = if then["waystation"].is_number() {
            json!(serde_json::from_str::<Beacon>(&text).unwrap())
        } else {
            let frame = Frame::decode(text.as_bytes()).unwrap_or_else(|_| panic!("{text}"));
            let mut now: Value = serde_json::from_slice(&frame.encode()).unwrap();
            if let Frame::Data(data) = frame {
                now["body"]["payload"] =
                    json!(serde_json::from_str::<Payload>(data.payload.get()).unwrap());
            }
            now
        };
        assert_eq!(fixtures::lacks(&now, &then), None, "{text}");
    }
}

/// The kinds and the keys in a frame, down to `depth`.
fn shape(value: &Value, depth: u8) -> String {
    let Some(fields) = value.as_object() else { return String::new() };
    if depth == 0 {
        return String::new();
    }
    let part = |(key, field): (&String, &Value)| match key.as_str() {
        "kind" => field.to_string(),
        _ => format!("{key}({})", shape(field, depth - 1)),
    };
    fields.iter().map(part).collect()
}

#[test]
#[ignore = "prints a frame of each shape, as the fixture for a release"]
fn record() {
    let shortest = Rc::new(RefCell::new(BTreeMap::<String, String>::new()));
    let seen = shortest.clone();
    let _tap = Tap::install(move |bytes| {
        let frame: Value = serde_json::from_slice(&bytes).unwrap();
        let text = frame.to_string();
        let mut seen = seen.borrow_mut();
        let kept = seen.entry(shape(&frame, 4)).or_insert(text.clone());
        if text.len() < kept.len() {
            *kept = text;
        }
        bytes
    });
    for seed in 0..30 {
        run_one_of(WITH_FRAMES, seed);
    }
    assert!(!shortest.borrow().is_empty(), "the tap has seen nothing");
    for frame in shortest.borrow().values() {
        println!("{frame}");
    }
}

/// Mutates each frame that `is_meant` with the given chance.
///
/// A member that lies breaks the promises, so no violation counts here. Any panic does, in a core
/// or in the harness: a run that the harness cuts short leaves the rest of its frames untried.
fn fuzz(what: &str, simulations: &[Simulation], chance: f64, is_meant: fn(&str) -> bool) {
    let mutated = Rc::new(Cell::new(0));
    let mut failed_seeds = Vec::new();
    for seed in mutation::seeds(simulations.len() as u64) {
        let mut rng = StdRng::seed_from_u64(seed);
        let mutated = mutated.clone();
        let _tap = Tap::install(move |bytes| {
            if !rng.random_bool(chance) || !is_meant(&String::from_utf8_lossy(&bytes)) {
                return bytes;
            }
            mutated.set(mutated.get() + 1);
            mutation::mutate(&bytes, &mut rng).into()
        });
        if panic::catch_unwind(|| run_one_of(simulations, seed)).is_err() {
            failed_seeds.push(format!("FUZZ_SEED={seed}"));
        }
    }
    println!("{} {what}", mutated.get());
    assert!(failed_seeds.is_empty(), "these have panicked: {failed_seeds:?}");
    assert!(mutated.get() > 0, "no {what} were mutated");
}

#[test]
fn fuzz_discovery() {
    fuzz("datagrams", &[delivery::run, team::run], 0.5, |text| text.starts_with("{\"waystation\""));
}

#[test]
fn fuzz_peer_frames() {
    fuzz("peer frames", WITH_FRAMES, 0.05, |text| text.starts_with("{\"kind\""));
}

#[test]
fn fuzz_log_entries() {
    fuzz("frames with log entries", &[governance::run], 0.4, |text| text.contains("parents"));
}
