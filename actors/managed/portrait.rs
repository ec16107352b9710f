//! A managed collab as the viewer shows it.

use super::Managed;
use crate::{
    protocol::ledger::{Change, Role},
    sight::{Portrait, Reign, Seat},
};

impl Managed {
    pub(super) fn sit_for(&self, it: &mut Portrait) {
        let Some(ledger) = &self.state.ledger else {
            it.topic = Some(self.state.topic.clone());
            return;
        };
        (it.topic, it.lasting, it.events) =
            (Some(ledger.topic.clone()), ledger.lasting, ledger.events.clone());
        it.board = self.board.iter().cloned().collect();
        let mut members: Vec<_> = ledger.members.iter().collect();
        members.sort_by_key(|member| member.join_seq);
        for member in members {
            let role =
                if ledger.is_manager(&member.who.seat) { Role::Manager } else { Role::Member };
            it.seats.push(Seat {
                dormant: member.dormant,
                ..Seat::new(&member.who, role, member.state)
            });
        }
        let created = ledger.events.iter().find(|event| event.event == Change::Created);
        let first = Reign {
            number: 1,
            manager: created.map(|event| event.name.clone()),
            via: None,
            since: created.map(|event| event.ts),
        };
        let later = ledger.terms.iter().filter_map(|term| term.read()).map(|term| {
            let event = ledger.events.iter().find(|event| {
                (event.event, event.version) == (Change::ManagerChanged, term.version)
            });
            let name = event
                .map(|event| &event.name)
                .or(ledger.member(&term.manager).map(|member| &member.who.name));
            Reign {
                number: term.number,
                manager: name.cloned(),
                via: Some(term.via),
                since: event.map(|event| event.ts),
            }
        });
        it.terms = [first].into_iter().chain(later).collect();
    }
}
