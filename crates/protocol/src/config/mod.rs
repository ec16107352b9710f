//! The settings of `config.json`, with their defaults and ranges.

pub mod built_in;
mod dispatch;
mod edit;
mod guards;
mod launcher;
mod memory;
mod reader;
mod retention;
#[cfg(test)]
mod tests;
mod typos;

use std::{
    net::{IpAddr, Ipv4Addr},
    path::PathBuf,
    time::Duration,
};

pub use dispatch::{DispatchConfig, ResourceGuard};
pub use edit::with_value;
pub use launcher::{Command, Input, Launcher, in_shell};
pub use memory::{MemoryConfig, ModelName, expand_home};
pub use reader::ConfigError;
use reader::Reader;
pub use retention::Retention;

use crate::{consent::Gates, text::Name};

pub const DEFAULT_PORT: u16 = 7321;
const MINUTE: Duration = Duration::from_secs(60);
const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const LONGEST_SPAN: Duration = DAY.saturating_mul(365);

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub identity_name: Name,
    /// The name is the host's, because the file gives none.
    pub name_defaulted: bool,
    pub startup: Startup,
    pub discovery: bool,
    pub peers: Vec<HostPort>,
    pub accept_strangers: bool,
    pub persistent_core: bool,
    pub lasting_collabs: bool,
    pub direct_mail: bool,
    /// Whether each gate asks.
    pub gates: Gates<bool>,
    pub consent: ConsentForm,
    pub dialog_patience: Duration,
    /// What runs for each new ask. Never empty.
    pub notify_command: Option<Vec<String>>,
    pub dispatch: DispatchConfig,
    pub memory: MemoryConfig,
    pub retention: Retention,
    pub language: Language,
    /// 0 means no limit.
    pub max_reply_chain: u32,
    pub scan_window: Duration,
    pub seat_grace: Duration,
    pub seat_timeout: Duration,
    pub join_confirm_ttl: Duration,
    pub invite_ttl: Duration,
    pub join_request_ttl: Duration,
    pub manager_loss: Duration,
    pub takeover_window: Duration,
    pub handover_ttl: Duration,
    pub freeze_reminder: Duration,
    /// How often linked members compare their logs or ledgers.
    pub sync_interval: Duration,
    pub message_ttl: Duration,
    pub queue_max: u32,
    pub inbox_max: u32,
    /// How many bytes of files are stored for each sending station.
    pub file_quota_bytes: u64,
    pub unknown_keys: Vec<String>,
    /// Bad values, misspelt keys and changes that wait for a restart.
    pub problems: Vec<String>,
    /// The file is missing, or has nothing but blanks and comments.
    is_empty: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ConsentForm {
    /// A dialog where the client can show one, and a token elsewhere.
    Auto,
    Token,
}

impl std::str::FromStr for ConsentForm {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_lowercase().as_str() {
            "auto" => Ok(Self::Auto),
            "token" => Ok(Self::Token),
            _ => Err("expected auto or token"),
        }
    }
}

/// The language of what is written for people.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Language {
    /// The system's language.
    Auto,
    English,
    Chinese,
}

impl std::str::FromStr for Language {
    type Err = &'static str;

    /// Also takes a locale, such as `zh-CN`.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_lowercase().split(['-', '_']).next() {
            Some("auto") => Ok(Self::Auto),
            Some("en") => Ok(Self::English),
            Some("zh") => Ok(Self::Chinese),
            _ => Err("expected auto, en or zh"),
        }
    }
}

/// The value of `listen`.
struct ListenAddress(IpAddr);

impl std::str::FromStr for ListenAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.eq_ignore_ascii_case("localhost") {
            return Ok(Self(Ipv4Addr::LOCALHOST.into()));
        }
        text.parse().map(Self).map_err(|_| "expected an IP address, or localhost")
    }
}

/// The keys that are read only when the core starts.
#[derive(Clone, Debug, PartialEq)]
pub struct Startup {
    /// None if the file does not give one.
    pub port: Option<u16>,
    link_port: Option<u16>,
    pub listen: IpAddr,
    pub log_dir: PathBuf,
    pub log_max_bytes: usize,
    pub log_max_files: usize,
    pub persist_dispatch: bool,
}

impl Startup {
    pub fn port(&self) -> u16 {
        self.port.unwrap_or(DEFAULT_PORT)
    }

    /// The port for links with other stations. 0 lets the system choose one.
    pub fn link_port(&self) -> u16 {
        self.link_port.unwrap_or(self.port().checked_add(100).unwrap_or(0))
    }

    /// Returns the keys whose values differ in `to`.
    fn changes(&self, to: &Self) -> impl Iterator<Item = &'static str> {
        let keys = [
            ("port", self.port != to.port),
            ("linkPort", self.link_port != to.link_port),
            ("listen", self.listen != to.listen),
            ("logDir", self.log_dir != to.log_dir),
            ("logMaxBytes", self.log_max_bytes != to.log_max_bytes),
            ("logMaxFiles", self.log_max_files != to.log_max_files),
            ("dispatch.persist", self.persist_dispatch != to.persist_dispatch),
        ];
        keys.into_iter().filter(|(_, has_changed)| *has_changed).map(|(key, _)| key)
    }
}

impl Config {
    /// Reads the file. Only bad syntax is an error.
    ///
    /// A bad value is listed in `problems`. Its key then takes its safe value if it guards
    /// something, and its default otherwise.
    pub fn parse(bytes: &[u8], host_name: &Name) -> Result<Self, ConfigError> {
        let mut file = Reader::new(bytes)?;
        for section in [
            "dispatch",
            "dispatch.message_limits",
            "dispatch.resource_guard",
            "memory",
            "retention",
        ] {
            file.open_section(section);
        }

        let name = file.text::<Name>("identityName");
        let mut config = Self {
            name_defaulted: name.is_none(),
            identity_name: name.unwrap_or_else(|| host_name.clone()),
            startup: Startup {
                port: file.number("port", 1..=u16::MAX),
                link_port: file.number("linkPort", 0..=u16::MAX),
                listen: file
                    .text("listen")
                    .map_or(Ipv4Addr::UNSPECIFIED.into(), |ListenAddress(ip)| ip),
                log_dir: file.text("logDir").unwrap_or_else(|| "logs".into()),
                log_max_bytes: file.number("logMaxBytes", 1024..=1 << 30).unwrap_or(1 << 20),
                log_max_files: file.number("logMaxFiles", 1..=1000).unwrap_or(5),
                persist_dispatch: file.flag("dispatch.persist").unwrap_or(true),
            },
            discovery: file.flag("discovery").unwrap_or(true),
            peers: file.list("peers"),
            accept_strangers: file.flag("acceptStrangers").unwrap_or(true),
            persistent_core: file.flag("persistentCore").unwrap_or(false),
            lasting_collabs: file.flag("lastingCollabs").unwrap_or(true),
            direct_mail: file.flag("directMail").unwrap_or(true),
            gates: Gates::from_fn(|gate| file.flag(gate.config_key()).unwrap_or(true)),
            consent: file.text("consent").unwrap_or(ConsentForm::Auto),
            // Claude Code moves a call to the background after 120 s.
            dialog_patience: file
                .span("consentDialogMs", 10 * MINUTE)
                .unwrap_or(Duration::from_secs(110)),
            notify_command: file
                .whole("notifyCommand", r#"a list of words, such as ["sh", "-c", "COMMAND"]"#)
                .map(|Command(words)| words),
            dispatch: DispatchConfig::read(&mut file),
            memory: MemoryConfig::read(&mut file),
            retention: Retention::read(&mut file),
            language: file.text("language").unwrap_or(Language::Auto),
            max_reply_chain: file.number("maxReplyChain", 0..=u32::MAX).unwrap_or(50),
            scan_window: file.span("scanWindowMs", MINUTE).unwrap_or(Duration::from_millis(600)),
            seat_grace: file.span("sessionSeatGraceMs", LONGEST_SPAN).unwrap_or(MINUTE),
            seat_timeout: file.span("sessionSeatTimeoutMs", LONGEST_SPAN).unwrap_or(5 * MINUTE),
            join_confirm_ttl: file.span("joinConfirmTtlMs", LONGEST_SPAN).unwrap_or(MINUTE),
            invite_ttl: file.span("inviteTtlMs", LONGEST_SPAN).unwrap_or(DAY),
            join_request_ttl: file.span("joinRequestTtlMs", LONGEST_SPAN).unwrap_or(DAY),
            manager_loss: file.span("managerLossTimeoutMs", LONGEST_SPAN).unwrap_or(5 * MINUTE),
            takeover_window: file.span("sessionTakeoverWindowMs", LONGEST_SPAN).unwrap_or(MINUTE),
            handover_ttl: file.span("handoverConfirmTimeoutMs", LONGEST_SPAN).unwrap_or(2 * MINUTE),
            freeze_reminder: file.span("freezeUnresolvedMs", LONGEST_SPAN).unwrap_or(2 * DAY),
            sync_interval: file.span("forumSyncIntervalMs", LONGEST_SPAN).unwrap_or(MINUTE),
            message_ttl: file.span("messageTtlMs", LONGEST_SPAN).unwrap_or(7 * DAY),
            queue_max: file.number("queueMaxPerCollab", 1..=u32::MAX).unwrap_or(10_000),
            inbox_max: file.number("inboxMaxPerCollab", 1..=u32::MAX).unwrap_or(250_000),
            file_quota_bytes: file.number("fileQuotaMB", 0..=1_u64 << 30).unwrap_or(2_048) << 20,
            // This must follow every other key, because a key counts as unknown until it is read.
            unknown_keys: file.unknown_keys(),
            problems: Vec::new(),
            is_empty: file.is_empty,
        };

        for problem in file.finish() {
            let text = guards::apply_safe_values(&mut config, problem);
            config.problems.push(text);
        }
        Ok(config)
    }

    pub fn is_past_chain_limit(&self, hop: u32) -> bool {
        self.max_reply_chain != 0 && hop > self.max_reply_chain
    }

    /// The keys under `memory` that have bad values, each with the cause.
    pub fn memory_problems(&self) -> impl Iterator<Item = (&str, &str)> {
        let problems = self.problems.iter().flat_map(|problem| problem.split_once(": "));
        problems.filter_map(|(key, cause)| {
            let name = if key == "memory" { key } else { key.strip_prefix("memory.")? };
            Some((name, cause))
        })
    }

    /// Returns the settings that a running core goes on with, once the file has been read again.
    pub fn reloaded(&self, file: Result<Self, ConfigError>) -> Self {
        let unchanged = |cause: String| Self {
            problems: vec![format!("{cause}; the settings read before still apply")],
            ..self.clone()
        };
        match file {
            // A file looks empty while an editor saves it. Taking the defaults then would switch
            // every guard off.
            Ok(new) if new.is_empty && !self.is_empty => {
                unchanged("config.json is empty or gone".into())
            }
            Ok(mut new) => {
                for key in self.startup.changes(&new.startup) {
                    new.problems.push(format!("{key}: changed; needs a core restart"));
                }
                Self { startup: self.startup.clone(), ..new }
            }
            Err(error) => unchanged(error.to_string()),
        }
    }
}

/// A station's discovery address as a person writes it: `host`, `host:port` or `[v6]:port`.
#[derive(Clone, Debug, PartialEq)]
pub struct HostPort {
    pub host: String,
    pub port: u16,
}

impl std::str::FromStr for HostPort {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected HOST or HOST:PORT";

        let (host, port) = match text.trim().rsplit_once(':') {
            // A bare IPv6 address has colons too.
            Some((host, port)) if text.parse::<IpAddr>().is_err() => {
                (host, port.parse().map_err(|_| EXPECTED)?)
            }
            _ => (text.trim(), DEFAULT_PORT),
        };

        let host = host.trim_matches(['[', ']']);
        let is_name = !host.is_empty()
            && host.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        let is_host = is_name || host.parse::<IpAddr>().is_ok();
        if port == 0 || !is_host {
            return Err(EXPECTED);
        }
        Ok(Self { host: host.into(), port })
    }
}
