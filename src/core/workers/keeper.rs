//! `waystation keep`: runs a worker and logs it. When the worker ends or this process's input does,
//! it ends all that the worker has started.

use std::{
    ffi::OsString,
    io::{self, BufRead, BufReader, Read, Write},
    path::Path,
    process::{Command, Stdio},
    sync::mpsc,
    thread,
    time::Duration,
};

use actors::machine::ClientReport;
use anyhow::Context;
use file_rotate::{ContentLimit, FileRotate, compression::Compression, suffix::AppendCount};
use serde::{Deserialize, Serialize};
use waystation_protocol::{
    config::{self, Input},
    to_json,
};

use super::{client_output, tree};

/// The size at which a worker's log is rotated. One rotation is kept.
const LOG_BYTES: usize = 4 << 20;
/// How long the last of the output may take to reach the log.
const FLUSH_LIMIT: Duration = Duration::from_millis(500);

/// A longer line of the worker's is logged, but not read.
const MAX_LINE_BYTES: u64 = 1 << 20;

/// One line of a keeper's output.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Report {
    Client(ClientReport),
    /// The last line, once no process is left.
    Ended(Ending),
}

#[derive(Serialize, Deserialize)]
pub struct Ending {
    /// The command has run, and has exited with 0.
    pub has_succeeded: bool,
    /// A sentence.
    pub how: String,
}

impl Ending {
    pub fn failed(how: String) -> Self {
        Self { has_succeeded: false, how }
    }
}

pub fn run(log: &Path, worker: &str, input: Input, command: &[OsString]) -> io::Result<()> {
    let (logged, all_logged) = mpsc::channel();
    let ending = keep(log, input, command, logged)
        .unwrap_or_else(|error| Ending::failed(format!("{error:#}.")));
    tree::end(std::process::id(), worker);
    let _ = all_logged.recv_timeout(FLUSH_LIMIT);
    report(&Report::Ended(ending))
}

fn report(report: &Report) -> io::Result<()> {
    writeln!(io::stdout(), "{}", to_json(report))
}

/// Logs the worker's output, and reports what its client says there.
fn follow(output: impl Read, mut log: impl Write) -> io::Result<()> {
    let mut output = BufReader::new(output);
    let mut reader = client_output::Reader::default();
    let mut line = Vec::new();
    while (&mut output).take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? > 0 {
        // Neither a full disk nor a dead core may block the worker.
        let _ = log.write_all(&line);
        if let Some(said) = reader.read(&line) {
            let _ = report(&Report::Client(said));
        }
        line.clear();
    }
    Ok(())
}

fn keep(
    log: &Path,
    input: Input,
    command: &[OsString],
    logged: mpsc::Sender<()>,
) -> anyhow::Result<Ending> {
    tree::begin().context("Its processes cannot be tracked")?;
    let (program, arguments) = command.split_first().context("There is no command")?;
    let cannot_run = || format!("{} cannot be run", program.display());
    // Unlike `Command`, this also finds a Windows `.cmd`.
    let found = which::which(config::expand_home(program.into())).with_context(cannot_run)?;

    let (output, to_log) = io::pipe()?;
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

    let log = FileRotate::new(
        log,
        AppendCount::new(1),
        ContentLimit::BytesSurpassed(LOG_BYTES),
        Compression::None,
        None,
    );
    thread::spawn(move || {
        let _ = follow(output, log);
        drop(logged);
    });

    // The worker's input is held open, because a client that reads prompts from it ends when it closes.
    let _input = worker.stdin.take();
    let (stopped, ended) = mpsc::channel();
    let exited = stopped.clone();
    thread::spawn(move || {
        exited.send(tree::wait(worker).map(|status| Ending {
            has_succeeded: status.success(),
            how: format!("It ended ({status})."),
        }))
    });
    thread::spawn(move || {
        stopped.send(
            io::copy(&mut io::stdin(), &mut io::sink())
                .map(|_| Ending::failed("It was stopped.".into())),
        )
    });
    Ok(ended.recv()??)
}
