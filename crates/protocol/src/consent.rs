//! The actions that need a person's consent, and the gates that decide whether to ask.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    ids::{ClaimId, CollabId, InviteId, Nonce, OfferId},
    to_json,
};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Gate {
    Invite,
    Join,
    Claim,
}

impl Gate {
    pub const ALL: [Self; 3] = [Self::Invite, Self::Join, Self::Claim];

    pub fn config_key(self) -> &'static str {
        match self {
            Self::Invite => "inviteConfirmation",
            Self::Join => "joinRequestConfirmation",
            Self::Claim => "dispatchClaimConfirmation",
        }
    }
}

/// One value for each gate.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Gates<T>([T; 3]);

impl<T: Copy> Gates<T> {
    pub fn from_fn(value: impl FnMut(Gate) -> T) -> Self {
        Self(Gate::ALL.map(value))
    }

    pub fn get(&self, gate: Gate) -> T {
        self.0[gate as usize]
    }

    pub fn set(&mut self, gate: Gate, value: T) {
        self.0[gate as usize] = value;
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Scope {
    #[default]
    Session,
    Persistent,
}

/// A request that needs a person's yes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Consent {
    AcceptInvite(CollabId, InviteId),
    AcceptClaim(ClaimId),
    /// Takes the direct mail of this conversation into a session that can bypass permission prompts.
    AcceptSender(CollabId),
    /// Switches a gate on or off. `None` clears the setting.
    SetGate(Gate, Scope, Option<bool>),
    WaiveNextInvite,
    ApproveJoin(CollabId, InviteId),
    /// Invites strangers that have asked to join. The nonce is a digest of the invitees.
    InviteStrangers(CollabId, Nonce),
    AcceptHandover(CollabId, OfferId),
    /// Takes the role from the manager of this term.
    TakeOver(CollabId, u32),
    /// Sends hidden files. The nonce is a digest of their paths and their receivers.
    SendHidden(CollabId, Nonce),
    /// Makes or ends rules. The nonce is a digest of the question.
    ChangeRules(Nonce),
}

impl Consent {
    /// How long its token is valid. A change of manager gets less time, because who should manage a
    /// collab can change quickly.
    pub fn lifetime(self) -> Duration {
        match self {
            Self::AcceptHandover(..) | Self::TakeOver(..) => Duration::from_secs(120),
            _ => Duration::from_secs(10 * 60),
        }
    }
}

/// A [`Consent`] as text, which a bridge passes back without reading it, because its core may be
/// newer. Unlike a token, it is still valid if the core dies while the dialog is open.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Subject(String);

impl Subject {
    pub fn of(consent: Consent) -> Self {
        Self(to_json(&consent))
    }

    pub fn consent(&self) -> Option<Consent> {
        serde_json::from_str(&self.0).ok()
    }
}

/// What the bridge of a call can do about consent, or has done.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Dialog {
    #[default]
    Unavailable,
    Available,
    /// The person has said yes.
    Accepted(Subject),
    /// The person has said no to an optional question.
    Declined,
}

/// Asks a bridge to show a dialog, and to repeat the call if the person accepts.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Question {
    pub subject: Subject,
    pub summary: String,
    pub patience_ms: u64,
    /// The call is repeated whatever the person does, because the rest of it needs no consent.
    #[serde(default)]
    pub is_optional: bool,
}
