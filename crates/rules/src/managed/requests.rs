//! What a session can ask of a managed collab and of no other, each with its reply.

use serde::{Deserialize, Serialize};
use waystation_protocol::{
    ids::{CollabId, InviteId, OfferId, SeatId, StationId},
    ledger::CollabSeed,
    query::Vote,
    text::{Name, Reason},
    time::Timestamp,
};

use super::Managed;
use crate::{
    arguments::{InvitesSent, NewCollab},
    request::{Caller, Denial, Done, Request, RequestKind},
    step::Step,
    world::World,
};

/// Creates the collab, with the caller as its manager.
#[derive(Clone)]
pub struct Create(pub NewCollab);

impl Request for Create {
    type Target = Managed;
    type Caller = Caller;
    type Reply = InvitesSent;
    const KIND: RequestKind = RequestKind::Open;
    const STORED_UNDER: &[&str] = &["invited"];

    fn open(&self, _: CollabId, world: &World, _: &Caller) -> Option<Managed> {
        let NewCollab { nonce, name, topic, .. } = &self.0;
        let seed = CollabSeed { origin: world.me, nonce: *nonce };
        Some(Managed::new(seed, name.clone(), topic.clone()))
    }

    fn run(
        self,
        managed: &mut Managed,
        step: &mut Step,
        caller: &Caller,
    ) -> Result<InvitesSent, Denial> {
        Ok(managed.change(step, |managed, step| managed.create(step, &caller.session, &self.0))?)
    }
}

/// Asks the manager at `home` for a seat.
#[derive(Clone)]
pub struct Join {
    pub request: InviteId,
    pub home: StationId,
    pub name: Name,
}

impl Request for Join {
    type Target = Managed;
    type Caller = Caller;
    type Reply = Done;
    const KIND: RequestKind = RequestKind::Open;

    fn open(&self, id: CollabId, _: &World, _: &Caller) -> Option<Managed> {
        Some(Managed::heard_of(id, self.home, self.name.clone()))
    }

    fn run(self, managed: &mut Managed, step: &mut Step, caller: &Caller) -> Result<Done, Denial> {
        managed.change(step, |managed, step| {
            managed.ask_to_join(step, &caller.session, self.request, self.home)
        })?;
        Ok(Done::Done)
    }
}

/// The manager answers a request to join.
#[derive(Clone)]
pub struct AnswerJoin {
    /// Names the session that asked.
    pub wanted: String,
    pub approve: bool,
    pub reason: Option<Reason>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum JoinOutcome {
    Admitted(SeatId),
    Declined,
}

impl Request for AnswerJoin {
    type Target = Managed;
    type Caller = Caller;
    type Reply = JoinOutcome;

    fn run(
        self,
        managed: &mut Managed,
        step: &mut Step,
        caller: &Caller,
    ) -> Result<JoinOutcome, Denial> {
        let Self { wanted, approve, reason } = self;
        managed.change(step, |managed, step| {
            managed.answer_request(step, caller, &wanted, approve, reason)
        })
    }
}

/// Offers the manager's role to the member that `station` and `session` name.
#[derive(Clone)]
pub struct OfferRole {
    pub offer: OfferId,
    pub station: Option<String>,
    pub session: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RoleOffered {
    pub offer: OfferId,
    pub expires: Timestamp,
}

impl Request for OfferRole {
    type Target = Managed;
    type Caller = Caller;
    type Reply = RoleOffered;
    const STORED_UNDER: &[&str] = &["offered"];

    fn run(
        self,
        managed: &mut Managed,
        step: &mut Step,
        caller: &Caller,
    ) -> Result<RoleOffered, Denial> {
        let Self { offer, station, session } = self;
        Ok(managed.change(step, |managed, step| {
            managed.offer_role(step, &caller.session, offer, station.as_deref(), session.as_deref())
        })?)
    }
}

/// A member answers an offer of the role.
#[derive(Clone)]
pub struct AnswerOffer {
    pub offer: OfferId,
    pub accept: bool,
    pub reason: Option<Reason>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OfferOutcome {
    /// The manager's station has been asked for the role.
    Asked,
    Declined,
}

impl Request for AnswerOffer {
    type Target = Managed;
    type Caller = Caller;
    type Reply = OfferOutcome;

    fn run(
        self,
        managed: &mut Managed,
        step: &mut Step,
        caller: &Caller,
    ) -> Result<OfferOutcome, Denial> {
        let Self { offer, accept, reason } = self;
        managed
            .change(step, |managed, step| managed.answer_offer(step, caller, offer, accept, reason))
    }
}

/// Asks for the role of a manager who is silent, or who has only just inherited it.
#[derive(Clone)]
pub struct TakeOver;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TakeOverOutcome {
    /// The collab is frozen. The caller collects these stations' votes, and gives them to
    /// [`FinishTakeover`].
    #[serde(rename = "canvass")]
    CollectVotes { term: u32, stations: Vec<StationId> },
    /// The manager's station has been asked for the role.
    Asked,
    /// The call is a repeat, and its [`FinishTakeover`] has been committed.
    Done,
}

impl Request for TakeOver {
    type Target = Managed;
    type Caller = Caller;
    type Reply = TakeOverOutcome;

    fn run(
        self,
        managed: &mut Managed,
        step: &mut Step,
        caller: &Caller,
    ) -> Result<TakeOverOutcome, Denial> {
        if managed.state.replica.freeze.is_some() {
            return managed.canvass(step, caller);
        }
        managed.change(step, |managed, step| managed.ask_in_window(step, caller))?;
        Ok(TakeOverOutcome::Asked)
    }
}

/// Finishes the takeover of a frozen collab.
#[derive(Clone)]
pub struct FinishTakeover {
    pub term: u32,
    /// None for a station that did not answer.
    pub votes: Vec<(StationId, Option<Vote>)>,
}

impl Request for FinishTakeover {
    type Target = Managed;
    type Caller = Caller;
    type Reply = Done;

    fn run(self, managed: &mut Managed, step: &mut Step, caller: &Caller) -> Result<Done, Denial> {
        managed.change(step, |managed, step| {
            managed.seize(step, &caller.session, self.term, &self.votes)
        })?;
        Ok(Done::Done)
    }
}

/// Ends this station's branch of a frozen collab.
#[derive(Clone)]
pub struct Terminate;

impl Request for Terminate {
    type Target = Managed;
    type Caller = Caller;
    type Reply = Done;

    fn run(self, managed: &mut Managed, step: &mut Step, caller: &Caller) -> Result<Done, Denial> {
        managed.change(step, |managed, step| managed.terminate(step, &caller.session))?;
        Ok(Done::Done)
    }
}
