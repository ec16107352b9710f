//! What each actor can be told. A sender imports the message, and never the actor that receives it.

mod asks;
mod call;
mod collabs;
mod discovery;
mod files;
mod gateway;
mod inbox;
mod memory;
mod peers;
mod sessions;
mod spawner;
mod store;
mod supervisor;

pub use asks::{AsksMsg, GivenAnswer};
pub use call::CollabCall;
#[cfg(test)]
pub use call::{CollabWork, HeldReply};
pub use collabs::{CollabMsg, CollabsMsg, Condition, Inbound, QuerySource, Settled, Watcher};
pub use discovery::{DiscoveryMsg, ProbeAnswer, ProbeAnswers};
pub use files::FilesMsg;
pub use gateway::{ConnectionId, ConnectionMsg, GatewayMsg};
pub use inbox::{InboxEntry, InboxPage, InboxQuery, SearchResult};
pub use memory::{MemoryMsg, ModelMsg, SyncMsg};
pub use peers::{HostEdit, KeyFinding, OwnKeyEvidence, PeersMsg};
pub use sessions::{
    AnswerReply, AttachOutcome, Client, HookReply, HookVisit, MailLease, NoticeFilter, PageReply,
    SessionMsg, SessionsMsg,
};
pub use spawner::SpawnerMsg;
pub use store::StoreMsg;
pub use supervisor::SupervisorMsg;

/// Tells an actor that keeps files in step with something that this has changed.
pub struct Outdated;
