//! The MCP server. It lists the tools by itself, and leaves every call to the core.

use std::{
    borrow::Cow,
    sync::{Arc, OnceLock},
};

use actors::tools::{INSTRUCTIONS, cards};
use rmcp::{
    ErrorData, Peer, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
        JsonObject, ListToolsResult, MetaObject, PaginatedRequestParams, ProtocolVersion,
        ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
    },
    service::{NotificationContext, RequestContext},
};
use tokio::sync::{Mutex, watch};
use waystation_protocol::{
    VERSION,
    consent::Dialog,
    error::{Code, Failure},
    ids::SessionId,
    ipc::{Origin, ToolCard, ToolResult},
    session::Toolset,
};

use super::{
    Identity, PendingLease, Session,
    claude::callers,
    client::Client,
    codex::{self, FirstBridge},
    dialog::{self, Withheld},
    identity::Given,
    proxy::Catalogue,
    stdio::LeaseSender,
};
use crate::root::DataRoot;

/// Elicitation fails on the next version, and clients fall back to this one at once.
const NEWEST_PROTOCOL: ProtocolVersion = ProtocolVersion::V_2025_11_25;

pub struct Server {
    root: DataRoot,
    given: Given,
    leases: LeaseSender,
    /// The open sessions, each with its conversation's id. The environment's settings apply to the
    /// first. Only a client that names its conversations has more than one.
    sessions: Mutex<Vec<(Option<SessionId>, Arc<Session>)>>,
    first_of_codex: OnceLock<Option<FirstBridge>>,
}

fn name_of(client: &Peer<RoleServer>) -> String {
    client.peer_info().map(|info| info.client_info.name.clone()).unwrap_or_default()
}

impl Server {
    pub fn new(root: DataRoot, given: Given, leases: LeaseSender) -> Self {
        Self { root, given, leases, sessions: Mutex::default(), first_of_codex: OnceLock::new() }
    }

    /// Finds or opens the session of `conversation`. It takes over a session that was opened before any
    /// conversation was named.
    async fn session(
        &self,
        client: &Peer<RoleServer>,
        conversation: Option<Client>,
        known: Option<Identity>,
    ) -> anyhow::Result<Arc<Session>> {
        let mut sessions = self.sessions.lock().await;
        let id = conversation.as_ref().and_then(Client::session_id);
        // A Codex subagent may have this bridge to itself, while its parent has another.
        let subagent = match &conversation {
            Some(Client::Codex(thread)) if thread.is_subagent() => Some(thread.id.clone()),
            _ => None,
        };
        let is_its = |owner: &Option<SessionId>| {
            id.is_none() || owner.is_none() || *owner == id || *owner == subagent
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
        let mut identity = known.unwrap_or_else(|| Identity::of_client(&name_of(client), given));
        if let Some(conversation) = conversation {
            identity.client = conversation;
        }
        if subagent.is_some() {
            identity = identity.into_subagent();
        }
        let session = Arc::new(Session::open(self.root.clone(), identity).await?);
        if sessions.is_empty() {
            tokio::spawn(announce_changes(
                session.catalogue.clone(),
                self.given.toolset(),
                client.clone(),
            ));
        }
        sessions.push((subagent.or(id), session.clone()));
        Ok(session)
    }
}

/// Tells the client when its tools change: the session has become a worker or stopped being one, or
/// the core is of another release.
async fn announce_changes(
    mut catalogue: watch::Receiver<Catalogue>,
    at_start: Toolset,
    client: Peer<RoleServer>,
) {
    let mut listed = None;
    while catalogue.changed().await.is_ok() {
        let now = match catalogue.borrow_and_update().clone() {
            Some(theirs) if theirs != cards(at_start) => Some(theirs),
            _ => None,
        };
        if now != listed {
            listed = now;
            let _ = client.notify_tool_list_changed().await;
        }
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(
            ServerCapabilities::builder().enable_tools().enable_tool_list_changed().build(),
        )
        .with_protocol_version(NEWEST_PROTOCOL)
        .with_server_info(Implementation::new("waystation", VERSION))
        .with_instructions(INSTRUCTIONS)
    }

    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        ProtocolVersion::known_up_to(&NEWEST_PROTOCOL).into()
    }

    /// A session is visible from here on, before any call.
    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let name = name_of(&context.peer);
        if name == codex::CLIENT_NAME
            && self.first_of_codex.get_or_init(|| FirstBridge::claim(&self.root)).is_none()
        {
            return;
        }
        let identity = Identity::of_client(&name, self.given.clone());
        if identity.is_live_session() {
            // A failure shows in the first call.
            let _ = self.session(&context.peer, None, Some(identity)).await;
        }
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let cores = match self.sessions.lock().await.first() {
            Some((_, session)) => session.catalogue.borrow().clone(),
            None => None,
        };
        let tools = cores
            .unwrap_or_else(|| cards(self.given.toolset()))
            .into_iter()
            .map(describe)
            .collect();
        Ok(ListToolsResult::with_all_items(tools))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let tool = request.name;
        let mut arguments = request.arguments.unwrap_or_default();
        let conversation = Client::of_call(&name_of(&context.peer), &context.meta, &mut arguments);
        let origin = callers::take(&self.root, &context.meta).unwrap_or_else(|| Origin {
            is_subagent: conversation.as_ref().is_some_and(Client::is_subagent),
            ..Origin::default()
        });
        let may_ask = conversation.as_ref().map(Client::answers_dialogs);

        let ToolResult { ok, json, .. } =
            match self.session(&context.peer, conversation, None).await {
                Ok(session) => {
                    let can_ask =
                        may_ask.unwrap_or(session.answers_dialogs) && dialog::is_declared(&context);
                    let answer =
                        call(&session, (&tool, arguments, origin), can_ask, &context).await;
                    let (result, lease) =
                        answer.ok_or_else(|| ErrorData::internal_error("cancelled", None))?;
                    // The reply to a cancelled call is never written, so its lease is dropped here.
                    if let Some(lease) = lease
                        && !context.ct.is_cancelled()
                    {
                        let _ = self.leases.send((context.id, lease));
                    }
                    result
                }
                Err(error) => Code::InternalError.because(format!("{error:#}")).into(),
            };

        let content = vec![ContentBlock::text(json)];
        let result =
            if ok { CallToolResult::success(content) } else { CallToolResult::error(content) };
        Ok(result.into())
    }
}

/// Makes the call. If the core has a question for the user, it shows the dialog and repeats the call
/// with the answer. Returns None if the client has cancelled the call.
async fn call(
    session: &Session,
    (tool, arguments, origin): (&str, JsonObject, Origin),
    can_ask: bool,
    context: &RequestContext<RoleServer>,
) -> Option<(ToolResult, Option<PendingLease>)> {
    let attempt = |dialog| {
        let call = session.call(tool.to_string(), arguments.clone(), dialog, origin.clone());
        context.ct.run_until_cancelled(call)
    };
    let first = attempt(if can_ask { Dialog::Available } else { Dialog::Unavailable }).await?;
    let Some(question) = &first.0.question else { return Some(first) };
    match dialog::ask(context, question).await {
        Ok(()) => attempt(Dialog::Accepted(question.subject.clone())).await,
        Err(Withheld::Declined) if question.is_optional => attempt(Dialog::Declined).await,
        Err(Withheld::Unanswered(_)) if question.is_optional => attempt(Dialog::Unavailable).await,
        Err(withheld) => Some((Failure::from(withheld).into(), None)),
    }
}

fn describe(card: ToolCard) -> Tool {
    let mut tool = Tool::new(card.name, card.about, card.schema);
    if card.read_only {
        tool.annotations = Some(ToolAnnotations::new().read_only(true));
    }
    if card.always_loaded {
        let always_loaded = [("anthropic/alwaysLoad".to_owned(), true.into())];
        tool.meta = Some(MetaObject(always_loaded.into_iter().collect()));
    }
    tool
}
