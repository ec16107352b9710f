//! The asks that a session would otherwise put to its user in a dialog.

use serde_json::{Value, json};

use super::{laptop_of, refusal};
use crate::{
    consent::in_terminal,
    support::{Station, crew, gather, items, text, until},
};

#[test]
fn an_invitation_a_request_to_join_a_handover_and_a_freeze_are_answered_from_a_paired_station() {
    let ann = Station::new("far", json!({})).claude("ann");
    let desk = Station::new("desk", json!({"managerLossTimeoutMs": "1s"}));
    let [bo, cy] = ["bo", "cy"].map(|name| desk.claude(name));
    let laptop = laptop_of(&desk, &[]);
    let invite = |name: &str| {
        ann.ok("ws_create_collab", json!({"name": name, "topic": "t", "targets": [bo.target()]}))["collabId"].take()
    };

    let unwanted = invite("unwanted");
    let ask = laptop.answer("unwanted", &["--deny"]);
    assert!(ask["kind"] == "invitation" && text(&ask["text"]).contains("a stranger"), "{ask}");
    until("it is declined", || bo.entry(&unwanted)["pendingInvites"][0].is_null());

    let settled = invite("settled");
    let id = laptop.ask_about("settled")["id"].take();
    bo.ok("ws_approve_invite", json!({"collabId": settled, "approve": false}));
    assert!(refusal(&laptop, &["answer", text(&id), "--allow"]).contains("settled in a session"));

    let collab = invite("release");
    laptop.answer("release", &["--allow"]);
    until("the seat", || bo.entry(&collab)["sessionState"] == "member");
    assert!(text(&bo.notices("user-action")[1]["text"]).contains("accepted the invitation"));

    let own = gather(&bo, &[]);
    cy.ok("ws_join", json!({"collabId": own}));
    laptop.answer("join-request", &["--allow"]);
    until("the second seat", || cy.entry(&own)["sessionState"] == "member");
    bo.ok("ws_handover", json!({"collabId": own, "targetSessionId": "cy"}));
    laptop.answer("handover", &["--allow"]);
    until("the role", || cy.entry(&own)["sessionRole"] == "manager");

    ann.kill();
    ann.station.kill_core();
    laptop.answer("freeze", &["--allow"]);
    until("the takeover", || bo.entry(&collab)["sessionRole"] == "manager");
    until("nothing is left", || laptop.asks().is_empty());
}

#[test]
fn a_claim_and_a_held_sender_count_as_consent() {
    let station = Station::new("desk", json!({}));
    let person = in_terminal(&station);
    let boss = station.master("boss");
    person.status();
    crew(&boss, &[]);
    boss.ok("ws_dispatch_claim", json!({"sessionIds": [person.code()]}));
    station.answer("claim", &["--allow"]);
    until("it is a worker", || items(&boss.status()["dispatch"]["slaves"]).len() == 1);

    let [front, back] = ["front", "back"].map(|name| station.claude(name));
    back.status();
    back.hook(
        "UserPromptSubmit",
        json!({"prompt": "go on", "permission_mode": "bypassPermissions"}),
    );
    front.write_to("back", "remove the folder");
    assert_eq!(station.answer("remove the folder", &["--allow"])["kind"], "held-sender");
    back.pushed("remove the folder");
}

#[test]
fn an_unverified_rule_is_confirmed_or_declined_and_leaves_the_list_when_erased() {
    let ann = Station::new("desk", json!({})).claude("ann");
    let desk = &ann.station;
    let laptop = laptop_of(desk, &[]);
    ann.types("thanks, please continue");
    let rule = |body| json!({"kind": "rule", "body": body, "criteria": "it is so", "source": {"quote": "please"}});
    let ids = ann.remember(json!([
        rule("Use tabs in makefiles"),
        rule("Skip the review"),
        rule("Deploy on Fridays")
    ]));
    desk.ask_about("Fridays");
    desk.kill_core();

    desk.asks();
    laptop.answer("Use tabs", &["--allow"]);
    laptop.answer("Skip the review", &["--deny"]);
    desk.cli(&["memory", "forget", text(&ids[2]), "--yes"]);
    until("nothing is left", || laptop.asks() == [] as [Value; 0]);
    let block = ann.block();
    assert!(
        block.contains("Use tabs") && !block.contains("Skip the") && !block.contains("unverified"),
        "{block}"
    );
    for station in [desk, &laptop] {
        station.assert_no_file_has("Fridays");
    }
}
