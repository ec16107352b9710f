//! Assigning a task, in turn with a plain send in a managed collab of the same sessions.

use serde_json::{Value, json};

use crate::{
    Samples, TEXT,
    support::{Session, Station, crew, gather},
};

const WORKERS: usize = 32;
const TABLE: usize = 1_000;
/// Few enough that no worker's rate limit is used up, so that every send is answered as delivered.
const SAMPLES: usize = 124;

struct Team {
    master: Session,
    workers: Vec<Session>,
    group: Value,
    collab: Value,
}

impl Team {
    fn task(&self, number: usize) -> Value {
        json!({
            "collabId": self.group, "toSessionIds": [self.workers[number % WORKERS].code()],
            "taskId": format!("T-{number}"), "text": TEXT, "acceptance": ["The tests pass."],
        })
    }

    fn compare(&mut self, table: &str, first_task: usize) {
        for worker in &mut self.workers {
            worker.inbox();
            *worker = worker.resume();
            worker.status();
        }
        let (mut plain, mut assigning) = <(Samples, Samples)>::default();
        for number in first_task..first_task + SAMPLES {
            let member = self.workers[number % (WORKERS - 1)].code();
            let letter = json!({"collabId": self.collab, "toSessionId": member, "text": TEXT});
            for (samples, arguments) in [(&mut plain, letter), (&mut assigning, self.task(number))]
            {
                samples.time(|| self.master.ok("ws_send_message", arguments));
            }
        }
        plain.print(&format!("plain send, table {table}"), &plain);
        assigning.print(&format!("assigning a task, table {table}"), &plain);
    }
}

pub fn measure(station: &Station) {
    let master = station.master("master");
    let workers: Vec<_> = (0..WORKERS).map(|n| station.worker(&format!("worker-{n}"))).collect();
    let group = crew(&master, &workers);
    let collab = gather(&master, &workers[..WORKERS - 1].iter().collect::<Vec<_>>());
    let mut team = Team { master, workers, group, collab };
    println!(
        "\n{:<44}{:>8}{:>8}{:>13}{:>9}",
        format!("{WORKERS} workers"),
        "p50 ms",
        "p99 ms",
        "p50 / plain",
        "samples"
    );
    team.compare("empty", 0);
    for number in SAMPLES..TABLE {
        team.master.ok("ws_send_message", team.task(number));
    }
    // Each new task then takes the place of a finished one.
    for number in 0..SAMPLES {
        let evidence = json!({"commit": "0123abc", "tests": {"pass": 120, "fail": 0}});
        let result = json!({"collabId": team.group, "taskId": format!("T-{number}"), "text": TEXT, "evidence": evidence});
        team.workers[number % WORKERS].ok("ws_send_message", result);
    }
    let status = team.master.ok("ws_status", json!({}));
    team.compare("full", TABLE);
    let chars = status.to_string().chars().count();
    let tasks = &status["dispatch"]["taskCount"];
    let shown = status["dispatch"]["tasks"].as_array().map_or(0, Vec::len);
    println!("ws_status with {tasks} tasks: {chars} characters, showing {shown} of them");
}
