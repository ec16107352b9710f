//! Tool results as a person reads them.

use std::{
    fmt::{self, Display},
    net::{IpAddr, SocketAddr},
};

use serde::Deserialize;
use waystation_protocol::{
    delivery::Why,
    dispatch::{GroupStatus, Trust},
    files,
    ids::{CollabId, MsgId, SessionCode, SessionId, StationId},
    ledger::{CollabState, SeatState},
    mail::{Author, MessageType},
    notice::{Event, ReadyCall},
    session::{Role, SessionCard},
    task::{TaskId, Work},
    task_status::TaskStatus,
    text::Name,
    time::Timestamp,
    to_json,
};

use super::output::table;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    version: String,
    identity_name: Name,
    instance_id: StationId,
    site: Site,
    net: Net,
    session: SessionStatus,
    dispatch: Option<Crew>,
    #[serde(default)]
    guests: Vec<Guest>,
    identity_warning: Option<String>,
    #[serde(default)]
    config_problems: Vec<String>,
    #[serde(default)]
    parked: Vec<String>,
    /// The `--session` that asked.
    #[serde(skip)]
    pub reader: Option<Name>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Crew {
    name: Name,
    status: GroupStatus,
    master_session_code: SessionCode,
    slaves: Vec<Worker>,
    task_count: usize,
    tasks: Vec<OpenTask>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OpenTask {
    task_id: TaskId,
    status: TaskStatus,
    assignee_session_id: Option<SessionId>,
    #[serde(default)]
    depends_on: Vec<TaskId>,
}

#[derive(Deserialize)]
struct Worker {
    #[serde(flatten)]
    card: SessionCard,
    station: Option<Name>,
}

impl Crew {
    fn rows(&self) -> Vec<(&'static str, String)> {
        let Self { name, status, master_session_code, slaves, task_count, tasks } = self;
        let group = format!(
            "{name}: {status}, master {master_session_code}, {task_count} in the task table"
        );
        let workers = slaves.iter().map(|Worker { card, station }| {
            let place = station.as_ref().map(|name| format!(" on {name}"));
            ("worker", sessions(std::slice::from_ref(card)) + &place.unwrap_or_default())
        });
        let tasks =
            tasks.iter().map(|OpenTask { task_id, status, assignee_session_id, depends_on }| {
                let holder = assignee_session_id.as_ref().map(|id| format!(", with {}", id.code()));
                let after: Vec<_> = depends_on.iter().map(|id| id.0.as_str()).collect();
                let wait = (*status == TaskStatus::Blocked)
                    .then(|| format!(", after {}", after.join(", ")));
                ("task", format!("{}: {status}{}", task_id.0, holder.or(wait).unwrap_or_default()))
            });
        [("dispatch", group)].into_iter().chain(workers).chain(tasks).collect()
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Guest {
    name: Name,
    master_instance_id: StationId,
    workers: Vec<SessionCard>,
}

#[derive(Deserialize)]
struct Site {
    port: u16,
}

#[derive(Deserialize)]
struct Net {
    reason: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SessionStatus {
    session_code: SessionCode,
    name: Name,
    unread: u32,
    seats: Vec<Collab>,
    todo: Vec<Todo>,
}

#[derive(Deserialize)]
struct Todo {
    event: Event,
    name: Name,
    call: ReadyCall,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Collab {
    collab_id: CollabId,
    name: Name,
    state: CollabState,
    session_role: Option<Role>,
    session_state: Option<SeatState>,
    member_count: usize,
}

/// The command that makes a call as `session`, whose name is an id and so holds no quote.
fn command(call: &ReadyCall, session: Option<&Name>) -> String {
    let who = session.map(|name| format!(" --session='{name}'")).unwrap_or_default();
    let call = serde_json::to_value(call).unwrap_or_default();
    format!(
        "waystation call {} '{}'{who}",
        call["tool"].as_str().unwrap_or_default(),
        to_json(&call["arguments"])
    )
}

impl Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { version, identity_name, instance_id, site, net, session, .. } = self;
        let mut rows = vec![
            ("station", format!("{identity_name} (waystation {version})")),
            ("fingerprint", instance_id.fingerprint()),
            ("instance id", instance_id.to_string()),
            (
                "network",
                net.reason.clone().unwrap_or_else(|| format!("listening on port {}", site.port)),
            ),
            (
                "session",
                format!("{} ({}), {} unread", session.name, session.session_code, session.unread),
            ),
        ];
        rows.extend(session.seats.iter().map(|seat| {
            let Collab { collab_id, name, state, member_count, .. } = seat;
            let role = seat.session_role.filter(|_| seat.session_state == Some(SeatState::Member));
            let role = role.map_or("joining".into(), |role| role.to_string());
            ("seat", format!("{name}: {role}, {state}, {member_count} seated ({collab_id})"))
        }));
        rows.extend(session.todo.iter().map(|todo| {
            let call = command(&todo.call, self.reader.as_ref());
            match todo.event {
                Event::Invite | Event::DispatchClaim => {
                    ("invited", format!("{}: {call}", todo.name))
                }
                event => ("waiting", format!("{} ({event}): {call}", todo.name)),
            }
        }));
        rows.extend(self.dispatch.iter().flat_map(Crew::rows));
        rows.extend(self.guests.iter().map(|Guest { name, master_instance_id, workers }| {
            (
                "working for",
                format!(
                    "{name}, on station {}: {}",
                    master_instance_id.fingerprint(),
                    sessions(workers)
                ),
            )
        }));
        rows.extend(self.identity_warning.clone().map(|warning| ("identity", warning)));
        rows.extend(self.config_problems.iter().map(|problem| ("config", problem.clone())));
        rows.extend(self.parked.iter().map(|actor| ("parked", actor.clone())));
        f.write_str(&table(rows.into_iter().map(|(key, value)| [key.into(), value])))
    }
}

#[derive(Deserialize)]
pub struct Collabs {
    collabs: Vec<Collab>,
}

impl Collabs {
    pub fn seated(self) -> Vec<(CollabId, Name)> {
        let seated =
            self.collabs.into_iter().filter(|c| c.session_role.is_some() && !c.state.has_ended());
        seated.map(|collab| (collab.collab_id, collab.name)).collect()
    }
}

#[derive(Deserialize)]
pub struct Hosts {
    #[serde(rename = "self")]
    own: Own,
    hosts: Vec<Host>,
    note: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Own {
    instance_id: StationId,
    identity_name: Name,
    sessions: Vec<SessionCard>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Host {
    instance_id: StationId,
    identity_name: Name,
    address: IpAddr,
    port: u16,
    online: bool,
    trust: Trust,
    sessions: Vec<SessionCode>,
    #[serde(default)]
    session_details: Vec<SessionCard>,
}

fn sessions(cards: &[SessionCard]) -> String {
    let label = |card: &SessionCard| match (&card.name, card.presence) {
        (Some(name), Some(presence)) => format!("{} ({name}, {presence})", card.session_code),
        _ => card.session_code.to_string(),
    };
    cards.iter().map(label).collect::<Vec<_>>().join(", ")
}

impl Display for Hosts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Own { instance_id, identity_name, sessions: own } = &self.own;
        let headings = ["NAME", "INSTANCE ID", "ADDRESS", "TRUST", "SESSIONS"].map(String::from);
        let own = [
            identity_name.to_string(),
            instance_id.to_string(),
            "this station".into(),
            String::new(),
            sessions(own),
        ];
        let others = self.hosts.iter().map(|host| {
            let bare = |&session_code| SessionCard { session_code, name: None, presence: None };
            let listed = match &host.session_details[..] {
                _ if !host.online => "(offline)".into(),
                [] => sessions(&host.sessions.iter().map(bare).collect::<Vec<_>>()),
                details => sessions(details),
            };
            let address = SocketAddr::new(host.address, host.port).to_string();
            [
                host.identity_name.to_string(),
                host.instance_id.to_string(),
                address,
                host.trust.to_string(),
                listed,
            ]
        });
        f.write_str(&table([headings, own].into_iter().chain(others)))?;
        self.note.iter().try_for_each(|note| write!(f, "\n{note}"))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sent {
    msg_id: MsgId,
    delivery: Delivery,
}

#[derive(Deserialize)]
struct Delivery {
    failed: usize,
    targets: Vec<Target>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Target {
    session_id: SessionId,
    status: String,
    reason: Option<Why>,
}

impl Sent {
    pub fn has_failed(&self) -> bool {
        self.delivery.failed > 0
    }
}

impl Display for Sent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "stored as {}", self.msg_id)?;
        self.delivery.targets.iter().try_for_each(|Target { session_id, status, reason }| {
            write!(f, "\n{}: {status}", session_id.code())?;
            reason.iter().try_for_each(|reason| write!(f, " ({reason})"))
        })
    }
}

#[derive(Deserialize)]
pub struct Inbox {
    more: bool,
    messages: Vec<Entry>,
    /// The `--session` that asked.
    #[serde(skip)]
    pub reader: Option<Name>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    collab_id: CollabId,
    ts: Timestamp,
    text: String,
    #[serde(flatten)]
    origin: Origin,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Origin {
    Letter {
        from: Author,
        #[serde(rename = "type")]
        kind: MessageType,
        #[serde(flatten)]
        work: Box<Work>,
        #[serde(default)]
        files: Vec<files::ShownFile>,
    },
    Notice {
        event: Event,
        call: Option<ReadyCall>,
    },
}

impl Inbox {
    pub fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }
}

impl Display for Inbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = Vec::new();
        for Entry { collab_id, ts, text, origin } in &self.messages {
            let (what, text, ours) = match origin {
                Origin::Letter { from, kind, work, files } => {
                    let task = work.task_id.as_ref().map(|id| format!(" {id}")).unwrap_or_default();
                    let files: Vec<_> = files.iter().map(|file| format!("file: {file}")).collect();
                    (format!("{kind}{task} from {}", from.label()), work.below(text), files)
                }
                Origin::Notice { event, call } => {
                    let commands = call.iter().map(|call| command(call, self.reader.as_ref()));
                    (format!("notice: {event}"), text.clone(), commands.collect())
                }
            };
            lines.push(format!("{ts}  {what}  in {collab_id}"));
            // Marked, so that no text can pass for a heading, a file or a command of ours.
            lines.extend(text.lines().map(|line| format!("  | {line}")));
            lines.extend(ours.iter().map(|line| format!("  {line}")));
        }
        lines.extend(self.more.then(|| "There is more.".into()));
        f.write_str(&if lines.is_empty() { "No mail.".into() } else { lines.join("\n") })
    }
}
