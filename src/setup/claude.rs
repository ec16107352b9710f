//! What Claude Code gets: the server, hooks, allowed tools, a status line and slash commands.

use std::path::PathBuf;

use anyhow::Context;
use waystation_protocol::config::built_in::CLAUDE_TOOL_PREFIXES;

use super::{
    Added, Client, Edit, Part, Placed, SERVER, Site, claude_plugin, everyday_tools,
    hooks::{self, Call, Command, Group, Hooks, WAITING_SECONDS},
    json::{self, Dialect, Json},
    qualified,
};
use crate::bridge::claude::SHELL_TOOLS;
use crate::{
    bridge::claude::{callers, config_dir},
    root::variable,
};

macro_rules! commands {
    ($($name:literal),+) => { [$(($name, include_str!(concat!("../../plugin/commands/", $name, ".md")))),+] };
}

const COMMANDS: [(&str, &str); 11] = commands![
    "ws-ask",
    "ws-auto-accept-invites",
    "ws-collab",
    "ws-discuss",
    "ws-invite-confirm",
    "ws-join",
    "ws-join-confirm",
    "ws-list",
    "ws-mute",
    "ws-purge",
    "ws-view"
];
/// A command file without it is the user's.
const COMMAND_MARK: &str = "<!-- waystation-managed-command -->";
/// The Node product's commands have only the first mark. They are replaced, and given back.
const OWN_MARK: &str =
    "<!-- `waystation setup` rewrites this file until the line above is removed -->";
/// How the plugin's commands call the program.
const PLUGINS_PROGRAM: &str = "\"${CLAUDE_PLUGIN_ROOT}/run\"";

pub const HOOKS: Hooks = Hooks {
    dialect: Dialect::Strict,
    events: &[
        "SessionStart",
        "UserPromptSubmit",
        "PreToolUse",
        "PermissionRequest",
        "PostToolUse",
        "SubagentStart",
        "Stop",
    ],
    group,
};

fn group(site: &Site, event: &str) -> Group {
    // On Windows the shell may be Git Bash or PowerShell, and no quoting suits both.
    let hook = |command: &[&str]| {
        if cfg!(windows) {
            Command {
                command: site.program.clone(),
                args: Some(site.arguments(command)),
                ..Command::default()
            }
        } else {
            Command::through_shell(site, command)
        }
    };
    let waits = Some(WAITING_SECONDS);
    let (matcher, commands) = match event {
        // Only these of our tools must know their caller, and only a command can repeat a dead end.
        "PreToolUse" => {
            let tools = [callers::TOOLS.map(qualified).join("|"), SHELL_TOOLS.join("|")];
            (Some(tools.join("|")), vec![hook(&["hook"])])
        }
        "PermissionRequest" => (None, vec![Command { timeout: waits, ..hook(&["hook"]) }]),
        // These leave the session idle.
        "SessionStart" | "Stop" => {
            let waiting =
                Command { async_rewake: Some(true), timeout: waits, ..hook(&["hook", "--wait"]) };
            (None, vec![hook(&["hook"]), waiting])
        }
        _ => (None, vec![hook(&["hook"])]),
    };
    Group { matcher, hooks: commands.into_iter().map(Call::Command).collect() }
}

pub fn state_file(site: &Site) -> PathBuf {
    let dir =
        if variable("CLAUDE_CONFIG_DIR").is_some() { config_dir() } else { site.home.clone() };
    dir.join(".claude.json")
}

pub fn settings_file() -> PathBuf {
    config_dir().join("settings.json")
}

/// All that set-up may have added.
pub fn parts(site: &Site) -> Vec<Placed> {
    let mut parts = vec![(state_file(site), Part::ClaudeServer)];
    for part in [
        Part::ClaudePermissions,
        Part::ClaudePluginPermissions,
        Part::ClaudeHooks,
        Part::ClaudeStatusLine,
    ] {
        parts.push((settings_file(), part));
    }
    for (name, _) in COMMANDS {
        let file = config_dir().join("commands").join(format!("{name}.md"));
        parts.push((file, Part::ClaudeCommand(name.into())));
    }
    parts
}

/// Beside the plugin, set-up adds only what a plugin cannot bring.
pub fn is_wanted(site: &Site) -> impl Fn(&Part) -> bool {
    let is_plugin = claude_plugin::serves(site);
    move |part| match part {
        Part::ClaudeStatusLine => true,
        Part::ClaudePluginPermissions => is_plugin,
        _ => !is_plugin,
    }
}

fn parse(text: &str) -> anyhow::Result<Json> {
    Json::parse(text, Dialect::Strict)
}

pub struct Server;

impl Edit for Server {
    fn add(&self, site: &Site, text: &str) -> anyhow::Result<Added> {
        site.check_literal(Client::Claude, &["${"])?;
        let file = parse(text)?;
        file.set(&["mcpServers", SERVER, "type"], &"stdio")?;
        file.set(&["mcpServers", SERVER, "command"], &site.program)?;
        file.set(&["mcpServers", SERVER, "args"], &site.arguments(&[]))?;
        file.added()
    }

    fn server(&self, text: &str) -> Option<Vec<String>> {
        parse(text).ok()?.server(&["mcpServers", SERVER])
    }

    fn remove(&self, site: &Site, text: &str, original: &str) -> anyhow::Result<String> {
        parse(text)?.without_server(site, &["mcpServers", SERVER], &parse(original)?)
    }
}

/// For the tools whose names start with this.
pub struct Permissions(pub &'static str);

impl Permissions {
    const ALLOW: [&str; 2] = ["permissions", "allow"];

    fn missing_from(&self, file: &Json) -> Vec<String> {
        let present: Vec<String> = file.items(&Self::ALLOW).iter().filter_map(json::read).collect();
        everyday_tools()
            .map(|tool| format!("{}{tool}", self.0))
            .filter(|rule| !present.contains(rule))
            .collect()
    }
}

impl Edit for Permissions {
    /// Adds the rules only at the first set-up, so that a rule which the user has removed stays away.
    /// This runs before the hooks are added, and their absence shows that it is the first.
    fn add(&self, site: &Site, text: &str) -> anyhow::Result<Added> {
        let file = parse(text)?;
        let waits = |found: &hooks::Found| matches!(&found.call, Call::Command(call) if call.async_rewake.is_some());
        let missing = self.missing_from(&file);
        // The plugin has its own hooks, so there only a rule that is left shows an earlier set-up.
        let is_first_set_up = if self.0 == CLAUDE_TOOL_PREFIXES[0] {
            !hooks::found(site, &file, "SessionStart").iter().any(waits)
        } else {
            missing.len() == everyday_tools().count()
        };
        if is_first_set_up {
            for rule in missing {
                file.push(&Self::ALLOW, &rule)?;
            }
        }
        file.added()
    }

    fn remove(&self, _: &Site, text: &str, original: &str) -> anyhow::Result<String> {
        let file = parse(text)?;
        let original = parse(original)?;
        let added = self.missing_from(&original);
        let mut rules = file.items(&Self::ALLOW);
        rules.retain(|rule| json::read(rule).is_some_and(|rule| added.contains(&rule)));
        for rule in rules {
            rule.remove();
            file.prune(&Self::ALLOW, &original);
        }
        Ok(file.to_string())
    }
}

pub struct StatusLine;

impl StatusLine {
    const KEY: [&str; 1] = ["statusLine"];

    fn is_ours(site: &Site, file: &Json) -> bool {
        file.get::<Command>(&Self::KEY).is_some_and(|call| call.runs(site, "statusline"))
    }
}

impl Edit for StatusLine {
    fn add(&self, site: &Site, text: &str) -> anyhow::Result<Added> {
        let file = parse(text)?;
        let ours = Command::through_shell(site, &["statusline"]);
        if Self::is_ours(site, &file) {
            file.set(&["statusLine", "command"], &ours.command)?;
        } else if !file.has(&Self::KEY) {
            file.set(&Self::KEY, &Call::Command(ours))?;
            // Mail arrives between the events on which the client redraws.
            file.set(&["statusLine", "refreshInterval"], &5)?;
        } else if file
            .get::<Command>(&Self::KEY)
            .is_none_or(|theirs| !theirs.command.contains(&ours.command))
        {
            return Ok(Added::Declined(format!(
                "your status line stays. To show both, make its command:\n    \
                 input=$(cat); printf %s \"$input\" | YOUR_COMMAND; printf %s \"$input\" | {}",
                ours.command
            )));
        }
        file.added()
    }

    fn remove(&self, site: &Site, text: &str, original: &str) -> anyhow::Result<String> {
        let file = parse(text)?;
        if Self::is_ours(site, &file) {
            file.restore(&Self::KEY, None, &parse(original)?)?;
        }
        Ok(file.to_string())
    }
}

pub struct SlashCommand<'a>(pub &'a str);

impl Edit for SlashCommand<'_> {
    fn add(&self, site: &Site, text: &str) -> anyhow::Result<Added> {
        if !text.trim().is_empty() && !text.contains(COMMAND_MARK) {
            return Ok(Added::Declined("this command is your own, and stays".into()));
        }
        let (_, command) = COMMANDS
            .iter()
            .find(|(name, _)| *name == self.0)
            .context("there is no such command")?;
        Ok(Added::Text(
            command
                .replace(COMMAND_MARK, &format!("{COMMAND_MARK}\n{OWN_MARK}"))
                .replace(CLAUDE_TOOL_PREFIXES[1], CLAUDE_TOOL_PREFIXES[0])
                .replace(PLUGINS_PROGRAM, &site.shell_line(&[])),
        ))
    }

    fn remove(&self, _: &Site, text: &str, original: &str) -> anyhow::Result<String> {
        let theirs = if original.contains(OWN_MARK) { "" } else { original };
        let is_ours = text.contains(OWN_MARK) && text.contains(COMMAND_MARK);
        Ok(if is_ours { theirs.into() } else { text.into() })
    }
}
