//! The manager's mail for sessions that are invited, which waits until they have their seats.

use serde::{Deserialize, Serialize};
use waystation_protocol::{
    delivery::{Stage, Why},
    ids::{SeatId, SessionId},
    ledger::{Ledger, Member, SeatState},
    mail::Letter,
    peer::{Mail, Payload},
    text::Name,
};

use super::Managed;
use crate::{
    arguments::{Invitee, MessageDraft},
    step::Step,
    world::World,
};

/// The most messages that wait. Each is part of the collab's state until it has left.
pub(super) const MAX_EARLY_MESSAGES: usize = 32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct EarlyMail {
    pub letter: Letter,
    /// Each invitee, and whether a seat of it has got the message.
    pub invitees: Vec<(Invitee, bool)>,
    /// The seats that have got it. An invitation of a whole station can make several.
    pub served: Vec<SeatId>,
}

/// What the record of a delivery has in place of the seat that `invitee` is to take.
pub(super) fn placeholder(invitee: &Invitee) -> SeatId {
    SeatId { station: invitee.station, session: SessionId::invitee(invitee.session) }
}

fn has_come_by(member: &Member, invitee: &Invitee) -> bool {
    let SeatId { station, session } = &member.who.seat;
    *station == invitee.station
        && match invitee.session {
            // It may have been invited twice, and have accepted the other invitation.
            Some(code) => code == session.code(),
            None => member.invite == Some(invitee.invite),
        }
}

impl Managed {
    /// The sessions that `draft` is addressed to which have no seat yet, but may soon.
    pub(super) fn invitees_of(
        &self,
        world: &World,
        ledger: &Ledger,
        draft: &MessageDraft,
    ) -> Vec<Invitee> {
        let joining = ledger.members.iter().filter(|member| member.state == SeatState::Joining);
        let joining = joining.filter_map(|member| {
            let SeatId { station, session } = &member.who.seat;
            let invitee = Invitee {
                invite: member.invite?,
                station: *station,
                session: Some(session.code()),
            };
            Some((invitee, Some(&member.who.name)))
        });

        let mut invitees: Vec<Invitee> = Vec::new();
        for (invitee, name) in joining.chain(self.state.invitations.unanswered()) {
            let is_on_station = draft.station.as_ref().is_none_or(|wanted| {
                let contact = world.contact(invitee.station);
                invitee.station.is_written_as(wanted)
                    || contact.is_some_and(|it| it.name.as_str() == wanted)
            });
            let meant = match &draft.session {
                Some(wanted) => narrowed(world, invitee, name, wanted),
                None => Some(invitee),
            };
            // A session may have been invited twice, and must get the message once.
            if let Some(meant) = meant
                && is_on_station
                && !ledger.seated().any(|member| has_come_by(member, &meant))
                && !invitees
                    .iter()
                    .any(|other| (other.station, other.session) == (meant.station, meant.session))
            {
                invitees.push(meant);
            }
        }
        invitees
    }

    /// Sends waiting mail to those who now have a seat, and fails it for those who never will.
    pub(super) fn send_early_mail(&mut self, step: &mut Step) {
        if self.state.early_mail.is_empty() {
            return;
        }
        let is_host = self.is_host(step.world) && !self.has_ended();
        let state = &mut self.state;
        let members = match &state.ledger {
            Some(ledger) if is_host => &ledger.members[..],
            _ => &[],
        };

        for EarlyMail { letter, invitees, served } in &mut state.early_mail {
            let msg_id = letter.message.msg_id;
            invitees.retain_mut(|(invitee, has_come)| {
                let mut is_joining = false;
                for member in members.iter().filter(|member| has_come_by(member, invitee)) {
                    let seat = &member.who.seat;
                    is_joining |= member.state == SeatState::Joining;
                    if member.state == SeatState::Member {
                        if !*has_come {
                            *has_come = true;
                            step.unaddress(msg_id, placeholder(invitee));
                            step.save();
                        }
                        if !served.contains(seat) {
                            served.push(seat.clone());
                            send_to(step, letter, seat);
                        }
                    }
                }

                let is_done = *has_come && invitee.session.is_some();
                let may_come = is_joining || (is_host && state.invitations.awaits(invitee));
                if !may_come && !*has_come {
                    step.receipt(
                        msg_id,
                        &placeholder(invitee),
                        Stage::Failed,
                        Some(Why::NeverJoined),
                    );
                    step.save();
                }
                may_come && !is_done
            });
        }
        if state.early_mail.extract_if(.., |mail| mail.invitees.is_empty()).count() > 0 {
            step.save();
        }
    }
}

fn send_to(step: &mut Step, letter: &Letter, seat: &SeatId) {
    let mail = Mail {
        from: letter.from.seat.session.clone(),
        to: seat.session.clone(),
        message: letter.message.clone(),
        past_chain_limit: step.world.config.is_past_chain_limit(letter.message.hop),
        term: None,
        again: false,
    };
    step.sent(letter.clone(), vec![seat.clone()]);
    step.post(seat.station, Payload::Mail(mail));
    step.save();
}

/// `invitee`, if it is the session that `wanted` names. An invitation of a whole station is narrowed
/// to that session.
fn narrowed(world: &World, invitee: Invitee, name: Option<&Name>, wanted: &str) -> Option<Invitee> {
    let as_id = wanted.parse::<SessionId>().ok().map(|id| id.code());
    let is_wanted = |code, name: Option<&Name>| {
        wanted.parse().ok() == Some(code)
            || as_id == Some(code)
            || name.is_some_and(|name| name.as_str() == wanted)
    };
    if let Some(code) = invitee.session {
        return if is_wanted(code, name) { Some(invitee) } else { None };
    }
    let cards = world.cards(invitee.station);
    let card = cards.iter().find(|card| is_wanted(card.session_code, card.name.as_ref()))?;
    Some(Invitee { session: Some(card.session_code), ..invitee })
}
