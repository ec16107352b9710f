//! A master hands out two tasks, and one of its workers dies.

use anyhow::ensure;
use serde_json::{Value, json};

use super::{
    cast::{Session, Station},
    quote,
};
use crate::cli::output::print;

const TASKS: [(&str, &str); 2] =
    [("parser", "Fix the date parser."), ("notes", "Write the release notes.")];

pub fn play(station: &Station) -> anyhow::Result<()> {
    print("\n8. On laptop, a master hands out two tasks")?;
    let mut master = station.open_as("master", "master")?;
    let create = json!({"mode": "dispatch", "name": "release", "autoClaim": true});
    let group = master.call("ws_create_collab", &create)?["collabId"].take();
    let mut w1 = station.open_as("worker", "w1")?;
    let w2 = station.open_as("worker", "w2")?;
    w1.woken_by("dispatch-bound")?;
    w2.woken_by("dispatch-bound")?;
    print("   w1 and w2 start as workers: each is bound, and pushed the rules")?;
    assign(&mut master, &group, TASKS[0], "w1")?;
    assign(&mut master, &group, TASKS[1], "w2")?;
    print("   w1's model reads:")?;
    quote(&w1.woken_by(TASKS[0].1)?)?;
    finish(&mut w1, &group, TASKS[0].0)?;
    master.woken_by("@w1")?;
    print("   w1 reports with evidence, which wakes the master")?;

    print("\n9. w2 is killed with its task open")?;
    drop(w2);
    quote(&master.woken_by("dispatch-member-left")?)?;
    assign(&mut master, &group, TASKS[1], "w1")?;
    w1.woken_by(TASKS[1].1)?;
    finish(&mut w1, &group, TASKS[1].0)?;
    master.woken_by("@w1")?;
    print("   the master gives it to w1. Its task table then shows:")?;
    let ledger = master.call("ws_view_ledger", &json!({"collabId": group}))?;
    for task in ledger["tasks"].as_array().into_iter().flatten().rev() {
        ensure!(task["status"] == "done", "a task is left: {task}");
        quote(&format!(
            "{}: {}, tests {}",
            task["taskId"], task["status"], task["evidenceRef"]["tests"]
        ))?;
    }
    master.call("ws_end_collab", &json!({"collabId": group})).map(drop)
}

fn assign(
    master: &mut Session,
    group: &Value,
    (id, text): (&str, &str),
    worker: &str,
) -> anyhow::Result<()> {
    let task = json!({
        "collabId": group, "toSessionIds": [worker], "taskId": id, "text": text,
        "acceptance": ["The tests pass."],
    });
    master.call("ws_send_message", &task).map(drop)
}

fn finish(worker: &mut Session, group: &Value, id: &str) -> anyhow::Result<()> {
    let result = json!({
        "collabId": group, "taskId": id, "report": {"summary": "Done."},
        "evidence": {"tests": {"pass": 12, "fail": 0}},
    });
    worker.call("ws_send_message", &result).map(drop)
}
