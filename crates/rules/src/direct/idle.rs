//! `whenIdle`: tells a sender once that the turn which read its message has ended.

use serde::{Deserialize, Serialize};
use waystation_protocol::{
    delivery::Urgency,
    direct::Idle,
    ids::{MsgId, SeatId, SessionId, StationId},
    mail::Author,
    notice::{Event, Notice},
    peer::{Payload, Refusal},
};

use super::{Conversation, party::Party};
use crate::{
    request::{Denial, Done, Request},
    step::Step,
};

/// The newest message in a session's inbox that was sent with `whenIdle`. One notice serves all.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Watch {
    pub msg_id: MsgId,
    pub hop: u32,
}

/// A turn of `session` has ended, and it had been shown the message `after`.
#[derive(Clone)]
pub struct TurnEnded {
    pub session: SessionId,
    pub after: MsgId,
}

impl Request for TurnEnded {
    type Target = Conversation;
    type Caller = ();
    type Reply = Done;

    fn run(
        self,
        conversation: &mut Conversation,
        step: &mut Step,
        (): &(),
    ) -> Result<Done, Denial> {
        let (party, other) = conversation.as_party(step.world, &self.session)?;
        // A newer message may have replaced the watch, and its turn is still to come.
        if party.watch.as_ref().is_some_and(|watch| watch.msg_id == self.after) {
            party.report_idle(step, &other.who);
        }
        Ok(Done::Done)
    }
}

impl Party {
    pub fn report_idle(&mut self, step: &mut Step, sender: &Author) {
        let Some(watch) = self.watch.take() else { return };
        let idle = Idle {
            session: self.who.seat.session.clone(),
            has_closed: self.closed_since.is_some(),
            hop: watch.hop.saturating_add(1),
        };
        step.post(sender.seat.station, Payload::Idle(idle));
        step.save();
    }
}

impl Conversation {
    pub(super) fn on_idle(
        &mut self,
        step: &mut Step,
        station: StationId,
        idle: &Idle,
    ) -> Result<(), Refusal> {
        let seat = SeatId { station, session: idle.session.clone() };
        let (other, own) = self.sides(&seat).ok_or(Refusal::NotEntitled)?;
        if own.who.seat.station != step.world.me || !own.has_written {
            return Err(Refusal::NotEntitled);
        }

        let what = if idle.has_closed { "is closed" } else { "has ended its turn" };
        let notice = Event::Idle.saying(format!("{} {what}.", other.who.label()));
        // It counts as a reply, or two sessions could wake each other with it without end.
        let is_quiet = own.is_muted || step.world.config.is_past_chain_limit(idle.hop);
        let urgency = if is_quiet { Urgency::Ride } else { Urgency::Wake };
        step.notify(&own.who.seat.session, urgency, Notice { hop: idle.hop, ..notice });
        Ok(())
    }
}
