//! What a session's model has been given since its context was last emptied.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use waystation_protocol::{
    ids::{SessionId, digest},
    ipc::{AgentId, PromptDigest},
};

use crate::{
    ids::{Place, Seq},
    unrecorded::Unrecorded,
};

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
    /// The client's id for the conversation that has been given the block. None while a block is
    /// due.
    pub holder: Option<SessionId>,
    /// The workspace that the block was made from.
    pub place: Option<Place>,
    /// The rules took so much room that some of them, or the rest of the block, must still follow.
    pub is_block_unfinished: bool,
    /// The rules that the model has been given.
    pub rules: BTreeSet<Seq>,
    /// The subagents that lack some of the rules, and the rules that each has.
    pub subagents: Vec<(AgentId, BTreeSet<Seq>)>,
    /// No hook of the session has reported, so nobody knows what its user types.
    pub is_hookless: bool,
    /// The prompts that the model has scheduled for itself, which are not its user's words.
    pub scheduled: Vec<PromptDigest>,
    /// The changes to rules that the user has yet to be shown.
    pub announcements: Vec<(RuleChange, Seq)>,
    /// The model has been told of the changes up to this record.
    pub seen: Seq,
    /// The records that the model has been shown, oldest first.
    pub shown: Vec<Seq>,
    /// How many prompts there have been since the rules were last shown.
    pub prompts: u32,
    /// How many of the newest prompts no hook has answered, as when the core was still starting.
    pub unanswered: usize,
    /// What has been done since the session last wrote a state.
    pub unrecorded: Unrecorded,
    /// The dead ends that have been shown for a command, and to which subagent.
    pub warnings: Vec<(Option<AgentId>, Seq)>,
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
    pub(crate) fn note_shown(&mut self, records: &[Seq]) {
        for record in records {
            if !self.shown.contains(record) {
                self.shown.push(*record);
            }
        }
        keep_last(&mut self.shown, MAX_SHOWN);
    }

    pub(crate) fn note_warning(&mut self, warning: (Option<AgentId>, Seq)) {
        self.warnings.push(warning);
        keep_last(&mut self.warnings, MAX_SHOWN);
    }

    /// The context of a session that no hook has reported for.
    pub fn hookless() -> Self {
        Self { is_hookless: true, ..Self::default() }
    }

    pub(crate) fn note_scheduled(&mut self, prompts: &[PromptDigest]) {
        for prompt in prompts {
            if !self.scheduled.contains(prompt) {
                self.scheduled.push(*prompt);
            }
        }
        keep_last(&mut self.scheduled, MAX_SCHEDULED);
    }

    /// Notes that `agent` has just started, and so has none of the rules.
    pub fn note_subagent(&mut self, agent: AgentId) {
        self.subagents.retain(|(other, _)| *other != agent);
        self.subagents.push((agent, BTreeSet::new()));
        keep_last(&mut self.subagents, MAX_SUBAGENTS);
    }

    /// The session has made or ended a rule itself, so only its user needs to be told.
    pub(crate) fn note_rule_change(&mut self, change: RuleChange, rule: Seq) {
        match change {
            RuleChange::Made => {
                self.rules.insert(rule);
            }
            RuleChange::Ended => {
                self.rules.remove(&rule);
            }
            RuleChange::Proposed => {}
        }
        if !self.is_hookless {
            self.announcements.push((change, rule));
            keep_last(&mut self.announcements, MAX_ANNOUNCEMENTS);
        }
    }

    /// The model has nothing of the memory, and `conversation` is about to get a block of `place`.
    pub(crate) fn begin_block(&mut self, conversation: SessionId, place: Place) {
        self.holder = Some(conversation);
        self.place = Some(place);
        self.is_block_unfinished = true;
        self.rules.clear();
        self.shown.clear();
        self.warnings.clear();
        self.prompts = 0;
    }

    pub(crate) fn note_injected(&mut self, text: &str) {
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
