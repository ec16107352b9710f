use serde_json::{Value, json};
use waystation_protocol::{ids::Nonce, pairing::PairingCode};

use super::{await_reason, open};
use crate::support::{Station, outcome, pair_stations, pairing_code, text};

fn peers(station: &Station) -> Value {
    serde_json::from_str::<Value>(&station.cli(&["peer", "list", "--json"])).unwrap()["peers"]
        .take()
}

#[track_caller]
fn refusal(station: &Station, code: &str) -> String {
    let (exit_code, told) = outcome(station.command().args(["pair", code]));
    assert_eq!(exit_code, 1, "{told}");
    told
}

#[test]
fn a_code_works_once_also_without_strangers_and_grants_only_where_that_is_typed() {
    let [desk, laptop, other] = ["desk", "laptop", "other"]
        .map(|name| Station::new(name, json!({"acceptStrangers": false})));
    let code = pairing_code(&desk, &["--allow", "dispatch,spawn"]);
    assert!(refusal(&desk, &code).contains("itself"));
    assert!(refusal(&laptop, &code[..code.len() - 4]).contains("incomplete"));
    desk.assert_no_file_has(&code.parse::<PairingCode>().unwrap().secret().to_string());

    assert!(laptop.cli(&["pair", &code[..40], &code[40..]]).contains("Paired with \"desk\""));
    assert!(refusal(&laptop, &code).contains("has been used"));
    refusal(&other, &code);
    for (station, grants) in [(&desk, json!(["dispatch", "spawn"])), (&laptop, json!([]))] {
        station.kill_core();
        let peers = peers(station);
        assert_eq!(
            [&peers[0]["paired"], &peers[0]["grants"], &peers[1]],
            [&json!(true), &grants, &Value::Null]
        );
    }
}

#[test]
fn wrong_secrets_pair_nothing_and_are_rate_limited() {
    let [desk, guesser] = ["desk", "guesser"].map(|name| Station::new(name, json!({})));
    let code: PairingCode = pairing_code(&desk, &[]).parse().unwrap();
    let contact = code.contacts().next().unwrap();
    let guess = |n| {
        let ports = (contact.address.port(), contact.link_port);
        PairingCode::new(code.key(), Nonce([n; 16]), ports, vec![contact.address.ip()]).to_string()
    };
    assert!((0..40).any(|n| refusal(&guesser, &guess(n)).contains("too many")));
    assert_eq!([&peers(&desk)[0]["paired"], &peers(&guesser)[0]["paired"]], [false; 2]);
}

#[test]
fn pairing_is_not_transitive_and_another_station_gets_only_a_hint() {
    let [a, b, c] = ["a", "b", "c"].map(|name| Station::new(name, json!({})));
    let ([ann], [_bo], [cy]) = (open(&a, ["ann"]), open(&b, ["bo"]), open(&c, ["cy"]));
    pair_stations(&a, &b);
    pair_stations(&b, &c);
    c.cli(&["peer", "add", &format!("127.0.0.1:{}", a.port)]);
    let told = cy.refused(
        "invalid-targets",
        "ws_send_message",
        json!({"to": format!("{}@a", ann.code()), "text": "x"}),
    );
    assert!(
        told.contains("not paired") && told.contains("waystation pair") && told.contains("invite"),
        "{told}"
    );
    cy.refused("invalid-targets", "ws_send_message", json!({"to": "ann", "text": "x"}));
    assert_eq!(ann.inbox(), [] as [Value; 0]);
}

#[test]
fn mail_waits_for_a_paired_station_that_is_off_even_across_a_restart_here() {
    let [laptop, desk] = ["laptop", "desk"].map(|name| Station::new(name, json!({})));
    let ([front], [back]) = (open(&laptop, ["front"]), open(&desk, ["back"]));
    pair_stations(&laptop, &desk);
    front.ok("ws_list_hosts", json!({}));
    desk.cli(&["core", "stop"]);
    back.kill();
    laptop.cli(&["core", "stop"]);

    let sent = front.write_to("back", "when you are up");
    await_reason(&front, &sent, "station-offline");
    back.resume().pushed("when you are up");
}

#[test]
fn forgetting_or_blocking_ends_it_for_both() {
    for command in ["forget", "block"] {
        let [laptop, desk] = ["laptop", "desk"].map(|name| Station::new(name, json!({})));
        let ([front], [back]) = (open(&laptop, ["front"]), open(&desk, ["back"]));
        pair_stations(&laptop, &desk);
        let conversation = front.write_to("back", "before")["collabId"].take();
        back.pushed("before");
        assert!(desk.cli(&["peer", "list"]).contains("paired"));

        let fingerprint = front.status()["fingerprint"].take();
        desk.cli(&["peer", command, text(&fingerprint)]);
        back.refused(
            "invalid-targets",
            "ws_send_message",
            json!({"collabId": conversation, "text": "x"}),
        );
        if command == "block" {
            // Trusting it again does not bring the pairing back.
            desk.cli(&["peer", "trust", text(&fingerprint)]);
        }
        await_reason(&front, &front.send(&conversation, "after"), "not-paired");
        assert_eq!(back.texts(), ["before"]);
    }
}
