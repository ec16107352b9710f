//! Direct mail between stations, and what paired stations tell each other so that it can be sent.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::{
    contact::Names,
    ids::{CollabId, SessionCode, SessionId},
    is_false,
    mail::Message,
    text::{Line, Name},
};

/// A message from one session to another, outside any collab that they have joined.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DirectMail {
    pub from: SessionId,
    /// The sender's.
    pub names: Names,
    pub to: SessionId,
    pub message: Message,
    /// It is past the sender's `maxReplyChain`.
    #[serde(default, skip_serializing_if = "is_false")]
    pub past_chain_limit: bool,
    /// The sender bypasses permission prompts, so it gains nothing from a receiver that does.
    #[serde(default, skip_serializing_if = "is_false")]
    pub bypasses: bool,
    /// The sender wants to be told when the turn that reads this has ended.
    #[serde(default, skip_serializing_if = "is_false")]
    pub when_idle: bool,
}

/// Tells a sender that gave `whenIdle` that the receiver has stopped working.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Idle {
    pub session: SessionId,
    /// It has closed, perhaps in the middle of its turn.
    pub has_closed: bool,
    /// The place of this notice in its reply chain.
    pub hop: u32,
}

/// What a station tells only the stations that it is paired with.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ForPaired {
    pub sessions: Vec<Addressee>,
    /// All of its addresses, so that it is found over a VPN once it has left the LAN.
    pub addresses: Vec<IpAddr>,
}

/// A session that direct mail can be addressed to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Addressee {
    pub id: SessionId,
    pub name: Name,
    pub liveness: Liveness,
    /// The dispatch group that it works in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<CollabId>,
    /// Its user has turned direct mail off.
    #[serde(default, skip_serializing_if = "is_false")]
    pub declines: bool,
}

/// Of several sessions with one name, the one that sorts first here is meant.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Liveness {
    Live,
    /// It is within its grace, or it was live when its station was last heard from.
    Away,
    #[serde(other)]
    Closed,
}

/// Where a session works.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Workplace {
    pub session_code: SessionCode,
    /// Its folder.
    pub project: Line<200>,
    pub branch: Option<Name>,
}
