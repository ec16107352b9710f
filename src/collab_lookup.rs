//! Finding a collab in a data root, in the store or in the archive.

use std::cmp::Reverse;

use anyhow::Context;
use waystation_protocol::{
    error::Code,
    ids::{CollabId, StationId},
    mode::ModeName,
    session::Role,
    text::clip,
    to_json,
};
use waystation_rules::view::{CollabView, SeatView};
use waystation_sqlite::disk::listed;
use waystation_store::reader::{CollabReader, Reader};

use crate::root::DataRoot;

/// An error suggests at most this many ended or archived collabs.
const MAX_PAST_CHOICES: usize = 20;

pub struct CollabLookup {
    pub root: DataRoot,
    pub me: StationId,
    pub reader: Reader,
}

impl CollabLookup {
    pub fn open(root: &DataRoot) -> anyhow::Result<Self> {
        // With no id there is no store either.
        let id = std::fs::read_to_string(root.id_file()).ok().and_then(|id| id.trim().parse().ok());
        let me = id.unwrap_or(StationId([0; 16]));
        let store = root.store_file();
        let reader = Reader::open(&store, me)
            .with_context(|| format!("{} cannot be used", store.display()))?;
        Ok(Self { root: root.clone(), me, reader })
    }

    /// Returns the collabs that are only in the archive, newest first.
    pub fn archives(&self) -> anyhow::Result<Vec<CollabId>> {
        let mut ids: Vec<CollabId> = listed(&self.root.archive_dir())
            .filter_map(|path| path.file_name()?.to_str()?.strip_suffix(".json.gz")?.parse().ok())
            .collect();
        let stored = self.reader.ids()?;
        ids.retain(|id| !stored.contains(id));
        ids.sort_by_cached_key(|id| {
            let written = self.root.archive_file(*id).metadata().and_then(|file| file.modified());
            (Reverse(written.ok()), *id)
        });
        Ok(ids)
    }

    /// Reads the views of these collabs one at a time, and none of their messages. A collab that
    /// cannot be read is left out.
    pub fn views(&self, ids: Vec<CollabId>) -> impl Iterator<Item = CollabView> {
        ids.into_iter().filter_map(move |id| match self.reader.collab(id).ok()? {
            Some(stored) => Some(stored.view),
            None => self.reader.archived_view(&self.root.archive_file(id)),
        })
    }

    pub fn collab(&self, id: CollabId) -> anyhow::Result<Option<CollabReader>> {
        let file = self.root.archive_file(id);
        if let Some(stored) = self.reader.collab(id)? {
            return Ok(Some(stored));
        }
        if !file.exists() {
            return Ok(None);
        }
        let archived = self.reader.archived(&file);
        Ok(Some(archived.with_context(|| format!("{} cannot be used", file.display()))?))
    }

    /// Finds a collab by its id, which may follow `main/`, or by its name. Among several with one name,
    /// those that have not ended are preferred. `@NAME` names the direct conversations of that session.
    pub fn find(&self, wanted: &str) -> anyhow::Result<CollabReader> {
        let id = wanted.strip_prefix("main/").unwrap_or(wanted).parse().ok();
        if let Some(id) = id
            && let Some(collab) = self.collab(id)?
        {
            return Ok(collab);
        }

        let party = wanted.strip_prefix('@');
        let is_party =
            |seat: &SeatView| seat.role == Role::Peer && party == Some(seat.who.name.as_str());
        let swapped = wanted.split_once('+').map(|(first, second)| format!("{second}+{first}"));
        let swapped = swapped.as_deref().unwrap_or(wanted);
        let is_named = |view: &CollabView| {
            let is_swapped = view.mode == ModeName::Direct && view.name.as_str() == swapped;
            view.name.as_str() == wanted || is_swapped || view.seats.iter().any(is_party)
        };

        let current = self.reader.current_collabs()?.into_iter().map(|collab| collab.view);
        let (mut named, mut others): (Vec<_>, Vec<_>) = current.partition(is_named);
        if named.iter().any(|view| !view.state.has_ended()) {
            named.retain(|view| !view.state.has_ended());
        } else {
            let ended = match party {
                Some(party) => self.reader.ended_maybe_with(party)?,
                None => self.reader.ended_called([wanted, swapped])?,
            };
            named.extend(self.views(ended).filter(is_named).take(MAX_PAST_CHOICES));
        }
        if named.is_empty() && id.is_none() {
            named.extend(self.views(self.archives()?).filter(is_named).take(MAX_PAST_CHOICES));
        }

        let (how_many, choices) = match &named[..] {
            [only] => return self.collab(only.id)?.context("the collab has just been deleted"),
            [] => {
                others.extend(self.views(self.reader.ended(MAX_PAST_CHOICES)?));
                ("no collab", &others)
            }
            _ => ("several collabs", &named),
        };
        let choices: Vec<_> =
            choices.iter().map(|view| format!("{} ({})", view.id, view.name.quoted())).collect();
        let hint = if choices.is_empty() {
            "It has none.".into()
        } else {
            format!("Use one of: {}.", choices.join(", "))
        };
        let problem = format!("This station has {how_many} called {}.", to_json(&clip(wanted, 80)));
        Err(Code::CollabNotFound.because(problem).hint(hint).into())
    }
}
