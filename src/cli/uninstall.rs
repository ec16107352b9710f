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
    let plan = Plan::removing(&site).context("nothing was changed")?;
    let config =
        command.purge_data.then(|| purgeable(root)).transpose().context("nothing was changed")?;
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
    let is_real = !journal.dry_run;
    // A store that cannot be opened can still be deleted.
    if command.purge_data
        && is_real
        && root.store_file().exists()
        && ask_core(root, Admin::LeaveAll).await.is_err()
    {
        journal
            .notes
            .push("No core ran, so other stations were not told that this one has left.".into());
    }
    let turn = (is_real && root.run_dir().exists()).then(|| root.take_turn()).transpose()?;
    if is_real
        && stop(root, false).await.context("the core does not stop, so nothing was changed")?
            != Ending::NotRunning
    {
        journal.notes.push("The core has stopped. Close the sessions that are still open.".into());
    }
    if is_real {
        crate::viewer::process::stop(root).await?;
    }
    remove_parts(&site, plan, &mut journal)?;
    if journal.errors.is_empty() {
        remove_program(&site, &mut journal)?;
        // They go only now, because a second try after an error restores the files from them.
        remove_backups(root, &mut journal)?;
        drop(turn);
        remove_data(root, config, &mut journal)?;
    }
    journal.finish(output)
}

/// The config, which says where the logs and the memory are, unless the files may be another's.
fn purgeable(root: &DataRoot) -> anyhow::Result<Config> {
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
        match if journal.dry_run { Ok(None) } else { change.remove(site) } {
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
    match program::installed(&site.root)? {
        Some(path) => {
            (!journal.dry_run).then(|| program::uninstall(&path)).transpose()?;
            journal.note_file(Action::Delete, path, "the program");
        }
        None => journal.notes.push(format!(
            "{} stays, because no install script put it there. If cargo did, run `cargo uninstall waystation`.",
            site.program()
        )),
    }
    if journal.dry_run { Ok(()) } else { close_receipt(site) }
}

/// The copies of the clients' settings, which can hold keys.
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

/// Keeps it if there is no `config` to purge by.
fn remove_data(
    root: &DataRoot,
    config: Option<Config>,
    journal: &mut Journal,
) -> anyhow::Result<()> {
    let dir = root.dir.display();
    let is_purged = config.is_some();
    if let Some(config) = config {
        let files = data::all_files(root, &config);
        files.iter().for_each(|path| journal.note_file(Action::Delete, path, "data"));
        if !journal.dry_run {
            data::remove(root, files)?;
        }
    }
    match (is_purged, root.dir.exists()) {
        (false, true) => {
            journal.notes.push(format!("Your data stays in {dir}. --purge-data deletes it."))
        }
        (true, true) if !journal.dry_run => {
            journal.notes.push(format!("{dir} stays, for the files that are not this program's."))
        }
        _ => {}
    }
    Ok(())
}
