//! The log of a managed collab or a dispatch group. It holds only shared memory, and no membership.
//!
//! An entry cannot be judged by its ancestors here, so a member vouches for what it passes on. The
//! signature still says which station wrote it.

use std::{collections::BTreeSet, time::Duration};

use waystation_protocol::{
    count::Count,
    ids::StationId,
    log::{Act, AgedEntry, Gossip, LogPage, SharedRecords},
    peer::{Payload, Refusal},
};

use super::{EntryProblem, Log};
use crate::{arguments::RecordsToShare, log_index::PAGE_ENTRIES, step::Step};

impl Log {
    /// Appends records of this station's as entries, and sends those to the stations `to`.
    pub fn share(
        &mut self,
        step: &mut Step,
        RecordsToShare { author, records }: &RecordsToShare,
        to: &BTreeSet<StationId>,
    ) {
        for (act, texts) in SharedRecords::pack(author, records) {
            let checked = self.write(step, None, act, texts);
            self.append(step, &checked, Duration::ZERO);
            send(step, &AgedEntry { entry: checked.signed, age_ms: 0 }, to);
        }
    }

    /// Takes an entry from a member's station, and if it is new sends it on to `to`.
    ///
    /// An entry whose ancestors are missing is fetched again with them. It is acknowledged all the
    /// same, because otherwise the collab's mail would wait behind it.
    pub fn take_vouched(
        &mut self,
        step: &mut Step,
        from: StationId,
        aged: &AgedEntry,
        to: &BTreeSet<StationId>,
    ) -> Result<(), Refusal> {
        match self.check(step, aged.entry.clone()) {
            Ok(checked)
                if matches!(checked.entry.act, Act::Memory(_) | Act::Records(_) | Act::Unknown) =>
            {
                self.append(step, &checked, Duration::from_millis(aged.age_ms));
                let have_it = [from, aged.entry.signer()];
                send(step, aged, to.iter().filter(|station| !have_it.contains(station)));
            }
            Ok(_) | Err(EntryProblem::Bad) => return Err(Refusal::NotEntitled),
            Err(EntryProblem::Known) => {}
            Err(EntryProblem::Orphan) => {
                step.count(Count::OrphanEntries);
                self.fetch_from(step, from, [aged.entry.id(self.collab)].into());
            }
        }
        Ok(())
    }

    /// Takes gossip from a member's station.
    pub fn on_vouched_gossip(&mut self, step: &mut Step, from: StationId, gossip: Gossip) {
        match gossip {
            Gossip::Heads { heads, reach } => self.on_heads(step, from, heads, &reach),
            Gossip::Want { serial, .. } => self.on_want(step, from, serial),
            Gossip::Page(LogPage { serial, entries, after }) => {
                for aged in entries.iter().take(PAGE_ENTRIES) {
                    if self.take_vouched(step, from, aged, &BTreeSet::new()).is_err() {
                        step.count(Count::RefusedFrames);
                    }
                }
                self.after_page(step, from, serial, after);
            }
        }
    }
}

fn send<'a>(step: &mut Step, aged: &AgedEntry, to: impl IntoIterator<Item = &'a StationId>) {
    let me = step.world.me;
    for station in to.into_iter().filter(|station| **station != me) {
        step.post(*station, Payload::Entry { entry: aged.entry.clone(), tracked: None });
    }
}
