//! What was recorded of release 0.2. The simulator reads it too.

use std::path::{Path, PathBuf};

use serde_json::Value;

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/process/released/0.2").join(name)
}

pub fn lines(name: &str) -> Vec<Value> {
    let text = std::fs::read_to_string(fixture(name)).unwrap();
    assert!(!text.is_empty(), "{name}");
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The first part of `then` that `now` does not have. It may have more fields, and longer lists.
pub fn lacks(now: &Value, then: &Value) -> Option<String> {
    match then {
        Value::Object(fields) => fields
            .iter()
            .find_map(|(key, field)| Some(format!(".{key}{}", lacks(&now[key], field)?))),
        Value::Array(all) => all
            .iter()
            .enumerate()
            .find_map(|(at, item)| Some(format!("[{at}]{}", lacks(&now[at], item)?))),
        _ => (now != then).then(|| format!(" was {then}, and is {now}")),
    }
}
