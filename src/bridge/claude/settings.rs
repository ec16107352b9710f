//! The user's settings that bear on mail. A choice holds wherever it was made, and no hook gets round it.

use std::path::PathBuf;

use serde::{Deserialize, de::IgnoredAny};
use waystation_sqlite::disk::listed;

use super::{config_dir, parse, project_dir, read};
use crate::{process::client_command_lines, root::variable};

/// Each takes a file or JSON text.
const OPTIONS: [&str; 2] = ["--settings", "--managed-settings"];

/// What a settings file says that bears on mail.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Choices {
    cross_session_inbound: Option<Inbound>,
    pub disable_all_hooks: bool,
    permissions: PermissionChoices,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PermissionChoices {
    default_mode: Option<Mode>,
}

/// A permission mode.
#[derive(Clone, Copy, PartialEq, Deserialize)]
pub enum Mode {
    #[serde(rename = "bypassPermissions")]
    Bypass,
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Inbound {
    Accept,
    /// `hold` or `refuse`. The client also holds messages for a value that it does not know.
    #[serde(untagged)]
    Other(IgnoredAny),
}

impl Choices {
    pub fn of_user() -> Self {
        read(&config_dir().join("settings.json")).unwrap_or_default()
    }

    pub fn declines(&self) -> bool {
        matches!(self.cross_session_inbound, Some(Inbound::Other(_)))
    }
}

/// Where one client has its settings from.
#[derive(Clone)]
pub struct Sources {
    /// The values of [`OPTIONS`] on its command line.
    given: Vec<String>,
}

impl Sources {
    pub fn of_client() -> Self {
        let mut given = Vec::new();
        let mut words = client_command_lines().into_iter().flatten();
        while let Some(word) = words.next() {
            match word.split_once('=') {
                Some((option, value)) if OPTIONS.contains(&option) => given.push(value.into()),
                None if OPTIONS.contains(&word.as_str()) => given.extend(words.next()),
                _ => {}
            }
        }
        Self { given }
    }

    pub fn decline(&self) -> bool {
        self.choices().iter().any(Choices::declines)
    }

    /// Whether any of them starts a session in the mode that bypasses permission prompts.
    pub fn bypass(&self) -> bool {
        self.choices().iter().any(|choices| choices.permissions.default_mode == Some(Mode::Bypass))
    }

    fn choices(&self) -> Vec<Choices> {
        let project = project_dir().unwrap_or_default();
        let managed = managed_dir();
        let mut files = vec![
            config_dir().join("settings.json"),
            project.join(".claude/settings.json"),
            project.join(".claude/settings.local.json"),
            // The client's copy of what its organisation's server has set.
            config_dir().join("remote-settings.json"),
            managed.join("managed-settings.json"),
        ];
        let drop_ins = listed(&managed.join("managed-settings.d"));
        files.extend(drop_ins.filter(|path| path.extension().is_some_and(|it| it == "json")));

        let mut choices: Vec<Choices> = Vec::new();
        for value in &self.given {
            if value.trim_start().starts_with('{') {
                if let Some(parsed) = parse(value) {
                    choices.push(parsed);
                }
            } else {
                files.push(project.join(value));
            }
        }
        // A pipe, as from `--settings <(...)`, would keep a reader waiting.
        choices.extend(files.iter().filter(|path| path.is_file()).filter_map(|path| read(path)));
        choices
    }
}

fn managed_dir() -> PathBuf {
    let default = if cfg!(windows) {
        r"C:\Program Files\ClaudeCode"
    } else if cfg!(target_os = "macos") {
        "/Library/Application Support/ClaudeCode"
    } else {
        "/etc/claude-code"
    };
    variable("CLAUDE_CODE_MANAGED_SETTINGS_PATH").unwrap_or(default.into()).into()
}
