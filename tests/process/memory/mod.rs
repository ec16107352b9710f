//! Working memory, through its tools, its hooks and its commands.

mod block;
mod confirming;
mod erasing;
mod hooks;
mod instructions;
mod meaning;
mod moments;
mod quality;
mod records;
mod rules;
mod secrets;
mod sharing;
mod syncing;
mod threads;
mod transfer;
mod workspaces;

use serde_json::{Value, json};

use crate::support::{Session, Station, items, text};

fn alone(settings: Value) -> Session {
    let ann = Station::new("one", json!({"memory": settings})).claude("ann");
    ann.status();
    ann
}

fn fact(body: &str) -> Value {
    json!({"kind": "fact", "body": body})
}

fn quoting(kind: &str, body: &str, quote: &str) -> Value {
    json!({"kind": kind, "body": body, "criteria": "it was done", "source": {"author": "user", "quote": quote}})
}

fn rule(quote: &str) -> Value {
    quoting("rule", quote, quote)
}

fn dead_end(body: &str) -> Value {
    json!({"kind": "deadend", "body": body, "source": {"quote": "exit 1"}})
}

fn state(name: &str, body: &str, next: &str) -> Value {
    json!({"kind": "state", "new_topic": name, "body": body, "next": next})
}

fn with(mut record: Value, more: Value) -> Value {
    record.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    record
}

fn write(session: &Session, record: Value) -> Value {
    session.ok("waystone_write", json!({"records": [record]}))
}

#[track_caller]
fn rejection(session: &Session, record: Value) -> String {
    let written = session.call("waystone_write", json!({"records": [record]}));
    assert_eq!((&written["ok"], &written["accepted"]), (&json!(false), &json!([])), "{written}");
    text(&written["rejected"][0]["code"]).into()
}

/// The codes of a write's warnings.
fn warnings(written: &Value) -> Vec<&str> {
    items(&written["warnings"]).iter().map(|warning| text(&warning["code"])).collect()
}

fn shared(record: Value, collab: &Value) -> Value {
    with(record, json!({"scope": "collab", "collabId": collab}))
}

/// The id of the thread that `record` is written to.
fn thread_of(session: &Session, record: Value) -> String {
    write(session, record)["topics"].as_object().unwrap().keys().next().unwrap().clone()
}

fn hit(session: &Session, id: &Value) -> Value {
    session.ok("waystone_recall", json!({"query": id, "include_expired": true}))["hits"][0].take()
}

fn all(session: &Session) -> Vec<String> {
    session.recall(json!({"limit": 100}))
}
