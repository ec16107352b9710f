//! What a session's model has been given since its context was last emptied.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use waystation_protocol::{
    ids::{SessionId, digest},
    ipc::{AgentId, PromptDigest},
};

use crate::ids::{Place, Seq};

/// Past this, a record that was shown long ago may be shown again.
const MAX_SHOWN: usize = 1_000;
const KEPT_INJECTIONS: usize = 5;
/// More than a client lets one session schedule, or run at once.
const MAX_SCHEDULED: usize = 128;
const MAX_SUBAGENTS: usize = 64;
/// As many as one call can make.
const MAX_ANNOUNCEMENTS: usize = 100;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Context {
    /// The client's id for the conversation that has the block. None while a block is owed.
    pub holder: Option<SessionId>,
    /// The workspace that the block was of.
    pub place: Option<Place>,
    /// The rules took so much room that some of them, or the rest of the block, must still follow.
    pub is_block_unfinished: bool,
    /// The rules that it has.
    pub rules: BTreeSet<Seq>,
    /// The subagents that lack some of the rules, and the rules that each has.
    pub subagents: Vec<(AgentId, BTreeSet<Seq>)>,
    /// No hook of the session has reported, so nobody knows what its user types.
    pub is_hookless: bool,
    pub scheduled: Vec<PromptDigest>,
    /// What its user has yet to be shown.
    pub announcements: Vec<(RuleChange, Seq)>,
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
        for record in records {
            if !self.shown.contains(record) {
                self.shown.push(*record);
            }
        }
        keep_last(&mut self.shown, MAX_SHOWN);
    }

    /// Of a session that no hook has reported for.
    pub fn hookless() -> Self {
        Self { is_hookless: true, ..Self::default() }
    }

    pub fn note_scheduled(&mut self, prompts: &[PromptDigest]) {
        for prompt in prompts {
            if !self.scheduled.contains(prompt) {
                self.scheduled.push(*prompt);
            }
        }
        keep_last(&mut self.scheduled, MAX_SCHEDULED);
    }

    /// `agent` has none of the rules.
    pub fn note_subagent(&mut self, agent: AgentId) {
        self.subagents.retain(|(other, _)| *other != agent);
        self.subagents.push((agent, BTreeSet::new()));
        keep_last(&mut self.subagents, MAX_SUBAGENTS);
    }

    /// The session has made or ended a rule itself, so only its user needs to be told.
    pub fn note_rule_change(&mut self, change: RuleChange, rule: Seq) {
        match change {
            RuleChange::Made => _ = self.rules.insert(rule),
            RuleChange::Ended => _ = self.rules.remove(&rule),
            RuleChange::Proposed => {}
        }
        if !self.is_hookless {
            self.announcements.push((change, rule));
            keep_last(&mut self.announcements, MAX_ANNOUNCEMENTS);
        }
    }

    /// The model has nothing of the memory, and `conversation` is about to get a block of `place`.
    pub fn begin_block(&mut self, conversation: SessionId, place: Place) {
        self.holder = Some(conversation);
        self.place = Some(place);
        self.is_block_unfinished = true;
        self.rules.clear();
        self.shown.clear();
        self.prompts = 0;
    }

    pub fn note_injected(&mut self, text: &str) {
        self.injections.push(Injection {
            bytes: text.len(),
            sha256: hex::encode(digest::<32>(&[text.as_bytes()])),
        });
        keep_last(&mut self.injections, KEPT_INJECTIONS);
    }
}

/// What a session has done to a rule.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RuleChange {
    Made,
    /// It waits for confirmation.
    Proposed,
    Ended,
}
