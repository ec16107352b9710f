//! What a session can ask of a managed collab, and of no other.

use crate::protocol::{
    error::{Code, Failure},
    ids::{InviteId, OfferId, StationId},
    query::Vote,
    text::{Name, Reason},
};

#[derive(Clone)]
pub enum Motion {
    /// Asks the manager at `home` for a seat.
    Join {
        request: InviteId,
        home: StationId,
        name: Name,
    },
    /// `wanted` names the session that asked.
    AnswerJoin {
        wanted: String,
        approve: bool,
        reason: Option<Reason>,
    },
    /// Offers the role to the member that these name.
    HandOver {
        offer: OfferId,
        station: Option<String>,
        session: Option<String>,
    },
    AnswerHandover {
        offer: OfferId,
        accept: bool,
        reason: Option<Reason>,
    },
    TakeOver,
    /// Finishes the takeover of a frozen collab, with the answers to its canvass.
    Seize {
        term: u32,
        votes: Vec<(StationId, Option<Vote>)>,
    },
    /// Ends this station's branch of a frozen collab.
    Terminate,
}

impl Motion {
    pub fn unsupported(mode: &str) -> Failure {
        let problem = Code::ModeUnsupported
            .because(format!("That is for a managed collab, and this is {mode}."));
        problem.hint("ws_list_collabs has each collab's mode.")
    }
}
