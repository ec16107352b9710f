//! Two sessions on two stations talk, and their mail survives a crash of one station.

use anyhow::ensure;
use serde_json::{Value, json};
use waystation_protocol::notice::Event;

use super::{printer::Printer, push::Entry, session::Session, station::Station, wait::until};

const QUESTION: &str = "Is the migration done?";
const ANSWER: &str = "Yes.";
const SENT_DURING_CRASH: [&str; 2] = ["Tag the release.", "Then publish the notes."];

pub fn run(laptop: &Station, desktop: &mut Station, out: Printer) -> anyhow::Result<()> {
    let mut frontend = laptop.open("frontend")?;
    let mut backend = desktop.open("backend")?;

    let collab = invite(&mut frontend, &mut backend, desktop)?;
    out.step(&format!(
        "{frontend} ({laptop}) invites {backend} ({desktop}), whose user agrees to join."
    ))?;

    frontend.send_text(&collab, QUESTION)?;
    let question = backend.await_message(QUESTION)?;
    backend.send_text(&collab, ANSWER)?;
    let answer = frontend.await_message(ANSWER)?;
    out.step(&format!(
        "{} asks {:?} That wakes {}, which says {:?}",
        question.sender()?,
        question.first_line(),
        answer.sender()?,
        answer.first_line()
    ))?;

    survive_crash(frontend, backend, desktop, &collab, out)
}

/// Returns the id of a new collab that both sessions are in.
fn invite(
    frontend: &mut Session,
    backend: &mut Session,
    desktop: &Station,
) -> anyhow::Result<Value> {
    // A call makes sure that the desktop knows the session before the laptop scans for it.
    backend.call("ws_status", &json!({}))?;
    frontend.call("ws_ping", &json!({"address": "127.0.0.1", "port": desktop.port}))?;
    let host = frontend.call("ws_list_hosts", &json!({}))?["hosts"][0].take();
    ensure!(host["identityName"] == desktop.name, "the scan did not find {desktop}: {host}");

    let create = json!({"name": "release", "topic": "ship 2.0", "targets": [host]});
    let collab = frontend.create_collab(&create)?;
    backend.join(&collab)?;
    Ok(collab)
}

fn survive_crash(
    mut frontend: Session,
    backend: Session,
    desktop: &mut Station,
    collab: &Value,
    out: Printer,
) -> anyhow::Result<()> {
    let name = backend.name;
    let id = backend.id;
    // The bridge is killed first, because it would start another core at once.
    drop(backend);
    desktop.crash();

    for text in SENT_DURING_CRASH {
        let sent = frontend.send_text(collab, text)?;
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

    // The collab's end is the last thing that is pushed, so any duplicate has arrived by then.
    frontend.end_collab(collab)?;
    backend.await_notice(Event::Ended)?;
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
