//! Finding a collab in a data root, in the store or in the archive.

use actors::{
    disk::listed,
    protocol::{
        error::Code,
        ids::{CollabId, StationId},
        text::clip,
        to_json,
    },
    sight::{Collab, Sight},
};
use anyhow::Context;

use crate::root::DataRoot;

pub struct Shelves {
    pub root: DataRoot,
    pub me: StationId,
    pub sight: Sight,
}

impl Shelves {
    pub fn open(root: &DataRoot) -> anyhow::Result<Self> {
        // With no id there is no store either.
        let id = std::fs::read_to_string(root.id_file()).ok().and_then(|id| id.trim().parse().ok());
        let (me, store) = (id.unwrap_or(StationId([0; 16])), root.store_file());
        let sight = Sight::open(&store, me)
            .with_context(|| format!("{} cannot be used", store.display()))?;
        Ok(Self { root: root.clone(), me, sight })
    }

    pub fn archives(&self) -> Vec<CollabId> {
        listed(&self.root.archive_dir())
            .filter_map(|path| path.file_name()?.to_str()?.strip_suffix(".json.gz")?.parse().ok())
            .collect()
    }

    pub fn collab(&self, id: CollabId) -> anyhow::Result<Option<Collab>> {
        let file = self.root.archive_file(id);
        match self.sight.collab(id)? {
            None if file.exists() => self
                .sight
                .archived(&file)
                .map(Some)
                .with_context(|| format!("{} cannot be used", file.display())),
            stored => Ok(stored),
        }
    }

    /// By its id, which may follow `main/`, or by its name. Of several with one name, one that goes on is meant.
    pub fn find(&self, wanted: &str) -> anyhow::Result<Collab> {
        let id = wanted.strip_prefix("main/").unwrap_or(wanted).parse().ok();
        if let Some(collab) = id.map(|id| self.collab(id)).transpose()?.flatten() {
            return Ok(collab);
        }
        let is_named = |collab: &Collab| collab.portrait.name.as_str() == wanted;
        let (mut named, others): (Vec<_>, Vec<_>) =
            self.sight.collabs()?.into_iter().partition(is_named);
        if named.is_empty() && id.is_none() {
            named.extend(
                self.archives().into_iter().filter_map(|id| self.collab(id).ok()?).filter(is_named),
            );
        } else if named.iter().any(|collab| !collab.portrait.state.has_ended()) {
            named.retain(|collab| !collab.portrait.state.has_ended());
        }
        let (how_many, choices) = match named.len() {
            1 => return Ok(named.remove(0)),
            0 => ("no collab", others),
            _ => ("several collabs", named),
        };
        let choices: Vec<_> = choices
            .iter()
            .map(|it| format!("{} ({})", it.portrait.id, it.portrait.name.quoted()))
            .collect();
        let hint = if choices.is_empty() {
            "It has none.".into()
        } else {
            format!("Use one of: {}.", choices.join(", "))
        };
        Err(Code::CollabNotFound
            .because(format!("This station has {how_many} called {}.", to_json(&clip(wanted, 80))))
            .hint(hint)
            .into())
    }
}
