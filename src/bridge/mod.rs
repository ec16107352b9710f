//! The bridge: MCP on stdio for one session, and a proxy actor that passes its calls to the core.
//!
//! It owns the session's identity and the push into its client. It holds no collab rule and opens
//! no database.

pub mod claude;
mod client;
pub mod codex;
mod dialog;
mod dsh;
pub mod gemini;
mod identity;
pub mod lines;
pub mod notes;
mod opencode;
mod permissions;
mod pipes;
mod proxy;
mod pushing;
mod server;
mod sessions;
mod stdio;

use std::time::Duration;

pub use identity::Identity;
pub use proxy::{PendingLease, Session};
use rmcp::ServiceExt;

use crate::{ipc::Transport, process::stop_signal, root::DataRoot};

/// Opens what we put into a client as a prompt.
pub const NOT_YOUR_USER: &str = "[waystation, not your user]";
/// How long calls may still be answered after the client has closed its end.
const LAST_ANSWERS: Duration = Duration::from_secs(1);

/// Serves one client until it closes stdin or signals. A server that `stands_down` lists no tool.
pub async fn run(root: DataRoot, stands_down: bool) -> anyhow::Result<()> {
    Transport::chosen()?;
    let stop_signal = stop_signal()?;
    let given = identity::Given::from_environment()?;
    let (transport, leases, closed) = stdio::open();
    let server = server::Server::new(root, given, leases, stands_down);
    let serve = async {
        match server.serve(transport).await {
            Ok(service) => _ = service.waiting().await,
            Err(rmcp::service::ServerInitializeError::ConnectionClosed(_)) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    };
    let input_closed = async {
        closed.cancelled().await;
        tokio::time::sleep(LAST_ANSWERS).await;
    };
    tokio::select! {
        served = serve => served,
        () = stop_signal => Ok(()),
        () = input_closed => Ok(()),
    }
}
