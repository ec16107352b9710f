//! `waystation pair`.

use anyhow::bail;
use serde::Serialize;
use waystation_protocol::{
    admin::{Admin, AdminAnswer, PeerRow},
    dispatch::Grant,
    error::Code,
    pairing::{CODE_LIFETIME, PairingCode},
    time::{Timestamp, spoken},
};

use super::{
    output::Output,
    peer::{LACKS_DISPATCH, grant, meaning_of},
};
use crate::person::Shell;
use crate::{ipc, root::DataRoot};

#[derive(clap::Args)]
pub struct Pair {
    /// The code that `waystation pair` has printed on the other machine. Without it, a new one is printed
    code: Vec<String>,
    /// Also let a master on the other station have workers on this one. spawn lets it run code here
    #[arg(long, value_name = "dispatch,spawn", value_delimiter = ',', value_parser = grant)]
    allow: Vec<Grant>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Offer {
    ok: bool,
    code: PairingCode,
    expires_at: Timestamp,
}

#[derive(Serialize)]
struct Paired {
    ok: bool,
    peer: PeerRow,
}

pub async fn run(
    root: &DataRoot,
    Pair { code, allow }: Pair,
    output: Output,
) -> anyhow::Result<()> {
    if Shell::here() == Shell::Worker {
        bail!("a command in a worker's shell cannot pair; run it in a terminal of your own");
    }
    let grants = allow.iter().copied().collect();
    let request = if code.is_empty() {
        Admin::OfferPairing { grants }
    } else {
        // A shell splits a code that was copied with a line break in it.
        let code = code.concat().parse::<PairingCode>().map_err(|error| {
            Code::InvalidArgument
                .because(format!("That is no pairing code: {error}."))
                .hint("Nothing was paired.")
        })?;
        Admin::Pair { code, grants }
    };

    let shared = describe_memory(root)?.to_owned() + &describe_grants(&allow);
    match ipc::ask_core(root, request).await? {
        AdminAnswer::PairingCode { code, expires } => {
            let offer = Offer { ok: true, code, expires_at: expires };
            output.report(&offer, |offer| describe_offer(&offer.code) + &shared)?;
        }
        AdminAnswer::Peers(mut peers) if peers.len() == 1 => {
            let paired = Paired { ok: true, peer: peers.remove(0) };
            output.report(&paired, |paired| describe_paired(&paired.peer) + &shared)?;
        }
        _ => bail!("the core gave no answer to that"),
    }
    Ok(())
}

fn describe_offer(code: &PairingCode) -> String {
    format!(
        "On your other machine, run:\n\n  waystation pair {code}\n\n\
         The code works once, for {}. Whoever uses it can write to every session here, so give it to nobody else.",
        spoken(CODE_LIFETIME)
    )
}

fn describe_paired(peer: &PeerRow) -> String {
    format!(
        "Paired with {} ({}). The sessions on both machines can now write to each other.\n\
         `waystation peer forget {1}` undoes that.",
        peer.identity_name.quoted(),
        peer.fingerprint,
    )
}

fn describe_memory(root: &DataRoot) -> anyhow::Result<&'static str> {
    Ok(if root.usable_config()?.memory.is_synced() {
        "\nPaired machines share their memory: your global rules, and the records of each project that both have opened.\n\
         `waystation memory sync off` in a project's folder keeps that one at home, and \"memory\": {\"sync\": false} in config.json all of it."
    } else {
        "\nThis machine's memory is not shared, because memory.sync or memory.enabled is false."
    })
}

fn describe_grants(grants: &[Grant]) -> String {
    let mut text: String = grants.iter().map(|grant| format!("\n{}", meaning_of(*grant))).collect();
    if grants == [Grant::Spawn] {
        text += LACKS_DISPATCH;
    }
    text
}
