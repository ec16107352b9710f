//! Tells the sessions here that a key is used in two places: another station's, or this one's.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use waystation_protocol::{
    delivery::Urgency,
    ids::{CollabId, SessionId, StationId},
    notice::{Event, Notice},
    peer::KeyConflict,
};
use waystation_rules::{summary::PeerInterests, timing::Due};
use waystation_sqlite::Durability;
use waystation_store::inbox;

use super::{Peers, Timer};
use crate::{
    messages::{CollabsMsg, KeyFinding, OwnKeyEvidence},
    runtime::Cx,
};

/// A warning is not repeated within this time. This station's own stays in its status for as long
/// after the last report of it.
const WARNING_LIFE: Duration = Duration::from_secs(5 * 60);
const REMEDY: &str =
    "If both are to stay in use, a person should run `waystation identity reset` on the copy.";

/// Who has been told of a conflict over this station's own key.
#[derive(Default)]
pub(super) struct OwnWarning {
    told: BTreeSet<SessionId>,
    is_cut_off: bool,
}

impl Peers {
    /// Tells each session that has a collab with `station`.
    pub(super) async fn warn_of(&self, cx: &mut Cx<Self>, station: StationId, finding: KeyFinding) {
        let Some(known) = self.hub.directory.stations.get(&station) else { return };
        let who = format!("Station {} ({})", known.name.quoted(), station.fingerprint());
        let notice = match finding {
            KeyFinding::Together { original, copy } => Event::StationCopied.saying(format!(
                "{who} runs in two places, so its data root has been copied. Mail goes to the one \
                 at {original}, which was known first. The one at {copy} gets none now, but earlier \
                 mail may have reached it. Tell your user. {REMEDY}"
            )),
            KeyFinding::InTurn => Event::StationCopied.saying(format!(
                "{who} runs from two copies of its data root in turn, now at {}. Mail goes to \
                 whichever is running, and the other never sees it. Tell your user. {REMEDY}",
                known.address.ip()
            )),
            KeyFinding::Moved => Event::StationMoved.saying(format!(
                "{who} now runs from another copy of its data root, at {}, and its mail goes there. \
                 That is right if it has been moved or restored from a backup. If the earlier one \
                 is still in use, tell your user. {REMEDY}",
                known.address.ip()
            )),
        };

        // A link can come while the core is starting, before the collabs have said who is welcome.
        let Some(receivers) = self.sessions_working_with(station).await else { return };
        let pause = Timer::Warned(station, notice.event);
        // Anyone can make up a key, and so a stranger could fill the log.
        if cx.is_armed(&pause) || self.hub.directory.is_uninvited(station) {
            return;
        }

        tracing::warn!("{}", notice.text);
        let urgency =
            if notice.event == Event::StationMoved { Urgency::Ride } else { Urgency::Wake };

        if self.notify(receivers, notice, urgency).await {
            cx.arm(pause, Due::In(WARNING_LIFE));
        }
    }

    /// Lists each session that has a collab with `station`, with one such collab. Returns None if the
    /// collabs do not answer.
    pub(super) async fn sessions_working_with(
        &self,
        station: StationId,
    ) -> Option<Vec<(CollabId, SessionId)>> {
        let summaries =
            self.hub.collabs.ask_with_retry(self.hub.time(), CollabsMsg::List).await.ok()?;
        let mut sessions = BTreeMap::new();
        for summary in summaries {
            let mut interests = PeerInterests::default();
            summary.add_interests(self.hub.id, &mut interests);
            if let Some(conversation) = &summary.conversation
                && !summary.state.has_ended()
            {
                for party in &conversation.parties {
                    if party.seat.station == self.hub.id {
                        interests.sessions.insert(party.seat.session.clone());
                    } else {
                        interests.welcome.insert(party.seat.station);
                    }
                }
            }
            if interests.involve(station) {
                for session in interests.sessions {
                    sessions.entry(session).or_insert(summary.id);
                }
            }
        }
        Some(sessions.into_iter().map(|(session, collab)| (collab, session)).collect())
    }

    pub(super) async fn warn_of_own_key(&mut self, cx: &mut Cx<Self>, evidence: OwnKeyEvidence) {
        let is_cut_off =
            matches!(&evidence, OwnKeyEvidence::Reported(_, report) if !report.gets_mail);
        let cause = match evidence {
            // A stranger's report is ignored, or anyone could talk the user into a reset.
            OwnKeyEvidence::Reported(witness, _) if self.hub.directory.is_uninvited(witness) => {
                return;
            }
            OwnKeyEvidence::Reported(witness, KeyConflict { other, .. }) => {
                let place = other.map(|other| format!(", at {other}")).unwrap_or_default();
                format!("Station {} has met another with this key{place}.", witness.fingerprint())
            }
            OwnKeyEvidence::Answered(address) => {
                format!("The station at {address} has the same key.")
            }
        };

        let effect = if is_cut_off {
            "It exchanges no mail with this one. If this is the one to keep, as after a move, switch \
             the other off or reset it, and then run `waystation core stop` here."
        } else {
            "Mail for one may reach the other."
        };

        cx.arm(Timer::OwnWarning, Due::In(WARNING_LIFE));
        let is_first = self.hub.directory.identity_warning.load().is_none();
        if is_first || (is_cut_off && !self.own_warning.is_cut_off) {
            let text = format!(
                "This station's identity is in use in two places, so its data root has been copied. \
                 {cause} {effect} {REMEDY}"
            );
            tracing::warn!("{text}");
            self.hub.directory.identity_warning.store(Some(Arc::new(text)));
            self.own_warning = OwnWarning { told: BTreeSet::new(), is_cut_off };
        }
        self.spread_own_warning().await;
    }

    /// Tells the sessions that have not been told yet. Nobody watches a worker, so workers are left out.
    pub(super) async fn spread_own_warning(&mut self) {
        let Some(text) = self.hub.directory.identity_warning.load_full() else { return };
        let mut untold = Vec::new();
        for (id, session) in self.hub.directory.sessions.all().iter() {
            let is_worker = session.profile.is_started_worker();
            if !is_worker && !self.own_warning.told.contains(id) {
                untold.push((CollabId::NONE, id.clone()));
            }
        }
        let notice = Event::StationCopied.saying(format!("{text} Tell your user."));
        if untold.is_empty() {
            return;
        }
        let is_stored = self.notify(untold.clone(), notice, Urgency::Wake).await;
        if is_stored {
            self.own_warning.told.extend(untold.into_iter().map(|(_, session)| session));
        }
    }

    /// Puts a notice in each session's inbox, and returns whether that was committed.
    pub(super) async fn notify(
        &self,
        to: Vec<(CollabId, SessionId)>,
        notice: Notice,
        urgency: Urgency,
    ) -> bool {
        let stored = self.hub.update(Durability::Synced, move |tx| {
            for (collab, session) in &to {
                tx.within(*collab, || inbox::notify(tx, *collab, &notice, session, urgency))?;
            }
            Ok(())
        });
        stored.await.is_ok()
    }
}
