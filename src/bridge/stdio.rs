//! MCP's stdio transport. It reports when a reply has really been written, and reads no more from a
//! client than that client lets it answer.

use std::{collections::HashMap, io, sync::Arc};

use futures_util::StreamExt;
use rmcp::{
    RoleServer,
    model::{ClientNotification, JsonRpcMessage, RequestId},
    service::{RxJsonRpcMessage, TxJsonRpcMessage},
    transport::Transport,
};
use tokio::{
    io::AsyncWriteExt,
    sync::{Mutex, mpsc, watch},
};
use tokio_util::{codec::FramedRead, sync::CancellationToken};
use waystation_protocol::to_json;

use super::{
    PendingLease,
    gemini::Receipt,
    lines::{Line, Lines},
    pipes,
};

/// No request is read while the open requests and the unwritten replies have more bytes than this.
const MAX_HELD_BYTES: usize = 8 << 20;
/// What a message takes beside its text.
const OVERHEAD_BYTES: usize = 4096;

/// The mail in a reply, and what else must come before it counts as seen.
type Carried = (PendingLease, Option<Receipt>);

/// Gives the transport the lease on the mail that the reply to a request will carry.
pub type LeaseSender = mpsc::UnboundedSender<(RequestId, Carried)>;

pub struct Stdio {
    input: FramedRead<pipes::Input, Lines>,
    output: Arc<Mutex<pipes::Output>>,
    held_bytes: watch::Sender<usize>,
    open_requests: HashMap<RequestId, Held>,
    announced: mpsc::UnboundedReceiver<(RequestId, Carried)>,
    leases: HashMap<RequestId, Carried>,
    closed: CancellationToken,
}

/// Counts a message against `MAX_HELD_BYTES` until it is dropped.
struct Held {
    bytes: usize,
    total: watch::Sender<usize>,
}

impl Drop for Held {
    fn drop(&mut self) {
        self.total.send_modify(|total| *total -= self.bytes);
    }
}

/// The token is cancelled when stdin ends.
pub fn open() -> (Stdio, LeaseSender, CancellationToken) {
    let (announce, announced) = mpsc::unbounded_channel();
    let closed = CancellationToken::new();
    let (stdin, stdout) = pipes::open();
    let stdio = Stdio {
        input: FramedRead::new(stdin, Lines::default()),
        output: Arc::new(Mutex::new(stdout)),
        held_bytes: watch::Sender::new(0),
        open_requests: HashMap::new(),
        announced,
        leases: HashMap::new(),
        closed: closed.clone(),
    };
    (stdio, announce, closed)
}

impl Stdio {
    fn hold(&self, length: usize) -> Held {
        let bytes = length + OVERHEAD_BYTES;
        self.held_bytes.send_modify(|total| *total += bytes);
        Held { bytes, total: self.held_bytes.clone() }
    }

    /// Forgets a request that is answered or cancelled, and returns the mail for its reply.
    fn end(&mut self, request: &RequestId) -> Option<Carried> {
        self.open_requests.remove(request);
        while let Ok((id, lease)) = self.announced.try_recv() {
            self.leases.insert(id, lease);
        }
        self.leases.remove(request)
    }

    fn write(
        &self,
        message: &TxJsonRpcMessage<RoleServer>,
    ) -> impl Future<Output = io::Result<()>> + use<> {
        let line = to_json(message) + "\n";
        let held = self.hold(line.len());
        let output = self.output.clone();
        async move {
            let _held = held;
            let mut output = output.lock().await;
            output.write_all(line.as_bytes()).await?;
            output.flush().await
        }
    }
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(
        &mut self,
        item: TxJsonRpcMessage<RoleServer>,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let lease = match &item {
            JsonRpcMessage::Response(response) => self.end(&response.id),
            JsonRpcMessage::Error(error) => {
                // An error carries no mail.
                drop(error.id.as_ref().and_then(|id| self.end(id)));
                None
            }
            JsonRpcMessage::Request(_) | JsonRpcMessage::Notification(_) => None,
        };
        let writing = self.write(&item);
        async move {
            // Mail counts as seen only after its reply has been written.
            writing.await?;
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
        let (message, length) = loop {
            if *self.held_bytes.borrow() > MAX_HELD_BYTES {
                let _ =
                    self.held_bytes.subscribe().wait_for(|bytes| *bytes <= MAX_HELD_BYTES).await;
            }
            match self.input.next().await {
                Some(Ok(Line::Message(message, length))) => break (*message, length),
                // Spawned, because this future is dropped whenever the server has something to do.
                Some(Ok(Line::Refused(answer))) => drop(tokio::spawn(self.write(&answer))),
                Some(Err(_)) | None => {
                    self.closed.cancel();
                    return None;
                }
            }
        };

        match &message {
            JsonRpcMessage::Request(request) => {
                let held = self.hold(length);
                self.open_requests.insert(request.id.clone(), held);
            }
            JsonRpcMessage::Notification(message) => {
                if let ClientNotification::CancelledNotification(cancelled) = &message.notification
                    && let Some(request) = &cancelled.params.request_id
                {
                    self.end(request);
                }
            }
            JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_) => {}
        }
        Some(message)
    }

    async fn close(&mut self) -> io::Result<()> {
        self.output.lock().await.flush().await
    }
}
