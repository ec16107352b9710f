//! A file that is all ours, such as a plugin.

use super::{Added, Edit, Site};

pub struct OwnFile {
    /// A file without it is the user's.
    pub mark: &'static str,
    pub text: fn() -> String,
    /// What its user loses by keeping a file of their own in its place.
    pub loss: &'static str,
}

impl Edit for OwnFile {
    fn add(&self, _: &Site, text: &str) -> anyhow::Result<Added> {
        Ok(if text.trim().is_empty() || text.contains(self.mark) {
            Added::Text((self.text)())
        } else {
            Added::Declined(format!(
                "this file is your own, and stays; without ours, {}",
                self.loss
            ))
        })
    }

    fn remove(&self, _: &Site, text: &str, _: &str) -> anyhow::Result<String> {
        Ok(if text.contains(self.mark) { "" } else { text }.into())
    }
}

pub const PLUGIN_MARK: &str = "// waystation-managed-plugin";
