//! Turns valid JSON into input that is nearly valid. The simulator uses it too.

use std::time::{Duration, Instant};

use rand::{RngExt, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};

/// The seeds for one target: a few fixed ones, or with `FUZZ_SECS` fresh ones for that long. `FUZZ_SEED` replays one.
pub fn seeds(few: u64) -> Box<dyn Iterator<Item = u64>> {
    let number = |name| std::env::var(name).ok().map(|value| value.parse::<u64>().unwrap());
    let began = Instant::now();
    match (number("FUZZ_SEED"), number("FUZZ_SECS").map(Duration::from_secs)) {
        (Some(seed), _) => Box::new(seed..=seed),
        (_, Some(span)) => Box::new(
            (u64::from(rand::random::<u32>())..).take_while(move |_| began.elapsed() < span),
        ),
        _ => Box::new(0..few),
    }
}

pub fn mutate(bytes: &[u8], rng: &mut StdRng) -> Vec<u8> {
    match serde_json::from_slice(bytes) {
        Ok(mut value) if rng.random_bool(0.9) => {
            (0..rng.random_range(1..3)).for_each(|_| change(&mut value, rng));
            value.to_string().into()
        }
        _ => {
            let at = rng.random_range(0..=bytes.len());
            let mut bytes = bytes.to_vec();
            let end = if rng.random_bool(0.3) { bytes.len() } else { bytes.len().min(at + 1) };
            bytes.splice(at..end, [rng.random::<u8>()]);
            bytes
        }
    }
}

/// Changes one place, mostly a deep one, and mostly to a value of the same type.
fn change(value: &mut Value, rng: &mut StdRng) {
    let goes_deeper = rng.random_bool(0.92);
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            let weighted: Vec<_> = fields
                .iter()
                .map(|(key, field)| (key.clone(), field.to_string().len().isqrt() + 1))
                .collect();
            let (key, _) = weighted.choose_weighted(rng, |(_, weight)| *weight).unwrap();
            if goes_deeper { change(&mut fields[key], rng) } else { drop(fields.remove(key)) }
        }
        Value::Array(items) if !items.is_empty() => {
            let at = rng.random_range(0..items.len());
            match rng.random_range(0..8) {
                0 => items.clear(),
                1 => items.extend(vec![items[at].clone(); *[1, 40, 300].choose(rng).unwrap()]),
                _ => change(&mut items[at], rng),
            }
        }
        // What is signed travels as text.
        Value::String(text) if text.starts_with('{') => {
            *text = String::from_utf8_lossy(&mutate(text.as_bytes(), rng)).into()
        }
        Value::String(text) if goes_deeper => {
            let odd = [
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
            let odd = odd.choose(rng).unwrap();
            *text = match rng.random_range(0..5) {
                0 => format!("{text}{odd}"),
                1 => odd.repeat(*[65, 3_000].choose(rng).unwrap()),
                2 => text.replacen(|c: char| c.is_ascii_digit(), "7", 1),
                _ => (*odd).into(),
            };
        }
        Value::Number(number) if goes_deeper => {
            let near = number.as_u64().unwrap_or(0);
            let edges = [
                0,
                near.wrapping_add(1),
                near.wrapping_sub(1),
                u32::MAX.into(),
                (u32::MAX - 1).into(),
                i64::MAX as u64,
                u64::MAX,
            ];
            *value = json!(edges.choose(rng));
        }
        Value::Bool(flag) if goes_deeper => *flag = !*flag,
        _ => {
            *value = [
                json!(null),
                json!(-1),
                json!(1e300),
                json!("x"),
                json!([]),
                json!({}),
                json!(true),
            ]
            .choose(rng)
            .unwrap()
            .clone()
        }
    }
}
