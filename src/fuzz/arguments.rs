//! The arguments of each tool, normalised and parsed. No tool is run.

use actors::tools::CATALOGUE;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::seeds::from_files;

/// A refusal goes into a model's context, so it must not repeat a long argument.
const MAX_MESSAGE_CHARS: usize = 400;

#[derive(Deserialize)]
struct Call {
    tool: String,
    arguments: Map<String, Value>,
}

pub fn seeds() -> Vec<Vec<u8>> {
    let file = include_str!("../../fuzz/seeds/arguments.jsonl");
    for listing in &CATALOGUE {
        let name = listing.name;
        assert!(file.contains(&format!("\"{name}\"")), "arguments.jsonl has no call of {name}");
    }
    from_files(&[file])
}

/// Accepts a call whose arguments its tool would be run with.
pub fn run(input: &[u8]) -> bool {
    let Ok(Call { tool, arguments }) = serde_json::from_slice::<Call>(input) else { return false };
    let Some(listing) = CATALOGUE.iter().find(|listing| listing.name == tool) else { return false };

    let normalised = listing.normalise(arguments.clone());
    assert!(normalised.keys().all(|name| arguments.contains_key(name)), "an argument is added");
    let Err(failure) = (listing.check)(normalised) else { return true };

    assert!(failure.message.chars().count() <= MAX_MESSAGE_CHARS, "{failure}");
    assert!((listing.check)(arguments).is_err(), "normalising spoils a valid call: {failure}");
    false
}
