//! Sends and receives mail. Members write to the manager, and the manager to one member or all.

use serde::{Deserialize, Serialize};
use waystation_protocol::{
    delivery::Why,
    error::{Code, Failure},
    ids::{MsgId, SeatId, SessionId, StationId},
    ledger::{Ledger, LedgerChange, Member},
    mail::{Letter, MessageType},
    peer::{Mail, Payload, Refusal},
    session::{self, Role},
    signed::Signed,
    term::Via,
    text::{Name, Topic},
    time::Timestamp,
};

use super::{
    Managed,
    early_mail::{EarlyMail, MAX_EARLY_MESSAGES, placeholder},
};
use crate::{
    arguments::{Addressed, Invitee, MessageDraft},
    membership::{address, check_room},
    step::Step,
    world::World,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sent {
    pub msg_id: MsgId,
    pub to: Vec<Addressed>,
}

impl Managed {
    pub(crate) fn send(
        &mut self,
        step: &mut Step,
        session: &SessionId,
        draft: &MessageDraft,
    ) -> Result<Sent, Failure> {
        let world = step.world;
        let ledger = self.as_member(session)?;
        self.check_thawed()?;
        let message = &draft.compose()?;

        let seat = world.seat(session);
        let from = ledger
            .member(&seat)
            .ok_or_else(|| Code::NotMember.because("The ledger has no such seat."))?
            .who
            .clone();
        let is_manager = ledger.is_manager(&seat);
        let new_topic = if is_manager && message.kind == MessageType::Topic {
            let topic = message.text.as_str().trim().parse::<Topic>();
            Some(topic.map_err(|error| Code::InvalidTopic.because(format!("The topic {error}.")))?)
        } else {
            None
        };

        let is_for_all = draft.station.is_none() && draft.session.is_none();
        let is_for_board = is_manager && is_for_all && message.kind == MessageType::Progress;
        // A session that joins later finds the topic and the board in the ledger.
        let is_in_ledger = new_topic.is_some() || is_for_board;
        let invitees = if is_manager && !is_in_ledger {
            self.invitees_of(world, ledger, draft)
        } else {
            Vec::new()
        };
        let (to, invitees) =
            self.receivers(recipients(world, ledger, &seat, draft), invitees, draft)?;
        if to.is_empty() && invitees.is_empty() && !is_in_ledger {
            let problem = Code::InvalidTargets
                .because("Nobody is seated or invited, so nobody would get it.");
            return Err(problem.hint("Invite with ws_invite, and then send."));
        }
        let receivers: Vec<_> = to.iter().map(|member| &member.who).collect();
        check_room(step, &receivers, |seats| seats)?;

        let past_chain_limit = world.config.is_past_chain_limit(message.hop);
        let mut to: Vec<_> = to
            .into_iter()
            .map(|member| address(world, &member.who, member.dormant, past_chain_limit))
            .collect();
        let role = if is_manager { Role::Manager } else { Role::Member };
        let letter = Letter {
            message: message.clone(),
            from: from.clone(),
            collab_name: self.state.name.clone(),
            role,
            is_post: false,
        };
        // A member's mail is for the role. It names the term, so that it can follow a handover.
        let term = if is_manager { None } else { Some(ledger.manager_term) };
        let seated: Vec<_> = to.iter().map(|target| target.seat.clone()).collect();
        to.extend(
            invitees.iter().map(|it| Addressed { seat: placeholder(it), held: Some(Why::Invited) }),
        );
        let early_mail = if invitees.is_empty() {
            None
        } else {
            let invitees = invitees.into_iter().map(|invitee| (invitee, false)).collect();
            Some(EarlyMail { letter: letter.clone(), invitees, served: seated.clone() })
        };
        match (term, &to[..]) {
            (Some(term), [manager]) => step.sent_to_role(letter, manager.seat.clone(), term),
            _ => step.sent(letter, to.iter().map(|target| target.seat.clone()).collect()),
        }

        for SeatId { station, session: to } in seated {
            let from = session.clone();
            let message = message.clone();
            step.post(
                station,
                Payload::Mail(Mail { from, to, message, past_chain_limit, term, again: false }),
            );
        }

        if let Some(topic) = new_topic {
            let mut ledger = Ledger { topic, ..ledger.clone() };
            ledger.record(step.world.now, LedgerChange::TopicChanged, &from);
            self.publish(step, ledger);
        }
        if is_for_board {
            self.pin(step, from, message);
        }
        if let Some(early_mail) = early_mail {
            self.state.early_mail.push(early_mail);
            step.save();
        }
        Ok(Sent { msg_id: message.msg_id, to })
    }

    /// Decides which of the members and the invited sessions that a draft names are to get it.
    fn receivers<'a>(
        &self,
        members: Result<Vec<&'a Member>, Failure>,
        invitees: Vec<Invitee>,
        draft: &MessageDraft,
    ) -> Result<(Vec<&'a Member>, Vec<Invitee>), Failure> {
        let has_room = self.state.early_mail.len() < MAX_EARLY_MESSAGES;
        let names_one = draft.session.is_some();
        match members {
            // An invitation that nobody answers must not stop the mail of those who are seated.
            Ok(members) if names_one || (!has_room && !members.is_empty()) => {
                Ok((members, Vec::new()))
            }
            Err(failure) if invitees.is_empty() || (names_one && invitees.len() > 1) => {
                Err(failure)
            }
            _ if !has_room && !invitees.is_empty() => {
                let problem =
                    format!("{MAX_EARLY_MESSAGES} messages wait for invited sessions already.");
                Err(Code::QueueFull.because(problem).hint("You are woken when one of them joins."))
            }
            members => Ok((members.unwrap_or_default(), invitees)),
        }
    }

    /// Sends the current manager the letters that were written for earlier ones and never
    /// delivered.
    pub(super) fn forward_to_manager(&self, step: &mut Step, letters: Vec<(Letter, Timestamp)>) {
        let Some(Ledger { manager: Some(manager), manager_term, terms, .. }) = &self.state.ledger
        else {
            return;
        };
        let is_forced =
            terms.last().and_then(Signed::read).is_some_and(|term| term.via == Via::Forced);

        for (Letter { message, from, .. }, ts) in letters {
            let mail = Mail {
                from: from.seat.session,
                to: manager.session.clone(),
                past_chain_limit: step.world.config.is_past_chain_limit(message.hop),
                message,
                term: Some(*manager_term),
                again: true,
            };
            step.forward(manager, *manager_term, is_forced, mail, ts);
        }
    }

    pub(super) fn on_mail(
        &mut self,
        step: &mut Step,
        station: StationId,
        mail: Mail,
    ) -> Result<(), Refusal> {
        let world = step.world;
        let ledger = self.state.ledger.as_ref().ok_or(Refusal::NotEntitled)?;
        if self.has_ended() {
            return Err(Refusal::CollabEnded);
        }
        if mail.message.kind.is_only_for_dispatch() || mail.message.work.any_field().is_some() {
            return Err(Refusal::Unsupported);
        }

        let sender = SeatId { station, session: mail.from };
        let seat = self.state.seats.member(&mail.to);
        let to_manager = ledger.is_manager(&world.seat(&mail.to));
        let was_manager = || self.state.replica.outgoing.values().any(|manager| *manager == sender);
        // Mail that names a term is from a member to the manager of that term.
        let role = match mail.term {
            Some(term) if term < ledger.manager_term => return Err(Refusal::ManagerChanged),
            Some(term) if term > ledger.manager_term || !to_manager || !ledger.seats(&sender) => {
                return Err(Refusal::NotEntitled);
            }
            Some(_) if seat.is_none() => return Err(Refusal::ManagerChanged),
            Some(_) => Role::Member,
            None if (ledger.is_manager(&sender) && !to_manager) || was_manager() => Role::Manager,
            // A member's mail has no term if release 0.1 stored it in the outbox.
            None if to_manager && ledger.seats(&sender) && !ledger.is_manager(&sender) => {
                Role::Member
            }
            None => return Err(Refusal::NotEntitled),
        };

        let from = ledger.member(&sender).ok_or(Refusal::NotEntitled)?.who.clone();
        let past_chain_limit =
            mail.past_chain_limit || world.config.is_past_chain_limit(mail.message.hop);
        let urgency = seat.ok_or(Refusal::SeatLeft)?.urgency(past_chain_limit);
        if role == Role::Member && mail.message.kind == MessageType::Progress {
            self.pin(step, from.clone(), &mail.message);
        }

        let letter = Letter {
            message: mail.message,
            from,
            collab_name: self.state.name.clone(),
            role,
            is_post: false,
        };
        if mail.again {
            step.deliver_once(letter, mail.to, urgency);
        } else {
            step.deliver(letter, mail.to, urgency);
        }
        Ok(())
    }
}

fn recipients<'a>(
    world: &World,
    ledger: &'a Ledger,
    sender: &SeatId,
    draft: &MessageDraft,
) -> Result<Vec<&'a Member>, Failure> {
    let is_manager = ledger.is_manager(sender);
    let members = ledger
        .seated()
        .filter(|member| is_manager != ledger.is_manager(&member.who.seat))
        .collect();
    match select(world, members, draft.station.as_deref(), draft.session.as_deref()) {
        Err(failure) if !is_manager => Err(Failure {
            message: format!("{}; members write only to the manager", failure.message),
            ..failure
        }),
        selected => selected,
    }
}

/// Those of `members` that `station` and `session` name, or all of them if neither is given.
pub(super) fn select<'a>(
    world: &World,
    mut members: Vec<&'a Member>,
    station: Option<&str>,
    session: Option<&str>,
) -> Result<Vec<&'a Member>, Failure> {
    if let Some(wanted) = station {
        members = on_station(world, &members, wanted, session.is_some())?;
    }
    match session {
        Some(wanted) => Ok(vec![session::pick(wanted, &members)?]),
        None => Ok(members),
    }
}

/// The members on the station that `wanted` names by id, fingerprint, name or address.
fn on_station<'a>(
    world: &World,
    members: &[&'a Member],
    wanted: &str,
    session_follows: bool,
) -> Result<Vec<&'a Member>, Failure> {
    let is_address = |station: StationId| {
        let known = world.stations.get(&station).map(|known| known.address);
        known.is_some_and(|at| wanted.parse() == Ok(at) || wanted.parse() == Ok(at.ip()))
    };
    let all = || members.iter().copied();
    let mut found: Vec<_> = all().filter(|m| m.who.seat.station.is_written_as(wanted)).collect();
    if found.is_empty() {
        let is_named =
            |m: &&Member| m.who.identity_name.as_str() == wanted || is_address(m.who.seat.station);
        found.extend(all().filter(is_named));
    }

    let wanted = Name::fitted(wanted).quoted();
    let problem = match found.first().map(|member| member.who.seat.station) {
        Some(first) if session_follows || found.iter().all(|m| m.who.seat.station == first) => {
            return Ok(found);
        }
        Some(_) => format!("Several members' stations are called {wanted}"),
        None => format!("No member is on a station called {wanted}"),
    };
    let label =
        |m: &Member| format!("{} (station {})", m.who.label(), m.who.seat.station.fingerprint());
    let candidates = all().map(label).collect::<Vec<_>>().join(", ");
    let hint = format!("Give a station, or a session by its code. Candidates: {candidates}.");
    Err(Code::InvalidTargets.because(problem).hint(hint))
}
