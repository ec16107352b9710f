//! What a long history or a large call costs, and work that is spread over several commits.

use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, sleep};
use waystation_store::tx::ROWS_PER_COMMIT;

use super::{MINUTE, Pair, SECOND, pushes_with, send, texts};
use crate::sim::{
    client::{Client, Pushing},
    simulate,
};

#[test]
fn a_long_result_delays_the_next_call_of_its_own_client_alone() {
    simulate(async {
        let Pair { lan: _lan, ann, bo, collab } = &Pair::new(json!({})).await;
        for _ in 0..12 {
            send(bo, collab, &"x".repeat(3_000)).await;
        }
        let cy = ann.station.session("cy");
        cy.ok("ws_status", json!({})).await;

        ann.ok("ws_check_inbox", json!({"limit": 1})).await;
        let usual = time_of_a_call(ann).await;
        ann.ok("ws_check_inbox", json!({})).await;
        let (own, other) = tokio::join!(time_of_a_call(ann), time_of_a_call(&cy));
        assert!(own > usual && other <= usual, "{usual:?}, {own:?}, {other:?}");
    });
}

#[test]
fn a_long_text_delays_the_next_call_of_its_own_client_alone() {
    simulate(async {
        let Pair { lan: _lan, ann, collab, .. } = &Pair::new(json!({})).await;
        let cy = ann.station.session("cy");
        cy.ok("ws_status", json!({})).await;

        // The times are simulated. The send keeps its turn for up to 10 ms, and the disk takes a few
        // more. The last text is refused for its size.
        let cases = [
            ("x".repeat(2_000), 0..20),
            ("🦀".repeat(16_000), 31..50),
            ("x".repeat(500_000), 32..50),
        ];
        for (text, expected_ms) in cases {
            let send = ann.call("ws_send_message", json!({"collabId": collab, "text": text}));
            let (_, own, other) =
                tokio::join!(biased; send, time_of_a_call(ann), time_of_a_call(&cy));
            assert!(expected_ms.contains(&own.as_millis()), "{own:?} for {} bytes", text.len());
            assert!(other.as_millis() < 20, "{other:?}");
            sleep(SECOND).await;
        }
    });
}

async fn time_of_a_call(client: &Client) -> Duration {
    let began = Instant::now();
    client.ok("ws_status", json!({})).await;
    began.elapsed()
}

#[test]
fn a_send_costs_the_store_no_more_after_a_long_history() {
    simulate(async {
        let Pair { ann, bo, collab, .. } = &Pair::new(json!({"maxReplyChain": 0})).await;
        let exchange = async |rounds| {
            for _ in 0..rounds {
                let asked = send(ann, collab, "question").await["msgId"].take();
                let answer = json!({"collabId": collab, "text": "answer", "replyTo": asked});
                bo.ok("ws_send_message", answer).await;
                ann.ok("ws_delivery_status", json!({"msgId": asked})).await;
                sleep(SECOND).await;
            }
            ann.station.disk.take_steps() + bo.station.disk.take_steps()
        };
        exchange(1).await;
        let early = exchange(10).await;
        exchange(200).await;
        let late = exchange(10).await;
        assert!(0 < late && late < early * 5 / 4, "{early} steps at first, then {late}");
    });
}

#[test]
fn a_mute_of_a_long_inbox_outlasts_a_crash_and_lets_no_letter_be_pushed() {
    simulate(async {
        let Pair { lan: _lan, ann, bo, collab } = &Pair::new(json!({"maxReplyChain": 0})).await;
        let letters = 3 * ROWS_PER_COMMIT + 1;
        bo.resume_with(Pushing::Fails);
        for _ in 0..letters {
            send(ann, collab, "Letter text").await;
        }

        bo.ok("ws_set_mute", json!({"collabId": collab, "muted": true})).await;
        bo.station.crash().await;
        bo.resume();
        bo.station.start().await;
        bo.ok("ws_set_mute", json!({"collabId": collab, "muted": false})).await;
        sleep(SECOND).await;

        assert_eq!(pushes_with(bo, &format!("missed while muted: {letters}.")), 1);
        assert_eq!(pushes_with(bo, "Letter text"), 0);
        assert_eq!(texts(bo, collab).await.len(), letters as usize);
    });
}

#[test]
fn the_sender_learns_of_every_letter_in_a_long_inbox_whose_owner_leaves() {
    simulate(async {
        let Pair { lan: _lan, ann, bo, collab } = &Pair::new(json!({"maxReplyChain": 0})).await;
        bo.resume_with(Pushing::Fails);
        let mut sent = Vec::new();
        for _ in 0..=3 * ROWS_PER_COMMIT {
            sent.push(send(ann, collab, "Letter text").await);
        }

        bo.ok("ws_leave_collab", json!({"collabId": collab})).await;
        sleep(MINUTE).await;
        for letter in sent {
            let status = ann.ok("ws_delivery_status", json!({"msgId": letter["msgId"]})).await;
            assert_eq!(status["rows"][0]["reason"], "seat-left", "{status}");
        }
    });
}
