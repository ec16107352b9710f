//! What managed collabs and forums have in common: invitations, and this station's own seats.

mod invitations;
mod offers;
mod seats;

use std::collections::BTreeMap;

pub use invitations::{Invitations, InviterNotice};
pub use offers::{Answered, Offers};
pub use seats::{Seat, Seats, SessionChange, tell_of_loss};
use waystation_protocol::{
    delivery::Why,
    error::{Code, Failure},
    ids::{CollabId, InviteId, SessionId, StationId},
    mail::Author,
    text::{Name, Topic},
    time::Timestamp,
};

use crate::{arguments::Addressed, step::Step, world::World};

/// The modes that a session joins by invitation.
#[derive(Clone, Copy)]
pub enum InvitingMode {
    Managed,
    Forum,
}

/// A collab, as notices speak of it.
#[derive(Clone, Copy)]
pub struct Title<'a> {
    pub id: CollabId,
    pub mode: InvitingMode,
    pub name: &'a Name,
    pub topic: &'a Topic,
}

/// What invitations and seats wait for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    /// An invitation that this station sent is `inviteTtlMs` old.
    Invitation(InviteId),
    /// An invitation that this station received has run out.
    Offer(InviteId),
    /// A session that asked for a seat has had no answer.
    Unanswered(SessionId, InviteId),
    /// A seat has been dormant for `messageTtlMs`.
    Dormancy(SessionId),
    /// Nobody here took a seat, and the last invitation or request has run out.
    Forget(Timestamp),
}

/// Passes if the outbox has room for a message to all of `to`, so that a send reaches all or none.
/// `letters` says how many letters it takes to reach a given number of seats on one station.
pub fn check_room(step: &Step, to: &[&Author], letters: fn(usize) -> usize) -> Result<(), Failure> {
    let mut seats = BTreeMap::<StationId, usize>::new();
    for who in to {
        *seats.entry(who.seat.station).or_default() += 1;
    }

    for who in to {
        if !step.has_room(who.seat.station, letters(seats[&who.seat.station])) {
            let station = who.identity_name.quoted();
            let limit = step.world.config.queue_max;
            return Err(Code::QueueFull.because(format!(
                "The queue for station {station} is full ({limit} messages). Nothing was sent."
            )));
        }
    }
    Ok(())
}

/// A receiver, with the reason why its mail will wait if that is known already.
pub fn address(world: &World, who: &Author, is_dormant: bool, past_chain_limit: bool) -> Addressed {
    let held = if past_chain_limit {
        Some(Why::ReplyChainLimit)
    } else if world.is_unreachable(who.seat.station) {
        Some(Why::StationOffline)
    } else if is_dormant {
        Some(Why::SeatAway)
    } else {
        None
    };
    Addressed { seat: who.seat.clone(), held }
}
