//! Finds the workspace that a folder belongs to, and keeps track of each workspace's folders.

use std::path::Path;

use rusqlite::Result;
use waystation_protocol::workspace::{Project, Workspace, WorkspaceKey};
use waystation_sqlite::{Durability, columns::Json, sql::Sql};

use super::{Db, News};
use crate::{
    ids::Place,
    project::{evidence::Checkout, project_at, workspace_key},
};

/// The most workspaces that are suggested for a folder whose memory is empty.
const MAX_SUGGESTED: usize = 3;

/// A stored workspace.
pub struct Listed {
    pub place: Place,
    pub workspace: Workspace,
    /// The folders in which it has been used, and that are still there.
    pub folders: Vec<String>,
}

/// Where a folder belongs.
#[derive(Default)]
struct Resolved {
    /// None: in a new workspace.
    place: Option<Place>,
    /// The folder as it is now, if that differs from what the store has.
    news: Option<Checkout>,
    /// A clone has become a project of its own, as a template's does when it gets its own remote.
    has_left: bool,
    /// Its new remote is that of this other workspace.
    joins: Option<Place>,
}

impl Db {
    /// The place of `workspace`, which is `NOWHERE` if it has none yet.
    pub fn place(&self, workspace: &Workspace) -> Result<Place> {
        Ok(self.resolve(workspace)?.place.unwrap_or(Place::NOWHERE))
    }

    /// The place of `workspace`, which is made if need be. The store keeps what it has learnt of the folder.
    pub fn settle(&self, workspace: &Workspace) -> Result<Place> {
        self.keep(workspace, self.resolve(workspace)?)
    }

    /// Like `settle`, but in a transaction of its own. If that fails, the place that was found is
    /// still returned, so that a store which cannot be written can be read.
    pub fn visit(&self, workspace: &Workspace) -> Result<Place> {
        let resolved = self.resolve(workspace)?;
        let found = resolved.place.unwrap_or(Place::NOWHERE);
        if resolved.news.is_none() {
            return Ok(found);
        }
        Ok(self.transact(Durability::Lazy, || self.keep(workspace, resolved)).unwrap_or(found))
    }

    /// Whether a new remote moves records to or from the workspace, which only `settle` can do.
    pub fn is_regrouping_due(&self, workspace: &Workspace) -> Result<bool> {
        self.resolve(workspace).map(|resolved| resolved.has_left || resolved.joins.is_some())
    }

    fn resolve(&self, workspace: &Workspace) -> Result<Resolved> {
        let Some(claim) = Checkout::claimed_by(workspace) else {
            return Ok(Resolved {
                place: self.place_of_key(&workspace.key)?,
                ..Resolved::default()
            });
        };

        let sql = "SELECT place, json FROM checkout WHERE stamp = ?";
        let stored: Option<(Place, Checkout)> =
            self.first(sql, [claim.site.stamp()], |row| Ok((row.get(0)?, row.json(1)?)))?;
        let now = claim.examined(stored.as_ref().map(|(_, checkout)| checkout));
        let Some((before, then)) = stored else {
            let place = self.best_match(&now, |_| Ok(true))?;
            return Ok(Resolved { place, news: Some(now), ..Resolved::default() });
        };

        let better =
            || self.best_match(&now, |other| Ok(other != before && self.has_records(other)?));
        let mut resolved = Resolved { place: Some(before), ..Resolved::default() };
        if then.remote() != now.remote() {
            resolved.has_left = then.remote().is_some() && self.is_apart(before, &now)?;
            resolved.joins = better()?;
        } else if !self.has_records(before)? {
            // The workspace may have started empty for lack of evidence, which may have come since.
            resolved.place = better()?.or(resolved.place);
        }

        let is_known = resolved.place == Some(before) && then == now;
        if !is_known {
            resolved.news = Some(now);
        }
        Ok(resolved)
    }

    /// Whether `place` has other folders, and none of them is the project of `checkout`.
    fn is_apart(&self, place: Place, checkout: &Checkout) -> Result<bool> {
        let mut others = self.checkouts()?;
        others.retain(|(of, other)| {
            *of == place && other.site.folder != checkout.site.folder && other.is_there()
        });
        let is_same = |(_, other): &(_, Checkout)| checkout.is_same_project(&other.as_it_is_now());
        Ok(!others.is_empty() && !others.iter().any(is_same))
    }

    /// Returns the eligible workspace that is beyond doubt the project of `checkout`. If there are
    /// several, it prefers one with records, and then one at the same path.
    fn best_match(
        &self,
        checkout: &Checkout,
        is_eligible: impl Fn(Place) -> Result<bool>,
    ) -> Result<Option<Place>> {
        let known = self.checkouts()?;
        // What is known of a repository outranks what was known of its folder before `git init`.
        let is_outdated = |plain: &Checkout| {
            let is_later = |other: &Checkout| {
                other.repository.is_some() && other.site.folder == plain.site.folder
            };
            plain.repository.is_none() && known.iter().any(|(_, other)| is_later(other))
        };

        let mut matches = Vec::new();
        for (place, other) in &known {
            let is_candidate = other.site.stamp() != checkout.site.stamp()
                && checkout.is_same_project(other)
                && !is_outdated(other);
            if !is_candidate || !is_eligible(*place)? {
                continue;
            }
            // A template's clone may have got its own remote since its last use.
            if checkout.is_same_project(&other.as_it_is_now()) {
                matches.push((self.has_records(*place)?, other.root == checkout.root, *place));
            }
        }

        let sql = "SELECT place FROM workspace WHERE root = ? AND place NOT IN (SELECT place FROM checkout)";
        for place in self.all(sql, [checkout.root.display().to_string()], |row| row.get(0))? {
            if is_eligible(place)? {
                matches.push((self.has_records(place)?, true, place));
            }
        }
        Ok(matches.into_iter().max().map(|(.., place)| place))
    }

    fn keep(&self, workspace: &Workspace, resolved: Resolved) -> Result<Place> {
        let mut place = match resolved.place {
            Some(place) => place,
            None => {
                let new = self.create(&workspace.key, &workspace.root)?;

                // Pruning comes second. Otherwise the new workspace could get the number of a
                // pruned one, which a session may still hold.
                self.prune(new)?;
                new
            }
        };

        let Some(now) = resolved.news else { return Ok(place) };
        if resolved.has_left {
            place = self.set_apart(place, &now)?;
        }
        self.keep_checkout(place, &now)?;

        if let Some(other) = resolved.joins
            && !self.have_a_record_in_common(place, other)?
        {
            self.merge(place, other)?;
            return Ok(other);
        }
        Ok(place)
    }

    /// Separates `checkout` from the other folders of `place`, and returns its new place. A record
    /// whose folder is not known stays with the folder that the workspace is named after.
    fn set_apart(&self, place: Place, checkout: &Checkout) -> Result<Place> {
        let is_founder =
            self.name_of(place)?.is_some_and(|(_, root)| checkout.root == Path::new(&root));
        let leaves = |other: &Checkout| {
            let is_same_folder = other.site.folder == checkout.site.folder;
            if is_founder { !is_same_folder && other.is_there() } else { is_same_folder }
        };

        let mut leavers = Vec::new();
        for (of, other) in self.checkouts()? {
            if of == place && leaves(&other) {
                leavers.push(other);
            }
        }
        self.split(place, &leavers)?;
        self.value("SELECT place FROM checkout WHERE stamp = ?", [checkout.site.stamp()])
    }

    fn keep_checkout(&self, place: Place, now: &Checkout) -> Result<()> {
        let known = self.checkouts()?;
        let then = known.iter().find(|(_, then)| then.site.stamp() == now.site.stamp());
        for (of, other) in &known {
            // A template's remote must not lead its next clone to the project that was made from it.
            let has_old_remote = then.is_some_and(|(_, then)| {
                then.remote().is_some()
                    && then.remote() != now.remote()
                    && then.remote() == other.remote()
            });
            if *of == place && has_old_remote && !other.is_there() {
                self.execute("DELETE FROM checkout WHERE stamp = ?", [other.site.stamp()])?;
            }
        }
        let sql = "INSERT OR REPLACE INTO checkout VALUES (?, ?, ?)";
        self.execute(sql, (now.site.stamp(), place, Json(now)))?;
        self.note_news(News::Workspaces);
        self.update_root(place, now)
    }

    pub(super) fn create(&self, key: &WorkspaceKey, root: &str) -> Result<Place> {
        let mut key = key.clone();
        while self.place_of_key(&key)?.is_some() {
            key = workspace_key(root, key.as_str());
        }
        self.execute("INSERT INTO workspace (key, root) VALUES (?, ?)", (key, root))?;
        Ok(Place(self.file.last_insert_rowid()))
    }

    /// Names the workspace after `checkout`, if the folder that it was named after is gone.
    pub(super) fn update_root(&self, place: Place, checkout: &Checkout) -> Result<()> {
        let root: String = self.value("SELECT root FROM workspace WHERE place = ?", [place])?;
        let is_named = !root.contains(['/', '\\']);
        let is_at_root = |(of, other): &(Place, Checkout)| {
            *of == place && other.root == Path::new(&root) && other.is_there()
        };
        if !is_named && checkout.is_there() && !self.checkouts()?.iter().any(is_at_root) {
            let sql = "UPDATE workspace SET root = ? WHERE place = ?";
            self.execute(sql, (checkout.root.display().to_string(), place))?;
        }
        Ok(())
    }

    pub(crate) fn place_of_key(&self, key: &WorkspaceKey) -> Result<Option<Place>> {
        self.first("SELECT place FROM workspace WHERE key = ?", [key], |row| row.get(0))
    }

    pub(super) fn checkouts(&self) -> Result<Vec<(Place, Checkout)>> {
        self.all("SELECT place, json FROM checkout", (), |row| Ok((row.get(0)?, row.json(1)?)))
    }

    pub fn has_records(&self, place: Place) -> Result<bool> {
        self.value("SELECT EXISTS (SELECT 1 FROM record WHERE place = ?)", [place])
    }

    pub fn workspaces(&self) -> Result<Vec<Listed>> {
        let known = self.checkouts()?;
        self.all("SELECT place, key, root FROM workspace WHERE place > 0 ORDER BY key", (), |row| {
            let (place, key, root): (_, _, String) = row.tuple()?;
            let own = known.iter().filter(|(of, _)| *of == place).map(|(_, checkout)| checkout);
            let has_evidence = |checkout: &&Checkout| {
                checkout
                    .repository
                    .as_ref()
                    .is_some_and(|repository| *repository != Default::default())
            };
            let main_checkout = own
                .clone()
                .filter(has_evidence)
                .max_by_key(|checkout| checkout.root == Path::new(&root));
            let repository = main_checkout.and_then(|checkout| checkout.repository.clone());
            let folders = own.filter(|checkout| checkout.is_there());
            let mut folders: Vec<_> =
                folders.map(|checkout| checkout.root.display().to_string()).collect();
            folders.sort();
            Ok(Listed {
                place,
                workspace: Workspace { key, root, site: None, repository },
                folders,
            })
        })
    }

    /// The project from which a person who is in no folder acts on the records of `place`.
    ///
    /// Global rules can be reached from any. Only if there is none is that of `fallback` made.
    pub fn project_for(&self, place: Place, fallback: &Path) -> Result<Project> {
        let sql =
            "SELECT key, root FROM workspace WHERE place > 0 AND ?1 IN (place, 0) ORDER BY place";
        let Some((key, root)): Option<(_, String)> = self.first(sql, [place], |row| row.tuple())?
        else {
            return Ok(project_at(fallback));
        };
        let found = project_at(Path::new(&root));
        Ok(Project { workspace: Workspace { key, root, site: None, repository: None }, ..found })
    }

    /// The key and root of `place`, unless it is no workspace.
    pub fn name_of(&self, place: Place) -> Result<Option<(WorkspaceKey, String)>> {
        let sql = "SELECT key, root FROM workspace WHERE place = ? AND place > 0";
        self.first(sql, [place], |row| row.tuple())
    }

    /// Returns the keys and roots of the workspaces with records that the folder may belong to.
    /// There are none unless `place` is empty.
    pub fn suggestions(
        &self,
        place: Place,
        workspace: &Workspace,
    ) -> Result<Vec<(WorkspaceKey, String)>> {
        let mut found = Vec::new();
        if self.has_records(place)? {
            return Ok(found);
        }

        let Some(claim) = Checkout::claimed_by(workspace) else { return Ok(found) };
        let known = self.checkouts()?;
        let stored = known.iter().find(|(_, known)| known.site.stamp() == claim.site.stamp());
        let now = claim.examined(stored.map(|(_, checkout)| checkout));

        let sql = "SELECT place, key, root FROM workspace
                   WHERE place > 0 AND EXISTS (SELECT 1 FROM record WHERE record.place = workspace.place)
                   ORDER BY place DESC";
        for (other, key, root) in self.all::<(Place, _, String)>(sql, (), |row| row.tuple())? {
            let is_alike = known.iter().any(|(of, known)| *of == other && now.resembles(known));
            if is_alike || now.may_be_at(Path::new(&root)) {
                found.push((key, root));
            }
        }
        found.truncate(MAX_SUGGESTED);
        Ok(found)
    }
}
