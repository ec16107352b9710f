//! A collab outlives its manager, and the manager's mail goes to its successor.

use anyhow::ensure;
use serde_json::{Value, json};

use super::{printer::Printer, session::Session, station::Station};

const QUESTION: &str = "Who reviews the parser?";

pub fn run(laptop: &Station, desktop: &Station, out: Printer) -> anyhow::Result<()> {
    let mut frontend = laptop.open("frontend")?;
    let mut backend = desktop.open("backend")?;
    let mut docs = desktop.open("docs")?;
    let targets = [backend.as_target()?, docs.as_target()?];
    let create =
        json!({"name": "review", "topic": "read the diff", "targets": targets, "lasting": false});
    let collab = frontend.create_collab(&create)?;
    // The member that joins first is the one that inherits the role.
    backend.join(&collab)?;
    docs.join(&collab)?;

    let first_manager = frontend.name;
    drop(frontend);
    docs.send_text(&collab, QUESTION)?;
    backend.await_message(QUESTION)?;
    ensure_manages(&mut backend, &collab)?;
    out.step(&format!(
        "{first_manager} manages a collab and quits. {backend} takes over, and gets its mail."
    ))?;

    // For a while after such a change, another member's user may claim the role.
    docs.call_with_consent("ws_take_over", json!({"collabId": collab}))?;
    docs.end_collab(&collab)
}

fn ensure_manages(session: &mut Session, collab: &Value) -> anyhow::Result<()> {
    let status = session.call("ws_status", &json!({}))?;
    let mut seats = status["session"]["seats"].as_array().into_iter().flatten();
    let is_manager =
        seats.any(|seat| seat["collabId"] == *collab && seat["sessionRole"] == "manager");
    ensure!(is_manager, "{session} is not the manager: {status}");
    Ok(())
}
