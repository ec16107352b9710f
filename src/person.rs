//! Tells the person's own shell from one that a session or a worker has started.
//!
//! This keeps a model from answering for its user by running a command. It is no proof against one
//! that sets out to hide where it runs, as `docs/security.md` explains.

use waystation_protocol::{
    error::{Code, Failure},
    session::DispatchRole,
};

use crate::{process::keepers_logs, root::variable};

/// What clients set for the commands that their models run. `CLAUDECODE` is not among them, because
/// Claude Code's editor extensions set it in the person's own terminals too.
const SESSION_VARIABLES: [&str; 9] = [
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_CODE_CHILD_SESSION",
    "CLAUDE_CODE_MESSAGING_SOCKET",
    "CODEX_THREAD_ID",
    "GEMINI_CLI",
    "OPENCODE",
    "DSH_SESSION_ID",
    "AI_AGENT",
    "WAYSTATION_SESSION_ID",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Shell {
    Person,
    /// With the variable that shows it.
    Session(&'static str),
    Worker,
}

impl Shell {
    pub fn here() -> Self {
        if is_worker() || is_below_keeper() {
            return Self::Worker;
        }
        SESSION_VARIABLES
            .into_iter()
            .find(|name| variable(name).is_some())
            .map_or(Self::Person, Self::Session)
    }
}

pub fn dispatch_role() -> anyhow::Result<Option<DispatchRole>> {
    let Some(role) = variable("WAYSTATION_ROLE") else { return Ok(None) };
    Ok(Some(match role.trim().to_lowercase().as_str() {
        "master" => DispatchRole::Master,
        "slave" | "worker" => {
            DispatchRole::Worker(variable("WAYSTATION_MASTER").map(|name| name.trim().into()))
        }
        _ => anyhow::bail!("WAYSTATION_ROLE is {role:?}; use master or worker"),
    }))
}

/// Whether this process is a worker's client, or was started by one.
pub fn is_worker() -> bool {
    matches!(dispatch_role(), Ok(Some(DispatchRole::Worker(_))))
}

/// Whether this process is a spawned worker's client, or was started by one.
pub fn is_spawned_worker() -> bool {
    is_worker() && is_below_keeper()
}

fn is_below_keeper() -> bool {
    keepers_logs().next().is_some()
}

/// Fails unless the person runs this command. `what` begins the sentence that says so.
pub fn require(what: &str) -> Result<(), Failure> {
    let place = match Shell::here() {
        Shell::Person => return Ok(()),
        Shell::Session(variable) => format!("a session's shell, where {variable} is set"),
        Shell::Worker => "a worker's shell".into(),
    };
    Err(Code::PersonRequired.because(format!("{what} is for the person, and this is {place}.")))
}
