//! A record of working memory as its writer gives it.

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::{
    ids::CollabId,
    memory::{Anchor, Kind, Record, Scope, Source, Strength, Suspect},
    memory_write::{Rejection, RejectionCode},
    text::Line,
};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RecordDraft {
    pub kind: Option<Kind>,
    /// One line. fact: no change, line number or test count.
    pub body: Option<String>,
    /// global: a rule for all projects. collab: shared, with collabId.
    pub scope: Option<Scope>,
    #[serde(rename = "collabId")]
    pub collab_id: Option<CollabId>,
    /// How to tell that it was followed.
    pub criteria: Option<String>,
    /// The next step. Empty closes the thread.
    #[schemars(extend("x-keeps-blank" = true))]
    pub next: Option<String>,
    pub topic_id: Option<String>,
    /// An unused name.
    pub new_topic: Option<String>,
    /// A thread's name.
    pub topic: Option<String>,
    pub anchor: Option<DraftAnchor>,
    pub source: Option<DraftSource>,
    pub strength: Option<Strength>,
    /// 0 to 1.
    pub confidence: Option<f32>,
    pub suspect: Option<Vec<Suspect>>,
    pub supersedes: Option<String>,
    /// Ids. Alone, it only retracts.
    #[serde(default)]
    pub retracts: Vec<String>,
    pub reason: Option<String>,
}

impl From<&Record> for RecordDraft {
    /// Makes a draft of a copy of `record`. The copy supersedes and retracts nothing.
    fn from(record: &Record) -> Self {
        let anchor = match record.anchor.clone() {
            Anchor::Turn => None,
            Anchor::File { path, line, .. } => Some(DraftAnchor {
                kind: Some(AnchorKind::File),
                path: Some(path),
                line,
                url: None,
            }),
            Anchor::Url { url } => Some(DraftAnchor {
                kind: Some(AnchorKind::Url),
                path: None,
                line: None,
                url: Some(url),
            }),
        };
        Self {
            kind: record.kind,
            body: Some(record.body.clone()),
            criteria: record.criteria.clone(),
            next: Some(record.next.clone().unwrap_or_default()),
            topic_id: record.thread.as_ref().map(|thread| thread.id.to_string()),
            anchor,
            source: record
                .source
                .clone()
                .map(|Source { author, quote, .. }| DraftSource { author, quote }),
            strength: Some(record.strength),
            confidence: record.confidence,
            suspect: Some(record.suspect.clone()),
            ..Self::default()
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct DraftAnchor {
    #[serde(rename = "type")]
    pub kind: Option<AnchorKind>,
    /// In the project.
    pub path: Option<String>,
    pub line: Option<u32>,
    pub url: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AnchorKind {
    Turn,
    File,
    Url,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct DraftSource {
    pub author: Option<String>,
    /// Makes or ends a rule: the user's words about it.
    pub quote: Option<String>,
}

/// One draft of a list, or why it cannot be read. Each is parsed by itself, so that a malformed
/// draft does not fail the others.
#[derive(Clone)]
pub struct Submitted(pub Result<RecordDraft, Rejection>);

impl<'de> Deserialize<'de> for Submitted {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(input)?;
        if !value.is_object() {
            return Ok(Self(Err(RejectionCode::Schema.because("A record is an object."))));
        }

        let draft = serde_path_to_error::deserialize(value).map_err(|error| {
            let path = error.path().to_string();
            let code = match path.split('.').next().unwrap_or_default() {
                "body" => RejectionCode::Body,
                "scope" | "collabId" => RejectionCode::Scope,
                "next" => RejectionCode::Next,
                "anchor" => RejectionCode::AnchorBad,
                _ => RejectionCode::Schema,
            };
            code.because(Line::<400>::fitted(&format!("{path}: {}", error.inner())))
        });
        Ok(Self(draft))
    }
}

impl JsonSchema for Submitted {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        RecordDraft::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        RecordDraft::json_schema(generator)
    }
}
