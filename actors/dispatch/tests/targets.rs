//! Messages that leave out their type or their target.

use serde_json::json;

use super::crew::{Crew, code};
use crate::{collab::Outcome, dispatch::Answer, protocol::error::Code};

#[test]
fn a_workers_message_with_no_type_closes_no_task() {
    let mut crew = Crew::of(&["w1"]);
    crew.assign("A", &["w1"]);
    let question = json!({"taskId": "A", "text": "A UUID or an int?"});
    assert_eq!(code(crew.send("w1", question)), Code::InvalidMessageType);
    assert_eq!(crew.status("A"), "assigned");
    crew.report("w1", "error", "A").unwrap();
    let remark = json!({"taskId": "A", "report": {"summary": "still broken"}});
    assert_eq!(code(crew.send("w1", remark)), Code::InvalidMessageType);
}

#[test]
fn a_worker_is_told_if_its_result_leaves_its_task_open() {
    let mut crew = Crew::of(&["w1"]);
    crew.assign("A", &["w1"]);
    for (task, is_warned) in [(json!(null), true), (json!("a"), true), (json!("A"), false)] {
        let sent = crew.send("w1", json!({"type": "result", "taskId": task, "text": "finished"}));
        let Ok(Outcome::Dispatch(Answer::Sent(.., warning))) = sent else { panic!("{sent:?}") };
        assert_eq!(warning.is_some(), is_warned, "{task}");
    }
}

#[test]
fn an_answer_about_a_task_goes_to_its_workers() {
    let mut crew = Crew::of(&["w1", "w2"]);
    crew.assign("A", &["w1"]);
    crew.send("boss", json!({"type": "reply", "taskId": "A", "text": "an int"})).unwrap();
    assert_eq!((crew.letters("w1").len(), crew.letters("w2").len()), (2, 0));
}

#[test]
fn a_masters_message_with_no_type_only_moves_a_known_task() {
    let mut crew = Crew::of(&["w1", "w2"]);
    crew.assign("A", &["w1"]);
    let thanks = |to| json!({"taskId": "A", "to": to, "text": "Thanks, looks good"});
    for to in [json!(null), json!(["w1"]), json!(["all"])] {
        assert_eq!(code(crew.send("boss", thanks(to))), Code::InvalidMessageType);
    }
    crew.send("boss", json!({"taskId": "A", "to": ["w2"]})).unwrap();
    crew.send("w2", json!({"taskId": "A", "text": "ok", "evidence": {"commit": "abc"}})).unwrap();
    for to in [json!(null), json!(["w1"]), json!(["w2"]), json!(["any"])] {
        assert_eq!(code(crew.send("boss", thanks(to))), Code::InvalidMessageType);
    }
    assert_eq!(crew.task("A")["evidenceRef"]["commit"], "abc");
}

#[test]
fn a_task_runs_on_one_worker_unless_it_is_for_all() {
    let mut crew = Crew::of(&["w1", "w2"]);
    let received = |crew: &mut Crew| crew.letters("w1").len() + crew.letters("w2").len();
    crew.send("boss", json!({"taskId": "A", "text": "run the migration"})).unwrap();
    assert_eq!(received(&mut crew), 1);
    crew.assign("B", &["w2"]);
    crew.report("w2", "error", "B").unwrap();
    crew.send("boss", json!({"type": "task", "taskId": "B"})).unwrap();
    assert_eq!((crew.letters("w1").len(), crew.letters("w2").len()), (0, 2));
    crew.assign("C", &["all"]);
    assert_eq!(received(&mut crew), 2);
}

#[test]
fn an_empty_list_of_targets_is_refused_only_where_it_could_mean_all() {
    let mut crew = Crew::of(&["w1"]);
    crew.assign("A", &["w1"]);
    assert_eq!(code(crew.send("boss", json!({"to": [], "text": "x"}))), Code::InvalidSessionIds);
    crew.send("w1", json!({"to": [], "type": "reply", "text": "x"})).unwrap();
    crew.send("boss", json!({"to": [], "type": "cancel", "taskId": "A"})).unwrap();
    assert_eq!(crew.status("A"), "cancelled");
}
