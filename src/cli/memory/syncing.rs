//! `waystation memory sync`, and where each workspace stands with the paired stations.

use std::{process::ExitCode, time::Duration};

use serde::Serialize;
use waystation_memory::{db::Db, ids::Place};
use waystation_protocol::{
    admin::{Admin, AdminAnswer, MemoryCommand, PeerRow},
    text::Name,
};

use super::{LocalMemory, Report};
use crate::{cli::output::Output, ipc};

#[derive(Clone, Copy, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Switch {
    On,
    Off,
}

pub async fn switch(
    memory: &LocalMemory<'_>,
    sync: Switch,
    output: Output,
) -> anyhow::Result<ExitCode> {
    #[derive(Serialize)]
    struct Switched {
        sync: Switch,
    }

    memory.submit(MemoryCommand::Sync(sync == Switch::On)).await?;
    let root = &memory.project.workspace.root;
    let text = match (sync, memory.root.usable_config()?.memory.sync) {
        (Switch::Off, _) => format!(
            "The memory of {root} now stays on this machine. What paired stations have already stays with them."
        ),
        (Switch::On, true) => format!(
            "The memory of {root} is kept in step with the paired stations that have this project."
        ),
        (Switch::On, false) => format!(
            "memory.sync is false in config.json, so the memory of {root} stays on this machine until that is changed too."
        ),
    };
    output.report(&Report { ok: true, body: Switched { sync } }, |_| text)?;
    Ok(ExitCode::SUCCESS)
}

#[derive(Clone, Serialize)]
#[serde(tag = "state", rename_all = "kebab-case")]
pub enum Standing {
    /// `memory.sync` is false, or a session names this store for itself.
    Off,
    AtHome,
    /// Without a commit or a remote, no other machine can tell which project it is.
    NoIdentity,
    /// The paired stations that have it too.
    Shared {
        stations: Vec<Partner>,
    },
}

#[derive(Clone, Serialize)]
pub struct Partner {
    name: Name,
    /// How many records and erasures it has yet to fetch.
    behind: u32,
    /// It is connected, and has not switched this off.
    reachable: bool,
}

impl Standing {
    pub fn describe(&self) -> String {
        let describe = |Partner { name, behind, reachable }: &Partner| match (behind, reachable) {
            (0, true) => format!("in step with {name}"),
            (0, false) => format!("{name} is away or has sync off"),
            (_, true) => format!("{name} is {behind} behind"),
            (_, false) => format!("{name} is {behind} behind, and away or has sync off"),
        };
        match self {
            Self::Off => "off".into(),
            Self::AtHome => "kept at home".into(),
            Self::NoIdentity => "only here: no git history".into(),
            Self::Shared { stations } if stations.is_empty() => "only here".into(),
            Self::Shared { stations } => {
                stations.iter().map(describe).collect::<Vec<_>>().join(", ")
            }
        }
    }
}

/// The stations that a store is kept in step with. None if it is not.
pub struct Partners(Option<Vec<PeerRow>>);

impl Partners {
    pub async fn of(memory: &LocalMemory<'_>) -> anyhow::Result<Self> {
        let config = memory.root.usable_config()?.memory;
        if !config.is_synced() || memory.dir != config.configured_dir(&memory.root.dir) {
            return Ok(Self(None));
        }
        Ok(Self(Some(paired(memory).await?)))
    }

    pub fn standing(
        &self,
        db: &Db,
        place: Place,
        has_identity: bool,
    ) -> rusqlite::Result<Standing> {
        let Some(peers) = &self.0 else { return Ok(Standing::Off) };
        if db.stays_home(place)? {
            return Ok(Standing::AtHome);
        }
        if !has_identity {
            return Ok(Standing::NoIdentity);
        }
        let mut stations = Vec::new();
        for peer in peers {
            let behind = db.owed_to(place, peer.instance_id)?;
            stations.extend(behind.map(|behind| Partner {
                name: peer.identity_name.clone(),
                behind,
                reachable: peer.syncs_memory,
            }));
        }
        Ok(Standing::Shared { stations })
    }
}

async fn paired(memory: &LocalMemory<'_>) -> anyhow::Result<Vec<PeerRow>> {
    // A store that no station has ever read needs no core to be listed.
    if memory.read(Db::has_been_read)?
        && let AdminAnswer::Peers(known) = ipc::ask_core(memory.root, Admin::Peers).await?
    {
        return Ok(known.into_iter().filter(|peer| peer.paired).collect());
    }
    Ok(Vec::new())
}

/// The paired stations that may still have erased records. Those that are reachable get a moment.
pub async fn lacking_erasures(memory: &LocalMemory<'_>) -> anyhow::Result<Vec<Name>> {
    const POLL: Duration = Duration::from_millis(100);
    const POLLS: usize = 30;

    let mut peers = paired(memory).await?;
    for _ in 0..POLLS {
        peers.retain(|peer| memory.read(|db| db.owes_erasure_to(peer.instance_id)).unwrap_or(true));
        if !peers.iter().any(|peer| peer.syncs_memory) {
            break;
        }
        tokio::time::sleep(POLL).await;
    }
    Ok(peers.into_iter().map(|peer| peer.identity_name).collect())
}
