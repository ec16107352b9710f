//! Scenarios of two stations whose releases do not understand each other.
//!
//! Both run this release. A tap on the network makes each look like another.

use serde_json::{Value, json};
use tokio::time::sleep;
use waystation_protocol::OLDEST_PEER;

use super::{
    client::Client,
    governance::managed::{gather, on_own_stations, stages},
    lan::Tap,
    scenarios::{MINUTE, notices, pushes_with, send, texts},
    simulate,
};
use crate::Core;

fn rewrite_frames(rewrite: impl Fn(&mut Value) + 'static) -> Tap {
    Tap::install(move |bytes| {
        let mut frame = serde_json::from_slice(&bytes).unwrap();
        rewrite(&mut frame);
        frame.to_string().into()
    })
}

/// If the frame is `station`'s account of itself, has it name another release.
fn claim_release(frame: &mut Value, station: &str, release: &str) {
    if frame["kind"] == "about" && frame["body"]["name"] == station {
        frame["body"]["version"] = release.into();
    }
}

async fn restart(client: &Client) {
    client.station.ended(Core::stop).await;
    client.station.start().await;
    sleep(MINUTE).await;
}

/// The text of the one notice that asks for an upgrade.
async fn upgrade_notice(client: &Client) -> String {
    let mut notices = client.inbox().await;
    notices.retain(|entry| entry["event"] == "upgrade-needed");
    assert_eq!(notices.len(), 1, "{}: {notices:?}", client.id);
    notices[0]["text"].as_str().unwrap().to_owned()
}

async fn assert_waits_for_an_upgrade(sender: &Client, sent: &Value) {
    let status = sender.ok("ws_delivery_status", json!({"msgId": sent["msgId"]})).await;
    assert_eq!(status["rows"][0]["stage"], "stored");
    assert_eq!(status["rows"][0]["reason"], "upgrade-needed");
}

#[test]
fn mail_to_and_from_a_station_that_is_too_old_waits_for_its_upgrade() {
    simulate(async {
        let (_lan, [ann, bo]) = on_own_stations(["ann", "bo"], json!({})).await;
        let collab = gather(json!({}), &ann, &[&bo]).await;
        let old_release = rewrite_frames(|frame| claim_release(frame, "bo-pc", "0.1.0"));
        restart(&bo).await;

        let sent = send(&ann, &collab, "to the old one").await;
        assert_eq!(sent["delivery"]["targets"][0]["reason"], "upgrade-needed");
        send(&bo, &collab, "from the old one").await;
        sleep(10 * MINUTE).await;
        assert_waits_for_an_upgrade(&ann, &sent).await;
        assert!(texts(&bo, &collab).await.is_empty());
        assert!(texts(&ann, &collab).await.is_empty());
        let notice = upgrade_notice(&ann).await;
        assert!(notice.contains("0.1.0") && notice.contains("upgrade that station"), "{notice}");

        drop(old_release);
        restart(&bo).await;
        assert_eq!(stages(&ann, &sent).await, ["bo pushed"]);
        assert_eq!(texts(&bo, &collab).await, ["to the old one"]);
        assert_eq!(texts(&ann, &collab).await, ["from the old one"]);
        assert_eq!(notices(&ann, "delivery-failed").await, 0);
        assert_eq!(notices(&bo, "delivery-failed").await, 0);
    });
}

#[test]
fn mail_that_an_older_station_cannot_read_waits_for_its_upgrade_and_keeps_its_place() {
    simulate(async {
        let (_lan, [ann, bo]) = on_own_stations(["ann", "bo"], json!({})).await;
        let collab = gather(json!({}), &ann, &[&bo]).await;
        let mismatch = rewrite_frames(|frame| {
            claim_release(frame, "ann-pc", "99.0.0");
            claim_release(frame, "bo-pc", &OLDEST_PEER.to_string());
            if frame["body"]["payload"]["message"]["text"] == "of a new kind" {
                frame["body"]["payload"]["kind"] = "later".into();
            }
        });
        restart(&ann).await;

        assert_eq!(send(&ann, &collab, "before it").await["delivery"]["state"], "delivered");
        assert_eq!(notices(&bo, "upgrade-needed").await, 0, "so far they understand each other");
        let unreadable = send(&ann, &collab, "of a new kind").await;
        let behind_it = send(&ann, &collab, "behind it").await;
        sleep(10 * MINUTE).await;
        assert_waits_for_an_upgrade(&ann, &unreadable).await;
        assert_waits_for_an_upgrade(&ann, &behind_it).await;
        assert_eq!(texts(&bo, &collab).await, ["before it"]);
        let notice = upgrade_notice(&bo).await;
        assert!(notice.contains("99.0.0") && notice.contains("upgrade this station"), "{notice}");
        let notice = upgrade_notice(&ann).await;
        assert!(notice.contains("upgrade that station"), "{notice}");

        drop(mismatch);
        restart(&bo).await;
        assert_eq!(pushes_with(&bo, "of a new kind"), 1);
        assert_eq!(texts(&bo, &collab).await, ["before it", "of a new kind", "behind it"]);
        assert_eq!(notices(&ann, "delivery-failed").await, 0);
    });
}
