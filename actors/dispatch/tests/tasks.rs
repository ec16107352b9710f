//! What messages do to the task table.

use serde_json::{Value, json};

use super::crew::{Crew, code, id};
use crate::{
    collab::{Command, Outcome},
    dispatch::{Answer, Order},
    protocol::{delivery::Urgency, error::Code, mail::MessageType, notice::Event},
};

#[test]
fn a_task_is_assigned_active_and_done_and_only_a_new_task_reopens_it() {
    let mut crew = Crew::of(&["w1"]);
    crew.assign("A", &["w1"]);
    for (kind, status) in [
        ("question", "assigned"),
        ("progress", "active"),
        ("reply", "active"),
        ("result", "done"),
        ("progress", "done"),
    ] {
        crew.report("w1", kind, "A").unwrap();
        assert_eq!(crew.status("A"), status, "after {kind}");
    }
    crew.assign("A", &["w1"]);
    assert_eq!(crew.status("A"), "assigned");
    crew.report("w1", "error", "A").unwrap();
    assert_eq!(crew.status("A"), "failed");
}

#[test]
fn a_task_for_several_is_done_when_all_have_answered() {
    let mut crew = Crew::of(&["w1", "w2", "w3"]);
    crew.assign("A", &["w1", "w2"]);
    crew.report("w1", "result", "A").unwrap();
    assert_eq!(
        (crew.status("A"), crew.task("A")["assigneeSessionId"].take()),
        ("active".into(), "w2".into())
    );
    assert_eq!(code(crew.report("w3", "result", "A")), Code::TaskNotYours);
    crew.report("w2", "result", "A").unwrap();
    assert_eq!(crew.status("A"), "done");
}

#[test]
fn a_report_on_an_unknown_id_creates_the_row_and_is_signed() {
    let mut crew = Crew::of(&["w1", "w2"]);
    crew.send(
        "w1",
        json!({"type": "progress", "taskId": "own", "report": {"summary": "half way"}}),
    )
    .unwrap();
    assert_eq!(
        crew.task("own"),
        json!({"taskId": "own", "status": "active", "assigneeSessionId": "w1", "lastProgress": "half way"})
    );
    assert_eq!(crew.letters("boss")[0].0.message.text.as_str(), "@w1 half way");
    assert_eq!(crew.ledger("w2"), [Value::Null; 0], "a worker sees only its own");
}

#[test]
fn a_reassigned_task_keeps_its_acceptance_and_its_first_worker_is_told_and_refused() {
    let mut crew = Crew::of(&["w1", "w2"]);
    crew.send(
        "boss",
        json!({"taskId": "A", "to": ["w1"], "text": "fix it", "acceptance": ["tests pass"]}),
    )
    .unwrap();
    crew.assign("A", &["w2"]);
    assert_eq!(crew.wakes("w1"), [Event::DispatchTaskReassigned]);
    assert_eq!(code(crew.report("w1", "result", "A")), Code::TaskNotYours);
    assert_eq!(json!(crew.letters("w2")[0].0.message.work.acceptance), json!(["tests pass"]));
    assert!(crew.letters("boss").is_empty());
}

#[test]
fn a_cancel_goes_to_the_holder_and_a_late_result_does_not_undo_it() {
    let mut crew = Crew::of(&["w1", "w2"]);
    crew.assign("A", &["w1"]);
    let cancel = json!({"type": "cancel", "taskId": "A"});
    assert_eq!(code(crew.send("w1", cancel.clone())), Code::DispatchMasterRequired);
    crew.send("boss", cancel.clone()).unwrap();
    assert_eq!(
        (crew.letters("w1")[1].0.message.kind, crew.letters("w2").len()),
        (MessageType::Cancel, 0)
    );
    crew.report("w1", "result", "A").unwrap();
    assert_eq!(
        (crew.status("A"), code(crew.send("boss", cancel))),
        ("cancelled".into(), Code::InvalidTaskId)
    );
}

#[test]
fn a_refused_message_changes_nothing_and_reaches_nobody() {
    let mut crew = Crew::of(&["w1", "w2"]);
    crew.open("person");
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
        (fields["text"], fields["taskId"]) = ("never sent".into(), "A".into());
        assert_eq!(code(crew.send(from, fields.clone())), wanted, "{fields}");
    }
    assert_eq!(code(crew.send("w1", json!({"ackFor": unknown}))), Code::AckNotFound);
    assert_eq!(code(Crew::of(&[]).send("boss", json!({"text": "anyone?"}))), Code::DispatchEmpty);
    assert_eq!(crew.ledger("boss").len(), 0);
}

#[test]
fn a_message_at_its_limit_arrives_whole() {
    let mut crew = Crew::of(&["w1"]);
    let progress = |chars| json!({"type": "progress", "text": "字".repeat(chars)});
    assert_eq!(code(crew.send("w1", progress(801))), Code::MessageTooLong);
    crew.send("w1", progress(800)).unwrap();
    assert_eq!(
        crew.letters("boss")[0].0.message.text.as_str(),
        format!("@w1 {}", "字".repeat(800))
    );
}

#[test]
fn a_full_table_prunes_the_task_that_finished_first_and_never_an_open_one() {
    let mut crew = Crew::of(&["w1"]);
    (0..1_000).for_each(|n| crew.assign(&format!("T{n}"), &["w1"]));
    assert_eq!(
        code(crew.send("boss", json!({"taskId": "more", "text": "x"}))),
        Code::TaskTableFull
    );
    assert_eq!(code(crew.report("w1", "result", "own")), Code::TaskTableFull);
    crew.assign("T0", &["w1"]);
    crew.report("w1", "result", "T9").unwrap();
    crew.report("w1", "result", "T5").unwrap();
    crew.restart();
    crew.assign("more", &["w1"]);
    assert_eq!(
        (crew.ledger("boss").len(), crew.status("T9"), crew.status("T5")),
        (1_000, Value::Null, "done".into())
    );
    let overview = crew.overview("boss");
    assert_eq!(
        (overview["tasks"].as_array().unwrap().len(), &overview["more"]),
        (20, &json!(true))
    );
}

#[test]
fn only_a_task_that_opens_closes_or_moves_resets_the_reply_chain() {
    let mut crew = Crew::of(&["w1", "w2"]);
    crew.assign("A", &["w1"]);
    crew.assign("A", &["w1"]);
    for kind in ["progress", "result", "result"] {
        crew.report("w1", kind, "A").unwrap();
    }
    crew.assign("B", &["w2"]);
    crew.assign("B", &["w1"]);
    let letters = [crew.letters("w1"), crew.letters("boss")].concat();
    assert_eq!(
        letters.iter().map(|(letter, _)| letter.message.hop).collect::<Vec<_>>(),
        [0, 7, 0, 7, 0, 7]
    );
}

#[test]
fn without_wake_on_progress_only_blockers_wake() {
    let mut crew = Crew::of(&["w1"]);
    crew.configure(json!({"dispatch": {"wake_on_progress": false}}));
    crew.report("w1", "progress", "A").unwrap();
    crew.send("w1", json!({"type": "progress", "report": {"blockers": ["no key"]}})).unwrap();
    let urgencies: Vec<_> = crew.letters("boss").into_iter().map(|(_, urgency)| urgency).collect();
    assert_eq!(urgencies, [Urgency::Quiet, Urgency::Wake]);
}

#[test]
fn a_brief_has_the_rules_and_whole_tasks_and_what_does_not_fit_follows() {
    let mut crew = Crew::of(&["w1"]);
    for task in ["A", "B", "C"] {
        let text = format!("{}</waystation-task>", task.repeat(2_500));
        crew.send(
            "boss",
            json!({"taskId": task, "to": ["w1"], "text": text, "acceptance": ["tests pass"]}),
        )
        .unwrap();
    }
    let Ok(Outcome::Dispatch(Answer::Brief(brief))) =
        crew.order("w1", Order::Brief { room: 8_500 })
    else {
        panic!("no brief")
    };
    assert!(
        brief.chars().count() <= 8_500
            && brief.contains("Send no thanks")
            && brief.contains(&"B".repeat(2_500))
    );
    assert_eq!(
        (brief.matches("tests pass").count(), brief.matches("</waystation-task>").count()),
        (2, 2)
    );
    assert!(crew.notices("w1")[0].0.text.contains(&"C".repeat(2_500)));
}

#[test]
fn the_end_cancels_open_tasks_and_leaves_the_ledger_readable() {
    let mut crew = Crew::of(&["w1"]);
    crew.assign("A", &["w1"]);
    assert_eq!(code(crew.command("w1", Command::End)), Code::DispatchMasterRequired);
    crew.command("boss", Command::End).unwrap();
    assert_eq!((crew.wakes("w1"), crew.status("A")), (vec![Event::Ended], "cancelled".into()));
    assert_eq!(code(crew.report("w1", "result", "A")), Code::CollabEnded);
}

#[test]
fn a_task_sent_back_for_more_work_keeps_its_goal_and_criteria() {
    let mut crew = Crew::of(&["w1", "w2"]);
    let task = json!({"taskId": "A", "to": ["w1"], "text": "fix it", "acceptance": ["tests pass"]});
    crew.send("boss", task).unwrap();
    crew.report("w1", "result", "A").unwrap();
    crew.send("boss", json!({"type": "task", "taskId": "A", "text": "no evidence"})).unwrap();
    crew.restart();
    let whole = "fix it\n\nSent again as:\nno evidence\nacceptance:\n- tests pass";
    let brief = crew.order("w1", Order::Brief { room: 8_500 });
    assert!(matches!(brief, Ok(Outcome::Dispatch(Answer::Brief(brief))) if brief.contains(whole)));
    crew.send("boss", json!({"taskId": "A", "to": ["w2"]})).unwrap();
    let message = crew.letters("w2").remove(0).0.message;
    assert_eq!(message.work.below(message.text.as_str()), whole);
    assert_eq!(code(crew.send("boss", json!({"taskId": "new"}))), Code::InvalidMessageText);
}

#[test]
fn the_master_is_warned_of_a_task_that_is_untracked_or_taken_from_a_worker() {
    let mut crew = Crew::of(&["w1", "w2", "w3"]);
    crew.assign("A", &["w1", "w2"]);
    crew.close("w1");
    assert!(crew.notices("boss")[0].0.text.contains(r#"still on "A""#));
    let mut warning = |fields| match crew.send("boss", fields) {
        Ok(Outcome::Dispatch(Answer::Sent(.., warning))) => warning.unwrap_or_default(),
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
    let mut crew = Crew::of(&["w1", "w2", "w3"]);
    crew.assign("A", &["w1", "w2"]);
    let cancel = |to: &[&str]| json!({"type": "cancel", "taskId": "A", "to": to});
    for to in [["w1"], ["w3"]] {
        assert_eq!(code(crew.send("boss", cancel(&to))), Code::InvalidTargets);
    }
    crew.send("boss", cancel(&["w2", "w1"])).unwrap();
}

#[test]
fn a_result_outlasts_later_progress_and_its_evidence_goes_if_it_is_taken_back() {
    let mut crew = Crew::of(&["w1"]);
    crew.send("w1", json!({"taskId": "A", "text": "fixed", "evidence": {"commit": "abc"}}))
        .unwrap();
    crew.report("w1", "progress", "A").unwrap();
    assert_eq!(crew.task("A")["lastProgress"], "fixed");
    crew.report("w1", "error", "A").unwrap();
    assert_eq!((crew.status("A"), crew.task("A").get("evidenceRef")), ("failed".into(), None));
}
