//! Who may write to whom: members to the manager, the manager to one member or all.

use std::{collections::BTreeMap, sync::Arc};

use super::{BOARD_ENTRIES, Managed};
use crate::{
    collab::{Addressed, Draft, Outcome, Step},
    directory::World,
    protocol::{
        error::{Code, Failure},
        ids::{SeatId, SessionId, StationId},
        ledger::{BoardEntry, Change, Ledger, Member, Role, SeatState},
        mail::{Author, Letter, Message, MessageType, Urgency, Why},
        peer::{Mail, Payload, Refusal},
        session,
        text::{MAX_MESSAGE_CHARS, Name, Topic, check_length},
    },
};

impl Managed {
    pub(super) fn send(
        &mut self,
        step: &mut Step,
        session: &SessionId,
        draft: &Draft,
    ) -> Result<Outcome, Failure> {
        let (world, ledger) = (step.world, self.as_member(session)?);
        let message = &compose(draft)?;
        let letter = self.letter(ledger, &world.seat(session), message.clone());
        let letter =
            letter.ok_or_else(|| Code::NotMember.because("The ledger has no such seat."))?;
        let from = letter.from.clone();
        let is_manager = ledger.is_manager(&from.seat);
        let new_topic = (is_manager && message.kind == MessageType::Topic)
            .then(|| message.text.as_str().trim().parse::<Topic>())
            .transpose()
            .map_err(|error| Code::InvalidTopic.because(format!("The topic {error}.")))?;
        let is_for_all = draft.station.is_none() && draft.session.is_none();
        let is_for_board = is_manager && is_for_all && message.kind == MessageType::Progress;
        let to = recipients(world, ledger, &from.seat, draft)?;
        if to.is_empty() && new_topic.is_none() && !is_for_board {
            let problem =
                Code::InvalidTargets.because("No member is seated, so nobody would get it.");
            return Err(problem.hint(match self.state.invitations[..] {
                [] => "Invite with ws_invite, and send once someone has joined.",
                _ => {
                    "An invitation is open. Wait for the answer with ws_check_inbox \
                     {\"unread\":true,\"waitMs\":110000}, then send."
                }
            }));
        }
        check_room(step, &to)?;

        let past_chain_limit = world.config.is_past_chain_limit(message.hop);
        let seats: Vec<_> = to.into_iter().map(|member| member.who.seat.clone()).collect();
        step.sent(letter, seats.clone());
        for seat in &seats {
            let (from, to, message) = (session.clone(), seat.session.clone(), message.clone());
            step.post(seat.station, Payload::Mail(Mail { from, to, message, past_chain_limit }));
        }
        if let (Some(topic), Some(ledger)) = (new_topic, &mut self.state.ledger) {
            ledger.topic = topic;
            self.publish(step, Some((Change::TopicChanged, &from)));
        }
        if is_for_board {
            self.pin(step, from, message);
        }
        let address = |seat: SeatId| {
            let offline = world.is_unreachable(seat.station).then_some(Why::StationOffline);
            Addressed { held: past_chain_limit.then_some(Why::ReplyChainLimit).or(offline), seat }
        };
        Ok(Outcome::Sent { msg_id: message.msg_id, to: seats.into_iter().map(address).collect() })
    }

    /// None unless `sender` is a member.
    fn letter(&self, ledger: &Ledger, sender: &SeatId, message: Message) -> Option<Letter> {
        let from = ledger.seated().find(|member| member.who.seat == *sender)?.who.clone();
        let role = if ledger.is_manager(sender) { Role::Manager } else { Role::Member };
        Some(Letter { message, from, collab_name: self.state.name.clone(), role })
    }

    pub(super) fn on_mail(
        &mut self,
        step: &mut Step,
        station: StationId,
        mail: Mail,
    ) -> Result<(), Refusal> {
        let (world, ledger) = (step.world, self.state.ledger.as_ref().ok_or(Refusal::NotEntitled)?);
        if ledger.status.has_ended() {
            return Err(Refusal::CollabEnded);
        }
        if mail.message.kind.is_only_for_dispatch() || mail.message.work.any_field().is_some() {
            return Err(Refusal::Unsupported);
        }
        let sender = SeatId { station, session: mail.from };
        let to_manager = ledger.is_manager(&world.seat(&mail.to));
        let letter = self.letter(ledger, &sender, mail.message);
        let letter = letter.filter(|_| to_manager != ledger.is_manager(&sender));
        let letter = letter.ok_or(Refusal::NotEntitled)?;
        let seat = self.state.seats.get(&mail.to).filter(|seat| seat.state == SeatState::Member);
        let urgency = match seat.ok_or(Refusal::SeatLeft)? {
            seat if seat.muted => Urgency::Muted,
            _ if mail.past_chain_limit || world.config.is_past_chain_limit(letter.message.hop) => {
                Urgency::Ride
            }
            _ => Urgency::Wake,
        };
        if to_manager && letter.message.kind == MessageType::Progress {
            self.pin(step, letter.from.clone(), &letter.message);
        }
        step.deliver(letter, mail.to, urgency);
        Ok(())
    }

    fn pin(&mut self, step: &mut Step, from: Author, message: &Message) {
        let seq = self.board.back().map_or(1, |last| last.seq + 1);
        let (msg_id, text) = (message.msg_id, message.text.clone());
        self.keep_on_board(
            step,
            BoardEntry { seq, msg_id, ts: step.world.now - step.age, from, text },
        );
        self.share_board(step);
    }

    pub(super) fn on_board(&mut self, step: &mut Step, entry: BoardEntry) -> Result<(), Refusal> {
        self.state.ledger.as_ref().ok_or(Refusal::NotEntitled)?;
        self.keep_on_board(step, entry);
        Ok(())
    }

    /// The host's numbering rules, even if a restored backup has set it back.
    fn keep_on_board(&mut self, step: &mut Step, entry: BoardEntry) {
        self.board.retain(|old| old.seq < entry.seq && entry.seq - old.seq < BOARD_ENTRIES);
        self.board.push_back(entry.clone());
        step.add_to_board(entry);
    }
}

fn compose(draft: &Draft) -> Result<Message, Failure> {
    let Draft { msg_id, hop, reply_to, .. } = *draft;
    let others =
        draft.ack_for.map(|_| "ackFor").or(draft.sessions.as_ref().map(|_| "toSessionIds"));
    if let Some(field) = draft.work.any_field().or(others) {
        return Err(
            Code::DispatchFieldRefused.because(format!("{field} is only for a dispatch group."))
        );
    }
    let (kind, text) =
        (draft.kind.unwrap_or_default(), draft.text.clone().ok_or_else(|| draft.lacks_text())?);
    if kind.is_only_for_dispatch() {
        let problem =
            Code::InvalidMessageType.because(format!("Type {kind} is only for a dispatch group."));
        return Err(problem.hint("Use topic, task, progress, issue, stop or reply."));
    }
    check_length(text.as_str(), MAX_MESSAGE_CHARS)
        .map_err(|error| Code::MessageTooLong.because(format!("text {error}.")))?;
    Ok(Message { msg_id, kind, text, reply_to, hop, work: Arc::default() })
}

fn recipients<'a>(
    world: &World,
    ledger: &'a Ledger,
    sender: &SeatId,
    draft: &Draft,
) -> Result<Vec<&'a Member>, Failure> {
    let is_manager = ledger.is_manager(sender);
    let may_write_to = |member: &&Member| is_manager != ledger.is_manager(&member.who.seat);
    let mut members: Vec<_> = ledger.seated().filter(may_write_to).collect();
    let explain = |failure: Failure| match is_manager {
        true => failure,
        false => Failure {
            message: format!("{}; members write only to the manager", failure.message),
            ..failure
        },
    };
    if let Some(wanted) = &draft.station {
        members = on_station(world, &members, wanted, draft.session.is_some()).map_err(explain)?;
    }
    match &draft.session {
        Some(wanted) => Ok(vec![session::pick(wanted, &members).map_err(explain)?]),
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
    let hint =
        format!("Give a station in `to` or a session in `toSessionId`. Candidates: {candidates}.");
    Err(Code::InvalidTargets.because(problem).hint(hint))
}

/// A send to several seats is admitted for all or none.
fn check_room(step: &Step, to: &[&Member]) -> Result<(), Failure> {
    let mut letters = BTreeMap::<StationId, usize>::new();
    to.iter().for_each(|member| *letters.entry(member.who.seat.station).or_default() += 1);
    let is_full = |m: &&&Member| !step.has_room(m.who.seat.station, letters[&m.who.seat.station]);
    to.iter().find(is_full).map_or(Ok(()), |member| {
        let (station, limit) = (member.who.identity_name.quoted(), step.world.config.queue_max);
        Err(Code::QueueFull.because(format!(
            "The queue for station {station} is full ({limit} messages). Nothing was sent."
        )))
    })
}
