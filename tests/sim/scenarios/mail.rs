//! What becomes of mail when links, clocks and clients fail.

use std::time::Duration;

use serde_json::json;
use tokio::time::sleep;
use waystation_protocol::count::Count;

use super::{MINUTE, Pair, SECOND, notices, pushes_with, send, texts};
use crate::sim::{client::Pushing, governance::managed::on_own_stations, simulate};

#[test]
fn dropped_acks_give_one_copy_and_one_wake() {
    simulate(async {
        let pair = Pair::new(json!({})).await;
        let Pair { ann, bo, collab, .. } = &pair;
        pair.cut(&[(bo, ann)]);
        let sent = send(ann, collab, "only once").await;
        sleep(MINUTE).await;
        assert_eq!(pair.stage(&sent).await, ("stored".into(), "station-offline".into()));
        pair.cut(&[]);
        sleep(MINUTE).await;
        assert!(bo.station.running().counters.read()[&Count::DuplicateFrames] > 1);
        assert_eq!((pair.stage(&sent).await.0, pushes_with(bo, "only once")), ("pushed".into(), 1));
        assert_eq!(texts(bo, collab).await, ["only once"]);
    });
}

#[test]
fn expiry_is_certain_only_for_mail_that_never_left() {
    simulate(async {
        let pair = Pair::new(json!({"messageTtlMs": "10m"})).await;
        let Pair { ann, bo, collab, .. } = &pair;
        pair.cut(&[(bo, ann)]);
        let transmitted = send(ann, collab, "arrives unacknowledged").await;
        sleep(MINUTE).await;
        pair.partition();
        let kept = send(ann, collab, "never leaves").await;
        sleep(11 * MINUTE).await;
        assert_eq!(pair.stage(&transmitted).await, ("unconfirmed".into(), "expired".into()));
        assert_eq!(pair.stage(&kept).await, ("failed".into(), "expired".into()));
        assert_eq!(notices(ann, "delivery-failed").await, 2);
        assert_eq!(pair.bo_in_ledger("state").await, "left");

        pair.cut(&[]);
        bo.inbox().await;
        sleep(MINUTE).await;
        assert_eq!(pair.stage(&transmitted).await.0, "seen", "a late receipt corrects it");
    });
}

#[test]
fn a_clock_that_jumps_by_days_has_no_effect_but_an_expiry_that_is_reported() {
    const JUMP: Duration = Duration::from_hours(8 * 24);

    for (at_sender, is_forward) in [(true, true), (true, false), (false, true), (false, false)] {
        simulate(async {
            let pair = Pair::new(json!({})).await;
            let Pair { ann, bo, collab, .. } = &pair;
            pair.partition();
            let queued = send(ann, collab, "before").await;
            let clock = &if at_sender { ann } else { bo }.station.clock;
            clock.set(|wall| if is_forward { wall + JUMP } else { wall - JUMP });
            sleep(MINUTE).await;
            pair.cut(&[]);
            sleep(MINUTE).await;
            send(ann, collab, "after").await;
            send(bo, collab, "answer").await;
            sleep(SECOND).await;

            let case = format!("at the sender: {at_sender}, forward: {is_forward}");
            if at_sender && is_forward {
                assert_eq!(pair.stage(&queued).await.1, "expired");
                assert_eq!(notices(ann, "delivery-failed").await, 1);
                assert_eq!(texts(bo, collab).await, ["after"]);
            } else {
                assert_eq!(texts(bo, collab).await, ["before", "after"], "{case}");
            }
            assert_eq!(
                (pushes_with(bo, "\nafter"), pushes_with(ann, "\nanswer")),
                (1, 1),
                "{case}"
            );
        });
    }
}

#[test]
fn an_offline_member_keeps_its_seat_and_its_mail_shows_its_age() {
    simulate(async {
        let pair = Pair::new(json!({})).await;
        let Pair { ann, bo, collab, .. } = &pair;
        assert_eq!(pair.bo_in_ledger("presence").await, "idle");
        let night = async {
            sleep(10 * MINUTE).await;
            assert_eq!(pair.bo_in_ledger("presence").await, "offline");
            send(ann, collab, "good morning").await
        };
        let ((), sent) = tokio::join!(bo.station.suspend(130 * MINUTE), night);
        assert_eq!(sent["delivery"]["targets"][0]["reason"], "station-offline");
        sleep(MINUTE).await;
        assert_eq!((pushes_with(bo, "good morning"), pushes_with(bo, "age=\"2h\"")), (1, 1));
        assert_eq!(pair.bo_in_ledger("state").await, "member");
    });
}

#[test]
fn a_sleep_does_not_use_up_the_grace() {
    simulate(async {
        let pair = Pair::new(json!({"persistentCore": true})).await;
        pair.bo.close();
        sleep(50 * SECOND).await;
        pair.bo.station.suspend(60 * MINUTE).await;
        sleep(50 * SECOND).await;
        assert_eq!(pair.bo_in_ledger("state").await, "member");
        sleep(30 * SECOND).await;
        assert_eq!(pair.bo_in_ledger("state").await, "left");
    });
}

#[test]
fn mail_for_a_session_that_never_returns_fails_and_stays_readable() {
    simulate(async {
        let pair = Pair::new(json!({"persistentCore": true})).await;
        let Pair { ann, bo, collab, .. } = &pair;
        bo.close();
        sleep(SECOND).await;
        let sent = send(ann, collab, "too late").await;
        assert_eq!(sent["delivery"]["targets"][0]["reason"], "seat-away");
        sleep(2 * MINUTE).await;
        assert_eq!(pair.stage(&sent).await, ("failed".into(), "seat-left".into()));
        assert_eq!(pushes_with(ann, "delivery-failed"), 1);
        bo.resume();
        assert_eq!(texts(bo, collab).await, ["too late"]);
        assert_eq!(pushes_with(bo, "too late"), 0);
    });
}

#[test]
fn mail_whose_push_a_power_cut_has_erased_is_not_called_failed() {
    simulate(async {
        let pair = Pair::new(json!({"persistentCore": true})).await;
        let Pair { ann, bo, collab, .. } = &pair;
        pair.cut(&[(bo, ann)]);
        bo.station.disk.expect_power_cut();
        let power_cut = async {
            while pushes_with(bo, "on the screen") == 0 {
                sleep(Duration::from_millis(1)).await;
            }
            bo.close();
            bo.station.crash().await;
            bo.station.disk.lose_unsynced();
        };
        let power_cut = tokio::time::timeout(MINUTE, power_cut);
        let (sent, was_pushed) = tokio::join!(send(ann, collab, "on the screen"), power_cut);
        was_pushed.unwrap();
        pair.cut(&[]);
        bo.station.start().await;
        sleep(2 * MINUTE).await;
        assert_eq!(pair.stage(&sent).await, ("unconfirmed".into(), "seat-left".into()));
    });
}

#[test]
fn mail_read_by_a_client_that_dies_before_saying_so_is_not_called_failed() {
    simulate(async {
        let pair = Pair::new(json!({"persistentCore": true})).await;
        let Pair { ann, bo, collab, .. } = &pair;
        bo.ok("ws_set_mute", json!({"collabId": collab, "muted": true})).await;
        let sent = send(ann, collab, "on the screen").await;
        let page = bo.ok("ws_check_inbox", json!({"unread": true})).await;
        bo.close();
        assert!(page.to_string().contains("on the screen"));
        sleep(2 * MINUTE).await;
        assert_eq!(pair.stage(&sent).await, ("unconfirmed".into(), "seat-left".into()));
    });
}

#[test]
fn a_full_queue_refuses_the_sender_and_drops_nothing() {
    simulate(async {
        let pair = Pair::new(json!({"queueMaxPerCollab": 3})).await;
        let Pair { ann, bo, collab, .. } = &pair;
        pair.partition();
        for text in ["1", "2", "3"] {
            send(ann, collab, text).await;
        }
        let refused = ann.call("ws_send_message", json!({"collabId": collab, "text": "4"})).await;
        assert_eq!(refused["code"], "queue-full");
        ann.ok("ws_end_collab", json!({"collabId": collab})).await;
        pair.cut(&[]);
        sleep(MINUTE).await;
        assert_eq!(texts(bo, collab).await, ["1", "2", "3"]);
        assert_eq!(notices(bo, "ended").await, 1, "governance always has room");
    });
}

#[test]
fn a_push_that_fails_makes_mail_failed_only_if_nothing_else_has_offered_it() {
    for (first, stage) in [(Pushing::Fails, "failed"), (Pushing::Hangs, "unconfirmed")] {
        simulate(async {
            let pair = Pair::new(json!({"persistentCore": true})).await;
            pair.bo.resume_with(first);
            sleep(SECOND).await;
            let sent = send(&pair.ann, &pair.collab, "hello").await;
            sleep(SECOND).await;
            pair.bo.resume_with(Pushing::Fails);
            sleep(SECOND).await;
            pair.bo.close();
            sleep(5 * MINUTE).await;
            assert_eq!(pair.stage(&sent).await.0, stage);
        });
    }
}

#[test]
fn an_answer_that_a_new_core_pushes_to_a_waiting_send_reaches_the_model_once() {
    simulate(async {
        let (_lan, [ann]) = on_own_stations(["ann"], json!({})).await;
        let bo = ann.station.session("bo");
        sleep(SECOND).await;
        // In some rounds the bridge repeats its call before the push.
        for round in 1..=5 {
            let question = json!({"to": "bo", "text": "Which port?", "waitMs": 20_000});
            let answer = async {
                sleep(SECOND).await;
                let _kept_away = ann.connecting.lock().await;
                ann.station.crash().await;
                ann.station.start().await;
                bo.ok("ws_send_message", json!({"to": "ann", "text": "Port 80."})).await
            };
            let (asked, _) = tokio::join!(ann.ok("ws_send_message", question), answer);
            sleep(MINUTE).await;

            assert_eq!(asked["reply"]["text"], "Port 80.");
            // The client would list an answer a second time if its hook had let the push through.
            assert_eq!(ann.pushes().len(), round);
        }
        assert!(pushes_with(&ann, "Port 80.") > 0, "no answer was pushed");
    });
}
