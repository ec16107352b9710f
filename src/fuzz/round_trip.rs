//! Checks that what this program writes, it can read again.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use waystation_protocol::to_json;

/// Parses `input`, and checks that the value survives being written and read again.
pub fn read<T: Serialize + DeserializeOwned>(input: &[u8]) -> Option<T> {
    read_with(input, |bytes| serde_json::from_slice(bytes).ok())
}

/// As [`read`], for a type that has a parser of its own.
pub fn read_with<T: Serialize>(input: &[u8], parse: fn(&[u8]) -> Option<T>) -> Option<T> {
    let value = parse(input)?;
    // serde_json may read a float with another last digit, and writes one that overflows as null.
    if serde_json::from_slice::<Value>(input).is_ok_and(|given| !has_float(&given)) {
        let written = to_json(&value);
        let again = parse(written.as_bytes()).map(|again| to_json(&again));
        assert_eq!(again, Some(written), "it changes when it is written and read");
    }
    Some(value)
}

#[track_caller]
pub fn assert_readable<T: Serialize + DeserializeOwned>(value: &T) {
    let written = to_json(value);
    if let Err(error) = serde_json::from_str::<T>(&written) {
        panic!("{written} cannot be read: {error}");
    }
}

fn has_float(value: &Value) -> bool {
    match value {
        Value::Number(number) => number.is_f64(),
        Value::Array(items) => items.iter().any(has_float),
        Value::Object(fields) => fields.values().any(has_float),
        _ => false,
    }
}
