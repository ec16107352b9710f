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

use super::{governance, lan::TAP, team};

const RECORDED: &str = "peer-frames.jsonl";

fn simulate(seed: u64) {
    match seed % 3 {
        0 => super::run(seed, |_| {}),
        1 => governance::run(seed, |_| {}, ""),
        _ => team::run(seed, ""),
    };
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
    let part = |(key, field): (&String, &Value)| {
        if key == "kind" {
            field.to_string()
        } else {
            format!("{key}({})", shape(field, depth - 1))
        }
    };
    value.as_object().filter(|_| depth > 0).into_iter().flatten().map(part).collect()
}

#[test]
#[ignore = "prints a frame of each shape, as the fixture for a release"]
fn record() {
    let shortest = Rc::new(RefCell::new(BTreeMap::<String, String>::new()));
    let seen = shortest.clone();
    TAP.set(Box::new(move |bytes| {
        let frame: Value = serde_json::from_slice(&bytes).unwrap();
        let text = frame.to_string();
        let mut seen = seen.borrow_mut();
        let kept = seen.entry(shape(&frame, 4)).or_insert(text.clone());
        *kept = std::cmp::min_by_key(kept.clone(), text, String::len);
        bytes
    }));
    (0..30).for_each(simulate);
    assert!(!shortest.borrow().is_empty(), "the tap has seen nothing");
    shortest.borrow().values().for_each(|frame| println!("{frame}"));
}

/// A member that lies breaks the promises, so no checker counts here: only that no core panics.
fn fuzz(what: &str, chance: f64, is_meant: fn(&str) -> bool) {
    thread_local!(static PANICS: RefCell<Option<Vec<String>>> = const { RefCell::new(None) });
    static LISTEN: std::sync::Once = std::sync::Once::new();

    LISTEN.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            let is_the_tests = panic
                .location()
                .is_some_and(|at| at.file().contains("tests") || at.file().ends_with("faults.rs"));
            PANICS.with_borrow_mut(|panics| match panics {
                Some(panics) => panics.extend((!is_the_tests).then(|| panic.to_string())),
                None => usual(panic),
            });
        }));
    });
    let count = Rc::new(Cell::new(0));
    let mut found = BTreeMap::new();
    for seed in mutation::seeds(3) {
        let mut rng = StdRng::seed_from_u64(seed);
        let count = count.clone();
        TAP.set(Box::new(move |bytes| {
            let is_hit = rng.random_bool(chance) && is_meant(&String::from_utf8_lossy(&bytes));
            count.set(count.get() + usize::from(is_hit));
            if is_hit { mutation::mutate(&bytes, &mut rng).into() } else { bytes }
        }));
        PANICS.set(Some(Vec::new()));
        let _ = panic::catch_unwind(|| simulate(seed));
        found.extend(
            PANICS.take().into_iter().flatten().map(|panic| (panic, format!("FUZZ_SEED={seed}"))),
        );
    }
    println!("{} {what}", count.get());
    assert!(found.is_empty() && count.get() > 0, "{found:#?}");
}

#[test]
fn fuzz_discovery() {
    fuzz("datagrams", 0.5, |text| text.starts_with("{\"waystation\""));
}

#[test]
fn fuzz_peer_frames() {
    fuzz("peer frames", 0.05, |text| text.starts_with("{\"kind\""));
}

#[test]
fn fuzz_log_entries() {
    fuzz("frames with log entries", 0.4, |text| text.contains("parents"));
}
