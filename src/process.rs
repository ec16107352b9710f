//! Other processes and signals: starting a process that outlives this one, inspecting one, and
//! waiting for the signal to stop.

use std::{
    io,
    process::{Child, Command},
};

use futures_util::{FutureExt, future::select_all};
use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};
use waystation_protocol::time::Timestamp;

/// Deep enough for a client inside a client's shell inside a wrapper.
const MAX_ANCESTORS: usize = 16;
/// A client is at most this far above its bridge or hook.
const CLIENT_DEPTH: usize = 3;
/// With [`CLIENT_VARIABLES`], all of the environment that the core, the viewer and spawned workers inherit.
const SYSTEM_VARIABLES: &[&str] = &[
    "HOME",
    "USERPROFILE",
    "LANG",
    "TMPDIR",
    "TEMP",
    "TMP",
    "USER",
    "SHELL",
    "SystemRoot",
    "APPDATA",
    "LOCALAPPDATA",
    "ComSpec",
    "PATHEXT",
    "WAYSTATION_LOG",
];
/// How a client finds its programs, its settings and its way to the network. No API key belongs here.
pub const CLIENT_VARIABLES: &[&str] = &[
    "PATH",
    // Config folders.
    "CLAUDE_CONFIG_DIR",
    "CODEX_HOME",
    "DSH_HOME",
    "GEMINI_CLI_HOME",
    "OPENCODE_CONFIG",
    "OPENCODE_CONFIG_DIR",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_STATE_HOME",
    "XDG_CACHE_HOME",
    "GIT_CONFIG_GLOBAL",
    "CLAUDE_CODE_GIT_BASH_PATH",
    // Proxies. Programs differ in which case they read.
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "all_proxy",
    "no_proxy",
    // The paths of trusted certificates.
    "NODE_EXTRA_CA_CERTS",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "CODEX_CA_CERTIFICATE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "GIT_SSL_CAINFO",
];

pub fn kept_variables() -> impl Iterator<Item = (&'static str, std::ffi::OsString)> {
    let names = SYSTEM_VARIABLES.iter().chain(CLIENT_VARIABLES);
    names.filter_map(|name| Some((*name, std::env::var_os(name)?)))
}

/// Starts a process that outlives this one and its client.
pub fn spawn_apart(command: &mut Command) -> io::Result<Child> {
    keep_apart(command);
    // A client may end all that is in its job. A job may also forbid leaving it.
    #[cfg(windows)]
    {
        use std::os::windows::process::CommandExt;
        let leaving = APART | windows_sys::Win32::System::Threading::CREATE_BREAKAWAY_FROM_JOB;
        command.creation_flags(leaving).spawn().or_else(|_| command.creation_flags(APART).spawn())
    }
    #[cfg(unix)]
    command.spawn()
}

/// Takes this process out of reach of the signals of its client's terminal.
pub fn detach() {
    #[cfg(unix)]
    let _ = rustix::process::setsid();
}

/// Keeps what this process inherited from being passed on to `_child`.
#[cfg(unix)]
pub fn keep_apart(_child: &mut Command) {
    close_fds::set_fds_cloexec_threadsafe(3, &[]);
}

#[cfg(windows)]
const APART: u32 = {
    use windows_sys::Win32::System::Threading::{CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW};
    CREATE_NO_WINDOW | CREATE_NEW_PROCESS_GROUP
};

/// Gives `child` no window, and none of our standard handles, whose pipes it would hold open.
#[cfg(windows)]
pub fn keep_apart(child: &mut Command) {
    use std::os::windows::{io::AsRawHandle, process::CommandExt};

    use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation};

    child.creation_flags(APART);
    for handle in
        [io::stdin().as_raw_handle(), io::stdout().as_raw_handle(), io::stderr().as_raw_handle()]
    {
        // SAFETY: this only clears a flag, and fails harmlessly for a handle that is not open.
        unsafe { SetHandleInformation(handle, HANDLE_FLAG_INHERIT, 0) };
    }
}

/// Resolves on SIGINT or SIGTERM, or on Windows as its console closes. They are caught from this call on.
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    macro_rules! first_of {
        ($($signal:expr),+) => {{
            let signals = [$({
                let mut signal = $signal?;
                async move { _ = signal.recv().await }.boxed()
            }),+];
            Ok(select_all(signals).map(drop))
        }};
    }

    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        first_of!(signal(SignalKind::interrupt()), signal(SignalKind::terminate()))
    }
    #[cfg(windows)]
    {
        use tokio::signal::windows::{ctrl_c, ctrl_close, ctrl_shutdown};
        first_of!(ctrl_c(), ctrl_close(), ctrl_shutdown())
    }
}

/// Looks at the process that had `pid` at the time `seen`. None if it has ended, even if its id has
/// gone to another.
pub fn with_process<T>(pid: u32, seen: Timestamp, look: impl FnOnce(&Process) -> T) -> Option<T> {
    let pid = Pid::from_u32(pid);
    let mut system = System::new();
    let with_arguments = ProcessRefreshKind::nothing().without_tasks().with_cmd(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, with_arguments);
    let process = system.process(pid)?;
    if process.start_time() > seen.millis() / 1000 + 2 {
        return None;
    }
    Some(look(process))
}

/// Process ids from our client upwards.
pub fn ancestors() -> Vec<u32> {
    nearest_ancestors(MAX_ANCESTORS)
}

pub fn nearest_ancestors(count: usize) -> Vec<u32> {
    let mut system = System::new();
    let parent = |pid: &sysinfo::Pid| {
        let bare = ProcessRefreshKind::nothing().without_tasks();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[*pid]), false, bare);
        system.process(*pid)?.parent()
    };
    let lineage = std::iter::successors(sysinfo::get_current_pid().ok(), parent);
    lineage.skip(1).take(count).map(|pid| pid.as_u32()).collect()
}

/// The command lines of our nearest ancestors, nearest first. One of them is the client's.
pub fn client_command_lines() -> Vec<Vec<String>> {
    command_lines(nearest_ancestors(CLIENT_DEPTH))
}

pub fn command_lines(pids: Vec<u32>) -> Vec<Vec<String>> {
    let pids: Vec<_> = pids.into_iter().map(Pid::from_u32).collect();
    let mut system = System::new();
    let with_command = ProcessRefreshKind::nothing().without_tasks().with_cmd(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&pids), false, with_command);
    let words = |process: &Process| {
        process.cmd().iter().map(|word| word.to_string_lossy().into()).collect()
    };
    pids.iter().filter_map(|pid| system.process(*pid)).map(words).collect()
}

/// A client may start its servers and hooks through a shell.
pub fn is_shell(words: &[String]) -> bool {
    const SHELLS: [&str; 8] = ["sh", "bash", "dash", "zsh", "fish", "cmd", "pwsh", "powershell"];

    let program = words.first().and_then(|word| std::path::Path::new(word).file_stem());
    program.is_some_and(|name| SHELLS.iter().any(|shell| name == *shell))
}

/// The command line of the client that has started this process.
pub fn client_command_line() -> Vec<String> {
    client_command_lines().into_iter().find(|words| !is_shell(words)).unwrap_or_default()
}

/// Names the process of our client, so that its bridge and its hooks get the same name. The start time
/// tells it from an earlier process with its id.
pub fn client_key() -> Option<String> {
    let now = std::time::SystemTime::now().into();
    let key = |process: &Process| {
        let words: Vec<_> =
            process.cmd().iter().map(|word| word.to_string_lossy().into()).collect();
        if is_shell(&words) {
            None
        } else {
            Some(format!("{}-{}", process.pid(), process.start_time()))
        }
    };
    nearest_ancestors(CLIENT_DEPTH).into_iter().find_map(|pid| with_process(pid, now, key)?)
}

/// The logs of the keepers that this process runs below. A spawned worker's commands and checks stay
/// below its keeper, whatever variables they clear.
pub fn keepers_logs() -> impl Iterator<Item = std::path::PathBuf> {
    command_lines(ancestors()).into_iter().filter_map(|words| match &words[..] {
        [_, verb, log, ..] if verb == "keep" && log.ends_with(".log") => Some(log.into()),
        _ => None,
    })
}
