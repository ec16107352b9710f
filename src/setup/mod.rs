//! Set-up and removal: what waystation adds to other programs' files, and how it takes that out again.

pub mod cc_connect;
mod claude;
pub mod claude_plugin;
pub mod codex;
pub mod dsh;
pub mod firewall;
pub mod gemini;
mod hooks;
mod json;
pub mod launcher;
mod opencode;
mod own_file;
pub mod plan;
pub mod program;
pub mod receipt;
pub mod service;
mod toml;
mod user_file;

use std::path::{Path, PathBuf};

use actors::tools::CATALOGUE;
use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use waystation_protocol::config::built_in::CLAUDE_TOOL_PREFIXES;

use crate::root::DataRoot;

/// Our name among a client's MCP servers.
const SERVER: &str = "waystation";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, strum::Display, strum::EnumIter)]
pub enum Client {
    #[strum(serialize = "Claude Code")]
    Claude,
    Codex,
    #[strum(serialize = "opencode")]
    Opencode,
    #[strum(serialize = "Gemini CLI")]
    Gemini,
    #[strum(serialize = "DSH")]
    Dsh,
}

impl Client {
    pub fn program(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Opencode => "opencode",
            Self::Gemini => "gemini",
            Self::Dsh => "dsh",
        }
    }

    pub fn is_installed(self) -> bool {
        which::which(self.program()).is_ok()
    }

    /// Whether its waystation server is that of another data root, whose set-up must stay.
    fn serves_another_root(self, site: &Site) -> bool {
        let server = |(path, part): &Placed| {
            part.edit().server(&user_file::UserFile::read(path).ok()?.text())
        };
        self.parts(site).iter().find_map(server).is_some_and(|words| {
            let root = words.iter().skip_while(|word| *word != "--home").take(2);
            words.first().is_some_and(|program| site.is_ours(program))
                && !root.eq(&site.root_arguments)
        })
    }

    /// What set-up is to add now.
    pub fn wanted_parts(self, site: &Site) -> Vec<Placed> {
        let mut parts = self.parts(site);
        if self == Self::Claude {
            let is_wanted = claude::is_wanted(site);
            parts.retain(|(_, part)| is_wanted(part));
        }
        parts
    }

    /// All that set-up may have added.
    pub fn parts(self, site: &Site) -> Vec<Placed> {
        match self {
            Self::Claude => claude::parts(site),
            Self::Codex => codex::parts(),
            Self::Opencode => opencode::parts(site),
            Self::Gemini => gemini::parts(site),
            Self::Dsh => dsh::parts(site),
        }
    }
}

/// One thing that set-up adds to one file. These names are stored in receipts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Part {
    ClaudeServer,
    ClaudeHooks,
    ClaudePermissions,
    /// The same, for the names that the tools have in the plugin.
    ClaudePluginPermissions,
    ClaudeStatusLine,
    /// By its name.
    ClaudeCommand(String),
    CodexServer,
    CodexHooks,
    OpencodeServer,
    OpencodePlugin,
    GeminiServer,
    GeminiHooks,
    GeminiPolicy,
    DshPlugin,
    DshPatch,
    /// In the project of this name.
    CcConnectMaster(String),
    ViewerLauncher,
}

pub type Placed = (PathBuf, Part);

/// What a part makes of a file's text.
trait Edit {
    fn add(&self, site: &Site, text: &str) -> anyhow::Result<Added>;

    /// For a part that registers the server: the program and arguments that `text` has for it.
    fn server(&self, _text: &str) -> Option<Vec<String>> {
        None
    }

    /// `original` is the text before set-up first changed it. What was in that is the user's.
    fn remove(&self, site: &Site, text: &str, original: &str) -> anyhow::Result<String>;
}

enum Added {
    Text(String),
    /// The user has something of their own in its place. This is what they should be told.
    Declined(String),
}

impl Part {
    fn edit(&self) -> Box<dyn Edit + '_> {
        match self {
            Self::ClaudeServer => Box::new(claude::Server),
            Self::ClaudeHooks => Box::new(claude::HOOKS),
            Self::ClaudePermissions => Box::new(claude::Permissions(CLAUDE_TOOL_PREFIXES[0])),
            Self::ClaudePluginPermissions => Box::new(claude::Permissions(CLAUDE_TOOL_PREFIXES[1])),
            Self::ClaudeStatusLine => Box::new(claude::StatusLine),
            Self::ClaudeCommand(name) => Box::new(claude::SlashCommand(name)),
            Self::CodexServer => Box::new(codex::Server),
            Self::CodexHooks => Box::new(codex::HOOKS),
            Self::OpencodeServer => Box::new(opencode::Server),
            Self::OpencodePlugin => Box::new(opencode::PLUGIN),
            Self::GeminiServer => Box::new(gemini::Server),
            Self::GeminiHooks => Box::new(gemini::HOOKS),
            Self::GeminiPolicy => Box::new(gemini::POLICY),
            Self::DshPlugin => Box::new(dsh::PLUGIN),
            Self::DshPatch => Box::new(dsh::Patch),
            Self::CcConnectMaster(project) => Box::new(cc_connect::Master(project)),
            Self::ViewerLauncher => Box::new(launcher::Launcher),
        }
    }

    pub fn label(&self) -> &'static str {
        match self {
            Self::ClaudeServer | Self::CodexServer | Self::OpencodeServer | Self::GeminiServer => {
                "MCP server"
            }
            Self::ClaudeHooks | Self::CodexHooks | Self::GeminiHooks => "hooks",
            Self::ClaudePermissions | Self::ClaudePluginPermissions | Self::GeminiPolicy => {
                "allowed tools"
            }
            Self::ClaudeStatusLine => "status line",
            Self::ClaudeCommand(_) => "slash command",
            Self::OpencodePlugin | Self::DshPlugin => "plugin",
            Self::DshPatch => "plugin's entry",
            Self::CcConnectMaster(_) => "dispatch master",
            Self::ViewerLauncher => "opens the viewer",
        }
    }

    pub fn is_hooks(&self) -> bool {
        matches!(self, Self::ClaudeHooks | Self::CodexHooks | Self::GeminiHooks)
    }

    /// Whether mail or memory would not work as the docs say without this part.
    pub fn is_essential(&self) -> bool {
        !matches!(
            self,
            Self::ClaudePermissions
                | Self::ClaudePluginPermissions
                | Self::ClaudeStatusLine
                | Self::ClaudeCommand(_)
        )
    }
}

/// This installation, as other programs are to call it.
pub struct Site {
    pub home: PathBuf,
    pub root: DataRoot,
    program: String,
    /// The arguments that name a data root which is not the default.
    root_arguments: Vec<String>,
    /// Replaces a master prompt that is already in cc-connect's config.
    pub syncs_prompt: bool,
}

impl Site {
    pub fn new(root: DataRoot, program: &Path) -> anyhow::Result<Self> {
        let text = |path: &Path| match path.to_str() {
            Some(text) if !text.contains(char::is_control) => Ok(text.to_owned()),
            _ => Err(anyhow::anyhow!("{path:?} is no path that a settings file can hold")),
        };
        Ok(Self {
            home: std::env::home_dir().context("there is no home folder")?,
            program: text(program)?,
            root_arguments: if root.is_default {
                Vec::new()
            } else {
                vec!["--home".into(), text(&root.dir)?]
            },
            root,
            syncs_prompt: false,
        })
    }

    /// The site of the running program. Its name on `PATH` is used if it has one, because a package
    /// manager's link outlasts an upgrade and its target does not. A program from npm stands for the
    /// copy that set-up makes of it.
    pub fn here(root: DataRoot) -> anyhow::Result<Self> {
        let running = dunce::canonicalize(std::env::current_exe()?)?;
        let is_running = |path: &PathBuf| {
            path.is_absolute() && dunce::canonicalize(path).is_ok_and(|real| real == running)
        };
        if program::is_from_npm(&running) {
            return Self::new(root.clone(), &program::destination(&root)?);
        }
        let program = match which::which(SERVER) {
            Ok(on_path) if is_running(&on_path) => on_path,
            _ => running,
        };
        Self::new(root, &program)
    }

    pub fn program(&self) -> &str {
        &self.program
    }

    fn arguments(&self, command: &[&str]) -> Vec<String> {
        let mut arguments = self.root_arguments.clone();
        arguments.extend(command.iter().map(|word| word.to_string()));
        arguments
    }

    pub fn words(&self, command: &[&str]) -> Vec<String> {
        [vec![self.program.clone()], self.arguments(command)].concat()
    }

    /// For a POSIX shell, which on Windows is Git Bash.
    pub fn shell_line(&self, command: &[&str]) -> String {
        self.words(command).iter().map(|word| quoted(word)).collect::<Vec<_>>().join(" ")
    }

    /// Refuses a path in which `client` would replace something, and offers no way to escape that.
    fn check_literal(&self, client: Client, marks: &[&str]) -> anyhow::Result<()> {
        for word in self.words(&[]) {
            for mark in marks {
                ensure!(
                    !word.contains(mark),
                    "{client} would take the {mark} in {word} for a variable; use another folder"
                );
            }
        }
        Ok(())
    }

    /// Whether `program` is this product, of whatever release and wherever it lies.
    fn is_ours(&self, program: &str) -> bool {
        let name = program.rsplit(['/', '\\']).next();
        name == Some(SERVER) || program.ends_with("waystation.exe") || program == self.program
    }

    /// Whether `line` is nothing but a call of our `command`.
    fn is_our_line(&self, line: &str, command: &str) -> bool {
        let words = shlex::split(line).unwrap_or_default();
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        match words[..] {
            [program, "--home", _, called, ref flags @ ..] | [program, called, ref flags @ ..] => {
                self.is_ours(program)
                    && called == command
                    && flags.iter().all(|flag| flag.starts_with("--"))
            }
            _ => false,
        }
    }
}

/// Quotes `word` for a shell. The quotes also end after each `$` and `!`, which Claude Code would
/// otherwise act on in a slash command.
fn quoted(word: &str) -> String {
    let word = if cfg!(windows) { word.replace('\\', "/") } else { word.into() };
    let is_plain = |word: &str| word.chars().all(|c| c.is_alphanumeric() || "/._-:".contains(c));
    if is_plain(&word) {
        return word;
    }

    // PowerShell runs no quoted path, so on Windows a path in the home folder is written with `~`.
    if cfg!(windows)
        && let Some(home) = std::env::home_dir()
    {
        let home = home.to_string_lossy().replace('\\', "/") + "/";
        if let Some(rest) = word.strip_prefix(&home)
            && is_plain(rest)
        {
            return format!("~/{rest}");
        }
    }
    format!("'{}'", word.replace('\'', r"'\''").replace('$', "$''").replace('!', "!''"))
}

/// The tools that may run unasked. None of them joins anything or opens a gate.
fn everyday_tools() -> impl Iterator<Item = &'static str> {
    let read_only = CATALOGUE.iter().filter(|tool| tool.read_only).map(|tool| tool.name);
    read_only.chain(["ws_send_message", "ws_set_mute", "waystone_write"])
}

/// A tool's name as Claude Code writes it after set-up.
fn qualified(tool: &str) -> String {
    format!("{}{tool}", CLAUDE_TOOL_PREFIXES[0])
}
