//! Frames between the core and its local clients: bridges, hooks and the command line.

use std::{path::PathBuf, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, de};

use crate::{
    admin::{Admin, AdminAnswer},
    ask::{Closing, PermissionRequest},
    consent::{Dialog, Question},
    error::Failure,
    ids::{CallId, MsgId, Nonce, ReportId, SessionId},
    session::{DispatchRole, Interactivity, Permissions, Presence, Wake},
    text::{Name, client_len},
    time::Timestamp,
    workspace::Project,
};

/// A longer frame is refused by its length prefix.
pub const MAX_FRAME_BYTES: usize = 1024 * 1024;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum ToCore {
    /// Says which session this is. Sent again when the client's id changes.
    Attach(Attach),
    Profile(Profile),
    Call(Call),
    Cancel {
        call: CallId,
    },
    /// Says whether the mail of this lease has been written into the client.
    Settle {
        #[serde(rename = "handover")]
        lease: LeaseId,
        written: bool,
    },
    /// The outcome of a `Push`, and whether another may follow at once.
    Pushed {
        written: bool,
        ready: bool,
    },
    /// The client can take a push again.
    Ready,
    Hook(HookReport),
    /// From a hook that can wake its client. It is answered once there is mail, or once a newer
    /// hook of this kind is waiting.
    #[serde(rename = "vigil")]
    WaitHook(HookReport),
    /// From a hook whose client waits for permission. It is answered once its ask has ended, and the
    /// ask ends if the connection does.
    Permission(PermissionRequest),
    Admin {
        #[serde(deserialize_with = "by_name")]
        request: Admin,
    },
}

/// Reads a request only by its name. Inside a tagged enum, serde would also accept a variant's
/// index as its tag, and so read `"ask": 1` as `Stop`.
fn by_name<'de, D: Deserializer<'de>>(request: D) -> Result<Admin, D::Error> {
    Admin::deserialize(serde_json::Value::deserialize(request)?).map_err(de::Error::custom)
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum ToClient {
    /// The tools to list, if they may not be those that the bridge has started with. It comes before
    /// `Attached`, and whenever the session becomes a worker or stops being one.
    Catalogue {
        tools: Vec<ToolCard>,
    },
    Attached,
    /// The id belongs to a live client that started this one, so the bridge must attach with
    /// another.
    Inherited,
    /// A newer bridge has this session.
    Replaced,
    /// The last frame was not acted on.
    Refused {
        failure: Failure,
    },
    Reply {
        call: CallId,
        result: ToolResult,
        #[serde(rename = "handover")]
        lease: Option<LeaseId>,
    },
    Push(Push),
    /// For a client whose wake is `bell`: there is mail.
    Bell,
    /// A hook has shown that the client is reading its pushes.
    Reading,
    /// A hook has said whether the client bypasses permission prompts. The bridge keeps that for the
    /// next core.
    Bypasses {
        bypasses: bool,
    },
    HookAnswer(HookAnswer),
    Permission {
        closing: Closing,
    },
    Admin {
        answer: AdminAnswer,
    },
    /// The core is stopping on request: start no other until the next call.
    Stopping,
}

/// A tool, as `tools/list` shows it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolCard {
    pub name: String,
    pub about: String,
    pub read_only: bool,
    pub always_loaded: bool,
    pub schema: serde_json::Map<String, serde_json::Value>,
}

/// Names mail that is on its way to the model in a reply or a hook's output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LeaseId(pub u64);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attach {
    pub session: SessionId,
    /// Another id of the same conversation. Whichever of the two is known finds the session.
    pub also: Option<SessionId>,
    pub profile: Profile,
    /// None for the command line and for subagents, of which any number may share a session.
    pub bridge: Option<BridgeInfo>,
    /// It makes calls as the session, but does not change what is known of the session.
    #[serde(default)]
    pub is_subagent: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BridgeInfo {
    /// The same on every connection of one bridge.
    pub id: Nonce,
    pub started_at: Timestamp,
    /// Process ids from the client upwards.
    pub ancestors: Vec<u32>,
    /// What the client's hooks know it by.
    pub hook_key: Option<String>,
    /// The client's id for the conversation that it shows now.
    pub conversation: Option<SessionId>,
    /// Whether it can take a push now.
    pub ready: bool,
    /// The last push that was written, in case the core died before it heard so.
    pub last_push: Vec<MsgId>,
    pub release: Option<semver::Version>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub name: Name,
    pub presence: Presence,
    pub wake: Wake,
    #[serde(rename = "duty")]
    pub dispatch_role: Option<DispatchRole>,
    #[serde(rename = "attendance")]
    pub interactivity: Interactivity,
    pub project: Option<Arc<Project>>,
    #[serde(default)]
    pub permissions: Permissions,
}

impl Profile {
    /// Whether the session was started as a worker. One that a group has claimed was not.
    pub fn is_started_worker(&self) -> bool {
        matches!(self.dispatch_role, Some(DispatchRole::Worker(_)))
    }

    /// The profile of a session whose client has given only its name.
    pub fn named(name: Name) -> Self {
        Self {
            name,
            presence: Presence::default(),
            wake: Wake::default(),
            dispatch_role: None,
            interactivity: Interactivity::default(),
            project: None,
            permissions: Permissions::default(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    pub id: CallId,
    pub tool: String,
    /// Parsed by the core, which may be newer than the bridge.
    pub arguments: serde_json::Map<String, serde_json::Value>,
    /// An earlier attempt may have taken effect.
    pub repeat: bool,
    pub dialog: Dialog,
    #[serde(default)]
    pub origin: Origin,
}

/// Who within a session makes a call, and from where.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Origin {
    /// What a subagent reads does not reach the session's own model.
    pub is_subagent: bool,
    /// The call is a command in a worker's shell, which acts as another session than the worker.
    #[serde(default)]
    pub is_in_workers_shell: bool,
    /// For a command: the session whose shell it runs in, which a group may have claimed.
    pub shells_session: Option<SessionId>,
    /// For a command that waits longer than one call can: the send stores nothing, and only goes on
    /// waiting for the answer to this message.
    pub question: Option<MsgId>,
    /// The folder of the caller's shell, with no link in it.
    pub shell: Option<PathBuf>,
    /// Set if that is in another worktree than the session's.
    pub project: Option<Arc<Project>>,
}

/// The text block of a tool's result.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ToolResult {
    /// False makes it an MCP error.
    pub ok: bool,
    pub json: String,
    /// Stands in for the result, if the call offered a dialog.
    pub question: Option<Question>,
}

impl ToolResult {
    pub fn new(outcome: Result<impl Serialize, impl Serialize>, unread: Option<u32>) -> Self {
        #[derive(Serialize)]
        struct Envelope<T> {
            ok: bool,
            #[serde(flatten)]
            body: T,
            #[serde(skip_serializing_if = "Option::is_none")]
            unread: Option<u32>,
        }

        let ok = outcome.is_ok();
        let json = match outcome {
            Ok(body) => super::to_json(&Envelope { ok, body, unread }),
            Err(body) => super::to_json(&Envelope { ok, body, unread }),
        };
        Self { ok, json, question: None }
    }
}

impl From<Failure> for ToolResult {
    fn from(failure: Failure) -> Self {
        Self::new(Err::<(), _>(failure), None)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Push {
    /// The sender, if there is just one.
    pub from: Option<Name>,
    pub text: String,
    pub msg_ids: Vec<MsgId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HookReport {
    /// A hook may both send a report and save it for the next core. The id makes it count once.
    #[serde(default = "ReportId::generate")]
    pub id: ReportId,
    pub session: SessionId,
    pub hook_key: Option<String>,
    pub event: HookEvent,
    pub memory: Option<MemoryInput>,
    /// The user accepts no messages in this session. A hook says so at the start, because the
    /// bridge may not have connected yet.
    #[serde(default)]
    pub declines_mail: bool,
    /// Whether the client bypasses permission prompts now, if it has said.
    pub bypasses: Option<bool>,
    /// The file that the tool has edited, with no link in its path.
    pub edited_file: Option<PathBuf>,
    #[serde(default)]
    pub carries: Carries,
    /// For a client whose bridge cannot tell.
    pub presence: Option<Presence>,
    /// For a hook that waits: it does so only if its session is a worker. A client that a worker's
    /// shell has started is none, although it has the worker's environment.
    #[serde(default)]
    pub waits_as_worker: bool,
}

/// What a client takes from a hook. Whatever else is due waits for another hook.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Carries {
    #[default]
    Everything,
    /// As `Everything`, but the client's limit counts bytes instead of characters.
    CountedInBytes,
    /// The model gets it as a developer's or the system's word, so it holds nothing that another
    /// session has sent, shared or named.
    OwnText,
    Nothing,
}

impl Carries {
    pub fn outside_text(self) -> bool {
        matches!(self, Self::Everything | Self::CountedInBytes)
    }

    /// The length of `text`, as the client's limit counts it.
    pub fn length_of(self, text: &str) -> usize {
        if self == Self::CountedInBytes { text.len() } else { client_len(text) }
    }
}

impl ReportId {
    pub fn generate() -> Self {
        Self(uuid::Uuid::now_v7())
    }
}

impl HookReport {
    /// A report that only names its session.
    pub fn bare(session: SessionId, hook_key: Option<String>, event: HookEvent) -> Self {
        Self {
            id: ReportId::generate(),
            session,
            hook_key,
            event,
            memory: None,
            declines_mail: false,
            bypasses: None,
            edited_file: None,
            carries: Carries::Everything,
            presence: None,
            waits_as_worker: false,
        }
    }

    /// Whether the memory would be wrong if it missed this report.
    pub fn is_vital(&self) -> bool {
        let Some(input) = &self.memory else { return false };
        let empties_context = matches!(
            self.event,
            HookEvent::Start { .. }
                | HookEvent::Compacted
                | HookEvent::Subagent { is_new: true, .. }
        );
        empties_context || input.typed.is_some() || !input.scheduled.is_empty()
    }
}

/// What a hook tells the memory.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MemoryInput {
    pub project: Project,
    /// The part of a prompt that a person typed, with its secrets masked.
    pub typed: Option<String>,
    /// The tool that was used edits files.
    #[serde(default)]
    pub edited: bool,
    /// The shell command that is about to run or has just run, with its secrets masked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// How many tokens the context has, if the client tells.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context_tokens: Option<u32>,
    #[serde(default)]
    pub is_worker: bool,
    /// The prompts that the model has scheduled for itself.
    #[serde(default)]
    pub scheduled: Vec<PromptDigest>,
}

/// A digest of the start of a prompt's first line.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PromptDigest(Nonce);

impl PromptDigest {
    /// A client lists only the start of a long prompt.
    const CHARS: usize = 100;

    /// The secrets in `prompt` must be masked already.
    pub fn of(prompt: &str) -> Self {
        let line = prompt.trim_start().lines().next().unwrap_or_default().trim_end();
        let start: String = line.chars().take(Self::CHARS).collect();
        Self(Nonce(super::ids::digest(&[start.as_bytes()])))
    }
}

/// The client's id for a subagent.
pub type AgentId = Name;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum HookEvent {
    /// `cleared`: the conversation goes on under a new id.
    Start {
        cleared: bool,
    },
    /// A prompt was submitted. `pushed` lists the mail in it, `typed` says that a person wrote some
    /// of it, and `only_pushes` says that it holds nothing but that mail.
    Prompt {
        pushed: Vec<MsgId>,
        typed: bool,
        only_pushes: bool,
    },
    /// The context was replaced by a summary, perhaps in mid-turn.
    Compacted,
    ToolUsed,
    TurnEnded,
    /// A subagent has used a tool or, if `is_new`, has just started.
    Subagent {
        agent: AgentId,
        is_new: bool,
    },
    /// A shell command is about to run. Only the memory answers this.
    BeforeCommand {
        agent: Option<AgentId>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "kebab-case")]
pub enum HookAnswer {
    Nothing,
    Context {
        text: String,
        #[serde(rename = "handover")]
        lease: LeaseId,
        /// For the person, and not the model.
        #[serde(skip_serializing_if = "Option::is_none")]
        notice: Option<String>,
    },
    /// The prompt is a late push of mail that the model already has.
    Discard,
}
