//! What is stored of a group as one piece. It changes with the roster, not with each task.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{
    directory::World,
    protocol::{
        ids::{ClaimId, CollabId, SeatId, SessionId},
        mail::Author,
        session::Attendance,
        text::{Name, Topic},
        time::Timestamp,
    },
};

/// More than a station can have sessions, so that there is always one to forget that has closed.
const MAX_PAST: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum GroupStatus {
    /// Only within the step that creates it.
    New,
    Active,
    /// The master is silent or gone, and another may take over.
    PendingTakeover,
    Ended,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct State {
    pub(super) id: CollabId,
    pub(super) name: Name,
    pub(super) topic: Option<Topic>,
    pub(super) status: GroupStatus,
    pub(super) master: Author,
    pub(super) master_seen_at: Timestamp,
    pub(super) auto_claim: bool,
    #[serde(with = "as_list")]
    pub(super) workers: BTreeMap<SeatId, Worker>,
    pub(super) muted: BTreeSet<SeatId>,
    /// The last claim of each session that is still open.
    pub(super) claims: BTreeMap<SessionId, Claim>,
    /// Oldest first.
    pub(super) past: Vec<(SeatId, Parting)>,
    /// What the master was last told is wrong with the rules file.
    pub(super) rules_problem: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Worker {
    pub who: Author,
    pub attendance: Attendance,
    pub bound_at: Timestamp,
    /// The master has been told that it is blocked, and it has not stirred since.
    pub is_blocked: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Claim {
    pub id: ClaimId,
    pub expires: Timestamp,
    pub state: ClaimState,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum ClaimState {
    Open,
    Approved,
    Declined,
    Expired,
}

/// How a seat came to an end.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Parting {
    Left,
    Released,
    /// Its session stayed closed past its grace.
    Lapsed,
    /// Another master took over.
    Displaced,
}

impl State {
    pub(super) fn new(id: CollabId, name: Name, master: Author) -> Self {
        Self {
            id,
            name,
            topic: None,
            status: GroupStatus::New,
            master,
            master_seen_at: Timestamp::default(),
            auto_claim: false,
            workers: BTreeMap::new(),
            muted: BTreeSet::new(),
            claims: BTreeMap::new(),
            past: Vec::new(),
            rules_problem: None,
        }
    }

    /// The master, for as long as another can succeed it.
    pub fn role_holder(&self) -> Option<&SessionId> {
        (self.status != GroupStatus::Ended).then_some(&self.master.seat.session)
    }

    pub(super) fn parting(&self, seat: &SeatId) -> Option<Parting> {
        self.past.iter().find(|(past, _)| past == seat).map(|(_, parting)| *parting)
    }

    pub(super) fn forget_parting(&mut self, seat: &SeatId) {
        self.past.retain(|(past, _)| past != seat);
    }

    pub(super) fn note_parting(&mut self, world: &World, seat: SeatId, parting: Parting) {
        if self.past.len() >= MAX_PAST {
            self.past
                .extract_if(.., |(past, _)| !world.sessions.contains_key(&past.session))
                .next();
        }
        self.muted.remove(&seat);
        self.past.push((seat, parting));
    }
}

/// JSON has no keys but strings, and each worker holds its own.
mod as_list {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::{BTreeMap, SeatId, Worker};

    type Workers = BTreeMap<SeatId, Worker>;

    pub fn serialize<S: Serializer>(workers: &Workers, out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(workers.values())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Workers, D::Error> {
        let workers = Vec::<Worker>::deserialize(input)?;
        Ok(workers.into_iter().map(|worker| (worker.who.seat.clone(), worker)).collect())
    }
}
