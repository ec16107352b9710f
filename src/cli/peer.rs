//! `waystation peer`.

use anyhow::bail;
use serde::Serialize;
use waystation_protocol::{
    admin::{Admin, AdminAnswer, PeerRow},
    dispatch::{Grant, Trust},
};

use super::output::{Output, table_with_headings};
use crate::{ipc, root::DataRoot};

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
    /// Let a master on that station have workers here. Compare its fingerprint first
    Allow {
        station: String,
        /// dispatch: see and claim sessions. spawn: also start workers, and so run code here
        #[arg(value_name = "dispatch|spawn", value_parser = grant)]
        grant: Grant,
    },
    /// Take back a grant, or both. Its workers here go at once
    Deny {
        station: String,
        #[arg(value_name = "dispatch|spawn", value_parser = grant)]
        grant: Option<Grant>,
    },
    /// Cut a station off at once, and unpair it
    Block { station: String },
    /// Make a station a stranger again: unpair it, and drop its address
    Forget { station: String },
}

pub(super) fn grant(word: &str) -> Result<Grant, &'static str> {
    word.parse().map_err(|_| "expected dispatch or spawn")
}

pub(super) fn meaning_of(grant: Grant) -> &'static str {
    match grant {
        Grant::Dispatch => {
            "A master on that station can see this machine's sessions, claim them and give them \
            tasks. An interactive session still asks its user, unless its claim gate is off. If it \
            is paired, its user can also allow the calls that sessions here ask permission for."
        }
        Grant::Spawn => {
            "A master on that station can start this machine's launchers and give them any task. That \
            lets it run code here as you. `waystation peer deny` takes it back."
        }
    }
}

pub(super) const LACKS_DISPATCH: &str = "\nspawn has no effect without dispatch. Allow that too.";

#[derive(Serialize)]
struct Report {
    ok: bool,
    peers: Vec<PeerRow>,
}

pub async fn run(root: &DataRoot, command: Command, output: Output) -> anyhow::Result<()> {
    let (request, heading) = match command {
        Command::List => (Admin::Peers, ""),
        Command::Add { host } => (Admin::AddPeer { host }, "Added:"),
        Command::Trust { station } => (Admin::SetTrust { station, trust: Trust::Trusted }, ""),
        Command::Allow { station, grant } => (Admin::Allow { station, grant }, meaning_of(grant)),
        Command::Deny { station, grant } => (Admin::Deny { station, grant }, ""),
        Command::Block { station } => (Admin::SetTrust { station, trust: Trust::Blocked }, ""),
        Command::Forget { station } => (
            Admin::ForgetPeer { station },
            "Forgotten. If it was paired, it keeps the memory that it has, and no erasure reaches it any more:",
        ),
    };

    let AdminAnswer::Peers(peers) = ipc::ask_core(root, request).await? else {
        bail!("the core gave no list")
    };
    Ok(output.report(&Report { ok: true, peers }, |report| describe(heading, &report.peers))?)
}

fn describe(heading: &str, peers: &[PeerRow]) -> String {
    if peers.is_empty() {
        return "No station is known. `waystation hosts` scans for some.".into();
    }

    let rows = peers.iter().map(|peer| {
        let seen = if peer.linked { "linked now".into() } else { peer.last_seen_at.to_string() };
        [
            peer.identity_name.to_string(),
            peer.fingerprint.clone(),
            peer.address.to_string(),
            if peer.paired { "paired".into() } else { peer.trust.to_string() },
            peer.grants.iter().map(Grant::to_string).collect::<Vec<_>>().join(", "),
            seen,
        ]
    });
    let headings = ["NAME", "FINGERPRINT", "ADDRESS", "TRUST", "ALLOWED", "LAST SEEN"];
    let table = table_with_headings(headings, rows);

    let has_only_spawn = |peer: &PeerRow| peer.grants.iter().eq([&Grant::Spawn]);
    let footer = if peers.iter().any(has_only_spawn) { LACKS_DISPATCH } else { "" };
    format!("{heading}\n{table}{footer}").trim_start().into()
}
