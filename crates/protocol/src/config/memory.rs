//! The `memory` section.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::reader::Reader;
use crate::{
    error::{Code, Failure},
    workspace::Project,
};

const CHARS_PER_TOKEN: usize = 2;

#[derive(Clone, Debug, PartialEq)]
pub struct MemoryConfig {
    pub enabled: bool,
    pub sync: bool,
    pub model: Option<ModelName>,
    pub rules_max: usize,
    pub budget_tokens: usize,
    pub pool_max: usize,
    pub batch: usize,
    data_dir: Option<PathBuf>,
}

/// An embedding model: its name on the Hugging Face hub, or a folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModelName(pub String);

impl ModelName {
    pub const KEY: &str = "memory.model";
    /// Where in a data root the models from the hub are kept.
    pub const FOLDER: &str = "models";
    /// The folder in that one to which a model is fetched, until it is whole.
    pub const DRAFT: &str = "incomplete";

    /// Whether it has the form `owner/name`. No such name leads out of the folder of models.
    pub fn is_of_hub(&self) -> bool {
        let is_part = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        self.0.split_once('/').is_some_and(|(owner, name)| is_part(owner) && is_part(name))
    }

    pub fn folder(&self, data_root: &Path) -> PathBuf {
        let given = data_root.join(expand_home(self.0.as_str().into()));
        if self.is_of_hub() && !given.is_dir() {
            return data_root.join(Self::FOLDER).join(self.0.replace('/', "--"));
        }
        given
    }
}

impl fmt::Display for ModelName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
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
            sync: file.flag("memory.sync").unwrap_or(true),
            model: file.text(ModelName::KEY).map(ModelName),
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

    pub fn is_synced(&self) -> bool {
        self.enabled && self.sync
    }

    pub fn model_in_use(&self) -> Option<&ModelName> {
        self.model.as_ref().filter(|_| self.enabled)
    }

    pub fn check_enabled(&self) -> Result<(), Failure> {
        if !self.enabled {
            return Err(Code::MemoryDisabled.because("Working memory is switched off."));
        }
        Ok(())
    }
}
