//! Requests to join a forum, which users see as knocks. A session that knows the forum's name
//! knocks, and any member may then invite it.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use waystation_protocol::{
    consent::Consent,
    delivery::Urgency,
    ids::{Nonce, SessionCode, StationId, digest},
    notice::{Event, ReadyCall, ReadyTarget},
    query::{Found, FoundForum, Knocker},
    session::Nameable,
    time::Timestamp,
};

use super::Forum;
use crate::{
    arguments::Invitee,
    request::{Ask, Caller, Denial},
    step::Step,
    world::World,
};

/// How many recent knocks are remembered.
const MAX_KNOCKS: usize = 64;
/// A session that knocks again this soon gives no second notice.
const REPEAT_PAUSE: Duration = Duration::from_secs(10 * 60);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Knocks {
    /// Oldest first.
    recent: Vec<(StationId, SessionCode, Timestamp)>,
    /// Some knocks were forgotten to make room, so any stranger may be one that knocked.
    has_overflowed: bool,
}

impl Forum {
    /// What a station that looks for this forum by its name is told.
    pub(super) fn found(&self) -> Option<Found> {
        let state = &self.state;
        if !state.seats.has_member() || self.has_ended() {
            return None;
        }
        let originator = state.roster.originator()?;
        let (_, originator) =
            state.roster.all().find(|(_, membership)| membership.who.seat == *originator)?;
        Some(Found::Forum(FoundForum {
            collab_id: self.id,
            name: state.name.clone(),
            topic: state.topic.clone(),
            member_count: self.members().len(),
            originator: originator.who.identity_name.clone(),
        }))
    }

    pub(super) fn on_knock(
        &mut self,
        step: &mut Step,
        station: StationId,
        Knocker { session, names }: &Knocker,
    ) {
        let world = step.world;
        let knocker = (station, *session);
        let is_seated = self
            .members()
            .iter()
            .any(|membership| (membership.who.seat.station, membership.who.code()) == knocker);
        let knocks = &mut self.state.knocks;
        let is_repeat = knocks.recent.iter().any(|&(station, session, at)| {
            (station, session) == knocker && world.now < at + REPEAT_PAUSE
        });
        if is_seated || is_repeat {
            return;
        }

        knocks.recent.retain(|&(station, session, _)| (station, session) != knocker);
        knocks.recent.push((station, *session, world.now));
        let excess = knocks.recent.len().saturating_sub(MAX_KNOCKS);
        if excess > 0 {
            knocks.recent.drain(..excess);
            knocks.has_overflowed = true;
        }

        let text = format!(
            "{} ({session}) on {} ({}) knocks at the forum {}. Any one member can invite it: ask your user whether to.",
            names.session.quoted(),
            names.station.quoted(),
            world.describe(station),
            self.state.name.quoted(),
        );
        let targets = [ReadyTarget { instance_id: station, target_session_id: *session }];
        let notice = Event::Knock.asking(text, ReadyCall::Invite { collab_id: self.id, targets });
        self.state.seats.tell_members(step, Urgency::Wake, &notice);
        step.save();
    }

    /// Requires the user's consent to invite a stranger that has knocked. A knock shows the model a
    /// ready-made call to invite, so without this a stranger could talk its own way in.
    pub(super) fn check_knockers(
        &self,
        world: &World,
        caller: &Caller,
        invitees: &[Invitee],
    ) -> Result<(), Denial> {
        let Knocks { recent, has_overflowed } = &self.state.knocks;
        let has_knocked = |station: &StationId| {
            *has_overflowed || recent.iter().any(|(knocker, ..)| knocker == station)
        };
        let mut strangers: Vec<_> = invitees.iter().map(|invitee| invitee.station).collect();
        strangers.retain(|station| !world.trusts(*station) && has_knocked(station));
        if strangers.is_empty() {
            return Ok(());
        }

        let ids: Vec<_> = strangers.iter().map(|station| &station.0[..]).collect();
        let who = Nonce(digest(&ids));
        caller.require(Consent::InviteStrangers(self.id, who), Ask::Always, || {
            let label = |station: &StationId| {
                let name = world.contact(*station).map(|contact| contact.name.quoted()).unwrap_or_default();
                format!("{name} ({})", world.describe(*station))
            };
            format!(
                "Invite station {}, which has knocked, to the forum {}? It can then read every post and write to every \
                 member, and becomes trusted: compare the fingerprint with `waystation status` there.",
                strangers.iter().map(label).collect::<Vec<_>>().join(" and "),
                self.state.name.quoted(),
            )
        })
    }
}
