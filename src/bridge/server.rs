//! The MCP server. It lists the tools by itself, and leaves every call to the core.
//!
//! Up to revision 2025-11-25, a client names itself once, in a handshake. From 2026-07-28 on there is
//! none, and each request names its client.

use std::sync::Arc;

use actors::tools::INSTRUCTIONS;
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock,
        DiscoverRequestMethod, DiscoverResult, Implementation, ListToolsResult, MetaObject,
        PaginatedRequestParams, ServerCapabilities, ServerConfig, SubscriptionFilter, Tool,
        ToolAnnotations,
    },
    service::{NotificationContext, RequestContext, SubscriptionContext},
};
use tokio::sync::OnceCell;
use waystation_protocol::{
    VERSION,
    consent::{Dialog, Question},
    error::{Code, Failure},
    ipc::{Origin, ToolCard, ToolResult},
};

use super::{
    PendingLease, Session,
    claude::callers,
    client::Client,
    codex,
    dialog::{self, AskedCall, OpenDialogs, Withheld},
    gemini,
    identity::Given,
    sessions::Sessions,
    stdio::LeaseSender,
};
use crate::root::DataRoot;

pub struct Server {
    sessions: Arc<Sessions>,
    leases: LeaseSender,
    greeted: OnceCell<()>,
    dialogs: OpenDialogs,
    /// This is the plugin's server, and set-up has registered another. It lists no tool and is no session.
    stands_down: bool,
}

/// How one round of a call ends.
enum Outcome {
    Answered(ToolResult, Option<PendingLease>),
    /// The client is to show a dialog, and then to repeat the call.
    Asks(CallToolResponse),
}

fn name_in(context: &RequestContext<RoleServer>) -> String {
    context.client_info().map(|client| client.name).unwrap_or_default()
}

impl Server {
    pub fn new(root: DataRoot, given: Given, leases: LeaseSender, stands_down: bool) -> Self {
        Self {
            stands_down,
            sessions: Sessions::new(root, given),
            leases,
            greeted: OnceCell::new(),
            dialogs: OpenDialogs::default(),
        }
    }

    async fn greet(&self, name: &str) {
        if !self.stands_down {
            self.greeted.get_or_init(|| self.sessions.greet(name)).await;
        }
    }

    /// Makes the call. If the core has a question for the user, the call is made again with the answer.
    /// Returns None if the client has cancelled it.
    async fn call(
        &self,
        mut request: CallToolRequestParams,
        context: &RequestContext<RoleServer>,
    ) -> Option<Outcome> {
        let name = name_in(context);
        self.greet(&name).await;
        let mut arguments = request.arguments.take().unwrap_or_default();
        let conversation = match name.as_str() {
            gemini::CLIENT_NAME => self.sessions.noted(&name),
            _ => Client::of_call(&name, &context.meta, &mut arguments),
        };
        let origin = callers::take(&self.sessions.root, &context.meta).unwrap_or_else(|| Origin {
            is_subagent: conversation.as_ref().is_some_and(Client::is_subagent),
            ..Origin::default()
        });
        let may_ask = conversation.as_ref().map(Client::answers_dialogs);
        let session = match self.sessions.find_or_open(&name, conversation, None).await {
            Ok(session) => session,
            Err(error) => return Some(failed(Code::InternalError.because(format!("{error:#}")))),
        };

        let call = AskedCall { tool: request.name.to_string(), arguments, origin };
        if name == codex::CLIENT_NAME && call.tool == codex::NAMING_TOOL {
            return await_listing(&session, context).await;
        }
        if let Some(state) = &request.request_state {
            return match self.dialogs.close(state, &call, request.input_responses) {
                Ok((first, question, answer)) => {
                    finish(&session, &first, &question, answer, context).await
                }
                Err(withheld) => Some(failed(withheld.into())),
            };
        }

        let can_ask = may_ask.unwrap_or(session.answers_dialogs) && dialog::is_declared(context);
        let offer = if can_ask { Dialog::Available } else { Dialog::Unavailable };
        let (result, lease) = attempt(&session, &call, offer, context).await?;
        let Some(question) = result.question else { return Some(Outcome::Answered(result, lease)) };
        if context.protocol_version().is_some_and(|version| !version.has_initialize()) {
            return Some(Outcome::Asks(self.dialogs.open(call, question).into()));
        }
        let answer = dialog::ask(context, &question).await;
        finish(&session, &call, &question, answer, context).await
    }
}

fn failed(failure: Failure) -> Outcome {
    Outcome::Answered(failure.into(), None)
}

async fn attempt(
    session: &Session,
    AskedCall { tool, arguments, origin }: &AskedCall,
    dialog: Dialog,
    context: &RequestContext<RoleServer>,
) -> Option<(ToolResult, Option<PendingLease>)> {
    context
        .ct
        .run_until_cancelled(session.call(tool.clone(), arguments.clone(), dialog, origin.clone()))
        .await
}

async fn finish(
    session: &Session,
    call: &AskedCall,
    question: &Question,
    answer: Result<(), Withheld>,
    context: &RequestContext<RoleServer>,
) -> Option<Outcome> {
    let dialog = match answer {
        Ok(()) => Dialog::Accepted(question.subject.clone()),
        Err(Withheld::Declined) if question.is_optional => Dialog::Declined,
        Err(Withheld::Unanswered(_)) if question.is_optional => Dialog::Unavailable,
        Err(withheld) => return Some(failed(withheld.into())),
    };
    let (result, lease) = attempt(session, call, dialog, context).await?;
    Some(Outcome::Answered(result, lease))
}

/// Answers Codex's hook once the core knows the thread, so that the prompt's hook finds its session.
/// Any call shows that, and this one changes nothing.
async fn await_listing(session: &Session, context: &RequestContext<RoleServer>) -> Option<Outcome> {
    let call = AskedCall {
        tool: "ws_list_collabs".into(),
        arguments: Default::default(),
        origin: Origin::default(),
    };
    attempt(session, &call, Dialog::Unavailable, context).await?;
    Some(Outcome::Answered(ToolResult { ok: true, json: "{}".into(), question: None }, None))
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder().enable_tools().enable_tool_list_changed();
        let info = ServerConfig::new(capabilities.build())
            .with_server_info(Implementation::new("waystation", VERSION));
        if self.stands_down { info } else { info.with_instructions(INSTRUCTIONS) }
    }

    async fn discover(
        &self,
        context: RequestContext<RoleServer>,
    ) -> Result<DiscoverResult, ErrorData> {
        // On this error, a client goes on with a handshake.
        if context.client_capabilities().is_some_and(|client| codex::shares_servers(&client)) {
            return Err(ErrorData::method_not_found::<DiscoverRequestMethod>());
        }
        Ok(DiscoverResult::from_server_info(
            self.supported_protocol_versions().into_owned(),
            self.get_info(),
        ))
    }

    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let mut tools = self.sessions.other_tools.subscribe();
        let client = context.peer.clone();
        tokio::spawn(async move {
            while tools.changed().await.is_ok() {
                let _ = client.notify_tool_list_changed().await;
            }
        });
        if let Some(info) = context.peer.peer_info() {
            self.greet(&info.client_info.name).await;
        }
    }

    fn accepted_subscription_filter(
        &self,
        requested: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        Some(requested.clone())
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let mut tools = self.sessions.other_tools.subscribe();
        // They may have changed between the client's listing and this request.
        if tools.borrow().is_some() {
            tools.mark_changed();
        }
        loop {
            tokio::select! {
                () = context.cancelled() => return Ok(()),
                Ok(()) = tools.changed() => drop(context.sink().notify_tool_list_changed().await),
            }
        }
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        self.greet(&name_in(&context)).await;
        let tools = if self.stands_down { Vec::new() } else { self.sessions.tools() };
        Ok(ListToolsResult::with_all_items(tools.into_iter().map(describe).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let (ToolResult { ok, json, .. }, lease) = match self.call(request, &context).await {
            Some(Outcome::Answered(result, lease)) => (result, lease),
            Some(Outcome::Asks(response)) => return Ok(response),
            None => return Err(ErrorData::internal_error("cancelled", None)),
        };
        // The reply to a cancelled call is never written, so its lease is dropped here.
        if let Some(lease) = lease
            && !context.ct.is_cancelled()
        {
            let _ = self.leases.send((context.id, (lease, self.sessions.receipt(&json))));
        }

        let content = vec![ContentBlock::text(json)];
        let result =
            if ok { CallToolResult::success(content) } else { CallToolResult::error(content) };
        Ok(result.into())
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
