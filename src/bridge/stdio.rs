//! MCP's stdio transport, which also reports when a reply has really been written.

use std::{collections::HashMap, io};

use rmcp::{
    RoleServer,
    model::{ClientNotification, JsonRpcMessage, RequestId},
    service::{RxJsonRpcMessage, TxJsonRpcMessage},
    transport::{Transport, async_rw::AsyncRwTransport},
};
use tokio::{
    io::{Stdin, Stdout},
    sync::mpsc,
};
use tokio_util::sync::CancellationToken;

use super::proxy::Handover;

/// Takes the mail that the reply to a request will carry.
pub type Handovers = mpsc::UnboundedSender<(RequestId, Handover)>;

pub struct Stdio {
    inner: AsyncRwTransport<RoleServer, Stdin, Stdout>,
    announced: mpsc::UnboundedReceiver<(RequestId, Handover)>,
    handovers: HashMap<RequestId, Handover>,
    closed: CancellationToken,
}

/// The token is cancelled when stdin ends.
pub fn open() -> (Stdio, Handovers, CancellationToken) {
    let ((announce, announced), closed) = (mpsc::unbounded_channel(), CancellationToken::new());
    let inner = AsyncRwTransport::new(tokio::io::stdin(), tokio::io::stdout());
    (
        Stdio { inner, announced, handovers: HashMap::new(), closed: closed.clone() },
        announce,
        closed,
    )
}

impl Stdio {
    fn take(&mut self, request: &RequestId) -> Option<Handover> {
        self.handovers.extend(std::iter::from_fn(|| self.announced.try_recv().ok()));
        self.handovers.remove(request)
    }
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(
        &mut self,
        item: TxJsonRpcMessage<RoleServer>,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let handover = match &item {
            JsonRpcMessage::Response(response) => self.take(&response.id),
            _ => None,
        };
        let sending = self.inner.send(item);
        async move { sending.await.map(|()| handover.into_iter().for_each(Handover::written)) }
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleServer>> {
        let message = self.inner.receive().await;
        match &message {
            None => self.closed.cancel(),
            Some(JsonRpcMessage::Notification(message)) => {
                if let ClientNotification::CancelledNotification(cancelled) = &message.notification
                    && let Some(request) = &cancelled.params.request_id
                {
                    self.take(request);
                }
            }
            Some(_) => {}
        }
        message
    }

    async fn close(&mut self) -> io::Result<()> {
        self.inner.close().await
    }
}
