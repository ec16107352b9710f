//! Sends and receives direct mail.

use serde::{Deserialize, Serialize};
use waystation_protocol::{
    delivery::Why,
    direct::DirectMail,
    error::{Code, Failure},
    ids::{CollabId, MsgId, SeatId, SessionId, StationId},
    mail::{Author, Letter},
    peer::{Payload, Refusal},
    session::Role,
};

use super::{
    Conversation,
    addressing::{addressee, not_paired},
    withheld::{MAX_WITHHELD, Withheld, report},
};
use crate::{
    arguments::{Addressed, MessageDraft},
    membership::{address, check_room},
    request::unlisted,
    step::Step,
    world::World,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sent {
    pub msg_id: MsgId,
    pub to: Addressed,
    pub receiver: Author,
}

impl Conversation {
    /// As `send`, and takes over the name under which the receiver was found.
    pub(crate) fn send_to(
        &mut self,
        step: &mut Step,
        session: &SessionId,
        to: Author,
        draft: &MessageDraft,
    ) -> Result<Sent, Failure> {
        let sent = self.send(step, session, draft)?;
        let (_, receiver) = self.as_party(step.world, session)?;
        if receiver.who != to {
            receiver.who = to.clone();
            step.save();
        }
        Ok(Sent { receiver: to, ..sent })
    }

    pub(crate) fn send(
        &mut self,
        step: &mut Step,
        session: &SessionId,
        draft: &MessageDraft,
    ) -> Result<Sent, Failure> {
        let world = step.world;
        let collab_name = self.name();
        let (sender, receiver) = self.as_party(world, session)?;
        if draft.station.is_some() || draft.session.is_some() {
            let problem = Code::InvalidTargets.because("A direct conversation has one receiver.");
            return Err(problem.hint("Give either its collabId or `to`."));
        }
        check_allowed(world, session, &receiver.who, receiver.has_written)?;
        let message = draft.compose()?;
        check_room(step, &[&receiver.who], |seats| seats)?;
        let listed = world.sessions.get(session).ok_or_else(unlisted)?;

        // The first message that a conversation stores is what makes it exist.
        if !sender.has_written {
            sender.has_written = true;
            step.save();
        }
        sender.follow_session(step);
        let past_chain_limit = world.config.is_past_chain_limit(message.hop);
        let to = address(world, &receiver.who, false, past_chain_limit);
        let mail = DirectMail {
            from: session.clone(),
            names: sender.who.names(),
            to: to.seat.session.clone(),
            message: message.clone(),
            past_chain_limit,
            bypasses: listed.profile.permissions.bypasses,
            when_idle: draft.when_idle,
        };
        let sent = Sent { msg_id: message.msg_id, to, receiver: receiver.who.clone() };
        let from = sender.who.clone();
        let letter = Letter { message, from, collab_name, role: Role::Peer, is_post: false };

        self.reopen(step);
        step.sent(letter, vec![sent.to.seat.clone()]);
        step.post(sent.to.seat.station, Payload::Direct(mail));
        Ok(sent)
    }

    /// Takes mail from this station or a paired one.
    ///
    /// Mail that cannot be delivered is not refused, but fails by a receipt. A refusal of the first
    /// message would store nothing, so a repeat of it might be delivered after its sender was told
    /// that it had failed.
    pub(super) fn on_mail(
        &mut self,
        step: &mut Step,
        station: StationId,
        mail: DirectMail,
    ) -> Result<(), Refusal> {
        let world = step.world;
        let DirectMail { from, names, to, message, past_chain_limit, bypasses, when_idle } = mail;
        let from = Author::new(SeatId { station, session: from }, names);
        let seat = world.seat(&to);
        let id = self.id();
        if CollabId::of_conversation(&from.seat, &seat) != id || from.seat == seat {
            return Err(Refusal::NotEntitled);
        }
        if message.kind.is_only_for_dispatch() || message.work.any_field().is_some() {
            return Err(Refusal::Unsupported);
        }

        self.reopen(step);
        let collab_name = self.name();
        let (receiver, sender) = self.sides(&seat).ok_or(Refusal::NotEntitled)?;
        if sender.who != from || !sender.has_written {
            sender.who = from.clone();
            sender.has_written = true;
            step.save();
        }
        let was_closed = receiver.closed_since.is_some();
        receiver.follow_session(step);
        if receiver.closed_since.is_some() {
            receiver.closed_since = Some(world.now);
            step.save();
        }

        let withheld = Withheld {
            msg_id: message.msg_id,
            since: world.now - step.age,
            hop: message.hop,
            past_chain_limit: past_chain_limit || world.config.is_past_chain_limit(message.hop),
            bypasses,
            when_idle,
            reported: None,
        };
        if !was_closed && addressee(world, &seat).is_none() {
            report(step, &from, &to, [withheld.msg_id], Why::SeatLeft);
        } else if receiver.withheld.len() >= MAX_WITHHELD {
            report(step, &from, &to, [withheld.msg_id], Why::Refused);
        } else {
            let letter = Letter { message, from, collab_name, role: Role::Peer, is_post: false };
            receiver.take(step, id, letter, withheld);
        }
        Ok(())
    }
}

/// Passes if `session` may begin a conversation with `receiver`, as far as this station can tell.
pub fn may_write(world: &World, session: &SessionId, receiver: &Author) -> Result<(), Failure> {
    check_allowed(world, session, receiver, false)
}

fn check_allowed(
    world: &World,
    session: &SessionId,
    receiver: &Author,
    is_answer: bool,
) -> Result<(), Failure> {
    let seat = &receiver.seat;
    let label = || receiver.label();
    if !world.config.direct_mail {
        return Err(
            Code::DirectMailOff.because("directMail is false in this station's config.json.")
        );
    }
    if !world.is_own(seat.station) {
        return Err(not_paired(&receiver.identity_name));
    }

    let listed = addressee(world, seat);
    if world.is_worker(session) && !is_answer {
        let group = world.group_of(session);
        let master = group.and_then(|group| world.group_masters.get(&group));
        let is_master = master.is_some_and(|master| **master == *seat);
        let is_fellow = group.is_some() && listed.as_ref().is_some_and(|it| it.group == group);
        if !is_master && !is_fellow {
            let problem = format!(
                "A worker writes only to its master, its fellow workers and whoever has written to \
                 it. {} is none of those.",
                label()
            );
            return Err(Code::InvalidTargets.because(problem).hint("Ask your master."));
        }
    }
    if listed.is_some_and(|listed| listed.declines) {
        return Err(Code::DirectMailOff.because(format!("{} takes no direct mail.", label())));
    }
    Ok(())
}
