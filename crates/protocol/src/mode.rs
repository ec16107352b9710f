//! The names of the modes, and the ways in which code outside their rules tells them apart.
//!
//! Such code asks one of these questions, and does not compare names. No `match` here has a
//! wildcard, so a new mode must answer each of them.

use serde::{Deserialize, Serialize};

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
    strum::Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum ModeName {
    #[default]
    Managed,
    Forum,
    Dispatch,
    // A conversation of two sessions opens with its first message, and no tool creates one.
    #[schemars(skip)]
    Direct,
}

impl ModeName {
    /// How an error speaks of a collab in this mode.
    pub fn described(self) -> &'static str {
        match self {
            Self::Managed => "a managed collab",
            Self::Forum => "a forum",
            Self::Dispatch => "a dispatch group",
            Self::Direct => "a direct conversation",
        }
    }

    /// Its messages are posts in the shared log, which every member sees. Otherwise they are mail
    /// for the receivers that the sender names.
    pub fn has_posts(self) -> bool {
        match self {
            Self::Forum => true,
            Self::Managed | Self::Dispatch | Self::Direct => false,
        }
    }

    /// It has a manager, and with that a board and a history of members.
    pub fn has_manager(self) -> bool {
        match self {
            Self::Managed => true,
            Self::Forum | Self::Dispatch | Self::Direct => false,
        }
    }

    /// It has workers and a table of tasks, and the `dispatch` settings apply to it.
    pub fn has_tasks(self) -> bool {
        match self {
            Self::Dispatch => true,
            Self::Managed | Self::Forum | Self::Direct => false,
        }
    }

    /// Whether a member that is no manager may invite.
    pub fn lets_members_invite(self) -> bool {
        match self {
            Self::Forum => true,
            Self::Managed | Self::Dispatch | Self::Direct => false,
        }
    }
}
