//! Rules that a session has written, and that wait for the person's confirmation.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use waystation_memory::{
    copy,
    db::{Db, Stored},
    write::{Confirmation, Writer},
};
use waystation_protocol::{
    ask::{Answer, AnswerKind, AskContent, Folder, Matter},
    error::{Code, Failure},
    ids::CallId,
    memory::{Record, RecordId},
    memory_draft::{RecordDraft, Submitted},
    text::Name,
    workspace::Project,
};
use waystation_store::asks::{AskRow, Source};

use super::sources::{Found, SOURCE_LIMIT, Unknown};
use crate::hub::Hub;

/// Only the newest are listed. The others follow as these are answered.
pub(super) const MAX_OPEN: u32 = 20;

/// Each store's pending rules, with the folders of their workspaces.
pub(super) struct PendingRules {
    known: BTreeMap<PathBuf, Vec<(Record, Option<String>)>>,
    /// The stores that must be read again.
    stale: BTreeSet<PathBuf>,
}

impl PendingRules {
    /// Only the stores that had pending rules are read at first. Any other is read once it is opened.
    pub fn of(rows: &[AskRow]) -> Self {
        let dirs = rows.iter().filter_map(|row| match &row.source {
            Source::Rule(dir, _) => Some(dir.clone()),
            _ => None,
        });
        Self { known: BTreeMap::new(), stale: dirs.collect() }
    }

    pub fn mark_stale(&mut self, dir: PathBuf) {
        self.stale.insert(dir);
    }

    pub async fn find(&mut self, hub: &Hub, found: &mut Found) {
        if !hub.config().memory.enabled {
            return;
        }
        for dir in std::mem::take(&mut self.stale) {
            match hub.time().within(SOURCE_LIMIT, hub.with_memory_in(dir.clone(), read)).await {
                Some(Ok(rules)) => _ = self.known.insert(dir, rules),
                // The store cannot be used. It is read again when it next opens.
                Some(Err(failure)) if failure.code == Code::StoreFailed => {
                    _ = self.known.remove(&dir)
                }
                _ => {
                    found.unknown.push(Unknown::Memory(dir.clone()));
                    self.stale.insert(dir);
                }
            }
        }
        self.known.retain(|_, rules| !rules.is_empty());

        let world = hub.world();
        let all =
            self.known.iter().flat_map(|(dir, rules)| rules.iter().map(move |rule| (dir, rule)));
        for (dir, (record, folder)) in all.take(MAX_OPEN as usize) {
            let content = AskContent {
                from: record
                    .session
                    .as_ref()
                    .map_or(Name::fitted("memory"), |it| world.name_of(it)),
                collab: None,
                words: record.body.clone().try_into().ok(),
                matter: Matter::Rule {
                    folder: folder.as_deref().map(Folder::fitted),
                    criteria: record.criteria.clone(),
                    quote: record.source.as_ref().and_then(|source| source.quote.clone()),
                },
            };
            found.add(Source::Rule(dir.clone(), record.id.clone()), content);
        }
    }
}

fn read(db: &Db) -> rusqlite::Result<Vec<(Record, Option<String>)>> {
    let with_folder =
        |Stored { place, record, .. }| Ok((record, db.name_of(place)?.map(|(_, root)| root)));
    db.newest_pending_rules(MAX_OPEN)?.into_iter().map(with_folder).collect()
}

/// Confirms the rule as the person's own, or retracts it.
pub(super) async fn answer(
    hub: &Hub,
    call: CallId,
    dir: &Path,
    id: &RecordId,
    answer: &Answer,
) -> Result<(), Failure> {
    let wanted = id.clone();
    let fallback = hub.data_dir().to_owned();
    let is_confirmed = answer.kind == AnswerKind::Allow;
    let reason =
        answer.text.as_ref().map_or("Its user declined it.", |text| text.as_str()).to_owned();
    let prepare = move |db: &Db| {
        let pending = db.newest_pending_rules(MAX_OPEN)?;
        let Some(stored) = pending.into_iter().find(|it| it.record.id == wanted) else {
            return Ok(None);
        };
        let project = db.project_for(stored.place, &fallback)?;
        let draft = if is_confirmed {
            copy::confirmation(&project, stored)
        } else {
            let retracts = vec![wanted.to_string()];
            Some(RecordDraft { retracts, reason: Some(reason.clone()), ..RecordDraft::default() })
        };
        Ok(draft.map(|draft| (project, draft)))
    };
    let (project, draft) = hub
        .with_memory_in(dir.into(), prepare)
        .await?
        .ok_or_else(|| Code::AskClosed.because("The rule has just been settled in another way."))?;

    let project = Project { data_dir: Some(dir.into()), ..project };
    let writer = (Writer::Person { only_here: false }, Confirmation::Absent);
    let written = hub.remember(call, writer, project, vec![Submitted(Ok(draft))]).await?;
    match written.rejected.into_iter().next() {
        Some(rejected) => {
            Err(Code::NothingStored.because(rejected.what.message).hint("The ask stays open."))
        }
        None => Ok(()),
    }
}
