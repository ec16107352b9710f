//! Keeps a tool's result within the size that clients accept.

use serde::Serialize;

use crate::to_json;

/// The most characters in a result. It is also the most bytes, unless a single item needs more.
/// Clients cut a result by its bytes, and mail that was cut off would still count as seen.
pub(crate) const MAX_RESULT: usize = 40_000;
/// Room for the fields around a result's list.
pub(crate) const ENVELOPE: usize = 300;

/// The room that is left for a list in a result. A list ends after a whole item.
#[derive(Clone, Copy)]
pub struct Budget {
    bytes: usize,
    /// The characters that are left, which only the first item is measured against.
    chars: Option<usize>,
}

impl Budget {
    /// Returns the budget of a list in a result that also holds `rest`.
    pub fn beside(rest: &impl Serialize) -> Self {
        let rest = to_json(rest);
        let left = |used| (MAX_RESULT - ENVELOPE).saturating_sub(used);
        Self { bytes: left(rest.len()), chars: Some(left(rest.chars().count())) }
    }

    /// Takes the room for `item` if it fits, and returns whether it did.
    pub fn admits(&mut self, item: &impl Serialize) -> bool {
        let item = to_json(item);
        let fits_in_bytes = item.len() < self.bytes;
        let fits_as_first_item = || self.chars.is_some_and(|left| item.chars().count() < left);
        if !fits_in_bytes && !fits_as_first_item() {
            return false;
        }

        // The extra byte is for the comma.
        self.bytes = self.bytes.saturating_sub(item.len() + 1);
        self.chars = None;
        true
    }

    /// The items that fit, and whether there were more.
    pub fn fit<T: Serialize>(mut self, mut items: Vec<T>) -> (Vec<T>, bool) {
        let all = items.len();
        let fitting = items.iter().take_while(|item| self.admits(item)).count();
        items.truncate(fitting);
        (items, fitting < all)
    }
}
