//! A session asks another on a paired station, and their mail survives a crash of one station.

use anyhow::{Context, ensure};
use serde_json::{Value, json};

use super::{
    printer::Printer,
    push::Entry,
    session::Session,
    station::Station,
    wait::{STEP_LIMIT, until},
};

const QUESTION: &str = "Which port is the API?";
const ANSWER: &str = "8080";
const LAST: &str = "That is all.";
const SENT_DURING_CRASH: [&str; 2] = ["Tag the release.", "Then publish the notes."];

pub fn run(laptop: &Station, desktop: &mut Station, out: Printer) -> anyhow::Result<()> {
    let mut frontend = laptop.open("frontend")?;
    let mut backend = desktop.open("backend")?;
    // A call makes sure that each station knows its session.
    for session in [&mut frontend, &mut backend] {
        session.call("ws_status", &json!({}))?;
    }

    let offer: Value = serde_json::from_str(&laptop.run(&["pair", "--json"])?)?;
    desktop.run(&["pair", offer["code"].as_str().context("there is no pairing code")?])?;
    out.step(&format!(
        "One code pairs the two. {frontend} runs on {laptop}, and {backend} on {desktop}."
    ))?;

    let question = json!({"to": backend.name, "text": QUESTION, "waitMs": STEP_LIMIT.as_millis()});
    let result = frontend.call_while("ws_send_message", &question, || {
        let asker = backend.await_message(QUESTION)?;
        backend.call("ws_send_message", &json!({"to": asker.sender()?, "text": ANSWER}))?;
        Ok(())
    })?;
    ensure!(result["reply"]["text"] == ANSWER, "the call did not return the answer: {result}");
    out.step(&format!(
        "{frontend} asks {QUESTION:?} That wakes {backend}, which says {ANSWER:?}."
    ))?;

    survive_crash(frontend, backend, desktop, out)
}

fn survive_crash(
    mut frontend: Session,
    backend: Session,
    desktop: &mut Station,
    out: Printer,
) -> anyhow::Result<()> {
    let name = backend.name;
    let id = backend.id;
    // The bridge is killed first, because it would start another core at once.
    drop(backend);
    desktop.crash();

    for text in SENT_DURING_CRASH {
        let sent = frontend.call("ws_send_message", &json!({"to": name, "text": text}))?;
        ensure!(sent["delivery"]["queued"] == 1, "the message was not queued: {sent}");
    }
    let count = SENT_DURING_CRASH.len();
    out.step(&format!(
        "{desktop} crashes. {frontend} sends {count} more messages, which have to wait."
    ))?;

    desktop.start()?;
    let mut backend = desktop.resume(name, id)?;
    until("the messages are delivered", || all_reached(&mut frontend, &["pushed", "seen"]))?;
    backend.call("ws_check_inbox", &json!({"unread": true}))?;
    until("the sender sees that they were read", || all_reached(&mut frontend, &["seen"]))?;

    // Mail keeps its order, so any duplicate has arrived before this.
    frontend.call("ws_send_message", &json!({"to": name, "text": LAST}))?;
    backend.await_message(LAST)?;
    let mut texts: Vec<_> = backend.received().iter().map(Entry::first_line).collect();
    texts.retain(|text| SENT_DURING_CRASH.contains(text));
    ensure!(texts == SENT_DURING_CRASH, "{backend} got {texts:?}");

    Ok(out.step(&format!(
        "{desktop} restarts. {backend} gets the {} messages, once and in order.",
        texts.len()
    ))?)
}

/// Whether every message of `sender` is at one of these stages of delivery.
fn all_reached(sender: &mut Session, stages: &[&str]) -> anyhow::Result<bool> {
    let status = sender.call("ws_delivery_status", &json!({}))?;
    let has_reached = |row: &Value| stages.iter().any(|stage| row["stage"] == *stage);
    Ok(status["rows"].as_array().is_some_and(|rows| rows.iter().all(has_reached)))
}
