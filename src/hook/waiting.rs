//! A hook that waits for mail, for a client that can be woken in no other way.

use std::{io, time::Duration};

use waystation_protocol::ipc::{HookAnswer, HookReport, ToClient, ToCore};

use super::{Answer, report};
use crate::{ipc, person::is_spawned_worker, process::nearest_ancestors, root::DataRoot};

const RECONNECT: Duration = Duration::from_millis(500);
/// How often the hook checks that its client is still there.
const PARENT_CHECK_INTERVAL: Duration = Duration::from_secs(5);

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

/// Returns whether mail has been written. It has not if a newer hook waits, or the client has gone.
pub async fn for_mail(
    root: &DataRoot,
    told: HookReport,
    write: impl FnOnce(String) -> io::Result<()>,
) -> io::Result<bool> {
    let parents = Parents::now();
    let attempt = async || {
        let mut channel = ipc::connect(root).await?;
        channel.send(&ToCore::WaitHook(told.clone())).await?;
        io::Result::Ok((channel.expect().await?, channel))
    };
    let answered = async {
        loop {
            match attempt().await {
                Ok((ToClient::HookAnswer(answer), channel)) => return (answer, channel),
                _ => tokio::time::sleep(RECONNECT).await,
            }
        }
    };
    let (answer, mut channel) = tokio::select! {
        answered = answered => answered,
        () = parents.gone() => return Ok(false),
    };

    match answer {
        HookAnswer::Context { text, lease, .. } if parents == Parents::now() => {
            write(text)?;
            let _ = channel.send(&ToCore::Settle { lease, written: true }).await;
            Ok(true)
        }
        _ => Ok(false),
    }
}

/// Reports the end of a turn, and has `prolong` go on with any mail. The client of a spawned worker
/// would exit here, so its hook waits for the next mail.
pub async fn end_turn(
    root: &DataRoot,
    told: HookReport,
    prolong: impl Fn(String) -> io::Result<()>,
) -> io::Result<()> {
    let mut has_mail = false;
    let write = |answer| match answer {
        Answer::Context(context) if !context.text.is_empty() => {
            has_mail = true;
            prolong(context.text)
        }
        _ => Ok(()),
    };
    report(root, told.clone(), write).await?;
    if !has_mail && is_spawned_worker() {
        for_mail(root, HookReport { waits_as_worker: true, ..told }, prolong).await?;
    }
    Ok(())
}
