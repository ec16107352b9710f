//! The person, who acts with no seat: from a command or the viewer, here or on a paired station.

use serde::{Deserialize, Serialize};

use crate::{
    ids::StationId,
    text::{Line, Name, Text, clip},
    time::Timestamp,
};

/// What the person writes. It leaves room in a message for a line that says whose words these are.
pub type UserText = Text<15_000>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Interface {
    #[default]
    Command,
    Viewer,
}

/// Where the person was.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ActedFrom {
    pub instance_id: StationId,
    pub station: Name,
    pub interface: Interface,
}

impl std::fmt::Display for ActedFrom {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let interface = match self.interface {
            Interface::Command => "the command line",
            Interface::Viewer => "the viewer",
        };
        write!(f, "{interface} on {}", self.station.quoted())
    }
}

/// The record of something that the person has done.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Action {
    pub ts: Timestamp,
    pub from: ActedFrom,
    pub verb: Verb,
    /// Names what it was done to. It has no secret, and no text of a memory record.
    pub object: Line<200>,
}

impl Action {
    pub fn new(ts: Timestamp, from: &ActedFrom, verb: Verb, object: &str) -> Self {
        let object = Line::fitted(&clip(&object.replace(char::is_whitespace, " "), 199));
        Self { ts, from: from.clone(), verb, object }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verb {
    Answered,
    Allowed,
    Denied,
    Retried,
    Cancelled,
    Accepted,
    Released,
    Wrote,
    Dismissed,
    Recorded,
    Retracted,
    Erased,
    Imported,
}
