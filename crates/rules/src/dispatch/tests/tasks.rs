//! What messages do to the task table.

use std::sync::Arc;

use serde_json::{Value, json};
use waystation_protocol::{delivery::Urgency, error::Code, mail::MessageType, notice::Event};

use super::harness::{Harness, code, id};
use crate::{
    arguments::SeatCommand,
    dispatch::Sent,
    world::{RulesSource, WorkerRules},
};

#[test]
fn a_task_is_assigned_active_and_done_and_only_a_new_task_reopens_it() {
    let mut group = Harness::of(&["w1"]);
    group.assign("A", &["w1"]);
    for (kind, status) in [
        ("question", "assigned"),
        ("progress", "active"),
        ("reply", "active"),
        ("result", "done"),
        ("progress", "done"),
    ] {
        group.report("w1", kind, "A").unwrap();
        assert_eq!(group.status("A"), status, "after {kind}");
    }
    group.assign("A", &["w1"]);
    assert_eq!(group.status("A"), "assigned");
    group.report("w1", "error", "A").unwrap();
    assert_eq!(group.status("A"), "failed");
}

#[test]
fn a_task_for_several_is_done_when_all_have_answered() {
    let mut group = Harness::of(&["w1", "w2", "w3"]);
    group.assign("A", &["w1", "w2"]);
    group.report("w1", "result", "A").unwrap();
    assert_eq!(
        (group.status("A"), group.task("A")["assigneeSessionId"].take()),
        ("active".into(), "w2".into())
    );
    assert_eq!(code(group.report("w3", "result", "A")), Code::TaskNotYours);
    group.report("w2", "result", "A").unwrap();
    assert_eq!(group.status("A"), "done");
}

#[test]
fn a_report_on_an_unknown_id_creates_the_row_and_is_signed() {
    let mut group = Harness::of(&["w1", "w2"]);
    group
        .send("w1", json!({"type": "progress", "taskId": "own", "report": {"summary": "half way"}}))
        .unwrap();
    assert_eq!(
        group.task("own"),
        json!({"taskId": "own", "status": "active", "assigneeSessionId": "w1", "lastProgress": "half way"})
    );
    assert_eq!(group.letters("boss")[0].0.message.text.as_str(), "@w1 half way");
    assert_eq!(group.ledger("w2"), [Value::Null; 0], "a worker sees only its own");
}

#[test]
fn a_reassigned_task_keeps_its_acceptance_and_its_first_worker_is_told_and_refused() {
    let mut group = Harness::of(&["w1", "w2"]);
    group
        .send(
            "boss",
            json!({"taskId": "A", "to": ["w1"], "text": "fix it", "acceptance": ["tests pass"]}),
        )
        .unwrap();
    group.assign("A", &["w2"]);
    assert_eq!(group.wakes("w1"), [Event::DispatchTaskReassigned]);
    assert_eq!(code(group.report("w1", "result", "A")), Code::TaskNotYours);
    assert_eq!(json!(group.letters("w2")[0].0.message.work.acceptance), json!(["tests pass"]));
    assert!(group.letters("boss").is_empty());
}

#[test]
fn a_cancel_goes_to_the_holder_and_a_late_result_does_not_undo_it() {
    let mut group = Harness::of(&["w1", "w2"]);
    group.assign("A", &["w1"]);
    let cancel = json!({"type": "cancel", "taskId": "A"});
    assert_eq!(code(group.send("w1", cancel.clone())), Code::DispatchMasterRequired);
    group.send("boss", cancel.clone()).unwrap();
    assert_eq!(
        (group.letters("w1")[1].0.message.kind, group.letters("w2").len()),
        (MessageType::Cancel, 0)
    );
    group.report("w1", "result", "A").unwrap();
    assert_eq!(
        (group.status("A"), code(group.send("boss", cancel))),
        ("cancelled".into(), Code::InvalidTaskId)
    );
}

#[test]
fn a_refused_message_changes_nothing_and_reaches_nobody() {
    let mut group = Harness::of(&["w1", "w2"]);
    group.open("person");
    let unknown = uuid::Uuid::nil();
    for (from, mut fields, wanted) in [
        ("boss", json!({"to": ["w1", "nobody"]}), Code::TargetNotInDispatch),
        ("boss", json!({"type": "topic"}), Code::InvalidMessageType),
        ("boss", json!({"report": {"summary": "s"}}), Code::ReportNotAllowed),
        ("boss", json!({"type": "reply", "requireAck": true}), Code::RequireAckNotAllowed),
        ("boss", json!({"acceptance": ["字".repeat(3_990)]}), Code::MessageTooLong),
        ("w1", json!({"to": ["w2"]}), Code::SlaveTargetRefused),
        ("w1", json!({"type": "task"}), Code::DispatchMasterRequired),
        (
            "w1",
            json!({"type": "progress", "evidence": {"commit": "abc"}}),
            Code::EvidenceNotAllowed,
        ),
        ("w1", json!({"acceptance": ["a"]}), Code::AcceptanceNotAllowed),
        ("w1", json!({"ackFor": unknown}), Code::AckForConflict),
        ("person", json!({}), Code::NotDispatchMember),
    ] {
        fields["text"] = "never sent".into();
        fields["taskId"] = "A".into();
        assert_eq!(code(group.send(from, fields.clone())), wanted, "{fields}");
    }
    assert_eq!(code(group.send("w1", json!({"ackFor": unknown}))), Code::AckNotFound);
    assert_eq!(
        code(Harness::of(&[]).send("boss", json!({"text": "anyone?"}))),
        Code::DispatchEmpty
    );
    assert_eq!(group.ledger("boss").len(), 0);
}

#[test]
fn a_message_at_its_limit_arrives_whole() {
    let mut group = Harness::of(&["w1"]);
    let progress = |chars| json!({"type": "progress", "text": "字".repeat(chars)});
    assert_eq!(code(group.send("w1", progress(801))), Code::MessageTooLong);
    group.send("w1", progress(800)).unwrap();
    assert_eq!(
        group.letters("boss")[0].0.message.text.as_str(),
        format!("@w1 {}", "字".repeat(800))
    );
}

#[test]
fn a_full_table_prunes_the_task_that_finished_first_and_never_an_open_one() {
    let mut group = Harness::of(&["w1"]);
    for n in 0..1_000 {
        group.assign(&format!("T{n}"), &["w1"]);
    }
    assert_eq!(
        code(group.send("boss", json!({"taskId": "more", "text": "x"}))),
        Code::TaskTableFull
    );
    assert_eq!(code(group.report("w1", "result", "own")), Code::TaskTableFull);
    group.assign("T0", &["w1"]);
    group.report("w1", "result", "T9").unwrap();
    group.report("w1", "result", "T5").unwrap();
    group.restart();
    group.assign("more", &["w1"]);
    assert_eq!(
        (group.ledger("boss").len(), group.status("T9"), group.status("T5")),
        (1_000, Value::Null, "done".into())
    );
    let overview = group.overview("boss");
    assert_eq!(
        (overview["tasks"].as_array().unwrap().len(), &overview["more"]),
        (20, &json!(true))
    );
}

#[test]
fn only_a_task_that_opens_closes_or_moves_resets_the_reply_chain() {
    let mut group = Harness::of(&["w1", "w2"]);
    group.assign("A", &["w1"]);
    group.assign("A", &["w1"]);
    for kind in ["progress", "result", "result"] {
        group.report("w1", kind, "A").unwrap();
    }
    group.assign("B", &["w2"]);
    group.assign("B", &["w1"]);
    let letters = [group.letters("w1"), group.letters("boss")].concat();
    assert_eq!(
        letters.iter().map(|(letter, _)| letter.message.hop).collect::<Vec<_>>(),
        [0, 7, 0, 7, 0, 7]
    );
}

#[test]
fn without_wake_on_progress_only_blockers_wake() {
    let mut group = Harness::of(&["w1"]);
    group.configure(json!({"dispatch": {"wake_on_progress": false}}));
    group.report("w1", "progress", "A").unwrap();
    group.send("w1", json!({"type": "progress", "report": {"blockers": ["no key"]}})).unwrap();
    let urgencies: Vec<_> = group.letters("boss").into_iter().map(|(_, urgency)| urgency).collect();
    assert_eq!(urgencies, [Urgency::Quiet, Urgency::Wake]);
}

#[test]
fn a_brief_has_the_rules_and_whole_tasks_and_what_does_not_fit_follows() {
    let mut group = Harness::of(&["w1"]);
    // The rules take enough room that the third task does not fit.
    let text = format!("{}Send no thanks.", "Report often. ".repeat(125));
    group.world.worker_rules = Arc::new(WorkerRules { text, source: RulesSource::File });
    for task in ["A", "B", "C"] {
        let text = format!("{}</waystation-task>", task.repeat(2_500));
        group
            .send(
                "boss",
                json!({"taskId": task, "to": ["w1"], "text": text, "acceptance": ["tests pass"]}),
            )
            .unwrap();
    }
    let brief = group.brief("w1");
    assert!(
        brief.chars().count() <= 8_500
            && brief.contains("Send no thanks")
            && brief.contains(&"B".repeat(2_500))
    );
    assert_eq!(
        (brief.matches("tests pass").count(), brief.matches("</waystation-task>").count()),
        (2, 2)
    );
    assert!(group.notices("w1")[0].0.text.contains(&"C".repeat(2_500)));
}

#[test]
fn the_end_cancels_open_tasks_and_leaves_the_ledger_readable() {
    let mut group = Harness::of(&["w1"]);
    group.assign("A", &["w1"]);
    assert_eq!(code(group.command("w1", SeatCommand::End)), Code::DispatchMasterRequired);
    group.command("boss", SeatCommand::End).unwrap();
    assert_eq!((group.wakes("w1"), group.status("A")), (vec![Event::Ended], "cancelled".into()));
    assert_eq!(code(group.report("w1", "result", "A")), Code::CollabEnded);
}

#[test]
fn a_task_sent_back_for_more_work_keeps_its_goal_and_criteria() {
    let mut group = Harness::of(&["w1", "w2"]);
    let task = json!({"taskId": "A", "to": ["w1"], "text": "fix it", "acceptance": ["tests pass"]});
    group.send("boss", task).unwrap();
    group.report("w1", "result", "A").unwrap();
    group.send("boss", json!({"type": "task", "taskId": "A", "text": "no evidence"})).unwrap();
    group.restart();
    let whole = "fix it\n\nSent again as:\nno evidence\nacceptance:\n- tests pass";
    assert!(group.brief("w1").contains(whole));
    group.send("boss", json!({"taskId": "A", "to": ["w2"]})).unwrap();
    let message = group.letters("w2").remove(0).0.message;
    assert_eq!(message.work.below(message.text.as_str()), whole);
    assert_eq!(code(group.send("boss", json!({"taskId": "new"}))), Code::InvalidMessageText);
}

#[test]
fn the_master_is_warned_of_a_task_that_is_untracked_or_taken_from_a_worker() {
    let mut group = Harness::of(&["w1", "w2", "w3"]);
    group.assign("A", &["w1", "w2"]);
    group.close("w1");
    assert!(group.notices("boss")[0].0.text.contains(r#"still on "A""#));
    let mut warning = |fields| match group.send("boss", fields) {
        Ok(Sent::Message(.., warning)) => warning.unwrap_or_default(),
        other => panic!("{other:?}"),
    };
    assert!(warning(json!({"text": "x"})).contains("without a taskId"));
    assert_eq!(warning(json!({"taskId": "A", "to": ["w2", "w3"]})), "");
    assert!(
        warning(json!({"type": "task", "taskId": "A", "to": ["w3"]}))
            .contains(&id("w2").code().to_string())
    );
}

#[test]
fn a_cancel_that_names_others_than_the_holders_is_refused() {
    let mut group = Harness::of(&["w1", "w2", "w3"]);
    group.assign("A", &["w1", "w2"]);
    let cancel = |to: &[&str]| json!({"type": "cancel", "taskId": "A", "to": to});
    for to in [["w1"], ["w3"]] {
        assert_eq!(code(group.send("boss", cancel(&to))), Code::InvalidTargets);
    }
    group.send("boss", cancel(&["w2", "w1"])).unwrap();
}

#[test]
fn a_result_outlasts_later_progress_and_its_evidence_goes_if_it_is_taken_back() {
    let mut group = Harness::of(&["w1"]);
    group
        .send("w1", json!({"taskId": "A", "text": "fixed", "evidence": {"commit": "abc"}}))
        .unwrap();
    group.report("w1", "progress", "A").unwrap();
    assert_eq!(group.task("A")["lastProgress"], "fixed");
    group.report("w1", "error", "A").unwrap();
    assert_eq!((group.status("A"), group.task("A").get("evidenceRef")), ("failed".into(), None));
}
