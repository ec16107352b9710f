//! Messages that leave out their type or their target.

use serde_json::json;

use super::crew::{Crew, code};
use crate::protocol::error::Code;

#[test]
fn a_workers_message_with_no_type_closes_no_task() {
    let mut crew = Crew::of(&["w1"]);
    crew.assign("A", &["w1"]);
    let question = json!({"taskId": "A", "text": "A UUID or an int?"});
    assert_eq!(code(crew.send("w1", question)), Code::InvalidMessageType);
    assert_eq!(crew.status("A"), "assigned");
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
