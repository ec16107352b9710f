//! `ws_status`: all that a session needs to find its bearings.

use std::{collections::BTreeMap, path::PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, RefreshKind, System};

use super::{Context, Tool, is_false};
use crate::{
    collab::{ModeName, Summary},
    directory::Port,
    net::Count,
    protocol::{
        VERSION,
        error::{Code, Failure},
        ids::{CollabId, SessionCode, SessionId, StationId},
        ledger::{CollabState, Role, SeatState},
        mail::{Event, ReadyCall},
        session::Wake,
        text::Name,
    },
    runtime::Kind,
    seat::SeatMsg,
};

/// Past these, `more` points to `ws_list_collabs`.
const MAX_TODO: usize = 20;
const MAX_SEATS_SHOWN: usize = 64;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Status {
    /// full adds paths and counters. Default: compact.
    #[serde(default)]
    view: View,
}

#[derive(Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum View {
    #[default]
    Compact,
    Full,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    version: &'static str,
    name: &'static str,
    identity_name: Name,
    instance_id: StationId,
    fingerprint: String,
    core: CoreInfo,
    site: Site,
    net: Net,
    host: Host,
    /// Always null: there are no dispatch groups.
    dispatch: (),
    collab: Counts,
    session: SessionInfo,
    #[serde(skip_serializing_if = "Option::is_none")]
    identity_hint: Option<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    config_problems: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    parked: Vec<String>,
    #[serde(flatten)]
    full: Option<Full>,
}

#[derive(Serialize)]
struct CoreInfo {
    pid: u32,
    app: &'static str,
    endpoint: String,
}

#[derive(Serialize)]
struct Site {
    mode: &'static str,
    port: u16,
}

#[derive(Serialize)]
struct Net {
    available: bool,
    reason: Option<String>,
    #[serde(flatten)]
    counters: Option<BTreeMap<Count, u64>>,
}

#[derive(Serialize)]
struct Host {
    resources: Resources,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Resources {
    #[serde(rename = "freeMemMB")]
    free_mem_mb: u64,
    #[serde(rename = "totalMemMB")]
    total_mem_mb: u64,
    claude_procs: usize,
    node_procs: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Counts {
    collabs: usize,
    active: usize,
    completed: usize,
    terminated: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    by_state: Option<BTreeMap<CollabState, usize>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SessionInfo {
    session_id: SessionId,
    session_code: SessionCode,
    name: Name,
    /// Always null: roles belong to dispatch groups.
    role: (),
    wake: Wake,
    unread: u32,
    seats: Vec<SeatInfo>,
    todo: Vec<Todo>,
    #[serde(skip_serializing_if = "is_false")]
    more: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SeatInfo {
    collab_id: CollabId,
    name: Name,
    mode: ModeName,
    state: CollabState,
    session_role: Role,
    session_state: SeatState,
    member_count: usize,
    muted: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Todo {
    event: Event,
    collab_id: CollabId,
    name: Name,
    call: ReadyCall,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Full {
    data_dir: String,
    log_dir: String,
    config_file: String,
    port: u16,
    link_port: Option<u16>,
    actor_restarts: BTreeMap<Kind, u32>,
}

impl Tool for Status {
    const NAME: &'static str = "ws_status";
    const ABOUT: &'static str = "This station and this session: identity, network, seats, unread \
        mail and what waits for an answer. Call it first, and after a compaction.";
    const READ_ONLY: bool = true;
    const ALWAYS_LOADED: bool = true;
    type Output = Report;

    fn code_for(argument: &str) -> Option<Code> {
        (argument == "view").then_some(Code::InvalidView)
    }

    async fn run(self, cx: &mut Context) -> Result<Report, Failure> {
        let (hub, is_full) = (&cx.hub, self.view == View::Full);
        let (config, health, here) =
            (hub.config(), hub.runtime.health.load_full(), &hub.env.whereabouts);
        let summaries = cx.summaries().await?;
        let mut by_state = BTreeMap::new();
        for summary in summaries.iter().filter(|summary| !summary.seats.is_empty()) {
            *by_state.entry(summary.state).or_default() += 1;
        }
        let count = |state| by_state.get(&state).copied().unwrap_or(0);
        let net_problem = hub.directory.net_problem();
        let hint = config.name_defaulted && (is_full || cx.ask_seat(SeatMsg::FirstStatus).await?);
        let path = |path: &PathBuf| path.display().to_string();
        Ok(Report {
            version: VERSION,
            name: "waystation",
            identity_name: config.identity_name.clone(),
            instance_id: hub.id,
            fingerprint: hub.id.fingerprint(),
            core: CoreInfo { pid: here.pid, app: VERSION, endpoint: here.endpoint.clone() },
            site: Site { mode: "single", port: config.startup.port() },
            net: Net {
                available: net_problem.is_none(),
                reason: net_problem,
                counters: is_full.then(|| hub.counters.read()),
            },
            host: Host { resources: tokio::task::spawn_blocking(resources).await.unwrap_or_default() },
            dispatch: (),
            collab: Counts {
                collabs: by_state.values().sum(),
                active: count(CollabState::Active),
                completed: count(CollabState::Completed),
                terminated: count(CollabState::Terminated),
                by_state: is_full.then(|| by_state.clone()),
            },
            session: session(cx, summaries.iter().map(|summary| &**summary).collect()).await?,
            identity_hint: hint.then_some(
                "This station goes by its host name. Set identityName in config.json to change that.",
            ),
            config_problems: config.problems.clone(),
            parked: health.parked.iter().cloned().collect(),
            full: is_full.then(|| Full {
                data_dir: path(&here.data_dir),
                log_dir: path(&here.data_dir.join(&config.startup.log_dir)),
                config_file: path(&here.config_file),
                port: config.startup.port(),
                link_port: match **hub.directory.link_port.load() {
                    Port::Open(port) => Some(port),
                    _ => None,
                },
                actor_restarts: health.restarts.clone(),
            }),
        })
    }
}

async fn session(cx: &Context, mut summaries: Vec<&Summary>) -> Result<SessionInfo, Failure> {
    let listed = cx.hub.directory.sessions.get(&cx.session).ok_or(crate::runtime::Gone)?;
    summaries.retain(|summary| !summary.state.has_ended());
    let seats = summaries.iter().filter_map(|summary| {
        let seat = summary.seats.get(&cx.session).filter(|seat| seat.state != SeatState::Left)?;
        Some(SeatInfo {
            collab_id: summary.id,
            name: summary.name.clone(),
            mode: summary.mode,
            state: summary.state,
            session_role: seat.role,
            session_state: seat.state,
            member_count: summary.member_count,
            muted: seat.muted,
        })
    });
    let todo = summaries.iter().flat_map(|summary| {
        summary.invitations_of(&cx.session).map(|pending| {
            let (collab_id, invite_id) = (summary.id, pending.invite_id);
            let call = ReadyCall::ApproveInvite { collab_id, invite_id, approve: true };
            Todo { event: Event::Invite, collab_id, name: summary.name.clone(), call }
        })
    });
    let mut todo: Vec<_> = todo.collect();
    let mut seats: Vec<_> = seats.collect();
    let more = todo.len() > MAX_TODO || seats.len() > MAX_SEATS_SHOWN;
    todo.truncate(MAX_TODO);
    seats.truncate(MAX_SEATS_SHOWN);
    Ok(SessionInfo {
        session_id: cx.session.clone(),
        session_code: cx.session.code(),
        name: listed.profile.name.clone(),
        role: (),
        wake: listed.profile.wake,
        unread: cx.ask_seat(SeatMsg::Unread).await?,
        seats,
        todo,
        more,
    })
}

fn resources() -> Resources {
    let wanted = RefreshKind::nothing()
        .with_memory(MemoryRefreshKind::nothing().with_ram())
        .with_processes(ProcessRefreshKind::nothing().without_tasks());
    let system = System::new_with_specifics(wanted);
    let running = |program: &str| {
        let names = system.processes().values().map(|process| std::path::Path::new(process.name()));
        names.filter(|name| name.file_stem().is_some_and(|stem| stem == program)).count()
    };
    Resources {
        free_mem_mb: system.available_memory() >> 20,
        total_mem_mb: system.total_memory() >> 20,
        claude_procs: running("claude"),
        node_procs: running("node"),
    }
}
