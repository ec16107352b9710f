//! Joining, changing hands and forums, between real processes.

use serde_json::{Value, json};

use crate::support::{Session, Station, eventually, gather, gather_in, text, until};

fn people<const N: usize>(names: [&str; N], config: Value) -> [Session; N] {
    names.map(|name| Station::new(name, config.clone()).claude(name))
}

/// Makes the call of a notice that was pushed, as with a user who agrees.
fn follow(session: &Session, event: &str) -> Value {
    session.pushed(&format!("event=\"{event}\""));
    let call = eventually(event, || session.notices(event).pop())["call"].take();
    session.consent(text(&call["tool"]), call["arguments"].clone())
}

#[test]
fn a_session_joins_by_name_through_a_member_and_is_handed_the_role() {
    let [ann, bo, cy] = people(["ann", "bo", "cy"], json!({}));
    let collab = gather(&ann, &[&bo]);
    let at_bo = json!({"address": "127.0.0.1", "port": bo.station.port});
    cy.refused("collab-not-found", "ws_join", json!({"name": "other", "target": at_bo}));
    assert_eq!(
        cy.ok("ws_join", json!({"name": "release", "target": at_bo})),
        json!({"ok": true, "collabId": collab, "pending": true})
    );
    follow(&ann, "join-request");
    cy.pushed("is now a member");

    ann.refused("invalid-targets", "ws_handover", json!({"collabId": collab, "target": "nobody"}));
    ann.ok("ws_handover", json!({"collabId": collab, "target": "cy"}));
    follow(&cy, "handover-offer");
    bo.pushed("is now the manager");
    bo.send(&collab, "we have never met");
    cy.pushed("we have never met");
}

#[test]
fn a_manager_that_was_deposed_while_off_learns_so_when_it_is_resumed() {
    let [ann, bo, cy] = people(["ann", "bo", "cy"], json!({"managerLossTimeoutMs": "1s"}));
    let collab = gather(&ann, &[&bo, &cy]);
    ann.kill();
    ann.station.kill_core();
    bo.send(&collab, "for whoever manages");
    bo.pushed("manager-offline");
    assert!(bo.station.cli(&["call", "ws_list_collabs"]).contains("manager-offline"));
    assert_eq!(follow(&cy, "frozen")["managerTerm"], 2);
    cy.pushed("for whoever manages");
    ann.resume().pushed("no longer has a seat");
}

#[test]
fn a_knock_leads_to_a_seat_and_a_post_is_answered_as_its_push_says() {
    let [ann, bo] = people(["ann", "bo"], json!({}));
    let forum = gather_in("forum", &ann, &[]);
    let first = ann.send(&forum, "before bo");
    assert_eq!((&first["seq"], text(&first["postId"]).len()), (&json!(1), 64));
    bo.ok("ws_ping", json!({"address": "127.0.0.1", "port": ann.station.port}));
    assert_eq!(bo.ok("ws_join", json!({"collabId": forum}))["replies"][0]["topic"], "ship it");
    follow(&ann, "knock");
    bo.join(&forum);

    bo.ok(
        "ws_send_message",
        json!({"collabId": forum, "text": "a late answer", "replyTo": first["msgId"]}),
    );
    let push = ann.pushed("a late answer");
    let reply: Value = serde_json::from_str(
        push.split("ws_send_message ").nth(1).unwrap().lines().next().unwrap(),
    )
    .unwrap();
    ann.ok("ws_send_message", reply);
    until("the same posts", || bo.posts(&forum) == ["before bo", "a late answer", "..."]);
    assert_eq!(bo.texts(), ["..."]);
    for (code, tool, arguments) in [
        (
            "forum-no-private",
            "ws_send_message",
            json!({"collabId": forum, "text": "x", "toSessionId": "ann"}),
        ),
        ("mode-unsupported", "ws_take_over", json!({"collabId": forum})),
        ("mode-unsupported", "ws_leave_collab", json!({"collabId": forum, "sessionId": "ann"})),
        ("nothing-to-decide", "ws_decide", json!({"collabId": forum, "choice": "merge"})),
        ("invalid-argument", "ws_join", json!({})),
    ] {
        bo.refused(code, tool, arguments);
    }
}

#[test]
fn the_longest_posts_reach_a_newcomer_and_fit_in_a_result() {
    let [ann, bo] = people(["ann", "bo"], json!({}));
    let forum = gather_in("forum", &ann, &[]);
    let longest = ["🦀".repeat(16_000), "\"".repeat(16_000), "\u{1}".repeat(5_900)];
    for _ in 0..4 {
        for post in longest.iter() {
            ann.send(&forum, post);
        }
    }
    ann.ok("ws_invite", json!({"collabId": forum, "targets": [bo.target()]}));
    bo.join(&forum);
    let mut page = json!({"before": 13});
    let mut posts = Vec::new();
    while page["before"].is_number() {
        page = bo.ok("ws_view_ledger", json!({"collabId": forum, "before": page["before"]}));
        assert!(page.to_string().chars().count() <= 40_000 && page["posts"][0].is_object());
        posts.splice(
            ..0,
            page["posts"].as_array().unwrap().iter().map(|post| text(&post["text"]).to_owned()),
        );
    }
    assert_eq!(posts, [&longest[..]; 4].concat());
}
