//! A collab as a person sees it, in the viewer and in an export.

use std::collections::BTreeMap;

use waystation_protocol::ids::StationId;

use super::Collab;
use crate::view::{CollabView, PlanView};

impl Collab {
    pub fn view(&self, me: StationId) -> CollabView {
        let summary = self.mode().summary(me);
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
            needs: Vec::new(),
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
