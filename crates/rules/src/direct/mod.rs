//! Direct mail: the conversation of two sessions of one person, which needs no invitation.
//!
//! It opens with its first message, under an id that follows from its two sessions. Each station
//! keeps the state of its own side, so the two have nothing to agree on.

mod addressing;
mod idle;
mod mail;
mod party;
mod withheld;

pub use addressing::{Receiver, addressees, find};
pub use idle::TurnEnded;
pub use mail::{Sent, may_write};
use party::Party;
use serde::{Deserialize, Serialize};
use waystation_protocol::{
    delivery::Why,
    direct::DirectMail,
    error::{Code, Failure},
    ids::{CollabId, SeatId, SessionId, StationId},
    ledger::{CollabState, SeatState},
    mail::Author,
    mode::ModeName,
    notice::Event,
    peer::{Payload, Refusal},
    session::Role,
    text::Name,
    time::Timestamp,
};

use crate::{
    arguments::SeatCommand,
    asks::OpenAsk,
    mode::Mode,
    step::Step,
    summary::{ConversationSummary, Summary},
    timing::Due,
    view::{CollabView, SeatView},
    world::World,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Conversation {
    /// The one that wrote first, then the other.
    parties: [Party; 2],
    /// A session here has been closed for `messageTtlMs`, or has left. A new message undoes this.
    has_ended: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    /// The oldest mail that is withheld from this session is `messageTtlMs` old.
    Withheld(SessionId, Timestamp),
    /// A session has been closed, and has had no mail, for `messageTtlMs` since this time.
    Closed(Timestamp),
}

pub(crate) fn only_two() -> Failure {
    Code::ModeUnsupported
        .because("A direct conversation has only its two sessions.")
        .hint("For more, use ws_create_collab.")
}

/// A ledger would show mail that is withheld.
pub(crate) fn no_ledger() -> Failure {
    Code::ModeUnsupported
        .because("A direct conversation has no ledger.")
        .hint("ws_check_inbox with this collabId has its mail.")
}

impl Conversation {
    pub(crate) fn new(sender: Author, receiver: Author) -> Self {
        Self { parties: [Party::new(sender), Party::new(receiver)], has_ended: false }
    }

    /// The conversation that `mail` opens here. None unless `id` follows from its two sessions.
    pub(crate) fn opened_by(
        id: CollabId,
        world: &World,
        from: StationId,
        mail: &DirectMail,
    ) -> Option<Self> {
        let sender = SeatId { station: from, session: mail.from.clone() };
        let receiver = Author {
            seat: world.seat(&mail.to),
            identity_name: world.config.identity_name.clone(),
            name: match addressing::addressee(world, &world.seat(&mail.to)) {
                Some(listed) => listed.name,
                None => Name::fitted(&mail.to.code().to_string()),
            },
        };
        let conversation = Self::new(Author::new(sender, mail.names.clone()), receiver);
        if conversation.id() == id { Some(conversation) } else { None }
    }

    fn id(&self) -> CollabId {
        let [first, second] = &self.parties;
        CollabId::of_conversation(&first.who.seat, &second.who.seat)
    }

    /// It is the same on both stations, whichever session wrote first there.
    fn name(&self) -> Name {
        let [first, second] = self.parties.each_ref().map(|party| &party.who.name);
        Name::fitted(&format!("{}+{}", first.min(second), first.max(second)))
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// The party that `seat` is, and then the other.
    fn sides(&mut self, seat: &SeatId) -> Option<(&mut Party, &mut Party)> {
        let [first, second] = &mut self.parties;
        if first.who.seat == *seat {
            Some((first, second))
        } else if second.who.seat == *seat {
            Some((second, first))
        } else {
            None
        }
    }

    fn as_party(
        &mut self,
        world: &World,
        session: &SessionId,
    ) -> Result<(&mut Party, &mut Party), Failure> {
        self.sides(&world.seat(session)).ok_or_else(|| {
            Code::NotMember
                .because("That is a conversation of two other sessions.")
                .hint("To write to one of them, give `to` and no collabId.")
        })
    }

    /// Runs `work` for each party on this station, with the other party.
    fn for_own_parties(&mut self, step: &mut Step, work: impl Fn(&mut Step, &mut Party, &Author)) {
        let [first, second] = &mut self.parties;
        if first.who.seat.station == step.world.me {
            work(step, first, &second.who);
        }
        if second.who.seat.station == step.world.me {
            work(step, second, &first.who);
        }
    }

    fn reopen(&mut self, step: &mut Step) {
        if self.has_ended {
            self.has_ended = false;
            for party in &mut self.parties {
                party.closed_since = None;
            }
            step.save();
        }
    }

    /// Does what follows from the world. It changes nothing, and saves nothing, on most calls.
    fn settle(&mut self, step: &mut Step) {
        if self.has_ended {
            return;
        }
        let id = self.id();
        self.for_own_parties(step, |step, party, other| {
            party.follow_session(step);
            party.review_withheld(step, id, other);
            if party.closed_since.is_some() {
                party.report_idle(step, other);
            }
        });
    }

    /// Fails all mail that waits for a closed session, or for consent. Nothing waits after the end,
    /// because an ended conversation is archived.
    fn end(&mut self, step: &mut Step, why: Why) {
        self.for_own_parties(step, |step, party, other| {
            party.fail_withheld(step, other, party.withheld.len(), why);
            if party.closed_since.is_some() {
                step.abandon(&party.who.seat.session);
            }
        });
        self.has_ended = true;
        step.save();
    }

    pub(crate) fn timers(&self, world: &World) -> Vec<(Timer, Due)> {
        let mut timers = Vec::new();
        if self.has_ended {
            return timers;
        }
        let expiry = |since| Due::At(since + world.config.message_ttl);
        for party in &self.parties {
            if let Some(oldest) = party.withheld.first() {
                let session = party.who.seat.session.clone();
                timers.push((Timer::Withheld(session, oldest.since), expiry(oldest.since)));
            } else if let Some(since) = party.closed_since {
                timers.push((Timer::Closed(since), expiry(since)));
            }
        }
        timers
    }

    pub(crate) fn on_timer(&mut self, step: &mut Step, timer: Timer) {
        match timer {
            Timer::Withheld(session, cutoff) => {
                if let Some((party, other)) = self.sides(&step.world.seat(&session)) {
                    let expired = party.withheld.iter().take_while(|it| it.since <= cutoff).count();
                    party.fail_withheld(step, &other.who, expired, Why::Expired);
                }
            }
            Timer::Closed(_) => self.end(step, Why::Expired),
        }
    }
}

impl Mode for Conversation {
    fn command(
        &mut self,
        step: &mut Step,
        session: &SessionId,
        command: SeatCommand,
    ) -> Result<(), Failure> {
        let (party, _) = self.as_party(step.world, session)?;
        match command {
            SeatCommand::Mute(muted) => {
                party.mutes_sender = muted;
                party.follow_session(step);
                step.save();
            }
            SeatCommand::Leave | SeatCommand::End => {
                step.abandon(session);
                self.end(step, Why::SeatLeft);
            }
            SeatCommand::Remove(_) | SeatCommand::Withdraw(_) | SeatCommand::Share(_) => {
                return Err(only_two());
            }
        }
        Ok(())
    }

    fn receive(
        &mut self,
        step: &mut Step,
        from: StationId,
        payload: Payload,
    ) -> Result<(), Refusal> {
        if !step.world.is_own(from) {
            return Err(Refusal::NotPaired);
        }
        match payload {
            Payload::Direct(mail) => self.on_mail(step, from, mail),
            Payload::Idle(idle) => self.on_idle(step, from, &idle),
            _ => Err(Refusal::NotEntitled),
        }
    }

    /// Withheld mail is in no inbox, so only its receipt tells the sender that it has failed. Such a
    /// receipt is posted again when it expires, for as long as the stations are paired.
    fn bounced(&mut self, step: &mut Step, station: StationId, payload: Payload, refusal: Refusal) {
        if let Payload::Receipts { mut receipts } = payload
            && refusal == Refusal::Expired
            && step.world.is_own(station)
        {
            receipts.retain(|receipt| receipt.stage.is_failure());
            if !receipts.is_empty() {
                step.post(station, Payload::Receipts { receipts });
            }
        }
    }

    fn observe(&mut self, step: &mut Step) {
        self.settle(step);
    }

    fn knows(&self, station: StationId) -> bool {
        self.parties.iter().any(|party| party.who.seat.station == station)
    }

    fn summary(&self, _: StationId) -> Summary {
        let id = self.id();
        let mut todo = Vec::new();
        let mut watched = Vec::new();
        for party in &self.parties {
            let session = &party.who.seat.session;
            if party.is_asked() {
                todo.push((session.clone(), Event::SenderHeld, withheld::approval(id)));
            }
            if let Some(watch) = &party.watch {
                watched.push((session.clone(), watch.msg_id));
            }
        }

        let parties = self.parties.each_ref().map(|party| party.who.clone());
        let state = if self.has_ended { CollabState::Completed } else { CollabState::Active };
        Summary {
            member_count: parties.len(),
            todo,
            conversation: Some(ConversationSummary { parties, watched }),
            ..Summary::bare(id, self.name(), ModeName::Direct, state)
        }
    }

    fn asks(&self, world: &World) -> Vec<OpenAsk> {
        let [first, second] = &self.parties;
        first.ask(world, &second.who).into_iter().chain(second.ask(world, &first.who)).collect()
    }

    fn fill_view(&self, view: &mut CollabView) {
        for party in &self.parties {
            view.seats.push(SeatView {
                dormant: party.closed_since.is_some(),
                muted: party.is_muted,
                ..SeatView::new(&party.who, Role::Peer, SeatState::Member)
            });
        }
    }
}
