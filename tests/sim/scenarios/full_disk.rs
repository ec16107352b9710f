//! A station whose disk is full.

use serde_json::json;
use tokio::time::sleep;
use waystation_protocol::dispatch::Trust;

use super::{MINUTE, Pair, SECOND, gather, send, texts};
use crate::sim::{governance::managed::on_own_stations, rng::Rng, simulate, station::Station};

#[test]
fn a_full_disk_fails_the_send_and_changes_nothing() {
    simulate(async {
        let Pair { ann, bo, collab, .. } = Pair::new(json!({})).await;
        ann.station.disk.set_full(true);
        let topic = json!({"collabId": collab, "text": "lost", "type": "topic"});
        assert_eq!(ann.call("ws_send_message", topic).await["code"], "store-failed");
        assert_eq!(
            ann.ok("ws_view_ledger", json!({"collabId": collab})).await["ledger"]["topic"],
            "ship it"
        );
        assert_eq!(send(&bo, &collab, "waits").await["delivery"]["state"], "queued");
        sleep(10 * MINUTE).await;
        ann.station.disk.set_full(false);
        send(&ann, &collab, "kept").await;
        sleep(MINUTE).await;
        assert_eq!(texts(&bo, &collab).await, ["kept"]);
        assert_eq!(texts(&ann, &collab).await, ["waits"]);
    });
}

#[test]
fn a_station_that_was_met_on_a_full_disk_is_stored_later_and_earns_trust() {
    simulate(async {
        let (lan, [ann]) = on_own_stations(["ann"], json!({})).await;
        let late = Station::new(&lan, "late", json!({}), Rng::new(2));
        ann.station.disk.set_full(true);
        late.start().await;
        let cy = late.session("cy");
        ann.ok("ws_list_hosts", json!({})).await;
        cy.ok("ws_list_hosts", json!({})).await;
        sleep(10 * SECOND).await;
        ann.station.disk.set_full(false);
        sleep(2 * SECOND).await;
        gather(&ann, &cy).await;

        ann.station.crash().await;
        ann.station.start().await;
        assert_eq!(ann.station.running().directory.trust(late.id), Trust::Trusted);
    });
}
