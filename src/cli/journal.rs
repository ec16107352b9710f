//! What a command that changes the installation has done, or would do, and what is left.

use std::{path::PathBuf, process::ExitCode};

use serde::Serialize;

use super::output::{EXIT_NEEDS_USER, Output, table};
use crate::setup::plan::Change;

#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Journal {
    pub dry_run: bool,
    pub changes: Vec<Entry>,
    pub notes: Vec<String>,
    /// Steps that are left to the user.
    pub manual: Vec<String>,
    pub errors: Vec<String>,
}

#[derive(Clone, Serialize)]
pub struct Entry {
    action: Action,
    path: PathBuf,
    what: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    backup: Option<PathBuf>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Create,
    Change,
    Delete,
}

impl Journal {
    pub fn new(dry_run: bool) -> Self {
        Self { dry_run, ..Self::default() }
    }

    pub fn note_file(&mut self, action: Action, path: impl Into<PathBuf>, what: &str) {
        self.changes.push(Entry { action, path: path.into(), what: what.into(), backup: None });
    }

    pub fn note_change(&mut self, change: &Change, backup: Option<PathBuf>) {
        let action = if change.creates() {
            Action::Create
        } else if change.deletes() {
            Action::Delete
        } else {
            Action::Change
        };
        let what = change.parts.iter().map(|part| part.label()).collect::<Vec<_>>().join(", ");
        self.changes.push(Entry { action, path: change.path.clone(), what, backup });
    }

    pub fn forget_backups(&mut self) {
        for entry in &mut self.changes {
            entry.backup = None;
        }
    }

    pub fn note_error(&mut self, error: &anyhow::Error) {
        self.errors.push(format!("{error:#}"));
    }

    pub fn listing(&self) -> String {
        let row = |entry: &Entry| {
            let (would, did) = match entry.action {
                Action::Create => ("would create", "created"),
                Action::Change => ("would change", "changed"),
                Action::Delete => ("would delete", "deleted"),
            };
            let verb = if self.dry_run { would } else { did };
            [verb.into(), entry.path.display().to_string(), entry.what.clone()]
        };
        table(self.changes.iter().map(row))
    }

    fn text(&self) -> String {
        let backups = self.changes.iter().find_map(|entry| entry.backup.as_ref()?.parent());
        let mut parts = vec![self.listing()];
        if let Some(folder) = backups {
            parts.push(format!("Backups are in {}.", folder.display()));
        }
        parts.extend(self.notes.iter().cloned());
        parts.extend(self.manual.iter().map(|step| format!("Left to you: {step}")));

        parts.retain(|part| !part.is_empty());
        parts.join("\n\n")
    }

    pub fn finish(self, output: Output) -> anyhow::Result<ExitCode> {
        #[derive(Serialize)]
        struct Report<'a> {
            ok: bool,
            #[serde(flatten)]
            journal: &'a Journal,
        }

        let text = self.text();
        if output.json || !text.is_empty() {
            let report = Report { ok: self.errors.is_empty(), journal: &self };
            output.report(&report, |_| text)?;
        }
        if !output.json {
            for error in &self.errors {
                output.fail(&anyhow::anyhow!("{error}"));
            }
        }

        if !self.errors.is_empty() {
            Ok(ExitCode::FAILURE)
        } else if !self.manual.is_empty() {
            Ok(ExitCode::from(EXIT_NEEDS_USER))
        } else {
            Ok(ExitCode::SUCCESS)
        }
    }
}
