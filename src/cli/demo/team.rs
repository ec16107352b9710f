//! A master plans two dependent tasks for a worker on another station, and gets a file back.

use anyhow::{Context, ensure};
use serde_json::json;
use waystation_protocol::notice::Event;

use super::{printer::Printer, session::Session, station::Station};

const FIRST_TASK: &str = "Write the schema";
const SECOND_TASK: &str = "Generate the client";
const SUMMARY: &str = "One table, payment.";
const FILE_NAME: &str = "schema.sql";
const SCHEMA: &str = "CREATE TABLE payment (cents INTEGER NOT NULL);";

pub fn run(laptop: &Station, desktop: &Station, out: Printer) -> anyhow::Result<()> {
    let mut lead = laptop.open_master("lead")?;
    let mut builder = desktop.open_worker("builder")?;
    let group = lead.create_collab(&json!({"mode": "dispatch", "name": "build"}))?;
    claim_with_permission(&mut lead, &mut builder, desktop)?;

    lead.send(&group, json!({"toSessionIds": ["any"], "taskId": "schema", "text": FIRST_TASK}))?;
    let dependent = json!({
        "toSessionIds": ["any"],
        "taskId": "client",
        "text": SECOND_TASK,
        "dependsOn": ["schema"],
    });
    let planned = lead.send(&group, dependent)?;
    ensure!(planned["task"]["status"] == "blocked", "the second task does not wait: {planned}");

    let first = builder.await_message(FIRST_TASK)?;
    desktop.write_file(FILE_NAME, SCHEMA)?;
    let report = json!({"taskId": "schema", "report": {"summary": SUMMARY}, "files": [FILE_NAME]});
    builder.send(&group, report)?;

    let result = lead.await_message(SUMMARY)?;
    let copy = std::fs::read_to_string(result.file_path()?)?;
    ensure!(copy == SCHEMA, "the file arrived as {copy:?}");
    out.step(&format!(
        "{} ({}) gets {:?}, and sends {lead} the file {}.",
        result.sender()?,
        result.station()?,
        first.first_line(),
        result.file_name()?
    ))?;

    let second = builder.await_message(SECOND_TASK)?;
    ensure!(second.body.contains(SUMMARY), "the first task's result is missing: {second:?}");
    out.step(&format!("That starts the task that was waiting for it: {:?}.", second.first_line()))?;

    lead.end_collab(&group)
}

/// A master cannot claim a worker on another station until that station's owner allows it.
fn claim_with_permission(
    master: &mut Session,
    worker: &mut Session,
    workers_station: &Station,
) -> anyhow::Result<()> {
    // A call makes sure that the worker's station knows the session before it is claimed.
    worker.call("ws_status", &json!({}))?;
    let claim = json!({"sessionIds": [worker.name]});
    let refusal = master.call("ws_dispatch_claim", &claim)?;
    ensure!(refusal["results"][0]["status"] == "rejected", "no permission was needed: {refusal}");

    let target = master.as_target()?;
    let masters_station = target["instanceId"].as_str().context("the station has no id")?;
    workers_station.run(&["peer", "allow", masters_station, "dispatch"])?;

    master.call("ws_dispatch_claim", &claim)?;
    worker.await_notice(Event::DispatchBound)?;
    Ok(())
}
