//! Mail that was addressed to a role follows it to its next holder.

use rusqlite::Result;
use serde::{Deserialize, Serialize};
use waystation_protocol::{
    delivery::{Stage, Urgency},
    ids::{CollabId, Cursor, SessionId},
};
use waystation_rules::notices;
use waystation_sqlite::sql::Sql;

use super::{
    Filter, count, notify,
    sweep::{self, Change},
};
use crate::{
    committed::{Committed, EntryKind, NewInboxEntry},
    scratch,
    tx::Tx,
};

/// Moves the entries of `collab` that `from` has not seen to the end of `heir`'s inbox.
///
/// An entry that was pushed is not pushed again, because a client without hooks never shows that it
/// has read anything. The heir gets one notice that counts those entries.
pub fn inherit(tx: &Tx, collab: CollabId, from: &SessionId, heir: &SessionId) -> Result<()> {
    let sql = "UPDATE OR REPLACE held SET session = ? WHERE session = ? AND collab = ?";
    tx.execute(sql, (heir, from, collab))?;

    // The count lacks what `from` is itself still inheriting.
    sweep::finish(tx, collab, from)?;
    let unread = count(tx, from, Filter { collab: Some(collab), unread: true })?;
    // The cursors are set aside now, so that mail which arrives meanwhile stands behind these entries.
    let next = scratch::reserve_cursors(tx, unread)?;
    let inheritance = Inheritance { heir: heir.clone(), next, pushed: 0 };
    sweep::start(tx, collab, from, Change::Inherit(inheritance))
}

#[derive(Serialize, Deserialize)]
pub(super) struct Inheritance {
    heir: SessionId,
    /// The cursor that the next entry gets.
    next: Cursor,
    pushed: usize,
}

impl Inheritance {
    pub fn apply(
        &mut self,
        tx: &Tx,
        collab: CollabId,
        from: &SessionId,
        cursors: &[Cursor],
    ) -> Result<()> {
        for old in cursors {
            let sql =
                "DELETE FROM inbox WHERE cursor = ? RETURNING message, urgency, stage, unreported";
            let Some::<(i64, Urgency, Stage, bool)>((message, urgency, stage, unreported)) =
                tx.first(sql, [old], |row| row.tuple())?
            else {
                continue;
            };
            let is_muted = matches!(urgency, Urgency::Muted | Urgency::Missed);
            // The notice that stood for it names its old cursor, and `from` may have seen that notice.
            let was_pointed_to = urgency == Urgency::Summarised && stage == Stage::AtStation;
            let urgency = if is_muted || was_pointed_to { Urgency::Wake } else { urgency };

            let cursor = self.next;
            self.next.0 += 1;
            self.pushed += usize::from(stage == Stage::Pushed);
            tx.execute(
                "INSERT INTO inbox (cursor, session, collab, message, urgency, stage, unreported)
                 VALUES (?, ?, ?, ?, ?, ?, ?)",
                (cursor, &self.heir, collab, message, urgency, stage, unreported),
            )?;
            tx.execute(
                "UPDATE OR REPLACE delivery SET to_session = ?, why = NULL
                 WHERE message = ? AND to_station = ? AND to_session = ?",
                (&self.heir, message, tx.me(), from),
            )?;
            if unreported {
                tx.emit(Committed::Unsettled(collab));
            }
            let entry = NewInboxEntry { cursor, collab, urgency, kind: EntryKind::Reported };
            tx.emit(Committed::Arrived(self.heir.clone(), entry));
        }
        Ok(())
    }

    pub fn announce(&self, tx: &Tx, collab: CollabId) -> Result<()> {
        if self.pushed == 0 {
            return Ok(());
        }
        notify(tx, collab, &notices::mail_inherited(collab, self.pushed), &self.heir, Urgency::Wake)
    }
}
