//! Results that report failing tests or blockers, and results that are taken back.

use serde_json::{Value, json};
use waystation_protocol::{
    ask::Matter, delivery::Urgency, error::Code, mail::MessageType, notice::Event,
};

use super::harness::{Harness, code};
use crate::{collab::ReadAsks, dispatch::Sent};

/// w1 has the task A, and B waits for it.
fn planned() -> Harness {
    let mut group = Harness::of(&["w1", "w2"]);
    group.assign("A", &["w1"]);
    let second = json!({"taskId": "B", "to": ["w2"], "text": "deploy", "dependsOn": ["A"]});
    group.send("boss", second).unwrap();
    group.letters("w1");
    group
}

fn tests(fail: u32) -> Value {
    json!({"evidence": {"tests": {"pass": 3, "fail": fail}}})
}

fn finish(group: &mut Harness, worker: &str, mut fields: Value) {
    fields["type"] = "result".into();
    fields["taskId"] = "A".into();
    fields["text"] = "finished".into();
    group.send(worker, fields).unwrap();
}

fn statuses(group: &mut Harness) -> [Value; 2] {
    [group.status("A"), group.status("B")]
}

#[test]
fn failing_tests_or_blockers_hold_the_dependents_until_the_master_accepts() {
    for doubt in [tests(1), json!({"report": {"blockers": ["no key"]}})] {
        let mut group = planned();
        let accept = json!({"type": "accept", "taskId": "A"});
        assert_eq!(code(group.send("boss", accept.clone())), Code::InvalidTaskId);
        finish(&mut group, "w1", doubt);
        assert_eq!(group.wakes("boss"), [Event::DispatchTaskReview]);
        assert_eq!(group.letters("boss")[0].0.message.hop, 0, "no reply chain holds it back");
        group.restart();
        assert_eq!(statuses(&mut group), ["review", "blocked"]);
        assert_eq!(group.overview("boss")["tasks"][0]["taskId"], "A");

        assert_eq!(code(group.send("w1", accept.clone())), Code::DispatchMasterRequired);
        group.send("boss", accept).unwrap();
        assert_eq!(statuses(&mut group), ["done", "assigned"]);
        let (letter, urgency) = group.letters("w1").remove(0);
        assert_eq!((letter.message.kind, urgency), (MessageType::Accept, Urgency::Quiet));
    }
}

#[test]
fn a_task_in_review_goes_back_to_its_worker_or_is_cancelled() {
    let mut group = Harness::of(&["w1", "w2"]);
    group.assign("busy", &["w1"]);
    group.assign("A", &["any"]);
    group.report("w1", "result", "busy").unwrap();
    finish(&mut group, "w2", tests(1));
    group.send("boss", json!({"type": "task", "taskId": "A", "text": "fix the test"})).unwrap();
    assert_eq!(group.task("A")["assigneeSessionId"], "w2");
    finish(&mut group, "w2", tests(1));
    group.send("boss", json!({"type": "cancel", "taskId": "A"})).unwrap();
    assert_eq!(group.status("A"), "cancelled");
}

#[test]
fn no_later_message_of_the_worker_ends_a_review() {
    let mut group = planned();
    finish(&mut group, "w1", json!({"report": {"blockers": ["no database"]}}));
    for later in [json!({}), json!({"report": {"summary": "still waiting"}}), tests(0)] {
        finish(&mut group, "w1", later);
        assert_eq!(statuses(&mut group), ["review", "blocked"]);
    }
    assert_eq!(group.wakes("boss"), [Event::DispatchTaskReview]);
}

#[test]
fn a_result_that_is_silent_on_what_was_reported_before_is_reviewed() {
    let mut group = planned();
    let stuck = json!({"type": "progress", "taskId": "A", "report": {"blockers": ["no key"]}});
    group.send("w1", stuck).unwrap();
    finish(&mut group, "w1", json!({}));
    assert_eq!(statuses(&mut group), ["review", "blocked"]);

    let mut group = planned();
    finish(&mut group, "w1", tests(3));
    group.report("w1", "error", "A").unwrap();
    finish(&mut group, "w1", json!({"evidence": {"commit": "abc"}}));
    assert_eq!(statuses(&mut group), ["review", "blocked"]);
}

#[test]
fn one_workers_clean_result_does_not_cover_anothers_failing_tests() {
    let mut group = Harness::of(&["w1", "w2"]);
    group.assign("A", &["all"]);
    finish(&mut group, "w1", tests(1));
    finish(&mut group, "w2", tests(0));
    finish(&mut group, "w1", json!({}));
    assert_eq!(group.status("A"), "review");
}

#[test]
fn the_master_hears_which_tasks_have_used_a_result_that_no_longer_stands() {
    let used = || {
        let mut group = planned();
        finish(&mut group, "w1", tests(0));
        group.report("w2", "result", "B").unwrap();
        group
    };
    let names_b = |text: &str| text.contains("already used") && text.contains("\"B\"");

    let again = used().send("boss", json!({"type": "task", "taskId": "A"}));
    assert!(matches!(again, Ok(Sent::Message(.., Some(it))) if names_b(&it)));

    let mut group = used();
    group.report("w1", "error", "A").unwrap();
    assert!(names_b(&group.notices("boss")[0].0.text));

    let mut group = used();
    finish(&mut group, "w1", tests(1));
    assert!(names_b(&group.notices("boss")[0].0.text));
}

#[test]
fn the_ask_about_a_failure_names_all_that_wait_for_it_from_the_nearest() {
    let mut group = planned();
    for (task, depends_on) in [("C", json!(["B"])), ("D", json!(["A", "B"]))] {
        group.send("boss", json!({"taskId": task, "text": "x", "dependsOn": depends_on})).unwrap();
    }
    group.report("w1", "error", "A").unwrap();

    let asks = group.query(ReadAsks).unwrap();
    assert_eq!(asks.len(), 1);
    let Matter::FailedTask { holds_up, .. } = &asks[0].matter else { panic!("not a failure") };
    assert_eq!(json!(holds_up), json!(["B", "D", "C"]));
}

#[test]
fn a_group_asks_about_only_as_many_reviews_as_a_station_lists() {
    let mut group = Harness::of(&["w1"]);
    for number in 0..101 {
        let report = json!({"blockers": ["no key"]});
        let result = json!({"type": "result", "taskId": number.to_string(), "report": report});
        group.send("w1", result).unwrap();
    }
    assert_eq!(group.query(ReadAsks).unwrap().len(), 100);
}
