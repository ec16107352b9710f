//! Tells the sessions here that a key is used in two places: another station's, or this one's.

use std::{collections::BTreeSet, net::SocketAddr, sync::Arc, time::Duration};

use uuid::Uuid;

use super::{Peers, Timer};
use crate::{
    collab,
    directory::Ties,
    protocol::{
        delivery::Urgency,
        ids::{CollabId, SessionId, StationId},
        notice::{Event, Notice},
        peer::KeyConflict,
        session::Duty,
    },
    runtime::{Cx, Due},
    store::{Durability, inbox},
};

/// A warning is not repeated within this time. This station's own stays in its status for as long
/// after the last report of it.
const WARNING_LIFE: Duration = Duration::from_secs(5 * 60);
/// Stands for the collab in a notice that is about the station itself.
const NO_COLLAB: CollabId = CollabId(Uuid::nil());
const REMEDY: &str =
    "If both are to stay in use, a person should run `waystation identity reset` on the copy.";

/// What has been found out about another station's key.
pub enum Finding {
    /// Two cores have it now.
    Together { original: SocketAddr, copy: SocketAddr },
    /// Two copies of its data root take turns.
    InTurn,
    /// It is used from a new copy, as it is after a restore.
    Moved,
}

/// How this station has learned that another has its key.
pub enum Evidence {
    /// A station that it works with says so.
    Reported(StationId, KeyConflict),
    /// The other has answered a probe from this address.
    Answered(SocketAddr),
}

/// Who has been told of a conflict over this station's own key.
#[derive(Default)]
pub(super) struct OwnWarning {
    told: BTreeSet<SessionId>,
    is_cut_off: bool,
}

impl Peers {
    /// Tells each session that has a collab with `station`.
    pub(super) async fn warn_of(&self, cx: &mut Cx<Self>, station: StationId, finding: Finding) {
        let Some(known) = self.hub.directory.stations.get(&station) else { return };
        let who = format!("Station {} ({})", known.name.quoted(), station.fingerprint());
        let notice = match finding {
            Finding::Together { original, copy } => Event::StationCopied.saying(format!(
                "{who} runs in two places, so its data root has been copied. Mail goes to the one \
                 at {original}, which was known first. The one at {copy} gets none now, but earlier \
                 mail may have reached it. Tell your user. {REMEDY}"
            )),
            Finding::InTurn => Event::StationCopied.saying(format!(
                "{who} runs from two copies of its data root in turn, now at {}. Mail goes to \
                 whichever is running, and the other never sees it. Tell your user. {REMEDY}",
                known.address.ip()
            )),
            Finding::Moved => Event::StationMoved.saying(format!(
                "{who} now runs from another copy of its data root, at {}, and its mail goes there. \
                 That is right if it has been moved or restored from a backup. If the earlier one \
                 is still in use, tell your user. {REMEDY}",
                known.address.ip()
            )),
        };
        // A link can come while the core is starting, before the collabs have said who is welcome.
        let listing = self.hub.collabs.insist(self.hub.time(), collab::Msg::List);
        let Ok(summaries) = listing.await else { return };
        let pause = Timer::Warned(station, notice.event);
        // Anyone can make up a key, and so a stranger could fill the log.
        if cx.is_armed(&pause) || self.hub.directory.is_uninvited(station) {
            return;
        }
        tracing::warn!("{}", notice.text);
        let urgency =
            if notice.event == Event::StationMoved { Urgency::Ride } else { Urgency::Wake };
        let mut told = BTreeSet::new();
        let mut receivers = Vec::new();
        for summary in summaries {
            let mut ties = Ties::default();
            summary.add_ties(self.hub.id, &mut ties);
            if ties.involve(station) {
                let fresh = ties.sessions.into_iter().filter(|it| told.insert(it.clone()));
                receivers.extend(fresh.map(|session| (summary.id, session)));
            }
        }
        if self.notify(receivers, notice, urgency).await {
            cx.arm(pause, Due::In(WARNING_LIFE));
        }
    }

    pub(super) async fn warn_of_own_key(&mut self, cx: &mut Cx<Self>, evidence: Evidence) {
        let is_cut_off = matches!(&evidence, Evidence::Reported(_, report) if !report.gets_mail);
        let cause = match evidence {
            // Nobody whom this station has not invited may talk its user into a reset.
            Evidence::Reported(witness, _) if self.hub.directory.is_uninvited(witness) => return,
            Evidence::Reported(witness, KeyConflict { other, .. }) => {
                let place = other.map(|other| format!(", at {other}")).unwrap_or_default();
                format!("Station {} has met another with this key{place}.", witness.fingerprint())
            }
            Evidence::Answered(address) => format!("The station at {address} has the same key."),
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
            let is_worker = matches!(session.profile.duty, Some(Duty::Worker(_)));
            if !is_worker && !self.own_warning.told.contains(id) {
                untold.push((NO_COLLAB, id.clone()));
            }
        }
        let notice = Event::StationCopied.saying(format!("{text} Tell your user."));
        if !untold.is_empty() && self.notify(untold.clone(), notice, Urgency::Wake).await {
            self.own_warning.told.extend(untold.into_iter().map(|(_, session)| session));
        }
    }

    /// Says whether the notices are stored.
    async fn notify(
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
