//! `waystation memory add`: a record in the person's own words, or their confirmation of one.

use anyhow::{bail, ensure};
use waystation_memory::copy;
use waystation_protocol::{
    memory::{Kind, RecordId, Scope, Strength},
    memory_draft::RecordDraft,
};

use super::{LocalMemory, variant};
use crate::person;

#[derive(clap::Args)]
pub struct Add {
    text: String,
    #[arg(long, value_parser = variant::<Kind>(), default_value = "rule")]
    kind: Kind,
    /// A rule for all projects
    #[arg(long)]
    global: bool,
    /// How to tell that it was followed
    #[arg(long)]
    criteria: Option<String>,
    /// The thread's id or name. A state starts one that is new
    #[arg(long)]
    topic: Option<String>,
    /// A state's next step. An empty one closes the thread
    #[arg(long)]
    next: Option<String>,
    /// A record that it replaces. Repeat it to merge several
    #[arg(long, value_name = "ID", value_parser = RecordId::given)]
    supersedes: Vec<RecordId>,
}

impl Add {
    pub(super) fn draft(self, memory: &LocalMemory) -> anyhow::Result<RecordDraft> {
        let Self { text, kind, global, criteria, topic, next, supersedes } = self;
        let mut replaced: Vec<_> = supersedes.iter().map(ToString::to_string).collect();

        let mut draft = match text.trim().parse::<RecordId>() {
            Ok(id) => {
                // This answers the ask of a pending rule, which its author must not do.
                person::require("Confirming a record")?;
                let Some(mut draft) = copy::confirmation(&memory.project, memory.find(&id)?) else {
                    bail!("{id} is neither a rule nor a fact, so there is nothing to confirm");
                };
                replaced.extend(draft.supersedes.take());
                draft
            }
            Err(_) => {
                ensure!(kind != Kind::State || topic.is_some(), "a state needs --topic");
                let (topic_id, topic) = match topic {
                    Some(id) if id.starts_with("tp_") => (Some(id), None),
                    name => (None, name),
                };
                RecordDraft {
                    kind: Some(kind),
                    body: Some(text),
                    criteria,
                    next,
                    topic_id,
                    topic,
                    ..RecordDraft::default()
                }
            }
        };

        draft.strength = Some(Strength::UserSaid);
        if global {
            draft.scope = Some(Scope::Global);
        }
        match &replaced[..] {
            [one] => draft.supersedes = Some(one.clone()),
            _ => draft.retracts = replaced,
        }
        Ok(draft)
    }
}
