//! Silence of each kind, and its one notice.

use serde_json::json;

use super::{
    MINUTE, SECOND,
    crew::{Crew, code},
};
use crate::{
    collab::Command,
    protocol::{delivery::Urgency, error::Code, notice::Event, session::Presence},
};

#[test]
fn a_silent_task_gives_one_notice_until_its_next_progress() {
    let mut crew = Crew::of(&["w1"]);
    crew.assign("A", &["w1"]);
    crew.advance(30 * MINUTE - SECOND);
    assert_eq!(crew.wakes("boss"), []);
    crew.advance(90 * MINUTE);
    crew.restart();
    crew.advance(90 * MINUTE);
    assert_eq!(
        (crew.wakes("boss"), crew.status("A")),
        (vec![Event::DispatchTaskStale], "assigned".into())
    );
    crew.report("w1", "progress", "A").unwrap();
    crew.advance(30 * MINUTE);
    assert_eq!(crew.wakes("boss"), [Event::DispatchTaskStale]);
}

#[test]
fn time_asleep_is_not_silence() {
    let mut crew = Crew::of(&["w1"]);
    crew.assign("A", &["w1"]);
    crew.suspend(600 * MINUTE);
    crew.advance(MINUTE);
    assert_eq!(
        (crew.wakes("boss"), crew.overview("w1")["status"].take()),
        (vec![], "active".into())
    );
}

#[test]
fn a_worker_that_waits_or_idles_with_a_task_is_reported_once_each_time() {
    let mut crew = Crew::of(&["w1", "w2"]);
    crew.turn("w2", Presence::Idle);
    crew.assign("A", &["w1"]);
    for presence in [Presence::Waiting, Presence::Idle] {
        crew.turn("w1", presence);
        crew.advance(MINUTE - SECOND);
        assert_eq!(crew.wakes("boss"), []);
        crew.advance(SECOND);
        assert_eq!(crew.wakes("boss"), [Event::DispatchWorkerBlocked]);
        crew.restart();
        crew.advance(5 * MINUTE);
        crew.turn("w1", Presence::Busy);
    }
    assert_eq!(crew.wakes("boss"), []);
}

#[test]
fn the_master_hears_of_each_ack_or_of_its_absence() {
    let mut crew = Crew::of(&["w1", "w2", "w3"]);
    let sent = crew
        .send("boss", json!({"taskId": "A", "to": ["w1", "w2"], "text": "x", "requireAck": true}))
        .unwrap();
    let ack = json!({"ackFor": sent.sent().unwrap().0});
    assert_eq!(code(crew.send("w3", ack.clone())), Code::AckNotYours);
    crew.send("w1", ack.clone()).unwrap();
    assert_eq!(code(crew.send("w1", ack.clone())), Code::AckNotFound);
    crew.restart();
    crew.advance(20 * MINUTE);
    let told: Vec<_> = crew
        .notices("boss")
        .into_iter()
        .map(|(notice, urgency)| (notice.event, json!(notice.session_id), urgency))
        .collect();
    assert_eq!(
        told,
        [
            (Event::DispatchAck, "w1".into(), Urgency::Ride),
            (Event::DispatchAckTimeout, "w2".into(), Urgency::Wake)
        ]
    );
    assert_eq!(code(crew.send("w2", ack)), Code::AckNotFound);
}

#[test]
fn a_report_says_more_than_an_ack() {
    let mut crew = Crew::of(&["w1"]);
    crew.configure(json!({"dispatch": {"require_ack_default": true}}));
    crew.assign("A", &["w1"]);
    assert_eq!(crew.letters("w1")[0].0.message.work.require_ack, Some(true));
    crew.report("w1", "result", "A").unwrap();
    crew.advance(20 * MINUTE);
    assert_eq!(crew.wakes("boss"), []);
}

#[test]
fn a_silent_master_wakes_nobody_still_gets_mail_and_resumes_with_any_call() {
    let mut crew = Crew::of(&["w1"]);
    crew.open("heir");
    crew.advance(3 * MINUTE);
    assert_eq!(
        (crew.overview("w1")["status"].take(), crew.wakes("w1")),
        ("pending-takeover".into(), vec![])
    );
    crew.report("w1", "result", "A").unwrap();
    assert_eq!(crew.letters("boss")[0].1, Urgency::Wake);
    assert_eq!(code(crew.command("boss", Command::Leave)), Code::DispatchMasterCannotLeave);
    assert_eq!(code(crew.create("heir", None)), Code::DispatchMasterActive);
}

#[test]
fn another_master_takes_over_in_place_from_one_that_is_silent_or_gone() {
    let endings: [fn(&mut Crew); 2] = [|crew| crew.advance(3 * MINUTE), |crew| crew.close("boss")];
    for ending in endings {
        let mut crew = Crew::of(&["w1"]);
        crew.open("heir");
        crew.assign("A", &["w1"]);
        assert_eq!(code(crew.create("boss", None)), Code::DispatchAlreadyCreated);
        ending(&mut crew);
        assert_eq!(code(crew.create("w1", None)), Code::DispatchMasterRequired);
        crew.create("heir", None).unwrap();
        crew.report("w1", "result", "A").unwrap();
        assert_eq!((crew.letters("heir").len(), crew.letters("boss").len()), (1, 0));
        assert_eq!((crew.wakes("w1"), crew.status("A")), (vec![], "done".into()));
        crew.open("boss");
        assert_eq!(code(crew.send("boss", json!({"text": "x"}))), Code::DispatchTakenOver);
    }
}
