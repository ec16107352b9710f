//! Takes typed values out of the file, noting each one that it cannot use.

use std::{fmt::Display, ops::RangeInclusive, str::FromStr, time::Duration};

use jsonc_parser::{ParseOptions, errors::ParseError};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{
    guards::is_guard,
    slips::{is_misplaced, is_misspelling},
};

/// Low enough for tests to run fast, high enough that no timer spins.
const SHORTEST_SPAN: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("config.json cannot be read: {0}")]
    Unreadable(#[from] std::io::Error),
    #[error("config.json is not UTF-8 text; save it as UTF-8")]
    NotText,
    #[error("config.json does not hold an object")]
    NotAnObject,
    #[error("config.json does not parse: {0}")]
    Syntax(#[from] ParseError),
}

pub(super) fn decode(bytes: &[u8]) -> Result<std::borrow::Cow<'_, str>, ConfigError> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    (!malformed).then_some(text).ok_or(ConfigError::NotText)
}

pub(super) struct Problem {
    /// The known keys or sections whose intended values it leaves in doubt.
    pub keys: Vec<&'static str>,
    pub text: String,
}

#[derive(Default)]
pub(super) struct Reader {
    unread: Map<String, Value>,
    known: Vec<&'static str>,
    /// The known keys that the file has.
    given: Vec<&'static str>,
    problems: Vec<Problem>,
    /// The file has nothing but blanks and comments.
    pub is_empty: bool,
}

impl Reader {
    pub fn new(bytes: &[u8]) -> Result<Self, ConfigError> {
        let text = decode(bytes)?;
        let keys: Option<_> = jsonc_parser::parse_to_serde_value(&text, &ParseOptions::default())?;
        Ok(Self { is_empty: keys.is_none(), unread: keys.unwrap_or_default(), ..Self::default() })
    }

    /// Makes the keys of the object at `key` readable as `key.name`.
    pub fn open_section(&mut self, key: &'static str) {
        match self.remove(key) {
            Some(Value::Object(keys)) => {
                self.unread
                    .extend(keys.into_iter().map(|(name, value)| (format!("{key}.{name}"), value)));
            }
            None | Some(Value::Null) => {}
            Some(value) => self.reject(key, format!("ignored {value}: expected an object")),
        }
    }

    pub fn flag(&mut self, key: &'static str) -> Option<bool> {
        self.take(key, |text| text.to_lowercase().parse().map_err(|_| "expected true or false"))
    }

    pub fn number<N>(&mut self, key: &'static str, range: RangeInclusive<N>) -> Option<N>
    where
        N: FromStr + PartialOrd + Display,
    {
        self.within(key, "a whole number", range)
    }

    pub fn within<N>(
        &mut self,
        key: &'static str,
        what: &str,
        range: RangeInclusive<N>,
    ) -> Option<N>
    where
        N: FromStr + PartialOrd + Display,
    {
        self.take(key, |text| {
            text.parse()
                .ok()
                .filter(|number| range.contains(number))
                .ok_or_else(|| format!("expected {what} from {} to {}", range.start(), range.end()))
        })
    }

    /// Milliseconds, or a span such as `"90s"`.
    pub fn span(&mut self, key: &'static str, longest: Duration) -> Option<Duration> {
        self.take(key, |text| {
            let span = text.parse().map(Duration::from_millis).ok();
            let span = span.or_else(|| humantime::parse_duration(text).ok());
            span.filter(|span| (SHORTEST_SPAN..=longest).contains(span)).ok_or_else(|| {
                let longest = match longest.as_secs() / (24 * 60 * 60) {
                    0 => humantime::format_duration(longest).to_string(),
                    days => format!("{days}d"),
                };
                format!("expected milliseconds or a span such as \"90s\", from 100ms to {longest}")
            })
        })
    }

    pub fn text<T: FromStr<Err: Display>>(&mut self, key: &'static str) -> Option<T> {
        self.take(key, str::parse)
    }

    /// A list, or its only item. One bad item does not cost the others.
    pub fn list<T: FromStr<Err: Display>>(&mut self, key: &'static str) -> Vec<T> {
        let items = match self.remove(key) {
            Some(Value::Array(items)) => items,
            one => one.into_iter().collect(),
        };
        items.iter().filter_map(|item| self.read(key, item, str::parse)).collect()
    }

    /// Reads each member of the object at `key` as a file of its own. One with any problem is of no use.
    pub fn named<T>(
        &mut self,
        key: &'static str,
        read: impl Fn(&mut Self) -> T,
    ) -> Vec<(String, Result<T, String>)> {
        let members: Map<String, Value> = self.whole(key, "an object").unwrap_or_default();
        let member = |(name, value): (String, Value)| {
            let mut outcome = Err("expected an object".to_owned());
            if let Value::Object(unread) = value {
                let mut file = Self { unread, ..Self::default() };
                let value = read(&mut file);
                let keys = file.known.join(", ");
                let unknown = file.unread.keys().map(|key| format!("{key:?} is not one of {keys}"));
                let bad = file.problems.into_iter().map(|problem| problem.text);
                outcome = bad.chain(unknown).next().map_or(Ok(value), Err);
            }
            if let Err(why) = &outcome {
                // It leaves the other members in no doubt.
                self.problems
                    .push(Problem { keys: Vec::new(), text: format!("{key}.{name}: {why}") });
            }
            (name, outcome)
        };
        members.into_iter().map(member).collect()
    }

    /// A list or an object. It may hold secrets, so no problem quotes it.
    pub fn whole<T: DeserializeOwned>(&mut self, key: &'static str, expected: &str) -> Option<T> {
        let read = serde_json::from_value(self.remove(key)?);
        read.map_err(|_| self.reject(key, format!("expected {expected}"))).ok()?
    }

    pub fn unknown_keys(&self) -> Vec<String> {
        self.unread.keys().filter(|key| *key != "$schema").cloned().collect()
    }

    /// All problems. Unknown keys are none, unless one looks like a slip for a known key.
    pub fn finish(mut self) -> Vec<Problem> {
        let slips: Vec<_> =
            self.unread.iter().filter_map(|(key, value)| self.slip(key, value)).collect();
        self.problems.extend(slips);
        self.problems
    }

    /// Known keys within a section that does not exist, as in `{"network": {"listen": ...}}`.
    fn in_unknown_section(&self, section: &str, value: &Value) -> Option<Problem> {
        let members = value.as_object()?;
        let mut keys = self.known.clone();
        keys.retain(|known| {
            !self.given.contains(known) && members.keys().any(|name| is_misspelling(name, known))
        });
        if keys.is_empty() {
            return None;
        }
        let text = format!("{section:?} is not a section; move {} out of it", keys.join(" and "));
        Some(Problem { keys, text })
    }

    fn slip(&self, key: &str, value: &Value) -> Option<Problem> {
        let known = || self.known.iter().copied();
        let misspelt = known().find(|known| is_misspelling(key, known));
        let Some(meant) = misspelt.or_else(|| known().find(|known| is_misplaced(key, known)))
        else {
            if let Some(problem) = self.in_unknown_section(key, value) {
                return Some(problem);
            }
            // Whatever it was meant to keep, the default would delete.
            // A name such as "_comment" is no attempt at a key.
            let name = key.strip_prefix("retention.")?;
            if !name.starts_with(char::is_alphabetic) {
                return None;
            }
            return Some(Problem {
                keys: vec!["retention"],
                text: format!("{key:?} is not a key"),
            });
        };
        let is_section = known().any(|known| known.starts_with(&format!("{meant}.")));
        let mut keys: Vec<_> = match value {
            // A misspelt section leaves in doubt only the keys that it holds.
            Value::Object(members) if is_section => {
                let written: Vec<_> =
                    members.keys().map(|name| format!("{meant}.{name}")).collect();
                known()
                    .filter(|known| written.iter().any(|key| is_misspelling(key, known)))
                    .collect()
            }
            _ => vec![meant],
        };
        keys.retain(|key| !self.given.contains(key));
        Some(Problem { keys, text: format!("{key:?} is not a key; did you mean {meant}?") })
    }

    fn remove(&mut self, key: &'static str) -> Option<Value> {
        self.known.push(key);
        let value = self.unread.remove(key)?;
        self.given.push(key);
        Some(value)
    }

    fn reject(&mut self, key: &'static str, why: String) {
        self.problems.push(Problem { keys: vec![key], text: format!("{key}: {why}") });
    }

    fn take<T, E: Display>(
        &mut self,
        key: &'static str,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Option<T> {
        let value = self.remove(key)?;
        self.read(key, &value, parse)
    }

    /// Quotes around a number or a flag make no difference; null means absent, and so does
    /// blank unless the key guards something.
    fn read<T, E: Display>(
        &mut self,
        key: &'static str,
        value: &Value,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Option<T> {
        let parsed = match value {
            Value::Null => return None,
            Value::String(text) if text.trim().is_empty() && !is_guard(key) => return None,
            Value::String(text) if text.trim().is_empty() => Err("expected a value".into()),
            Value::String(text) => parse(text.trim()).map_err(|error| error.to_string()),
            Value::Array(_) | Value::Object(_) => Err("expected a single value".into()),
            Value::Bool(flag) => parse(&flag.to_string()).map_err(|error| error.to_string()),
            // As a float, so that 6e4 and 60000.0 both read as 60000.
            Value::Number(number) => parse(&number.as_f64().unwrap_or(f64::NAN).to_string())
                .map_err(|error| error.to_string()),
        };
        parsed.map_err(|why| self.reject(key, format!("ignored {value}: {why}"))).ok()
    }
}
