//! One remote station: keeps a link with it while there is a reason to.

use std::{collections::BTreeMap, net::SocketAddr, sync::Arc, time::Duration};

use bytes::Bytes;
use tokio::sync::OwnedSemaphorePermit;
use waystation_protocol::{
    dispatch::Trust,
    ids::{CollabId, StationId},
    peer::{About, Frame},
    query::{PeerQuery, Response},
    sharing::ErasureNumber,
};
use waystation_rules::{
    stream::Window,
    timing::Due,
    world::{LinkInfo, LinkState},
};

use super::{
    erasures::Owed,
    lines::{LineId, Lines, Origin},
    pairing,
    queries::Queries,
    sending::RETRY_PAUSE,
};
use crate::{
    hub::{Changed, Hub},
    messages::{DiscoveryMsg, PeersMsg},
    net::{Link, Streams},
    runtime::{Actor, Backoff, Cx, Fault, Kind, Reply},
};

/// The longest time between heartbeats. Short timeouts in the config make it shorter.
const HEARTBEAT: Duration = Duration::from_secs(5);
/// A link that leaves a frame unanswered for this long no longer counts as up.
pub(super) const ANSWER_LIMIT: Duration = Duration::from_secs(1);
const DIAL_LIMIT: Duration = Duration::from_secs(2);
const REDIAL: Backoff =
    Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(10) };
/// How long the actor lives on when nothing here needs its station. A stranger's link is then
/// closed, which frees its place among `MAX_UNINVITED_LINKS`.
const UNWANTED_LIMIT: Duration = Duration::from_secs(60);

pub enum PeerMsg {
    Accepted(Link),
    Dialled(Option<Link>),
    Frame(LineId, Bytes, OwnedSemaphorePermit),
    Closed(LineId),
    Posted(CollabId),
    /// Send what the outbox holds. It queues behind other messages, so one pass serves them all.
    Pump,
    /// The store still holds rows that have been acknowledged.
    Unsettled,
    /// The store has a new notice of erasure.
    Erasures,
    ErasuresAcked(ErasureNumber),
    Send(Frame),
    UnreadPayload,
    /// Asks the station for a fresh `About`.
    Meet(Reply<Option<About>>),
    Query(PeerQuery, Reply<Option<Response>>),
    Streams(Reply<Option<Arc<dyn Streams>>>),
    /// Discovery has heard from the station.
    Sighted,
    Changed,
    Recheck,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    /// Until it fires, no new dial starts.
    Redial,
    Heartbeat,
    /// A frame that calls for an answer has had none.
    Unanswered,
    /// A new run has appeared, and the earlier ones have had time to show that they are alive.
    EarlierRuns,
    /// The link has been down for `sessionSeatTimeoutMs`.
    Silence,
    /// The stream's oldest frame has had no ack.
    Resend(CollabId),
    /// The oldest row in the outbox has reached `messageTtlMs`.
    Expiry,
    /// The store failed; try again.
    Retry,
    /// Nothing here has wanted the station for a while.
    Unwanted,
}

pub struct Peer {
    pub(super) hub: Hub,
    pub(super) station: StationId,
    pub(super) lines: Lines,
    /// The send window of each collab that has rows in the outbox for this station.
    pub(super) windows: BTreeMap<CollabId, Window>,
    /// Whether a `Pump` is already in the mailbox.
    pub(super) pump_due: bool,
    pub(super) erasures: Option<Owed>,
    /// The line on which the windows' frames went out.
    line: Option<LineId>,
    pub(super) info: LinkInfo,
    /// None until the station has said which release it runs.
    pub(super) release: Option<semver::Version>,
    dialling: bool,
    pub(super) failed_dials: u32,
    /// Callers of `meet`, each with the number of the `Ask` whose answer it waits for.
    pub(super) meetings: Vec<(u32, Reply<Option<About>>)>,
    /// The number of the latest `Ask`. An `About` repeats the number that it answers.
    pub(super) asks: u32,
    pub(super) queries: Queries,
    /// What the station was last told about this one, on the current line.
    pub(super) last_about: Option<About>,
}

impl Actor for Peer {
    const KIND: Kind = Kind::Peer;
    type Args = (Hub, StationId);
    type Msg = PeerMsg;
    type Timer = Timer;

    async fn start(cx: &mut Cx<Self>, (hub, station): Self::Args) -> Result<Self, Fault> {
        let mut peer = Self {
            queries: Queries::new(hub.random()),
            hub,
            station,
            lines: Lines::default(),
            windows: BTreeMap::new(),
            pump_due: false,
            erasures: None,
            line: None,
            info: LinkInfo::default(),
            release: None,
            dialling: false,
            failed_dials: 0,
            meetings: Vec::new(),
            asks: 0,
            last_about: None,
        };
        peer.reload(cx).await;
        peer.review(cx);
        Ok(peer)
    }

    async fn handle(&mut self, cx: &mut Cx<Self>, msg: PeerMsg) -> Result<(), Fault> {
        match msg {
            PeerMsg::Accepted(link) => self.add_line(cx, link, Origin::Accepted),
            PeerMsg::Dialled(link) => self.dialled(cx, link),
            PeerMsg::Frame(line, bytes, permit) => self.receive(cx, line, &bytes, permit),
            PeerMsg::Closed(line) => self.lines.close(line),
            PeerMsg::Posted(collab) => self.posted(cx, collab),
            PeerMsg::Pump => self.pump(cx).await,
            PeerMsg::Unsettled => cx.keep_armed(Timer::Retry, Due::In(RETRY_PAUSE)),
            PeerMsg::Erasures => self.load_erasures(cx).await,
            PeerMsg::ErasuresAcked(through) => self.erasures_acked(cx, through).await,
            PeerMsg::Send(frame) => self.lines.send(&self.hub, &frame),
            PeerMsg::UnreadPayload => self.on_unread_payload(),
            PeerMsg::Meet(reply) if self.is_blocked() => reply.send(None),
            PeerMsg::Meet(reply) => {
                self.asks += 1;
                self.meetings.push((self.asks, reply));
                cx.disarm(&Timer::Redial);
                self.ask(cx);
            }
            PeerMsg::Query(_, reply) if self.is_blocked() => reply.send(None),
            PeerMsg::Query(query, reply) => {
                self.lines.send(&self.hub, &self.queries.open(query, reply));
                cx.disarm(&Timer::Redial);
                self.ask(cx);
            }
            // Only a dial that has been failing for a while is worth hurrying, and a flood of
            // datagrams must not turn into one of dials.
            PeerMsg::Sighted if self.failed_dials > 1 => {
                self.failed_dials = 1;
                cx.arm(Timer::Redial, Due::In(REDIAL.first));
            }
            PeerMsg::Sighted => {}
            PeerMsg::Streams(reply) => reply.send(self.lines.streams()),
            PeerMsg::Changed => self.introduce(),
            PeerMsg::Recheck => self.reload(cx).await,
        }
        self.review(cx);
        Ok(())
    }

    async fn timer(&mut self, cx: &mut Cx<Self>, timer: Timer) -> Result<(), Fault> {
        match timer {
            Timer::Redial => {}
            Timer::Heartbeat => {
                self.lines.beat();
                self.send_erasures();
                self.watch_other_runs();
                if self.is_wanted() {
                    self.ask(cx);
                }
            }
            Timer::Unanswered => self.lose_touch(),
            Timer::EarlierRuns => self.lines.runs.stop_waiting(),
            Timer::Silence => self.info.state = LinkState::Silent,
            Timer::Resend(collab) => self.resend(cx, collab),
            Timer::Expiry | Timer::Retry => self.reload(cx).await,
            Timer::Unwanted if self.lines.current().is_some() && !self.is_uninvited() => {}
            Timer::Unwanted => {
                self.hub.peers.tell(PeersMsg::Retired(self.station));
                cx.finish();
                return Ok(());
            }
        }
        self.review(cx);
        Ok(())
    }

    async fn stop(&mut self, cx: &mut Cx<Self>) {
        self.pump(cx).await;
        self.lines.send(&self.hub, &Frame::Bye {});
        if self.lines.current().is_some() {
            self.lines.close_all();
            // Closing the endpoint discards what its links have not yet sent.
            cx.time().sleep(Duration::from_millis(50)).await;
        }
    }
}

impl Peer {
    pub(super) fn is_blocked(&self) -> bool {
        self.hub.directory.trust(self.station) == Trust::Blocked
    }

    pub(super) fn is_uninvited(&self) -> bool {
        self.hub.directory.is_uninvited(self.station)
    }

    /// Whether the station has been reported at another address since it last described itself.
    /// Anyone can forge such a report, so it must never close a line that answers.
    fn is_reported_elsewhere(&self) -> bool {
        let Some(known) = self.hub.directory.stations.get(&self.station) else { return false };
        let linked_at = SocketAddr::new(known.address.ip(), known.link_port);
        known.other_addresses.iter().any(|reported| *reported != linked_at)
    }

    fn is_wanted(&self) -> bool {
        !self.windows.is_empty()
            || self.dials_for_erasures()
            || self.hub.directory.is_paired(self.station)
            || !self.meetings.is_empty()
            || self.queries.frames().next().is_some()
            || self.hub.directory.interests.load().linked.contains(&self.station)
    }

    /// Updates the link, the timers and the directory. It runs after every message and timer.
    fn review(&mut self, cx: &mut Cx<Self>) {
        self.meetings.retain(|(_, reply)| !reply.is_abandoned());
        self.queries.tidy();
        if self.is_blocked() {
            self.lines.close_all();
            self.lose_touch();
        }
        // While iroh has any connection with a station, it sends each new handshake only to that
        // connection's address. So no dial reaches a new address until the old lines are closed.
        if let Some(line) = self.line
            && self.info.state != LinkState::Up
            && !cx.is_armed(&Timer::Unanswered)
            && self.is_reported_elsewhere()
        {
            self.lines.close_run(line);
        }
        if self.line != self.lines.current() {
            self.switch_line(cx);
        }

        if !self.lines.is_empty() {
            let config = self.hub.config();
            // Three heartbeats fit into the shorter timeout, so one late answer does not trip it.
            let beat = HEARTBEAT.min(config.seat_timeout.min(config.manager_loss) / 3);
            cx.keep_armed(Timer::Heartbeat, Due::In(beat));
        }

        let is_wanted = self.is_wanted();
        if is_wanted {
            cx.disarm(&Timer::Unwanted);
        } else {
            cx.keep_armed(Timer::Unwanted, Due::In(UNWANTED_LIMIT));
        }

        let needs_line = self.line.is_none() || self.info.state != LinkState::Up;
        let is_trying =
            self.dialling || cx.is_armed(&Timer::Redial) || cx.is_armed(&Timer::Unanswered);
        if is_wanted && needs_line && !is_trying && !self.is_blocked() {
            self.dial(cx);
        }

        match self.info.state {
            LinkState::Up | LinkState::Silent => cx.disarm(&Timer::Silence),
            _ => cx.keep_armed(Timer::Silence, Due::Awake(self.hub.config().seat_timeout)),
        }

        let links = &self.hub.directory.links;
        let published = links.get(&self.station);
        if published.as_deref() != Some(&self.info) {
            if published.is_some_and(|before| before.state != self.info.state) {
                tracing::info!("station {} is {:?}", self.station.fingerprint(), self.info.state);
            }
            links.set(&self.station, Some(self.info.clone()));
            self.hub.announce(Changed::Stations);
        }
    }

    /// Moves to the line that is now current. Whatever went out on the old one may be lost, so all
    /// that is unacknowledged is sent again. The receiver drops the duplicates.
    fn switch_line(&mut self, cx: &mut Cx<Self>) {
        self.line = self.lines.current();
        self.last_about = None;
        for window in self.windows.values_mut() {
            window.rewind();
        }

        if self.line.is_some() {
            self.introduce();
            self.ask(cx);
            for frame in self.queries.frames() {
                self.lines.send(&self.hub, &frame);
            }
            self.schedule_pump(cx);
            if let Some(owed) = &mut self.erasures {
                owed.is_unsupported = false;
            }
            self.send_erasures();
        } else {
            tracing::info!("the link with {} is closed", self.station.fingerprint());
            self.lose_touch();
            cx.disarm(&Timer::Unanswered);
        }
    }

    fn lose_touch(&mut self) {
        if self.info.state != LinkState::Silent {
            self.info.state = LinkState::Down;
        }
    }

    fn dial(&mut self, cx: &mut Cx<Self>) {
        self.dialling = true;
        let hub = self.hub.clone();
        let station = self.station;
        let me = cx.me.clone();
        cx.spawn(async move {
            let dial = async {
                let known = hub.directory.stations.get(&station)?;
                let endpoint = hub.peers.ask(PeersMsg::Endpoint).await.ok()??;
                let link =
                    endpoint.dial(known.key, without_own(&hub, known.link_addresses())).await;
                link.inspect_err(|error| tracing::debug!("dialling {station} failed: {error}")).ok()
            };
            let link = hub.time().within(DIAL_LIMIT, dial).await.flatten();
            me.tell(PeerMsg::Dialled(link));
        });
    }

    /// A dial counts as failed until the station has said something.
    fn dialled(&mut self, cx: &mut Cx<Self>, link: Option<Link>) {
        self.dialling = false;
        let pause = REDIAL.pause(self.failed_dials);
        cx.arm(Timer::Redial, Due::In(pause));
        match link {
            Some(link) => self.add_line(cx, link, Origin::Dialled),
            None if self.info.state == LinkState::Up && self.line.is_some() => return,
            None => {
                self.lose_touch();
                self.hub.discovery.tell(DiscoveryMsg::Seek);
            }
        }
        self.failed_dials = self.failed_dials.saturating_add(1);
    }

    fn add_line(&mut self, cx: &mut Cx<Self>, link: Link, origin: Origin) {
        let line = self.lines.add(cx, &self.hub, link, origin);
        // Each side waits to hear which run the other is, so each must speak first.
        if self.lines.current() != Some(line) {
            self.lines.send_on(&self.hub, line, &Frame::About(self.about()));
            self.lines.send_on(&self.hub, line, &Frame::Ask(self.asks));
        }
    }

    fn ask(&mut self, cx: &mut Cx<Self>) {
        if self.lines.current().is_some() {
            self.lines.send(&self.hub, &Frame::Ask(self.asks));
            cx.keep_armed(Timer::Unanswered, Due::In(ANSWER_LIMIT));
        }
    }
}

/// Drops the addresses at which this station would dial itself. Two machines often have one address
/// in common, such as that of a container bridge, and the quick wrong answer would end the dial.
fn without_own(hub: &Hub, mut addresses: Vec<SocketAddr>) -> Vec<SocketAddr> {
    let port = hub.directory.link_port.load().number();
    let own = pairing::own_addresses(hub);
    addresses.retain(|at| at.port() != port || !own.contains(&at.ip()));
    addresses
}
