//! Messages for the actor that keeps what waits for the person.

use std::{path::PathBuf, sync::Arc};

use waystation_protocol::{
    ask::{Answer, Ask, AskContent, Closing, PermissionRequest},
    error::Failure,
    ids::{AskId, CallId, MsgId, SessionId, StationId},
    person::{ActedFrom, Action},
    query::PeerQuery,
};

use super::QuerySource;
use crate::runtime::Reply;

pub enum AsksMsg {
    /// Something that an ask may be about has changed.
    Outdated,
    /// The memory in this folder may have other pending rules.
    MemoryChanged(PathBuf),
    /// Answered once the list has all that is known of, with the copies fetched.
    Refresh(Reply<()>),
    /// A session's question. The same message makes one ask, however often it comes.
    Question(SessionId, MsgId, Box<AskContent>, Reply<Result<AskId, Failure>>),
    /// Answered once that ask has ended.
    Await(AskId, Reply<Closing>),
    /// A hook of this session waits. Its ask is withdrawn once the reply is abandoned.
    Permission(SessionId, Box<PermissionRequest>, Reply<Closing>),
    Answer(Box<GivenAnswer>, Reply<Result<Action, Failure>>),
    /// Another station asks for an ask, or passes on an order.
    Query(QuerySource, PeerQuery),
    Fetched(Arc<Ask>),
    /// All that was to be fetched from the station has been tried.
    FetchEnded {
        station: StationId,
        has_failed: bool,
    },
    /// A run of `notifyCommand` has ended.
    Notified,
}

#[derive(Clone)]
pub struct GivenAnswer {
    pub ask: AskId,
    pub answer: Answer,
    pub from: ActedFrom,
    pub call: CallId,
}
