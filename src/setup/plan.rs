//! The changes of a set-up or a removal: worked out first, and then made one file at a time.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use strum::IntoEnumIterator;
use waystation_sqlite::disk;

use super::{
    Added, Client, Part, Placed, SERVER, Site,
    receipt::{self, Receipt, Touched},
    user_file::{Overtaken, UserFile, missing_folders},
};

pub struct Change {
    pub path: PathBuf,
    /// The parts that it adds, brings up to date or removes.
    pub parts: Vec<Part>,
    before: UserFile,
    after: UserFile,
}

#[derive(Default)]
pub struct Plan {
    pub changes: Vec<Change>,
    pub notes: Vec<String>,
}

fn by_file(parts: Vec<Placed>) -> Vec<(PathBuf, Vec<Part>)> {
    let mut files: Vec<(PathBuf, Vec<Part>)> = Vec::new();
    for (path, part) in parts {
        match files.iter_mut().find(|(other, _)| *other == path) {
            Some((_, parts)) if parts.contains(&part) => {}
            Some((_, parts)) => parts.push(part),
            None => files.push((path, vec![part])),
        }
    }
    files
}

fn left_alone(path: &Path) -> String {
    format!("{} is left as it is", path.display())
}

impl Plan {
    /// Plans to add all of `parts`. It fails if any file cannot take its parts.
    pub fn adding(site: &Site, parts: Vec<Placed>) -> anyhow::Result<Self> {
        let mut plan = Self::default();
        for (path, parts) in by_file(parts) {
            let before = UserFile::read(&path).with_context(|| left_alone(&path))?;
            plan.add(site, path.clone(), before, &parts).with_context(|| left_alone(&path))?;
        }
        Ok(plan)
    }

    fn add(
        &mut self,
        site: &Site,
        path: PathBuf,
        before: UserFile,
        wanted: &[Part],
    ) -> anyhow::Result<()> {
        let is_unreadable = before.has_mark() && wanted.contains(&Part::GeminiServer);
        ensure!(
            !is_unreadable,
            "it starts with a byte-order mark, which Gemini CLI refuses; save it without one"
        );

        let mut text = before.text();
        let mut parts = Vec::new();
        for part in wanted {
            match part.edit().add(site, &text)? {
                Added::Text(same) if same == text => {}
                Added::Text(changed) => {
                    text = changed;
                    parts.push(part.clone());
                }
                Added::Declined(note) => self.notes.push(format!("{}: {note}", path.display())),
            }
        }

        let after = before.with_text(&text);
        if after != before {
            self.changes.push(Change { path, parts, before, after });
        }
        Ok(())
    }

    /// Plans to remove all that the receipt lists, and all that is found in the usual places.
    pub fn removing(site: &Site) -> anyhow::Result<Self> {
        let receipt = Receipt::load(&site.root)?;
        let mut plan = Self::default();
        let listed = receipt
            .files
            .iter()
            .flat_map(|(path, file)| file.parts.iter().map(|part| (path.clone(), part.clone())));
        let (foreign, own): (Vec<_>, Vec<_>) =
            Client::iter().partition(|client| client.serves_another_root(site));
        for client in &foreign {
            plan.notes.push(format!("{client} is set up for another data root, and stays so."));
        }

        let foreign: Vec<_> = foreign.iter().flat_map(|client| client.parts(site)).collect();
        let listed = listed.filter(|placed| !foreign.contains(placed));
        let all = own.iter().flat_map(|client| client.parts(site)).chain(listed).collect();
        for (path, parts) in by_file(all) {
            match Change::removal(site, &path, &parts, receipt.original(&site.root, &path)) {
                Ok(Some(change)) => plan.changes.push(change),
                Ok(None) => {}
                Err(error) if !receipt.files.contains_key(&path) => {
                    plan.notes.push(format!("{}: {error:#}", left_alone(&path)))
                }
                Err(error) => return Err(error.context(left_alone(&path))),
            }
        }

        let calls_us = |line: &str| {
            line.contains(SERVER) && (line.contains(" statusline") || line.contains(" hook"))
        };
        for change in &plan.changes {
            if change.parts.iter().any(Part::is_hooks) && change.after.text().lines().any(calls_us)
            {
                plan.notes.push(format!(
                    "{} has a command of your own that calls waystation. Remove that too.",
                    change.path.display()
                ));
            }
        }
        Ok(plan)
    }
}

impl Change {
    fn removal(
        site: &Site,
        path: &Path,
        wanted: &[Part],
        original: Option<UserFile>,
    ) -> anyhow::Result<Option<Self>> {
        let before = UserFile::read(path)?;
        let known = original.clone().unwrap_or_default();
        let strip = |file: &UserFile| {
            let mut text = file.text();
            let mut parts = Vec::new();
            for part in wanted {
                let changed = part.edit().remove(site, &text, &known.text())?;
                if changed != text {
                    text = changed;
                    parts.push(part.clone());
                }
            }
            anyhow::Ok((file.with_text(&text), parts))
        };
        let (mut after, parts) = strip(&before)?;
        if after == before {
            return Ok(None);
        }

        // If nothing but set-up has touched the file, it gets its exact bytes back.
        let mut again = Plan::default();
        let is_untouched = original.is_some()
            && again.add(site, path.into(), known.clone(), wanted).is_ok()
            && again.changes.first().is_some_and(|change| change.after == before)
            && strip(&known).is_ok_and(|(stripped, _)| stripped == known);
        let rest: String = after.text().split_whitespace().collect();
        let is_spent =
            known.content.is_none() && (rest.is_empty() || (rest == "{}" && original.is_some()));
        if is_untouched || is_spent {
            after = known;
        }
        Ok(Some(Self { path: path.into(), parts, before, after }))
    }

    pub fn creates(&self) -> bool {
        self.before.content.is_none()
    }

    pub fn deletes(&self) -> bool {
        self.after.content.is_none()
    }

    /// Makes a change of [`Plan::adding`], and returns the path of the backup.
    pub fn add(&self, site: &Site) -> anyhow::Result<Option<PathBuf>> {
        on_latest(|| {
            let parts = self.parts.iter().map(|part| (self.path.clone(), part.clone()));
            let Some(change) = Plan::adding(site, parts.collect())?.changes.pop() else {
                return Ok(None);
            };
            let mut receipt = Receipt::load(&site.root)?;
            let backup = change.back_up(site)?;
            let touched = receipt.files.entry(self.path.clone());
            let touched =
                touched.or_insert(Touched { parts: Vec::new(), original: backup.clone() });
            let new: Vec<_> =
                self.parts.iter().filter(|part| !touched.parts.contains(part)).cloned().collect();
            touched.parts.extend(new);
            receipt.folders.extend(missing_folders(&self.path));
            // The receipt is saved before the file is written, so that a set-up which stops here can be undone.
            receipt.save(&site.root)?;
            change.write(site, backup)
        })
    }

    /// Makes a change of [`Plan::removing`], and returns the path of the backup.
    pub fn remove(&self, site: &Site) -> anyhow::Result<Option<PathBuf>> {
        let original = Receipt::load(&site.root)?.original(&site.root, &self.path);
        on_latest(|| match Self::removal(site, &self.path, &self.parts, original.clone())? {
            Some(change) => {
                let backup = if change.deletes() { None } else { change.back_up(site)? };
                change.write(site, backup)
            }
            None => Ok(None),
        })
    }

    fn back_up(&self, site: &Site) -> anyhow::Result<Option<String>> {
        let Some(content) = &self.before.content else { return Ok(None) };
        Ok(Some(receipt::back_up(&site.root, &self.path, content)?))
    }

    fn write(&self, site: &Site, backup: Option<String>) -> anyhow::Result<Option<PathBuf>> {
        self.after.write(&self.path, &self.before).with_context(|| left_alone(&self.path))?;
        Ok(backup.map(|name| receipt::backups(&site.root).join(name)))
    }
}

/// A running client rewrites its files at any time, so each attempt works the change out afresh.
fn on_latest<T>(attempt: impl Fn() -> anyhow::Result<T>) -> anyhow::Result<T> {
    const RETRIES: usize = 4;

    for _ in 0..RETRIES {
        match attempt() {
            Err(error) if error.is::<Overtaken>() => {}
            outcome => return outcome,
        }
    }
    attempt()
}

/// Whether any of `parts` is there, up to date or not.
pub fn is_begun(site: &Site, parts: Vec<Placed>) -> bool {
    by_file(parts).iter().any(|(path, parts)| {
        Change::removal(site, path, parts, None).is_ok_and(|change| change.is_some())
    })
}

/// The last step of a removal: the folders that set-up made go if they are empty, and so does the receipt.
pub fn close_receipt(site: &Site) -> anyhow::Result<()> {
    for folder in Receipt::load(&site.root)?.folders.iter().rev() {
        let _ = std::fs::remove_dir(folder);
    }
    Ok(disk::remove_if_there(&Receipt::path(&site.root))?)
}
