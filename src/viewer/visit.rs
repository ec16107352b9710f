//! One request for a page: how its reader wants it to look, who is present, and whether it has changed.

use std::{
    convert::Infallible,
    hash::{DefaultHasher, Hash, Hasher},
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
    admin::{Admin, AdminAnswer, StationSessions},
    config::Config,
    ids::{CollabId, MsgId, SeatId, StationId},
    session::Presence,
    text::Name,
    time::Timestamp,
    to_json,
};
use waystation_sqlite::log_of;

use super::{
    Shared, collab_path,
    guard::{cookie, header},
    pages::{self, Missing, Page},
};
use crate::{ipc, words::UiLanguage};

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

pub struct Visit {
    pub(super) viewer: Shared,
    pub config: Config,
    /// Why `config` has only defaults.
    pub config_problem: Option<String>,
    pub ui_language: UiLanguage,
    /// None follows the system.
    pub theme: Option<Theme>,
    pub now: Timestamp,
    /// The sessions of this station and of the linked ones. None if no core answers.
    pub live_sessions: Option<Vec<StationSessions>>,
    /// The version of the copy that the browser has.
    cached_version: Option<String>,
}

impl FromRequestParts<Shared> for Visit {
    type Rejection = Infallible;

    async fn from_request_parts(
        Parts { headers, .. }: &mut Parts,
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
        let answer =
            tokio::time::timeout(CORE_WAIT, ipc::admin(&viewer.root, Admin::Presence)).await;
        let live_sessions = match answer {
            Ok(Ok(AdminAnswer::Presence(stations))) => Some(stations),
            _ => None,
        };
        Ok(Self {
            viewer: viewer.clone(),
            config,
            config_problem,
            ui_language: UiLanguage::of(language, locale),
            theme: cookie(headers, "waystation-theme").and_then(|chosen| chosen.parse().ok()),
            now: SystemTime::now().into(),
            live_sessions,
            cached_version: header(headers, IF_NONE_MATCH).map(Into::into),
        })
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

    pub fn sessions_at(&self, station: StationId) -> Option<&StationSessions> {
        self.live_sessions.as_ref()?.iter().find(|listed| listed.station == station)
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
        (to_json(&self.live_sessions), self.ui_language, self.theme, self.now.millis() / 60_000)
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
