//! Starting a core in the background.
//!
//! A client runs `core start`, which runs `core run --on-demand` and exits. So the core is in no
//! client's process tree, and holds none of its handles or secrets.

use std::{
    io::{BufRead, BufReader},
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Context, bail};

use crate::root::DataRoot;

/// The line with which a core tells its launcher that it is up. Any other is why it is not.
pub const READY: &str = "ready";
/// All of the environment that the core gets.
const KEPT_VARIABLES: &[&str] = &[
    "HOME",
    "USERPROFILE",
    "PATH",
    "LANG",
    "TMPDIR",
    "TEMP",
    "TMP",
    "SystemRoot",
    "WAYSTATION_LOG",
];

/// Makes sure that a core is running or starting, or says why none can.
pub async fn ensure(binary: &Path, root: &DataRoot) -> Result<(), String> {
    let mut launcher = Command::new(binary);
    let kept = KEPT_VARIABLES.iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
    launcher.args(["core", "start"]).env_clear().envs(kept).env("WAYSTATION_HOME", &root.dir);
    launcher.stdin(Stdio::null());
    keep_apart(&mut launcher);
    let done = tokio::process::Command::from(launcher).output().await;
    let done = done.map_err(|error| format!("cannot run {}: {error}", binary.display()))?;
    if done.status.success() {
        return Ok(());
    }
    Err(String::from_utf8_lossy(&done.stderr).trim().trim_start_matches("error: ").into())
}

/// `core start`: returns once the core is ready.
pub fn start(root: &DataRoot) -> anyhow::Result<()> {
    root.create()?;
    // Launchers take turns, so that twenty bridges start one core.
    let turn = root
        .lock_file("launch.lock")
        .with_context(|| format!("cannot write in {}", root.dir.display()))?;
    turn.lock()?;
    if root.has_live_core() {
        return Ok(());
    }
    let mut core = Command::new(std::env::current_exe()?);
    core.args(["core", "run", "--on-demand"])
        .env("WAYSTATION_HOME", &root.dir)
        .current_dir(&root.dir);
    core.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    keep_apart(&mut core);
    let mut core = core.spawn().context("cannot run the core")?;
    let mut line = String::new();
    BufReader::new(core.stdout.take().context("the core has no output")?).read_line(&mut line)?;
    match line.trim() {
        READY => Ok(()),
        "" => bail!("the core ended without a word ({})", core.wait()?),
        cause => bail!("{cause}"),
    }
}

/// Takes this process out of reach of the signals of its client's terminal.
pub fn detach() {
    #[cfg(unix)]
    let _ = rustix::process::setsid();
}

/// Keeps what this process inherited from being passed on to `_child`.
#[cfg(unix)]
fn keep_apart(_child: &mut Command) {
    close_fds::set_fds_cloexec_threadsafe(3, &[]);
}

/// Gives `child` no window, and none of our standard handles, whose pipes it would hold open.
#[cfg(windows)]
fn keep_apart(child: &mut Command) {
    use std::{
        io,
        os::windows::{io::AsRawHandle, process::CommandExt},
    };

    use windows_sys::Win32::{
        Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation},
        System::Threading::{CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW},
    };

    child.creation_flags(CREATE_NO_WINDOW | CREATE_NEW_PROCESS_GROUP);
    for handle in
        [io::stdin().as_raw_handle(), io::stdout().as_raw_handle(), io::stderr().as_raw_handle()]
    {
        // SAFETY: this only clears a flag, and fails harmlessly for a handle that is not open.
        unsafe { SetHandleInformation(handle, HANDLE_FLAG_INHERIT, 0) };
    }
}
