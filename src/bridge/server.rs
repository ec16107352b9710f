//! The MCP server. It lists the tools by itself, and leaves every call to the core.

use std::borrow::Cow;

use actors::{
    protocol::{VERSION, consent::Dialog, error::Code, ipc::ToolResult},
    tools::{CATALOGUE, INSTRUCTIONS, Listing},
};
use rmcp::{
    ErrorData, Peer, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
        ListToolsResult, MetaObject, PaginatedRequestParams, ProtocolVersion, ServerCapabilities,
        ServerConfig, Tool, ToolAnnotations,
    },
    service::{NotificationContext, RequestContext},
};
use tokio::sync::OnceCell;

use super::{Handover, Identity, Session, dialog, identity::Given, stdio::Handovers};
use crate::root::DataRoot;

/// Elicitation fails on the next version, and clients fall back to this one at once.
const NEWEST_PROTOCOL: ProtocolVersion = ProtocolVersion::V_2025_11_25;

pub struct Server {
    root: DataRoot,
    given: Given,
    handovers: Handovers,
    session: OnceCell<Session>,
}

impl Server {
    pub fn new(root: DataRoot, given: Given, handovers: Handovers) -> Self {
        Self { root, given, handovers, session: OnceCell::new() }
    }

    fn identify(&self, client: &Peer<RoleServer>) -> Identity {
        let name = client.peer_info().map(|info| info.client_info.name.clone());
        Identity::of_client(&name.unwrap_or_default(), self.given.clone())
    }

    async fn session(&self, identity: impl FnOnce() -> Identity) -> anyhow::Result<&Session> {
        self.session.get_or_try_init(|| Session::open(self.root.clone(), identity())).await
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_protocol_version(NEWEST_PROTOCOL)
            .with_server_info(Implementation::new("waystation", VERSION))
            .with_instructions(INSTRUCTIONS)
    }

    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        ProtocolVersion::known_up_to(&NEWEST_PROTOCOL).into()
    }

    /// A session is visible from here on, before any call.
    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let identity = self.identify(&context.peer);
        if identity.is_live_session() {
            // A failure shows in the first call.
            let _ = self.session(|| identity).await;
        }
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(CATALOGUE.iter().map(describe).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let ToolResult { ok, json, .. } = match self.session(|| self.identify(&context.peer)).await
        {
            Ok(session) => {
                let answer = call(session, request, &context).await;
                let (result, handover) =
                    answer.ok_or_else(|| ErrorData::internal_error("cancelled", None))?;
                if let Some(handover) = handover.filter(|_| !context.ct.is_cancelled()) {
                    let _ = self.handovers.send((context.id, handover));
                }
                result
            }
            Err(error) => Code::InternalError.because(format!("{error:#}")).into(),
        };
        let content = vec![ContentBlock::text(json)];
        Ok(if ok { CallToolResult::success(content) } else { CallToolResult::error(content) }
            .into())
    }
}

/// Makes the call, and again once the person has agreed, if the core has a question for them. None
/// if the client has cancelled it.
async fn call(
    session: &Session,
    request: CallToolRequestParams,
    context: &RequestContext<RoleServer>,
) -> Option<(ToolResult, Option<Handover>)> {
    let (tool, arguments) = (request.name, request.arguments.unwrap_or_default());
    let attempt = |dialog| {
        context.ct.run_until_cancelled(session.call(tool.to_string(), arguments.clone(), dialog))
    };
    let can_ask = session.answers_dialogs && dialog::is_declared(context);
    let first = attempt(if can_ask { Dialog::Available } else { Dialog::Unavailable }).await?;
    let Some(question) = &first.0.question else { return Some(first) };
    match dialog::ask(context, question).await {
        Ok(()) => attempt(Dialog::Accepted(question.subject.clone())).await,
        Err(failure) => Some((failure.into(), None)),
    }
}

fn describe(listing: &Listing) -> Tool {
    let mut tool = Tool::new(listing.name, listing.about, (listing.schema)());
    tool.annotations = listing.read_only.then(|| ToolAnnotations::new().read_only(true));
    let always_loaded = [("anthropic/alwaysLoad".to_owned(), true.into())];
    tool.meta = listing.always_loaded.then(|| MetaObject(always_loaded.into_iter().collect()));
    tool
}
