//! The clients: whether each is set up, and whether mail can wake its sessions.

use strum::IntoEnumIterator;
use waystation_protocol::{admin::CoreHealth, session::Wake};

use super::{Findings, Subject};
use crate::{
    bridge::claude::Choices,
    setup::{
        Client, Part, Site,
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
            Wake::Hooks | Wake::Inbox => {
                let detail = format!("mail does not wake session {name}; it waits in the inbox");
                let fix = "run `waystation setup` and start it again; Codex needs one tool call \
                           first, and some clients have no wake";
                found.warn(Subject::Wake, detail, fix);
            }
        }
    }
    if core.clients.is_empty() {
        found.ok(Subject::Wake, "not tried, because no session is open");
    }
}

fn check_setup(site: &Site, client: Client, found: &mut Findings) {
    let mut parts = client.parts(site);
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
            let subject =
                if *part == Part::ClaudeHooks { Subject::Hooks } else { Subject::Clients };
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
        if client == Client::Claude {
            found.ok(Subject::Hooks, format!("Claude Code runs {}", site.shell_line(&["hook"])));
        }
    }
}
