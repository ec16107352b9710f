//! Turns valid JSON into input that is nearly valid. The simulator uses it too.

use std::time::{Duration, Instant};

use rand::{RngExt, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Map, Value, json};

/// The seeds for one target. By default they are the first `few`.
///
/// `FUZZ_SECS` gives fresh ones for that long, and `FUZZ_SEED` replays one.
pub fn seeds(few: u64) -> Box<dyn Iterator<Item = u64>> {
    let number = |name| std::env::var(name).ok().map(|value| value.parse::<u64>().unwrap());
    if let Some(seed) = number("FUZZ_SEED") {
        return Box::new(seed..=seed);
    }
    let Some(seconds) = number("FUZZ_SECS") else { return Box::new(0..few) };
    let deadline = Instant::now() + Duration::from_secs(seconds);
    let first = u64::from(rand::random::<u32>());
    Box::new((first..).take_while(move |_| Instant::now() < deadline))
}

/// Mostly changes one or two values, and leaves valid JSON.
pub fn mutate(bytes: &[u8], rng: &mut StdRng) -> Vec<u8> {
    match serde_json::from_slice(bytes) {
        Ok(mut value) if rng.random_bool(0.9) => {
            for _ in 0..rng.random_range(1..3) {
                change(&mut value, rng);
            }
            value.to_string().into()
        }
        _ => corrupt(bytes, rng),
    }
}

/// Replaces one byte, and sometimes cuts off all that follows it.
fn corrupt(bytes: &[u8], rng: &mut StdRng) -> Vec<u8> {
    let at = rng.random_range(0..=bytes.len());
    let end = if rng.random_bool(0.3) { bytes.len() } else { bytes.len().min(at + 1) };
    let mut bytes = bytes.to_vec();
    bytes.splice(at..end, [rng.random::<u8>()]);
    bytes
}

/// Changes one place, mostly a deep one, and mostly to a value of the same type.
fn change(value: &mut Value, rng: &mut StdRng) {
    let keeps_shape = rng.random_bool(0.92);
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            let key = pick_key(fields, rng);
            if keeps_shape {
                change(&mut fields[&key], rng);
            } else {
                fields.remove(&key);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            let at = rng.random_range(0..items.len());
            match rng.random_range(0..8) {
                0 => items.clear(),
                1 => {
                    let copies = *[1, 40, 300].choose(rng).unwrap();
                    items.extend(vec![items[at].clone(); copies]);
                }
                _ => change(&mut items[at], rng),
            }
        }
        // What is signed travels as text.
        Value::String(text) if text.starts_with('{') => {
            *text = String::from_utf8_lossy(&mutate(text.as_bytes(), rng)).into();
        }
        Value::String(text) if keeps_shape => *text = odd_text(text, rng),
        Value::Number(number) if keeps_shape => {
            *value = edge_number(number.as_u64().unwrap_or(0), rng).into();
        }
        Value::Bool(flag) if keeps_shape => *flag = !*flag,
        _ => {
            let any_type = json!([null, -1, 1e300, "x", [], {}, true]);
            *value = any_type.as_array().unwrap().choose(rng).unwrap().clone();
        }
    }
}

/// A larger field has more places to change, so it is picked more often.
fn pick_key(fields: &Map<String, Value>, rng: &mut StdRng) -> String {
    let keys: Vec<_> = fields.keys().collect();
    let weight = |key: &&String| fields[*key].to_string().len().isqrt() + 1;
    keys.choose_weighted(rng, weight).unwrap().to_string()
}

fn odd_text(text: &str, rng: &mut StdRng) -> String {
    const ODD: [&str; 12] = [
        "",
        " ",
        "\0",
        "\n",
        "\u{202e}",
        "é\u{301}字",
        "../..",
        "'\"%_*(",
        "</waystation-message>",
        "any",
        "0000-01-01T00:00:00Z",
        "9999-12-30T00:00:00Z",
    ];

    let odd = *ODD.choose(rng).unwrap();
    match rng.random_range(0..5) {
        0 => format!("{text}{odd}"),
        1 => odd.repeat(*[65, 3_000].choose(rng).unwrap()),
        2 => text.replacen(|c: char| c.is_ascii_digit(), "7", 1),
        _ => odd.into(),
    }
}

/// A neighbour of `number`, or the limit of an integer type.
fn edge_number(number: u64, rng: &mut StdRng) -> u64 {
    let edges = [
        0,
        number.wrapping_add(1),
        number.wrapping_sub(1),
        u32::MAX.into(),
        (u32::MAX - 1).into(),
        i64::MAX as u64,
        u64::MAX,
    ];
    *edges.choose(rng).unwrap()
}
