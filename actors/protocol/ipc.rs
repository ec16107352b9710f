//! Frames between the core and its local clients: bridges, hooks and the command line.

use std::{collections::BTreeSet, net::SocketAddr, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{
    consent::{Dialog, Question},
    error::Failure,
    ids::{CallId, CollabId, MsgId, Nonce, SessionId, StationId},
    ledger::CollabState,
    memory::{Cue, Project},
    session::{Attendance, Duty, Presence, SessionCard, Wake},
    team::Grant,
    text::Name,
    time::Timestamp,
};
use crate::memory::{orders::Order, write::Written};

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
    /// Whether what was handed over has been written into the client.
    Settle {
        handover: HandoverId,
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
    /// From a hook that can wake its client. It is answered once there is mail, or a newer one waits.
    Vigil(HookReport),
    Admin {
        request: Admin,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum ToClient {
    /// Comes before `Attached`, for a bridge of another release.
    Catalogue {
        tools: Vec<ToolCard>,
    },
    Attached,
    /// The id belongs to a live client that started this one: attach with another.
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
        handover: Option<HandoverId>,
    },
    Push(Push),
    /// For a client whose wake is `bell`: there is mail.
    Bell,
    /// A hook has shown that the client is reading its pushes.
    Reading,
    HookAnswer(HookAnswer),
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
pub struct HandoverId(pub u64);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attach {
    pub session: SessionId,
    /// Another id of the same conversation. Whichever of the two is known finds the session.
    pub also: Option<SessionId>,
    pub profile: Profile,
    /// None for the command line, of which any number may share a session.
    pub bridge: Option<BridgeInfo>,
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
    pub duty: Option<Duty>,
    #[serde(default)]
    pub attendance: Attendance,
    pub project: Option<Arc<Project>>,
}

impl Profile {
    /// Of a session whose client has not said more.
    pub fn named(name: Name) -> Self {
        let (presence, wake, duty, attendance, project) = Default::default();
        Self { name, presence, wake, duty, attendance, project }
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
    #[serde(default)]
    pub dialog: Dialog,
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
    pub fn new(outcome: Result<impl Serialize, Failure>, unread: Option<u32>) -> Self {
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
    pub session: SessionId,
    pub hook_key: Option<String>,
    pub event: HookEvent,
    pub memory: Option<Cue>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum HookEvent {
    /// `cleared`: the conversation goes on under a new id.
    Start {
        cleared: bool,
    },
    /// `typed`: a person wrote some of it. `only_pushes`: it holds nothing but `pushed`.
    Prompt {
        pushed: Vec<MsgId>,
        typed: bool,
        only_pushes: bool,
    },
    /// The context was replaced by a summary, perhaps in mid-turn.
    Compacted,
    ToolUsed,
    TurnEnded,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "kebab-case")]
pub enum HookAnswer {
    Nothing,
    Context {
        text: String,
        handover: HandoverId,
    },
    /// The prompt is a late push of mail that the model already has.
    Discard,
}

/// What a person asks of the core from the command line.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "ask", rename_all = "kebab-case")]
pub enum Admin {
    Health,
    Stop,
    /// A newer release wants the place. As `Stop`, unless spawned workers are running.
    Yield,
    Peers,
    AddPeer {
        host: String,
    },
    SetTrust {
        station: String,
        trust: Trust,
    },
    Allow {
        station: String,
        grant: Grant,
    },
    /// None: both.
    Deny {
        station: String,
        grant: Option<Grant>,
    },
    ForgetPeer {
        station: String,
    },
    Memory {
        project: Project,
        order: Order,
    },
    Presence,
    Holdings,
    /// Every seat here leaves its collab.
    LeaveAll,
    /// Removes an ended collab, and keeps no archive of it.
    Discard {
        collab: CollabId,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum AdminAnswer {
    Health(CoreHealth),
    Stopping,
    /// It stops once its spawned workers have.
    Yielding,
    Peers(Vec<PeerRow>),
    Written(Written),
    Presence(Vec<Company>),
    Holdings(Holdings),
    Done,
}

/// The sessions of this station, or of one that it has a link with.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Company {
    pub station: StationId,
    pub sessions: Vec<SessionCard>,
}

/// What a purge would remove.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Holdings {
    pub collabs: Vec<Holding>,
    /// Frames that another station has not acknowledged yet.
    pub undelivered: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Holding {
    pub collab_id: CollabId,
    pub name: Name,
    pub state: CollabState,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CoreHealth {
    pub sessions: usize,
    /// Frames that another station has not acknowledged yet.
    pub undelivered: u32,
    /// Why the core has not exited.
    pub staying: String,
    pub net_problem: Option<String>,
    pub parked: Vec<String>,
    /// Each client that is connected, and how mail reaches it.
    #[serde(default)]
    pub clients: Vec<ClientRow>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClientRow {
    pub name: Name,
    pub wake: Wake,
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Trust {
    #[default]
    Stranger,
    Trusted,
    Blocked,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PeerRow {
    pub instance_id: StationId,
    pub fingerprint: String,
    pub identity_name: Name,
    pub address: SocketAddr,
    pub trust: Trust,
    #[serde(default)]
    pub grants: BTreeSet<Grant>,
    pub linked: bool,
    pub last_seen_at: Timestamp,
}
