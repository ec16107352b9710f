//! Two stations that trust each other, are paired, and have given each other every grant.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{Ipv4Addr, SocketAddr},
    sync::{Arc, LazyLock},
};

use waystation_protocol::{
    config::Config,
    direct::ForPaired,
    dispatch::{Grant, Trust},
    ids::SessionId,
    ipc::Profile,
    mail::Author,
    session::{DispatchRole, Interactivity, SessionKind},
    signed::Signer,
    text::Name,
    time::Timestamp,
};
use waystation_rules::{
    timing::Uptime,
    world::{KeyFiles, LinkInfo, LinkState, RulesSource, Session, Station, WorkerRules, World},
};

/// These gates are off, so that a session takes a seat with nobody to ask.
const CONFIG: &[u8] = br#"{"inviteConfirmation": false, "dispatchClaimConfirmation": false}"#;
const LINK_PORT: u16 = 7421;

/// Names are those of the recorded frames: the own station is `s0`, and the peer is `s1`.
#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    /// The station that gets the fuzzer's input.
    Own,
    /// The station that the input comes from.
    Peer,
}

impl Side {
    pub const BOTH: [Self; 2] = [Self::Own, Self::Peer];

    pub fn other(self) -> Self {
        match self {
            Self::Own => Self::Peer,
            Self::Peer => Self::Own,
        }
    }

    pub fn world(self) -> &'static World {
        static WORLDS: LazyLock<[World; 2]> = LazyLock::new(|| Side::BOTH.map(Side::new_world));
        &WORLDS[self as usize]
    }

    /// The session that has no role in dispatch.
    pub fn session(self) -> SessionId {
        self.session_named('s')
    }

    pub fn master(self) -> SessionId {
        self.session_named('m')
    }

    pub fn worker(self) -> SessionId {
        self.session_named('w')
    }

    pub fn author(self, session: &SessionId) -> Author {
        self.world().author(session).expect("the station has that session")
    }

    fn session_named(self, initial: char) -> SessionId {
        format!("{initial}{}a", self as u8).parse().expect("it is a session id")
    }

    fn name(self) -> Name {
        Name::fitted(&format!("s{}", self as u8))
    }

    fn signer(self) -> Signer {
        Signer::from_secret(&[self as u8; 32])
    }

    fn sessions(self) -> BTreeMap<SessionId, Arc<Session>> {
        let mut sessions = BTreeMap::new();
        for (id, dispatch_role) in [
            (self.session(), None),
            (self.master(), Some(DispatchRole::Master)),
            (self.worker(), Some(DispatchRole::Worker(None))),
        ] {
            let profile = Profile {
                dispatch_role,
                interactivity: Interactivity::Interactive,
                ..Profile::named(Name::fitted(id.as_str()))
            };
            sessions.insert(id, Arc::new(Session::new(SessionKind::Client, profile)));
        }
        sessions
    }

    /// This station, as the other one knows it.
    fn as_known(self) -> Station {
        Station {
            key: self.signer().key(),
            name: self.name(),
            address: SocketAddr::from((Ipv4Addr::LOCALHOST, 7321)),
            link_port: LINK_PORT,
            verified: true,
            added: true,
            last_seen: Timestamp::default(),
            grants: BTreeSet::from([Grant::Dispatch, Grant::Spawn]),
            key_files: KeyFiles::default(),
            paired: Some(ForPaired::default()),
            trust: Trust::Trusted,
            other_addresses: Vec::new(),
        }
    }

    fn new_world(self) -> World {
        let signer = self.signer();
        let other = self.other().as_known();
        let other_id = other.key.id();
        let cards = self.other().sessions().iter().map(|(id, session)| session.card(id)).collect();
        let link = LinkInfo { state: LinkState::Up, sessions: cards, ..LinkInfo::default() };
        let rules = WorkerRules { text: "Report often.".into(), source: RulesSource::Missing };
        World {
            me: signer.key().id(),
            signer: Arc::new(signer),
            link_port: LINK_PORT,
            now: Timestamp::from_millis(1_800_000_000_000),
            uptime: Uptime::default(),
            worker_rules: Arc::new(rules),
            config: Arc::new(Config::parse(CONFIG, &self.name()).expect("the config is valid")),
            sessions: Arc::new(self.sessions()),
            closed_sessions: Arc::default(),
            muting_direct: Arc::default(),
            stations: Arc::new(BTreeMap::from([(other_id, Arc::new(other))])),
            links: Arc::new(BTreeMap::from([(other_id, Arc::new(link))])),
            group_workers: Arc::default(),
            group_masters: Arc::default(),
            led_groups: Arc::default(),
        }
    }
}
