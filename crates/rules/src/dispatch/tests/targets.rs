//! Messages that leave out their type or their target.

use serde_json::json;
use waystation_protocol::error::Code;

use super::harness::{Harness, code};
use crate::dispatch::Sent;

#[test]
fn a_workers_message_with_no_type_closes_no_task() {
    let mut group = Harness::of(&["w1"]);
    group.assign("A", &["w1"]);
    let question = json!({"taskId": "A", "text": "A UUID or an int?"});
    assert_eq!(code(group.send("w1", question)), Code::InvalidMessageType);
    assert_eq!(group.status("A"), "assigned");
    group.report("w1", "error", "A").unwrap();
    let remark = json!({"taskId": "A", "report": {"summary": "still broken"}});
    assert_eq!(code(group.send("w1", remark)), Code::InvalidMessageType);
}

#[test]
fn a_worker_is_told_if_its_result_leaves_its_task_open() {
    let mut group = Harness::of(&["w1"]);
    group.assign("A", &["w1"]);
    for (task, is_warned) in [(json!(null), true), (json!("a"), true), (json!("A"), false)] {
        let sent = group.send("w1", json!({"type": "result", "taskId": task, "text": "finished"}));
        let Ok(Sent::Message(.., warning)) = sent else { panic!("{sent:?}") };
        assert_eq!(warning.is_some(), is_warned, "{task}");
    }
}

#[test]
fn an_answer_about_a_task_goes_to_its_workers() {
    let mut group = Harness::of(&["w1", "w2"]);
    group.assign("A", &["w1"]);
    group.send("boss", json!({"type": "reply", "taskId": "A", "text": "an int"})).unwrap();
    assert_eq!((group.letters("w1").len(), group.letters("w2").len()), (2, 0));
}

#[test]
fn a_masters_message_with_no_type_only_moves_a_known_task() {
    let mut group = Harness::of(&["w1", "w2"]);
    group.assign("A", &["w1"]);
    let thanks = |to| json!({"taskId": "A", "to": to, "text": "Thanks, looks good"});
    for to in [json!(null), json!(["w1"]), json!(["all"])] {
        assert_eq!(code(group.send("boss", thanks(to))), Code::InvalidMessageType);
    }
    group.send("boss", json!({"taskId": "A", "to": ["w2"]})).unwrap();
    group.send("w2", json!({"taskId": "A", "text": "ok", "evidence": {"commit": "abc"}})).unwrap();
    for to in [json!(null), json!(["w1"]), json!(["w2"]), json!(["any"])] {
        assert_eq!(code(group.send("boss", thanks(to))), Code::InvalidMessageType);
    }
    assert_eq!(group.task("A")["evidenceRef"]["commit"], "abc");
}

#[test]
fn a_task_runs_on_one_worker_unless_it_is_for_all() {
    let mut group = Harness::of(&["w1", "w2"]);
    let received = |group: &mut Harness| group.letters("w1").len() + group.letters("w2").len();
    group.send("boss", json!({"taskId": "A", "text": "run the migration"})).unwrap();
    assert_eq!(received(&mut group), 1);
    group.assign("B", &["w2"]);
    group.report("w2", "error", "B").unwrap();
    group.send("boss", json!({"type": "task", "taskId": "B"})).unwrap();
    assert_eq!((group.letters("w1").len(), group.letters("w2").len()), (0, 2));
    group.assign("C", &["all"]);
    assert_eq!(received(&mut group), 2);
}

#[test]
fn an_empty_list_of_targets_is_refused_only_where_it_could_mean_all() {
    let mut group = Harness::of(&["w1"]);
    group.assign("A", &["w1"]);
    assert_eq!(code(group.send("boss", json!({"to": [], "text": "x"}))), Code::InvalidSessionIds);
    group.send("w1", json!({"to": [], "type": "reply", "text": "x"})).unwrap();
    group.send("boss", json!({"to": [], "type": "cancel", "taskId": "A"})).unwrap();
    assert_eq!(group.status("A"), "cancelled");
}

#[test]
fn a_list_of_more_targets_than_a_group_can_have_is_refused() {
    let mut group = Harness::of(&["w1"]);
    let reply = |count: usize| json!({"type": "reply", "text": "x", "to": vec!["w1"; count]});
    group.send("boss", reply(100)).unwrap();
    assert_eq!(code(group.send("boss", reply(101))), Code::InvalidSessionIds);
}
