//! Worktrees that are ready for use, restarts, cancels, and costs.

use serde_json::{Value, json};
use sysinfo::Signal;

use super::{CHECK, plan_checked_by, station_with};
use crate::support::{
    items,
    plan::{Plan, PlayedWorker, is_work, shell, writes},
    signal, text, until,
};

fn await_restart(plan: &Plan, worker: &PlayedWorker, count: usize) {
    until("it has started again", || {
        plan.boss.status()["dispatch"]["slaves"][0]["presence"] == "online"
            && worker.starts().len() == count
    });
}

#[test]
fn a_new_worktree_has_its_included_files_and_its_setup() {
    let station = station_with(json!({"setup": "cp .env ~/seen-by-setup && echo ran >> ~/setups"}));
    let plan = Plan::new(&station, json!({"check": CHECK}));
    station.write(
        "app/.worktreeinclude",
        "\u{feff}# local settings\r\n.env\r\nbuild/keys/\r\nnot-ignored\r\n",
    );
    for file in [".env", "build/keys/a key", "build/other", "not-ignored"] {
        station.write(&format!("app/{file}"), "PORT=3000");
    }
    let worker = plan.spawn("w");
    let copied = shell(&worker.folder, "git ls-files --others");
    assert_eq!(
        (copied.as_str(), station.read("seen-by-setup").as_str()),
        (".env\nbuild/keys/a key", "PORT=3000")
    );
    station.kill_core();
    await_restart(&plan, &worker, 2);
    assert_eq!(station.read("setups"), "ran\n");
    // Unchanged copies are no reason to keep it.
    plan.boss.ok("ws_dispatch_release", json!({"sessionId": "w"}));
    until("it is removed", || !worker.folder.exists());

    let station = station_with(json!({"setup": ["sh", "-c", "echo no such package; exit 4"]}));
    let spawn = json!({"name": "w", "worktree": true});
    let said =
        Plan::new(&station, json!({})).boss.refused("spawn-failed", "ws_dispatch_spawn", spawn);
    assert!(said.contains("setup failed") && said.contains("no such package"), "{said}");
    assert!(!station.home().join("app.ws/w").exists());
}

#[test]
fn after_a_crash_or_a_stop_a_worker_has_its_files_its_task_and_its_last_progress() {
    let plan = plan_checked_by(CHECK);
    let station = &plan.boss.station;
    let worker = plan.spawn("w");
    plan.send("task", "A", json!({}));
    worker.next_work();
    shell(&worker.folder, "touch half");
    worker.report("progress", "A", "the parser is done");

    station.kill_core();
    await_restart(&plan, &worker, 2);
    let said = station.cli(&["core", "stop"]);
    assert!(said.contains(r#"interrupted: worker w of "plan", with "A""#), "{said}");
    await_restart(&plan, &worker, 3);
    let unread = worker.call("ws_check_inbox", json!({"unread": true}))["messages"].take();
    assert_eq!(
        items(&unread).iter().filter(|entry| entry["type"] == "task").count(),
        1,
        "{unread}"
    );
    assert!(unread.to_string().contains("the parser is done"));

    worker.answer("A", &writes("a", "fine"));
    plan.reaches("A", "done");
    assert_eq!(plan.landed(), "a half");
}

#[test]
fn a_check_that_is_cut_off_runs_again_and_lands_once() {
    let plan = plan_checked_by(
        "touch output; echo run >> ~/runs; test $(wc -l < ~/runs) -gt 2 || sleep 600",
    );
    let station = &plan.boss.station;
    let worker = plan.spawn("w");
    plan.send("task", "A", json!({}));
    worker.does("A", &writes("a", "fine"));
    until("the check runs", || station.read("runs") == "run\n");
    station.kill_core();
    plan.boss.status();
    until("it runs again", || station.read("runs") == "run\nrun\n");
    await_restart(&plan, &worker, 2);
    // The worker's own end does not lose its finished work either.
    signal(*worker.starts().last().unwrap(), Signal::Kill);

    assert!(plan.reaches("A", "done")["returns"].is_null());
    assert_eq!((plan.landed().as_str(), plan.boss.notices("dispatch-task-landed").len()), ("a", 1));
    assert!(plan.told("dispatch-member-left").contains("has exited"));
}

#[test]
fn a_cancelled_tasks_processes_end_before_the_next_task_begins() {
    let plan = plan_checked_by(CHECK);
    let worker = plan.spawn("w");
    for id in ["A", "B"] {
        plan.send("task", id, json!({}));
    }
    worker.next_work();
    shell(&worker.folder, "touch half");
    // A task that is sent again to its worker goes on where it is.
    plan.send("task", "A", json!({}));
    assert_eq!(worker.next_work()["branch"], plan.task("A")["branch"]);
    assert!(worker.folder.join("half").exists() && worker.starts().len() == 1);

    plan.send("cancel", "A", json!({}));
    await_restart(&plan, &worker, 2);
    worker.does("B", &writes("b", "fine"));
    plan.reaches("B", "done");
    assert_eq!(plan.landed(), "b");
}

/// The worker's unread entries that give or return a task.
fn unread_work(worker: &PlayedWorker) -> Vec<Value> {
    let page = worker.call("ws_check_inbox", json!({"unread": true}));
    items(&page["messages"]).iter().filter(|entry| is_work(entry)).cloned().collect()
}

#[test]
fn an_unread_task_that_is_cancelled_is_marked_as_lost_for_the_restarted_worker() {
    let plan = plan_checked_by(CHECK);
    let worker = plan.spawn("w");
    plan.send("task", "A", json!({}));
    until("it has been sent", || plan.task("A")["branch"].is_string());
    plan.send("cancel", "A", json!({}));
    await_restart(&plan, &worker, 2);

    let work = unread_work(&worker);
    assert_eq!(work.len(), 1, "{work:?}");
    assert!(text(&work[0]["note"]).contains("Do not work on it"));
}

#[test]
fn after_a_restart_a_return_is_repeated_only_while_it_holds() {
    let plan = plan_checked_by(CHECK);
    let returns_after_restart = |worker: &PlayedWorker| {
        let starts = worker.starts().len();
        plan.boss.station.kill_core();
        await_restart(&plan, worker, starts + 1);
        let work = unread_work(worker);
        work.iter().filter(|entry| entry["event"] == "dispatch-task-returned").count()
    };
    let first = plan.spawn("w");
    plan.send("task", "A", json!({}));
    first.does("A", &writes("a", "BROKEN"));
    first.returned();
    assert_eq!(returns_after_restart(&first), 1);

    plan.boss.ok("ws_dispatch_release", json!({"sessionId": "w"}));
    let second = plan.spawn("v");
    assert_eq!(second.next_work()["type"], "task");
    assert_eq!(returns_after_restart(&second), 0);

    second.answer("A", &writes("a", "BROKEN"));
    second.returned();
    plan.send("task", "A", json!({}));
    assert_eq!(returns_after_restart(&second), 0);
}

#[test]
fn a_worker_that_exits_with_work_to_do_does_not_hold_its_accepted_task() {
    let plan = plan_checked_by(CHECK);
    let worker = plan.spawn("w");
    plan.send("task", "A", json!({"paths": ["a"]}));
    plan.send("task", "B", json!({}));
    worker.does("A", &writes("stray", "fine"));
    plan.reaches("A", "review");
    assert_eq!(worker.next_work()["taskId"], "B");
    assert_eq!(plan.send("accept", "A", json!({}))["task"]["status"], "checking");

    signal(worker.starts()[0], Signal::Kill);
    assert!(plan.told("dispatch-member-left").contains("has exited"));
    assert_ne!(plan.task("A")["status"], "checking");
}

fn turn(total: f64, subtype: &str, error: Option<&str>) -> Value {
    json!({"type": "result", "subtype": subtype, "total_cost_usd": total, "is_error": error.is_some(), "result": error})
}

#[test]
fn costs_add_up_and_no_task_starts_past_the_budget() {
    let plan = Plan::new(&station_with(json!({})), json!({"budgetUsd": 1}));
    let worker = plan.spawn("w");
    let group = || plan.boss.status()["dispatch"].take();
    for (id, total) in [("A", 0.25), ("B", 1.0)] {
        plan.send("task", id, json!({}));
        worker.does(id, "true");
        worker.says(turn(total, "success", None));
        until("the cost is known", || group()["costUsd"] == total);
    }
    assert_eq!(
        [&plan.task("A")["costUsd"], &plan.task("B")["costUsd"], &group()["slaves"][0]["costUsd"]],
        [0.25, 0.75, 1.0]
    );
    assert!(plan.told("dispatch-budget-spent").contains("$1.00"));
    assert!(plan.boss.station.cli(&["status"]).contains("$1.00 of $1.00"));

    assert_eq!(
        plan.send("task", "C", json!({"toSessionIds": ["w"]}))["task"]["status"],
        "unassigned"
    );
    plan.boss
        .ok("ws_create_collab", json!({"mode": "dispatch", "name": "plan", "budgetUsd": "2.5"}));
    assert_eq!(worker.next_work()["taskId"], "C");
}

#[test]
fn a_worker_in_trouble_is_reported_as_that_and_gets_no_task() {
    let plan = plan_checked_by(CHECK);
    let worker = plan.spawn("w");
    let presence = || plan.boss.status()["dispatch"]["slaves"][0]["presence"].take();
    worker.says(turn(0.0, "success", Some("API Error: 529")));
    assert!(plan.told("dispatch-worker-trouble").contains("API Error: 529"));
    assert_eq!(plan.send("task", "A", json!({}))["task"]["status"], "unassigned");
    assert_eq!(presence(), "api-error");
    assert!(plan.boss.station.cli(&["status"]).contains("api-error"));

    worker.says(turn(0.1, "success", None));
    worker.next_work();
    worker.says(turn(0.2, "error_max_budget_usd", Some("Reached maximum budget")));
    plan.reaches("A", "unassigned");
    let other = plan.spawn("v");
    other.does("A", &writes("a", "fine"));
    plan.reaches("A", "done");
    assert_eq!(text(&presence()), "out-of-budget");
}
