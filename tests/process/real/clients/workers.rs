//! The built-in launchers.

use serde_json::{Value, json};

use super::{
    equipment::{Client, Installed},
    for_each_client,
};
use crate::support::{Station, plan::Plan, until};

for_each_client!(a_spawned_worker_lands_one_task_after_another);

fn a_spawned_worker_lands_one_task_after_another(client: Client) {
    let station = Station::new("desk", json!({}));
    let installed = Installed::new(client, &station);
    let mut env: Value = installed.variables().into_iter().collect();
    env["PATH"] = format!("{}:/usr/bin:/bin", station.bin().display()).into();
    station.configure("dispatch", json!({"launchers": {client.program(): {"env": env}}}));
    station.write(".gitconfig", "[user]\nname = test\nemail = test@example.com\n");
    station.cli(&["memory", "add", "--global", "--kind", "rule", "mark-rule"]);

    let plan = Plan::new(&station, json!({"check": "true"}));
    plan.boss.ok(
        "ws_dispatch_spawn",
        json!({"name": "w", "launcher": client.program(), "worktree": true}),
    );
    // Codex would cut the middle out of the second, if a hook brought it.
    for (id, padding) in [("A", String::new()), ("B", "字".repeat(1_800))] {
        until("it waits", || plan.boss.status()["dispatch"]["slaves"][0]["presence"] == "idle");
        let result = json!({"collabId": plan.created["collabId"], "type": "result", "taskId": id, "text": "done"});
        station.write(
            &format!("report-{id}"),
            format!("Done.\n{}\n", client.calls("ws_send_message", &result)),
        );
        let work =
            client.runs(&format!("touch {id}; git add .; git commit -qm {id}; cat ~/report-{id}"));
        let mut task = plan.message("task", id, json!({}));
        task["text"] = format!("{padding}mark-{id}\n{work}\n{padding}").into();
        plan.boss.ok("ws_send_message", task);
        // opencode asks before it reads outside its folder.
        if client == Client::Opencode {
            station.answer("external_directory", &["--allow"]);
        }
        plan.reaches(id, "done");
        assert_eq!(installed.api.times_read(&format!("mark-{id}")), 1);
    }
    assert_eq!(plan.landed(), "A B");
    assert_eq!(installed.api.turns().last().unwrap().to_string().matches("mark-rule").count(), 1);
    plan.boss.ok("ws_dispatch_release", json!({"sessionId": "w"}));
}
