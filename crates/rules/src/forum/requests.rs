//! What a session can ask of a forum and of no other collab.

use waystation_protocol::{ids::CollabId, ledger::CollabSeed};

use super::Forum;
use crate::{
    arguments::{InvitesSent, NewCollab},
    request::{Caller, Denial, Request, RequestKind},
    step::Step,
    world::World,
};

/// Opens the forum, with the caller as its originator.
#[derive(Clone)]
pub struct Create(pub NewCollab);

impl Request for Create {
    type Target = Forum;
    type Caller = Caller;
    type Reply = InvitesSent;
    const KIND: RequestKind = RequestKind::Open;
    const STORED_UNDER: &[&str] = &["invited"];

    fn open(&self, _: CollabId, world: &World, _: &Caller) -> Option<Forum> {
        let NewCollab { nonce, name, topic, .. } = &self.0;
        let seed = CollabSeed { origin: world.me, nonce: *nonce };
        Some(Forum::new(seed, name.clone(), topic.clone()))
    }

    fn run(
        self,
        forum: &mut Forum,
        step: &mut Step,
        caller: &Caller,
    ) -> Result<InvitesSent, Denial> {
        forum.change(step, |forum, step| forum.open(step, caller, &self.0))
    }
}
