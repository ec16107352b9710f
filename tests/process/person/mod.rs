//! What waits for the person, and what they do with no seat.

mod collabs;
mod permissions;
mod questions;
mod steering;

use std::process::Child;

use serde_json::{Value, json};

use crate::support::{Station, pairing_code};

/// A station that is paired with `home`, and has these grants there.
pub fn laptop_of(home: &Station, grants: &[&str]) -> Station {
    let laptop = Station::new("laptop", json!({}));
    laptop.cli(&["pair", &pairing_code(home, grants)]);
    laptop
}

/// What a permission hook has printed by the time it ends. Null if it leaves the decision to its client.
pub fn decision(hook: Child) -> Value {
    let done = hook.wait_with_output().unwrap();
    assert!(done.status.success(), "{done:?}");
    let mut printed: Value = serde_json::from_slice(&done.stdout).unwrap_or_default();
    printed["hookSpecificOutput"]["decision"].take()
}

/// What a command says as it fails with 1.
#[track_caller]
fn refusal(station: &Station, arguments: &[&str]) -> String {
    let (code, told) = station.operate(arguments);
    assert_eq!(code, 1, "{arguments:?}: {told}");
    told
}
