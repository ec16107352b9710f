//! One request for a page: how its reader wants it to look, what the core says, and whether it has changed.

use std::{
    convert::Infallible,
    hash::{DefaultHasher, Hash, Hasher},
    sync::PoisonError,
    time::{Duration, SystemTime},
};

use axum::{
    extract::FromRequestParts,
    http::{
        StatusCode,
        header::{ACCEPT_LANGUAGE, ETAG, IF_NONE_MATCH},
        request::Parts,
    },
    response::{AppendHeaders, Html, IntoResponse, Response},
};
use waystation_memory::db::FILE_NAME;
use waystation_protocol::{
    admin::StationSessions,
    config::Config,
    error::{Code, Failure},
    ids::{CollabId, MsgId, SeatId, StationId},
    order::{Order, OrderReply},
    person::Interface,
    session::Presence,
    task::TaskId,
    text::Name,
    time::Timestamp,
    to_json,
};
use waystation_sqlite::log_of;

use super::{
    Shared,
    access::Rights,
    collab_path,
    guard::{cookie, header},
    pages::{self, Missing, Page},
};
use crate::{
    ipc::console::{self, Snapshot},
    words::UiLanguage,
};

/// How long a page waits for the core, which may be hung.
const CORE_WAIT: Duration = Duration::from_millis(500);
/// A file that changed this recently counts as still changing, because a commit shows in the file's time
/// before it shows to a reader.
const SETTLING: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Hash, strum::Display, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum Theme {
    Light,
    Dark,
}

#[derive(Clone, Copy, PartialEq, Hash)]
pub enum CoreState {
    Answering,
    Hung,
    Stopped,
}

pub struct Visit {
    pub(super) viewer: Shared,
    pub config: Config,
    /// Why `config` has only defaults.
    pub config_problem: Option<String>,
    pub ui_language: UiLanguage,
    /// None follows the system.
    pub theme: Option<Theme>,
    pub now: Timestamp,
    pub rights: Rights,
    pub core: CoreState,
    /// What the core says. One that is only slow keeps the asks that it last listed, and has no sessions.
    pub console: Snapshot,
    /// The page shows more than the stores and `console` have, so nothing tells that it is unchanged.
    is_unversioned: bool,
    /// The version of the copy that the browser has.
    cached_version: Option<String>,
}

impl FromRequestParts<Shared> for Visit {
    type Rejection = Infallible;

    async fn from_request_parts(
        Parts { headers, extensions, .. }: &mut Parts,
        viewer: &Shared,
    ) -> Result<Self, Infallible> {
        let defaults =
            || Config::parse(b"", &Name::fitted("waystation")).expect("an empty config parses");
        let config = viewer.root.read_config();
        let config_problem = config.as_ref().err().map(|error| format!("{error:#}"));
        let config = config.unwrap_or_else(|_| defaults());
        let language = cookie(headers, "waystation-language")
            .and_then(|chosen| chosen.parse().ok())
            .unwrap_or(config.language);
        let locale = || Some(header(headers, ACCEPT_LANGUAGE)?.split([',', ';']).next()?.into());
        let (core, console) = ask_core(viewer).await;
        Ok(Self {
            viewer: viewer.clone(),
            config,
            config_problem,
            ui_language: UiLanguage::of(language, locale),
            theme: cookie(headers, "waystation-theme").and_then(|chosen| chosen.parse().ok()),
            now: SystemTime::now().into(),
            rights: extensions.get().copied().unwrap_or(Rights::Read),
            core,
            console,
            is_unversioned: false,
            cached_version: header(headers, IF_NONE_MATCH).map(Into::into),
        })
    }
}

async fn ask_core(viewer: &Shared) -> (CoreState, Snapshot) {
    let last = || viewer.asks.lock().unwrap_or_else(PoisonError::into_inner);
    let earlier = last().clone();
    match tokio::time::timeout(CORE_WAIT, console::read(&viewer.root, &earlier)).await {
        Ok(Ok(now)) => {
            last().clone_from(&now.asks);
            (CoreState::Answering, now)
        }
        _ if viewer.root.has_live_core() => {
            (CoreState::Hung, Snapshot { asks: earlier, ..Snapshot::default() })
        }
        _ => {
            last().clear();
            (CoreState::Stopped, Snapshot::default())
        }
    }
}

impl Visit {
    pub fn t(&self, english: &'static str, chinese: &'static str) -> &'static str {
        self.ui_language.pick(english, chinese)
    }

    /// The address of the page at `path`. Every link to a page of this viewer is made here.
    pub fn link(&self, path: &str) -> String {
        format!("{}{path}", self.viewer.access.base)
    }

    pub fn collab_link(&self, collab: CollabId) -> String {
        self.link(&collab_path(collab))
    }

    pub fn message_link(&self, collab: CollabId, message: MsgId) -> String {
        format!("{}?at={message}#m-{message}", self.collab_link(collab))
    }

    /// `leader` is the station that has the group's table of tasks, if this one is to ask it.
    pub fn task_link(&self, collab: CollabId, task: &TaskId, leader: Option<StationId>) -> String {
        let leader = leader.map(|id| format!("&station={id}")).unwrap_or_default();
        format!("{}/task?id={}{leader}", self.collab_link(collab), hex::encode(task.0.as_str()))
    }

    pub fn log_link(&self, worker: &SeatId) -> String {
        self.link(&format!("/station/{}/log/{}", worker.station, worker.session.code()))
    }

    pub fn has_core(&self) -> bool {
        self.core == CoreState::Answering
    }

    /// Whether the person can act on that station: it is this one or a paired one.
    pub fn can_act_on(&self, me: StationId, station: StationId) -> bool {
        station == me || self.console.paired.iter().any(|paired| paired.instance_id == station)
    }

    /// Gives an order to the core, or through it to a paired station.
    pub async fn order(
        &self,
        station: Option<StationId>,
        order: Order,
    ) -> Result<OrderReply, Failure> {
        // Even an order that only reads shows what `waystation worker` keeps from a session.
        if self.rights != Rights::Act {
            let problem = Code::PersonRequired
                .because("This address was printed in a session, so it does not show this page.");
            return Err(problem.hint("Run `waystation view` in your own terminal."));
        }
        console::order(&self.viewer.root, Interface::Viewer, station, order).await
    }

    pub fn unversioned(self) -> Self {
        Self { is_unversioned: true, ..self }
    }

    pub fn sessions_at(&self, station: StationId) -> Option<&StationSessions> {
        self.console.sessions.iter().find(|listed| listed.station == station)
    }

    /// None if there is no link to tell by.
    pub fn presence(&self, seat: &SeatId) -> Option<Presence> {
        let card = self
            .sessions_at(seat.station)?
            .sessions
            .iter()
            .find(|card| card.session_code == seat.session.code());
        Some(card.map_or(Presence::Away, |card| card.presence.unwrap_or_default()))
    }

    pub fn memory_dir(&self) -> std::path::PathBuf {
        self.config.memory.configured_dir(&self.viewer.root.dir)
    }

    /// An ETag that stays the same for as long as no page can have changed. None while the files are
    /// still changing.
    fn version(&self) -> Option<String> {
        if self.is_unversioned {
            return None;
        }
        let root = &self.viewer.root;
        let mut hash = DefaultHasher::new();
        let stores = [root.store_file(), self.memory_dir().join(FILE_NAME)]
            .map(|store| [log_of(&store), store]);
        for file in stores.iter().flatten().chain(&[root.archive_dir(), root.config_file()]) {
            let changed =
                std::fs::metadata(file).and_then(|file| file.modified()).ok().map(Timestamp::from);
            if changed.is_some_and(|changed| self.now.since(changed) < SETTLING) {
                return None;
            }
            changed.map(Timestamp::millis).hash(&mut hash);
        }
        let Snapshot { sessions, asks, paired } = &self.console;
        to_json(&(sessions, paired, asks.iter().map(|ask| ask.id).collect::<Vec<_>>()))
            .hash(&mut hash);
        (self.core, self.rights, self.ui_language, self.theme, self.now.millis() / 60_000)
            .hash(&mut hash);
        Some(format!("\"{:x}\"", hash.finish()))
    }

    pub async fn render(
        self,
        page: impl FnOnce(&Self) -> anyhow::Result<Page> + Send + 'static,
    ) -> Response {
        let render = move || {
            let version = self.version();
            if version.is_some() && version == self.cached_version {
                return StatusCode::NOT_MODIFIED.into_response();
            }
            let (status, page) = match page(&self) {
                Ok(page) => (StatusCode::OK, page),
                Err(error) if error.is::<Missing>() => {
                    (StatusCode::NOT_FOUND, pages::missing(&self))
                }
                Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, pages::failed(&self, &error)),
            };
            let version = if status.is_success() { version } else { None };
            let version = AppendHeaders(version.map(|version| (ETAG, version)));
            (status, version, Html(pages::frame(&self, page))).into_response()
        };
        tokio::task::spawn_blocking(render)
            .await
            .unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
    }
}
