//! What joining a collab costs its sessions: waiting mail, wakes and notices.

use serde_json::json;

use crate::support::{Session, Station, gather_in, text, until};

#[test]
fn a_message_waits_for_an_invited_session_or_fails_if_it_declines() {
    let ann = Station::new("laptop", json!({})).claude("ann");
    let desk = Station::new("desk", json!({}));
    let [bo, cy] = ["bo", "cy"].map(|name| desk.claude(name));
    let create =
        json!({"name": "release", "topic": "ship it", "targets": [bo.target(), cy.target()]});
    let collab = ann.ok("ws_create_collab", create)["collabId"].take();
    let ask = |to: &str| {
        ann.ok(
            "ws_send_message",
            json!({"collabId": collab, "toSessionId": to, "type": "question", "text": "Ready?"}),
        )
    };
    let [for_bo, for_cy] = [ask(bo.code()), ask(cy.code())];
    assert_eq!(
        [&for_bo["delivery"]["targets"][0]["reason"], &ann.delivery(&for_bo)["reason"]],
        ["invited"; 2]
    );
    ann.station.kill_core();

    bo.pushed("invite");
    let approved = bo.consent("ws_approve_invite", json!({"collabId": collab, "approve": true}));
    let push = bo.pushed("Ready?");
    assert!(push.contains("type=\"question\""));
    assert_eq!(push.contains("event=\"joined\""), approved["joined"] != true, "{push}");
    ann.pushed("member-joined");
    ann.await_stage(&for_bo, "pushed");

    cy.ok("ws_approve_invite", json!({"collabId": collab, "approve": false}));
    let notice = ann.pushed("never-joined");
    assert!(notice.contains(text(&for_cy["msgId"])) && notice.contains(cy.code()), "{notice}");
    assert_eq!(cy.texts(), [""; 0]);
}

#[test]
fn a_forums_inviter_is_woken_and_a_question_is_a_post() {
    let [ann, bo] = ["ann", "bo"].map(|name| Station::new(name, json!({})).claude(name));
    let forum = gather_in("forum", &ann, &[&bo]);
    ann.pushed("member-joined");
    ann.ok("ws_send_message", json!({"collabId": forum, "type": "question", "text": "Ready?"}));
    assert!(bo.pushed("Ready?").contains("type=\"question\""));
    assert_eq!(bo.ok("ws_view_ledger", json!({"collabId": forum}))["posts"][0]["type"], "question");
}

#[test]
fn no_notice_repeats_that_an_approved_request_has_joined() {
    let station = Station::new("one", json!({}));
    let [ann, bo] = ["ann", "bo"].map(|name| station.claude(name));
    let collab = gather_in("managed", &ann, &[]);
    bo.ok("ws_join", json!({"collabId": collab}));
    ann.pushed("join-request");
    let approve = json!({"collabId": collab, "sessionId": "bo", "approve": true});
    assert_eq!(ann.ok("ws_approve_join", approve)["member"], true);
    until("the seat", || bo.entry(&collab)["sessionState"] == "member");
    bo.send(&collab, "I am here");
    ann.pushed("I am here");
    assert!(!ann.pushes().concat().contains("member-joined"));
}

#[test]
fn sessions_with_one_id_on_two_stations_are_told_of_each_other() {
    let [ann, bo] =
        ["ann", "bo"].map(|name| Session::plain(&Station::new(name, json!({})), name, "same-id"));
    let collab =
        ann.ok("ws_create_collab", json!({"name": "n", "topic": "t", "targets": [bo.target()]}));
    bo.join(&collab["collabId"]);
    until("ann is told", || ann.notices("member-joined").len() == 1);

    ann.ok("ws_end_collab", json!({"collabId": collab["collabId"]}));
    until("bo is told", || bo.notices("ended").len() == 1);
    assert_eq!((ann.notices("ended").len(), bo.notices("member-joined").len()), (0, 0));
}
