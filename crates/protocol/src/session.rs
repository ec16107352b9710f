//! What is known of a session, and how one is named in an argument.

use serde::{Deserialize, Serialize};

use crate::{
    error::{Code, Failure},
    ids::{SessionCode, SessionId},
    text::Name,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Presence {
    Idle,
    Busy,
    /// It waits for its user.
    Waiting,
    /// Its bridge, or its station's link, is gone but may return.
    Away,
    /// Closed, in a lasting collab. Its mail waits until it is resumed.
    Dormant,
    /// Its station has been silent for `sessionSeatTimeoutMs`.
    Offline,
    /// It is connected, and its client tells no more than that.
    #[default]
    #[serde(other)]
    Online,
}

/// How mail reaches a session's model without the model asking for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Wake {
    Push,
    /// The client is told that there is mail, and its model reads the inbox.
    Bell,
    /// Only when the client runs a hook.
    Hooks,
    /// The user has turned inbound messages off, and hooks respect that too.
    Declined,
    #[default]
    #[serde(other)]
    Inbox,
}

/// The part in dispatch that a session was started for. No argument or message can change it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DispatchRole {
    Master,
    /// For any master, or only for the one that this names.
    Worker(Option<String>),
}

impl DispatchRole {
    pub fn role(&self) -> Role {
        match self {
            Self::Master => Role::Master,
            Self::Worker(_) => Role::Slave,
        }
    }
}

/// Whether a person is taken to be at a session's client.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Interactivity {
    Interactive,
    #[default]
    #[serde(other)]
    Headless,
}

/// What a session's client does without asking its user.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Permissions {
    /// It bypasses permission prompts, as far as is known.
    pub bypasses: bool,
    /// It was started so that it can. Its user may switch to that mode while it is idle, and no hook
    /// would say so before the next push is read.
    pub may_bypass: bool,
}

impl Permissions {
    pub const BYPASSES: Self = Self { bypasses: true, may_bypass: true };
    pub const MAY_BYPASS: Self = Self { bypasses: false, may_bypass: true };

    /// Whether direct mail could make it do what the sender would have been asked about.
    pub fn is_guarded(self) -> bool {
        self.bypasses || self.may_bypass
    }
}

/// Which tools a session is shown. It can call the others too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Toolset {
    #[default]
    Plain,
    Worker,
    Master,
}

impl Toolset {
    /// The tools of a session that no group has claimed.
    pub fn of(role: Option<&DispatchRole>) -> Self {
        match role {
            None => Self::Plain,
            Some(DispatchRole::Worker(_)) => Self::Worker,
            Some(DispatchRole::Master) => Self::Master,
        }
    }
}

/// What one station tells another of a session. Strangers get only the code.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionCard {
    pub session_code: SessionCode,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub presence: Option<Presence>,
}

/// Something that a session argument can name.
pub trait Nameable {
    fn code(&self) -> SessionCode;
    fn name(&self) -> Option<&Name>;
}

impl Nameable for SessionCard {
    fn code(&self) -> SessionCode {
        self.session_code
    }

    fn name(&self) -> Option<&Name> {
        self.name.as_ref()
    }
}

/// The one candidate that `wanted` names by full id, exact code or unique name.
pub fn pick<'a, C: Nameable>(wanted: &str, candidates: &[&'a C]) -> Result<&'a C, Failure> {
    let as_code = wanted.parse().ok();
    let as_id = wanted.parse::<SessionId>().ok().map(|id| id.code());
    let has_code = |candidate: &&C| [as_code, as_id].contains(&Some(candidate.code()));
    let has_name = |candidate: &&C| candidate.name().is_some_and(|name| name.as_str() == wanted);

    let mut found: Vec<_> = candidates.iter().copied().filter(has_code).collect();
    if found.is_empty() {
        found = candidates.iter().copied().filter(has_name).collect();
    }

    let wanted = Name::fitted(wanted).quoted();
    let problem = match found[..] {
        [one] => return Ok(one),
        [] => format!("No session here is called {wanted}"),
        _ => format!("{} sessions are called {wanted}", found.len()),
    };
    Err(Code::InvalidTargets.because(problem).hint(list(candidates)))
}

/// The hint that names all `candidates`.
pub fn list<C: Nameable>(candidates: &[&C]) -> String {
    if candidates.is_empty() {
        return "There is no session to choose from.".into();
    }

    let label = |candidate: &&C| match candidate.name() {
        Some(name) => format!("{} ({})", candidate.code(), name.quoted()),
        None => candidate.code().to_string(),
    };
    let labels: Vec<_> = candidates.iter().map(label).collect();
    format!("Use one of these session codes: {}.", labels.join(", "))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Role {
    Manager,
    Member,
    /// Of a forum.
    Originator,
    Master,
    /// A worker.
    Slave,
    /// Either side of a direct conversation.
    Peer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum SessionKind {
    /// An AI client with a bridge.
    Client,
    /// A person or a script on the command line. Its seats last until it leaves.
    Command,
}
