//! What the memory knows of English and Chinese.

mod clauses;
pub(crate) mod commands;
pub mod demands;
pub mod facts;
pub mod passages;
pub mod query;
pub mod quotes;
pub mod stance;
pub mod terms;

/// A pattern that is compiled at its first use, and ignores case.
macro_rules! pattern {
    ($($part:literal),+ $(,)?) => {{
        static PATTERN: std::sync::LazyLock<regex_lite::Regex> = std::sync::LazyLock::new(|| {
            regex_lite::Regex::new(concat!("(?i)", $($part),+)).expect("the pattern is valid")
        });
        &*PATTERN
    }};
}

use pattern;
