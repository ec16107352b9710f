//! `waystation peer`.

use actors::protocol::{
    error::Code,
    ipc::{Admin, AdminAnswer, PeerRow, Trust},
};
use anyhow::bail;
use serde::Serialize;

use super::output::{Output, table};
use crate::{core::launch, ipc, root::DataRoot};

/// A STATION is an instance id, a fingerprint or a unique name.
#[derive(clap::Subcommand)]
pub enum Command {
    /// List the known stations
    List,
    /// Probe a station that broadcasts do not reach, and remember it
    Add {
        #[arg(value_name = "HOST[:PORT]")]
        host: String,
    },
    /// Let a station see session names and presence. Compare its fingerprint first
    Trust { station: String },
    /// Cut a station off at once
    Block { station: String },
    /// Make a station a stranger again, and drop its address
    Forget { station: String },
}

#[derive(Serialize)]
struct Report {
    ok: bool,
    peers: Vec<PeerRow>,
}

pub async fn run(root: &DataRoot, command: Command, output: Output) -> anyhow::Result<()> {
    let (request, heading) = match command {
        Command::List => (Admin::Peers, ""),
        Command::Add { host } => (Admin::AddPeer { host }, "Added:\n"),
        Command::Trust { station } => (Admin::SetTrust { station, trust: Trust::Trusted }, ""),
        Command::Block { station } => (Admin::SetTrust { station, trust: Trust::Blocked }, ""),
        Command::Forget { station } => (Admin::ForgetPeer { station }, "Forgotten:\n"),
    };
    launch::ensure(&std::env::current_exe()?, root)
        .await
        .map_err(|cause| Code::CoreStartupFailed.because(cause))?;
    let AdminAnswer::Peers(peers) = ipc::admin(root, request).await? else {
        bail!("the core gave no list")
    };
    Ok(output.report(&Report { ok: true, peers }, |Report { peers, .. }| {
        if peers.is_empty() {
            return "No station is known. `waystation hosts` scans for some.".into();
        }
        let rows = peers.iter().map(|peer| {
            let seen =
                if peer.linked { "linked now".into() } else { peer.last_seen_at.to_string() };
            [
                peer.identity_name.to_string(),
                peer.fingerprint.clone(),
                peer.address.to_string(),
                peer.trust.to_string(),
                seen,
            ]
        });
        let headings = ["NAME", "FINGERPRINT", "ADDRESS", "TRUST", "LAST SEEN"].map(String::from);
        format!("{heading}{}", table([headings].into_iter().chain(rows)))
    })?)
}
