//! A collab as a person sees it, in the viewer and in an export.

use std::collections::BTreeMap;

use waystation_protocol::{ids::StationId, notice::Event};

use super::Collab;
use crate::view::{Attention, CollabView, PlanView};

impl Collab {
    pub fn view(&self, me: StationId) -> CollabView {
        let summary = self.mode().summary(me);
        let mut needs = Vec::new();
        if let Some(reason) = summary.freeze() {
            needs.push(Attention::Frozen(reason));
        }
        for (session, _) in &summary.received {
            needs.push(Attention::Invitation {
                to: session.clone(),
                from: summary.inviters.clone(),
            });
        }
        if let Some(governance) = &summary.governance {
            needs.extend(governance.joins.iter().cloned().map(Attention::JoinRequest));
        }
        for (session, event, _) in &summary.todo {
            match event {
                Event::HandoverOffer => needs.push(Attention::Handover(session.clone())),
                Event::SenderHeld => needs.push(Attention::HeldSender(session.clone())),
                _ => {}
            }
        }

        let mut view = CollabView {
            id: summary.id,
            name: summary.name.clone(),
            topic: None,
            mode: summary.mode,
            state: summary.state,
            lasting: false,
            archived_at: None,
            seats: Vec::new(),
            terms: Vec::new(),
            events: Vec::new(),
            board: Vec::new(),
            tasks: Vec::new(),
            plan: PlanView::default(),
            needs,
            places: BTreeMap::new(),
        };
        self.mode().fill_view(&mut view);

        // This station knows its own seats better than a ledger or a log does.
        for seat in view.seats.iter_mut().filter(|seat| seat.who.seat.station == me) {
            if let Some(own) = summary.seats.get(&seat.who.seat.session) {
                seat.muted = own.muted;
                seat.state = own.state;
            }
        }
        if summary.state.has_ended() {
            view.needs.clear();
        }
        view
    }
}
