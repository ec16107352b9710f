//! A managed collab as tools show it.

use serde::{Deserialize, Serialize};

use super::{Managed, state::Horizon};
use crate::{
    collab::{ModeName, Outcome, Page, Pending, SeatSummary, Summary},
    directory::{LinkState, World},
    protocol::{
        error::{Code, Failure},
        ids::{SeatId, SessionId},
        ledger::{BoardEntry, CollabState, Ledger, LedgerEvent, Member, Role, SeatState},
        mail::Author,
        session::Presence,
        text::{Name, Topic},
    },
    tools::Budget,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LedgerView {
    mode: ModeName,
    archived: bool,
    ledger: Shown,
    /// The board has older entries.
    more: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Shown {
    version: u32,
    name: Name,
    topic: Topic,
    status: CollabState,
    manager_term: u32,
    manager: Option<SeatId>,
    members: Vec<ShownMember>,
    board: Vec<BoardEntry>,
    events: Vec<LedgerEvent>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ShownMember {
    #[serde(flatten)]
    who: Author,
    role: Role,
    state: SeatState,
    join_seq: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    presence: Option<Presence>,
}

fn role(ledger: &Ledger, seat: &SeatId) -> Role {
    if ledger.is_manager(seat) { Role::Manager } else { Role::Member }
}

impl Managed {
    pub(super) fn horizon(&self) -> Option<Horizon> {
        let ledger = self.state.ledger.as_ref()?;
        Some(Horizon {
            topic: ledger.topic.clone(),
            board_seq: self.board.back().map_or(0, |entry| entry.seq),
            join_seq: ledger.members.iter().map(|member| member.join_seq).max()?,
            event_at: ledger.events.last()?.ts,
        })
    }

    pub(super) fn view(
        &self,
        world: &World,
        session: &SessionId,
        page: &Page,
    ) -> Result<Outcome, Failure> {
        let seat = self.state.seats.get(session).filter(|seat| seat.was_seated());
        let (Some(seat), Some(ledger)) = (seat, &self.state.ledger) else {
            return Err(
                Code::NotMember.because("Only a seat, present or past, can read the ledger.")
            );
        };
        // Further pages are for the board, and leave it room for the longest entry.
        let whole = page.before.is_none();
        let horizon = seat.horizon.as_ref();
        let mut members: Vec<_> = ledger.members.iter().filter(|_| whole).collect();
        members.retain(|member| {
            horizon.is_none_or(|left| {
                member.join_seq <= left.join_seq || member.who.seat == world.seat(session)
            })
        });
        members.sort_by_key(|member| member.join_seq);
        let mut shown = Shown {
            version: ledger.version,
            name: ledger.name.clone(),
            topic: horizon.map_or(&ledger.topic, |left| &left.topic).clone(),
            status: ledger.status,
            manager_term: ledger.manager_term,
            manager: ledger.manager.clone(),
            members: members.into_iter().map(|member| self.show(world, ledger, member)).collect(),
            board: Vec::new(),
            events: ledger.events.iter().filter(|_| whole).cloned().collect(),
        };
        if let Some(left) = horizon {
            shown
                .events
                .retain(|event| event.ts <= left.event_at || event.session_code == session.code());
            shown.members.iter_mut().for_each(|member| member.presence = None);
        }
        let mut budget = Budget::beside(&shown);
        let entries = self.board.iter().rev().filter(|e| {
            page.before.is_none_or(|seq| e.seq < seq)
                && horizon.is_none_or(|left| e.seq <= left.board_seq)
        });
        shown
            .board
            .extend(entries.clone().take(page.limit).take_while(|e| budget.admits(e)).cloned());
        shown.board.reverse();
        let (archived, more) = (self.has_ended(), entries.count() > shown.board.len());
        Ok(Outcome::Ledger(Box::new(LedgerView {
            mode: ModeName::Managed,
            archived,
            ledger: shown,
            more,
        })))
    }

    fn show(&self, world: &World, ledger: &Ledger, member: &Member) -> ShownMember {
        let Member { who, state, join_seq, .. } = member.clone();
        let (station, home) = (who.seat.station, self.state.home);
        let presence = if state == SeatState::Left || self.has_ended() {
            None
        } else if self.is_host(world) || station == home || station == world.me {
            Some(world.presence(&who.seat))
        } else {
            self.presence.get(&who.seat).copied().filter(|_| world.link(home) == LinkState::Up)
        };
        ShownMember { role: role(ledger, &who.seat), who, state, join_seq, presence }
    }

    pub(super) fn summarise(&self) -> Summary {
        let (state, ledger) = (&self.state, self.state.ledger.as_ref());
        let seats = state.seats.iter().map(|(session, seat)| {
            let manages = seat.invite.is_none() && seat.state == SeatState::Member;
            let role = if manages { Role::Manager } else { Role::Member };
            (session.clone(), SeatSummary { state: seat.state, role, muted: seat.muted })
        });
        let pending = |invite_id, expires_at, to_instance_id, to_session_code| Pending {
            invite_id,
            expires_at,
            to_instance_id,
            to_session_code,
        };
        let received = state.offers.iter().flat_map(|offer| {
            offer.open.iter().map(|id| (id.clone(), pending(offer.id, offer.expires, None, None)))
        });
        let sent =
            state.invitations.iter().map(|i| pending(i.id, i.expires, Some(i.station), i.session));
        let members = ledger.iter().flat_map(|ledger| &ledger.members);
        let guests = members.filter(|m| m.state != SeatState::Left).map(|m| m.who.seat.station);
        let home = state.seats.keys().any(|session| state.holds(session)).then_some(state.home);
        Summary {
            id: self.id(),
            name: state.name.clone(),
            mode: ModeName::Managed,
            state: ledger.map_or(CollabState::Proposed, |ledger| ledger.status),
            home: state.home,
            member_count: ledger.map_or(0, |ledger| ledger.seated().count()),
            seats: seats.collect(),
            received: received.collect(),
            sent: sent.collect(),
            partners: guests
                .filter(|station| state.guests.contains_key(station))
                .chain(home)
                .collect(),
            group: None,
        }
    }
}
