//! `waystation uninstall`.

use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use waystation_memory::db::FILE_NAME;
use waystation_protocol::{admin::Admin, config::Config};
use waystation_sqlite::check_owner;

use super::{
    journal::{Action, Journal},
    output::{Output, confirm},
};
use crate::{
    data,
    ipc::{
        ask_core,
        predecessor::{self, WAITING},
        stopping::{Ending, stop},
    },
    root::DataRoot,
    setup::{
        Part, Site,
        plan::{Plan, close_receipt},
        program, receipt,
        service::Service,
    },
};

#[derive(clap::Args)]
pub struct Uninstall {
    /// Only show what would change
    #[arg(long)]
    dry_run: bool,
    /// Also delete this station's identity, config, collabs, mail and memory
    #[arg(long)]
    purge_data: bool,
    /// Do not ask before --purge-data. With no terminal to ask at, it otherwise only previews
    #[arg(long, short)]
    yes: bool,
}

pub async fn run(root: DataRoot, command: Uninstall, output: Output) -> anyhow::Result<ExitCode> {
    let site = Site::here(root)?;
    let mut journal = Journal::new(command.dry_run);
    let root = &site.root;

    // Every check that can refuse comes first, so that a refusal leaves everything as it was.
    let plan = Plan::removing(&site).context("nothing was changed")?;
    let purge_config = if command.purge_data {
        Some(config_for_purge(root).context("nothing was changed")?)
    } else {
        None
    };
    if command.purge_data && !command.dry_run && !command.yes {
        let question = format!(
            "Delete the identity, collabs, mail and memory in {} for good?",
            root.dir.display()
        );
        match confirm(&question, false)? {
            Some(true) => {}
            Some(false) => bail!("nothing was changed"),
            None => {
                journal.dry_run = true;
                journal
                    .manual
                    .push("nothing was changed. To delete all this for good, add --yes.".into());
            }
        }
    }

    let mut launch_lock = None;
    if !journal.dry_run {
        if command.purge_data {
            leave_collabs(root, &mut journal).await;
        }
        // The lock keeps an open session from starting a new core after the stop. It is taken
        // after leaving the collabs, because leaving may have to start a core.
        if root.run_dir().exists() {
            launch_lock = Some(root.wait_for_lock()?);
        }
        stop_processes(root, &mut journal).await?;
    }

    remove_parts(&site, plan, &mut journal)?;
    if journal.errors.is_empty() {
        remove_program(&site, &mut journal)?;
        // The backups are kept until now, because a retry after an error restores files from them.
        remove_backups(root, &mut journal)?;
        drop(launch_lock);
        remove_data(root, purge_config, &mut journal)?;
    }
    journal.finish(output)
}

/// A failure here is only noted, because a store that cannot be opened can still be deleted.
async fn leave_collabs(root: &DataRoot, journal: &mut Journal) {
    if root.store_file().exists() && ask_core(root, Admin::LeaveAll).await.is_err() {
        let note = "No core ran, so other stations were not told that this one has left.";
        journal.notes.push(note.into());
    }
}

async fn stop_processes(root: &DataRoot, journal: &mut Journal) -> anyhow::Result<()> {
    let ending =
        stop(root, false).await.context("the core does not stop, so nothing was changed")?;
    if ending != Ending::NotRunning {
        journal.notes.push("The core has stopped. Close the sessions that are still open.".into());
    }
    crate::viewer::process::stop(root).await?;
    Ok(())
}

/// Returns the config, which says where the logs and the memory are. It fails if the files may
/// belong to another program, machine or user.
fn config_for_purge(root: &DataRoot) -> anyhow::Result<Config> {
    ensure!(!predecessor::is_alive(root), "{}", WAITING);
    let is_ours = root.is_default
        || !root.dir.exists()
        || root.key_file().exists()
        || receipt::backups(root).exists();
    ensure!(is_ours, "{} is no data root of waystation", root.dir.display());
    root.check_not_elsewhere()?;

    let config = root.usable_config()?;
    let memory = config.memory.configured_dir(&root.dir).join(FILE_NAME);
    check_owner(&memory).with_context(|| format!("{} cannot be deleted", memory.display()))?;
    Ok(config)
}

fn remove_parts(site: &Site, plan: Plan, journal: &mut Journal) -> anyhow::Result<()> {
    let service = Service::of(site);
    if service.is_installed() {
        super::service::remove(&service, journal)?;
    }

    journal.notes.extend(plan.notes);
    for change in plan.changes {
        let removed = if journal.dry_run { Ok(None) } else { change.remove(site) };
        match removed {
            Ok(backup) => journal.note_change(&change, backup),
            Err(error) => journal.note_error(&error),
        }
        if change.parts.iter().any(|part| matches!(part, Part::CcConnectMaster(_))) {
            journal.notes.push("cc-connect needs a restart.".into());
        }
    }
    Ok(())
}

fn remove_program(site: &Site, journal: &mut Journal) -> anyhow::Result<()> {
    if let Some(path) = program::installed(&site.root)? {
        if !journal.dry_run {
            program::uninstall(&path)?;
        }
        journal.note_file(Action::Delete, path, "the program");
    } else {
        journal.notes.push(format!(
            "{} stays, because no install script put it there. If cargo did, run \
             `cargo uninstall waystation`.",
            site.program()
        ));
    }
    if journal.dry_run { Ok(()) } else { close_receipt(site) }
}

/// Removes the copies of the clients' settings, because they can hold keys.
fn remove_backups(root: &DataRoot, journal: &mut Journal) -> anyhow::Result<()> {
    if !receipt::backup_files(root)?.is_empty() {
        journal.note_file(
            Action::Delete,
            receipt::backups(root),
            "copies of the clients' settings",
        );
    }
    if !journal.dry_run {
        journal.forget_backups();
        receipt::remove_backups(root)?;
    }
    Ok(())
}

/// Deletes the data if there is a `purge_config`, and otherwise says that it stays.
fn remove_data(
    root: &DataRoot,
    purge_config: Option<Config>,
    journal: &mut Journal,
) -> anyhow::Result<()> {
    let dir = root.dir.display();
    let Some(config) = purge_config else {
        if root.dir.exists() {
            journal.notes.push(format!("Your data stays in {dir}. --purge-data deletes it."));
        }
        return Ok(());
    };

    let files = data::all_files(root, &config);
    for path in &files {
        journal.note_file(Action::Delete, path, "data");
    }
    if journal.dry_run {
        return Ok(());
    }

    data::remove(root, files)?;
    if root.dir.exists() {
        journal.notes.push(format!("{dir} stays, for the files that are not this program's."));
    }
    Ok(())
}
