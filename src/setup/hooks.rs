//! Hooks in a client's JSON settings. Claude Code, Codex and Gemini CLI nest them alike.

use jsonc_parser::cst::CstNode;
use serde::{Deserialize, Serialize};
use serde_json::Map;

use super::{
    Added, Edit, SERVER, Site,
    json::{self, Dialect, Json},
};

/// The timeout of a hook that waits. It is about the longest that a client's timers accept.
pub const WAITING_SECONDS: u32 = 2_000_000;

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Call {
    Command(Command),
    McpTool { server: String, tool: String, input: Map<String, serde_json::Value> },
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Command {
    pub command: String,
    /// With these, no shell reads `command`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub args: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub async_rewake: Option<bool>,
    /// In milliseconds for Gemini CLI, and otherwise in seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<u32>,
    /// For Codex, in tokens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub additional_context_limit: Option<u32>,
}

impl Command {
    pub fn through_shell(site: &Site, command: &[&str]) -> Self {
        Self { command: site.shell_line(command), ..Self::default() }
    }

    pub fn runs(&self, site: &Site, command: &str) -> bool {
        match &self.args {
            Some(args) => site.is_ours(&self.command) && args.iter().any(|word| word == command),
            None => site.is_our_line(&self.command, command),
        }
    }
}

impl Call {
    /// The fields that set-up keeps up to date. The user may tune the others.
    fn essence(&self) -> (&str, Option<&[String]>, Option<bool>) {
        match self {
            Self::Command(call) => (&call.command, call.args.as_deref(), call.async_rewake),
            Self::McpTool { tool, .. } => (tool, None, None),
        }
    }

    fn is_ours(&self, site: &Site) -> bool {
        match self {
            Self::Command(call) => call.runs(site, "hook"),
            Self::McpTool { server, .. } => server == SERVER,
        }
    }
}

/// Our hooks for one event.
#[derive(Serialize)]
pub struct Group {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matcher: Option<String>,
    pub hooks: Vec<Call>,
}

/// One of our hooks in a file.
pub struct Found {
    pub call: Call,
    /// The number of its group among the event's, and its own within the group.
    pub position: (usize, usize),
    group: CstNode,
    hook: CstNode,
}

pub fn found(site: &Site, file: &Json, event: &str) -> Vec<Found> {
    let mut found = Vec::new();
    for (number, group) in file.items(&["hooks", event]).into_iter().enumerate() {
        let hooks = group.as_object().and_then(|group| group.array_value("hooks"));
        for (within, hook) in hooks.into_iter().flat_map(|hooks| hooks.elements()).enumerate() {
            if let Some(call) = json::read(&hook).filter(|call: &Call| call.is_ours(site)) {
                found.push(Found { call, position: (number, within), group: group.clone(), hook });
            }
        }
    }
    found
}

/// Removes our hooks for `event`, and returns whether there were any.
fn take_out(site: &Site, file: &Json, event: &str) -> bool {
    let found = found(site, file, event);
    for Found { group, hook, .. } in &found {
        let is_alone = hook
            .parent()
            .is_some_and(|hooks| hooks.children_exclude_trivia_and_tokens().len() == 1);
        let unwanted = if is_alone { group } else { hook };
        unwanted.clone().remove();
    }
    !found.is_empty()
}

pub struct Hooks {
    pub dialect: Dialect,
    pub events: &'static [&'static str],
    pub group: fn(&Site, &str) -> Group,
}

impl Edit for Hooks {
    fn add(&self, site: &Site, text: &str) -> anyhow::Result<Added> {
        let file = Json::parse(text, self.dialect)?;
        for &event in self.events {
            let group = (self.group)(site, event);
            let found = found(site, &file, event);
            if !found.iter().map(|it| it.call.essence()).eq(group.hooks.iter().map(Call::essence)) {
                take_out(site, &file, event);
                file.push(&["hooks", event], &group)?;
            }
        }
        file.added()
    }

    fn remove(&self, site: &Site, text: &str, original: &str) -> anyhow::Result<String> {
        let file = Json::parse(text, self.dialect)?;
        let original = Json::parse(original, self.dialect)?;
        for &event in self.events {
            if take_out(site, &file, event) {
                file.prune(&["hooks", event], &original);
            }
        }
        Ok(file.to_string())
    }
}
