//! The `memory` section.

use std::path::{Path, PathBuf};

use super::reader::Reader;
use crate::{
    error::{Code, Failure},
    workspace::Project,
};

const CHARS_PER_TOKEN: usize = 2;

#[derive(Clone, Debug, PartialEq)]
pub struct MemoryConfig {
    pub enabled: bool,
    pub rules_max: usize,
    pub budget_tokens: usize,
    pub pool_max: usize,
    pub batch: usize,
    data_dir: Option<PathBuf>,
}

/// Replaces a leading `~` by the home folder. No shell does that for a path in a config file.
pub fn expand_home(path: PathBuf) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path,
    }
}

impl MemoryConfig {
    pub(super) fn read(file: &mut Reader) -> Self {
        Self {
            enabled: file.flag("memory.enabled").unwrap_or(true),
            rules_max: file.number("memory.rulesMax", 1..=200).unwrap_or(30),
            budget_tokens: file.number("memory.injectBudgetTokens", 200..=8000).unwrap_or(1500),
            pool_max: file.number("memory.compactPoolMax", 20..=500).unwrap_or(60),
            batch: file.number("memory.compactBatch", 10..=200).unwrap_or(60),
            data_dir: file.text("memory.dataDir").map(expand_home),
        }
    }

    pub fn hand_off_chars(&self) -> usize {
        (self.budget_tokens * 55 / 100).max(300) * CHARS_PER_TOKEN
    }

    pub fn configured_dir(&self, data_root: &Path) -> PathBuf {
        data_root.join(self.data_dir.as_deref().unwrap_or(Path::new("memory")))
    }

    pub fn dir(&self, data_root: &Path, project: &Project) -> PathBuf {
        project.data_dir.clone().unwrap_or_else(|| self.configured_dir(data_root))
    }

    pub fn check_enabled(&self) -> Result<(), Failure> {
        if !self.enabled {
            return Err(Code::MemoryDisabled.because("Working memory is switched off."));
        }
        Ok(())
    }
}
