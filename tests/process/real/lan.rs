//! Stations with no config, in network namespaces that one switch joins and nothing leads out of.

use std::{
    io::{BufRead, BufReader},
    net::Ipv4Addr,
    path::Path,
    process::{Child, Command, Stdio},
};

use serde_json::json;

use super::{Undo, run};
use crate::support::{Station, items, signal, until};

const SUBNET: [u8; 3] = [10, 77, 0];

struct Switch {
    name: String,
    namespaces: Vec<Undo>,
}

impl Switch {
    fn new() -> Self {
        let mut switch = Self { name: format!("ws{}", std::process::id()), namespaces: Vec::new() };
        switch.add_namespace(&switch.name.clone());
        switch.ip("link add switch up type bridge");
        switch.ip("address add 10.77.0.254/24 dev switch");
        switch
    }

    fn add_namespace(&mut self, name: &str) {
        run(&format!("ip netns add {name}"));
        self.namespaces.push(Undo(format!("ip netns delete {name}")));
    }

    fn ip(&self, arguments: &str) {
        run(&format!("ip -n {} {arguments}", self.name));
    }

    /// Its default route ends at the switch, so that the capture shows any packet for the outside.
    fn plug_in(&mut self, number: u8) -> Station {
        let host = format!("{}-{number}", self.name);
        self.add_namespace(&host);
        self.ip(&format!(
            "link add port{number} up master switch type veth peer name eth0 netns {host}"
        ));
        for arguments in [
            "link set lo up",
            "link set eth0 up",
            &format!("address add 10.77.0.{number}/24 dev eth0"),
            "route add default via 10.77.0.254",
        ] {
            run(&format!("ip -n {host} {arguments}"));
        }
        Station::in_namespace(&host)
    }

    fn capture(&self, file: &Path) -> Capture {
        let mut tcpdump = Command::new("ip");
        tcpdump.args([
            "netns",
            "exec",
            &self.name,
            "tcpdump",
            "-i",
            "switch",
            "-Z",
            "root",
            "--immediate-mode",
            "-w",
        ]);
        let mut tcpdump = tcpdump.arg(file).stderr(Stdio::piped()).spawn().unwrap();
        let mut said = String::new();
        BufReader::new(tcpdump.stderr.as_mut().unwrap()).read_line(&mut said).unwrap();
        assert!(said.contains("listening"), "{said}");
        Capture(tcpdump)
    }
}

struct Capture(Child);

impl Drop for Capture {
    fn drop(&mut self) {
        signal(self.0.id(), sysinfo::Signal::Interrupt);
        let _ = self.0.wait();
    }
}

#[test]
#[ignore = "needs root, iproute2 and tcpdump"]
fn three_machines_find_each_other_and_outlast_a_lost_link_in_private() {
    let (mut switch, folder) = (Switch::new(), tempfile::tempdir().unwrap());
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
            sessions.iter().for_each(|from| {
                _ = from.send(&collab, &format!("plaintext {} {rounds}", from.name))
            });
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
