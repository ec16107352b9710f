//! Finding a collab in a data root, in the store or in the archive.

use anyhow::Context;
use waystation_protocol::{
    error::Code,
    ids::{CollabId, StationId},
    mode::ModeName,
    session::Role,
    text::clip,
    to_json,
};
use waystation_rules::view::SeatView;
use waystation_sqlite::disk::listed;
use waystation_store::reader::{CollabReader, Reader};

use crate::root::DataRoot;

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

    pub fn archives(&self) -> Vec<CollabId> {
        listed(&self.root.archive_dir())
            .filter_map(|path| path.file_name()?.to_str()?.strip_suffix(".json.gz")?.parse().ok())
            .collect()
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

        let is_party = |seat: &SeatView| {
            seat.role == Role::Peer && wanted.strip_prefix('@') == Some(seat.who.name.as_str())
        };
        let swapped = wanted.split_once('+').map(|(first, second)| format!("{second}+{first}"));
        let is_named = |collab: &CollabReader| {
            let is_swapped = collab.view.mode == ModeName::Direct
                && swapped.as_deref() == Some(collab.view.name.as_str());
            collab.view.name.as_str() == wanted
                || is_swapped
                || collab.view.seats.iter().any(is_party)
        };
        let (mut named, others): (Vec<_>, Vec<_>) =
            self.reader.collabs()?.into_iter().partition(is_named);
        if named.is_empty() && id.is_none() {
            named.extend(
                self.archives().into_iter().filter_map(|id| self.collab(id).ok()?).filter(is_named),
            );
        } else if named.iter().any(|collab| !collab.view.state.has_ended()) {
            named.retain(|collab| !collab.view.state.has_ended());
        }

        let (how_many, choices) = match named.len() {
            1 => return Ok(named.remove(0)),
            0 => ("no collab", others),
            _ => ("several collabs", named),
        };
        let choices: Vec<_> = choices
            .iter()
            .map(|it| format!("{} ({})", it.view.id, it.view.name.quoted()))
            .collect();
        let hint = if choices.is_empty() {
            "It has none.".into()
        } else {
            format!("Use one of: {}.", choices.join(", "))
        };
        let problem = format!("This station has {how_many} called {}.", to_json(&clip(wanted, 80)));
        Err(Code::CollabNotFound.because(problem).hint(hint).into())
    }
}
