//! A managed collab as tools show it.

use std::collections::BTreeSet;

use serde::Serialize;
use waystation_protocol::{
    budget::Budget,
    error::{Code, Failure},
    ids::{SeatId, SessionId, StationId},
    is_false,
    ledger::{BoardEntry, CollabState, FreezeReason, Ledger, LedgerEvent, Member, SeatState},
    mail::Author,
    mode::ModeName,
    notice::{Event, ReadyCall},
    session::{Presence, Role},
    text::{Name, Topic},
    time::Timestamp,
};

use super::{Managed, handover::Vacancy, state::Horizon};
use crate::{
    arguments::LedgerPage,
    summary::{Governance, Summary},
    world::World,
};

/// It has all entries of the board that its reader may see, until it is cut to a page.
#[derive(Clone, Debug, Serialize)]
pub struct LedgerView {
    mode: ModeName,
    archived: bool,
    ledger: Shown,
    /// The board has older entries.
    more: bool,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Shown {
    version: u32,
    name: Name,
    topic: Topic,
    status: CollabState,
    #[serde(skip_serializing_if = "Option::is_none")]
    freeze_reason: Option<FreezeReason>,
    #[serde(skip_serializing_if = "is_false")]
    lasting: bool,
    manager_term: u32,
    manager: Option<SeatId>,
    members: Vec<ShownMember>,
    manager_window: Option<Window>,
    board: Vec<BoardEntry>,
    events: Vec<LedgerEvent>,
}

#[derive(Clone, Debug, Serialize)]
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

/// Until it closes, any member may take the role from a manager who has inherited it.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Window {
    expires_at: Timestamp,
}

impl LedgerView {
    /// Keeps the newest entries of the board that `page` asks for, as far as they fit in a result.
    ///
    /// A search may read megabytes of text, so the collab's actor leaves this to its caller.
    pub fn cut_to(&mut self, page: &LedgerPage) {
        let board = std::mem::take(&mut self.ledger.board);
        let mut budget = Budget::beside(&self.ledger);
        let found = board.into_iter().rev().filter(|entry| page.search.finds(entry.text.as_str()));
        for entry in found {
            if self.ledger.board.len() == page.limit || !budget.admits(&entry) {
                self.more = true;
                break;
            }
            self.ledger.board.push(entry);
        }
        self.ledger.board.reverse();
    }
}

pub(super) fn role(ledger: &Ledger, seat: &SeatId) -> Role {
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
            version: Some(ledger.version),
        })
    }

    pub(crate) fn view(
        &self,
        world: &World,
        session: &SessionId,
        page: &LedgerPage,
    ) -> Result<LedgerView, Failure> {
        let seat = self.state.seats.get(session).filter(|seat| seat.was_seated());
        let (Some(seat), Some(ledger)) = (seat, &self.state.ledger) else {
            return Err(
                Code::NotMember.because("Only a seat, present or past, can read the ledger.")
            );
        };

        // Further pages and searches leave out the members and events, which makes room for the
        // longest entry of the board.
        let mut members = Vec::new();
        let mut events = Vec::new();
        if page.before.is_none() && page.search.is_empty() {
            members.extend(&ledger.members);
            events.clone_from(&ledger.events);
        }

        // A seat that has left sees nothing that came after its horizon, except about itself.
        let horizon = seat.horizon.as_ref();
        if let Some(left) = horizon {
            members.retain(|member: &&Member| {
                member.join_seq <= left.join_seq || member.who.seat == world.seat(session)
            });
            events.retain(|event| {
                let was_seen = match left.version {
                    Some(version) => event.version <= version,
                    None => event.ts <= left.event_at,
                };
                was_seen || event.session_code == session.code()
            });
        }
        members.sort_by_key(|member| member.join_seq);

        let board = self.board.iter().filter(|entry| {
            page.before.is_none_or(|seq| entry.seq < seq)
                && horizon.is_none_or(|left| entry.seq <= left.board_seq)
        });
        let window =
            if self.is_window_open(world) { self.state.replica.window_until } else { None };
        let mut shown = Shown {
            version: ledger.version,
            name: ledger.name.clone(),
            topic: horizon.map_or(&ledger.topic, |left| &left.topic).clone(),
            status: self.status(),
            freeze_reason: self.freeze_reason(),
            lasting: ledger.lasting,
            manager_window: window.map(|expires_at| Window { expires_at }),
            manager_term: ledger.manager_term,
            manager: ledger.manager.clone(),
            members: members.into_iter().map(|member| self.show(world, ledger, member)).collect(),
            board: board.cloned().collect(),
            events,
        };
        if horizon.is_some() {
            for member in &mut shown.members {
                member.presence = None;
            }
        }

        let archived = self.has_ended();
        Ok(LedgerView { mode: ModeName::Managed, archived, ledger: shown, more: false })
    }

    fn show(&self, world: &World, ledger: &Ledger, member: &Member) -> ShownMember {
        let Member { who, mut state, join_seq, .. } = member.clone();
        let station = who.seat.station;
        // A manager who has left stays in the ledger until there is a successor.
        if station == world.me
            && state == SeatState::Member
            && !self.state.seats.holds(&who.seat.session)
        {
            state = SeatState::Left;
        }
        let presence = if state == SeatState::Left || self.has_ended() {
            None
        } else if member.dormant {
            Some(Presence::Dormant)
        } else if self.is_host(world)
            || station == world.me
            || self.partners(world.me).contains(&station)
        {
            Some(world.presence(&who.seat))
        } else if world.reaches(self.state.host) {
            self.volatile.presence.get(&who.seat).copied()
        } else {
            None
        };
        ShownMember { role: role(ledger, &who.seat), who, state, join_seq, presence }
    }

    fn status(&self) -> CollabState {
        if self.state.replica.is_terminated {
            CollabState::Terminated
        } else if self.freeze_reason().is_some() {
            CollabState::Frozen
        } else {
            self.state.ledger.as_ref().map_or(CollabState::Proposed, |ledger| ledger.status)
        }
    }

    /// The stations to keep a link with. The host links with every guest, and a guest with the
    /// host. While the manager is offline, all link with each other, so that they can vote on a
    /// takeover.
    pub(super) fn partners(&self, me: StationId) -> BTreeSet<StationId> {
        let state = &self.state;
        let mut partners = BTreeSet::new();
        if self.has_ended() {
            return partners;
        }

        let needs_all =
            state.host == me || self.freeze_reason() == Some(FreezeReason::ManagerOffline);
        if needs_all && let Some(ledger) = &state.ledger {
            partners.extend(ledger.present().map(|member| member.who.seat.station));
        }
        if state.seats.holds_any() {
            partners.insert(state.host);
        }
        partners.extend(self.volatile.contests.values().filter_map(|contest| contest.deposed));
        partners
    }

    pub(super) fn summarise(&self, me: StationId) -> Summary {
        let state = &self.state;
        let ledger = self.state.ledger.as_ref();
        let manager = match ledger.and_then(|ledger| ledger.manager.as_ref()) {
            Some(manager) if manager.station == me => Some(&manager.session),
            _ => None,
        };
        let has_left = self.vacancy(me) == Some(Vacancy::Left);
        let members = ledger.iter().flat_map(|ledger| &ledger.members);
        let governance = Governance {
            home: state.host,
            term: ledger.map_or(0, |ledger| ledger.manager_term),
            freeze: self.freeze_reason(),
            joins: state.requests.iter().map(|request| request.who.clone()).collect(),
            roster: members.map(|member| (member.who.seat.clone(), member.state)).collect(),
            aspirants: state.replica.aspirants.clone(),
            is_handing_over: has_left || self.volatile.asked_heir.is_some(),
        };

        let mut summary = Summary {
            member_count: ledger
                .map_or(0, |ledger| ledger.seated().count())
                .saturating_sub(has_left.into()),
            seats: state.seats.summarise(|session| {
                if manager == Some(session) { Role::Manager } else { Role::Member }
            }),
            sent: state.invitations.pending(),
            todo: self.todo(manager),
            partners: self.partners(me),
            member_stations: if state.seats.has_member() {
                self.seated_stations()
            } else {
                BTreeSet::new()
            },
            governance: Some(governance),
            ..Summary::bare(state.id, state.name.clone(), ModeName::Managed, self.status())
        };
        state.offers.summarise(&mut summary);
        summary
    }

    fn todo(&self, manager: Option<&SessionId>) -> Vec<(SessionId, Event, ReadyCall)> {
        let state = &self.state;
        let mut todo = Vec::new();
        if let Some(manager) = manager {
            for request in &state.requests {
                todo.push((manager.clone(), Event::JoinRequest, self.approval(request)));
            }
        }
        if let Some(offer) = &state.replica.offered {
            let call = ReadyCall::AcceptHandover { collab_id: state.id, offer_id: offer.id };
            todo.push((offer.to.session.clone(), Event::HandoverOffer, call));
        }
        if let Some(reason) = self.freeze_reason() {
            let (.., call) = self.explain(reason);
            for session in state.seats.members() {
                todo.push((session, Event::Frozen, call.clone()));
            }
        }
        todo
    }
}
