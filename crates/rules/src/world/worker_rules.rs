//! The rules that a master's workers are given.

use sha2::{Digest, Sha256};
use waystation_protocol::text::Body;

/// The user's `dispatch-rules.md` as it was last read, or the built-in rules in its place.
#[derive(Clone, Debug, PartialEq)]
pub struct WorkerRules {
    pub text: String,
    pub source: RulesSource,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RulesSource {
    File,
    /// The file is missing or blank, and the text is the built-in one.
    Missing,
    /// The file cannot be used for this reason, and the text is the built-in one.
    Unusable(String),
}

impl WorkerRules {
    pub(crate) fn version(&self) -> String {
        hex::encode(&Sha256::digest(&self.text)[..4])
    }

    /// The text as it is sent to another station.
    pub(crate) fn body(&self) -> Option<Body> {
        self.text.clone().try_into().ok()
    }

    /// The text as a worker reads it.
    pub(crate) fn block(&self) -> String {
        format!("Follow these rules (version {}):\n{}", self.version(), self.text.trim())
    }
}
