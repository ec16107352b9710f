//! The sessions of one bridge. Only a client that names its conversations can have more than one.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use actors::tools::cards;
use tokio::sync::{Mutex, Notify, watch};
use waystation_protocol::{ids::SessionId, ipc::ToolCard};

use super::{
    Identity, Session,
    client::Client,
    codex::{self, FirstBridge},
    gemini,
    identity::Given,
    notes::Notes,
    opencode::{self, Chat},
    proxy::Catalogue,
};
use crate::root::DataRoot;

/// A Gemini CLI whose hooks have not named its conversation by now is listed without that.
const HOOK_PATIENCE: Duration = Duration::from_secs(3);

pub struct Sessions {
    pub root: DataRoot,
    given: Given,
    /// Each with its conversation's id. The environment's settings apply to the first.
    open: Mutex<Vec<(Option<SessionId>, Arc<Session>)>>,
    first_of_codex: OnceLock<Option<FirstBridge>>,
    notes: OnceLock<Option<Notes>>,
    /// The tools to list, if they are not those that the bridge has started with.
    pub other_tools: watch::Sender<Catalogue>,
}

impl Sessions {
    pub fn new(root: DataRoot, given: Given) -> Arc<Self> {
        Arc::new(Self {
            root,
            given,
            open: Mutex::default(),
            first_of_codex: OnceLock::new(),
            notes: OnceLock::new(),
            other_tools: watch::Sender::new(None),
        })
    }

    pub fn tools(&self) -> Vec<ToolCard> {
        self.other_tools.borrow().clone().unwrap_or_else(|| cards(self.given.toolset()))
    }

    /// Makes the client's session visible before any call. A failure shows in the first call.
    pub async fn greet(self: &Arc<Self>, name: &str) {
        if name == codex::CLIENT_NAME
            && self.first_of_codex.get_or_init(|| FirstBridge::claim(&self.root)).is_none()
        {
            return;
        }
        let notes = self.notes.get_or_init(|| match name {
            gemini::CLIENT_NAME => Notes::of_client_process(&self.root),
            opencode::CLIENT_NAME => Notes::of_opencode_plugin(&self.root),
            _ => None,
        });
        if let Some(notes) = notes {
            tokio::spawn(self.clone().follow_notes(name.into(), notes.clone()));
        }

        let identity = Identity::of_client(name, self.given.clone());
        // A conversation that is resumed must not first be listed as a new session.
        let awaits_hook = name == gemini::CLIENT_NAME && notes.is_some() && !self.given.has_id();
        if identity.is_live_session() && !awaits_hook {
            let _ = self.find_or_open(name, None, Some(identity)).await;
        }
    }

    /// The conversation that the client's hooks have last named.
    pub fn noted(&self, name: &str) -> Option<Client> {
        let notes = self.notes.get()?.as_ref()?;
        match name {
            gemini::CLIENT_NAME => gemini::Conversation::noted_in(notes).map(Client::Gemini),
            _ => Some(Client::Opencode(Chat::named(notes.conversation()?))),
        }
    }

    /// What shows that the client has taken the `result` that is about to be written, if writing it does not.
    pub fn receipt(&self, result: &str) -> Option<gemini::Receipt> {
        let notes = self.notes.get()?.as_ref().filter(|notes| notes.conversation().is_some())?;
        Notes::of_opencode_plugin(&self.root)
            .is_none()
            .then(|| gemini::Receipt::expected_in(notes, result))
    }

    async fn follow_notes(self: Arc<Self>, name: String, notes: Notes) {
        let changed = Arc::new(Notify::new());
        let change = changed.clone();
        // Without a watcher, a conversation is noticed at its next call.
        let _watcher = notes.watch(&self.root, move || change.notify_one());
        if name == gemini::CLIENT_NAME && notes.conversation().is_none() {
            let _ = tokio::time::timeout(HOOK_PATIENCE, changed.notified()).await;
        }
        loop {
            let conversation = self.noted(&name);
            if conversation.is_some() || name == gemini::CLIENT_NAME {
                let _ = self.find_or_open(&name, conversation, None).await;
            }
            changed.notified().await;
        }
    }

    /// Finds or opens the session of `conversation`. It takes over a session that was opened before any
    /// conversation was named.
    pub async fn find_or_open(
        &self,
        name: &str,
        conversation: Option<Client>,
        known: Option<Identity>,
    ) -> anyhow::Result<Arc<Session>> {
        let mut sessions = self.open.lock().await;
        let id = conversation.as_ref().and_then(Client::session_id);
        // A Codex subagent may have this bridge to itself, while its parent has another.
        let subagent = match &conversation {
            Some(Client::Codex(thread)) if thread.is_subagent() => Some(thread.id.clone()),
            _ => None,
        };
        // Gemini CLI shows one conversation at a time, and its session goes on after `/clear`.
        let has_only_one = name == gemini::CLIENT_NAME;
        let is_its = |owner: &Option<SessionId>| {
            has_only_one || id.is_none() || owner.is_none() || *owner == id || *owner == subagent
        };
        if let Some((owner, session)) = sessions.iter_mut().find(|(owner, _)| is_its(owner)) {
            let is_known_parent = owner.is_some() && subagent.is_some();
            if let Some(conversation) = conversation
                && !is_known_parent
            {
                *owner = id;
                session.follow(conversation);
            }
            return Ok(session.clone());
        }

        let given = if sessions.is_empty() { self.given.clone() } else { Given::default() };
        let mut identity = known.unwrap_or_else(|| Identity::of_client(name, given));
        if let Some(conversation) = conversation {
            identity.client = conversation;
        }
        if subagent.is_some() {
            identity = identity.into_subagent();
        }
        let session = Arc::new(Session::open(self.root.clone(), identity).await?);
        if sessions.is_empty() {
            let at_start = cards(self.given.toolset());
            tokio::spawn(follow_tools(
                session.catalogue.clone(),
                at_start,
                self.other_tools.clone(),
            ));
        }
        sessions.push((subagent.or(id), session.clone()));
        Ok(session)
    }
}

/// The tools change when the session becomes a worker or stops being one, or the core is of another release.
async fn follow_tools(
    mut catalogue: watch::Receiver<Catalogue>,
    at_start: Vec<ToolCard>,
    other_tools: watch::Sender<Catalogue>,
) {
    while catalogue.changed().await.is_ok() {
        let now = catalogue.borrow_and_update().clone().filter(|tools| *tools != at_start);
        if now != *other_tools.borrow() {
            other_tools.send_replace(now);
        }
    }
}
