//! What a list shows of a collab. It is all that a core keeps at hand of one that has ended.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use waystation_protocol::{
    dispatch::GroupStatus,
    ids::{CollabId, SessionId},
    ledger::{CollabState, FreezeReason},
    mode::ModeName,
    text::Name,
};

use crate::summary::{GroupSummary, SeatSummary, Summary};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outline {
    pub id: CollabId,
    pub name: Name,
    pub mode: ModeName,
    pub state: CollabState,
    pub member_count: usize,
    pub freeze: Option<FreezeReason>,
    /// This station's seats, present and past.
    pub seats: BTreeMap<SessionId, SeatSummary>,
    pub group: Option<GroupOutline>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GroupOutline {
    pub status: GroupStatus,
    pub slave_count: usize,
    pub task_count: usize,
}

/// What collabs are counted by.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Standing {
    pub mode: ModeName,
    pub state: CollabState,
    pub has_seats: bool,
}

impl Outline {
    pub fn standing(&self) -> Standing {
        Standing { mode: self.mode, state: self.state, has_seats: !self.seats.is_empty() }
    }
}

impl Summary {
    pub fn outline(&self) -> Outline {
        Outline {
            id: self.id,
            name: self.name.clone(),
            mode: self.mode,
            state: self.state,
            member_count: self.member_count,
            freeze: self.freeze(),
            seats: self.seats.clone(),
            group: self.group.as_ref().map(|group| GroupOutline {
                status: group.status,
                slave_count: group.slave_count,
                task_count: group.task_count,
            }),
        }
    }

    /// Whether the collab has ended, and nothing else in the core has work to do for it.
    pub fn is_over(&self) -> bool {
        let is_landing = |group: &GroupSummary| {
            group.branch.as_ref().is_some_and(|branch| branch.landing.is_some())
        };
        // One in which nobody has taken a seat counts against the limit on strangers' invitations.
        let was_used =
            !self.seats.is_empty() || self.conversation.is_some() || self.group.is_some();
        // The end of a turn is reported only to a conversation that has an actor.
        let is_watching = self.conversation.as_ref().is_some_and(|it| !it.watched.is_empty());
        self.state.has_ended()
            && was_used
            && !is_watching
            && self.partners.is_empty()
            && !self.group.as_ref().is_some_and(is_landing)
    }
}

#[cfg(test)]
mod tests {
    use waystation_protocol::{contact::Names, mail::Author};

    use super::*;
    use crate::{summary::ConversationSummary, world::World};

    #[test]
    fn an_ended_conversation_is_not_over_while_it_owes_an_idle_notice() {
        let session: SessionId = "ann".parse().unwrap();
        let names = Names { station: Name::fitted("station"), session: Name::fitted("ann") };
        let party = Author::new(World::bare(1).seat(&session), names);
        let is_over = |watched| {
            let parties = [party.clone(), party.clone()];
            let name = Name::fitted("ann+ann");
            let bare =
                Summary::bare(CollabId::NONE, name, ModeName::Direct, CollabState::Completed);
            let conversation = Some(ConversationSummary { parties, watched });
            Summary { conversation, ..bare }.is_over()
        };

        let message = "00000000-0000-0000-0000-000000000001".parse().unwrap();
        assert!(!is_over(vec![(session, message)]));
        assert!(is_over(Vec::new()));
    }
}
