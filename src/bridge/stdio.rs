//! MCP's stdio transport, which also reports when a reply has really been written, and answers a
//! request that rmcp would drop in silence.

use std::{collections::HashMap, io};

use bytes::BytesMut;
use rmcp::{
    ErrorData, RoleServer,
    model::{ClientNotification, JsonRpcMessage, RequestId},
    service::{RxJsonRpcMessage, TxJsonRpcMessage},
    transport::{Transport, async_rw::AsyncRwTransport},
};
use serde::Deserialize;
use tokio::sync::mpsc;
use tokio_util::{
    codec::{AnyDelimiterCodec, Decoder},
    io::InspectReader,
    sync::CancellationToken,
};
use waystation_protocol::ipc::MAX_FRAME_BYTES;

use super::{PendingLease, gemini::Receipt, pipes};

/// The mail in a reply, and what else must come before it counts as seen.
type Carried = (PendingLease, Option<Receipt>);

/// Gives the transport the lease on the mail that the reply to a request will carry.
pub type LeaseSender = mpsc::UnboundedSender<(RequestId, Carried)>;

pub struct Stdio {
    inner: AsyncRwTransport<RoleServer, pipes::Input, pipes::Output>,
    unreadable: mpsc::UnboundedReceiver<TxJsonRpcMessage<RoleServer>>,
    announced: mpsc::UnboundedReceiver<(RequestId, Carried)>,
    leases: HashMap<RequestId, Carried>,
    closed: CancellationToken,
}

/// The token is cancelled when stdin ends.
pub fn open() -> (Stdio, LeaseSender, CancellationToken) {
    let (announce, announced) = mpsc::unbounded_channel();
    let closed = CancellationToken::new();
    let (refuse, unreadable) = mpsc::unbounded_channel();
    let mut lines =
        AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), MAX_FRAME_BYTES);
    let mut unsplit = BytesMut::new();
    let (stdin, stdout) = pipes::open();
    let stdin = InspectReader::new(stdin, move |bytes| {
        unsplit.extend_from_slice(bytes);
        while let Some(line) = lines.decode(&mut unsplit).transpose() {
            if let Ok(line) = line
                && let Some(error) = refusal(&line)
            {
                let _ = refuse.send(error);
            }
        }
    });
    let inner = AsyncRwTransport::new(Box::new(stdin) as _, stdout);
    let stdio =
        Stdio { inner, unreadable, announced, leases: HashMap::new(), closed: closed.clone() };
    (stdio, announce, closed)
}

/// The answer to a request that has an id but cannot be read, as when its text ends in half an emoji.
fn refusal(line: &[u8]) -> Option<TxJsonRpcMessage<RoleServer>> {
    #[derive(Deserialize)]
    struct Request {
        id: RequestId,
        #[serde(rename = "method")]
        _method: String,
    }
    let cause = serde_json::from_slice::<serde_json::Value>(line).err()?;
    let Request { id, .. } = serde_json::from_slice(line).ok()?;
    let problem = format!("The request is not valid Unicode JSON, and nothing was done: {cause}");
    Some(JsonRpcMessage::error(ErrorData::parse_error(problem, None), Some(id)))
}

impl Stdio {
    fn take(&mut self, request: &RequestId) -> Option<Carried> {
        while let Ok((id, lease)) = self.announced.try_recv() {
            self.leases.insert(id, lease);
        }
        self.leases.remove(request)
    }
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(
        &mut self,
        item: TxJsonRpcMessage<RoleServer>,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let lease = match &item {
            JsonRpcMessage::Response(response) => self.take(&response.id),
            _ => None,
        };
        let sending = self.inner.send(item);
        async move {
            // Mail counts as seen only after its reply has been written.
            sending.await?;
            match lease {
                Some((lease, Some(receipt))) => {
                    tokio::spawn(async move {
                        if receipt.comes().await {
                            lease.written();
                        }
                    });
                }
                Some((lease, None)) => lease.written(),
                None => {}
            }
            Ok(())
        }
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleServer>> {
        let message = loop {
            tokio::select! {
                message = self.inner.receive() => break message,
                // Spawned, because this future is dropped whenever the server has something to do.
                Some(error) = self.unreadable.recv() => drop(tokio::spawn(self.inner.send(error))),
            }
        };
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
