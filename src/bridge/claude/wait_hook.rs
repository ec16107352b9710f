//! `waystation hook --wait`: wakes a client that has no messaging socket.
//!
//! The client runs it in the background (`asyncRewake`) whenever it turns idle. If it exits with 2, a
//! turn starts with what it wrote to stderr.

use std::{
    io::{self, Write},
    process::ExitCode,
    time::Duration,
};

use serde::Deserialize;
use waystation_protocol::{
    ids::SessionId,
    ipc::{HookAnswer, HookEvent, HookReport, ToClient, ToCore},
};

use super::Socket;
use crate::{
    ipc,
    process::nearest_ancestors,
    root::{DataRoot, variable},
};

/// The exit code that makes the client start a turn.
const WAKE: u8 = 2;
const RECONNECT: Duration = Duration::from_millis(500);
/// How often the hook checks that its client is still there.
const PARENT_CHECK_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Deserialize)]
struct Input {
    session_id: SessionId,
}

/// A hook's client, and the shell that it may have put in between.
#[derive(PartialEq)]
pub(super) struct Parents(Vec<u32>);

impl Parents {
    pub fn now() -> Self {
        Self(nearest_ancestors(2))
    }

    /// A client that is killed leaves its hooks running.
    pub async fn gone(&self) {
        while *self == Self::now() {
            tokio::time::sleep(PARENT_CHECK_INTERVAL).await;
        }
    }
}

pub async fn run(root: &DataRoot, input: &[u8]) -> io::Result<ExitCode> {
    // A headless client would wait for this hook before it exits.
    let is_interactive =
        variable("CLAUDE_CODE_ENTRYPOINT").is_some_and(|name| !name.starts_with("sdk"));
    if Socket::from_environment().is_some() || !is_interactive {
        return Ok(ExitCode::SUCCESS);
    }

    let Input { session_id: session } = serde_json::from_slice(input)?;
    let report = HookReport::bare(session, None, HookEvent::TurnEnded);
    let parents = Parents::now();
    let attempt = async || {
        let mut channel = ipc::connect(root).await?;
        channel.send(&ToCore::WaitHook(report.clone())).await?;
        match channel.expect().await? {
            ToClient::HookAnswer(HookAnswer::Context { text, lease, .. })
                if parents == Parents::now() =>
            {
                io::stderr().write_all(text.as_bytes())?;
                let _ = channel.send(&ToCore::Settle { lease, written: true }).await;
                Ok(ExitCode::from(WAKE))
            }
            ToClient::HookAnswer(_) => Ok(ExitCode::SUCCESS),
            _ => io::Result::Err(io::ErrorKind::NotConnected.into()),
        }
    };

    let wait_hook = async {
        loop {
            match attempt().await {
                Ok(code) => return code,
                Err(_) => tokio::time::sleep(RECONNECT).await,
            }
        }
    };
    Ok(tokio::select! {
        code = wait_hook => code,
        () = parents.gone() => ExitCode::SUCCESS,
    })
}
