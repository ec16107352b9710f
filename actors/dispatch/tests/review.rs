//! Results that report failing tests or blockers, and results that are taken back.

use serde_json::{Value, json};

use super::crew::{Crew, code};
use crate::{
    collab::Outcome,
    dispatch::Answer,
    protocol::{delivery::Urgency, error::Code, mail::MessageType, notice::Event},
};

/// w1 has the task A, and B waits for it.
fn planned() -> Crew {
    let mut crew = Crew::of(&["w1", "w2"]);
    crew.assign("A", &["w1"]);
    let second = json!({"taskId": "B", "to": ["w2"], "text": "deploy", "dependsOn": ["A"]});
    crew.send("boss", second).unwrap();
    crew.letters("w1");
    crew
}

fn tests(fail: u32) -> Value {
    json!({"evidence": {"tests": {"pass": 3, "fail": fail}}})
}

fn finish(crew: &mut Crew, worker: &str, mut fields: Value) {
    fields["type"] = "result".into();
    fields["taskId"] = "A".into();
    fields["text"] = "finished".into();
    crew.send(worker, fields).unwrap();
}

fn statuses(crew: &mut Crew) -> [Value; 2] {
    [crew.status("A"), crew.status("B")]
}

#[test]
fn failing_tests_or_blockers_hold_the_dependents_until_the_master_accepts() {
    for doubt in [tests(1), json!({"report": {"blockers": ["no key"]}})] {
        let mut crew = planned();
        let accept = json!({"type": "accept", "taskId": "A"});
        assert_eq!(code(crew.send("boss", accept.clone())), Code::InvalidTaskId);
        finish(&mut crew, "w1", doubt);
        assert_eq!(crew.wakes("boss"), [Event::DispatchTaskReview]);
        assert_eq!(crew.letters("boss")[0].0.message.hop, 0, "no reply chain holds it back");
        crew.restart();
        assert_eq!(statuses(&mut crew), ["review", "blocked"]);
        assert_eq!(crew.overview("boss")["tasks"][0]["taskId"], "A");

        assert_eq!(code(crew.send("w1", accept.clone())), Code::DispatchMasterRequired);
        crew.send("boss", accept).unwrap();
        assert_eq!(statuses(&mut crew), ["done", "assigned"]);
        let (letter, urgency) = crew.letters("w1").remove(0);
        assert_eq!((letter.message.kind, urgency), (MessageType::Accept, Urgency::Quiet));
    }
}

#[test]
fn a_task_in_review_goes_back_to_its_worker_or_is_cancelled() {
    let mut crew = Crew::of(&["w1", "w2"]);
    crew.assign("busy", &["w1"]);
    crew.assign("A", &["any"]);
    crew.report("w1", "result", "busy").unwrap();
    finish(&mut crew, "w2", tests(1));
    crew.send("boss", json!({"type": "task", "taskId": "A", "text": "fix the test"})).unwrap();
    assert_eq!(crew.task("A")["assigneeSessionId"], "w2");
    finish(&mut crew, "w2", tests(1));
    crew.send("boss", json!({"type": "cancel", "taskId": "A"})).unwrap();
    assert_eq!(crew.status("A"), "cancelled");
}

#[test]
fn no_later_message_of_the_worker_ends_a_review() {
    let mut crew = planned();
    finish(&mut crew, "w1", json!({"report": {"blockers": ["no database"]}}));
    for later in [json!({}), json!({"report": {"summary": "still waiting"}}), tests(0)] {
        finish(&mut crew, "w1", later);
        assert_eq!(statuses(&mut crew), ["review", "blocked"]);
    }
    assert_eq!(crew.wakes("boss"), [Event::DispatchTaskReview]);
}

#[test]
fn a_result_that_is_silent_on_what_was_reported_before_is_reviewed() {
    let mut crew = planned();
    let stuck = json!({"type": "progress", "taskId": "A", "report": {"blockers": ["no key"]}});
    crew.send("w1", stuck).unwrap();
    finish(&mut crew, "w1", json!({}));
    assert_eq!(statuses(&mut crew), ["review", "blocked"]);

    let mut crew = planned();
    finish(&mut crew, "w1", tests(3));
    crew.report("w1", "error", "A").unwrap();
    finish(&mut crew, "w1", json!({"evidence": {"commit": "abc"}}));
    assert_eq!(statuses(&mut crew), ["review", "blocked"]);
}

#[test]
fn one_workers_clean_result_does_not_cover_anothers_failing_tests() {
    let mut crew = Crew::of(&["w1", "w2"]);
    crew.assign("A", &["all"]);
    finish(&mut crew, "w1", tests(1));
    finish(&mut crew, "w2", tests(0));
    finish(&mut crew, "w1", json!({}));
    assert_eq!(crew.status("A"), "review");
}

#[test]
fn the_master_hears_which_tasks_have_used_a_result_that_no_longer_stands() {
    let used = || {
        let mut crew = planned();
        finish(&mut crew, "w1", tests(0));
        crew.report("w2", "result", "B").unwrap();
        crew
    };
    let names_b = |text: &str| text.contains("already used") && text.contains("\"B\"");

    let again = used().send("boss", json!({"type": "task", "taskId": "A"}));
    assert!(matches!(again, Ok(Outcome::Dispatch(Answer::Sent(.., Some(it)))) if names_b(&it)));

    let mut crew = used();
    crew.report("w1", "error", "A").unwrap();
    assert!(names_b(&crew.notices("boss")[0].0.text));

    let mut crew = used();
    finish(&mut crew, "w1", tests(1));
    assert!(names_b(&crew.notices("boss")[0].0.text));
}
