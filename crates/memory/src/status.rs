//! The state of a session's memory, for `waystone_status`.

use std::path::{Path, PathBuf};

use serde::Serialize;
use waystation_protocol::{
    config::MemoryConfig,
    ids::SessionId,
    memory::{Kind, RecordId, Status},
    time::Timestamp,
    to_json,
    workspace::{Project, WorkspaceKey},
};
use waystation_sqlite::Durability;

use crate::{
    block::{Block, Reader, Surroundings},
    context::{Context, Injection},
    db::{Db, Origin, Stored},
    ids::Place,
    project::is_stale,
    transfer,
};

const MAX_STALE_IDS: usize = 50;
/// The most bytes of a block in a result. It leaves room for the other fields.
const MAX_BLOCK_BYTES: usize = 34_000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Contents {
    /// The stored key and root.
    #[serde(skip)]
    pub name: Option<(WorkspaceKey, String)>,
    /// While it is empty: the workspaces that may be this project's.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    maybe_meant: Vec<WorkspaceKey>,
    size_bytes: i64,
    /// How many live records this workspace and the global rules have.
    records: u32,
    rules: Rules,
    /// Whether the session's rules can be checked.
    hooks: bool,
    last_injections: Vec<Injection>,
    #[serde(skip_serializing_if = "Option::is_none")]
    injected_text: Option<String>,
}

#[derive(Serialize)]
pub struct Rules {
    global: u32,
    workspace: u32,
    max: usize,
    /// Those that wait for confirmation.
    #[serde(skip_serializing_if = "waystation_protocol::is_default")]
    pending: usize,
}

/// The active records whose file is gone or whose line has changed.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stale {
    stale_anchors: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    stale_ids: Vec<RecordId>,
}

impl Stale {
    /// Reads the file of each record, and counts those that are stale.
    pub fn check(&mut self, project: &Project, anchored: Vec<Stored>) {
        for Stored { record, .. } in anchored {
            if is_stale(project, &record.anchor) {
                self.stale_anchors += 1;
                if self.stale_ids.len() < MAX_STALE_IDS {
                    self.stale_ids.push(record.id);
                }
            }
        }
    }
}

/// A data root that is not the one in use.
#[derive(Serialize)]
pub struct LegacyDir {
    pub path: String,
    pub records: usize,
}

/// The block in one text, within the bytes that a result may have.
fn block_in_one(db: &Db, mut reader: Reader, around: &Surroundings) -> rusqlite::Result<Block> {
    reader.room = MAX_BLOCK_BYTES;
    loop {
        let block = reader.whole_block(db, around)?;
        // The room is counted in characters, which may take several bytes each.
        if to_json(&block.text).len() <= MAX_BLOCK_BYTES {
            return Ok(block);
        }
        reader.room = reader.room * 4 / 5;
    }
}

/// Makes a new block for a session that asks for one, and notes that it has seen those records.
pub(crate) fn give_block(
    db: &Db,
    reader: Reader,
    around: &Surroundings,
) -> rusqlite::Result<String> {
    let session = reader.session;
    let now = reader.now;
    let block = block_in_one(db, reader, around)?;
    let mut context = db.context(session)?.unwrap_or_else(Context::hookless);
    context.note_shown(&block.shown);
    // A full disk must not keep anyone from reading.
    let _ = db.transact(Durability::Lazy, || db.keep_context(session, &context, now));
    Ok(block.text)
}

pub fn legacy_dirs(
    home: Option<&Path>,
    data_root: &Path,
    config: &MemoryConfig,
    in_use: &Path,
) -> Vec<LegacyDir> {
    let mut others =
        vec![config.configured_dir(data_root), data_root.join("memory"), in_use.into()];
    if let Some(home) = home {
        others.push(home.join(transfer::PLUGIN_DIR));
    }
    others.sort();
    others.dedup();
    let count = |other: PathBuf| LegacyDir {
        records: transfer::count_beside(&other, in_use),
        path: other.display().to_string(),
    };
    others.into_iter().map(count).filter(|found| found.records > 0).collect()
}

/// The block that a new session in `project` would get, without its seats and mail.
pub fn preview(
    db: &Db,
    (place, project): (Place, &Project),
    config: &MemoryConfig,
    contract: &str,
    now: Timestamp,
) -> rusqlite::Result<String> {
    let reader = Reader {
        session: &SessionId::generate(),
        project,
        place,
        config,
        contract,
        now,
        room: 0,
        shows_outside_text: true,
    };
    Ok(block_in_one(db, reader, &Default::default())?.text)
}

impl Contents {
    /// `reader` has the session and its workspace. With `with_block`, the session has then seen its block.
    pub fn read(
        db: &Db,
        reader: Reader,
        around: &Surroundings,
        with_block: bool,
    ) -> rusqlite::Result<Self> {
        let Reader { session, project, place, config, .. } = reader;

        let context = db.context(session)?;
        let mut tallies = db.tallies(place)?;
        tallies.retain(|tally| tally.status.is_live());
        let rules = tallies.iter().filter(|tally| {
            tally.kind == Kind::Rule
                && tally.status == Status::Active
                && tally.origin != Origin::Outside
        });
        let rules_in = |place| {
            rules.clone().filter(|tally| tally.place == place).map(|tally| tally.records).sum()
        };

        let block = || match db.last_block(session)? {
            Some(block) => Ok(block),
            None => give_block(db, reader, around),
        };
        Ok(Contents {
            name: db.name_of(place)?,
            maybe_meant: db
                .suggestions(place, &project.workspace)?
                .into_iter()
                .map(|(key, _)| key)
                .collect(),
            size_bytes: db.size_bytes()?,
            records: tallies.iter().map(|tally| tally.records).sum(),
            rules: Rules {
                global: rules_in(Place::GLOBAL),
                workspace: rules_in(place),
                max: config.rules_max,
                pending: db.pending_rules(place)?.len(),
            },
            hooks: context.as_ref().is_some_and(|context| !context.is_hookless),
            last_injections: context.unwrap_or_default().injections,
            injected_text: if with_block { Some(block()?) } else { None },
        })
    }
}
