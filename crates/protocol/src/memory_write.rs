//! The result of writing records to the working memory.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    ids::{CollabId, Nonce, digest},
    memory::{RecordId, ThreadId},
    sharing::Outgoing,
};

/// Why a record was rejected.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum RejectionCode {
    #[serde(rename = "E_SCHEMA")]
    Schema,
    #[serde(rename = "E_BODY")]
    Body,
    #[serde(rename = "E_SCOPE")]
    Scope,
    #[serde(rename = "E_TOPIC")]
    Topic,
    #[serde(rename = "E_TOPIC_UNKNOWN")]
    TopicUnknown,
    #[serde(rename = "E_TOPIC_EXISTS")]
    TopicExists,
    #[serde(rename = "E_NEXT")]
    Next,
    #[serde(rename = "E_ANCHOR_BAD")]
    AnchorBad,
    #[serde(rename = "E_QUOTE")]
    Quote,
    #[serde(rename = "E_FACT_GATE")]
    FactGate,
    #[serde(rename = "E_RULES_FULL")]
    RulesFull,
    #[serde(rename = "E_STORE")]
    Store,
}

impl RejectionCode {
    pub fn because(self, message: impl ToString) -> Rejection {
        Rejection { code: self, message: message.to_string() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rejection {
    pub code: RejectionCode,
    pub message: String,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WarningCode {
    ScopeDowngraded,
    RuleUnverified,
    RuleReplaced,
    RuleReworded,
    RuleKept,
    RuleConflict,
    StateConflict,
    SecretMasked,
    NearDuplicate,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Warning {
    pub code: WarningCode,
    /// The other record that it is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<RecordId>,
    pub message: String,
}

/// Something about the record at `index` of a call.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct At<T> {
    pub index: usize,
    #[serde(flatten)]
    pub what: T,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Written {
    pub accepted: Vec<RecordId>,
    pub rejected: Vec<At<Rejection>>,
    pub warnings: Vec<At<Warning>>,
    pub topics: BTreeMap<ThreadId, String>,
    /// What the collabs' logs must have before any of this is committed.
    #[serde(skip)]
    pub to_share: BTreeMap<CollabId, Vec<Outgoing>>,
    /// What the person must have confirmed.
    #[serde(skip)]
    pub questions: Vec<String>,
}

impl Written {
    /// What the person must be asked before anything is written, and its digest.
    pub fn question(&self) -> Option<(String, Nonce)> {
        let question = self.questions.join("\n");
        if question.is_empty() {
            return None;
        }
        let digest = Nonce(digest(&[question.as_bytes()]));
        Some((question, digest))
    }
}
