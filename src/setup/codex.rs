//! What Codex gets: the server, permission for its everyday tools, hooks, and no threads that nobody sees.

use std::path::{Path, PathBuf};

use actors::tools::CATALOGUE;
use heck::ToSnakeCase;
use toml_edit::{Array, DocumentMut, Item, TableLike};

use super::{
    Added, Edit, Part, Placed, SERVER, Site, everyday_tools,
    hooks::{self, Call, Command, Found, Group, Hooks, Position, WAITING_SECONDS},
    json::{Dialect, Json},
    toml,
    user_file::UserFile,
};
use crate::bridge::codex::{CONFIG_FILE, NAMING_TOOL, folder, read_config};

const SERVERS: &str = "mcp_servers";
/// Longer than a wait for mail.
const TIMEOUT_SECONDS: i64 = 150;
/// Codex cuts the middle out of a longer result, and takes four bytes for a token. Ours have 40,000 characters.
const RESULT_TOKENS: i64 = 45_000;

/// How long Codex keeps a thread that no terminal shows, as after `/clear`. Mail would start a turn in
/// it, which nobody sees. With 0 its bridge ends at once, and the mail waits for a resume.
const UNLOAD_DELAY: &str = "thread_unload_delay_secs";

/// Codex takes four bytes for a token, and a hook's context has up to 10,000 characters.
const CONTEXT_TOKENS: u32 = 10_000;
const HOOKS_FILE: &str = "hooks.json";

pub const HOOKS: Hooks = Hooks {
    dialect: Dialect::Strict,
    events: &[
        "SessionStart",
        "UserPromptSubmit",
        "PermissionRequest",
        "PostToolUse",
        "SubagentStart",
        "Stop",
        "Interrupt",
    ],
    group,
};

fn group(site: &Site, event: &str) -> Group {
    let mut hook = Command::through_shell(site, &["hook", "--client=codex"]);
    match event {
        // In a spawned worker it waits for mail.
        "Stop" => hook.timeout = Some(WAITING_SECONDS),
        "PermissionRequest" | "Interrupt" => {}
        _ => hook.additional_context_limit = Some(CONTEXT_TOKENS),
    }
    let mut hooks = vec![Call::Command(hook)];
    // This also starts the server, which the daemon would put off until a thread's first call. The
    // setting `required` would too, but with it Codex opens no thread once our program has gone.
    if event == "SessionStart" {
        hooks.push(Call::McpTool {
            server: SERVER.into(),
            tool: NAMING_TOOL.into(),
            input: Default::default(),
        });
    }
    Group { matcher: None, hooks }
}

/// The config comes first, because its removal looks our hooks up.
pub fn parts() -> Vec<Placed> {
    let dir = folder();
    vec![(dir.join(CONFIG_FILE), Part::CodexServer), (dir.join(HOOKS_FILE), Part::CodexHooks)]
}

/// Codex's file of hooks. Its config notes by their positions in it which of them its user trusts.
struct HooksFile {
    path: PathBuf,
    json: Json,
}

impl HooksFile {
    fn read(folder: &Path) -> Option<Self> {
        let path = dunce::canonicalize(folder).unwrap_or(folder.into()).join(HOOKS_FILE);
        let json = Json::parse(&UserFile::read(&path).ok()?.text(), HOOKS.dialect).ok()?;
        Some(Self { path, json })
    }

    fn trust_key(&self, event: &str, (group, hook): Position) -> String {
        format!("{}:{}:{group}:{hook}", self.path.display(), event.to_snake_case())
    }

    /// The keys of our hooks, for the events whose hooks `are_meant`.
    fn our_keys(&self, site: &Site, are_meant: impl Fn(&str, &[Found]) -> bool) -> Vec<String> {
        let mut keys = Vec::new();
        for event in HOOKS.events {
            let found = hooks::found(site, &self.json, event);
            if are_meant(event, &found) {
                keys.extend(found.iter().map(|hook| self.trust_key(event, hook.position)));
            }
        }
        keys
    }

    /// Takes our hooks out of `trust`, and keeps each of the user's own trusted where it will be.
    fn give_up_trust(&self, site: &Site, trust: &mut dyn TableLike) {
        for event in HOOKS.events {
            // Hooks move only towards the start, so each new position has been vacated by then.
            for (from, to) in hooks::moves(site, &self.json, event) {
                if to != Some(from)
                    && let Some(entry) = trust.remove(&self.trust_key(event, from))
                    && let Some(to) = to
                {
                    trust.insert(&self.trust_key(event, to), entry);
                }
            }
        }
    }
}

fn trust_table(config: &mut DocumentMut) -> Option<&mut dyn TableLike> {
    let hooks = config.as_table_mut().get_mut("hooks")?.as_table_like_mut()?;
    hooks.get_mut("state")?.as_table_like_mut()
}

/// Whether our hooks are there, and the user has trusted them. Only the user can, in a dialog of Codex's.
pub fn runs_hooks(site: &Site, other_folder: Option<PathBuf>) -> bool {
    let folder = other_folder.unwrap_or_else(self::folder);
    let Some(config) = read_config(&folder) else { return false };
    let is_on = |flag: Option<&Item>| flag.and_then(Item::as_bool) != Some(false);
    let is_trusted = |key: &String| {
        let state = config.get("hooks").and_then(|hooks| hooks.get("state")?.get(key));
        state
            .is_some_and(|state| state.get("trusted_hash").is_some() && is_on(state.get("enabled")))
    };
    let Some(file) = HooksFile::read(&folder) else { return false };
    let keys = file.our_keys(site, |_, _| true);
    is_on(config.get("features").and_then(|features| features.get("hooks")))
        && !keys.is_empty()
        && keys.iter().all(is_trusted)
}

pub struct Server;

impl Edit for Server {
    fn add(&self, site: &Site, text: &str) -> anyhow::Result<Added> {
        let mut file = toml::parse(text)?;
        file.entry(UNLOAD_DELAY).or_insert(toml_edit::value(0));
        // Codex will not run a hook that is about to change, so it must not pass for trusted.
        if let (Some(trust), Some(hooks)) = (trust_table(&mut file), HooksFile::read(&folder())) {
            for key in hooks.our_keys(site, |event, found| !group(site, event).is(found)) {
                trust.remove(&key);
            }
        }
        let server = toml::table(toml::table(file.as_item_mut(), SERVERS)?, SERVER)?;
        toml::set(server, "command", &site.program)?;
        toml::set(server, "args", Array::from_iter(site.arguments(&[])))?;
        // No role is passed on: it would come from whichever terminal started Codex's daemon.
        // The others are for the workers of a core that Codex starts. It passes PATH on by itself.
        let passed = crate::process::CLIENT_VARIABLES.iter().filter(|name| **name != "PATH");
        toml::extend(server, "env_vars", passed.map(|name| (*name).into()))?;
        toml::keys(server)?.entry("tool_timeout_sec").or_insert(toml_edit::value(TIMEOUT_SECONDS));
        // Its default model would otherwise have to search for our tools, and never read our instructions.
        toml::keys(server)?
            .entry("omit_tools_from")
            .or_insert(toml_edit::value(Array::from_iter(["deferred"])));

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
        if let (Some(trust), Some(hooks)) = (trust_table(&mut file), HooksFile::read(&folder())) {
            hooks.give_up_trust(site, trust);
            toml::prune(&mut file["hooks"], "state", original.get("hooks"))?;
            toml::prune(file.as_item_mut(), "hooks", Some(original.as_item()))?;
        }
        Ok(file.to_string())
    }
}
