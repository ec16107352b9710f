//! Takes typed values out of the file, noting each one that it cannot use.

use std::{fmt::Display, ops::RangeInclusive, str::FromStr, time::Duration};

use jsonc_parser::{ParseOptions, errors::ParseError};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{
    guards::is_guard,
    typos::{is_misplaced, is_misspelling},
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
    if malformed {
        return Err(ConfigError::NotText);
    }
    Ok(text)
}

pub(super) struct Problem {
    /// The known keys or sections whose intended values it leaves in doubt.
    pub keys: Vec<&'static str>,
    pub text: String,
}

#[derive(Default)]
pub(super) struct Reader {
    /// The keys that have not been asked for yet. Those that remain at the end are unknown.
    unread: Map<String, Value>,
    /// Every key that has been asked for.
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
                for (name, value) in keys {
                    self.unread.insert(format!("{key}.{name}"), value);
                }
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
        self.take(key, |text| match text.parse() {
            Ok(number) if range.contains(&number) => Ok(number),
            _ => Err(format!("expected {what} from {} to {}", range.start(), range.end())),
        })
    }

    /// Milliseconds, or a span such as `"90s"`.
    pub fn span(&mut self, key: &'static str, longest: Duration) -> Option<Duration> {
        self.take(key, |text| {
            let span = match text.parse() {
                Ok(millis) => Ok(Duration::from_millis(millis)),
                Err(_) => humantime::parse_duration(text),
            };
            if let Ok(span) = span
                && (SHORTEST_SPAN..=longest).contains(&span)
            {
                return Ok(span);
            }

            let longest = match longest.as_secs() / (24 * 60 * 60) {
                0 => humantime::format_duration(longest).to_string(),
                days => format!("{days}d"),
            };
            Err(format!("expected milliseconds or a span such as \"90s\", from 100ms to {longest}"))
        })
    }

    pub fn text<T: FromStr<Err: Display>>(&mut self, key: &'static str) -> Option<T> {
        self.take(key, str::parse)
    }

    /// Reads a list, or a single value as a list of one. A bad item is skipped, and the others are
    /// kept.
    pub fn list<T: FromStr<Err: Display>>(&mut self, key: &'static str) -> Vec<T> {
        let items = match self.remove(key) {
            Some(Value::Array(items)) => items,
            one => one.into_iter().collect(),
        };
        items.iter().filter_map(|item| self.read(key, item, str::parse)).collect()
    }

    /// Reads each member of the object at `key` as if it were a file of its own. A member with any
    /// problem is rejected as a whole.
    pub fn named<T>(
        &mut self,
        key: &'static str,
        read: impl Fn(&mut Self) -> T,
    ) -> Vec<(String, Result<T, String>)> {
        let members: Map<String, Value> = self.whole(key, "an object").unwrap_or_default();
        let mut outcomes = Vec::new();
        for (name, value) in members {
            let outcome = Self::read_member(value, &read);
            if let Err(why) = &outcome {
                // The problem names no key, so that the other members stay usable.
                let text = format!("{key}.{name}: {why}");
                self.problems.push(Problem { keys: Vec::new(), text });
            }
            outcomes.push((name, outcome));
        }
        outcomes
    }

    /// Returns what `read` makes of one member, or else the member's first problem.
    fn read_member<T>(member: Value, read: impl Fn(&mut Self) -> T) -> Result<T, String> {
        let Value::Object(unread) = member else { return Err("expected an object".to_owned()) };
        let mut file = Self { unread, ..Self::default() };
        let value = read(&mut file);

        if let Some(problem) = file.problems.first() {
            return Err(problem.text.clone());
        }
        if let Some(unknown) = file.unread.keys().next() {
            return Err(format!("{unknown:?} is not one of {}", file.known.join(", ")));
        }
        Ok(value)
    }

    /// Reads a list or an object in one piece. It may hold secrets, so a problem never quotes it.
    pub fn whole<T: DeserializeOwned>(&mut self, key: &'static str, expected: &str) -> Option<T> {
        match serde_json::from_value(self.remove(key)?) {
            Ok(value) => value,
            Err(_) => {
                self.reject(key, format!("expected {expected}"));
                None
            }
        }
    }

    pub fn unknown_keys(&self) -> Vec<String> {
        self.unread.keys().filter(|key| *key != "$schema").cloned().collect()
    }

    /// Returns all problems. An unknown key is a problem only if it looks like a typo for a known
    /// one.
    pub fn finish(mut self) -> Vec<Problem> {
        let typos: Vec<_> =
            self.unread.iter().filter_map(|(key, value)| self.typo(key, value)).collect();
        self.problems.extend(typos);
        self.problems
    }

    /// Finds known keys inside a section that does not exist, as in `{"network": {"listen": ...}}`.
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

    /// Returns the problem with the unknown `key`, if it seems to be meant as a known one.
    fn typo(&self, key: &str, value: &Value) -> Option<Problem> {
        let known = || self.known.iter().copied();
        let misspelt = known().find(|known| is_misspelling(key, known));
        let Some(meant) = misspelt.or_else(|| known().find(|known| is_misplaced(key, known)))
        else {
            if let Some(problem) = self.in_unknown_section(key, value) {
                return Some(problem);
            }

            // Any unknown key under `retention` is a problem, because the defaults might delete
            // what it was meant to keep. A name such as "_comment" is not meant as a key.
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

    /// Parses one value. Quotes around a number or a flag make no difference. Null counts as
    /// absent, and so does a blank text, unless the key guards something.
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

        match parsed {
            Ok(parsed) => Some(parsed),
            Err(why) => {
                self.reject(key, format!("ignored {value}: {why}"));
                None
            }
        }
    }
}
