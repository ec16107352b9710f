//! Shares memory in a group. Entries go through the leader, which is linked with all the replicas.

use waystation_protocol::{
    ids::StationId,
    log::{AgedEntry, Gossip, SignedEntry},
    peer::Refusal,
    time::millis,
};

use super::Group;
use crate::step::Step;

impl Group {
    pub(super) fn on_entry(
        &mut self,
        step: &mut Step,
        from: StationId,
        entry: SignedEntry,
    ) -> Result<(), Refusal> {
        let partners = self.partners(step.world.me);
        if !partners.contains(&from) {
            return Err(Refusal::NotEntitled);
        }
        self.log.take_vouched(step, from, &AgedEntry { entry, age_ms: millis(step.age) }, &partners)
    }

    pub(super) fn on_gossip(
        &mut self,
        step: &mut Step,
        from: StationId,
        gossip: Gossip,
    ) -> Result<(), Refusal> {
        match gossip {
            _ if self.partners(step.world.me).contains(&from)
                && self.accepts_from(step.world, from) =>
            {
                self.log.on_vouched_gossip(step, from, gossip);
            }
            // Heads may overtake the message that seats a worker there, so they are ignored and not
            // refused.
            Gossip::Heads { .. } => {}
            _ => return Err(Refusal::NotEntitled),
        }
        Ok(())
    }
}
