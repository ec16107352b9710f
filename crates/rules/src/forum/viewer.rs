//! A forum as the viewer shows it.

use waystation_protocol::ledger::SeatState;

use super::Forum;
use crate::view::{CollabView, SeatView};

impl Forum {
    pub(super) fn describe_in(&self, view: &mut CollabView) {
        let state = &self.state;
        let members = self.members();
        view.topic = Some(state.topic.clone());
        view.lasting = state.lasting;
        view.places =
            state.roster.all().map(|(id, membership)| (*id, membership.who.seat.clone())).collect();

        let mut memberships: Vec<_> =
            state.roster.all().map(|(_, membership)| membership).collect();
        memberships.sort_by_key(|membership| membership.depth);
        for membership in memberships {
            let is_member = members.iter().any(|member| member.who.seat == membership.who.seat);
            let seat = SeatView::new(
                &membership.who,
                self.role(&membership.who.seat),
                if is_member { SeatState::Member } else { SeatState::Left },
            );
            view.seats.retain(|earlier| earlier.who.seat != membership.who.seat);
            view.seats.push(SeatView { dormant: membership.dormant, ..seat });
        }
    }
}
