//! The `dispatch` section.

use std::{
    path::{Path, PathBuf},
    str::FromStr,
    time::Duration,
};

use super::{
    DAY, MINUTE,
    launcher::{self, Launchers},
    reader::Reader,
};

#[derive(Clone, Debug, PartialEq)]
pub struct DispatchConfig {
    pub state_path: MirrorPath,
    pub master_timeout: Duration,
    pub task_stale: Duration,
    pub blocked: Duration,
    pub ack_ttl: Duration,
    pub require_ack_default: bool,
    pub wake_on_progress: bool,
    pub progress_chars: usize,
    pub result_chars: usize,
    pub text_chars: usize,
    pub(super) launchers: Launchers,
    /// How long a spawned worker may take to connect.
    pub spawn_timeout: Duration,
    /// How long a check, or a launcher's `setup`, may run.
    pub check_timeout: Duration,
    /// How long a worker waits for the answer to a permission request.
    pub permission_timeout: Duration,
    /// None if the resource guard is switched off.
    pub guard: Option<ResourceGuard>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ResourceGuard {
    pub min_free_mem_mb: u64,
    pub max_workers: usize,
}

impl ResourceGuard {
    /// Returns a warning if there are as many workers as the guard allows.
    pub fn crowding(self, workers: usize) -> Option<String> {
        let limit = self.max_workers;
        if workers < limit {
            return None;
        }
        Some(format!(
            "Workers: {workers}; max_slaves is {limit}. Release those that you do not need."
        ))
    }

    /// Returns a warning if less memory is free than the guard asks for.
    pub fn shortage(self, free_mem_mb: u64) -> Option<String> {
        let least = self.min_free_mem_mb;
        if free_mem_mb >= least {
            return None;
        }
        Some(format!(
            "Free memory: {free_mem_mb} MB; min_free_mem_mb is {least}. Each worker needs some more."
        ))
    }
}

impl DispatchConfig {
    pub(super) fn read(file: &mut Reader) -> Self {
        let mut chars = |key, default| file.number(key, 64..=20_000).unwrap_or(default);
        let progress_chars = chars("dispatch.message_limits.progress", 800);
        let result_chars = chars("dispatch.message_limits.result", 3_000);
        let text_chars = chars("dispatch.message_limits.text", 4_000);

        let guard = ResourceGuard {
            min_free_mem_mb: file
                .number("dispatch.resource_guard.min_free_mem_mb", 0..=1 << 40)
                .unwrap_or(2_048),
            max_workers: file.number("dispatch.resource_guard.max_slaves", 1..=1_000).unwrap_or(8),
        };

        Self {
            state_path: file
                .text("dispatch.state_path")
                .unwrap_or_else(|| MirrorPath("dispatch/state.json".into())),
            master_timeout: file
                .span("dispatch.master_timeout_ms", 60 * MINUTE)
                .unwrap_or(3 * MINUTE),
            task_stale: file.span("dispatch.task_stale_ms", DAY).unwrap_or(30 * MINUTE),
            blocked: file.span("dispatch.blocked_ms", DAY).unwrap_or(MINUTE),
            ack_ttl: file.span("dispatchAckTtlMs", DAY).unwrap_or(10 * MINUTE),
            require_ack_default: file.flag("dispatch.require_ack_default").unwrap_or(false),
            wake_on_progress: file.flag("dispatch.wake_on_progress").unwrap_or(true),
            launchers: launcher::read_all(file),
            spawn_timeout: file
                .span("dispatch.spawn_timeout_ms", Duration::from_secs(90))
                .unwrap_or(MINUTE),
            check_timeout: file.span("dispatch.check_timeout_ms", DAY).unwrap_or(30 * MINUTE),
            permission_timeout: file
                .span("dispatch.permission_timeout_ms", 7 * DAY)
                .unwrap_or(10 * MINUTE),
            progress_chars,
            result_chars,
            text_chars,
            guard: match file.flag("dispatch.resource_guard.enabled") {
                Some(false) => None,
                Some(true) | None => Some(guard),
            },
        }
    }
}

/// Where a dispatch group's state is written for other programs. The path is absolute, or within
/// the data root. It cannot name a file that the core depends on.
#[derive(Clone, Debug, PartialEq)]
pub struct MirrorPath(pub PathBuf);

impl FromStr for MirrorPath {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let name = Path::new(text).file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let is_free = name.ends_with(".json") && name != "config.json" && name != "core.json";
        if !is_free {
            return Err("expected a .json file of its own");
        }
        Ok(Self(text.into()))
    }
}
