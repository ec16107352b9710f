//! Passes notices of erasure on to every station that this one trusts or shares a collab with.
//!
//! A notice never expires. A station is dialled for it until `messageTtlMs` is over, and after that
//! it gets the notice with its next link.

use tokio::sync::OwnedSemaphorePermit;
use waystation_protocol::{
    count::Count,
    peer::Frame,
    sharing::{Erasure, ErasureNumber, Erasures},
    time::Timestamp,
};
use waystation_rules::timing::Due;
use waystation_sqlite::Durability;
use waystation_store::erasures;

use super::{
    actor::{Peer, Timer},
    sending::RETRY_PAUSE,
};
use crate::{messages::PeersMsg, runtime::Cx};

/// The notices that the station has yet to acknowledge.
pub(super) struct Owed {
    next: Erasures,
    dial_until: Timestamp,
    /// The station's release cannot read such notices. The next link may be with a newer release.
    pub is_unsupported: bool,
}

impl Peer {
    pub(super) async fn load_erasures(&mut self, cx: &mut Cx<Self>) {
        let station = self.station;
        let Ok(owed) = self.hub.read(move |tx| erasures::owed_to(tx, station)).await else {
            return cx.keep_armed(Timer::Retry, Due::In(RETRY_PAUSE));
        };
        let ttl = self.hub.config().message_ttl;
        self.erasures = owed.map(|(next, newest)| Owed {
            next,
            dial_until: newest + ttl,
            is_unsupported: false,
        });
        self.send_erasures();
    }

    fn owed_erasures(&self) -> Option<&Owed> {
        let owed = self.erasures.as_ref()?;
        if owed.is_unsupported || self.is_uninvited() {
            return None;
        }
        Some(owed)
    }

    pub(super) fn dials_for_erasures(&self) -> bool {
        self.owed_erasures().is_some_and(|owed| self.hub.time().now() < owed.dial_until)
    }

    /// Sends the next batch of notices. Each heartbeat repeats it until it is acknowledged.
    pub(super) fn send_erasures(&mut self) {
        if let Some(owed) = self.owed_erasures() {
            self.lines.send(&self.hub, &Frame::Erasures(owed.next.clone()));
        }
    }

    pub(super) async fn erasures_acked(&mut self, cx: &mut Cx<Self>, through: ErasureNumber) {
        // A station cannot acknowledge more than it was sent.
        if self.erasures.as_ref().is_some_and(|owed| owed.next.through == through) {
            let station = self.station;
            // If this is lost, the notices are sent again.
            self.hub.update_later(move |tx| erasures::acknowledge(tx, station, through));
            self.load_erasures(cx).await;
        }
    }

    pub(super) fn take_erasures(
        &self,
        cx: &mut Cx<Self>,
        Erasures { notices, through }: Erasures,
        permit: OwnedSemaphorePermit,
    ) {
        // Anyone can make up a key, so storing strangers' notices would let them fill the disk.
        if self.is_uninvited() || notices.len() > Erasures::MAX_NOTICES {
            return self.hub.counters.add(Count::RefusedFrames);
        }

        let open = |notice| Some((Erasure::open(&notice)?, notice));
        let genuine: Vec<_> = notices.into_iter().filter_map(open).collect();
        let hub = self.hub.clone();
        let station = self.station;
        cx.spawn(async move {
            let stored = hub.update(Durability::Synced, move |tx| {
                for (erasure, notice) in &genuine {
                    erasures::accept(tx, notice, erasure)?;
                }
                Ok(())
            });
            // The acknowledgement follows the commit, because the sender then never repeats them.
            if stored.await.is_ok() {
                hub.peers.tell(PeersMsg::Send(station, Frame::Erased(through)));
            }
            drop(permit);
        });
    }
}
