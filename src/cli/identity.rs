//! `waystation identity`.

use std::{path::PathBuf, process::ExitCode};

use anyhow::Context;
use serde::Serialize;
use waystation_protocol::ids::StationId;

use super::output::{EXIT_NEEDS_USER, Output};
use crate::{core::identity, ipc::stopping::stop, root::DataRoot};

const EFFECTS: &str = "\
This gives the data root a new identity. Run it on the copy, and not on the original.
It stops the core. The collabs and mail here are set aside, and the original keeps its seats.
Config, working memory and the trust in other stations stay. To those, this will be a stranger.
If a tool keeps this folder in step with another machine's, turn that off first.";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a copied data root a station of its own, with a new key
    Reset {
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
    },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    ok: bool,
    /// False for a preview.
    reset: bool,
    instance_id: StationId,
    fingerprint: String,
    /// Where the earlier key, collabs and mail are.
    former: Option<PathBuf>,
}

impl Report {
    fn new(id: StationId, former: Option<PathBuf>) -> Self {
        Self {
            ok: true,
            reset: former.is_some(),
            instance_id: id,
            fingerprint: id.fingerprint(),
            former,
        }
    }

    fn describe(&self) -> String {
        match &self.former {
            Some(former) => format!(
                "This station is now {}. Its earlier key, collabs and mail are in {}.\n\
                 Give it a name of its own too, as identityName in config.json.",
                self.fingerprint,
                former.display()
            ),
            None => "Nothing was changed. To go on, add --yes.".into(),
        }
    }
}

pub async fn run(root: &DataRoot, command: Command, output: Output) -> anyhow::Result<ExitCode> {
    let Command::Reset { yes } = command;
    let before = identity::current(root)?;
    let question = format!("Stop being station {} here?", before.fingerprint());
    if !yes && !output.agrees(EFFECTS, &question)? {
        output.report(&Report::new(before, None), Report::describe)?;
        return Ok(ExitCode::from(EXIT_NEEDS_USER));
    }

    // Unlike a purge, this leaves no collab first, because the original station has the same seats.
    // The launch lock is taken before the stop, or a bridge could start a core with the old key.
    let _launch_lock = root.wait_for_lock()?;
    stop(root, false).await.context("the core does not stop, so nothing was changed")?;
    let _core_lock =
        root.try_core_lock()?.context("another core has started, so nothing was changed")?;
    let former = identity::reset(root)?;

    output.report(&Report::new(identity::current(root)?, Some(former)), Report::describe)?;
    Ok(ExitCode::SUCCESS)
}
