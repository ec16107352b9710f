//! `waystation keep`: runs a worker and logs it. When the worker ends or this process's input does,
//! it ends all that the worker has started.

use std::{
    ffi::OsString,
    io::{self, Write},
    path::Path,
    process::{Command, Stdio},
    sync::mpsc,
    thread,
    time::Duration,
};

use anyhow::Context;
use file_rotate::{ContentLimit, FileRotate, compression::Compression, suffix::AppendCount};
use waystation_protocol::config::{self, Input};

use super::tree;

/// The size at which a worker's log is rotated. One rotation is kept.
const LOG_BYTES: usize = 4 << 20;
/// How long the last of the output may take to reach the log.
const FLUSH_LIMIT: Duration = Duration::from_millis(500);

/// Prints how the worker ended.
pub fn run(log: &Path, worker: &str, input: Input, command: &[OsString]) -> io::Result<()> {
    let (logged, all_logged) = mpsc::channel();
    let how = keep(log, input, command, logged).unwrap_or_else(|error| format!("{error:#}."));
    tree::end(std::process::id(), worker);
    let _ = all_logged.recv_timeout(FLUSH_LIMIT);
    writeln!(io::stdout(), "{how}")
}

fn keep(
    log: &Path,
    input: Input,
    command: &[OsString],
    logged: mpsc::Sender<()>,
) -> anyhow::Result<String> {
    tree::begin().context("Its processes cannot be tracked")?;
    let (program, arguments) = command.split_first().context("There is no command")?;
    let cannot_run = || format!("{} cannot be run", program.display());
    // Unlike `Command`, this also finds a Windows `.cmd`.
    let found = which::which(config::expand_home(program.into())).with_context(cannot_run)?;

    let (mut output, to_log) = io::pipe()?;
    let mut worker = Command::new(found)
        .args(arguments)
        .stdin(match input {
            Input::Open => Stdio::piped(),
            Input::Closed => Stdio::null(),
        })
        .stdout(to_log.try_clone()?)
        .stderr(to_log)
        .spawn()
        .with_context(cannot_run)?;

    let mut log = FileRotate::new(
        log,
        AppendCount::new(1),
        ContentLimit::BytesSurpassed(LOG_BYTES),
        Compression::None,
        None,
    );
    thread::spawn(move || {
        // A full disk must not block the worker.
        let _ = io::copy(&mut output, &mut log).or_else(|_| io::copy(&mut output, &mut io::sink()));
        drop(logged);
    });

    // The worker's input is held open, because a client that reads prompts from it ends when it closes.
    let _input = worker.stdin.take();
    let (stopped, ended) = mpsc::channel();
    let exited = stopped.clone();
    thread::spawn(move || {
        exited.send(tree::wait(worker).map(|status| format!("It ended ({status}).")))
    });
    thread::spawn(move || {
        stopped.send(io::copy(&mut io::stdin(), &mut io::sink()).map(|_| "It was stopped.".into()))
    });
    Ok(ended.recv()??)
}
