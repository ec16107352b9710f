//! The tool `ws_status`, which reports on the station and on the calling session.

use std::{collections::BTreeMap, path::PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use waystation_protocol::{
    VERSION,
    count::Count,
    error::{Code, Failure},
    ids::{CollabId, SessionCode, SessionId, StationId},
    is_false,
    ledger::{CollabState, FreezeReason, SeatState},
    mode::ModeName,
    notice::{Event, ReadyCall},
    session::{DispatchRole, Role, SessionCard, Wake},
    text::Name,
    to_json,
};
use waystation_rules::{dispatch::Overview, summary::Summary, world::World};

use super::{Context, Tool};
use crate::{Resources, collab, directory::Port, messages::SessionMsg, runtime::Kind};

/// Past these, `more` points to `ws_list_collabs`.
const MAX_TODO: usize = 20;
const MAX_SEATS_SHOWN: usize = 64;
/// A master reads the report often, so its tasks fill it only up to this. With the envelope that is 8,000.
const TARGET_CHARS: usize = 7_900;
const IDENTITY_HINT: &str =
    "This station goes by its host name. Set identityName in config.json to change that.";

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
    dispatch: Option<Box<Overview>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    guests: Vec<Guest>,
    collab: Counts,
    session: SessionInfo,
    #[serde(skip_serializing_if = "Option::is_none")]
    identity_hint: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    identity_warning: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    config_problems: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    parked: Vec<String>,
    #[serde(flatten)]
    full: Option<Full>,
}

/// Another station's group that has workers here.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Guest {
    collab_id: CollabId,
    name: Name,
    master_instance_id: StationId,
    workers: Vec<SessionCard>,
}

impl Guest {
    fn of(world: &World, summary: &Summary) -> Option<Self> {
        let master_instance_id = summary.group.as_ref()?.led_from?;
        let bound = world.group_workers.get(&summary.id)?;
        let workers =
            bound.iter().filter_map(|id| Some(world.sessions.get(id)?.card(id))).collect();
        Some(Self {
            collab_id: summary.id,
            name: summary.name.clone(),
            master_instance_id,
            workers,
        })
    }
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

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Counts {
    collabs: usize,
    active: usize,
    frozen: usize,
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
    /// What it was started as.
    role: Option<Role>,
    wake: Wake,
    unread: u32,
    #[serde(skip_serializing_if = "is_false")]
    direct_muted: bool,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    freeze_reason: Option<FreezeReason>,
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
    /// Actors, timers and other work that is alive in the core.
    async_tasks: usize,
}

impl Tool for Status {
    const NAME: &'static str = "ws_status";
    const ABOUT: &'static str = "This station and this session: identity, network, seats, unread \
        mail, what waits for an answer, and the dispatch group with its workers and open tasks. Call it first, and after a compaction.";
    const READ_ONLY: bool = true;
    const ALWAYS_LOADED: bool = true;
    type Output = Report;

    fn code_for(argument: &str) -> Option<Code> {
        match argument {
            "view" => Some(Code::InvalidView),
            _ => None,
        }
    }

    async fn run(self, cx: &mut Context) -> Result<Report, Failure> {
        let hub = &cx.hub;
        let is_full = self.view == View::Full;
        let config = hub.config();
        let health = hub.runtime.health.load_full();
        let here = &hub.env.locations;
        let summaries = cx.summaries().await?;
        let mut by_state = BTreeMap::new();
        let listed = summaries.iter().filter(|summary| !summary.seats.is_empty());
        let ended = hub.directory.ended_collabs.all();
        let ended = ended.values().filter(|it| it.has_seats);
        for state in listed.map(|summary| summary.state).chain(ended.map(|it| it.state)) {
            *by_state.entry(state).or_default() += 1;
        }
        let count = |state| by_state.get(&state).copied().unwrap_or(0);

        let net_problem = hub.directory.net_problem();
        let shows_hint =
            config.name_defaulted && (is_full || cx.ask_session(SessionMsg::FirstStatus).await?);
        let identity_hint = if shows_hint { Some(IDENTITY_HINT) } else { None };
        let path = |path: &PathBuf| path.display().to_string();

        let mut report = Report {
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
                counters: if is_full { Some(hub.counters.read()) } else { None },
            },
            host: Host { resources: hub.env.processes.resources().await },
            dispatch: None,
            guests: summaries
                .iter()
                .filter_map(|summary| Guest::of(&hub.world(), summary))
                .collect(),
            collab: Counts {
                collabs: by_state.values().sum(),
                active: count(CollabState::Active),
                frozen: count(CollabState::Frozen),
                completed: count(CollabState::Completed),
                terminated: count(CollabState::Terminated),
                by_state: if is_full { Some(by_state.clone()) } else { None },
            },
            session: session(cx, summaries.iter().map(|summary| &**summary).collect()).await?,
            identity_hint,
            identity_warning: hub.directory.identity_warning.load().as_deref().cloned(),
            config_problems: config.problems.clone(),
            parked: health.parked.iter().cloned().collect(),
            full: None,
        };
        if is_full {
            report.full = Some(Full {
                data_dir: path(&here.data_dir),
                log_dir: path(&here.data_dir.join(&config.startup.log_dir)),
                config_file: path(&here.config_file),
                port: config.startup.port(),
                link_port: match **hub.directory.link_port.load() {
                    Port::Open(port) => Some(port),
                    _ => None,
                },
                actor_restarts: health.restarts.clone(),
                async_tasks: tokio::runtime::Handle::current().metrics().num_alive_tasks(),
            });
        }

        let room = TARGET_CHARS.saturating_sub(to_json(&report).chars().count());
        // A group that does not answer is listed under `parked`.
        report.dispatch = collab::overview(hub, &cx.session, room).await.map(Box::new);
        Ok(report)
    }
}

async fn session(cx: &Context, mut summaries: Vec<&Summary>) -> Result<SessionInfo, Failure> {
    let listed = cx.hub.directory.sessions.get(&cx.session).ok_or(crate::runtime::Gone)?;
    summaries.retain(|summary| !summary.state.has_ended());
    let seats = summaries.iter().filter_map(|summary| {
        let seat = summary.seats.get(&cx.session)?;
        if seat.state == SeatState::Left {
            return None;
        }
        Some(SeatInfo {
            collab_id: summary.id,
            name: summary.name.clone(),
            mode: summary.mode,
            state: summary.state,
            freeze_reason: summary.freeze(),
            session_role: seat.role,
            session_state: seat.state,
            member_count: summary.member_count,
            muted: seat.muted,
        })
    });
    let invitations = summaries.iter().flat_map(|summary| {
        summary.invitations_of(&cx.session).map(|pending| {
            let collab_id = summary.id;
            let invite_id = Some(pending.invite_id);
            let call = ReadyCall::ApproveInvite { collab_id, invite_id, approve: true };
            Todo { event: Event::Invite, collab_id, name: summary.name.clone(), call }
        })
    });
    let claims = summaries.iter().filter_map(|summary| {
        let claim_id = *summary.group.as_ref()?.claims.get(&cx.session)?;
        let call = ReadyCall::ApproveClaim { claim_id, approve: true };
        Some(Todo {
            event: Event::DispatchClaim,
            collab_id: summary.id,
            name: summary.name.clone(),
            call,
        })
    });
    let governance = summaries.iter().flat_map(|summary| {
        let own = summary.todo.iter().filter(|(session, ..)| *session == cx.session).cloned();
        own.map(|(_, event, call)| Todo {
            event,
            collab_id: summary.id,
            name: summary.name.clone(),
            call,
        })
    });

    let mut todo: Vec<_> = claims.chain(governance).chain(invitations).collect();
    let mut seats: Vec<_> = seats.collect();
    let more = todo.len() > MAX_TODO || seats.len() > MAX_SEATS_SHOWN;
    todo.truncate(MAX_TODO);
    seats.truncate(MAX_SEATS_SHOWN);
    Ok(SessionInfo {
        session_id: cx.session.clone(),
        session_code: cx.session.code(),
        name: listed.profile.name.clone(),
        role: listed.profile.dispatch_role.as_ref().map(DispatchRole::role),
        wake: listed.profile.wake,
        unread: cx.ask_session(SessionMsg::Unread).await??,
        direct_muted: cx.hub.directory.muting_direct.get(&cx.session).is_some(),
        seats,
        todo,
        more,
    })
}
