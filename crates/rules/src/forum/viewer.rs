//! A forum as the viewer shows view.

use waystation_protocol::ledger::SeatState;

use super::Forum;
use crate::view::{CollabView, SeatView};

impl Forum {
    pub(super) fn describe_in(&self, view: &mut CollabView) {
        let state = &self.state;
        let members = self.members();
        view.topic = Some(state.topic.clone());
        view.lasting = state.lasting;
        view.places = state.roster.all().map(|(id, place)| (*id, place.who.seat.clone())).collect();
        let mut places: Vec<_> = state.roster.all().map(|(_, place)| place).collect();
        places.sort_by_key(|place| place.depth);
        for place in places {
            let is_member = members.iter().any(|member| member.who.seat == place.who.seat);
            let seat = SeatView::new(
                &place.who,
                self.role(&place.who.seat),
                if is_member { SeatState::Member } else { SeatState::Left },
            );
            view.seats.retain(|earlier| earlier.who.seat != place.who.seat);
            view.seats.push(SeatView { dormant: place.dormant, ..seat });
        }
    }
}
