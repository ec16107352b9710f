//! Fills a record from its writer's draft, with the checks that need no store.

use waystation_protocol::{
    memory::{Anchor, Kind, Record, RecordId, Source},
    memory_draft::{AnchorKind, DraftAnchor, DraftSource, RecordDraft},
    memory_write::{Rejection, RejectionCode},
    text::is_control,
    workspace::Project,
};

use crate::{language::facts, project::file_anchor, secrets};

pub(super) const BODY_CHARS: usize = 500;
/// The longest body of a record that merges several others.
pub(crate) const MERGE_CHARS: usize = 800;
const NAME_CHARS: usize = 100;
const QUOTE_CHARS: usize = 1_000;
/// The largest `compactBatch`.
const MAX_RETRACTS: usize = 200;

/// Returns a field's text, trimmed and checked against `limit`. A blank text counts as absent.
fn text(
    field: &str,
    given: Option<&str>,
    limit: usize,
    code: RejectionCode,
) -> Result<Option<String>, Rejection> {
    let text = given.unwrap_or_default().trim();
    if text.is_empty() {
        return Ok(None);
    }

    let length = text.chars().count();
    if length > limit {
        return Err(code.because(format!("{field} has {length} characters; the limit is {limit}.")));
    }
    Ok(Some(text.into()))
}

pub fn line(
    field: &str,
    given: Option<&str>,
    limit: usize,
    code: RejectionCode,
) -> Result<Option<String>, Rejection> {
    match text(field, given, limit, code)? {
        Some(text) if text.contains(|c| is_control(c) && c != '\t') => {
            Err(code.because(format!("{field} must be one line without control characters.")))
        }
        text => Ok(text),
    }
}

pub(super) fn thread_name(
    field: &str,
    given: &Option<String>,
) -> Result<Option<String>, Rejection> {
    line(field, given.as_deref(), NAME_CHARS, RejectionCode::Topic)
}

fn record_id(field: &str, given: &str) -> Result<RecordId, Rejection> {
    RecordId::given(given)
        .map_err(|error| RejectionCode::Schema.because(format!("{field}: {error}.")))
}

/// Masks the secrets in all its texts. Says whether there were any.
pub(crate) fn mask_secrets(draft: &mut RecordDraft) -> bool {
    // No `..` here: the compiler must point out a new field, or a secret in it would be stored.
    let RecordDraft {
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
    } = draft;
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
pub(crate) fn fill(
    draft: &RecordDraft,
    record: &mut Record,
    project: &Project,
    is_person: bool,
) -> Result<(), Rejection> {
    if draft.retracts.len() > MAX_RETRACTS {
        return Err(
            RejectionCode::Schema.because(format!("retracts may have {MAX_RETRACTS} ids at most."))
        );
    }
    record.retracts =
        draft.retracts.iter().map(|id| record_id("retracts", id)).collect::<Result<_, _>>()?;
    record.supersedes =
        draft.supersedes.as_deref().map(|id| record_id("supersedes", id)).transpose()?;
    record.reason = text("reason", draft.reason.as_deref(), BODY_CHARS, RejectionCode::Schema)?;

    let given = draft.source.clone().unwrap_or_default();
    let source = Source {
        author: text("source.author", given.author.as_deref(), NAME_CHARS, RejectionCode::Schema)?,
        quote: text("source.quote", given.quote.as_deref(), QUOTE_CHARS, RejectionCode::Quote)?,
        ..Source::default()
    };
    record.source = if source == Source::default() { None } else { Some(source) };

    let limit = if record.retracts.len() > 1 { MERGE_CHARS } else { BODY_CHARS };
    let body = line("body", draft.body.as_deref(), limit, RejectionCode::Body)?;
    if body.is_none() {
        if draft.kind.is_some() && draft.body.is_some() {
            return Err(
                RejectionCode::Body.because("body is blank. A bare retraction has no kind.")
            );
        }
        let is_bare_retraction = !record.retracts.is_empty() && record.supersedes.is_none();
        if is_bare_retraction {
            return Ok(());
        }
    }
    let Some(kind) = draft.kind else {
        return Err(RejectionCode::Schema
            .because("kind is required: state, rule, guide, deadend, conclusion or fact."));
    };
    let Some(body) = body else { return Err(RejectionCode::Body.because("body is required.")) };
    if kind == Kind::Fact
        && !is_person
        && let Some(objection) = facts::objection(&body)
    {
        return Err(RejectionCode::FactGate.because(objection));
    }

    record.kind = Some(kind);
    record.body = body;
    record.criteria =
        text("criteria", draft.criteria.as_deref(), BODY_CHARS, RejectionCode::Schema)?;
    record.next = text("next", draft.next.as_deref(), BODY_CHARS, RejectionCode::Next)?;
    record.anchor = match &draft.anchor {
        Some(anchor) => resolve_anchor(anchor, project)?,
        None => Anchor::Turn,
    };
    record.strength = draft.strength.unwrap_or_default();
    record.suspect = draft.suspect.clone().unwrap_or_default();
    record.suspect.sort();
    record.suspect.dedup();
    record.confidence = draft.confidence;
    if draft.confidence.is_some_and(|confidence| !(0.0..=1.0).contains(&confidence)) {
        return Err(RejectionCode::Schema.because("confidence is a number from 0 to 1."));
    }

    if is_person {
        return Ok(());
    }
    match kind {
        Kind::Rule | Kind::Guide if record.criteria.is_none() => Err(RejectionCode::Schema
            .because(format!("A {kind} needs criteria: how to tell that it was followed."))),
        Kind::State | Kind::Fact | Kind::Conclusion => Ok(()),
        _ if record.quote().is_some() => Ok(()),
        Kind::Rule => {
            Err(RejectionCode::Quote.because("A rule needs source.quote: the user's exact words."))
        }
        _ => Err(RejectionCode::Quote
            .because(format!("A {kind} needs source.quote: the output or words that show it."))),
    }
}

fn resolve_anchor(anchor: &DraftAnchor, project: &Project) -> Result<Anchor, Rejection> {
    let bad = |problem: &str| RejectionCode::AnchorBad.because(problem);
    let has = |field: &Option<String>| field.as_ref().is_some_and(|text| !text.trim().is_empty());
    let kind = match anchor.kind {
        Some(kind) => kind,
        None if has(&anchor.path) => AnchorKind::File,
        None if has(&anchor.url) => AnchorKind::Url,
        None => AnchorKind::Turn,
    };
    match kind {
        AnchorKind::Turn => Ok(Anchor::Turn),
        AnchorKind::Url => {
            let url =
                line("anchor.url", anchor.url.as_deref(), QUOTE_CHARS, RejectionCode::AnchorBad)?;
            match url {
                Some(url) if url.starts_with("http://") || url.starts_with("https://") => {
                    Ok(Anchor::Url { url })
                }
                _ => Err(bad("A url anchor needs a url that starts with http.")),
            }
        }
        AnchorKind::File => {
            let path =
                line("anchor.path", anchor.path.as_deref(), QUOTE_CHARS, RejectionCode::AnchorBad)?;
            let path = path.ok_or_else(|| bad("A file anchor needs path."))?;
            // Some models give 0 for a number that they have no use for.
            let line = if anchor.line == Some(0) { None } else { anchor.line };
            file_anchor(project, &path, line).map_err(|problem| bad(&format!("{path} {problem}.")))
        }
    }
}
