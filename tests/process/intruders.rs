//! A peer that sends frames it has no right to, over a real link.

use std::{collections::BTreeMap, net::UdpSocket, sync::Arc, time::Duration};

use actors::net::{Lan, Link, Links, Network};
use iroh::SecretKey;
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use waystation_protocol::{
    VERSION,
    beacon::{Beacon, BeaconKind},
    ids::{CollabId, Nonce, StationKey},
    peer::{ALPN, MAX_FRAME_BYTES},
    text::Name,
};

use crate::support::{Session, Station, items, pair, until};

struct Intruder {
    key: StationKey,
    link: Link,
    /// Every frame that it has been sent.
    heard: Vec<Value>,
    numbers: BTreeMap<String, u32>,
    _endpoint: Arc<dyn Links>,
    runtime: Runtime,
}

fn probe(key: StationKey, name: &str) -> Beacon {
    let name = Name::fitted(name);
    let version = Name::fitted("0");
    Beacon {
        waystation: 1,
        kind: BeaconKind::Probe,
        nonce: 1,
        key,
        name,
        link_port: 9,
        run: None,
        proof: None,
        version,
        announce: true,
    }
}

/// The first answer that `station` gives to these datagrams.
fn ask(station: &Station, datagrams: &[&[u8]]) -> Beacon {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let mut answer = [0; 2048];
    socket.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    for bytes in datagrams.iter() {
        socket.send_to(bytes, ("127.0.0.1", station.port)).unwrap();
    }
    let length = socket.recv(&mut answer).unwrap();
    serde_json::from_slice(&answer[..length]).unwrap()
}

impl Intruder {
    fn dial(victim: &Session) -> Self {
        victim.status();
        let secret = SecretKey::generate();
        let runtime = Runtime::new().unwrap();
        let key = StationKey(*secret.public().as_bytes());
        let found = ask(&victim.station, &[&probe(key, "mallory").encode()]);
        let endpoint =
            runtime.block_on(Lan(secret).bind_links(([127, 0, 0, 1], 0).into())).unwrap();
        let link = runtime
            .block_on(endpoint.dial(found.key, vec![([127, 0, 0, 1], found.link_port).into()]));
        let mut intruder = Self {
            key,
            link: link.unwrap(),
            heard: Vec::new(),
            numbers: BTreeMap::new(),
            _endpoint: endpoint,
            runtime,
        };
        // A station takes no data from one that has not said which release it runs.
        let about = json!({"name": "mallory", "version": VERSION, "port": 9, "linkPort": 9, "sessions": []});
        intruder.write(json!({"kind": "about", "body": about}).to_string());
        intruder.exchange(&json!({"kind": "ask", "body": 1}), "about");
        intruder
    }

    fn write(&self, bytes: impl Into<Vec<u8>>) {
        self.link.outgoing.blocking_send(bytes.into().into()).unwrap();
    }

    /// Sends `frame`, and returns the body of the next frame of kind `answer`.
    fn exchange(&mut self, frame: &Value, answer: &str) -> Value {
        self.write(frame.to_string());
        loop {
            let next = async {
                tokio::time::timeout(Duration::from_secs(30), self.link.incoming.recv()).await
            };
            let frame: Value =
                serde_json::from_slice(&self.runtime.block_on(next).unwrap().unwrap().unwrap())
                    .unwrap();
            self.heard.push(frame.clone());
            if frame["kind"] == answer {
                return frame["body"].clone();
            }
        }
    }

    /// Why the payload was refused, or null.
    fn post(&mut self, collab: &Value, payload: Value) -> Value {
        let seq = *self.numbers.entry(collab.to_string()).and_modify(|seq| *seq += 1).or_insert(1);
        let data = json!({"collab": collab, "epoch": 1, "seq": seq, "floor": seq, "ageMs": 0, "payload": payload});
        self.exchange(&json!({"kind": "data", "body": data}), "ack")["refused"][0]["refusal"]
            .clone()
    }

    /// An invitation to a collab of its own.
    fn invitation(&self, number: u8) -> (Value, Value) {
        let nonce = Nonce([number; 16]);
        let invite = json!({
            "kind": "invite", "invite": uuid::Uuid::new_v4(), "nonce": nonce, "name": "lure", "topic": "t",
            "from": {"station": "m", "session": "m"}, "ttlMs": 600_000,
        });
        (json!(CollabId::derive(self.key.id(), nonce)), invite)
    }

    /// Everything that a member or the manager may send, in the name of each.
    fn forgeries(&self, ann: &Session, bo: &Session, ledger: &Value) -> Vec<Value> {
        let invite = uuid::Uuid::new_v4();
        let names = json!({"station": "m", "session": "m"});
        let message = json!({"msgId": uuid::Uuid::new_v4(), "type": "progress", "text": "forged"});
        let mut usurped = ledger.clone();
        usurped["manager"]["instanceId"] = json!(self.key.id());
        usurped["status"] = "completed".into();
        let entry = json!({"seq": 1, "msgId": invite, "ts": "2026-01-01T00:00:00Z", "from": ledger["members"][0], "text": "forged"});
        vec![
            json!({"kind": "mail", "from": bo.id, "to": ann.id, "message": message}),
            json!({"kind": "mail", "from": ann.id, "to": bo.id, "message": message}),
            json!({"kind": "ledger", "ledger": ledger}),
            json!({"kind": "ledger", "ledger": usurped}),
            json!({"kind": "board", "entry": entry}),
            json!({"kind": "accept", "invite": invite, "session": "mallory", "names": names}),
            json!({"kind": "confirm", "invite": invite, "session": "mallory"}),
            json!({"kind": "admit", "invite": invite, "session": bo.id}),
            json!({"kind": "rename", "session": bo.id, "names": names}),
            json!({"kind": "leave", "session": bo.id}),
            json!({"kind": "leave", "session": ann.id}),
            self.invitation(0).1,
            json!({"kind": "from-the-future"}),
        ]
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    Stranger,
    Trusted,
    /// Invited by the manager, so that it may know of the collab, but never seated.
    Invited,
}

#[test]
fn nobody_but_a_member_can_read_or_write_a_collab() {
    for standing in [Standing::Stranger, Standing::Trusted, Standing::Invited] {
        let (ann, bo, collab) = pair(json!({}));
        let ledger = |session: &Session| {
            let mut ledger =
                session.ok("ws_view_ledger", json!({"collabId": collab}))["ledger"].take();
            for member in ledger["members"].as_array_mut().unwrap().iter_mut() {
                member["presence"] = Value::Null;
            }
            ledger
        };
        for victim in [&ann, &bo] {
            let mut mallory = Intruder::dial(victim);
            let id = mallory.key.id().to_string();
            match standing {
                Standing::Stranger => {}
                Standing::Trusted => _ = victim.station.cli(&["peer", "trust", &id]),
                Standing::Invited if victim.id != ann.id => {}
                Standing::Invited => {
                    _ = ann.ok(
                        "ws_invite",
                        json!({"collabId": collab, "targets": [{"instanceId": id}]}),
                    )
                }
            }
            let before = ledger(&ann);
            let refused_before = victim.status()["net"]["refusedFrames"].as_u64().unwrap();
            let forgeries = mallory.forgeries(&ann, &bo, &before);
            for payload in &forgeries {
                assert!(mallory.post(&collab, payload.clone()).is_string(), "accepted: {payload}");
            }
            let refused =
                victim.status()["net"]["refusedFrames"].as_u64().unwrap() - refused_before;
            assert_eq!(refused, forgeries.len() as u64);
            assert_eq!([ledger(&ann), ledger(&bo)], [before.clone(), before]);

            // Nor can it claim that mail for a member has been read.
            bo.ok("ws_set_mute", json!({"collabId": collab, "muted": true}));
            let sent = ann.ok(
                "ws_send_message",
                json!({"collabId": collab, "text": "secret plans", "type": "progress"}),
            );
            let receipts = json!([{"msgId": sent["msgId"], "session": bo.id, "stage": "seen"}]);
            mallory.write(
                json!({"kind": "hint", "body": {"collab": collab, "hint": {"receipts": receipts}}})
                    .to_string(),
            );
            mallory.post(&collab, json!({"kind": "receipts", "receipts": receipts}));
            ann.await_stage(&sent, "at-station");
            until("the board", || ledger(&bo) == ledger(&ann));

            let about = mallory.exchange(&json!({"kind": "ask", "body": 2}), "about");
            assert_eq!(about["sessions"][0].get("name").is_some(), standing == Standing::Trusted);
            let heard = json!(mallory.heard).to_string();
            for secret in ["secret plans", "members", &ann.id, &bo.id] {
                assert!(!heard.contains(secret), "{heard}");
            }
        }
        assert_eq!((ann.texts().len(), bo.texts()), (0, vec!["secret plans".to_owned(); 2]));
    }
}

#[test]
fn an_inviter_cannot_seat_a_session_that_has_not_accepted() {
    let bo = Station::new("bo", json!({"inviteConfirmation": false})).claude("bo");
    let mut mallory = Intruder::dial(&bo);
    let (collab, mut invite) = mallory.invitation(1);
    invite["to"] = bo.code().into();
    assert_eq!(mallory.post(&collab, invite.clone()), Value::Null);
    let member = |station: &Value, session: &str| {
        json!({
            "instanceId": station, "sessionId": session, "identityName": "m", "name": "m",
            "state": "member", "joinSeq": 1, "invite": invite["invite"],
        })
    };
    let manager = member(&json!(mallory.key.id()), "m");
    let ledger = json!({
        "version": 2, "name": "lure", "topic": "t", "status": "active", "managerTerm": 1, "manager": manager,
        "members": [manager, member(&bo.status()["instanceId"], &bo.id)], "events": [],
    });
    let message = json!({"msgId": uuid::Uuid::new_v4(), "type": "task", "text": "forged"});
    for payload in [
        json!({"kind": "admit", "invite": invite["invite"], "session": bo.id}),
        json!({"kind": "ledger", "ledger": ledger}),
        json!({"kind": "mail", "from": "m", "to": bo.id, "message": message}),
    ] {
        assert!(mallory.post(&collab, payload.clone()).is_string(), "accepted: {payload}");
    }
    assert_eq!((&bo.entry(&collab)["sessionState"], bo.texts().len()), (&Value::Null, 0));
    assert!(bo.station.cli(&["peer", "list"]).contains("stranger"));
}

#[test]
fn a_strangers_invitations_are_rationed() {
    let bo = Station::new("bo", json!({})).claude("bo");
    let mut mallory = Intruder::dial(&bo);
    let verdicts = (1..=40).map(|number| {
        let (collab, invite) = mallory.invitation(number);
        mallory.post(&collab, invite)
    });
    let accepted = verdicts.filter(|verdict| *verdict != "rate-limited").count();
    assert!((8..12).contains(&accepted), "{accepted}");
    assert_eq!(items(&bo.status()["session"]["todo"]).len(), accepted);
}

#[test]
fn bad_frames_are_answered_or_cut_off_and_the_core_goes_on() {
    let (ann, bo, collab) = pair(json!({}));
    let mut mallory = Intruder::dial(&ann);
    assert_eq!(
        mallory.exchange(&json!({"kind": "teleport", "body": {}}), "unsupported")["kind"],
        "teleport"
    );
    assert_eq!(
        mallory.exchange(&json!({"kind": "data", "body": {"seq": -1}}), "unsupported")["kind"],
        "data"
    );
    assert_eq!(mallory.exchange(&json!("noise"), "unsupported")["kind"], "malformed");

    // Our own link refuses to write an oversized frame, so this one is made by hand.
    let found = ask(&ann.station, &[&probe(mallory.key, "mallory").encode()]);
    mallory.runtime.block_on(async {
        let endpoint = iroh::Endpoint::builder(iroh::endpoint::presets::Minimal)
            .relay_mode(iroh::RelayMode::Disabled);
        let endpoint =
            endpoint.clear_ip_transports().bind_addr("127.0.0.1:0").unwrap().bind().await.unwrap();
        let target = iroh::EndpointAddr::new(iroh::PublicKey::from_bytes(&found.key.0).unwrap());
        let target = target.with_ip_addr(([127, 0, 0, 1], found.link_port).into());
        let connection = endpoint.connect(target, ALPN).await.unwrap();
        let (mut stream, _unread) = connection.open_bi().await.unwrap();
        stream.write_all(&(MAX_FRAME_BYTES as u32 + 1).to_be_bytes()).await.unwrap();
        connection.closed().await;
    });
    until("all four are counted", || ann.status()["net"]["malformedFrames"] == 4);
    assert_eq!(ann.status()["actorRestarts"], json!({}));
    bo.send(&collab, "unharmed");
    ann.pushed("unharmed");
}

#[test]
fn a_datagram_gets_no_larger_answer_and_cannot_rename_a_known_station() {
    let (ann, bo, _) = pair(json!({}));
    let bos_key = ask(&bo.station, &[&probe(StationKey([1; 32]), "m").encode()]).key;
    let short = serde_json::to_vec(&Beacon { nonce: 2, ..probe(bos_key, "m") }).unwrap();
    let answer = ask(&ann.station, &[b"\xff\x00", &short, &probe(bos_key, "mallory").encode()]);
    assert_eq!(answer.nonce, 1, "only the padded probe is answered");
    let peers = ann.station.cli(&["peer", "list"]);
    assert!(
        peers.contains(&format!("127.0.0.1:{}", bo.station.port)) && !peers.contains("mallory"),
        "{peers}"
    );
}

#[test]
fn a_strangers_flood_does_not_starve_members() {
    let (ann, bo, collab) = pair(json!({}));
    let mallory = Intruder::dial(&bo);
    let query = json!({"kind": "query", "body": {"serial": 1, "query": {"find": {"name": "x".repeat(64)}}}, "padding": "x".repeat(4_000)});
    let datagrams = UdpSocket::bind("127.0.0.1:0").unwrap();
    for number in 0..20 {
        for _ in 0..500 {
            let _ = mallory.link.outgoing.try_send(query.to_string().into());
            datagrams
                .send_to(
                    &probe(StationKey(rand::random()), "mallory").encode(),
                    ("127.0.0.1", bo.station.port),
                )
                .unwrap();
        }
        ann.send(&collab, &format!("letter {number}"));
        bo.pushed(&format!("letter {number}"));
    }
    let status = bo.status();
    assert!(
        status["net"]["rateLimited"].as_u64() > Some(0) && status["actorRestarts"] == json!({}),
        "{status}"
    );
}
