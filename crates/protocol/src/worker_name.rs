//! The name of a spawned worker.

use std::{fmt, str::FromStr};

use crate::{ids::BadId, serde_as_text, text::Name};

/// A name that is safe as a command's argument, as a git branch and as a file name.
#[derive(Clone, PartialEq)]
pub struct WorkerName(Name);

impl WorkerName {
    pub fn name(&self) -> &Name {
        &self.0
    }

    /// Whether the names are the same on a file system that ignores case.
    pub fn is_like(&self, other: &Name) -> bool {
        self.0.as_str().to_lowercase() == other.as_str().to_lowercase()
    }
}

impl FromStr for WorkerName {
    type Err = BadId;

    fn from_str(text: &str) -> Result<Self, BadId> {
        let on_windows = sanitize_filename::OptionsForCheck { windows: true, truncate: true };
        let is_safe = text.chars().count() <= 32
            && text.starts_with(char::is_alphanumeric)
            && text.chars().all(|c| c.is_alphanumeric() || "-_".contains(c))
            && sanitize_filename::is_sanitized_with_options(text, on_windows);
        let problem = "1-32 letters, digits, - and _, beginning with a letter or digit, and no name that Windows reserves";
        if !is_safe {
            return Err(BadId(problem));
        }
        text.parse().map(Self).map_err(|_| BadId(problem))
    }
}

impl fmt::Display for WorkerName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

serde_as_text!(WorkerName);
