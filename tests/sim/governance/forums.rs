//! Scenarios of forums.

use serde_json::{Value, json, value::to_raw_value};
use tokio::time::sleep;
use waystation_protocol::{
    count::Count,
    ids::Epoch,
    log::SignedEntry,
    peer::{Data, Frame, Payload},
};

use super::managed::{entry, gather, invite_and_accept, on_own_stations, stages};
use crate::{
    messages::PeersMsg,
    sim::{
        client::Client,
        lan::Lan,
        rng::Rng,
        scenarios::{MINUTE, SECOND, notices, pushes_with, send, texts},
        simulate,
        station::Station,
    },
};

async fn trio(config: Value) -> (Lan, [Client; 3], Value) {
    let (lan, [ann, bo, cy]) = on_own_stations(["ann", "bo", "cy"], config).await;
    let forum = gather(json!({"mode": "forum"}), &ann, &[&bo, &cy]).await;
    (lan, [ann, bo, cy], forum)
}

pub fn cut(lan: &Lan, one: &Client, others: &[&Client]) {
    let ways = others.iter().flat_map(|other| {
        [(one.station.ip(), other.station.ip()), (other.station.ip(), one.station.ip())]
    });
    lan.state().cut.extend(ways);
}

async fn posts(client: &Client, forum: &Value) -> Vec<Value> {
    let view = client.ok("ws_view_ledger", json!({"collabId": forum, "limit": 500})).await;
    view["posts"].as_array().unwrap().iter().map(|post| post["text"].clone()).collect()
}

#[test]
fn a_post_and_its_receipt_pass_through_a_third_station_at_once() {
    simulate(async {
        let (lan, [ann, _bo, cy], forum) = trio(json!({"messageTtlMs": "10m"})).await;
        cut(&lan, &ann, &[&cy]);
        let unaware = send(&ann, &forum, "before the link is found dead").await;
        sleep(3 * SECOND).await;
        assert_eq!(pushes_with(&cy, "found dead"), 1);
        let sent = send(&ann, &forum, "after").await;
        sleep(SECOND / 4).await;
        assert_eq!(stages(&ann, &sent).await, ["bo pushed", "cy pushed"]);
        sleep(15 * MINUTE).await;
        assert_eq!(stages(&ann, &unaware).await, ["bo pushed", "cy pushed"]);
        assert_eq!(
            (notices(&ann, "delivery-failed").await, &entry(&ann, &forum).await["memberCount"]),
            (0, &json!(3))
        );
    });
}

#[test]
fn a_receipt_goes_back_the_way_that_its_post_came() {
    simulate(async {
        let (lan, [ann, bo, cy, di, ed]) =
            on_own_stations(["ann", "bo", "cy", "di", "ed"], json!({})).await;
        let others = [&bo, &cy, &di, &ed];
        let spokes = [&ann, &cy, &di, &ed];
        let forum = gather(json!({"mode": "forum"}), &ann, &others).await;
        sleep(MINUTE).await;
        for spoke in spokes.iter() {
            cut(&lan, spoke, &spokes);
        }
        let sent = send(&ann, &forum, "while every link still looks alive").await;
        sleep(MINUTE).await;
        assert_eq!(stages(&ann, &sent).await, ["bo pushed", "cy pushed", "di pushed", "ed pushed"]);
    });
}

#[test]
fn a_short_absence_is_pushed_and_a_long_one_is_one_line() {
    simulate(async {
        let (lan, [ann, bo, cy], forum) = trio(json!({})).await;
        for (absence, text, pushed, lines) in
            [(20 * SECOND, "brief", true, 0), (10 * MINUTE, "long", false, 1)]
        {
            cut(&lan, &cy, &[&ann, &bo]);
            for author in [&ann, &bo, &ann, &bo] {
                send(author, &forum, text).await;
                sleep(absence / 4).await;
            }
            lan.state().cut.clear();
            sleep(MINUTE).await;
            assert_eq!(
                (pushes_with(&cy, text) > 0, pushes_with(&cy, "out of touch: 4.")),
                (pushed, lines)
            );
        }
        assert_eq!(texts(&cy, &forum).await.len(), 8);
    });
}

#[test]
fn an_ended_forum_takes_a_post_that_crossed_the_end_and_no_other() {
    simulate(async {
        let (lan, [ann, bo, cy], forum) = trio(json!({})).await;
        cut(&lan, &cy, &[&ann, &bo]);
        ann.ok("ws_end_collab", json!({"collabId": forum})).await;
        send(&cy, &forum, "crossing").await;
        lan.state().cut.clear();
        sleep(MINUTE).await;
        for client in [&ann, &bo, &cy] {
            assert_eq!(posts(client, &forum).await, ["crossing"]);
            assert_eq!(
                client.call("ws_send_message", json!({"collabId": forum, "text": "x"})).await["code"],
                "collab-ended"
            );
        }
    });
}

#[test]
fn it_goes_on_without_its_originator_until_the_last_seat_leaves() {
    simulate(async {
        let (_lan, [ann, bo, cy], forum) = trio(json!({})).await;
        let id = json!({"collabId": forum});
        send(&bo, &forum, "before").await;
        ann.ok("ws_leave_collab", id.clone()).await;
        sleep(SECOND).await;
        assert_eq!(send(&bo, &forum, "after").await["delivery"]["delivered"], 1);
        assert_eq!(bo.call("ws_end_collab", id.clone()).await["code"], "originator-required");
        tokio::join!(bo.ok("ws_leave_collab", id.clone()), cy.ok("ws_leave_collab", id.clone()));
        sleep(MINUTE).await;
        assert_eq!(
            [&entry(&bo, &forum).await["state"], &entry(&cy, &forum).await["state"]],
            ["completed"; 2]
        );
        assert_eq!(posts(&ann, &forum).await, ["before"]);
    });
}

#[test]
fn the_inviter_refuses_at_sixteen_live_seats_and_a_dormant_one_gives_way_at_thirty_two() {
    simulate(async {
        let (_lan, [ann, bo]) = on_own_stations(["ann", "bo"], json!({})).await;
        let forum = gather(json!({"mode": "forum", "lasting": true}), &ann, &[]).await;
        let invite = json!({"collabId": forum, "targets": [{"instanceId": bo.station.id}]});
        for (round, count, seated) in [(0, 17, 18), (1, 14, 32)] {
            let crowd: Vec<_> =
                (0..count).map(|n| bo.station.session(&format!("guest {round} {n}"))).collect();
            sleep(SECOND).await;
            ann.ok("ws_invite", invite.clone()).await;
            sleep(SECOND).await;
            for guest in &crowd {
                assert_eq!(guest.accept(json!({"collabId": forum})).await.unwrap()["joined"], true);
            }
            drop(crowd);
            assert_eq!(entry(&ann, &forum).await["memberCount"], seated);
            if round == 0 {
                assert_eq!(ann.call("ws_invite", invite.clone()).await["code"], "collab-full");
            }
            sleep(2 * MINUTE).await;
        }
        let late = bo.station.session("late");
        sleep(SECOND).await;
        ann.ok("ws_invite", json!({"collabId": forum, "targets": [late.target()]})).await;
        sleep(SECOND).await;
        let accepted = late.accept(json!({"collabId": forum})).await.unwrap();
        assert_eq!(accepted["joined"], true, "{accepted}");
        sleep(SECOND).await;
        assert_eq!(entry(&ann, &forum).await["memberCount"], 32);
        assert_eq!(entry(&late, &forum).await["sessionState"], "member");
    });
}

#[test]
fn a_station_that_nobody_hears_of_stops_counting_until_it_returns() {
    simulate(async {
        let (lan, [ann, bo, cy], forum) = trio(json!({"messageTtlMs": "10m"})).await;
        cut(&lan, &cy, &[&ann, &bo]);
        let sent = send(&ann, &forum, "while away").await;
        sleep(11 * MINUTE).await;
        assert_eq!(
            (stages(&ann, &sent).await, notices(&ann, "delivery-failed").await),
            (vec!["bo pushed".into(), "cy unconfirmed".into()], 1)
        );
        assert_eq!(entry(&ann, &forum).await["memberCount"], 2);
        lan.state().cut.clear();
        sleep(MINUTE).await;
        assert_eq!(
            (posts(&cy, &forum).await, &entry(&ann, &forum).await["memberCount"]),
            (vec![json!("while away")], &json!(3))
        );
    });
}

#[test]
fn a_knock_gives_one_notice_and_inviting_a_stranger_that_knocked_takes_consent() {
    simulate(async {
        let (_lan, [ann, bo, cy]) = on_own_stations(["ann", "bo", "cy"], json!({})).await;
        let forum = gather(json!({"mode": "forum"}), &ann, &[&bo]).await;
        assert_eq!(
            cy.ok("ws_request_join", json!({"name": "Release"})).await["replies"],
            json!([])
        );
        for tool in ["ws_request_join", "ws_join"] {
            let reply = json!({"collabId": forum, "name": "release", "topic": "ship it", "memberCount": 2, "originator": "ann-pc"});
            assert_eq!(cy.ok(tool, json!({"name": "release"})).await["replies"], json!([reply]));
        }
        assert_eq!([notices(&ann, "knock").await, notices(&bo, "knock").await], [1, 1]);
        let challenge =
            bo.call("ws_invite", json!({"collabId": forum, "targets": [cy.target()]})).await;
        assert!(
            challenge["summary"].as_str().unwrap().contains(&cy.station.id.fingerprint()),
            "{challenge}"
        );
        assert_eq!(bo.ok("ws_join", json!({"name": "release"})).await["bound"], true);
    });
}

#[test]
fn a_reconnect_with_nothing_new_costs_the_store_no_more_after_a_long_history() {
    simulate(async {
        let (_lan, [ann, bo]) = on_own_stations(["ann", "bo"], json!({"maxReplyChain": 0})).await;
        let forum = gather(json!({"mode": "forum"}), &ann, &[]).await;
        let mut costs = Vec::new();
        for round in 0..2 {
            for _ in 0..[30, 300][round] {
                send(&ann, &forum, "history").await;
            }
            if round == 0 {
                invite_and_accept(&ann, &forum, &bo).await;
            }
            bo.inbox().await;
            sleep(MINUTE).await;
            ann.station.disk.take_steps();
            bo.station.crash().await;
            bo.station.start().await;
            sleep(20 * SECOND).await;
            costs.push(ann.station.disk.take_steps());
        }
        assert!(costs[1] <= costs[0] * 5 / 4, "{costs:?}");
    });
}

/// A station that writes entries by hand.
struct Forger<'a> {
    client: &'a Client,
    forum: &'a Value,
}

impl Forger<'_> {
    /// The id of the last entry in its log whose text holds `words`, or else of the first.
    fn find(&self, words: &str) -> Value {
        let rows =
            self.client.station.disk.query("SELECT id, signed FROM log_entry ORDER BY arrival");
        let found = rows.iter().rev().find(|(_, signed)| signed.replace('\\', "").contains(words));
        json!(found.unwrap_or(&rows[0]).0)
    }

    fn seat_of(&self, name: &str) -> Value {
        self.find(&format!("\"sessionId\":\"{name}\""))
    }

    fn sign(&self, parent: &Value, seat: &Value, act: Value) -> SignedEntry {
        let entry =
            json!({"parents": [parent], "seat": seat, "ts": "2026-01-01T00:00:00Z", "act": act});
        self.client
            .station
            .signer
            .sign_text(serde_json::from_value(self.forum.clone()).unwrap(), entry.to_string())
            .beside(Default::default())
    }

    fn post(&self, parent: &Value, seat: &Value) -> SignedEntry {
        let message = json!({"msgId": uuid::Uuid::max(), "type": "reply", "text": "forged"});
        self.sign(
            parent,
            seat,
            json!({"kind": "post", "names": {"station": "m", "session": "m"}, "message": message}),
        )
    }

    /// Sends `entry`, and returns by how much that has raised the victim's counter and its log.
    async fn send(&self, victim: &Client, entry: SignedEntry, count: Count) -> (u64, u32) {
        let hub = victim.station.running();
        let disk = &victim.station.disk;
        let before = (hub.counters.read()[&count], disk.count("log_entry"));
        let collab = serde_json::from_value(self.forum.clone()).unwrap();
        let epoch = Epoch(i64::from_le_bytes(hub.random()));
        let payload = to_raw_value(&Payload::Entry { entry, tracked: None }).unwrap();
        let data = Data { collab, epoch, seq: 1, floor: 1, age_ms: 0, serial: None, payload };
        self.client
            .station
            .running()
            .peers
            .tell(PeersMsg::Send(victim.station.id, Frame::Data(data)));
        sleep(10 * SECOND).await;
        (hub.counters.read()[&count] - before.0, disk.count("log_entry") - before.1)
    }
}

#[test]
fn forged_replayed_and_unentitled_entries_are_counted_and_change_nothing() {
    simulate(async {
        let (lan, [ann, bo, cy], forum) = trio(json!({})).await;
        send(&cy, &forum, "genuine").await;
        let forger = Forger { client: &cy, forum: &forum };
        let head = forger.find("genuine");
        let own = forger.seat_of("cy");
        let bos = forger.seat_of("bo");
        let mut altered = forger.post(&head, &own);
        altered.body = altered.body.replace("forged", "altered").into();
        let refused = [
            altered,
            forger.post(&head, &bos),
            forger.post(&bos, &own),
            forger.sign(&head, &bos, json!({"kind": "leave"})),
            forger.sign(&head, &own, json!({"kind": "end"})),
        ];
        for entry in refused {
            assert_eq!(
                forger.send(&ann, entry.clone(), Count::RefusedFrames).await,
                (1, 0),
                "{}",
                entry.body
            );
        }
        let stored =
            cy.station.disk.query("SELECT id, signed FROM log_entry WHERE msg_id NOT NULL");
        assert_eq!(
            forger
                .send(&ann, serde_json::from_str(&stored[0].1).unwrap(), Count::DuplicateFrames)
                .await,
            (1, 0)
        );
        let orphan = forger.post(&json!("00".repeat(32)), &own);
        assert_eq!(forger.send(&ann, orphan, Count::OrphanEntries).await, (1, 0));

        cy.ok("ws_leave_collab", json!({"collabId": forum})).await;
        sleep(SECOND).await;
        for parent in [forger.find("leave"), head] {
            assert_eq!(
                forger.send(&ann, forger.post(&parent, &own), Count::RefusedFrames).await,
                (1, 0)
            );
        }
        let outsider = Station::new(&lan, "outsider", json!({}), Rng::new(2));
        let backdated = forger.post(&forger.find("genuine"), &own);
        outsider.start().await;
        let accomplice = outsider.session("mallory");
        accomplice.ok("ws_list_hosts", json!({})).await;
        assert_eq!(
            Forger { client: &accomplice, forum: &forum }
                .send(&ann, backdated, Count::RefusedFrames)
                .await,
            (1, 0)
        );
        assert_eq!([posts(&bo, &forum).await, texts(&ann, &forum).await], [["genuine"]; 2]);
    });
}

#[test]
fn an_entry_of_a_later_release_is_kept_and_passed_on_unchanged() {
    simulate(async {
        let (_lan, [ann, bo, cy], forum) = trio(json!({})).await;
        let forger = Forger { client: &cy, forum: &forum };
        let entry = forger.sign(
            &forger.seat_of("cy"),
            &forger.seat_of("cy"),
            json!({"kind": "poll", "options": [1.50, "x"]}),
        );
        assert_eq!(forger.send(&ann, entry.clone(), Count::RefusedFrames).await, (0, 1));
        send(&ann, &forum, "after it").await;
        sleep(SECOND).await;
        let stored = bo.station.disk.query("SELECT id, signed ->> 'body' FROM log_entry");
        assert!(stored.iter().any(|(_, body)| **body == *entry.body));
        assert_eq!(posts(&bo, &forum).await, ["after it"]);
    });
}
