//! Silence of each kind, and its one notice.

use serde_json::json;
use waystation_protocol::{delivery::Urgency, error::Code, notice::Event, session::Presence};

use super::{
    MINUTE, SECOND,
    harness::{Harness, code},
};
use crate::arguments::SeatCommand;

#[test]
fn a_silent_task_gives_one_notice_until_its_next_progress() {
    let mut group = Harness::of(&["w1"]);
    group.assign("A", &["w1"]);
    group.advance(30 * MINUTE - SECOND);
    assert_eq!(group.wakes("boss"), []);
    group.advance(90 * MINUTE);
    group.restart();
    group.advance(90 * MINUTE);
    assert_eq!(
        (group.wakes("boss"), group.status("A")),
        (vec![Event::DispatchTaskStale], "assigned".into())
    );
    group.report("w1", "progress", "A").unwrap();
    group.advance(30 * MINUTE);
    assert_eq!(group.wakes("boss"), [Event::DispatchTaskStale]);
}

#[test]
fn time_asleep_is_not_silence() {
    let mut group = Harness::of(&["w1"]);
    group.assign("A", &["w1"]);
    group.suspend(600 * MINUTE);
    group.advance(MINUTE);
    assert_eq!(
        (group.wakes("boss"), group.overview("w1")["status"].take()),
        (vec![], "active".into())
    );
}

#[test]
fn a_worker_that_waits_or_idles_with_a_task_is_reported_once_each_time() {
    let mut group = Harness::of(&["w1", "w2"]);
    group.turn("w2", Presence::Idle);
    group.assign("A", &["w1"]);
    for presence in [Presence::Waiting, Presence::Idle] {
        group.turn("w1", presence);
        group.advance(MINUTE - SECOND);
        assert_eq!(group.wakes("boss"), []);
        group.advance(SECOND);
        assert_eq!(group.wakes("boss"), [Event::DispatchWorkerBlocked]);
        group.restart();
        group.advance(5 * MINUTE);
        group.turn("w1", Presence::Busy);
    }
    assert_eq!(group.wakes("boss"), []);
}

#[test]
fn the_master_hears_of_each_ack_or_of_its_absence() {
    let mut group = Harness::of(&["w1", "w2", "w3"]);
    let sent = group
        .send("boss", json!({"taskId": "A", "to": ["w1", "w2"], "text": "x", "requireAck": true}))
        .unwrap();
    let ack = json!({"ackFor": sent.message().unwrap().0});
    assert_eq!(code(group.send("w3", ack.clone())), Code::AckNotYours);
    group.send("w1", ack.clone()).unwrap();
    assert_eq!(code(group.send("w1", ack.clone())), Code::AckNotFound);
    group.restart();
    group.advance(20 * MINUTE);
    let told: Vec<_> = group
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
    assert_eq!(code(group.send("w2", ack)), Code::AckNotFound);
}

#[test]
fn a_report_says_more_than_an_ack() {
    let mut group = Harness::of(&["w1"]);
    group.configure(json!({"dispatch": {"require_ack_default": true}}));
    group.assign("A", &["w1"]);
    assert_eq!(group.letters("w1")[0].0.message.work.require_ack, Some(true));
    group.report("w1", "result", "A").unwrap();
    group.advance(20 * MINUTE);
    assert_eq!(group.wakes("boss"), []);
}

#[test]
fn a_silent_master_wakes_nobody_still_gets_mail_and_resumes_with_any_call() {
    let mut group = Harness::of(&["w1"]);
    group.open("heir");
    group.advance(3 * MINUTE);
    assert_eq!(
        (group.overview("w1")["status"].take(), group.wakes("w1")),
        ("pending-takeover".into(), vec![])
    );
    group.report("w1", "result", "A").unwrap();
    assert_eq!(group.letters("boss")[0].1, Urgency::Wake);
    assert_eq!(code(group.command("boss", SeatCommand::Leave)), Code::DispatchMasterCannotLeave);
    assert_eq!(code(group.create("heir", None)), Code::DispatchMasterActive);
}

#[test]
fn another_master_takes_over_in_place_from_one_that_is_silent_or_gone() {
    let endings: [fn(&mut Harness); 2] =
        [|group| group.advance(3 * MINUTE), |group| group.close("boss")];
    for ending in endings {
        let mut group = Harness::of(&["w1"]);
        group.open("heir");
        group.assign("A", &["w1"]);
        assert_eq!(code(group.create("boss", None)), Code::DispatchAlreadyCreated);
        ending(&mut group);
        assert_eq!(code(group.create("w1", None)), Code::DispatchMasterRequired);
        group.create("heir", None).unwrap();
        group.report("w1", "result", "A").unwrap();
        assert_eq!((group.letters("heir").len(), group.letters("boss").len()), (1, 0));
        assert_eq!((group.wakes("w1"), group.status("A")), (vec![], "done".into()));
        group.open("boss");
        assert_eq!(code(group.send("boss", json!({"text": "x"}))), Code::DispatchTakenOver);
    }
}
