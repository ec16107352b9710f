//! `waystation purge-data`.

use anyhow::{Context, bail};
use serde::Serialize;
use waystation_protocol::admin::{Admin, AdminAnswer, StoreContents};
use waystation_sqlite::disk::listed;

use super::output::{Output, table};
use crate::{
    data,
    ipc::{ask_core, stopping::stop},
    root::DataRoot,
};

#[derive(Serialize)]
struct Report {
    ok: bool,
    /// False for a preview.
    purged: bool,
    #[serde(flatten)]
    holdings: StoreContents,
    archives: usize,
}

pub async fn run(root: &DataRoot, yes: bool, output: Output) -> anyhow::Result<()> {
    let mut report = Report {
        ok: true,
        purged: yes,
        holdings: StoreContents::default(),
        archives: listed(&root.archive_dir()).count(),
    };

    // The core leaves its collabs before it is stopped, so that other stations are told.
    if root.store_file().exists() {
        let request = if yes { Admin::LeaveAll } else { Admin::Holdings };
        let answer = ask_core(root, request).await.context("nothing was deleted")?;
        let AdminAnswer::Holdings(holdings) = answer else {
            bail!("the core gave the wrong kind of answer")
        };
        report.holdings = holdings;
    }

    if yes && root.run_dir().exists() {
        // These two locks keep any core from opening the store while it is deleted.
        let _launch_lock = root.wait_for_lock()?;
        let config = root.usable_config()?;
        stop(root, false).await.context("the core does not stop, so nothing was deleted")?;
        let _core_lock =
            root.try_core_lock()?.context("another core has started, so nothing was deleted")?;
        data::purge_collabs(root, &config)?;
    }
    Ok(output.report(&report, describe)?)
}

fn describe(Report { purged, holdings, archives, .. }: &Report) -> String {
    let verb =
        if *purged { "Deleted" } else { "This would leave every collab, stop the core and delete" };
    let rows = holdings.collabs.iter().map(|held| {
        [format!("  {}", held.collab_id), held.state.to_string(), held.name.to_string()]
    });
    let mut lines = vec![
        format!("{verb} all mail, with collabs: {}, archives: {archives}.", holdings.collabs.len()),
        table(rows),
    ];

    match (holdings.undelivered, purged) {
        (0, _) => {}
        (count, true) => lines.push(format!(
            "Messages and farewells that had not reached another station, and never will: {count}."
        )),
        (count, false) => {
            lines.push(format!("Messages that have not reached another station yet: {count}."))
        }
    }
    lines.push("Config, identity, trust, working memory and the installation stay.".into());
    if !purged {
        lines.push("Nothing was changed. To go on, which cannot be undone, add --yes.".into());
    }

    lines.retain(|line| !line.is_empty());
    lines.join("\n")
}
