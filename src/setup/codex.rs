//! What Codex gets: the server, permission for its everyday tools, and no threads that nobody sees.

use std::path::PathBuf;

use actors::tools::CATALOGUE;
use toml_edit::{Array, Item};

use super::{Added, Edit, Part, Placed, SERVER, Site, everyday_tools, toml};
use crate::root::variable;

const SERVERS: &str = "mcp_servers";
/// Longer than a wait for mail.
const TIMEOUT_SECONDS: i64 = 150;
/// Codex cuts the middle out of a longer result, and takes four bytes for a token. Ours have 40,000 characters.
const RESULT_TOKENS: i64 = 45_000;

/// How long Codex keeps a thread that no terminal shows, as after `/clear`. Mail would start a turn in
/// it, which nobody sees. With 0 its bridge ends at once, and the mail waits for a resume.
const UNLOAD_DELAY: &str = "thread_unload_delay_secs";

pub fn parts(site: &Site) -> Vec<Placed> {
    let dir = variable("CODEX_HOME").map_or(site.home.join(".codex"), PathBuf::from);
    vec![(dir.join("config.toml"), Part::CodexServer)]
}

pub struct Server;

impl Edit for Server {
    fn add(&self, site: &Site, text: &str) -> anyhow::Result<Added> {
        let mut file = toml::parse(text)?;
        file.entry(UNLOAD_DELAY).or_insert(toml_edit::value(0));
        let server = toml::table(toml::table(file.as_item_mut(), SERVERS)?, SERVER)?;
        toml::set(server, "command", &site.program)?;
        toml::set(server, "args", Array::from_iter(site.arguments(&[])))?;
        // No role is passed on: it would come from whichever terminal started Codex's daemon.
        // The others are for the workers of a core that Codex starts. It passes PATH on by itself.
        let passed = crate::process::CLIENT_VARIABLES.iter().filter(|name| **name != "PATH");
        toml::extend(server, "env_vars", passed.map(|name| (*name).into()))?;
        toml::keys(server)?.entry("tool_timeout_sec").or_insert(toml_edit::value(TIMEOUT_SECONDS));

        // Codex never asks about a read-only tool, so only the others need approval here.
        let needs_approval =
            |name: &&str| CATALOGUE.iter().any(|tool| tool.name == *name && !tool.read_only);
        for name in everyday_tools().filter(needs_approval) {
            let tool = toml::table(toml::table(server, "tools")?, name)?;
            toml::keys(tool)?.entry("approval_mode").or_insert(toml_edit::value("approve"));
        }
        for name in ["ws_check_inbox", "ws_view_ledger"] {
            let tool = toml::table(toml::table(server, "tools")?, name)?;
            toml::keys(tool)?
                .entry("output_token_limit")
                .or_insert(toml_edit::value(RESULT_TOKENS));
        }
        Ok(Added::Text(toml::print(&file, text)))
    }

    fn server(&self, text: &str) -> Option<Vec<String>> {
        let file = toml::parse(text).ok()?;
        let server = file.get(SERVERS)?.get(SERVER)?;
        let words = ["command", "args"]
            .into_iter()
            .filter_map(|key| toml::texts(server.get(key)?.as_value()?));
        Some(words.flatten().map(Into::into).collect())
    }

    fn remove(&self, site: &Site, text: &str, original: &str) -> anyhow::Result<String> {
        let mut file = toml::parse(text)?;
        let original = toml::parse(original)?;
        let is_ours = |servers: &Item| {
            let program = servers.get(SERVER).and_then(|server| server.get("command")?.as_str());
            program.is_some_and(|program| site.is_ours(program))
        };
        let Some(servers) = file.get_mut(SERVERS) else { return Ok(text.into()) };
        if !is_ours(servers) {
            return Ok(text.into());
        }

        let before = match original.get(SERVERS) {
            Some(servers) if is_ours(servers) => None,
            before => before,
        };
        toml::restore(servers, SERVER, before)?;
        toml::prune(file.as_item_mut(), SERVERS, Some(original.as_item()))?;
        if file.get(UNLOAD_DELAY).and_then(Item::as_integer) == Some(0)
            && !original.contains_key(UNLOAD_DELAY)
        {
            file.remove(UNLOAD_DELAY);
        }
        Ok(file.to_string())
    }
}
