//! What Gemini CLI gets: the server.

use std::path::PathBuf;

use super::{
    Added, Edit, Part, Placed, SERVER, Site,
    json::{Dialect, Json},
};
use crate::root::variable;

pub fn parts(site: &Site) -> Vec<Placed> {
    let home = variable("GEMINI_CLI_HOME").map_or(site.home.clone(), PathBuf::from);
    vec![(home.join(".gemini").join("settings.json"), Part::GeminiServer)]
}

fn parse(text: &str) -> anyhow::Result<Json> {
    Json::parse(text, Dialect::Comments)
}

/// Protects each `$` in `word`. Gemini CLI expands variables everywhere and has no escape, but an unset
/// variable can default to `$`.
fn literal(word: &str) -> String {
    word.replace('$', "${WAYSTATION_UNSET:-$}")
}

pub struct Server;

impl Edit for Server {
    fn add(&self, site: &Site, text: &str) -> anyhow::Result<Added> {
        let file = parse(text)?;
        let arguments = site.arguments(&[]);
        file.set(&["mcpServers", SERVER, "command"], &literal(&site.program))?;
        file.set(
            &["mcpServers", SERVER, "args"],
            &arguments.iter().map(|word| literal(word)).collect::<Vec<_>>(),
        )?;
        file.added()
    }

    fn server(&self, text: &str) -> Option<Vec<String>> {
        let words = parse(text).ok()?.server(&["mcpServers", SERVER])?;
        Some(words.iter().map(|word| word.replace(&literal("$"), "$")).collect())
    }

    fn remove(&self, site: &Site, text: &str, original: &str) -> anyhow::Result<String> {
        parse(text)?.without_server(site, &["mcpServers", SERVER], &parse(original)?)
    }
}
