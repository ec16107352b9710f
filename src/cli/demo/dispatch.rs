//! A master hands out two tasks, and one of its workers dies.

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use waystation_protocol::notice::Event;

use super::{printer::Printer, push::Entry, session::Session, station::Station};

struct Task {
    id: &'static str,
    text: &'static str,
    result: &'static str,
}

const PARSER: Task = Task { id: "parser", text: "Fix the parser", result: "It reads leap days." };
const NOTES: Task = Task { id: "notes", text: "Write the notes", result: "They are written." };

pub fn run(station: &Station, out: Printer) -> anyhow::Result<()> {
    let mut lead = station.open_master("lead")?;
    let create = json!({"mode": "dispatch", "name": "release", "autoClaim": true});
    let group = lead.create_collab(&create)?;
    let mut coder = station.open_worker("coder")?;
    let mut writer = station.open_worker("writer")?;
    coder.await_notice(Event::DispatchBound)?;
    writer.await_notice(Event::DispatchBound)?;

    let first = assign(&mut lead, &mut coder, &group, &PARSER)?;
    let second = assign(&mut lead, &mut writer, &group, &NOTES)?;
    out.step(&format!(
        "{} gives out tasks: {:?} to {coder}, {:?} to {writer}.",
        first.sender()?,
        first.first_line(),
        second.first_line()
    ))?;
    finish(&mut lead, &mut coder, &group, &PARSER)?;

    let killed = writer.name;
    drop(writer);
    lead.await_notice(Event::DispatchMemberLeft)?;
    assign(&mut lead, &mut coder, &group, &NOTES)?;
    finish(&mut lead, &mut coder, &group, &NOTES)?;

    let ledger = lead.call("ws_view_ledger", &json!({"collabId": group}))?;
    let tasks = ledger["tasks"].as_array().context("the ledger has no tasks")?;
    let total = tasks.len();
    let done = tasks.iter().filter(|task| task["status"] == "done").count();
    ensure!(done == total, "a task is not done: {ledger}");
    out.step(&format!(
        "{killed} is killed. {lead} is told, and gives its task to {coder}: {done} of {total} done."
    ))?;

    lead.end_collab(&group)
}

/// Returns the task as it was pushed to the worker.
fn assign(
    master: &mut Session,
    worker: &mut Session,
    group: &Value,
    task: &Task,
) -> anyhow::Result<Entry> {
    let assignment = json!({
        "toSessionIds": [worker.name],
        "taskId": task.id,
        "text": task.text,
        "acceptance": ["The tests pass."],
    });
    master.send(group, assignment)?;
    worker.await_message(task.text)
}

/// Reports the task's result, and waits until that wakes the master.
fn finish(
    master: &mut Session,
    worker: &mut Session,
    group: &Value,
    task: &Task,
) -> anyhow::Result<()> {
    let result = json!({
        "taskId": task.id,
        "report": {"summary": task.result},
        "evidence": {"tests": {"pass": 12, "fail": 0}},
    });
    worker.send(group, result)?;
    master.await_message(task.result)?;
    Ok(())
}
