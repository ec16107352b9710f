//! Panics and bugs that only the simulator can switch on. None of this is in the binary.

use std::sync::{Mutex, OnceLock};

use super::{Kind, Mailbox, Reply, host::Envelope};

/// A way to break the core on purpose, to show that a checker notices.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bug {
    /// A frame is acknowledged before it is committed.
    AckBeforeCommit,
    /// A repeated frame is acted on again.
    NoDeduplication,
    /// A frame is acted on although an earlier one is missing.
    NoOrdering,
    /// Mail that has only reached the inbox is reported as pushed.
    EarlyPushReceipt,
    /// A send is committed, and its caller is told that it has failed.
    RefuseAfterCommit,
    /// Mail from other stations is refused as if its receiver had left.
    RefuseMail,
    /// The ledger of a forced takeover is acknowledged and ignored. So is every hint.
    IgnoreTakeovers,
    /// Entries of the board are acknowledged and ignored.
    IgnoreBoard,
    /// A frozen collab is not told that a link has come back.
    NoUnfreezing,
    /// Mail for the manager is not sent on to the next one.
    NoForwarding,
    /// Shared records stay in their logs, and never reach the memory.
    NoCopying,
    /// A paired station's erasures are fetched and ignored.
    IgnoreErasures,
}

/// Sends one actor a message that has no effect.
type Ping = Box<dyn Fn() + Send>;

#[derive(Default)]
pub struct Faults {
    bug: OnceLock<Bug>,
    /// The next actor of this kind to get a message panics instead of handling it.
    armed_panic: Mutex<Option<Kind>>,
    /// Every actor that has started.
    actors: Mutex<Vec<(Kind, Ping)>>,
}

impl Faults {
    pub fn enable(&self, bug: Bug) {
        self.bug.set(bug).expect("a core has one bug at most");
    }

    pub fn bug(&self) -> Option<Bug> {
        self.bug.get().copied()
    }

    pub fn arm_panic(&self, kind: Kind) {
        *self.armed_panic.lock().unwrap() = Some(kind);
    }

    /// Returns whether an actor has panicked since [`Self::arm_panic`].
    pub fn disarm_panic(&self) -> bool {
        self.armed_panic.lock().unwrap().take().is_none()
    }

    /// Sets off an armed panic. Without this, an actor that seldom gets a message would never panic.
    pub fn trigger_panic(&self) {
        let armed = *self.armed_panic.lock().unwrap();
        for (kind, ping) in self.actors.lock().unwrap().iter() {
            if armed == Some(*kind) {
                ping();
            }
        }
    }

    pub(super) fn register<M: Send + 'static>(&self, kind: Kind, mailbox: Mailbox<M>) {
        let ping = move || mailbox.post(Envelope::Started(Reply::channel().0));
        self.actors.lock().unwrap().push((kind, Box::new(ping)));
    }

    pub(super) fn panic_if_armed(&self, kind: Kind) {
        let armed = self.armed_panic.lock().unwrap().take_if(|armed| *armed == kind);
        if armed.is_some() {
            // This skips the panic hook, through which any real panic fails the simulation.
            std::panic::resume_unwind(Box::new("injected panic"));
        }
    }
}
