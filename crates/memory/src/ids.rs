//! The numbers by which one store knows its workspaces and records.

/// A workspace, or the home of the global rules.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub struct Place(pub i64);

impl Place {
    pub const GLOBAL: Self = Self(0);
    /// The place of a workspace that has never been written to.
    pub const NOWHERE: Self = Self(-1);
}

/// A record's number in the order in which this store got them.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    serde::Serialize,
    serde::Deserialize,
)]
pub struct Seq(pub i64);

/// A vector's number in the order in which this store got them. None is used twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct VectorNumber(pub i64);
