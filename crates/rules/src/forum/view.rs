//! A forum as tools show it.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use serde::Serialize;
use waystation_protocol::{
    error::{Code, Failure},
    files::ShownFile,
    ids::{EntryId, MsgId, SeatId, SessionId, StationId},
    is_false,
    ledger::{CollabState, SeatState},
    log::{Act, Entry, SignedEntry},
    mail::{Author, MessageType},
    mode::ModeName,
    session::{Presence, Role},
    text::{Body, Name, Topic},
    time::Timestamp,
};

use super::{Forum, roster::Membership, state::Horizon};
use crate::{summary::Summary, world::World};

/// How many past members are listed.
const MAX_DEPARTED: usize = 16;

/// A forum without its posts, which are read from the store.
#[derive(Clone, Debug, Serialize)]
pub struct ForumView {
    mode: ModeName,
    archived: bool,
    name: Name,
    topic: Topic,
    state: CollabState,
    #[serde(skip_serializing_if = "is_false")]
    lasting: bool,
    /// Left out of further pages and searches, which leaves room for the longest post.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<ShownMember>,
    total: u32,
    #[serde(skip)]
    pub horizon: Horizon,
    /// The seat that each seating entry made.
    #[serde(skip)]
    pub seats: BTreeMap<EntryId, SeatId>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ShownMember {
    #[serde(flatten)]
    who: Author,
    role: Role,
    state: SeatState,
    #[serde(skip_serializing_if = "Option::is_none")]
    presence: Option<Presence>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PostRow {
    entry_id: EntryId,
    /// Its position in the order, from 1. It rises when an earlier post arrives late.
    pub seq: u32,
    msg_id: MsgId,
    ts: Timestamp,
    from: Author,
    #[serde(rename = "type")]
    kind: MessageType,
    pub text: Body,
    #[serde(skip_serializing_if = "Option::is_none")]
    reply_to: Option<MsgId>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    files: Vec<ShownFile>,
}

impl ForumView {
    pub fn row(
        &self,
        entry_id: EntryId,
        seq: u32,
        signed: &SignedEntry,
        data_dir: &Path,
    ) -> Option<PostRow> {
        let Entry { seat: Some(seat), ts, act: Act::Post(post), .. } = signed.read()? else {
            return None;
        };
        let from = Author::new(self.seats.get(&seat)?.clone(), post.names);
        let message = post.message;
        let files = message.shown_files(data_dir, &from);
        Some(PostRow {
            entry_id,
            seq,
            msg_id: message.msg_id,
            ts,
            from,
            kind: message.kind,
            text: message.text,
            reply_to: message.reply_to,
            files,
        })
    }
}

impl Forum {
    pub(super) fn horizon(&self) -> Horizon {
        Horizon { arrival: self.log.last(), posts: self.log.posts() }
    }

    /// The seats that posts are addressed to: all that are seated, except on stations that have
    /// lapsed.
    pub(super) fn members(&self) -> Vec<&Membership> {
        let members = self.state.roster.members().into_values();
        members
            .filter(|membership| !self.state.lapsed.contains(&membership.who.seat.station))
            .collect()
    }

    pub(super) fn presence(&self, world: &World, membership: &Membership) -> Presence {
        let seat = &membership.who.seat;
        if membership.dormant {
            Presence::Dormant
        } else if world.is_unreachable(seat.station)
            && self.log.relays_to(seat.station).next().is_some()
        {
            // Another member has a link with it, and passes posts on.
            Presence::Online
        } else {
            world.presence(seat)
        }
    }

    pub(super) fn role(&self, seat: &SeatId) -> Role {
        if self.state.roster.originator() == Some(seat) { Role::Originator } else { Role::Member }
    }

    fn status(&self) -> CollabState {
        if self.has_ended() { CollabState::Completed } else { CollabState::Active }
    }

    pub(crate) fn view(&self, world: &World, session: &SessionId) -> Result<ForumView, Failure> {
        let state = &self.state;
        let seat = self.state.seats.get(session).filter(|seat| seat.was_seated());
        let seat = seat.ok_or_else(|| {
            Code::NotMember.because("Only a seat, present or past, can read the posts.")
        })?;

        let horizon = seat.horizon.unwrap_or(self.horizon());
        let members = self.members();
        let mut memberships: Vec<_> = state
            .roster
            .all()
            .filter(|(_, membership)| membership.arrival <= horizon.arrival)
            .collect();
        memberships.sort_by_key(|(id, membership)| std::cmp::Reverse((membership.depth, **id)));

        // Each session is listed once, with its latest membership.
        let shows_presence = seat.horizon.is_none() && !self.has_ended();
        let mut listed = BTreeSet::new();
        let mut departed = 0;
        let mut shown = Vec::new();
        for (_, membership) in memberships {
            if !listed.insert(&membership.who.seat) {
                continue;
            }
            let is_member = members.iter().any(|member| member.who.seat == membership.who.seat);
            if !is_member {
                departed += 1;
                if departed > MAX_DEPARTED {
                    continue;
                }
            }
            shown.push(ShownMember {
                who: membership.who.clone(),
                role: self.role(&membership.who.seat),
                state: if is_member { SeatState::Member } else { SeatState::Left },
                presence: if is_member && shows_presence {
                    Some(self.presence(world, membership))
                } else {
                    None
                },
            });
        }
        shown.reverse();

        Ok(ForumView {
            mode: ModeName::Forum,
            archived: self.has_ended(),
            name: state.name.clone(),
            topic: state.topic.clone(),
            state: self.status(),
            lasting: state.lasting,
            members: shown,
            total: horizon.posts,
            horizon,
            seats: state
                .roster
                .all()
                .map(|(id, membership)| (*id, membership.who.seat.clone()))
                .collect(),
        })
    }

    /// The stations to keep a link with: every member's, and while joining the inviter's.
    pub(super) fn partners(&self) -> BTreeSet<StationId> {
        let state = &self.state;
        let is_open = state.seats.has_member() && (!self.has_ended() || state.open_until.is_some());
        let mut partners = if is_open { state.roster.stations() } else { BTreeSet::new() };
        for accepted in &state.accepted {
            if state.seats.is_joining(&accepted.session, accepted.invite) {
                partners.insert(accepted.inviter);
            }
        }
        partners
    }

    pub(super) fn summarise(&self, me: StationId) -> Summary {
        let state = &self.state;
        let mut summary = Summary {
            member_count: self.members().len(),
            seats: state
                .seats
                .summarise(|session| self.role(&SeatId { station: me, session: session.clone() })),
            sent: state.invitations.pending(),
            partners: self.partners(),
            ..Summary::bare(self.id, state.name.clone(), ModeName::Forum, self.status())
        };
        state.offers.summarise(&mut summary);
        summary
    }
}
