//! Faults that only the simulator can switch on. None of this is in the binary.

use std::sync::{Mutex, atomic::AtomicBool};

use waystation_protocol::peer::Payload;

use super::Kind;

type IsMeant = fn(&Payload) -> bool;

#[derive(Default)]
pub struct Faults {
    /// The next actor of this kind to get a message panics instead of handling it.
    pub panic_next: Mutex<Option<Kind>>,
    pub ack_before_commit: AtomicBool,
    pub no_deduplication: AtomicBool,
    /// Payloads that are acknowledged and not acted on. No hint is heard either.
    pub swallow: Mutex<Option<IsMeant>>,
    /// Collabs are not told that a link has come back.
    pub no_good_news: AtomicBool,
    pub no_forwarding: AtomicBool,
    /// Shared records stay in their logs.
    pub no_copying: AtomicBool,
}

impl Faults {
    pub(super) fn strike(&self, kind: Kind) {
        if self.panic_next.lock().unwrap().take_if(|next| *next == kind).is_some() {
            // Unwinds as a panic does, without the panic hook's noise.
            std::panic::resume_unwind(Box::new("injected panic"));
        }
    }
}
