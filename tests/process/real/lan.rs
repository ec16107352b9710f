//! Stations with no config on a real network: how they find each other, and what it sees of them.

use std::net::Ipv4Addr;

use serde_json::{Value, json};

use crate::support::{
    Session, Station, eventually, items,
    switch::{Switch, run},
    until,
};

const SUBNET: [u8; 3] = [10, 77, 0];

#[test]
#[ignore = "needs root, iproute2 and tcpdump"]
fn three_machines_find_each_other_and_outlast_a_lost_link_in_private() {
    let mut switch = Switch::new();
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("capture");
    let capture = switch.capture(&file);
    let sessions = [(1, "ann"), (2, "bo"), (3, "cy")]
        .map(|(number, name)| switch.plug_in(number).claude(name));
    let [ann, bo, cy] = &sessions;
    let hosts =
        |session: &crate::support::Session| session.ok("ws_list_hosts", json!({}))["hosts"].take();
    for session in &sessions {
        until("two hosts", || {
            items(&hosts(session)).iter().filter(|host| host["sessions"][0].is_string()).count()
                == 2
        });
    }
    let create =
        json!({"name": "plaintext name", "topic": "plaintext topic", "targets": hosts(ann)});
    let collab = ann.ok("ws_create_collab", create)["collabId"].take();
    bo.join(&collab);
    cy.join(&collab);

    let mut rounds = 0;
    let mut talk = |count| {
        for _ in 0..count {
            for from in sessions.iter() {
                from.send(&collab, &format!("plaintext {} {rounds}", from.name));
            }
            rounds += 1;
        }
    };
    talk(10);
    switch.ip("link set port2 nomaster");
    talk(5);
    until("both ends have given the link up", || {
        let log = |station: &Station| {
            std::fs::read_to_string(station.root().join("logs/core.log")).unwrap()
        };
        [ann, bo].iter().all(|session| log(&session.station).contains("is closed"))
    });
    let unsent = bo.ok("ws_delivery_status", json!({}))["rows"][0].take();
    assert_eq!(
        (&unsent["stage"], &unsent["reason"]),
        (&json!("stored"), &json!("station-offline"))
    );
    talk(5);
    switch.ip("link set port2 master switch");
    talk(10);

    for (from, to) in [(ann, bo), (ann, cy), (bo, ann), (cy, ann)] {
        let prefix = format!("plaintext {} ", from.name);
        let sent: Vec<_> = (0..30).map(|round| format!("{prefix}{round}")).collect();
        let arrived =
            || to.texts().into_iter().filter(|text| text.starts_with(&prefix)).collect::<Vec<_>>();
        until("the last message", || arrived().contains(&sent[29]));
        assert_eq!(arrived(), sent);
    }

    drop(capture);
    let bytes = std::fs::read(&file).unwrap();
    let holds = |text: &str| bytes.windows(text.len()).any(|window| window == text.as_bytes());
    assert!(
        holds("\"waystation\":1") && !holds("plaintext"),
        "discovery is readable, and nothing else is"
    );
    let packets = run(&format!("tcpdump -r {} -nqt udp or tcp or icmp", file.display()));
    assert!(packets.contains("> 10.77.0.255.7321:") && packets.matches(".7421:").count() > 100);
    for packet in packets.lines() {
        let to = packet
            .split([' ', ':'])
            .nth(3)
            .unwrap()
            .split('.')
            .take(4)
            .collect::<Vec<_>>()
            .join(".");
        assert!(
            to.parse::<Ipv4Addr>().is_ok_and(|to| to.octets()[..3] == SUBNET),
            "outside the subnet: {packet}"
        );
    }
}

/// The entry of `ws_list_hosts` in which `seeker` finds `other`.
fn find(seeker: &Session, other: &Session) -> Value {
    let id = other.status()["instanceId"].take();
    eventually("the host is listed", || {
        let hosts = seeker.ok("ws_list_hosts", json!({}));
        items(&hosts["hosts"])
            .iter()
            .find(|host| host["instanceId"] == id && host["sessions"][0].is_string())
            .cloned()
    })
}

fn found_forum(ann: &Session, guests: &[&Session]) -> Value {
    let targets: Vec<_> = guests.iter().map(|guest| find(ann, guest)).collect();
    let create = json!({"mode": "forum", "name": "lounge", "topic": "t", "targets": targets});
    let forum = ann.ok("ws_create_collab", create)["collabId"].take();
    for guest in guests.iter() {
        guest.join(&forum);
    }
    forum
}

/// Waits until each of them has a link with each other.
fn all_linked(sessions: &[&Session], forum: &Value) {
    for session in sessions {
        until("a post is delivered to all at once", || {
            std::thread::sleep(std::time::Duration::from_millis(300));
            let sent = session.send(forum, "anyone?");
            let reached =
                |target: &&Value| target["status"] == "delivered" || target["reason"] == "paced";
            items(&sent["delivery"]["targets"]).iter().filter(reached).count() == sessions.len() - 1
        });
    }
}

#[test]
#[ignore = "needs root and iproute2"]
fn a_dead_first_interface_hides_nobody_and_links_outlast_changes_of_address() {
    let mut switch = Switch::new();
    let dead = ["link add dead0 up type veth peer name dead1", "address add 10.1.0.1/24 dev dead0"];
    let [ann, bo] = [(1, "ann"), (2, "bo")]
        .map(|(number, name)| switch.plug_in_after(number, &dead).claude(name));
    let forum = found_forum(&ann, &[&bo]);
    all_linked(&[&ann, &bo], &forum);

    switch.readdress(1, "10.77.0", 101);
    switch.readdress(2, "10.77.0", 102);
    ann.send(&forum, "from a new address");
    bo.pushed("from a new address");
    all_linked(&[&ann, &bo], &forum);
}

#[test]
#[ignore = "needs root and iproute2"]
fn across_two_subnets_with_no_broadcast_one_peer_add_for_each_guest_links_everyone() {
    let mut switch = Switch::new();
    switch.add_router();
    let stations = [1, 2, 3].map(|number| switch.plug_in(number));
    switch.ip("link set port3 master other");
    switch.readdress(3, "10.78.0", 3);
    stations[1].write(".waystation/config.json", r#"{"discovery": false, "listen": "10.77.0.2"}"#);
    let [ann, bo, cy] =
        [(0, "ann"), (1, "bo"), (2, "cy")].map(|(at, name)| stations[at].claude(name));
    for session in [&bo, &cy] {
        session.status();
    }
    assert_eq!(ann.ok("ws_list_hosts", json!({}))["hosts"], json!([]));

    for host in ["10.77.0.2", "10.78.0.3"].iter() {
        ann.station.cli(&["peer", "add", host]);
    }
    let forum = found_forum(&ann, &[&bo, &cy]);
    ann.ok("ws_leave_collab", json!({"collabId": forum}));
    all_linked(&[&bo, &cy], &forum);

    switch.readdress(3, "10.78.0", 33);
    bo.send(&forum, "to a new address");
    cy.pushed("to a new address");
}

#[test]
#[ignore = "needs root and iproute2"]
fn a_forum_of_sixteen_converges_after_a_split_and_a_post_crosses_a_third_station() {
    let mut switch = Switch::new();
    switch.ip("link add other up type bridge");
    let sessions: Vec<_> =
        (1..=16).map(|number| switch.plug_in(number).claude(&format!("s{number}"))).collect();
    let forum = found_forum(&sessions[0], &sessions[1..].iter().collect::<Vec<_>>());
    let agree = |group: &[Session], count: usize| {
        until("the same posts", || {
            group.iter().all(|session| session.posts(&forum).len() == count)
        });
        for session in group.iter() {
            assert_eq!(session.posts(&forum), group[0].posts(&forum));
        }
    };
    let talk = |round: &str| {
        sessions
            .iter()
            .for_each(|session| _ = session.send(&forum, &format!("{round} {}", session.name)))
    };
    for session in sessions.iter() {
        until("the roster", || session.entry(&forum)["memberCount"] == 16);
    }
    talk("together");
    agree(&sessions, 16);

    for number in 9..=16 {
        switch.ip(&format!("link set port{number} master other"));
    }
    talk("apart");
    talk("still apart");
    for half in sessions.chunks(8) {
        agree(half, 32);
    }
    assert_ne!(sessions[0].posts(&forum), sessions[15].posts(&forum));
    for number in 9..=16 {
        switch.ip(&format!("link set port{number} master switch"));
    }
    agree(&sessions, 48);
    for session in sessions.iter() {
        assert_eq!(session.texts().len(), 45);
    }

    // Isolated ports reach only the one that is not.
    for number in 2..=16 {
        switch.ip(&format!("link set port{number} type bridge_slave isolated on"));
    }
    let from = &sessions[1];
    let to = &sessions[2];
    let sent = from.send(&forum, "by way of the first");
    agree(&sessions, 49);
    assert!(to.texts().contains(&"by way of the first".into()));
    until("every station has signed for it", || {
        let status = from.ok("ws_delivery_status", json!({"msgId": sent["msgId"]}));
        items(&status["rows"]).iter().filter(|row| row["stage"] != "stored").count() == 15
    });
}
