//! What a worker inherits. Its client must find its program, its settings and its way to the network,
//! whoever started the core.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    path::{Path, PathBuf},
};

use crate::{
    process::kept_variables,
    root::DataRoot,
    setup::{Part, receipt::Receipt, service},
};

/// A variable that moves a client's settings.
struct ConfigFolder {
    variable: &'static str,
    /// Set-up puts this part into a file below the folder.
    part: Part,
    /// How many levels below.
    depth: usize,
    /// The folder without the variable, within the home folder.
    default: &'static str,
}

const CONFIG_FOLDERS: [ConfigFolder; 5] = [
    ConfigFolder { variable: "DSH_HOME", part: Part::DshPatch, depth: 1, default: ".dsh" },
    ConfigFolder { variable: "CLAUDE_CONFIG_DIR", part: Part::ClaudeServer, depth: 1, default: "" },
    ConfigFolder { variable: "CODEX_HOME", part: Part::CodexServer, depth: 1, default: ".codex" },
    ConfigFolder { variable: "GEMINI_CLI_HOME", part: Part::GeminiServer, depth: 2, default: "" },
    ConfigFolder {
        variable: "XDG_CONFIG_HOME",
        part: Part::OpencodeServer,
        depth: 2,
        default: ".config",
    },
];

#[derive(Clone)]
pub struct Environment(BTreeMap<String, OsString>);

impl Environment {
    pub fn for_workers(root: &DataRoot) -> Self {
        let mut variables: BTreeMap<_, _> =
            kept_variables().map(|(name, value)| (name.to_owned(), value)).collect();
        // A service manager gives its services a short PATH, and none of the user's variables.
        if root.live_core().is_some_and(|core| core.service) {
            let saved = service::saved_environment(root);
            variables.extend(saved.into_iter().map(|(name, value)| (name, value.into())));
        }
        // The client that started the core may not have had another client's variable.
        if let Ok(receipt) = Receipt::load(root)
            && let Some(home) = std::env::home_dir()
        {
            for config in &CONFIG_FOLDERS {
                if let Some(folder) = config.set_up_elsewhere(&receipt, &home) {
                    variables.entry(config.variable.into()).or_insert(folder.into());
                }
            }
        }
        Self(variables)
    }

    pub fn variables(&self) -> &BTreeMap<String, OsString> {
        &self.0
    }
}

impl ConfigFolder {
    /// The folder in which the client has waystation, if it does not have it in the default one.
    fn set_up_elsewhere(&self, receipt: &Receipt, home: &Path) -> Option<PathBuf> {
        let folders: Vec<&Path> = receipt
            .files
            .iter()
            .filter(|(_, touched)| touched.parts.contains(&self.part))
            .filter_map(|(file, _)| file.ancestors().nth(self.depth))
            .collect();
        match folders[..] {
            [only] if only != home.join(self.default) => Some(only.into()),
            // Several may be several accounts, and nothing says which is meant.
            _ => None,
        }
    }
}
