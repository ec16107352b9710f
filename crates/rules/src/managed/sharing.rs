//! Shares memory in a managed collab. Entries go through the host, the one station that is linked
//! with all. Any member's station can fill a gap, so a handover loses none.

use std::collections::BTreeSet;

use waystation_protocol::{
    error::Failure,
    ids::{SessionId, StationId},
    log::{AgedEntry, Gossip, SignedEntry},
    peer::Refusal,
    time::millis,
};

use super::Managed;
use crate::{arguments::RecordsToShare, step::Step};

impl Managed {
    /// The members' stations that this one keeps a link with, while it has a member itself.
    fn log_partners(&self, me: StationId) -> BTreeSet<StationId> {
        let seated = self.seated_stations();
        if seated.contains(&me) { &seated & &self.partners(me) } else { BTreeSet::new() }
    }

    /// Whether both this station and `station` have a member.
    fn is_member_station(&self, me: StationId, station: StationId) -> bool {
        self.seated_stations().is_superset(&[me, station].into())
    }

    pub(super) fn share(
        &mut self,
        step: &mut Step,
        session: &SessionId,
        share: &RecordsToShare,
    ) -> Result<(), Failure> {
        self.as_member(session)?;
        let to = self.log_partners(step.world.me);
        self.log.share(step, share, &to);
        Ok(())
    }

    pub(super) fn on_entry(
        &mut self,
        step: &mut Step,
        from: StationId,
        entry: SignedEntry,
    ) -> Result<(), Refusal> {
        let me = step.world.me;
        if !self.is_member_station(me, from) {
            return Err(Refusal::NotEntitled);
        }
        let to = if self.is_host(step.world) { self.log_partners(me) } else { BTreeSet::new() };
        self.log.take_vouched(step, from, &AgedEntry { entry, age_ms: millis(step.age) }, &to)
    }

    pub(super) fn on_gossip(
        &mut self,
        step: &mut Step,
        from: StationId,
        gossip: Gossip,
    ) -> Result<(), Refusal> {
        match gossip {
            _ if self.is_member_station(step.world.me, from) => {
                self.log.on_vouched_gossip(step, from, gossip)
            }
            // Heads may overtake the ledger that seats either station, so they are ignored and not
            // refused.
            Gossip::Heads { .. } => {}
            _ => return Err(Refusal::NotEntitled),
        }
        Ok(())
    }

    pub(super) fn follow_log(&mut self, step: &mut Step) {
        let partners = self.log_partners(step.world.me);
        self.log.follow_links(step, &partners);
    }
}
