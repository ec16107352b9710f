//! `dispatch.launchers`: the only commands that a master can have run here.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::Deserialize;

use super::{DispatchConfig, built_in, expand_home, reader::Reader};
use crate::{dispatch::BUILT_IN_LAUNCHER, text::Name};

const DEFAULT_MAX: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub struct Launcher<Folder = PathBuf> {
    /// Never empty. `{name}` stands for the worker's name.
    pub command: Vec<String>,
    pub input: Input,
    pub cwd: Folder,
    pub env: BTreeMap<String, String>,
    /// Absolute, or within the data root.
    pub env_file: Option<PathBuf>,
    /// How many of its workers may run at once.
    pub max: usize,
    /// Whether a master's checks may run in its workers' worktrees.
    pub run_checks: bool,
    /// What runs in a new worktree before the worker does. Never empty.
    pub setup: Option<Vec<String>>,
}

impl Launcher {
    /// Whether it runs the built-in command for Codex, which lasts only if Codex runs our hooks.
    pub fn needs_codex_hooks(&self) -> bool {
        self.command == built_in::command("codex")
    }

    /// Whether it runs a Claude Code that reports its turns as JSON, and takes `--resume` at the end
    /// of the command. One that is told which conversation to use must be left to that.
    pub fn is_resumable(&self) -> bool {
        let has =
            |wanted: &str| self.command.iter().any(|word| word.split('=').next() == Some(wanted));
        let streams = self.command.join("=").contains("--output-format=stream-json");
        let chooses = [
            "--",
            "--resume",
            "-r",
            "--continue",
            "-c",
            "--session-id",
            "--no-session-persistence",
        ];
        self.command.iter().any(|word| matches!(program_name(word), "claude" | "claude-code"))
            && streams
            && !chooses.into_iter().any(has)
    }
}

/// The command that has the system's shell run `line`.
pub fn in_shell(line: &str) -> Vec<String> {
    let shell: &[&str] = if cfg!(windows) { &["cmd", "/D", "/C"] } else { &["sh", "-c", "--"] };
    shell.iter().copied().chain([line]).map(Into::into).collect()
}

/// `word` without a folder, an extension or a version.
fn program_name(word: &str) -> &str {
    let name = word.rsplit(['/', '\\']).next().unwrap_or_default();
    name.split(['.', '@']).next().unwrap_or_default()
}

/// What a worker's standard input is. Nothing is ever written to it.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Input {
    /// For a client that ends when its input does.
    Open,
    /// For a client that reads its input to the end before it starts.
    Closed,
}

impl Input {
    /// Works out which input the client in `command` needs. Every word is looked at, because the
    /// client may follow a wrapper such as `npx` or `env`.
    fn needed_by(command: &[String]) -> Self {
        for (at, word) in command.iter().enumerate() {
            let has = |wanted: &str| command[at + 1..].iter().any(|word| word == wanted);
            let reads_to_the_end = match program_name(word) {
                "codex" => has("exec") || has("e"),
                "opencode" | "opencode-ai" => has("run"),
                "gemini" | "gemini-cli" => has("-p") || has("--prompt"),
                _ => false,
            };
            if reads_to_the_end {
                return Self::Closed;
            }
        }
        Self::Open
    }
}

/// The launchers by name. One that cannot be read stays listed with its error, so that the built-in
/// launcher does not run in its place.
pub(super) type Launchers = BTreeMap<String, Result<Launcher<Option<PathBuf>>, String>>;

/// Quotes around a number or a flag make no difference.
#[derive(Deserialize)]
#[serde(untagged)]
enum Argument {
    Text(String),
    Number(serde_json::Number),
    Flag(bool),
}

impl From<Argument> for String {
    fn from(word: Argument) -> Self {
        match word {
            Argument::Text(text) => text,
            Argument::Number(number) => number.to_string(),
            Argument::Flag(flag) => flag.to_string(),
        }
    }
}

#[derive(Deserialize)]
#[serde(try_from = "Vec<Argument>")]
pub struct Command(pub(super) Vec<String>);

impl TryFrom<Vec<Argument>> for Command {
    type Error = &'static str;

    fn try_from(words: Vec<Argument>) -> Result<Self, Self::Error> {
        if words.is_empty() {
            return Err("empty");
        }
        Ok(Self(words.into_iter().map(Into::into).collect()))
    }
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Setup {
    Line(String),
    Words(Command),
}

impl Launcher<Option<PathBuf>> {
    fn built_in(name: &str) -> Self {
        let command = built_in::command(name);
        Self {
            input: Input::needed_by(&command),
            command,
            cwd: None,
            env: built_in::environment(name),
            env_file: None,
            max: DEFAULT_MAX,
            // Its worker has a shell anyway.
            run_checks: true,
            setup: None,
        }
    }

    /// A launcher that gives no command has that of the built-in one with its name.
    fn completed(mut self, name: &str, input: Option<Input>) -> Self {
        if self.command.is_empty() {
            let built_in = Self::built_in(name);
            self.command = built_in.command;
            self.env = built_in.env.into_iter().chain(self.env).collect();
        }
        Self { input: input.unwrap_or_else(|| Input::needed_by(&self.command)), ..self }
    }

    /// Whether its user has narrowed what the default launcher allows, which another built-in one would undo.
    fn is_restricted(&self) -> bool {
        self.max == 0 || !self.run_checks || self.command != built_in::command(BUILT_IN_LAUNCHER)
    }
}

pub(super) fn read_all(file: &mut Reader) -> Launchers {
    let read = |file: &mut Reader| {
        let command =
            file.whole("command", r#"a list of words, such as ["codex", "exec", "PROMPT"]"#);
        let env: Option<BTreeMap<String, Argument>> =
            file.whole("env", "an object of names and values");
        let run_checks = file.flag("runChecks").unwrap_or(command.is_none());
        let setup =
            file.whole("setup", r#"a line for a shell, such as "npm ci", or a list of words"#);
        let setup = setup.map(|setup| match setup {
            Setup::Line(line) => in_shell(&line),
            Setup::Words(Command(words)) => words,
        });
        let command = command.map(|Command(words)| words).unwrap_or_default();
        let input = file.whole("input", r#""open" or "closed""#);
        let launcher = Launcher {
            input: Input::Open,
            command,
            cwd: file.text("cwd").map(expand_home),
            env: env.into_iter().flatten().map(|(name, value)| (name, value.into())).collect(),
            env_file: file.text("envFile").map(expand_home),
            max: file.number("max", 0..=100).unwrap_or(DEFAULT_MAX),
            run_checks,
            setup,
        };
        (launcher, input)
    };

    let mut launchers = Launchers::new();
    for (name, read) in file.named("dispatch.launchers", read) {
        let launcher = read.map(|(launcher, input)| launcher.completed(&name, input));
        launchers.insert(name, launcher);
    }
    let default = launchers
        .entry(BUILT_IN_LAUNCHER.into())
        .or_insert_with(|| Ok(Launcher::built_in(BUILT_IN_LAUNCHER)));
    if default.as_ref().is_ok_and(|default| !default.is_restricted()) {
        for name in built_in::OTHERS {
            launchers.entry(name.into()).or_insert_with(|| Ok(Launcher::built_in(name)));
        }
    }
    launchers
}

impl DispatchConfig {
    /// Returns the launcher `name`, with its working folder resolved. `project` is the master's
    /// project folder, if the master is on this station.
    pub fn launcher(&self, name: &Name, project: Option<&Path>) -> Result<Launcher, String> {
        let found = self.launchers.get(name.as_str());
        let name = name.quoted();
        let names = || self.launchers.keys().cloned().collect::<Vec<_>>().join(", ");
        let found = found
            .ok_or_else(|| format!("There is no launcher {name}. The station has: {}.", names()))?;
        let Launcher { command, input, cwd, env, env_file, max, run_checks, setup } =
            found.clone().map_err(|why| format!("Launcher {name} cannot be used: {why}."))?;

        let cwd = match (cwd, project) {
            (Some(cwd), _) if cwd.is_absolute() => cwd,
            (cwd, Some(project)) => project.iter().chain(cwd.iter().flatten()).collect(),
            (_, None) => {
                return Err(format!(
                    "Launcher {name} needs an absolute cwd: the master has no project folder on that station."
                ));
            }
        };
        Ok(Launcher { command, input, cwd, env, env_file, max, run_checks, setup })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_that_reads_its_input_to_the_end_gets_none() {
        for (command, input) in [
            ("codex exec work", Input::Closed),
            (r"C:\bin\codex.cmd -c a=b exec work", Input::Closed),
            ("npx @openai/codex@latest exec work", Input::Closed),
            ("opencode run work", Input::Closed),
            ("gemini -p work", Input::Closed),
            ("codex app-server", Input::Open),
            ("docker exec box codex app-server", Input::Open),
            ("claude -p --input-format stream-json", Input::Open),
        ] {
            let words: Vec<String> = command.split(' ').map(Into::into).collect();
            assert_eq!(Input::needed_by(&words), input, "{command}");
        }
    }
}
