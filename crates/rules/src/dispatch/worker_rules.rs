//! Giving workers their rules, and telling the master when the rules file cannot be used.

use waystation_protocol::{
    delivery::Urgency,
    dispatch::DispatchMsg,
    error::{Code, Failure},
    notice::Event,
};

use super::{
    Group, RulesReloaded,
    replication::{self, Leader},
};
use crate::{
    step::Step,
    world::{RulesSource, WorkerRules},
};

impl Group {
    /// The rules in force. The master is told once of each problem with the file.
    pub(super) fn read_rules(&mut self, step: &mut Step) -> WorkerRules {
        if let Some(from_leader) = &self.state.rules {
            return WorkerRules { text: from_leader.as_str().into(), source: RulesSource::File };
        }
        let rules = WorkerRules::clone(&step.world.worker_rules);
        let problem = match &rules.source {
            RulesSource::File | RulesSource::Missing => None,
            RulesSource::Unusable(problem) => Some(problem.clone()),
        };
        if problem != self.state.rules_problem {
            if let Some(problem) = &problem {
                let text = format!("{problem} Workers get the built-in rules.");
                self.tell_master(step, Urgency::Wake, Event::DispatchRulesMissing.saying(text));
            }
            self.state.rules_problem = problem;
            step.save();
        }
        rules
    }

    pub(super) fn push_rules(&self, step: &mut Step, rules: &WorkerRules) {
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

impl Leader<'_> {
    /// A file that cannot be used replaces nobody's rules.
    pub(super) fn reload_rules(&self, step: &mut Step) -> Result<RulesReloaded, Failure> {
        let rules = &step.world.worker_rules;
        if let RulesSource::Unusable(problem) = &rules.source {
            return Err(Code::InvalidRules.because(problem));
        }
        self.push_rules(step, rules);
        if let Some(text) = rules.body() {
            for station in &self.state.replicas {
                replication::post(step, *station, DispatchMsg::Rules(text.clone()));
            }
        }
        Ok(RulesReloaded {
            version: rules.version(),
            is_missing: rules.source == RulesSource::Missing,
            notified: self.state.workers.len(),
        })
    }
}
