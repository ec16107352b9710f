//! Scenarios of shared memory.

use serde_json::{Value, json};
use tokio::time::sleep;
use waystation_memory::project::project_at;
use waystation_protocol::{
    admin::{EraseTarget, MemoryCommand},
    contact::Names,
    count::Count,
    ids::Nonce,
    log::{Act, AgedEntry, Entry, Gossip, LogPage, SharedRecords},
    memory::{Kind, Record, RecordId},
    peer::{Frame, Hint},
    sharing::{Erasure, Outgoing},
    text::Name,
};
use waystation_sqlite::Durability;
use waystation_store::erasures;

use super::{
    forums::cut,
    managed::{gather, invite_and_accept, on_own_stations},
};
use crate::{
    memory,
    messages::PeersMsg,
    sim::{
        client::Client,
        scenarios::{MINUTE, SECOND},
        simulate,
    },
};

async fn share(client: &Client, collab: &Value, mut record: Value) -> Value {
    record["scope"] = "collab".into();
    record["collabId"] = collab.clone();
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
        let (_lan, [ann, bo, cy, di]) = on_own_stations(["ann", "bo", "cy", "di"], json!({})).await;
        let collab = gather(json!({}), &ann, &[&bo, &cy]).await;
        share(&cy, &collab, fact("from cy")).await;
        cy.ok("ws_leave_collab", json!({"collabId": collab})).await;
        sleep(SECOND).await;
        ann.ok("ws_leave_collab", json!({"collabId": collab})).await;
        sleep(MINUTE).await;
        invite_and_accept(&bo, &collab, &di).await;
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
fn two_members_who_advance_a_thread_apart_both_have_both_states_until_one_settles_it() {
    for mode in ["managed", "forum"] {
        simulate(async {
            let (lan, [ann, bo]) = on_own_stations(["ann", "bo"], json!({})).await;
            let collab = gather(json!({"mode": mode}), &ann, &[&bo]).await;
            let begun = share(
                &ann,
                &collab,
                json!({"kind": "state", "new_topic": "port", "body": "begun", "next": "go"}),
            )
            .await;
            let thread = begun["topics"].as_object().unwrap().keys().next().unwrap();
            sleep(SECOND).await;
            assert_eq!(bodies(&bo).await, ["begun"]);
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
            lan.state().cut.clear();
            sleep(MINUTE).await;
            assert_eq!([bodies(&ann).await, bodies(&bo).await], [["ann's", "bo's"]; 2]);
            let settled =
                json!({"kind": "state", "topic_id": thread, "body": "both", "next": "go"});
            share(&bo, &collab, settled).await;
            sleep(SECOND).await;
            assert_eq!([bodies(&ann).await, bodies(&bo).await], [["both"]; 2]);
        });
    }
}

async fn forget(client: &Client, written: &Value) {
    let ids = serde_json::from_value(written["accepted"].clone()).unwrap();
    let project = project_at("/simulated".as_ref());
    memory::commands::run(
        &client.station.running(),
        project,
        MemoryCommand::Forget(EraseTarget::Ids(ids)),
    )
    .await
    .unwrap();
}

/// Whether a log or the outbox of its station has `text`.
fn stores(client: &Client, text: &str) -> bool {
    let rows = client
        .station
        .disk
        .query("SELECT '', signed FROM log_entry UNION ALL SELECT '', payload FROM outbox");
    rows.iter().any(|(_, row)| row.contains(text))
}

#[test]
fn an_erased_record_goes_from_members_who_are_away_have_left_or_come_later() {
    for mode in ["managed", "forum"] {
        simulate(async {
            let (lan, [ann, bo, cy, di, ed]) =
                on_own_stations(["ann", "bo", "cy", "di", "ed"], json!({})).await;
            let collab = gather(json!({"mode": mode}), &ann, &[&bo, &cy, &di]).await;
            let state =
                |body| json!({"kind": "state", "topic": "port", "body": body, "next": "go"});
            share(&bo, &collab, state("outdated")).await;
            let erased = share(&bo, &collab, state("tangerine")).await;
            share(&bo, &collab, fact("kept")).await;
            sleep(SECOND).await;
            di.ok("ws_leave_collab", json!({"collabId": collab})).await;
            sleep(SECOND).await;
            assert!(stores(&di, "tangerine"));
            cut(&lan, &cy, &[&ann, &bo, &di]);
            forget(&bo, &erased).await;
            sleep(MINUTE).await;
            assert_eq!(bodies(&cy).await, ["kept", "tangerine"]);
            lan.state().cut.clear();
            invite_and_accept(&ann, &collab, &ed).await;
            sleep(MINUTE).await;
            for client in [&ann, &bo, &cy, &di, &ed] {
                assert_eq!(bodies(client).await, ["kept"], "{mode}: {}", client.id);
                assert!(!stores(client, "tangerine"), "{mode}: {}", client.id);
            }
        });
    }
}

#[test]
fn a_record_that_is_erased_before_it_was_sent_never_leaves_and_others_erase_only_their_copy() {
    simulate(async {
        let (lan, [ann, bo]) = on_own_stations(["ann", "bo"], json!({})).await;
        let collab = gather(json!({"mode": "forum"}), &ann, &[&bo]).await;
        let kept = share(&ann, &collab, fact("ann's")).await;
        sleep(SECOND).await;
        cut(&lan, &ann, &[&bo]);
        forget(&ann, &share(&ann, &collab, fact("tangerine")).await).await;
        assert!(!stores(&ann, "tangerine"));
        forget(&bo, &kept).await;
        // A notice counts only for the records of the station that signed it.
        let erasure =
            Erasure { records: serde_json::from_value(kept["accepted"].clone()).unwrap() };
        let notice = erasure.signed_by(&bo.station.signer);
        let hub = bo.station.running();
        hub.update(Durability::Synced, move |tx| erasures::accept(tx, &notice, &erasure))
            .await
            .unwrap();
        lan.state().cut.clear();
        sleep(MINUTE).await;
        assert_eq!(ann.station.disk.count("erasure"), 2);
        assert_eq!([bodies(&ann).await, bodies(&bo).await], [vec!["ann's"], vec![]]);
        assert!(stores(&ann, "ann's") && !stores(&bo, "ann's") && !stores(&bo, "tangerine"));
    });
}

#[test]
fn no_station_writes_uninvited_or_under_anothers_id_or_ends_anothers_record() {
    simulate(async {
        let (_lan, [ann, bo, cy]) = on_own_stations(["ann", "bo", "cy"], json!({})).await;
        let collab = gather(json!({}), &ann, &[&bo, &cy]).await;
        let private = ann.ok("waystone_write", json!({"records": [fact("private")]})).await;
        let shared = share(&ann, &collab, fact("shared")).await;
        cy.ok("ws_leave_collab", json!({"collabId": collab})).await;
        gather(json!({}), &ann, &[&cy]).await;
        let id = serde_json::from_value(collab).unwrap();
        let salt = Nonce([7; 16]);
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
            let Outgoing { packed, text, .. } = Outgoing::new(salt, salt, &record);
            let act = Act::Records(SharedRecords {
                session: from.id.clone(),
                names,
                records: vec![packed],
            });
            let entry = from
                .station
                .signer
                .sign(id, &Entry { parents: Vec::new(), seat: None, ts: Default::default(), act })
                .beside([(record.id, text)].into());
            let page =
                LogPage { entries: vec![AgedEntry { entry, age_ms: 0 }], ..LogPage::default() };
            let frame = Frame::Hint { collab: id, hint: Hint::Log(Gossip::Page(page)) };
            from.station.running().peers.tell(PeersMsg::Send(ann.station.id, frame));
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
