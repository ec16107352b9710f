//! What managed collabs and forums have in common: invitations, and this station's own seats.

mod invitations;
mod offers;
mod seats;

use std::collections::BTreeMap;

use waystation_protocol::{
    delivery::Why,
    error::{Code, Failure},
    ids::{CollabId, InviteId, SessionId, StationId},
    ledger::ModeName,
    mail::Author,
    text::{Name, Topic},
    time::Timestamp,
};

use crate::{arguments::Addressed, step::Step, world::World};
pub use invitations::{Invitations, InviterNotice};
pub use offers::{Answered, Offers};
pub use seats::{Seat, Seats, SessionChange, tell_of_loss};

/// A collab, as notices speak of it.
#[derive(Clone, Copy)]
pub struct Title<'a> {
    pub id: CollabId,
    pub mode: ModeName,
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

/// A send to several seats is admitted for all or none. `letters` gives the room that a station's take.
pub fn check_room(step: &Step, to: &[&Author], letters: fn(usize) -> usize) -> Result<(), Failure> {
    let mut seats = BTreeMap::<StationId, usize>::new();
    to.iter().for_each(|who| *seats.entry(who.seat.station).or_default() += 1);
    let is_full =
        |who: &&&Author| !step.has_room(who.seat.station, letters(seats[&who.seat.station]));
    to.iter().find(is_full).map_or(Ok(()), |who| {
        let station = who.identity_name.quoted();
        let limit = step.world.config.queue_max;
        Err(Code::QueueFull.because(format!(
            "The queue for station {station} is full ({limit} messages). Nothing was sent."
        )))
    })
}

/// A receiver, with the reason why its mail will wait if that is known already.
pub fn address(world: &World, who: &Author, is_dormant: bool, past_chain_limit: bool) -> Addressed {
    let held = match () {
        () if past_chain_limit => Some(Why::ReplyChainLimit),
        () if world.is_unreachable(who.seat.station) => Some(Why::StationOffline),
        () => is_dormant.then_some(Why::SeatAway),
    };
    Addressed { seat: who.seat.clone(), held }
}
