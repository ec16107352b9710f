//! Wall-clock time. Two stations' timestamps are never compared: frames carry ages.

use std::{
    fmt,
    ops::{Add, Sub},
    str::FromStr,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use crate::serde_as_text;

/// Milliseconds since 1970, written as RFC 3339.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timestamp(u64);

impl Timestamp {
    /// The end of the year 9999, the last that RFC 3339 can write.
    const MAX_MS: u64 = 253_402_300_799_999;

    pub fn from_millis(millis: u64) -> Self {
        Self(millis.min(Self::MAX_MS))
    }

    pub fn millis(self) -> u64 {
        self.0
    }

    /// Zero if `earlier` is later, as after a jump of the clock.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }
}

/// `span` in whole milliseconds.
pub fn millis(span: Duration) -> u64 {
    u64::try_from(span.as_millis()).unwrap_or(u64::MAX)
}

/// `span` as people say it: whole seconds, or whole minutes from an hour on.
pub fn spoken(span: Duration) -> impl fmt::Display {
    let seconds = span.as_secs();
    let rounded = if seconds >= 3600 { seconds - seconds % 60 } else { seconds };
    humantime::format_duration(Duration::from_secs(rounded))
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        Self::from_millis(millis(time.duration_since(UNIX_EPOCH).unwrap_or_default()))
    }
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self::from_millis(self.0.saturating_add(millis(span)))
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(millis(span)))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(self.0)).fmt(f)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("expected an RFC 3339 time, such as 2026-01-31T08:00:00+08:00")]
pub struct BadTime;

/// Takes any RFC 3339 time. One before 1970 counts as the start of that year.
impl FromStr for Timestamp {
    type Err = BadTime;

    fn from_str(text: &str) -> Result<Self, BadTime> {
        // RFC 3339 allows any number of digits after the point, and jiff nine.
        let mut text = text.to_owned();
        if let Some(point) = text.find('.') {
            let digits = text[point + 1..].bytes().take_while(u8::is_ascii_digit).count();
            text.drain(point + 1 + digits.min(9)..point + 1 + digits);
        }

        // The time is parsed in pieces, because jiff's own timestamps end a day before `MAX_MS`.
        let pieces = jiff::fmt::temporal::Pieces::parse(&text).map_err(|_| BadTime)?;
        let (time, offset) = pieces.time().zip(pieces.to_numeric_offset()).ok_or(BadTime)?;

        let epoch = jiff::civil::datetime(1970, 1, 1, 0, 0, 0, 0);
        let local = pieces.date().to_datetime(time).duration_since(epoch).as_millis();
        let millis = local - i128::from(offset.seconds()) * 1000;
        Ok(Self::from_millis(millis.try_into().unwrap_or(0)))
    }
}

serde_as_text!(Timestamp);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_rfc_3339_time_is_read() {
        for (text, utc) in [
            ("2026-01-01T08:00:00+08:00", "2026-01-01T00:00:00.000Z"),
            ("2026-01-01t00:00:00.1234567891234z", "2026-01-01T00:00:00.123Z"),
            ("2025-12-31 19:00:00-05:00", "2026-01-01T00:00:00.000Z"),
            ("2016-12-31T23:59:60-00:00", "2016-12-31T23:59:59.000Z"),
            ("1969-07-20T20:17:00Z", "1970-01-01T00:00:00.000Z"),
            ("9999-12-31T23:59:59.999Z", "9999-12-31T23:59:59.999Z"),
        ] {
            assert_eq!(text.parse::<Timestamp>().unwrap().to_string(), utc);
        }
        for text in ["2026-01-01", "2026-01-01T08:00:00", "2026-02-30T08:00:00Z", "é."] {
            assert!(text.parse::<Timestamp>().is_err(), "{text}");
        }
    }
}
