//! What happens when two stations' releases do not understand each other.
//!
//! What cannot be understood is neither sent nor acknowledged. So it stays in its sender's outbox, and
//! arrives once the older station has been upgraded.

use semver::Version;
use waystation_protocol::{
    OLDEST_PEER, VERSION,
    delivery::Urgency,
    ids::StationId,
    notice::Event,
    peer::{About, Frame},
    release,
    text::Name,
};

use super::{Peers, actor::Peer};
use crate::{messages::PeersMsg, runtime::Cx};

/// In a `Frame::Unsupported`, it says that the payload of a data frame was not understood.
pub(super) const UNREAD_PAYLOAD: &str = "payload";

impl Peer {
    /// Notes the release that the station says it runs.
    pub(super) fn learn_release(&mut self, cx: &Cx<Self>, about: &About) {
        // One that names no release is treated like this one.
        let theirs = about.version.as_str().parse().unwrap_or_else(|_| release());
        if self.release.as_ref() != Some(&theirs) {
            self.info.needs_upgrade = theirs < OLDEST_PEER;
            self.release = Some(theirs);
            self.schedule_pump(cx);
        }
    }

    /// Whether data frames may go to the station, and be taken from it.
    pub(super) fn is_compatible(&mut self) -> bool {
        match &self.release {
            None => false,
            Some(theirs) if *theirs < OLDEST_PEER => {
                self.report_mismatch();
                false
            }
            Some(_) => true,
        }
    }

    pub(super) fn is_newer(&self) -> bool {
        self.release.as_ref().is_some_and(|theirs| *theirs > release())
    }

    /// The station has sent a payload that this release cannot read.
    pub(super) fn on_unread_payload(&mut self) {
        self.lines.send(&self.hub, &Frame::Unsupported { kind: Name::fitted(UNREAD_PAYLOAD) });
        self.report_mismatch();
    }

    /// The outbox is empty, so no payload that the station cannot read holds up later mail.
    pub(super) fn clear_mismatch(&mut self) {
        self.info.needs_upgrade = self.release.as_ref().is_some_and(|theirs| *theirs < OLDEST_PEER);
    }

    pub(super) fn report_mismatch(&mut self) {
        if let Some(theirs) = &self.release
            && *theirs != release()
        {
            self.info.needs_upgrade = true;
            self.hub.peers.tell(PeersMsg::UpgradeNeeded(self.station, theirs.clone()));
        }
    }
}

impl Peers {
    /// Tells each session that has a collab with `station` which of the two to upgrade, once for
    /// each release that the station runs.
    pub(super) async fn ask_for_upgrade(&mut self, station: StationId, theirs: Version) {
        // Anyone can make up a key and a release, so a stranger's word wakes nobody.
        if self.hub.directory.is_uninvited(station) {
            return;
        }
        let Some(known) = self.hub.directory.stations.get(&station) else { return };
        let Some(mut receivers) = self.sessions_working_with(station).await else { return };
        receivers.retain(|(_, session)| {
            self.asked_to_upgrade.get(&(station, session.clone())) != Some(&theirs)
        });
        if receivers.is_empty() {
            return;
        }
        let older = if theirs < release() { "that station" } else { "this station" };
        // A release's own text may hold any words after its numbers.
        let numbers = Version::new(theirs.major, theirs.minor, theirs.patch);
        let text = format!(
            "Station {} ({}) runs waystation {numbers}, and this one runs {VERSION}. They do not understand \
             each other. Tell your user to upgrade {older}. Mail between them waits until then.",
            known.name.quoted(),
            station.fingerprint(),
        );
        tracing::warn!("{text}");
        if self.notify(receivers.clone(), Event::UpgradeNeeded.saying(text), Urgency::Wake).await {
            for (_, session) in receivers {
                self.asked_to_upgrade.insert((station, session), theirs.clone());
            }
        }
    }
}
