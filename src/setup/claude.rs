//! What Claude Code gets: the server, hooks, allowed tools, a status line and slash commands.

use anyhow::Context;
use jsonc_parser::cst::CstNode;
use serde::{Deserialize, Serialize};

use super::{
    Added, Client, Edit, Part, Placed, SERVER, Site, everyday_tools,
    json::{self, Dialect, Json},
    qualified,
};
use crate::{
    bridge::claude::{callers, config_dir},
    root::variable,
};

macro_rules! commands {
    ($($name:literal),+) => { [$(($name, include_str!(concat!("../../commands/", $name, ".md")))),+] };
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
/// This hook is installed only for the tools that must know their caller.
const BEFORE_CALL: &str = "PreToolUse";
/// This hook waits for the person.
const PERMISSION: &str = "PermissionRequest";
/// Each event, and whether it leaves the session idle.
const EVENTS: [(&str, bool); 7] = [
    ("SessionStart", true),
    ("UserPromptSubmit", false),
    (BEFORE_CALL, false),
    (PERMISSION, false),
    ("PostToolUse", false),
    ("SubagentStart", false),
    ("Stop", true),
];
/// The timeout of the hooks that wait. It is about the longest that the client's timers accept.
const WAIT_HOOK_SECONDS: u32 = 2_000_000;

pub fn parts(site: &Site) -> Vec<Placed> {
    let dir = config_dir();
    let state_dir = if variable("CLAUDE_CONFIG_DIR").is_some() { &dir } else { &site.home };
    let mut parts = vec![(state_dir.join(".claude.json"), Part::ClaudeServer)];
    for part in [Part::ClaudePermissions, Part::ClaudeHooks, Part::ClaudeStatusLine] {
        parts.push((dir.join("settings.json"), part));
    }
    for (name, _) in COMMANDS {
        let file = dir.join("commands").join(format!("{name}.md"));
        parts.push((file, Part::ClaudeCommand(name.into())));
    }
    parts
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

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Call {
    #[serde(rename = "type")]
    kind: CallKind,
    command: String,
    /// With these, no shell reads `command`.
    #[serde(skip_serializing_if = "Option::is_none")]
    args: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    async_rewake: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timeout: Option<u32>,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum CallKind {
    Command,
}

impl Call {
    fn through_shell(site: &Site, command: &[&str]) -> Self {
        Self {
            kind: CallKind::Command,
            command: site.shell_line(command),
            args: None,
            async_rewake: None,
            timeout: None,
        }
    }

    /// On Windows the shell may be Git Bash or PowerShell, and no quoting suits both.
    fn hook(site: &Site, command: &[&str]) -> Self {
        let call = Self::through_shell(site, command);
        if cfg!(windows) {
            Self { command: site.program.clone(), args: Some(site.arguments(command)), ..call }
        } else {
            call
        }
    }

    /// The fields that set-up keeps up to date. The user may tune the others.
    fn essence(&self) -> (&str, Option<&[String]>, Option<bool>) {
        (&self.command, self.args.as_deref(), self.async_rewake)
    }

    fn runs(&self, site: &Site, command: &str) -> bool {
        match &self.args {
            Some(args) => site.is_ours(&self.command) && args.iter().any(|word| word == command),
            None => site.is_our_line(&self.command, command),
        }
    }
}

pub struct Hooks;

impl Hooks {
    /// Our hooks for `event`, each with the group that holds it.
    fn found(site: &Site, file: &Json, event: &str) -> Vec<(CstNode, CstNode, Call)> {
        let in_group = |group: CstNode| {
            let hooks = group.as_object().and_then(|group| group.array_value("hooks"));
            let hooks = hooks.into_iter().flat_map(|hooks| hooks.elements());
            hooks.filter_map(move |hook| {
                Some((group.clone(), hook.clone(), json::read::<Call>(&hook)?))
            })
        };
        let all = file.items(&["hooks", event]).into_iter().flat_map(in_group);
        all.filter(|(.., call)| call.runs(site, "hook")).collect()
    }

    /// Removes our hooks for `event`, and returns whether there were any.
    fn take_out(site: &Site, file: &Json, event: &str) -> bool {
        let found = Self::found(site, file, event);
        for (group, hook, _) in &found {
            let is_alone = hook
                .parent()
                .is_some_and(|hooks| hooks.children_exclude_trivia_and_tokens().len() == 1);
            let unwanted = if is_alone { group } else { hook };
            unwanted.clone().remove();
        }
        !found.is_empty()
    }
}

impl Edit for Hooks {
    fn add(&self, site: &Site, text: &str) -> anyhow::Result<Added> {
        #[derive(Serialize)]
        struct Group {
            #[serde(skip_serializing_if = "Option::is_none")]
            matcher: Option<String>,
            hooks: Vec<Call>,
        }

        let file = parse(text)?;
        for (event, leaves_idle) in EVENTS {
            let timeout = if event == PERMISSION { Some(WAIT_HOOK_SECONDS) } else { None };
            let mut hooks = vec![Call { timeout, ..Call::hook(site, &["hook"]) }];
            if leaves_idle {
                hooks.push(Call {
                    async_rewake: Some(true),
                    timeout: Some(WAIT_HOOK_SECONDS),
                    ..Call::hook(site, &["hook", "--wait"])
                });
            }

            let found = Self::found(site, &file, event);
            let is_up_to_date =
                found.iter().map(|(.., call)| call.essence()).eq(hooks.iter().map(Call::essence));
            if !is_up_to_date {
                Self::take_out(site, &file, event);
                let matcher = match event {
                    BEFORE_CALL => Some(callers::TOOLS.map(qualified).join("|")),
                    _ => None,
                };
                file.push(&["hooks", event], &Group { matcher, hooks })?;
            }
        }
        file.added()
    }

    fn remove(&self, site: &Site, text: &str, original: &str) -> anyhow::Result<String> {
        let file = parse(text)?;
        let original = parse(original)?;
        for (event, _) in EVENTS {
            if Self::take_out(site, &file, event) {
                file.prune(&["hooks", event], &original);
            }
        }
        Ok(file.to_string())
    }
}

pub struct Permissions;

impl Permissions {
    const ALLOW: [&str; 2] = ["permissions", "allow"];

    fn missing_from(file: &Json) -> Vec<String> {
        let present: Vec<String> = file.items(&Self::ALLOW).iter().filter_map(json::read).collect();
        everyday_tools().map(qualified).filter(|rule| !present.contains(rule)).collect()
    }
}

impl Edit for Permissions {
    /// Adds the rules only at the first set-up, so that a rule which the user has removed stays away.
    /// This runs before the hooks are added, and their absence shows that it is the first.
    fn add(&self, site: &Site, text: &str) -> anyhow::Result<Added> {
        let file = parse(text)?;
        let hooks = Hooks::found(site, &file, "SessionStart");
        let is_first_set_up = hooks.iter().all(|(.., call)| call.async_rewake.is_none());
        if is_first_set_up {
            for rule in Self::missing_from(&file) {
                file.push(&Self::ALLOW, &rule)?;
            }
        }
        file.added()
    }

    fn remove(&self, _: &Site, text: &str, original: &str) -> anyhow::Result<String> {
        let file = parse(text)?;
        let original = parse(original)?;
        let added = Self::missing_from(&original);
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
        file.get::<Call>(&Self::KEY).is_some_and(|call| call.runs(site, "statusline"))
    }
}

impl Edit for StatusLine {
    fn add(&self, site: &Site, text: &str) -> anyhow::Result<Added> {
        let file = parse(text)?;
        let ours = Call::through_shell(site, &["statusline"]);
        if Self::is_ours(site, &file) {
            file.set(&["statusLine", "command"], &ours.command)?;
        } else if !file.has(&Self::KEY) {
            file.set(&Self::KEY, &ours)?;
            // Mail arrives between the events on which the client redraws.
            file.set(&["statusLine", "refreshInterval"], &5)?;
        } else if file
            .get::<Call>(&Self::KEY)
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
                .replace("{{waystation}}", &site.shell_line(&[])),
        ))
    }

    fn remove(&self, _: &Site, text: &str, original: &str) -> anyhow::Result<String> {
        let theirs = if original.contains(OWN_MARK) { "" } else { original };
        let is_ours = text.contains(OWN_MARK) && text.contains(COMMAND_MARK);
        Ok(if is_ours { theirs.into() } else { text.into() })
    }
}
