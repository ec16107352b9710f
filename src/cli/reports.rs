//! Tool results as a person reads them.

use std::{
    fmt::{self, Display},
    net::{IpAddr, SocketAddr},
};

use serde::{Deserialize, de::IgnoredAny};
use waystation_protocol::{
    delivery::Why,
    dispatch::{GroupStatus, Trust},
    files,
    ids::{AskId, CollabId, MsgId, SessionCode, SessionId, StationId},
    ledger::{CollabState, SeatState},
    mail::{Author, MessageType},
    notice::{Event, ReadyCall},
    session::{Role, SessionCard},
    spending::Usd,
    task::{TaskId, Work},
    task_status::TaskStatus,
    text::Name,
    time::Timestamp,
    to_json,
};

use super::output::{table, table_with_headings};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    version: String,
    identity_name: Name,
    instance_id: StationId,
    site: Site,
    net: Net,
    session: SessionStatus,
    dispatch: Option<DispatchGroup>,
    #[serde(default)]
    guests: Vec<RemoteGroup>,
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
struct DispatchGroup {
    name: Name,
    status: GroupStatus,
    master_session_code: SessionCode,
    slaves: Vec<Worker>,
    task_count: usize,
    tasks: Vec<OpenTask>,
    branch: Option<Name>,
    #[serde(default)]
    landed: usize,
    landing_held: Option<String>,
    #[serde(default)]
    cost_usd: Usd,
    budget_usd: Option<Usd>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OpenTask {
    task_id: TaskId,
    status: TaskStatus,
    assignee_session_id: Option<SessionId>,
    #[serde(default)]
    depends_on: Vec<TaskId>,
    cost_usd: Option<Usd>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Worker {
    session_code: SessionCode,
    name: Name,
    /// Its presence, or else its trouble.
    presence: String,
    station: Option<Name>,
    cost_usd: Option<Usd>,
}

impl DispatchGroup {
    fn rows(&self) -> Vec<(&'static str, String)> {
        let Self { name, status, master_session_code, slaves, task_count, tasks, .. } = self;
        let group = format!(
            "{name}: {status}, master {master_session_code}, {task_count} in the task table"
        );

        let mut rows = vec![("dispatch", group)];
        if let Some(branch) = &self.branch {
            rows.push(("branch", format!("{branch}, tasks landed: {}", self.landed)));
        }
        rows.extend(self.landing_held.clone().map(|cause| ("landing held", cause)));
        match self.budget_usd {
            Some(budget) => rows.push(("cost", format!("{} of {budget}", self.cost_usd))),
            None if self.cost_usd.is_zero() => {}
            None => rows.push(("cost", self.cost_usd.to_string())),
        }
        rows.extend(slaves.iter().map(|worker| ("worker", worker.describe())));
        rows.extend(tasks.iter().map(|task| ("task", task.describe())));
        rows
    }
}

impl Worker {
    fn describe(&self) -> String {
        let mut text = format!("{} ({}, {})", self.session_code, self.name, self.presence);
        if let Some(station) = &self.station {
            text += &format!(" on {station}");
        }
        if let Some(cost) = self.cost_usd {
            text += &format!(", {cost}");
        }
        text
    }
}

impl OpenTask {
    fn describe(&self) -> String {
        let mut text = format!("{}: {}", self.task_id.0, self.status);
        if let Some(assignee) = &self.assignee_session_id {
            text += &format!(", with {}", assignee.code());
        } else if self.status == TaskStatus::Blocked {
            let dependencies: Vec<_> = self.depends_on.iter().map(|id| id.0.as_str()).collect();
            text += &format!(", after {}", dependencies.join(", "));
        }
        if let Some(cost) = self.cost_usd {
            text += &format!(", {cost}");
        }
        text
    }
}

/// Another station's dispatch group that has workers on this one.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RemoteGroup {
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

/// The shell command that makes `call` as `session`. The name needs no escaping, because it is
/// also a session id, and an id holds no quotation mark.
fn shell_command(call: &ReadyCall, session: Option<&Name>) -> String {
    let session_flag = session.map(|name| format!(" --session='{name}'")).unwrap_or_default();
    let call = serde_json::to_value(call).unwrap_or_default();
    let tool = call["tool"].as_str().unwrap_or_default();
    let arguments = to_json(&call["arguments"]);
    format!("waystation call {tool} '{arguments}'{session_flag}")
}

impl Collab {
    fn describe_seat(&self) -> String {
        let Self { collab_id, name, state, member_count, .. } = self;
        let role = match (self.session_role, self.session_state) {
            (Some(role), Some(SeatState::Member)) => role.to_string(),
            _ => "joining".into(),
        };
        format!("{name}: {role}, {state}, {member_count} seated ({collab_id})")
    }
}

impl Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { version, identity_name, instance_id, site, net, session, .. } = self;
        let network = match &net.reason {
            Some(problem) => problem.clone(),
            None => format!("listening on port {}", site.port),
        };
        let mut rows = vec![
            ("station", format!("{identity_name} (waystation {version})")),
            ("fingerprint", instance_id.fingerprint()),
            ("instance id", instance_id.to_string()),
            ("network", network),
            (
                "session",
                format!("{} ({}), {} unread", session.name, session.session_code, session.unread),
            ),
        ];

        rows.extend(session.seats.iter().map(|seat| ("seat", seat.describe_seat())));
        for Todo { event, name, call } in &session.todo {
            let command = shell_command(call, self.reader.as_ref());
            rows.push(match event {
                Event::Invite | Event::DispatchClaim => ("invited", format!("{name}: {command}")),
                event => ("waiting", format!("{name} ({event}): {command}")),
            });
        }

        if let Some(group) = &self.dispatch {
            rows.extend(group.rows());
        }
        for RemoteGroup { name, master_instance_id, workers } in &self.guests {
            let station = master_instance_id.fingerprint();
            let workers = session_labels(workers);
            rows.push(("working for", format!("{name}, on station {station}: {workers}")));
        }

        if let Some(warning) = &self.identity_warning {
            rows.push(("identity", warning.clone()));
        }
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
    own: OwnStation,
    hosts: Vec<Host>,
    note: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OwnStation {
    instance_id: StationId,
    identity_name: Name,
    sessions: Vec<ListedSession>,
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
    session_details: Vec<ListedSession>,
    #[serde(default)]
    paired: bool,
}

#[derive(Deserialize)]
struct ListedSession {
    #[serde(flatten)]
    card: SessionCard,
    station: Option<Name>,
    project: Option<String>,
    branch: Option<Name>,
}

impl ListedSession {
    /// None unless direct mail can reach it, because only then is its project known.
    fn row(&self) -> Option<[String; 4]> {
        Some([
            format!("@{}@{}", self.card.name.as_ref()?, self.station.as_ref()?),
            self.card.presence?.to_string(),
            self.project.clone()?,
            self.branch.as_ref().map(Name::to_string).unwrap_or_default(),
        ])
    }
}

fn session_label(card: &SessionCard) -> String {
    match (&card.name, card.presence) {
        (Some(name), Some(presence)) => format!("{} ({name}, {presence})", card.session_code),
        _ => card.session_code.to_string(),
    }
}

fn session_labels<'a>(cards: impl IntoIterator<Item = &'a SessionCard>) -> String {
    cards.into_iter().map(session_label).collect::<Vec<_>>().join(", ")
}

impl Host {
    fn row(&self) -> [String; 5] {
        let sessions = if !self.online {
            "(offline)".into()
        } else if self.session_details.is_empty() {
            self.sessions.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
        } else {
            session_labels(self.session_details.iter().map(|session| &session.card))
        };
        [
            self.identity_name.to_string(),
            self.instance_id.to_string(),
            SocketAddr::new(self.address, self.port).to_string(),
            if self.paired { "paired".into() } else { self.trust.to_string() },
            sessions,
        ]
    }
}

impl Display for Hosts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows = vec![[
            self.own.identity_name.to_string(),
            self.own.instance_id.to_string(),
            "this station".into(),
            String::new(),
            session_labels(self.own.sessions.iter().map(|session| &session.card)),
        ]];
        rows.extend(self.hosts.iter().map(Host::row));

        let headings = ["NAME", "INSTANCE ID", "ADDRESS", "TRUST", "SESSIONS"];
        f.write_str(&table_with_headings(headings, rows))?;
        let elsewhere = self.hosts.iter().flat_map(|host| &host.session_details);
        let sessions = self.own.sessions.iter().chain(elsewhere).filter_map(ListedSession::row);
        write!(
            f,
            "\n\n{}",
            table_with_headings(["SESSION", "PRESENCE", "PROJECT", "BRANCH"], sessions)
        )?;
        if let Some(note) = &self.note {
            write!(f, "\n{note}")?;
        }
        Ok(())
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sent {
    pub msg_id: MsgId,
    delivery: Delivery,
    /// Set for direct mail, as is `collab_id`.
    to: Option<String>,
    pub collab_id: Option<CollabId>,
    pub reply: Option<Reply>,
}

#[derive(Deserialize)]
pub struct Reply {
    text: String,
    #[serde(default)]
    files: Vec<files::ShownFile>,
}

/// An answer is printed bare, so that a script can use it.
fn bare(text: &str, files: &[files::ShownFile]) -> String {
    files.iter().fold(text.into(), |all, file| format!("{all}\nfile: {file}"))
}

#[derive(Deserialize)]
struct Delivery {
    failed: usize,
    /// Empty for direct mail that was delivered.
    #[serde(default)]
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

    pub fn awaits_answer(&self) -> bool {
        self.reply.is_none() && !self.has_failed()
    }
}

impl Display for Sent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(Reply { text, files }) = &self.reply {
            return f.write_str(&bare(text, files));
        }
        write!(f, "stored as {}", self.msg_id)?;
        if let Some(to) = &self.to
            && self.delivery.targets.is_empty()
        {
            write!(f, "\n{to}: delivered")?;
        }
        for Target { session_id, status, reason } in &self.delivery.targets {
            let receiver = self.to.clone().unwrap_or_else(|| session_id.code().to_string());
            write!(f, "\n{receiver}: {status}")?;
            if let Some(reason) = reason {
                write!(f, " ({reason})")?;
            }
        }
        Ok(())
    }
}

/// The result of a question for the person.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Asked {
    pub msg_id: MsgId,
    ask_id: AskId,
    reply: Option<Reply>,
    pub unanswered: Option<IgnoredAny>,
}

impl Asked {
    pub fn is_open(&self) -> bool {
        self.reply.is_none() && self.unanswered.is_none()
    }
}

impl Display for Asked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.reply, self.unanswered) {
            (Some(reply), _) => f.write_str(&reply.text),
            (None, Some(_)) => write!(f, "ask {} was closed with no answer", self.ask_id),
            (None, None) => write!(f, "stored as ask {}", self.ask_id),
        }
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
            let mut footer = Vec::new();
            let (heading, body) = match origin {
                Origin::Letter { from, kind, work, files } => {
                    footer.extend(files.iter().map(|file| format!("file: {file}")));
                    let task = work.task_id.as_ref().map(|id| format!(" {id}")).unwrap_or_default();
                    (format!("{kind}{task} from {}", from.label()), work.below(text))
                }
                Origin::Notice { event, call } => {
                    if let Some(call) = call {
                        footer.push(shell_command(call, self.reader.as_ref()));
                    }
                    (format!("notice: {event}"), text.clone())
                }
            };

            let place = if *collab_id == CollabId::NONE {
                String::new()
            } else {
                format!("  in {collab_id}")
            };
            lines.push(format!("{ts}  {heading}{place}"));
            // The bar keeps a sender's text from passing for a heading, a file or a command.
            lines.extend(body.lines().map(|line| format!("  | {line}")));
            lines.extend(footer.iter().map(|line| format!("  {line}")));
        }
        if self.more {
            lines.push("There is more.".into());
        }

        if lines.is_empty() {
            return f.write_str("No mail.");
        }
        f.write_str(&lines.join("\n"))
    }
}
