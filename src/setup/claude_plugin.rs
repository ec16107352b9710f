//! Keeps the Claude Code plugin in `plugin/` and `waystation setup` from both being in force.
//!
//! Whichever came first stays. Set-up leaves out what an enabled plugin brings, and a plugin that was
//! installed after set-up does nothing.

use std::{collections::BTreeMap, path::Path};

use super::{
    Edit, SERVER, Site, claude, hooks,
    json::{Dialect, Json},
    user_file::UserFile,
};
use crate::root::{DataRoot, variable};

fn text_of(path: &Path) -> String {
    UserFile::read(path).unwrap_or_default().text()
}

fn settings() -> Option<Json> {
    Json::parse(&text_of(&claude::settings_file()), Dialect::Strict).ok()
}

pub fn is_enabled() -> bool {
    let plugins: Option<BTreeMap<String, serde_json::Value>> =
        settings().and_then(|file| file.get(&["enabledPlugins"]));
    plugins
        .into_iter()
        .flatten()
        .any(|(id, is_on)| id.split('@').next() == Some(SERVER) && is_on == true)
}

/// Whether the plugin stands in for set-up. It knows only the default data root.
pub fn serves(site: &Site) -> bool {
    site.root.is_default && is_enabled() && !has_own_server(site)
}

fn has_own_server(site: &Site) -> bool {
    claude::Server.server(&text_of(&claude::state_file(site))).is_some()
}

/// This installation, if the plugin's script has started this process.
fn site_of_plugin(root: &DataRoot) -> Option<Site> {
    variable("WAYSTATION_PLUGIN")?;
    Site::here(root.clone()).ok()
}

pub fn server_stands_down(root: &DataRoot) -> bool {
    site_of_plugin(root).is_some_and(|site| has_own_server(&site))
}

pub fn hook_stands_down(root: &DataRoot) -> bool {
    site_of_plugin(root).is_some_and(|site| {
        settings().is_some_and(|file| !hooks::found(&site, &file, "SessionStart").is_empty())
    })
}
