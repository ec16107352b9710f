//! What the person is shown when their session has made or ended a rule.

use rusqlite::{OptionalExtension, Result};
use waystation_protocol::text::{clip, is_control};

use crate::{
    context::{Context, RuleChange},
    db::Db,
    ids::Place,
};

/// How much of a rule its user is shown.
const ANNOUNCED_CHARS: usize = 200;

/// A line for each rule that the session has made or ended since its user was last told.
pub(super) fn announce(db: &Db, context: &mut Context) -> Result<Option<String>> {
    let mut lines = Vec::new();
    for (change, seq) in std::mem::take(&mut context.announcements) {
        // It may have moved to another workspace since.
        let Some(rule) = db.get(seq).optional()? else { continue };
        let id = &rule.record.id;
        let body = clip(&rule.record.body, ANNOUNCED_CHARS).replace(is_control, " ");
        let scope = if rule.place == Place::GLOBAL { " for all projects" } else { "" };
        lines.push(match change {
            RuleChange::Made => format!(
                "waystation: new rule{scope}: {body} (undo: waystation memory retract {id})"
            ),
            RuleChange::Proposed => format!(
                "waystation: a rule waits for you: {body} (confirm: waystation memory add {id})"
            ),
            RuleChange::Ended => {
                format!("waystation: rule ended{scope}: {body} (undo: waystation memory add {id})")
            }
        });
    }
    if lines.is_empty() {
        return Ok(None);
    }
    Ok(Some(lines.join("\n")))
}
