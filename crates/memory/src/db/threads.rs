//! Works out which states of a thread are live.
//!
//! A state is live until one that follows it is written. So two states whose writers had not seen
//! each other's are both live, and every station finds the same ones, in whatever order it got
//! them.

use std::collections::BTreeSet;

use rusqlite::Result;
use waystation_protocol::memory::{RecordId, Status, Thread, ThreadId};
use waystation_sqlite::sql::Sql;

use super::{
    Db, Entry, Stored,
    append::{Cause, Ending, own_status},
};
use crate::{ids::Place, secrets};

/// A shared state also follows this many earlier shared ones by name, because other stations lack
/// the private states that replaced those here.
const SHARED_FOLLOWED: usize = 4;

impl Db {
    /// Returns the live states, highest step first. If there are several, they are in conflict.
    pub(crate) fn live_states(&self, place: Place, thread: &ThreadId) -> Result<Vec<Stored>> {
        let clauses =
            "s.place = ? AND thread = ? AND kind = 'state' AND status IN ('active', 'closed')
                       ORDER BY step DESC, id DESC";
        self.stored("live_states", clauses, (place, thread))
    }

    /// Returns the last shared states that have been replaced here, but may still be live
    /// elsewhere.
    pub(crate) fn replaced_shared_states(
        &self,
        place: Place,
        thread: &ThreadId,
    ) -> Result<Vec<RecordId>> {
        let sql = "SELECT id FROM standing s INDEXED BY by_thread CROSS JOIN record USING (seq)
                   WHERE s.place = ? AND thread = ? AND step IS NOT NULL AND origin != 'private' AND status = 'superseded'
                   ORDER BY step DESC LIMIT ?";
        self.all(sql, (place, thread, SHARED_FOLLOWED as u32), |row| row.get(0))
    }

    /// Supersedes the states that a new state follows.
    pub(super) fn advance_thread(&self, place: Place, cause: Cause) -> Result<()> {
        let (seq, record) = cause;
        let Some(thread) = record.thread_of_state() else { return Ok(()) };
        let mut others = self.live_states(place, &thread.id)?;
        others.retain(|other| other.seq != seq);

        let is_followed = |other: &Stored| {
            thread.follows.as_ref().is_none_or(|follows| follows.contains(&other.record.id))
        };
        let sql = "SELECT count(*) FROM standing INDEXED BY by_thread WHERE place = ? AND thread = ? AND step >= ?";
        let is_last = self.value::<u32>(sql, (place, &thread.id, thread.step))? == 1;

        // Following a state that was retracted also ends those that it followed, which takes the whole
        // thread to find. Following only live states ends no others.
        let is_live = |id: &RecordId| others.iter().any(|other| other.record.id == *id);
        let follows_only_live =
            record.supersedes.is_none() && thread.follows.iter().flatten().all(is_live);

        // This is the usual case, also in a conflict, and costs the same in a thread of any length.
        if is_last && (follows_only_live || others.iter().all(is_followed)) {
            for old in others.iter().filter(|other| is_followed(other)) {
                self.set_status(old, Status::Superseded, cause)?;
            }
            return Ok(());
        }
        self.settle_thread(place, &thread.id, cause)
    }

    /// Works out from all the states of a thread which of them are live.
    pub(super) fn settle_thread(
        &self,
        place: Place,
        thread: &ThreadId,
        cause: Cause,
    ) -> Result<()> {
        let sql = format!(
            "SELECT seq, s.place, status, json, is_ended FROM standing s INDEXED BY by_thread {}
             WHERE s.place = ? AND thread = ? AND step IS NOT NULL ORDER BY step DESC, id DESC",
            Stored::JOIN
        );
        let states: Vec<(Stored, u8)> =
            self.all(&sql, (place, thread), |row| Ok((Stored::read(row)?, row.get(4)?)))?;

        let mut followed = BTreeSet::new();
        let mut are_all_followed = false;
        for (state, ending) in &states {
            let is_followed = are_all_followed || followed.contains(&state.record.id);
            // An erased or superseded state still replaces those before it. A retracted one does not.
            if is_followed || *ending != Ending::Retracted as u8 {
                followed.extend(&state.record.supersedes);
                match state.record.thread.as_ref().and_then(|thread| thread.follows.as_ref()) {
                    Some(follows) => followed.extend(follows),
                    None => are_all_followed = true,
                }
            }
            if *ending == 0 && !state.record.is_erased {
                let status =
                    if is_followed { Status::Superseded } else { own_status(&state.record) };
                self.set_status(state, status, cause)?;
            }
        }
        Ok(())
    }

    /// Returns a thread, with the highest step of its states. None if all its records are erased.
    pub fn thread(&self, place: Place, id: &ThreadId) -> Result<Option<Thread>> {
        let sql = "SELECT thread_name,
                       (SELECT coalesce(max(step), 0) FROM standing INDEXED BY by_thread WHERE place = ?1 AND thread = ?2)
                   FROM standing INDEXED BY by_thread
                   WHERE place = ?1 AND thread = ?2 AND thread_name IS NOT NULL ORDER BY step DESC LIMIT 1";
        self.first(sql, (place, id), |row| {
            let name = secrets::masked(row.get::<String>(0)?);
            Ok(Thread { id: id.clone(), name, step: row.get(1)?, follows: None })
        })
    }

    /// The thread whose id is `given`, or else the only one whose id starts with it.
    pub fn thread_by_id(&self, place: Place, given: &str) -> Result<Option<Thread>> {
        let Ok(id) = ThreadId::given(given) else { return Ok(None) };
        if let Some(thread) = self.thread(place, &id)? {
            return Ok(Some(thread));
        }
        let sql = "SELECT DISTINCT thread FROM standing INDEXED BY by_thread
                   WHERE place = ?1 AND thread > ?2 AND thread < ?2 || '~' LIMIT 2";
        match &self.all(sql, (place, &id), |row| row.get(0))?[..] {
            [only] if id.can_be_prefix() => self.thread(place, only),
            _ => Ok(None),
        }
    }

    /// Returns the thread with this name. If others have shared one of the same name, it returns
    /// the one that was written to last.
    pub(crate) fn thread_named(&self, place: Place, name: &str) -> Result<Option<Thread>> {
        let sql = "SELECT thread FROM standing INDEXED BY by_thread_name
                   WHERE place = ? AND thread_name = ? ORDER BY seq DESC LIMIT 1";
        match self.first(sql, (place, name), |row| row.get(0))? {
            Some(id) => self.thread(place, &id),
            None => Ok(None),
        }
    }

    /// The thread that has `topic` as its name, or as its id with the prefix.
    pub(crate) fn thread_called(&self, place: Place, topic: &str) -> Result<Option<Thread>> {
        match self.thread_named(place, topic)? {
            None if topic.parse::<ThreadId>().is_ok() => self.thread_by_id(place, topic),
            named => Ok(named),
        }
    }

    /// Lists a thread's records: stronger first, then newer.
    pub(crate) fn list_thread(&self, place: Place, thread: &ThreadId) -> Result<Vec<Entry>> {
        let sql = "SELECT entry FROM standing INDEXED BY by_thread
                   WHERE place = ? AND thread = ? AND status != 'erased' ORDER BY strength DESC, ts DESC, seq DESC";
        self.all(sql, (place, thread), |row| row.get(0))
    }

    /// Returns a thread's states, highest step first, and then its other records.
    pub fn entries_of(&self, place: Place, thread: &ThreadId) -> Result<Vec<Entry>> {
        let sql = "SELECT entry FROM standing INDEXED BY by_thread
                   WHERE place = ? AND thread = ? AND status != 'erased' ORDER BY step DESC, ts DESC, seq DESC";
        self.all(sql, (place, thread), |row| row.get(0))
    }
}
