//! Questions that one station asks another and waits for. Neither side queues them.

use serde::{Deserialize, Serialize};

use crate::{
    ask::Ask,
    contact::{Contact, Names},
    direct::Workplace,
    dispatch::Candidate,
    error::Failure,
    ids::{AskId, CollabId, Nonce, SessionCode},
    memory_sync::{Offered, Page, PageRequest},
    order::{OrderCall, OrderReply},
    term::LedgerPosition,
    text::{Name, Topic},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PeerQuery {
    /// Asks which of the collabs that have a seat on that station are meant.
    Find(Wanted),
    /// Like `Find`, but only for forums. Their members on that station are told who is asking.
    Knock(Wanted, Knocker),
    /// May a session of the asking station take this frozen collab over?
    #[serde(rename = "canvass")]
    TakeoverVote(CollabId),
    /// Which sessions there could be workers? It takes the grant `dispatch`.
    Scan {},
    /// Shows the secret of a pairing code. A query may be repeated, and `attempt` tells a repeat
    /// from a second use of the code.
    Pair { secret: Nonce, attempt: Nonce },
    /// Where do the sessions there work? Only a paired station is told.
    Workplaces {},
    /// What is this open ask of that station? Only a paired station is told.
    Ask(AskId),
    /// Only a paired station is obeyed.
    Order(Box<OrderCall>),
    /// Which workspaces does that station keep in step? Only a paired station is told.
    Workspaces {},
    /// The next of one's records. Only a paired station gets them.
    Records(PageRequest),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Wanted {
    Id(CollabId),
    Name(Name),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Knocker {
    pub session: SessionCode,
    pub names: Names,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Response {
    Found(Vec<Found>),
    Vote(Vote),
    Prospects(Vec<Candidate>),
    Paired,
    Workplaces(Vec<Workplace>),
    /// None if it is not open.
    Ask(Option<Box<Ask>>),
    Order(Result<OrderReply, Failure>),
    Workspaces(Vec<Offered>),
    Records(Page),
    NotGranted,
    RateLimited,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "mode", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Found {
    /// `host` is where to ask. None: the station that answers.
    Managed {
        collab_id: CollabId,
        name: Name,
        host: Option<Contact>,
    },
    Forum(FoundForum),
}

impl Found {
    pub fn id(&self) -> CollabId {
        match self {
            Self::Managed { collab_id, .. } | Self::Forum(FoundForum { collab_id, .. }) => {
                *collab_id
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FoundForum {
    pub collab_id: CollabId,
    pub name: Name,
    pub topic: Topic,
    pub member_count: usize,
    /// Its station's name.
    pub originator: Name,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Vote {
    /// The manager's station is silent here too. The position is that of this station's ledger.
    Silent(LedgerPosition),
    /// This station is the manager's, or hears from it.
    ManagerAnswers,
    /// Another station has just asked.
    Promised,
    Forked,
    /// This station has no seat, or does not know the asker as a member.
    NoSeat,
}
