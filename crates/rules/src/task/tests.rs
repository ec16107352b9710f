//! The moves of one task between its states, without a group around it.

use serde_json::{Value, json};
use uuid::Uuid;
use waystation_protocol::task_status::TaskStatus::{
    Active, Assigned, Blocked, Cancelled, Done, Failed, Review, Unassigned,
};

use super::*;
use crate::world::World;

fn seat(name: &str) -> SeatId {
    World::bare(1).seat(&name.parse().unwrap())
}

fn sent_to(workers: &[&str]) -> Task {
    let seats: Vec<_> = workers.iter().map(|name| seat(name)).collect();
    let mut task = Task::new(TaskId(Name::fitted("A")), &seats, Timestamp::default());
    task.msg_id = Some(MsgId(Uuid::from_u128(1)));
    task
}

/// A task in the queue whose dependencies are done. With no `workers`, it is for any.
fn queued_for(workers: &[&str]) -> Task {
    let mut task = sent_to(&[]);
    task.enqueue(workers.iter().map(|name| seat(name)).collect(), None);
    task.keep_waiting(true);
    task
}

fn work(fields: Value) -> Work {
    serde_json::from_value(fields).unwrap()
}

fn with_tests(fail: u32) -> Work {
    work(json!({"evidence": {"tests": {"pass": 3, "fail": fail}}}))
}

fn with_blocker() -> Work {
    work(json!({"report": {"blockers": ["no key"]}}))
}

#[test]
fn progress_makes_a_task_active_and_a_result_ends_it() {
    let mut task = sent_to(&["ann"]);
    assert_eq!(task.status(), Assigned);

    task.report_progress(&seat("ann"), &Work::default());
    assert_eq!(task.status(), Active);

    task.report_result(&seat("ann"), &with_tests(0));
    assert_eq!(task.status(), Done);
    assert_eq!(task.holders().count(), 0);
}

#[test]
fn progress_after_an_answer_takes_nothing_back() {
    let mut task = sent_to(&["ann", "bo"]);
    task.report_result(&seat("ann"), &Work::default());
    task.report_error(&seat("bo"));

    task.report_progress(&seat("ann"), &Work::default());
    task.report_progress(&seat("bo"), &Work::default());
    assert_eq!(task.share_of(&seat("ann")), Some(Done));
    assert_eq!(task.share_of(&seat("bo")), Some(Failed));
}

#[test]
fn a_doubtful_result_stays_in_review_until_the_master_accepts_it() {
    for doubtful in [with_tests(1), with_blocker()] {
        let mut task = sent_to(&["ann"]);
        task.report_result(&seat("ann"), &doubtful);
        assert_eq!(task.status(), Review);

        task.report_result(&seat("ann"), &with_tests(0));
        assert_eq!(task.status(), Review);

        task.accept();
        assert_eq!(task.status(), Done);
    }
}

#[test]
fn a_result_clears_earlier_blockers_only_if_it_has_a_report() {
    let mut silent = sent_to(&["ann"]);
    silent.report_progress(&seat("ann"), &with_blocker());
    let mut cleared = silent.clone();

    silent.report_result(&seat("ann"), &Work::default());
    assert_eq!(silent.status(), Review);

    cleared.report_result(&seat("ann"), &work(json!({"report": {"summary": "found the key"}})));
    assert_eq!(cleared.status(), Done);
}

#[test]
fn an_error_takes_back_a_result_and_its_evidence() {
    let mut task = sent_to(&["ann"]);
    task.report_result(&seat("ann"), &with_tests(0));

    task.report_error(&seat("ann"));
    assert_eq!(task.status(), Failed);
    assert_eq!(task.evidence, None);
}

#[test]
fn a_shared_task_is_done_only_when_every_worker_is() {
    let mut task = sent_to(&["ann", "bo"]);
    task.report_result(&seat("ann"), &Work::default());
    assert_eq!(task.status(), Active);
    assert_eq!(Vec::from_iter(task.holders()), [&seat("bo")]);

    task.report_error(&seat("bo"));
    assert_eq!(task.status(), Failed);

    task.report_result(&seat("bo"), &Work::default());
    assert_eq!(task.status(), Done);
}

#[test]
fn a_cancelled_task_stays_cancelled_and_waits_for_nobody() {
    for mut task in [sent_to(&["ann"]), queued_for(&[])] {
        task.cancel();
        assert_eq!(task.holders().count(), 0);
        assert_eq!(task.waiting(), None);

        task.report_result(&seat("ann"), &Work::default());
        assert_eq!(task.status(), Cancelled);
    }
}

#[test]
fn a_queued_task_waits_for_its_dependencies_and_then_for_a_worker() {
    let mut task = sent_to(&[]);
    task.enqueue(Vec::new(), None);
    assert_eq!(task.status(), Blocked);

    task.keep_waiting(true);
    assert_eq!(task.status(), Unassigned);

    task.start(&[seat("ann")]);
    assert_eq!(task.status(), Assigned);
    assert_eq!(task.waiting(), None);
}

#[test]
fn a_task_for_any_worker_returns_to_the_queue_a_limited_number_of_times() {
    let mut task = queued_for(&[]);
    for _ in 0..MAX_RETURNS {
        task.start(&[seat("ann")]);
        let last_message = task.msg_id;
        assert_eq!(task.lose_worker(&seat("ann")), AfterLoss::Requeued);
        assert!(task.waiting().is_some());
        assert_ne!(task.msg_id, last_message);
    }

    task.start(&[seat("ann")]);
    assert_eq!(task.lose_worker(&seat("ann")), AfterLoss::Stranded);
    assert_eq!(task.status(), Unassigned);
    assert_eq!(task.waiting(), None);
}

#[test]
fn a_task_for_a_named_worker_is_stranded_when_that_worker_is_lost() {
    let mut through_queue = queued_for(&["ann"]);
    through_queue.start(&[seat("ann")]);
    for mut task in [sent_to(&["ann"]), through_queue] {
        assert_eq!(task.lose_worker(&seat("ann")), AfterLoss::Stranded);
        assert_eq!(task.status(), Unassigned);
        assert_eq!(task.share_of(&seat("ann")), None);
    }
}

#[test]
fn a_queued_task_leaves_the_queue_with_its_last_target() {
    let mut task = queued_for(&["ann", "bo"]);
    assert!(!task.lose_target(&seat("ann")));
    assert!(task.waiting().is_some());

    assert!(task.lose_target(&seat("bo")));
    assert_eq!(task.waiting(), None);
    assert_eq!(task.status(), Unassigned);
}

#[test]
fn a_replica_keeps_a_result_that_crossed_the_assignment_until_the_task_is_sent_again() {
    let mut on_leader = sent_to(&["ann"]);
    let mut on_replica = on_leader.clone();
    on_replica.report_result(&seat("ann"), &Work::default());
    let copy_of = |task: &Task| {
        let assignment = task.as_seen_from(seat("ann").station);
        Task::from_assignment(assignment, Some(&on_replica), Timestamp::default())
    };
    assert_eq!(copy_of(&on_leader).status(), Done);

    on_leader.msg_id = Some(MsgId(Uuid::from_u128(2)));
    assert_eq!(copy_of(&on_leader).status(), Assigned);
}
