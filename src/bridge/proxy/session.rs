//! The proxy as its users see it: a session that makes calls.

use std::path::PathBuf;

use actors::runtime::{Actor, Cx, Fault, Kind, Mailbox, Root, Runtime, SystemClock};
use serde_json::{Map, Value};
use tokio::sync::watch;
use waystation_protocol::{
    consent::Dialog,
    error::Code,
    ids::CallId,
    ipc::{Call, LeaseId, Origin, ToolCard, ToolResult},
};

use super::{LinkId, Msg, Proxy};
use crate::{
    bridge::{Identity, client::Client},
    root::DataRoot,
};

#[derive(Clone)]
pub struct Setting {
    pub root: DataRoot,
    /// Found at the start, while the file is sure to be there.
    pub binary: PathBuf,
    pub identity: Identity,
    pub catalogue: watch::Sender<Catalogue>,
}

/// The tools that the core has said to list. None stands for those that the bridge has started with.
pub type Catalogue = Option<Vec<ToolCard>>;

pub struct Session {
    pub(super) proxy: Mailbox<Msg>,
    /// Whether a dialog would reach a person, if the client can show one.
    pub answers_dialogs: bool,
    pub catalogue: watch::Receiver<Catalogue>,
    _tree: Root,
}

impl Session {
    /// Connects to the core in the background, and starts one if need be.
    pub async fn open(root: DataRoot, identity: Identity) -> anyhow::Result<Self> {
        let answers_dialogs = identity.client.answers_dialogs();
        let (told, catalogue) = watch::channel(None);
        let setting = Setting { root, binary: std::env::current_exe()?, identity, catalogue: told };
        let supervisor = Mailbox::default();
        let proxy = Mailbox::default();
        let runtime = Runtime::new(std::sync::Arc::new(SystemClock));
        let tree =
            Root::start::<ProxySupervisor>(runtime, &supervisor, (proxy.clone(), setting)).await?;
        supervisor.started().await?;
        Ok(Self { proxy, answers_dialogs, catalogue, _tree: tree })
    }

    pub(in crate::bridge) fn follow(&self, client: Client) {
        self.proxy.tell(Msg::Follow(client));
    }

    /// Dropping the future cancels the call.
    pub async fn call(
        &self,
        tool: String,
        arguments: Map<String, Value>,
        dialog: Dialog,
        origin: Origin,
    ) -> (ToolResult, Option<PendingLease>) {
        let call = Call {
            id: CallId(uuid::Uuid::now_v7()),
            tool,
            arguments,
            repeat: false,
            dialog,
            origin,
        };
        let _cancel = Cancel(&self.proxy, call.id);
        self.proxy.ask(|reply| Msg::Call(call, reply)).await.unwrap_or_else(|_| {
            (Code::ToolTimeout.because("The bridge restarted during the call.").into(), None)
        })
    }

    /// Returns once all that has been said to the core is written.
    pub async fn close(self) {
        if let Ok(Some(written)) = self.proxy.ask(Msg::Close).await {
            let _ = written.await;
        }
    }
}

/// Cancels its call when it is dropped. That does nothing if the call has been answered.
struct Cancel<'a>(&'a Mailbox<Msg>, CallId);

impl Drop for Cancel<'_> {
    fn drop(&mut self) {
        self.0.tell(Msg::Cancel(self.1));
    }
}

/// The mail in a result. It becomes `seen` only if [`Self::written`] is called. If the lease is just
/// dropped, the core offers the mail again.
pub struct PendingLease {
    pub(super) proxy: Mailbox<Msg>,
    pub(super) link: LinkId,
    pub(super) id: LeaseId,
    pub(super) written: bool,
}

impl PendingLease {
    pub fn written(mut self) {
        self.written = true;
    }
}

impl Drop for PendingLease {
    fn drop(&mut self) {
        self.proxy.tell(Msg::Settle(self.link, self.id, self.written));
    }
}

/// Restarts the proxy after a panic. A client would restart a crashed server only at its next call,
/// and until then the session would get no pushes.
struct ProxySupervisor;

impl Actor for ProxySupervisor {
    const KIND: Kind = Kind::Supervisor;
    type Args = (Mailbox<Msg>, Setting);
    type Msg = std::convert::Infallible;
    type Timer = ();

    async fn start(cx: &mut Cx<Self>, (proxy, setting): Self::Args) -> Result<Self, Fault> {
        cx.supervise::<Proxy>("", &proxy, setting);
        Ok(Self)
    }

    async fn handle(&mut self, _: &mut Cx<Self>, msg: Self::Msg) -> Result<(), Fault> {
        match msg {}
    }
}
