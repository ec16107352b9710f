//! The proxy's side of pushes: writing them, and staying inside the client's limits.

use std::time::Duration;

use actors::runtime::{Bucket, Cx};
use waystation_protocol::{
    ids::MsgId,
    ipc::{Push, ToCore},
    session::{Presence, Wake},
};
use waystation_rules::timing::Due;

use super::{
    claude::{PUSH_RATE, QUEUED_PUSHES},
    client::Client,
    proxy::{LinkId, Msg, Proxy, Timer},
};

/// How long a client that could not be written to counts as having no push.
const PUSH_RETRY_PAUSE: Duration = Duration::from_secs(5);
/// The same after a failed wake signal. It is longer, because each try starts a process.
const SIGNAL_RETRY_PAUSE: Duration = Duration::from_secs(60);

pub(super) struct Pacer {
    bucket: Bucket,
    /// Pushes since the client last showed that it reads them.
    pub queued: u32,
    is_writing: bool,
    /// Whether the core has been told that the client is ready for a push.
    pub announced: bool,
    /// What the last written push carried. The next core is told, so that it does not push it again.
    pub last_push: Vec<MsgId>,
}

impl Pacer {
    pub fn new() -> Self {
        let bucket = Bucket::full(PUSH_RATE);
        Self { bucket, queued: 0, is_writing: false, announced: false, last_push: Vec::new() }
    }

    pub fn is_ready(&self) -> bool {
        !self.is_writing && self.queued < QUEUED_PUSHES && self.bucket.wait().is_zero()
    }
}

impl Proxy {
    pub(super) fn push(&mut self, cx: &mut Cx<Self>, link: LinkId, push: Push) {
        self.refresh_settings();
        if self.identity.wake() != Wake::Push {
            return self.pushed(cx, link, None);
        }
        self.pacer.bucket.take();
        self.pacer.is_writing = true;
        self.pacer.announced = false;
        let client = self.identity.client.clone();
        let me = cx.me.clone();
        cx.spawn(async move {
            let written = match client.push(&push).await {
                Ok(()) => Some(push.msg_ids),
                Err(_) => None,
            };
            me.tell(Msg::Pushed(link, written));
        });
    }

    pub(super) fn pushed(&mut self, cx: &mut Cx<Self>, link: LinkId, written: Option<Vec<MsgId>>) {
        let was_written = written.is_some();
        match written {
            Some(ids) => {
                let is_reading =
                    matches!(self.identity.client.presence(), Presence::Idle | Presence::Online);
                self.pacer.queued = if is_reading { 0 } else { self.pacer.queued + 1 };
                self.pacer.last_push = ids;
            }
            None if self.pacer.is_writing => self.wake_failed(cx),
            None => {}
        }
        self.pacer.is_writing = false;

        // The new profile goes first, so that the core does not push again to a client that cannot take it.
        self.tell_news();
        if self.is_on(link) {
            self.pacer.announced = self.pacer.is_ready();
            self.send(ToCore::Pushed { written: was_written, ready: self.pacer.announced });
        }
    }

    pub(super) fn signal_wake(&mut self, cx: &mut Cx<Self>) {
        let Client::Codex(thread) = self.identity.client.clone() else { return };
        let me = cx.me.clone();
        cx.spawn(async move {
            if thread.wake().await.is_err() {
                me.tell(Msg::WakeSignalFailed);
            }
        });
    }

    /// Falls back to the inbox for a while.
    pub(super) fn wake_failed(&mut self, cx: &mut Cx<Self>) {
        self.identity.is_unwakeable = true;
        let pause = match self.identity.client.wake() {
            Wake::Bell => SIGNAL_RETRY_PAUSE,
            _ => PUSH_RETRY_PAUSE,
        };
        cx.arm(Timer::RetryWake, Due::In(pause));
    }

    /// Tells the core as soon as the client can take a push again.
    pub(super) fn pace(&mut self, cx: &mut Cx<Self>) {
        if self.identity.client.presence() == Presence::Idle {
            self.pacer.queued = 0;
        }
        if self.pacer.announced || !self.is_attached() {
            return;
        }
        let wait = self.pacer.bucket.wait();
        if self.pacer.is_ready() {
            self.pacer.announced = true;
            self.send(ToCore::Ready);
        } else if !wait.is_zero() {
            cx.keep_armed(Timer::Paced, Due::In(wait));
        }
    }
}
