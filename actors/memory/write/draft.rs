//! A record as its writer gives it, and the checks that need no store.

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::{Flaw, Rejection};
use crate::{
    memory::{language::facts, secrets},
    protocol::{
        ids::CollabId,
        memory::{Anchor, Kind, Record, RecordId, Scope, Source, Strength, Suspect},
        text::{Line, is_control},
        workspace::Project,
    },
};

pub(super) const BODY_CHARS: usize = 500;
const MERGE_CHARS: usize = 800;
const NAME_CHARS: usize = 100;
const QUOTE_CHARS: usize = 1_000;
/// The largest `compactBatch`.
const MAX_RETRACTS: usize = 200;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Draft {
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

/// One of a list, so that a record of the wrong shape costs no other its place.
#[derive(Clone)]
pub struct Submitted(pub Result<Draft, Rejection>);

impl<'de> Deserialize<'de> for Submitted {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(input)?;
        if !value.is_object() {
            return Ok(Self(Err(Flaw::Schema.because("A record is an object."))));
        }
        Ok(Self(serde_path_to_error::deserialize(value).map_err(|error| {
            let path = error.path().to_string();
            let flaw = match path.split('.').next().unwrap_or_default() {
                "body" => Flaw::Body,
                "scope" | "collabId" => Flaw::Scope,
                "next" => Flaw::Next,
                "anchor" => Flaw::AnchorBad,
                _ => Flaw::Schema,
            };
            flaw.because(Line::<400>::fitted(&format!("{path}: {}", error.inner())))
        })))
    }
}

impl JsonSchema for Submitted {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        Draft::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        Draft::json_schema(generator)
    }
}

/// Blank is absent.
fn text(
    field: &str,
    given: Option<&str>,
    limit: usize,
    flaw: Flaw,
) -> Result<Option<String>, Rejection> {
    match given
        .map(str::trim)
        .filter(|text| !text.is_empty())
        .map(|text| (text, text.chars().count()))
    {
        Some((_, length)) if length > limit => {
            Err(flaw.because(format!("{field} has {length} characters; the limit is {limit}.")))
        }
        text => Ok(text.map(|(text, _)| text.into())),
    }
}

fn line(
    field: &str,
    given: Option<&str>,
    limit: usize,
    flaw: Flaw,
) -> Result<Option<String>, Rejection> {
    match text(field, given, limit, flaw)? {
        Some(text) if text.contains(|c| is_control(c) && c != '\t') => {
            Err(flaw.because(format!("{field} must be one line without control characters.")))
        }
        text => Ok(text),
    }
}

pub(super) fn thread_name(
    field: &str,
    given: &Option<String>,
) -> Result<Option<String>, Rejection> {
    line(field, given.as_deref(), NAME_CHARS, Flaw::Topic)
}

fn record_id(field: &str, given: &str) -> Result<RecordId, Rejection> {
    RecordId::given(given).map_err(|error| Flaw::Schema.because(format!("{field}: {error}.")))
}

impl Draft {
    /// Masks the secrets in all its texts. Says whether there were any.
    pub(super) fn mask_secrets(&mut self) -> bool {
        // No `..` here: a new field must be judged, or a secret in it would be stored.
        let Self {
            body,
            criteria,
            next,
            new_topic,
            topic,
            anchor,
            source,
            reason,
            kind: _,
            scope: _,
            collab_id: _,
            topic_id: _,
            strength: _,
            confidence: _,
            suspect: _,
            supersedes: _,
            retracts: _,
        } = self;
        let mut texts = vec![body, criteria, next, new_topic, topic, reason];
        if let Some(DraftAnchor { path, url, kind: _, line: _ }) = anchor {
            texts.extend([path, url]);
        }
        if let Some(DraftSource { author, quote }) = source {
            texts.extend([author, quote]);
        }
        secrets::mask_all(texts.into_iter().flatten())
    }

    /// Fills `record` with all but its thread and scope. A person needs neither criteria nor a quote.
    pub(super) fn fill(
        &self,
        record: &mut Record,
        project: &Project,
        is_person: bool,
    ) -> Result<(), Rejection> {
        if self.retracts.len() > MAX_RETRACTS {
            return Err(
                Flaw::Schema.because(format!("retracts may have {MAX_RETRACTS} ids at most."))
            );
        }
        record.retracts =
            self.retracts.iter().map(|id| record_id("retracts", id)).collect::<Result<_, _>>()?;
        record.supersedes =
            self.supersedes.as_deref().map(|id| record_id("supersedes", id)).transpose()?;
        record.reason = text("reason", self.reason.as_deref(), BODY_CHARS, Flaw::Schema)?;
        let given = self.source.clone().unwrap_or_default();
        let source = Source {
            author: text("source.author", given.author.as_deref(), NAME_CHARS, Flaw::Schema)?,
            quote: text("source.quote", given.quote.as_deref(), QUOTE_CHARS, Flaw::Quote)?,
            ..Source::default()
        };
        record.source = Some(source).filter(|source| *source != Source::default());
        let limit = if record.retracts.len() > 1 { MERGE_CHARS } else { BODY_CHARS };
        let (kind, body) = match (self.kind, line("body", self.body.as_deref(), limit, Flaw::Body)?)
        {
            (Some(_), None) if self.body.is_some() => {
                return Err(Flaw::Body.because("body is blank. A bare retraction has no kind."));
            }
            (_, None) if !record.retracts.is_empty() && record.supersedes.is_none() => {
                return Ok(());
            }
            (None, _) => {
                return Err(Flaw::Schema.because(
                    "kind is required: state, rule, guide, deadend, conclusion or fact.",
                ));
            }
            (_, None) => return Err(Flaw::Body.because("body is required.")),
            (Some(kind), Some(body)) => (kind, body),
        };
        if let Some(objection) =
            facts::objection(&body).filter(|_| kind == Kind::Fact && !is_person)
        {
            return Err(Flaw::FactGate.because(objection));
        }
        (record.kind, record.body) = (Some(kind), body);
        record.criteria = text("criteria", self.criteria.as_deref(), BODY_CHARS, Flaw::Schema)?;
        record.next = text("next", self.next.as_deref(), BODY_CHARS, Flaw::Next)?;
        record.anchor =
            self.anchor.as_ref().map_or(Ok(Anchor::Turn), |anchor| anchor.resolve(project))?;
        record.strength = self.strength.unwrap_or_default();
        record.suspect = self.suspect.clone().unwrap_or_default();
        record.suspect.sort();
        record.suspect.dedup();
        record.confidence = self.confidence;
        if self.confidence.is_some_and(|confidence| !(0.0..=1.0).contains(&confidence)) {
            return Err(Flaw::Schema.because("confidence is a number from 0 to 1."));
        }
        match kind {
            _ if is_person => Ok(()),
            Kind::Rule | Kind::Guide if record.criteria.is_none() => Err(Flaw::Schema
                .because(format!("A {kind} needs criteria: how to tell that it was followed."))),
            Kind::State | Kind::Fact | Kind::Conclusion => Ok(()),
            _ if record.quote().is_some() => Ok(()),
            Kind::Rule => {
                Err(Flaw::Quote.because("A rule needs source.quote: the user's exact words."))
            }
            _ => Err(Flaw::Quote.because(format!(
                "A {kind} needs source.quote: the output or words that show it."
            ))),
        }
    }
}

impl DraftAnchor {
    fn resolve(&self, project: &Project) -> Result<Anchor, Rejection> {
        let bad = |problem: &str| Flaw::AnchorBad.because(problem);
        let has =
            |field: &Option<String>| field.as_ref().is_some_and(|text| !text.trim().is_empty());
        let kind = match self.kind {
            Some(kind) => kind,
            None if has(&self.path) => AnchorKind::File,
            None if has(&self.url) => AnchorKind::Url,
            None => AnchorKind::Turn,
        };
        match kind {
            AnchorKind::Turn => Ok(Anchor::Turn),
            AnchorKind::Url => {
                let url = line("anchor.url", self.url.as_deref(), QUOTE_CHARS, Flaw::AnchorBad)?;
                let url =
                    url.filter(|url| url.starts_with("http://") || url.starts_with("https://"));
                url.map(|url| Anchor::Url { url })
                    .ok_or_else(|| bad("A url anchor needs a url that starts with http."))
            }
            AnchorKind::File => {
                let path = line("anchor.path", self.path.as_deref(), QUOTE_CHARS, Flaw::AnchorBad)?;
                let path = path.ok_or_else(|| bad("A file anchor needs path."))?;
                // Some models give 0 for a number that they have no use for.
                let line = self.line.filter(|line| *line > 0);
                project.anchor(&path, line).map_err(|problem| bad(&format!("{path} {problem}.")))
            }
        }
    }
}

impl From<&Record> for Draft {
    /// A copy, which ends nothing.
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
