//! What a command that changes the installation has done, or would do, and what is left.

use std::{path::PathBuf, process::ExitCode};

use serde::Serialize;

use super::output::{Output, table};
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
        let action = match (change.creates(), change.deletes()) {
            (true, _) => Action::Create,
            (_, true) => Action::Delete,
            _ => Action::Change,
        };
        let what = change.parts.iter().map(|part| part.label()).collect::<Vec<_>>().join(", ");
        self.changes.push(Entry { action, path: change.path.clone(), what, backup });
    }

    pub fn forget_backups(&mut self) {
        self.changes.iter_mut().for_each(|entry| entry.backup = None);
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
            [
                if self.dry_run { would } else { did }.into(),
                entry.path.display().to_string(),
                entry.what.clone(),
            ]
        };
        table(self.changes.iter().map(row))
    }

    fn text(&self) -> String {
        let backups = self.changes.iter().find_map(|entry| entry.backup.as_ref()?.parent());
        let mut parts = vec![self.listing()];
        parts.extend(backups.map(|folder| format!("Backups are in {}.", folder.display())));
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

        if output.json || !self.text().is_empty() {
            output
                .report(&Report { ok: self.errors.is_empty(), journal: &self }, |_| self.text())?;
        }
        for error in self.errors.iter().filter(|_| !output.json) {
            output.fail(&anyhow::anyhow!("{error}"));
        }
        Ok(match (&self.errors[..], &self.manual[..]) {
            ([], []) => ExitCode::SUCCESS,
            ([], _) => ExitCode::from(2),
            _ => ExitCode::FAILURE,
        })
    }
}
