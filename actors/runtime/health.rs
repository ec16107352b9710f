//! What supervision has had to do, for `ws_status`.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
};

use super::Kind;

#[derive(Clone, Default)]
pub struct Health {
    pub restarts: BTreeMap<Kind, u32>,
    /// Actors that kept failing, by kind and id.
    pub parked: BTreeSet<String>,
}

impl Health {
    pub(super) fn title(kind: Kind, label: &impl Display) -> String {
        format!("{kind} {label}").trim_end().to_owned()
    }

    pub fn is_parked(&self, kind: Kind, label: &impl Display) -> bool {
        !self.parked.is_empty() && self.parked.contains(&Self::title(kind, label))
    }
}
