//! Who has managed a collab, as a chain that any member can check.

use serde::{Deserialize, Serialize};

use crate::{
    ids::{CollabId, SeatId, TermId, digest},
    signed::{Signable, Signed},
};

/// How a manager came to the role.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Via {
    /// The previous manager offered it the role.
    Handover,
    /// The previous manager left, or turned dormant.
    Auto,
    /// It asked, in the window after an automatic handover.
    Window,
    /// The previous manager's station was silent, so the new manager's station signs this term.
    Forced,
}

/// A term after the first, which is the creator's and needs no record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Term {
    pub number: u32,
    pub previous: TermId,
    pub manager: SeatId,
    pub via: Via,
    /// The version of the term's first ledger, the only one that the outgoing manager's station may
    /// sign.
    pub version: u32,
}

impl Signable for Term {
    const PURPOSE: &str = "term";
}

impl Signed<Term> {
    pub fn id(&self, collab: CollabId) -> TermId {
        TermId(self.hash(collab))
    }
}

impl TermId {
    pub fn first(collab: CollabId) -> Self {
        Self(digest(&[b"waystation first term", collab.0.as_bytes()]))
    }
}

/// Which ledger a station holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LedgerPosition {
    pub term: TermId,
    pub number: u32,
    pub version: u32,
}

impl LedgerPosition {
    pub fn is_after(&self, other: &Self) -> bool {
        (self.number, self.version) > (other.number, other.version)
    }
}
