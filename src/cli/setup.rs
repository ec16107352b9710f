//! `waystation setup`, and the hidden `waystation install` that the install scripts run.

use std::{
    path::{Path, PathBuf},
    process::{Command, ExitCode},
};

use anyhow::{Context, bail, ensure};
use strum::IntoEnumIterator;
use waystation_protocol::{release, to_json};

use super::{
    journal::{Action, Journal},
    output::{Output, ask, confirm, print},
};
use crate::{
    root::DataRoot,
    setup::{
        Client, Part, Site, cc_connect, claude_plugin, codex, dsh, firewall, launcher, plan::Plan,
        program,
    },
};

const EXAMPLES: &str = "\
Examples:
  waystation setup --dry-run
  waystation setup --client codex
  waystation setup cc-connect --project work";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Setup {
    #[command(subcommand)]
    other: Option<Other>,
    /// Only this client, even if it is not on PATH. May be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    client: Vec<Client>,
    /// Only show what would change
    #[arg(long, global = true)]
    dry_run: bool,
    /// Ask nothing
    #[arg(long, short, global = true)]
    yes: bool,
}

#[derive(clap::Subcommand)]
enum Other {
    /// Make a cc-connect project's Claude Code a dispatch master
    CcConnect {
        /// The project, if there are several
        #[arg(long, value_name = "NAME")]
        project: Option<String>,
        /// Replace the master prompt that is there with the current one
        #[arg(long)]
        sync_prompt: bool,
        /// cc-connect's config, if you start it with --config
        #[arg(long, value_name = "FILE")]
        config: Option<PathBuf>,
    },
}

pub fn run(root: DataRoot, command: Setup, output: Output) -> anyhow::Result<ExitCode> {
    let mut site = Site::here(root)?;
    let mut journal = Journal::new(command.dry_run);
    keep_program_from_npm(&site, &mut journal)?;
    match command.other {
        None => set_up_clients(&site, command.client, command.yes, &mut journal)?,
        Some(Other::CcConnect { project, sync_prompt, config }) => {
            site.syncs_prompt = sync_prompt;
            let config = cc_connect::config_file(&site, config)?;
            set_up_master(&site, config, project, command.yes, &mut journal)?;
        }
    }
    journal.finish(output)
}

pub fn install(root: DataRoot, dry_run: bool, output: Output) -> anyhow::Result<ExitCode> {
    let path = program::destination(&root)?;
    let site = Site::new(root, &path)?;
    let mut journal = Journal::new(dry_run);

    copy_program(&site, &mut journal)?;
    set_up_clients(&site, Vec::new(), true, &mut journal)?;

    let code = journal.finish(output)?;
    if dry_run {
        return Ok(code);
    }

    print("")?;
    let doctor = Command::new(&path)
        .args(&site.words(&["doctor"])[1..])
        .status()
        .context("cannot run doctor")?;
    Ok(if doctor.success() { code } else { ExitCode::FAILURE })
}

/// Puts a program that npm runs in the lasting place that settings and services name.
pub(super) fn keep_program_from_npm(site: &Site, journal: &mut Journal) -> anyhow::Result<()> {
    if !program::is_from_npm(&std::env::current_exe()?) {
        return Ok(());
    }
    // npx may run a copy that it has cached long ago, which could not open what a later release has stored.
    if let Some(newer) = program::version_at(site.program()).filter(|it| *it > release()) {
        bail!(
            "{} is release {newer}, and this is the older {}. Run that one, or `npx waystation@latest`",
            site.program(),
            release()
        );
    }
    copy_program(site, journal)
}

/// Copies this program to where `site` has it.
fn copy_program(site: &Site, journal: &mut Journal) -> anyhow::Result<()> {
    let path = Path::new(site.program());
    let action = if path.exists() { Action::Change } else { Action::Create };
    journal.note_file(action, path, "the program");
    if !journal.dry_run {
        program::install(site)?;
    }

    let folder = path.parent().unwrap_or(path);
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    if !std::env::split_paths(&search_path).any(|entry| entry == folder) {
        let how = if cfg!(windows) {
            "open a new terminal".into()
        } else {
            format!("add {} to your PATH", folder.display())
        };
        journal.notes.push(format!("To run `waystation` by name, {how}."));
    }
    Ok(())
}

fn set_up_clients(
    site: &Site,
    requested: Vec<Client>,
    yes: bool,
    journal: &mut Journal,
) -> anyhow::Result<()> {
    let chosen: Vec<_> = if requested.is_empty() {
        Client::iter().filter(|client| client.is_installed()).collect()
    } else {
        Client::iter().filter(|client| requested.contains(client)).collect()
    };

    let mut plans = Vec::new();
    let mut ready = Vec::new();
    for client in &chosen {
        match Plan::adding(site, client.wanted_parts(site)) {
            Ok(plan) => {
                plans.push(plan);
                ready.push(client.to_string());
            }
            Err(error) => journal.note_error(&error.context(format!("{client} is not set up"))),
        }
    }
    if !chosen.is_empty() {
        plans.push(Plan::adding(site, launcher::parts(site))?);
    }

    let has_changed = apply_plans(site, plans, yes, journal)?;
    if chosen.is_empty() {
        journal.manual.push(format!(
            "none of claude, codex, opencode, gemini and dsh is on PATH. If you have one, run\n    \
             {} --client NAME\nAny other MCP client needs a stdio server whose command is\n    {}",
            site.shell_line(&["setup"]),
            to_json(&site.words(&[]))
        ));
    } else if journal.errors.is_empty() && !has_changed {
        journal.notes.push(format!("Already set up: {}.", ready.join(", ")));
    } else if journal.errors.is_empty() && !journal.dry_run {
        journal.notes.push(format!(
            "Set up: {}. Sessions that you start from now on have waystation.",
            ready.join(", ")
        ));
    }

    if journal.errors.is_empty() {
        journal.notes.extend(chosen.iter().filter_map(|client| next_step(site, *client)));
    }
    note_firewall(site, journal);
    Ok(())
}

/// What set-up leaves to the user of `client`.
fn next_step(site: &Site, client: Client) -> Option<String> {
    match client {
        Client::Codex if !codex::runs_hooks(site, None) => Some(
            "Codex asks at its next start whether you trust waystation's hooks. Its sessions get their memory only if you do.".into(),
        ),
        Client::Dsh => Some(format!(
            "dsh-waystone has left records. To import them, run this in each project's folder:\n    {}",
            site.shell_line(&["memory", "import", "--global", "--from", dsh::old_data(site)?.to_str()?])
        )),
        _ => None,
    }
}

/// Says how to let other stations in, or why this one has no port to listen on.
fn note_firewall(site: &Site, journal: &mut Journal) {
    let config = match site.root.usable_config() {
        Ok(config) => config,
        Err(error) => {
            journal.errors.push(error.to_string());
            return;
        }
    };
    if let Err(no_port) = site.root.check_port(&config) {
        journal.manual.push(no_port.to_string());
        return;
    }

    let one_of = if cfg!(target_os = "linux") { " one of" } else { "" };
    let commands = firewall::openers(site, &config.startup).join("\n    ");
    journal.notes.push(format!(
        "If this machine has a firewall, let other stations in with{one_of}:\n    {commands}"
    ));
}

/// Returns whether there was anything to change.
fn apply_plans(
    site: &Site,
    plans: Vec<Plan>,
    yes: bool,
    journal: &mut Journal,
) -> anyhow::Result<bool> {
    let mut preview = Journal::new(true);
    for change in plans.iter().flat_map(|plan| &plan.changes) {
        preview.note_change(change, None);
    }
    let has_changes = !preview.changes.is_empty();
    if has_changes && !yes && !journal.dry_run {
        // If there is nobody to ask, setup goes on.
        let answer = confirm(&format!("{}\n\nGo on?", preview.listing()), true)?;
        ensure!(answer != Some(false), "nothing was changed");
    }

    for plan in plans {
        journal.notes.extend(plan.notes);
        for change in plan.changes {
            let added = if journal.dry_run { Ok(None) } else { change.add(site) };
            match added {
                Ok(backup) => journal.note_change(&change, backup),
                Err(error) => journal.note_error(&error),
            }
        }
    }
    Ok(has_changes)
}

fn set_up_master(
    site: &Site,
    path: PathBuf,
    wanted: Option<String>,
    yes: bool,
    journal: &mut Journal,
) -> anyhow::Result<()> {
    let projects = cc_connect::projects(&path)?;
    let names =
        projects.iter().map(|project| to_json(&project.name)).collect::<Vec<_>>().join(", ");
    let masters: Vec<_> = projects.iter().filter(|project| project.is_master).collect();

    let wanted = match (wanted, &projects[..], &masters[..]) {
        (_, [], _) => {
            bail!("{} has no project whose agent has type = \"claudecode\"", path.display())
        }
        (Some(name), ..) => Some(name),
        (None, [only], _) | (None, _, &[only]) => Some(only.name.clone()),
        _ if yes => None,
        _ => ask(&format!("The projects are {names}. Which is to be the master?"), "n")?,
    };
    let Some(name) = wanted else {
        journal.manual.push(format!("choose the master with --project: {names}"));
        return Ok(());
    };
    ensure!(
        projects.iter().any(|project| project.name == name),
        "no Claude Code project is called {name:?}; use one of {names}"
    );

    let plan = Plan::adding(site, vec![(path, Part::CcConnectMaster(name.clone()))])?;
    for other in masters.iter().filter(|other| other.name != name) {
        journal.notes.push(format!(
            "Project {:?} is a master too. A station has one dispatch group, which only one can \
             lead.",
            other.name
        ));
    }
    let server =
        Client::Claude.parts(site).into_iter().filter(|(_, part)| *part == Part::ClaudeServer);
    if !crate::setup::plan::is_begun(site, server.collect()) && !claude_plugin::is_enabled() {
        journal.notes.push(
            "Claude Code does not have waystation yet. Run `waystation setup --client claude`."
                .into(),
        );
    }

    let has_changed = apply_plans(site, vec![plan], yes, journal)?;
    if !has_changed {
        journal.notes.push(format!("Project {name:?} is already set up."));
    } else if !journal.dry_run && journal.errors.is_empty() {
        offer_restart(yes, journal)?;
    }
    Ok(())
}

/// Restarts cc-connect only if a person agrees, and never for `--yes`. A restart ends all of its
/// sessions, and this command may be running in one of them.
fn offer_restart(yes: bool, journal: &mut Journal) -> anyhow::Result<()> {
    let line = cc_connect::RESTART.join(" ");
    let question = "Restart cc-connect now? That ends its sessions.";
    let is_agreed = !yes && confirm(question, false)? == Some(true);

    if !is_agreed {
        journal.notes.push(format!("It takes effect after a restart, such as `{line}`."));
    } else if !restart_cc_connect() {
        journal.manual.push(format!("restart cc-connect; `{line}` failed"));
    }
    Ok(())
}

/// Returns whether the restart succeeded.
fn restart_cc_connect() -> bool {
    let [program, arguments @ ..] = cc_connect::RESTART;
    let Ok(program) = which::which(program) else { return false };
    Command::new(program).args(arguments).status().is_ok_and(|status| status.success())
}
