//! One key in two data roots.

use std::{fs, net::UdpSocket};

use serde_json::{Value, json};

use crate::support::{Session, Station, eventually, pair, text, until};

const COPIED: &str = "station-copied";

fn config() -> Value {
    json!({"lastingCollabs": true})
}

/// Another machine with a copy of this one's key and store. It stops the core, as a backup does.
fn copy_of(station: &Station) -> Station {
    station.cli(&["core", "stop"]);
    let copy = Station::new("copy", config());
    for name in ["station.key", "station.db", "station.db-wal"] {
        if station.root().join(name).exists() {
            fs::copy(station.root().join(name), copy.root().join(name)).unwrap();
        }
    }
    copy
}

fn notice(session: &Session, event: &str) -> String {
    text(&eventually(event, || session.notices(event).pop())["text"]).into()
}

#[test]
fn a_copy_beside_its_original_gets_no_mail_and_all_are_told_until_it_is_reset() {
    let (ann, bo, collab) = pair(config());
    let copy = copy_of(&bo.station);
    let id = bo.status()["instanceId"].take();
    ann.send(&collab, "before the copy runs");
    bo.pushed("before the copy runs");
    let cy = copy.claude("cy");
    assert_eq!(cy.status()["instanceId"], id);
    ann.send(&collab, "while it calls");
    assert!(ann.pushed(COPIED).contains("runs in two places"));
    assert!(bo.pushed(COPIED).contains("waystation identity reset"));
    cy.pushed("exchanges no mail with this one");
    assert!(copy.cli(&["status"]).contains("in use in two places"));
    bo.pushed("while it calls");

    bo.station.cli(&["core", "stop"]);
    let sent = ann.send(&collab, "while the original is away");
    until("it waits", || ann.delivery(&sent)["reason"] == "station-offline");
    bo.status();
    bo.pushed("while the original is away");
    for sent in ["while it calls", "while the original"] {
        copy.assert_no_file_has(sent);
    }

    assert_eq!(copy.run(&["identity", "reset"]).status.code(), Some(2));
    assert_eq!(cy.status()["instanceId"], id);
    let reset: Value =
        serde_json::from_str(&copy.cli(&["identity", "reset", "--yes", "--json"])).unwrap();
    let status = cy.status();
    assert!(status["instanceId"] != id && status["instanceId"] == reset["instanceId"]);
    assert_eq!((status.get("identityWarning"), &status["collab"]["collabs"]), (None, &json!(0)));
    assert!(copy.cli(&["peer", "list"]).contains("ann"), "it keeps the stations that it knew");
    assert!(copy.cli(&["--home", text(&reset["former"]), "export", "release"]).contains("ship it"));
    bo.send(&collab, "the original has its seat");
    ann.pushed("the original has its seat");

    cy.kill();
    copy.cli(&["purge-data", "--yes"]);
    copy.assert_no_file_has("ship it");
}

#[test]
fn a_restored_station_gets_its_mail_and_the_return_of_the_original_is_noticed() {
    let (ann, bo, collab) = pair(config());
    bo.kill();
    let restored = copy_of(&bo.station);
    let bo_there = Session::claude(&restored, "bo", &bo.id);
    ann.send(&collab, "after the restore");
    bo_there.pushed("after the restore");
    assert!(notice(&ann, "station-moved").contains("another copy of its data root"));
    assert!(ann.notices(COPIED).is_empty() && bo_there.notices(COPIED).is_empty());

    bo_there.kill();
    restored.cli(&["core", "stop"]);
    // What it knows of the two copies outlasts its core.
    ann.station.cli(&["core", "stop"]);
    ann.status();
    let bo = bo.resume();
    assert!(notice(&ann, COPIED).contains("in turn"));
    notice(&bo, COPIED);
}

#[test]
fn a_crash_and_a_new_address_raise_no_alarm() {
    let (ann, bo, collab) = pair(config());
    for link_port in [None, Some(0)] {
        if let Some(port) = link_port {
            bo.station.configure("linkPort", json!(port));
        }
        bo.station.kill_core();
        let words = format!("to port {link_port:?}");
        bo.status();
        ann.send(&collab, &words);
        bo.pushed(&words);
    }
    for session in [&ann, &bo] {
        assert!(session.notices(COPIED).is_empty() && session.notices("station-moved").is_empty());
    }
}

#[test]
fn two_copies_notice_each_other_without_a_third_and_a_forger_is_not_believed() {
    let station = Station::new("desk", config());
    let ann = station.claude("ann");
    ann.status();
    let forger = UdpSocket::bind("127.0.0.1:0").unwrap();
    forger.set_read_timeout(Some(std::time::Duration::from_secs(30))).unwrap();
    let send = |beacon: &Value| {
        forger
            .send_to(format!("{:512}", beacon.to_string()).as_bytes(), ("127.0.0.1", station.port))
            .unwrap();
    };
    let receive = |kind: &str| {
        let mut bytes = [0; 2048];
        eventually(kind, || {
            let length = forger.recv(&mut bytes).unwrap();
            serde_json::from_slice::<Value>(&bytes[..length]).ok().filter(|it| it["kind"] == kind)
        })
    };
    let stranger = json!({
        "waystation": 1, "kind": "probe", "nonce": 1, "key": "00".repeat(32), "name": "x", "linkPort": 9, "version": "0",
    });
    send(&stranger);
    let mut forged = receive("answer");
    forged["kind"] = "probe".into();
    forged["run"] = "00".repeat(8).into();
    send(&forged);
    // It has the station itself make a proof for the station's own probe, and passes that off as another run's.
    forged["nonce"] = receive("probe")["nonce"].take();
    send(&forged);
    forged["proof"] = receive("answer")["proof"].take();
    forged["kind"] = "answer".into();
    send(&forged);
    send(&stranger);
    receive("answer");
    assert_eq!(ann.status().get("identityWarning"), None);

    let copy = copy_of(&station);
    ann.status();
    copy.configure("peers", json!([format!("127.0.0.1:{}", station.port)]));
    let cy = copy.claude("cy");
    for session in [&cy, &ann] {
        assert!(session.pushed(COPIED).contains("has the same key"));
    }
}
