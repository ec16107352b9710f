//! Queued tasks whose paths overlap those of a task that is under way.

use serde_json::json;

use super::harness::Harness;

#[track_caller]
fn send(group: &mut Harness, task: &str, to: &str, path: &str) {
    let task = json!({"type": "task", "taskId": task, "to": [to], "text": "x", "paths": [path]});
    group.send("boss", task).unwrap();
}

/// w1 holds A, which keeps B from the free worker.
fn kept_back() -> Harness {
    let mut group = Harness::of(&["w1", "w2"]);
    send(&mut group, "A", "w1", "src/**");
    send(&mut group, "B", "any", "src/a.rs");
    assert_eq!(group.status("B"), "unassigned");
    group
}

#[test]
fn a_task_that_is_kept_back_starts_when_its_blocker_finishes() {
    let mut group = kept_back();
    group.report("w1", "progress", "A").unwrap();
    assert_eq!(group.status("B"), "unassigned");
    group.report("w1", "result", "A").unwrap();
    assert_eq!(group.status("B"), "assigned");
}

#[test]
fn a_task_that_is_kept_back_starts_when_either_gets_paths_that_do_not_overlap() {
    for (task, to) in [("A", "w1"), ("B", "any")] {
        let mut group = kept_back();
        send(&mut group, task, to, "src/*.rs");
        assert_eq!(group.status("B"), "unassigned", "{task}");
        send(&mut group, task, to, "docs/**");
        assert_eq!(group.status("B"), "assigned", "{task}");
    }
}

#[test]
fn a_task_that_two_others_keep_back_waits_for_both() {
    let mut group = kept_back();
    send(&mut group, "C", "w1", "src/a.rs");
    group.report("w1", "result", "A").unwrap();
    assert_eq!(group.status("B"), "unassigned");
    group.report("w1", "result", "C").unwrap();
    assert_eq!(group.status("B"), "assigned");
}
