//! Single stories of shared memory.

use serde_json::{Value, json};
use tokio::time::sleep;

use super::{
    super::{
        client::Client,
        scenarios::{MINUTE, SECOND},
        simulate,
    },
    forums::cut,
    stories::{bring_in, gather, people},
};
use crate::{
    net::Count,
    peer,
    protocol::{
        ids::Nonce,
        log::{Act, Aged, Entry, Gossip, Page, Shared},
        memory::{Kind, Packed, Record, RecordId},
        peer::{Frame, Hint, Names},
        text::Name,
    },
};

async fn share(client: &Client, collab: &Value, mut record: Value) -> Value {
    (record["scope"], record["collabId"]) = ("collab".into(), collab.clone());
    let written = client.ok("waystone_write", json!({"records": [record]})).await;
    assert_eq!(written["rejected"], json!([]));
    written
}

fn fact(body: &str) -> Value {
    json!({"kind": "fact", "body": body})
}

async fn bodies(client: &Client) -> Vec<String> {
    let hits = client.ok("waystone_recall", json!({})).await["hits"].take();
    let mut bodies: Vec<_> = hits
        .as_array()
        .unwrap()
        .iter()
        .map(|hit| hit["body"].as_str().unwrap().to_owned())
        .collect();
    bodies.sort();
    bodies
}

#[test]
fn a_record_outlasts_its_author_and_the_manager_who_passed_it_on() {
    simulate(async {
        let (_lan, [ann, bo, cy, di]) = people(["ann", "bo", "cy", "di"], json!({})).await;
        let collab = gather(json!({}), &ann, &[&bo, &cy]).await;
        share(&cy, &collab, fact("from cy")).await;
        cy.ok("ws_leave_collab", json!({"collabId": collab})).await;
        sleep(SECOND).await;
        ann.ok("ws_leave_collab", json!({"collabId": collab})).await;
        sleep(MINUTE).await;
        bring_in(&bo, &collab, &di).await;
        share(&di, &collab, fact("from di")).await;
        sleep(SECOND).await;
        for member in [&bo, &di] {
            assert_eq!(bodies(member).await, ["from cy", "from di"]);
        }
        for departed in [&ann, &cy] {
            assert_eq!(bodies(departed).await, ["from cy"]);
        }
    });
}

#[test]
fn two_members_who_advance_a_thread_apart_end_with_the_same_state() {
    for mode in ["managed", "forum"] {
        simulate(async {
            let (lan, [ann, bo]) = people(["ann", "bo"], json!({})).await;
            let collab = gather(json!({"mode": mode}), &ann, &[&bo]).await;
            let begun = share(
                &ann,
                &collab,
                json!({"kind": "state", "new_topic": "port", "body": "begun", "next": "go"}),
            )
            .await;
            let thread = begun["topics"].as_object().unwrap().keys().next().unwrap();
            sleep(SECOND).await;
            cut(&lan, &ann, &[&bo]);
            for (client, body) in [(&ann, "ann's"), (&bo, "bo's")] {
                share(
                    client,
                    &collab,
                    json!({"kind": "state", "topic_id": thread, "body": body, "next": "go"}),
                )
                .await;
            }
            sleep(MINUTE).await;
            assert_ne!(bodies(&ann).await, bodies(&bo).await);
            lan.wires().cut.clear();
            sleep(MINUTE).await;
            assert_eq!((bodies(&ann).await.len(), bodies(&ann).await), (1, bodies(&bo).await));
        });
    }
}

#[test]
fn no_station_writes_uninvited_or_under_anothers_id_or_ends_anothers_record() {
    simulate(async {
        let (_lan, [ann, bo, cy]) = people(["ann", "bo", "cy"], json!({})).await;
        let collab = gather(json!({}), &ann, &[&bo, &cy]).await;
        let private = ann.ok("waystone_write", json!({"records": [fact("private")]})).await;
        let shared = share(&ann, &collab, fact("shared")).await;
        cy.ok("ws_leave_collab", json!({"collabId": collab})).await;
        gather(json!({}), &ann, &[&cy]).await;
        let (id, salt) = (serde_json::from_value(collab).unwrap(), Nonce([7; 16]));
        let forge = |from: &Client, named: &Client, body: &str| {
            let retracts = [&private, &shared]
                .map(|written| serde_json::from_value(written["accepted"][0].clone()).unwrap());
            let blank = Record::blank(RecordId::salted(named.station.id, salt), Default::default());
            let record = Record {
                kind: Some(Kind::Fact),
                body: body.into(),
                retracts: retracts.into(),
                ..blank
            };
            let names = Names { station: Name::fitted("pc"), session: Name::fitted("x") };
            let act = Act::Memory(Shared {
                session: from.id.clone(),
                names,
                records: vec![Packed::new(salt, &record)],
            });
            let entry = from
                .station
                .signer
                .sign(id, &Entry { parents: Vec::new(), seat: None, ts: Default::default(), act });
            let page = Page { entries: vec![Aged { entry, age_ms: 0 }], ..Page::default() };
            let frame = Frame::Hint { collab: id, hint: Hint::Log(Gossip::Page(page)) };
            from.station.running().peers.tell(peer::Msg::Send(ann.station.id, frame));
        };
        let refused = || ann.station.running().counters.read()[&Count::RefusedFrames];
        let before = refused();
        forge(&cy, &cy, "from one who has left");
        forge(&bo, &ann, "under ann's id");
        forge(&bo, &bo, "bo's own");
        sleep(SECOND).await;
        assert_eq!(bodies(&ann).await, ["bo's own", "private", "shared"]);
        assert_eq!(refused(), before + 1);
    });
}
