//! What Gemini CLI gets: the server, hooks, and a policy that allows its everyday tools.

use std::path::PathBuf;

use super::{
    Added, Edit, Part, Placed, SERVER, Site, everyday_tools,
    hooks::{Call, Command, Group, Hooks, WAITING_SECONDS},
    json::{Dialect, Json},
    own_file::OwnFile,
    user_file::UserFile,
};
use crate::{bridge::gemini::SUBAGENT_TOOL, root::variable};

const POLICY_MARK: &str = "# waystation-managed-policy";
/// The lowest among the user's policies, so that any rule of their own outranks ours.
const PRIORITY: u8 = 0;

pub const HOOKS: Hooks = Hooks {
    dialect: Dialect::Comments,
    events: &[
        "SessionStart",
        "BeforeAgent",
        "BeforeTool",
        "AfterTool",
        "AfterAgent",
        "Notification",
    ],
    group,
};

pub const POLICY: OwnFile =
    OwnFile { mark: POLICY_MARK, text: policy, loss: "`gemini -p` shows no waystation tool" };

fn group(site: &Site, event: &str) -> Group {
    let mut hook = Command::through_shell(site, &["hook", "--client=gemini"]);
    // In a spawned worker it waits for mail.
    if event == "AfterAgent" {
        hook.timeout = Some(WAITING_SECONDS * 1_000);
    }
    let matcher = if event == "BeforeTool" { Some(format!("^{SUBAGENT_TOOL}$")) } else { None };
    Group { matcher, hooks: vec![Call::Command(hook)] }
}

fn policy() -> String {
    let mut text = format!(
        "{POLICY_MARK}: `waystation setup` rewrites this file, and `waystation uninstall` removes it.\n"
    );
    for tool in everyday_tools() {
        text += &format!(
            "\n[[rule]]\nmcpName = \"{SERVER}\"\ntoolName = \"{tool}\"\ndecision = \"allow\"\npriority = {PRIORITY}\n"
        );
    }
    text
}

fn folder(site: &Site) -> PathBuf {
    variable("GEMINI_CLI_HOME").map_or(site.home.clone(), PathBuf::from).join(".gemini")
}

pub fn parts(site: &Site) -> Vec<Placed> {
    let dir = folder(site);
    vec![
        (dir.join("settings.json"), Part::GeminiServer),
        (dir.join("settings.json"), Part::GeminiHooks),
        (dir.join("policies").join("waystation.toml"), Part::GeminiPolicy),
    ]
}

fn parse(text: &str) -> anyhow::Result<Json> {
    Json::parse(text, Dialect::Comments)
}

pub fn runs_hooks(site: &Site) -> bool {
    let text = UserFile::read(&folder(site).join("settings.json")).unwrap_or_default().text();
    parse(&text).is_ok_and(|file| file.get(&["hooksConfig", "enabled"]) != Some(false))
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
