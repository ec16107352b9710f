//! Messages for the local connections' actors, and for their parent.

use std::io;

use waystation_protocol::{
    ids::CallId,
    ipc::{HookAnswer, ToClient, ToCore, ToolResult},
    session::Toolset,
};

use super::MailLease;
use crate::{net::Channel, runtime::Reply};

pub enum GatewayMsg {
    Serve(Channel),
    /// The connection now speaks for a session.
    Attached(ConnectionId),
    Closed(ConnectionId),
    /// The core is about to stop because it was asked to.
    StopRequested,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ConnectionId(pub u64);

pub enum ConnectionMsg {
    Open(Channel),
    /// The next frame is read once this one is answered.
    Frame(io::Result<serde_json::Result<Box<ToCore>>>, Reply<()>),
    Finished(CallId, ToolResult, Option<MailLease>),
    /// A hook that was waiting for mail has its answer.
    WaitEnded(HookAnswer, Option<MailLease>),
    /// The bridge is to list these tools from now on.
    List(Toolset),
    Send(ToClient),
    Replaced,
    Close,
    /// The core is stopping. Answered once the calls in flight have finished.
    Drain(Reply<()>),
}
