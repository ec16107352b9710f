use serde_json::json;

use super::{await_status, book, finish, task};
use crate::support::{Station, crew};

#[test]
fn a_task_waits_for_its_dependencies_and_arrives_with_their_results() {
    let station = Station::new("desk", json!({}));
    let boss = station.master("boss");
    let workers = [station.worker("w")];
    let group = crew(&boss, &workers);
    let [worker] = &workers;
    assert_eq!(book(&boss, &group, "A", json!({}))["delivery"]["state"], "delivered");
    let waiting = book(&boss, &group, "B", json!({"dependsOn": ["A"]}));
    assert_eq!(
        (&waiting["task"]["status"], &waiting["delivery"]["delivered"]),
        (&json!("blocked"), &json!(0))
    );
    for (id, on) in [("C", "Z"), ("A", "B"), ("A", "A")] {
        boss.refused(
            "invalid-dependency",
            "ws_send_message",
            json!({"collabId": group, "type": "task", "text": "x", "taskId": id, "dependsOn": [on]}),
        );
    }
    worker.ok(
        "ws_send_message",
        json!({"collabId": group, "taskId": "A", "type": "error", "text": "no"}),
    );
    boss.pushed("dispatch-dependency-failed");
    station.kill_core();
    book(&boss, &group, "A", json!({}));
    assert!(!worker.pushes().concat().contains("do B"));
    finish(worker, &group, "A");
    let push = worker.pushed("do B");
    assert!(push.contains("made A") && push.contains("4be1c07"), "{push}");
    assert_eq!(boss.notices("dispatch-dependency-failed").len(), 1);
}

#[test]
fn overlapping_tasks_take_turns_unless_the_master_insists() {
    let station = Station::new("desk", json!({}));
    let boss = station.master("boss");
    let workers = ["w1", "w2"].map(|name| station.worker(name));
    let group = crew(&boss, &workers);
    let first = book(&boss, &group, "A", json!({"paths": ["src/**"]}));
    let holder =
        workers.iter().find(|it| first["delivery"]["targets"][0]["sessionId"] == it.id).unwrap();
    assert_eq!(
        book(&boss, &group, "B", json!({"paths": ["src/a.rs"]}))["task"]["status"],
        "unassigned"
    );
    assert_eq!(book(&boss, &group, "C", json!({"paths": ["docs"]}))["task"]["status"], "assigned");
    let direct = json!({"collabId": group, "taskId": "D", "text": "x", "paths": ["docs/a.md"], "toSessionIds": [holder.code()]});
    assert!(
        boss.ok("ws_send_message", direct)["warnings"][0]
            .as_str()
            .unwrap()
            .contains(r#"overlap those of "C""#)
    );
    finish(holder, &group, "A");
    assert_eq!(task(&boss, &group, "B")["status"], "unassigned", "both workers have a task");
    finish(holder, &group, "D");
    holder.pushed("do B");
}

#[test]
fn a_task_comes_back_from_three_workers_and_then_waits_for_the_master() {
    let station = Station::new("desk", json!({"sessionSeatGraceMs": 200}));
    let boss = station.master("boss");
    let group = crew(&boss, &[]);
    book(&boss, &group, "A", json!({}));
    for name in ["w1", "w2", "w3", "w4"] {
        station.worker(name).pushed("do A");
        await_status(&boss, &group, "A", "unassigned");
    }
    boss.pushed("Send these tasks again");
    let last = station.worker("w5");
    last.pushed("dispatch-bound");
    assert_eq!(task(&boss, &group, "A")["status"], "unassigned");
}

#[test]
fn a_task_of_the_board_that_is_sent_again_does_not_go_to_all() {
    let station = Station::new("desk", json!({}));
    let boss = station.master("boss");
    let workers = ["w1", "w2"].map(|name| station.worker(name));
    let group = crew(&boss, &workers);
    let again = || {
        boss.ok("ws_send_message", json!({"collabId": group, "type": "task", "taskId": "A"}))["delivery"]["targets"]
            .take()
    };
    let first = book(&boss, &group, "A", json!({}))["delivery"]["targets"][0]["sessionId"].take();
    let holder = workers.iter().find(|worker| first == worker.id).unwrap();
    holder.ok(
        "ws_send_message",
        json!({"collabId": group, "taskId": "A", "type": "error", "text": "no"}),
    );
    let [second, third] = [again(), again()];
    assert!(second[1].is_null() && third[1].is_null());
    assert_eq!(second[0]["sessionId"], third[0]["sessionId"]);
}
