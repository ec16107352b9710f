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

impl Group {
    /// Whether the hooks in a file are these.
    pub fn is(&self, found: &[Found]) -> bool {
        found.iter().map(|it| it.call.essence()).eq(self.hooks.iter().map(Call::essence))
    }
}

/// The number of a hook's group among the event's, and its own within the group.
pub type Position = (usize, usize);

/// One of our hooks in a file.
pub struct Found {
    pub call: Call,
    pub position: Position,
    group: CstNode,
    hook: CstNode,
}

fn hooks_of(group: &CstNode) -> Vec<CstNode> {
    let hooks = group.as_object().and_then(|group| group.array_value("hooks"));
    hooks.map(|hooks| hooks.elements()).unwrap_or_default()
}

pub fn found(site: &Site, file: &Json, event: &str) -> Vec<Found> {
    let mut found = Vec::new();
    for (number, group) in file.items(&["hooks", event]).into_iter().enumerate() {
        for (within, hook) in hooks_of(&group).into_iter().enumerate() {
            if let Some(call) = json::read(&hook).filter(|call: &Call| call.is_ours(site)) {
                found.push(Found { call, position: (number, within), group: group.clone(), hook });
            }
        }
    }
    found
}

/// How many hooks the group of `hook` has.
fn count_beside(hook: &CstNode) -> usize {
    hook.parent().map_or(0, |hooks| hooks.children_exclude_trivia_and_tokens().len())
}

fn is_whole_group(found: &[Found]) -> bool {
    found
        .iter()
        .all(|it| it.position.0 == found[0].position.0 && count_beside(&it.hook) == found.len())
}

/// Where each hook for `event` is, and where it will be once ours are gone. Ours will be nowhere.
pub fn moves(site: &Site, file: &Json, event: &str) -> Vec<(Position, Option<Position>)> {
    let ours: Vec<_> = found(site, file, event).iter().map(|found| found.position).collect();
    let mut moves = Vec::new();
    let mut kept_groups = 0;
    for (number, group) in file.items(&["hooks", event]).iter().enumerate() {
        let count = hooks_of(group).len();
        let mut kept = 0;
        for within in 0..count {
            if ours.contains(&(number, within)) {
                moves.push(((number, within), None));
            } else {
                moves.push(((number, within), Some((kept_groups, kept))));
                kept += 1;
            }
        }
        if kept > 0 || count == 0 {
            kept_groups += 1;
        }
    }
    moves
}

/// Removes our hooks for `event`, and returns whether there were any.
fn take_out(site: &Site, file: &Json, event: &str) -> bool {
    let found = found(site, file, event);
    for Found { group, hook, .. } in &found {
        let is_alone = count_beside(hook) == 1;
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
            if group.is(&found) {
                continue;
            }
            match found.first() {
                // Codex knows by their positions which hooks its user trusts, so the others keep theirs.
                Some(first) if is_whole_group(&found) => json::replace(&first.group, &group)?,
                _ => {
                    take_out(site, &file, event);
                    file.push(&["hooks", event], &group)?;
                }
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
