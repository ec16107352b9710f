//! What a session's model has been given since its context was last emptied.

use serde::{Deserialize, Serialize};

use super::db::Seq;
use crate::protocol::ids::{SessionId, digest};

/// Past this, a record that was shown long ago may be shown again.
const MAX_SHOWN: usize = 1_000;
const KEPT_INJECTIONS: usize = 5;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Context {
    /// The client's id for the conversation that has the block. None while a block is owed.
    pub holder: Option<SessionId>,
    /// It has been told of changes up to here.
    pub seen: Seq,
    pub shown: Vec<Seq>,
    /// Since it was last shown the rules.
    pub prompts: u32,
    /// Its newest prompts that no hook has answered, as when the core was still starting.
    pub unanswered: usize,
    /// Since it last wrote a state.
    pub edits: u32,
    pub is_reminded: bool,
    /// Its last whole blocks, oldest first.
    pub injections: Vec<Injection>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Injection {
    bytes: usize,
    sha256: String,
}

fn keep_last<T>(items: &mut Vec<T>, count: usize) {
    items.drain(..items.len().saturating_sub(count));
}

impl Context {
    pub fn note_shown(&mut self, records: &[Seq]) {
        self.shown.extend(records);
        keep_last(&mut self.shown, MAX_SHOWN);
    }

    pub fn note_block(&mut self, conversation: SessionId, text: &str, seen: Seq, shown: Vec<Seq>) {
        (self.holder, self.seen, self.shown, self.prompts) = (Some(conversation), seen, shown, 0);
        self.injections.push(Injection {
            bytes: text.len(),
            sha256: hex::encode(digest::<32>(&[text.as_bytes()])),
        });
        keep_last(&mut self.injections, KEPT_INJECTIONS);
    }
}
