//! A forum as the viewer shows it.

use super::Forum;
use crate::{
    protocol::ledger::SeatState,
    sight::{Portrait, Seat},
};

impl Forum {
    pub(super) fn sit_for(&self, it: &mut Portrait) {
        let (state, members) = (&self.state, self.members());
        (it.topic, it.lasting) = (Some(state.topic.clone()), state.lasting);
        it.places = state.roster.all().map(|(id, place)| (*id, place.who.seat.clone())).collect();
        let mut places: Vec<_> = state.roster.all().map(|(_, place)| place).collect();
        places.sort_by_key(|place| place.depth);
        for place in places {
            let is_member = members.iter().any(|member| member.who.seat == place.who.seat);
            let seat = Seat::new(
                &place.who,
                self.role(&place.who.seat),
                if is_member { SeatState::Member } else { SeatState::Left },
            );
            it.seats.retain(|earlier| earlier.who.seat != place.who.seat);
            it.seats.push(Seat { dormant: place.dormant, ..seat });
        }
    }
}
