//! The parent of the local connections. It starts an actor for each client that has proved the token.

mod admin;
mod connection;
mod hooks;
mod pacing;

use std::{collections::BTreeMap, time::Duration};

pub(crate) use connection::Connection;
use waystation_protocol::{error::Code, ipc::ToClient};

use crate::{
    hub::Hub,
    messages::{ConnectionId, ConnectionMsg, GatewayMsg, SupervisorMsg},
    runtime::{Actor, Cx, Fault, Kind, Mailbox},
};

/// Bridges, hooks and commands together.
const MAX_CONNECTIONS: usize = 1024;
/// How long calls in flight may take to finish when the core stops.
const DRAIN_LIMIT: Duration = Duration::from_secs(4);

pub struct Gateway {
    hub: Hub,
    /// Each connection's mailbox, and whether it speaks for a session.
    connections: BTreeMap<ConnectionId, (Mailbox<ConnectionMsg>, bool)>,
    clients: usize,
}

impl Actor for Gateway {
    const KIND: Kind = Kind::Gateway;
    type Args = Hub;
    type Msg = GatewayMsg;
    type Timer = ();

    async fn start(_: &mut Cx<Self>, hub: Hub) -> Result<Self, Fault> {
        hub.supervisor.tell(SupervisorMsg::Clients(0));
        Ok(Self { hub, connections: BTreeMap::new(), clients: 0 })
    }

    async fn handle(&mut self, cx: &mut Cx<Self>, msg: GatewayMsg) -> Result<(), Fault> {
        match msg {
            GatewayMsg::Serve(mut channel) if self.connections.len() >= MAX_CONNECTIONS => {
                let problem = format!("The core has {MAX_CONNECTIONS} connections already.");
                let refusal = ToClient::Refused { failure: Code::LimitReached.because(problem) };
                cx.spawn(async move { _ = channel.send(&refusal).await });
            }
            GatewayMsg::Serve(channel) => {
                // Random, so that it differs from those of a gateway before this one.
                let id = ConnectionId(u64::from_le_bytes(self.hub.random()));
                let addr = Mailbox::default();
                cx.supervise_once::<Connection>(&addr, (self.hub.clone(), id));
                addr.tell(ConnectionMsg::Open(channel));
                self.connections.insert(id, (addr, false));
            }
            GatewayMsg::Attached(id) => {
                if let Some((_, is_session)) = self.connections.get_mut(&id) {
                    *is_session = true;
                }
            }
            GatewayMsg::StopRequested => {
                for (connection, _) in self.connections.values() {
                    connection.tell(ConnectionMsg::Send(ToClient::Stopping));
                }
            }
            GatewayMsg::Closed(id) => _ = self.connections.remove(&id),
        }

        let clients = self.connections.values().filter(|(_, is_session)| *is_session).count();
        if self.clients != clients {
            self.clients = clients;
            self.hub.supervisor.tell(SupervisorMsg::Clients(clients));
        }
        Ok(())
    }

    async fn stop(&mut self, cx: &mut Cx<Self>) {
        let drains = self.connections.values().map(|(addr, _)| addr.ask(ConnectionMsg::Drain));
        cx.time().within(DRAIN_LIMIT, futures_util::future::join_all(drains)).await;
        cx.drain_children().await;
    }
}
