//! The clients: whether each is set up, and whether mail can wake its sessions.

use strum::IntoEnumIterator;
use waystation_protocol::{admin::CoreHealth, session::Wake};

use super::{Findings, Subject};
use crate::{
    bridge::claude::Choices,
    setup::{
        Client, Site, claude_plugin, codex, gemini,
        plan::{Plan, is_begun},
    },
};

pub fn check(site: &Site, core: Option<&CoreHealth>, found: &mut Findings) {
    let present: Vec<_> = Client::iter()
        .filter(|client| client.is_installed() || is_begun(site, client.parts(site)))
        .collect();
    for client in &present {
        check_setup(site, *client, found);
    }
    if present.is_empty() {
        found.warn(
            Subject::Clients,
            "no known client is on PATH or set up",
            "install one, and run `waystation setup`",
        );
    }

    let choices = Choices::of_user();
    if choices.disable_all_hooks {
        found.warn(
            Subject::Hooks,
            "disableAllHooks is set: no working memory, and no receipts",
            "remove it from Claude Code's settings",
        );
    }
    let fix_declining = "remove crossSessionInbound from Claude Code's settings";
    if choices.declines() {
        found.warn(
            Subject::Wake,
            "Claude Code is set to take no messages from other sessions",
            fix_declining,
        );
    }

    let Some(core) = core else { return };
    for session in &core.clients {
        let name = session.name.quoted();
        match session.wake {
            Wake::Push | Wake::Bell => {
                found.ok(Subject::Wake, format!("mail wakes session {name}"));
            }
            Wake::Declined => {
                let detail = format!("session {name} takes no messages");
                found.warn(Subject::Wake, detail, fix_declining);
            }
            Wake::Hooks => {
                found.ok(
                    Subject::Wake,
                    format!("session {name} gets mail during its turns, and cannot be woken"),
                );
            }
            Wake::Inbox => {
                let detail = format!("mail does not wake session {name}; it waits in the inbox");
                let fix = "run `waystation setup` and start it again; Codex needs one prompt first, and some clients have no wake";
                found.warn(Subject::Wake, detail, fix);
            }
        }
    }
    if core.clients.is_empty() {
        found.ok(Subject::Wake, "not tried, because no session is open");
    }
}

fn check_setup(site: &Site, client: Client, found: &mut Findings) {
    if client == Client::Claude && claude_plugin::serves(site) {
        return found.ok(Subject::Clients, format!("{client} has the plugin"));
    }
    let mut parts = client.wanted_parts(site);
    let is_begun = is_begun(site, parts.clone());
    let fix = format!("run `waystation setup --client {}`", client.program());

    parts.retain(|(_, part)| part.is_essential());
    let plan = match Plan::adding(site, parts) {
        Ok(plan) => plan,
        Err(error) => {
            return found.fail(
                Subject::Clients,
                format!("{client}: {error:#}"),
                format!("correct that, then {fix}"),
            );
        }
    };
    if !is_begun {
        return found.warn(Subject::Clients, format!("{client} is not set up"), fix);
    }

    for change in &plan.changes {
        for part in &change.parts {
            let what = part.label();
            let path = change.path.display();
            let subject = if part.is_hooks() { Subject::Hooks } else { Subject::Clients };
            found.fail(
                subject,
                format!(
                    "{client}: {what} missing from {path}, or not for this program and data root"
                ),
                &fix,
            );
        }
    }
    if plan.changes.is_empty() {
        found.ok(Subject::Clients, format!("{client} is set up"));
        check_hooks(site, client, found);
    }
    for note in plan.notes {
        found.warn(
            Subject::Clients,
            format!("{client}: {note}"),
            format!("move it aside, then {fix}"),
        );
    }
}

/// Whether a client that is set up runs our hooks, and runs them once.
fn check_hooks(site: &Site, client: Client, found: &mut Findings) {
    match client {
        Client::Claude if claude_plugin::is_enabled() => found.warn(
            Subject::Clients,
            "Claude Code is set up, so its plugin only adds each slash command a second time",
            "run `claude plugin uninstall waystation`",
        ),
        Client::Claude => {
            found.ok(Subject::Hooks, format!("Claude Code runs {}", site.shell_line(&["hook"])))
        }
        Client::Codex if !codex::runs_hooks(site, None) => found.warn(
            Subject::Hooks,
            "Codex does not run waystation's hooks, so its sessions get no memory unasked",
            "start `codex`, and trust the hooks when it asks or under /hooks",
        ),
        Client::Gemini if !gemini::runs_hooks(site) => found.warn(
            Subject::Hooks,
            "Gemini CLI's hooks are turned off, so its sessions get no memory or mail unasked",
            "remove hooksConfig.enabled from its settings",
        ),
        Client::Codex | Client::Gemini | Client::Opencode | Client::Dsh => {}
    }
}
