//! A typed request or query on its way through a collab's mailbox, which holds messages of one type.

use waystation_protocol::{
    error::Failure,
    ids::{CallId, MsgId},
};
use waystation_rules::{
    collab::Target,
    machine::{CollabMachine, Output},
    request::{Denial, Query, Request, RequestKind, StoredReply},
    world::World,
};

use super::Watcher;
use crate::runtime::Reply;

pub struct CollabCall {
    pub kind: RequestKind,
    /// Set if an earlier attempt at this call may have been committed.
    pub repeats: Option<CallId>,
    /// For a send: who waits for the receipts of its message.
    pub watcher: Option<(MsgId, Watcher)>,
    pub work: Box<dyn CollabWork>,
}

/// A request or a query, with the place where its reply goes.
pub trait CollabWork: Send + Sync {
    fn run(self: Box<Self>, machine: &mut CollabMachine, world: &World) -> (Output, HeldReply);

    /// Gives the reply that an earlier attempt has committed.
    fn replay(self: Box<Self>, stored: &StoredReply);

    fn refuse(self: Box<Self>, failure: Failure);
}

/// A reply that waits for its step's commit, and is told how that has ended.
pub type HeldReply = Box<dyn FnOnce(Result<(), Failure>) + Send>;

impl CollabCall {
    /// `is_repeat`: the same call may have been made before.
    pub fn request<R: Request<Target: Target>>(
        call: CallId,
        is_repeat: bool,
        caller: R::Caller,
        request: R,
        reply: Reply<Result<R::Reply, Denial>>,
    ) -> Self {
        let work = Box::new(RequestWork { call, caller, request, reply });
        let repeats = if is_repeat { Some(call) } else { None };
        Self { kind: R::KIND, repeats, watcher: None, work }
    }

    pub fn query<Q: Query<Target: Target>>(
        query: Q,
        reply: Reply<Result<Q::Reply, Failure>>,
    ) -> Self {
        let work = Box::new(QueryWork { query, reply });
        Self { kind: RequestKind::Query, repeats: None, watcher: None, work }
    }
}

struct RequestWork<R: Request> {
    call: CallId,
    caller: R::Caller,
    request: R,
    reply: Reply<Result<R::Reply, Denial>>,
}

impl<R: Request<Target: Target>> CollabWork for RequestWork<R> {
    fn run(self: Box<Self>, machine: &mut CollabMachine, world: &World) -> (Output, HeldReply) {
        let Self { call, caller, request, reply } = *self;
        let (outcome, mut output) = machine.request(world, &caller, request);
        // The reply commits with the request's writes, so that a repeat finds both or neither. A request
        // that has written nothing can simply run again.
        if let Ok(outcome) = &outcome
            && !output.commit.is_empty()
        {
            output.commit.call = Some((call, StoredReply::new::<R>(outcome)));
        }
        let held = move |committed: Result<(), Failure>| {
            reply.send(committed.map_err(Denial::from).and(outcome))
        };
        (output, Box::new(held))
    }

    fn replay(self: Box<Self>, stored: &StoredReply) {
        self.reply.send(stored.read::<R>().map_err(Denial::from));
    }

    fn refuse(self: Box<Self>, failure: Failure) {
        self.reply.send(Err(failure.into()));
    }
}

struct QueryWork<Q: Query> {
    query: Q,
    reply: Reply<Result<Q::Reply, Failure>>,
}

impl<Q: Query<Target: Target>> CollabWork for QueryWork<Q> {
    fn run(self: Box<Self>, machine: &mut CollabMachine, world: &World) -> (Output, HeldReply) {
        let Self { query, reply } = *self;
        let outcome = machine.query(world, query);
        let held = move |committed: Result<(), Failure>| reply.send(committed.and(outcome));
        (Output::default(), Box::new(held))
    }

    /// A query has no call id, so nothing is ever stored for it.
    fn replay(self: Box<Self>, _: &StoredReply) {}

    fn refuse(self: Box<Self>, failure: Failure) {
        self.reply.send(Err(failure));
    }
}
