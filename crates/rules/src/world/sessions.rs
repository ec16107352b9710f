//! A session of this station.

use waystation_protocol::{
    consent::Gates,
    ids::SessionId,
    ipc::Profile,
    session::{Presence, SessionCard, SessionKind},
    text::Name,
    time::Timestamp,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Session {
    pub kind: SessionKind,
    pub profile: Profile,
    pub hook_key: Option<String>,
    /// While its bridge is connected: the client's id for the conversation that it shows.
    pub conversation: Option<SessionId>,
    /// The session's own settings of the gates, which override the config.
    pub gates: Gates<Option<bool>>,
}

impl Session {
    pub fn new(kind: SessionKind, profile: Profile) -> Self {
        Self { kind, profile, hook_key: None, conversation: None, gates: Gates::default() }
    }

    /// Whether this session has left the conversation `id` behind, as by `/clear`, so that the
    /// client with `hook_key` has resumed it. That is so if this session now shows another
    /// conversation, and runs in another client.
    pub fn has_left(&self, id: &SessionId, hook_key: Option<&String>) -> bool {
        let is_same_client = hook_key.is_some() && hook_key == self.hook_key.as_ref();
        !is_same_client && self.conversation.as_ref().is_some_and(|shown| shown != id)
    }

    pub fn card(&self, id: &SessionId) -> SessionCard {
        let Profile { name, presence, .. } = self.profile.clone();
        SessionCard { session_code: id.code(), name: Some(name), presence: Some(presence) }
    }

    /// Whether an invitation to the whole station is for this session too.
    pub fn is_live(&self) -> bool {
        self.kind == SessionKind::Command || self.profile.presence != Presence::Away
    }
}

/// A session that has outstayed its grace, and can be resumed.
#[derive(Clone, Debug, PartialEq)]
pub struct ClosedSession {
    pub kind: SessionKind,
    pub name: Name,
    pub since: Timestamp,
}
