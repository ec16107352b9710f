//! The rules that workers are given: the user's `dispatch-rules.md`, or the built-in ones.

use std::{io, sync::Arc};

use sha2::{Digest, Sha256};

use super::{Answer, Group, branches};
use crate::{
    collab::Step,
    disk::typed_text,
    protocol::{
        delivery::Urgency,
        error::{Code, Failure},
        notice::Event,
        team::Word,
        text::{BadText, Body, MAX_MESSAGE_CHARS, check_escapes, check_length},
    },
};

pub const MASTER_PROMPT: &str = include_str!("../../templates/master-prompt.md");
const BUILT_IN: &str = include_str!("../../templates/dispatch-rules.md");

/// Reads `dispatch-rules.md` as it is at that moment.
pub type RulesFile = Arc<dyn Fn() -> io::Result<Vec<u8>> + Send + Sync>;

pub struct Rules {
    text: String,
    is_built_in: bool,
}

impl Rules {
    fn built_in() -> Self {
        Self { text: BUILT_IN.into(), is_built_in: true }
    }

    /// The built-in rules stand in for a file that is missing or blank.
    pub fn of(file: io::Result<Vec<u8>>) -> Result<Self, String> {
        let bytes = match file {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            read => read.map_err(|error| format!("dispatch-rules.md cannot be read: {error}."))?,
        };
        let text = typed_text(&bytes).ok_or("dispatch-rules.md is not UTF-8 text.")?;
        match check_length(&text, MAX_MESSAGE_CHARS).and_then(|()| check_escapes(&text)) {
            Err(BadText::Blank) => Ok(Self::built_in()),
            Err(error) => Err(format!("dispatch-rules.md {error}.")),
            Ok(()) => Ok(Self { text, is_built_in: false }),
        }
    }

    fn version(&self) -> String {
        hex::encode(&Sha256::digest(&self.text)[..4])
    }

    /// For another station.
    pub fn body(&self) -> Option<Body> {
        self.text.clone().try_into().ok()
    }

    pub fn block(&self) -> String {
        format!("Follow these rules (version {}):\n{}", self.version(), self.text.trim())
    }
}

impl Group {
    /// If the file is of no use, the master hears of that once.
    pub(super) fn read_rules(&mut self, step: &mut Step) -> Rules {
        if let Some(masters) = &self.state.rules {
            return Rules { text: masters.as_str().into(), is_built_in: false };
        }
        let read = Rules::of((step.world.rules_file)());
        let (urgency, problem) = match &read {
            Ok(rules) => (
                Urgency::Ride,
                rules.is_built_in.then(|| "The data root has no dispatch-rules.md.".into()),
            ),
            Err(problem) => (Urgency::Wake, Some(problem.clone())),
        };
        if problem != self.state.rules_problem {
            if let Some(problem) = &problem {
                let text = format!("{problem} Workers get the built-in rules.");
                self.tell_master(step, urgency, Event::DispatchRulesMissing.saying(text));
            }
            self.state.rules_problem = problem;
            step.save();
        }
        read.unwrap_or_else(|_| Rules::built_in())
    }

    /// A file that is of no use replaces nobody's rules.
    pub(super) fn reload_rules(&mut self, step: &mut Step) -> Result<Answer, Failure> {
        let rules = Rules::of((step.world.rules_file)())
            .map_err(|problem| Code::InvalidRules.because(problem))?;
        self.push_rules(step, &rules);
        if let Some(text) = rules.body() {
            self.state
                .branches
                .iter()
                .for_each(|station| branches::post(step, *station, Word::Rules(text.clone())));
        }
        Ok(Answer::Reloaded {
            version: rules.version(),
            is_missing: rules.is_built_in,
            notified: self.state.workers.len(),
        })
    }

    pub(super) fn push_rules(&self, step: &mut Step, rules: &Rules) {
        let text = format!(
            "The rules of {} have been reloaded, and need no answer. {}",
            self.state.name.quoted(),
            rules.block()
        );
        for seat in self.state.workers.keys().filter(|seat| seat.station == step.world.me) {
            step.notify(&seat.session, Urgency::Wake, Event::DispatchRules.saying(&text));
        }
    }
}
