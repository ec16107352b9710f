//! Faults that only the simulator can switch on. None of this is in the binary.

use std::sync::{Mutex, atomic::AtomicBool};

use super::Kind;

#[derive(Default)]
pub struct Faults {
    /// The next actor of this kind to get a message panics instead of handling it.
    pub panic_next: Mutex<Option<Kind>>,
    pub ack_before_commit: AtomicBool,
    pub no_deduplication: AtomicBool,
}

impl Faults {
    pub(super) fn strike(&self, kind: Kind) {
        if self.panic_next.lock().unwrap().take_if(|next| *next == kind).is_some() {
            // Unwinds as a panic does, without the panic hook's noise.
            std::panic::resume_unwind(Box::new("injected panic"));
        }
    }
}
