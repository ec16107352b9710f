//! Drafts that repeat a stored record. A record never changes, so it is confirmed or shared by a copy.

use waystation_protocol::{
    memory::{Anchor, Kind, Scope, Strength},
    memory_draft::RecordDraft,
    workspace::Project,
};

use crate::{db::Stored, project::follow_anchor};

/// Its anchor follows the line to where it is now. If the line is gone, the anchor is the whole file.
pub fn of(project: &Project, Stored { mut record, .. }: Stored) -> RecordDraft {
    record.anchor = match (follow_anchor(project, &record.anchor), record.anchor) {
        (Some(moved), _) => moved,
        (None, Anchor::File { path, .. }) => {
            let file = Anchor::File { path, line: None, hash: None, twins: 0 };
            follow_anchor(project, &file).unwrap_or_default()
        }
        (None, other) => other,
    };
    RecordDraft::from(&record)
}

/// Copies a rule or a fact as the person's own. It supersedes the original, unless that is shared.
/// None for any other kind of record.
pub fn confirmation(project: &Project, stored: Stored) -> Option<RecordDraft> {
    let record = &stored.record;
    if !matches!(record.kind, Some(Kind::Rule | Kind::Fact)) {
        return None;
    }
    let supersedes = if record.shared.is_none() { Some(record.id.to_string()) } else { None };
    let scope = if stored.scope() == Scope::Global { Some(Scope::Global) } else { None };
    Some(RecordDraft {
        scope,
        supersedes,
        strength: Some(Strength::UserSaid),
        ..of(project, stored)
    })
}
