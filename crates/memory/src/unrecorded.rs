//! The work that a session has done since its last state, and when it is asked for one.

use serde::{Deserialize, Serialize};
use waystation_protocol::ipc::{HookEvent, MemoryInput};

use crate::language::commands::Command;

/// A step is an edit, or a command that does more than read. After this many, the model is reminded.
const MANY_STEPS: u32 = 15;
/// A turn with this many is asked at its end.
const LONG_TURN: u32 = 10;
/// Before a compaction, this many are worth a state.
const SOME_STEPS: u32 = 3;
/// Claude Code compacts some way after these, in its windows of 200,000 and 1,000,000 tokens. A hook is
/// not told which window it has.
const NEARLY_FULL: [u32; 2] = [140_000, 850_000];

const HOW: &str = "A state in waystone_write, with where the work stands and its next step, outlasts a compaction.";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Unrecorded {
    steps: u32,
    steps_in_turn: u32,
    is_reminded: bool,
    was_asked_at_end: bool,
    /// How many of the marks in `NEARLY_FULL` the context has passed.
    fullness: usize,
    /// The same when the model was last told so. A state does not reset it.
    fullness_told: usize,
}

impl Unrecorded {
    pub(crate) fn note(&mut self, event: &HookEvent, input: &MemoryInput) {
        match event {
            HookEvent::Subagent { .. } | HookEvent::BeforeCommand { .. } => return,
            HookEvent::Prompt { typed: true, .. } => self.steps_in_turn = 0,
            HookEvent::Compacted | HookEvent::Start { .. } => {
                (self.fullness, self.fullness_told) = (0, 0)
            }
            HookEvent::Prompt { .. } | HookEvent::ToolUsed | HookEvent::TurnEnded => {}
        }
        let acts = |line: &str| Command::all_in(line).any(|command| !command.only_reads());
        if input.edited || input.command.as_deref().is_some_and(acts) {
            self.steps = self.steps.saturating_add(1);
            self.steps_in_turn = self.steps_in_turn.saturating_add(1);
        }
        if let Some(tokens) = input.context_tokens {
            self.fullness = NEARLY_FULL.iter().filter(|mark| tokens >= **mark).count();
        }
    }

    pub(crate) fn note_state(&mut self) {
        *self =
            Self { fullness: self.fullness, fullness_told: self.fullness_told, ..Self::default() };
    }

    /// What the model is to be told within a turn, if anything. It is not told twice.
    pub(crate) fn take_reminder(&mut self) -> Option<String> {
        if self.fullness > self.fullness_told && self.steps >= SOME_STEPS {
            (self.fullness_told, self.is_reminded) = (self.fullness, true);
            return Some(format!(
                "This context may soon be compacted, and has work that no state records. {HOW}"
            ));
        }
        if self.steps >= MANY_STEPS && !self.is_reminded {
            self.is_reminded = true;
            return Some(format!(
                "Much has been edited or run since a state was last recorded. {HOW}"
            ));
        }
        None
    }

    /// The same at the end of a turn, which it prolongs.
    pub(crate) fn take_last_reminder(&mut self) -> Option<String> {
        let is_due = std::mem::take(&mut self.steps_in_turn) >= LONG_TURN && !self.was_asked_at_end;
        self.was_asked_at_end |= is_due;
        is_due.then(|| {
            format!(
                "No state records this turn's work. {HOW} Write one now, and then end the turn."
            )
        })
    }
}
