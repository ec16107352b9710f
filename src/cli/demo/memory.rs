//! A rule, a state and another station's dead end all outlast a compaction.

use anyhow::{Context, ensure};
use serde_json::{Value, json};

use super::{printer::Printer, session::Session, station::Station, wait::until};

const PROMPT: &str = "Port the parser. From now on, never force-push.";
const TYPED_RULE: &str = "never force-push";
const INVENTED_RULE: &str = "skip the tests";

pub fn run(laptop: &Station, desktop: &Station, out: Printer) -> anyhow::Result<()> {
    let mut frontend = laptop.open("frontend")?;
    let mut backend = desktop.open("backend")?;
    let create =
        json!({"name": "port", "topic": "port the parser", "targets": [backend.as_target()?]});
    let collab = frontend.create_collab(&create)?;
    backend.join(&collab)?;

    frontend.run_hook(laptop, json!({"hook_event_name": "UserPromptSubmit", "prompt": PROMPT}))?;
    record_rules_and_state(&mut frontend)?;
    out.step(&format!("{frontend}'s user says {PROMPT:?}"))?;

    share_dead_end(&mut backend, &collab)?;
    until("the dead end reaches the other station", || {
        Ok(recall(&mut frontend, "deadend", "parsing a comment")?["total"] == 1)
    })?;

    let compacted = json!({"hook_event_name": "SessionStart", "source": "compact"});
    let context = frontend.run_hook(laptop, compacted)?;
    ensure!(!context.contains(INVENTED_RULE), "the invented rule was kept: {context}");
    let rule = restored(&mut frontend, &context, "rule", "force-push")?;
    let state = restored(&mut frontend, &context, "state", "lexer")?;
    let dead_end = restored(&mut frontend, &context, "deadend", "regex")?;

    out.step(&format!("{frontend}'s context is compacted. It gets back the rule {rule:?}."))?;
    out.step(&format!("It also gets back its own progress: {state:?}."))?;
    out.step(&format!("It is warned of {backend}'s dead end: {dead_end:?}."))?;

    frontend.end_collab(&collab)
}

/// Of the two rules, only the one that the user typed may be accepted.
fn record_rules_and_state(session: &mut Session) -> anyhow::Result<()> {
    let rule = |quote| {
        json!({
            "kind": "rule",
            "body": quote,
            "criteria": "git log shows it",
            "source": {"quote": quote},
        })
    };
    let state = json!({
        "kind": "state",
        "new_topic": "parser",
        "body": "The lexer is ported",
        "next": "Port the grammar",
    });

    let records = [rule(INVENTED_RULE), rule(TYPED_RULE), state];
    let written = session.call("waystone_write", &json!({"records": records}))?;
    ensure!(written["rejected"][0]["index"] == 0, "the invented rule was not refused: {written}");
    Ok(())
}

fn share_dead_end(session: &mut Session, collab: &Value) -> anyhow::Result<()> {
    let dead_end = json!({
        "kind": "deadend",
        "body": "A regex cannot parse nested comments",
        "source": {"quote": "test nested ... FAILED"},
        "scope": "collab",
        "collabId": collab,
    });
    session.call("waystone_write", &json!({"records": [dead_end]}))?;
    Ok(())
}

fn recall(session: &mut Session, kind: &str, query: &str) -> anyhow::Result<Value> {
    session.call("waystone_recall", &json!({"query": query, "kind": kind}))
}

/// Returns the text of a stored record, after checking that the model's new `context` has it.
fn restored(
    session: &mut Session,
    context: &str,
    kind: &str,
    query: &str,
) -> anyhow::Result<String> {
    let found = recall(session, kind, query)?;
    let body = found["hits"][0]["body"].as_str().with_context(|| format!("no {kind} is stored"))?;
    ensure!(context.contains(body), "the compaction lost {body:?}: {context}");
    Ok(body.into())
}
