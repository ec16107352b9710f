//! `waystation view`.

use std::{collections::BTreeSet, process::ExitCode};

use serde::Serialize;
use waystation_protocol::admin::Admin;

use super::output::{EXIT_NEEDS_USER, Output};
use crate::{
    collab_lookup::CollabLookup,
    ipc,
    person::Shell,
    root::DataRoot,
    viewer::{
        self, Rights,
        process::{self, PortTaken},
    },
};

#[derive(clap::Args)]
pub struct View {
    /// Exactly this port, instead of the first free one from 7330 to 7339. 0 takes any
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Only print the address, which works once
    #[arg(long)]
    no_open: bool,
    /// Stop the viewer
    #[arg(long, conflicts_with = "focus")]
    stop: bool,
    /// Open this collab, by its id or name
    #[arg(long, value_name = "ID")]
    focus: Option<String>,
    /// Be the viewer that this command starts in the background
    #[arg(long, hide = true)]
    serve: bool,
}

#[derive(Serialize)]
struct Report {
    ok: bool,
    running: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    url: Option<String>,
}

pub async fn run(root: DataRoot, command: View, output: Output) -> anyhow::Result<ExitCode> {
    if command.serve {
        return viewer::serve(root, command.port).await.map(|()| ExitCode::SUCCESS);
    }
    if command.stop {
        let was_running = process::stop(&root).await?;
        let text = if was_running { "viewer: stopped" } else { "viewer: not running" };
        output.report(&Report { ok: true, running: false, url: None }, |_| text.into())?;
        return Ok(ExitCode::SUCCESS);
    }

    let focus = match &command.focus {
        Some(wanted) => Some(CollabLookup::open(&root)?.find(wanted)?.view.id),
        None => None,
    };
    let viewer = match process::ensure(&root, command.port).await {
        Ok(viewer) => viewer,
        Err(error) if error.is::<PortTaken>() && command.port.is_some() => {
            output.fail(&error);
            return Ok(ExitCode::from(EXIT_NEEDS_USER));
        }
        Err(error) => return Err(error),
    };

    start_core_for_asks(&root).await;

    // A session reads what this prints, so there the printed address only shows.
    let (printed, opened) = match Shell::here() {
        Shell::Person => (Rights::Act, Rights::Act),
        Shell::Session(_) => (Rights::Read, Rights::Act),
        Shell::Worker => (Rights::Read, Rights::Read),
    };
    let url = viewer.url(focus, printed);
    output.report(&Report { ok: true, running: true, url: Some(url.clone()) }, |_| url.clone())?;
    if !command.no_open {
        // An address works once. The browser gets its own, so that the printed one stays usable.
        let _ = open::that_detached(viewer.url(focus, opened));
    }
    Ok(ExitCode::SUCCESS)
}

/// Only a running core lists asks. If it does not start, the pages say that none is running.
async fn start_core_for_asks(root: &DataRoot) {
    let may_have_asks = || {
        let reader = CollabLookup::open(root)?.reader;
        anyhow::Ok(
            reader.open_asks()? > 0
                || reader.stations()?.iter().any(|known| known.paired.is_some()),
        )
    };
    if may_have_asks().unwrap_or(false) {
        let _ = ipc::ask_core(root, Admin::Console { known: BTreeSet::new() }).await;
    }
}
