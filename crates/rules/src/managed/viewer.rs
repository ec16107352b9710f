//! A managed collab as the viewer shows it.

use waystation_protocol::ledger::LedgerChange;

use super::{Managed, view::role};
use crate::view::{CollabView, SeatView, TermView};

impl Managed {
    pub(super) fn describe_in(&self, view: &mut CollabView) {
        let Some(ledger) = &self.state.ledger else {
            view.topic = Some(self.state.topic.clone());
            return;
        };
        view.topic = Some(ledger.topic.clone());
        view.lasting = ledger.lasting;
        view.events = ledger.events.clone();
        view.board = self.board.iter().cloned().collect();

        let mut members: Vec<_> = ledger.members.iter().collect();
        members.sort_by_key(|member| member.join_seq);
        for member in members {
            view.seats.push(SeatView {
                dormant: member.dormant,
                ..SeatView::new(&member.who, role(ledger, &member.who.seat), member.state)
            });
        }

        let created = ledger.events.iter().find(|event| event.event == LedgerChange::Created);
        let first = TermView {
            number: 1,
            manager: created.map(|event| event.name.clone()),
            via: None,
            since: created.map(|event| event.ts),
        };
        let later = ledger.terms.iter().filter_map(|term| term.read()).map(|term| {
            let event = ledger.events.iter().find(|event| {
                (event.event, event.version) == (LedgerChange::ManagerChanged, term.version)
            });
            let name = event
                .map(|event| &event.name)
                .or(ledger.member(&term.manager).map(|member| &member.who.name));
            TermView {
                number: term.number,
                manager: name.cloned(),
                via: Some(term.via),
                since: event.map(|event| event.ts),
            }
        });
        view.terms = [first].into_iter().chain(later).collect();
    }
}
