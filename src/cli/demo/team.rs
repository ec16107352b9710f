//! A master on one station plans two dependent tasks for a worker on the other, and gets a file back.

use anyhow::{Context, ensure};
use serde_json::json;

use super::{cast::Station, quote};
use crate::cli::output::print;

pub fn play(laptop: &Station, desk: &Station) -> anyhow::Result<()> {
    print("\n10. A master on laptop wants a worker on desk")?;
    let mut master = laptop.open_as("master", "planner")?;
    let mut worker = desk.open_as("worker", "builder")?;
    let group =
        master.call("ws_create_collab", &json!({"mode": "dispatch", "name": "build"}))?["collabId"]
            .take();
    worker.target()?;
    let claim = json!({"sessionIds": ["builder"]});
    let refused = master.call("ws_dispatch_claim", &claim)?["results"][0]["code"].take();
    print(&format!(
        "   its claim gets {refused}, until desk's owner runs `waystation peer allow laptop dispatch`:"
    ))?;
    let station = master.target()?["instanceId"].take();
    quote(&desk.run(&["peer", "allow", station.as_str().unwrap_or_default(), "dispatch"])?)?;
    master.call("ws_dispatch_claim", &claim)?;
    worker.woken_by("dispatch-bound")?;
    for (id, text, depends_on) in [
        ("schema", "Write the schema.", json!([])),
        ("client", "Generate the client.", json!(["schema"])),
    ] {
        let task = json!({"collabId": group, "toSessionIds": ["any"], "taskId": id, "text": text, "dependsOn": depends_on});
        let status = master.call("ws_send_message", &task)?["task"]["status"].take();
        print(&format!("   the master plans {id}, for any free worker: {status}"))?;
    }
    worker.woken_by("Write the schema.")?;
    desk.write("schema.sql", "CREATE TABLE payment (cents INTEGER NOT NULL);")?;
    let result = json!({"collabId": group, "taskId": "schema", "report": {"summary": "One table, payment."}, "files": ["schema.sql"]});
    worker.call("ws_send_message", &result)?;
    let push = master.woken_by("schema.sql")?;
    let (_, rest) = push.split_once(" path=\"").context("no file came")?;
    let (path, _) = rest.split_once('"').context("no file came")?;
    print("   builder reports with schema.sql, and the master reads its copy on laptop:")?;
    quote(&std::fs::read_to_string(path)?)?;
    print("   the second task then starts by itself, with the result of the first:")?;
    let next = worker.woken_by("Generate the client.")?;
    ensure!(next.contains("One table"), "the result is missing: {next}");
    quote(next.split_once("</waystation-task>").map_or(&next, |(task, _)| task))?;
    master.call("ws_end_collab", &json!({"collabId": group})).map(drop)
}
