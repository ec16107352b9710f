//! The core's side of a keeper: it starts one, follows its reports, and stops it.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Duration,
};

use actors::machine::ClientReport;
use anstream::adapter::strip_str;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    task::spawn_blocking,
};
use tokio_util::sync::CancellationToken;
use waystation_protocol::{config::Input, time::spoken};
use waystation_sqlite::disk::remove_if_there;

use super::{
    keeper::{Ending, Report},
    tree,
};
use crate::process::keep_apart;

#[derive(Clone)]
pub struct KeptCommand {
    /// This binary.
    pub keeper: PathBuf,
    pub words: Vec<String>,
    pub cwd: PathBuf,
    pub variables: BTreeMap<OsString, OsString>,
    /// Its `WAYSTATION_SESSION_ID`, by which the keeper knows its processes. No other command that
    /// runs at the same time may have the same.
    pub mark: String,
    pub input: Input,
    pub log: PathBuf,
}

impl KeptCommand {
    /// Runs it until it ends or `stop` is cancelled, and until none of its processes is left.
    ///
    /// The keeper holds `lock` as its unused error output. So if this core dies, the next one leaves
    /// the folder alone until the command has stopped writing to it.
    pub async fn run(
        &self,
        lock: &File,
        stop: &CancellationToken,
        on_report: impl FnMut(ClientReport),
    ) -> Ending {
        let kept = self.keep(lock, stop, on_report).await;
        kept.unwrap_or_else(|error| Ending::failed(format!("Its keeper failed: {error}.")))
    }

    /// As `run`, for a command that must end within `limit`. Its log holds only this run.
    pub async fn run_within(
        &self,
        limit: Duration,
        lock: &File,
        stop: &CancellationToken,
    ) -> Ending {
        for path in [rotated(&self.log), self.log.clone()] {
            let _ = remove_if_there(&path);
        }
        let stop = stop.child_token();
        let mut running = std::pin::pin!(self.run(lock, &stop, drop));
        if let Ok(ending) = tokio::time::timeout(limit, &mut running).await {
            return ending;
        }
        stop.cancel();
        running.await;
        Ending::failed(format!("It timed out after {} (dispatch.check_timeout_ms).", spoken(limit)))
    }

    async fn keep(
        &self,
        lock: &File,
        stop: &CancellationToken,
        mut on_report: impl FnMut(ClientReport),
    ) -> io::Result<Ending> {
        let mut keeper = Command::new(&self.keeper);
        keeper.current_dir(&self.cwd).arg("keep").arg(&self.log).arg(&self.mark);
        if self.input == Input::Closed {
            keeper.arg("--close-input");
        }
        keeper.arg("--").args(&self.words);
        keeper.env_clear().envs(&self.variables).env("WAYSTATION_SESSION_ID", &self.mark);
        keeper.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(lock.try_clone()?);
        keep_apart(&mut keeper);
        let mut keeper = tokio::process::Command::from(keeper).spawn()?;

        let pid = keeper.id();
        // The keeper ends the command when its own input closes.
        let mut input = keeper.stdin.take();
        let output = keeper.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let mut lines = BufReader::new(output).lines();
        let mut ending = None;
        loop {
            let line = tokio::select! {
                line = lines.next_line() => line?,
                () = stop.cancelled(), if input.is_some() => {
                    input = None;
                    continue;
                }
            };
            let Some(line) = line else { break };
            match serde_json::from_str(&line) {
                Ok(Report::Client(said)) => on_report(said),
                Ok(Report::Ended(ended)) => ending = Some(ended),
                Err(error) => tracing::warn!("a keeper's report cannot be read: {error}"),
            }
        }

        let status = keeper.wait().await?;
        if let Some(ending) = ending {
            return Ok(ending);
        }
        // The keeper has failed, so the command's processes may still be running.
        if let Some(pid) = pid {
            let mark = self.mark.clone();
            spawn_blocking(move || tree::end(pid, &mark)).await?;
        }
        Err(io::Error::other(status.to_string()))
    }

    /// The last `chars` characters of its log.
    pub async fn tail(&self, chars: usize) -> String {
        let log = self.log.clone();
        let read = move || {
            // The log may have been rotated a moment before the end.
            let bytes =
                [rotated(&log), log].map(|path| fs::read(path).unwrap_or_default()).concat();
            let text = strip_str(&String::from_utf8_lossy(&bytes)).to_string();
            let start = text.char_indices().nth_back(chars).map_or(0, |(at, _)| at);
            text[start..].trim().replace('\t', "  ")
        };
        spawn_blocking(read).await.unwrap_or_default()
    }
}

pub(super) fn rotated(log: &Path) -> PathBuf {
    log.with_extension("log.1")
}
