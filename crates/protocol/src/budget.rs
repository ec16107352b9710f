//! The room in a result.

use serde::Serialize;

use crate::to_json;

/// No result has more characters. Clients cut a result by its bytes, and mail in it counts as seen, so
/// none has more bytes either, unless a single item takes them.
const MAX_RESULT: usize = 40_000;
/// Room for the fields around a result's list.
const ENVELOPE: usize = 300;

/// What is left for a list, which stops at a whole item.
#[derive(Clone, Copy)]
pub struct Budget {
    bytes: usize,
    /// Until an item is admitted.
    chars: Option<usize>,
}

impl Budget {
    /// For a list in a result that also holds `rest`.
    pub fn beside(rest: &impl Serialize) -> Self {
        let rest = to_json(rest);
        let left = |used| (MAX_RESULT - ENVELOPE).saturating_sub(used);
        Self { bytes: left(rest.len()), chars: Some(left(rest.chars().count())) }
    }

    pub fn admits(&mut self, item: &impl Serialize) -> bool {
        let item = to_json(item);
        let fits =
            item.len() < self.bytes || self.chars.is_some_and(|left| item.chars().count() < left);
        if fits {
            *self = Self { bytes: self.bytes.saturating_sub(item.len() + 1), chars: None };
        }
        fits
    }

    /// The items that fit, and whether there were more.
    pub fn fit<T: Serialize>(mut self, mut items: Vec<T>) -> (Vec<T>, bool) {
        let all = items.len();
        let fitting = items.iter().take_while(|item| self.admits(item)).count();
        items.truncate(fitting);
        (items, fitting < all)
    }
}
