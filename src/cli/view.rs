//! `waystation view`.

use std::process::ExitCode;

use serde::Serialize;

use super::output::{EXIT_NEEDS_USER, Output};
use crate::{
    collab_lookup::CollabLookup,
    root::DataRoot,
    viewer::{
        self,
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

    let url = viewer.url(focus);
    output.report(&Report { ok: true, running: true, url: Some(url.clone()) }, |_| url.clone())?;
    if !command.no_open {
        // An address works once. The browser gets its own, so that the printed one stays usable.
        let _ = open::that_detached(viewer.url(focus));
    }
    Ok(ExitCode::SUCCESS)
}
