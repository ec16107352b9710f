//! Scenarios of managed collabs that need real cores, a store or a long time.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    Lifetime,
    sim::{
        client::Client,
        lan::Lan,
        rng::Rng,
        scenarios::{MINUTE, SECOND, notices, pushes_with, send, texts},
        simulate,
        station::Station,
    },
};

const HOUR: Duration = Duration::from_secs(60 * 60);

/// A session on a station each, whose cores exit when they have nothing to do.
pub async fn on_own_stations<const N: usize>(
    names: [&str; N],
    config: Value,
) -> (Lan, [Client; N]) {
    let rng = Rng::new(1);
    let lan = Lan::new(rng.fork());
    let stations =
        names.map(|name| Station::new(&lan, &format!("{name}-pc"), config.clone(), rng.fork()));
    for station in &stations {
        station.start_for(Lifetime::OnDemand).await;
    }
    let clients = std::array::from_fn(|at| stations[at].session(names[at]));
    sleep(SECOND).await;
    (lan, clients)
}

pub async fn invite_and_accept(inviter: &Client, collab: &Value, guest: &Client) {
    inviter.ok("ws_invite", json!({"collabId": collab, "targets": [guest.target()]})).await;
    sleep(SECOND).await;
    assert_eq!(guest.accept(json!({"collabId": collab})).await.unwrap()["accepted"], true);
    sleep(SECOND).await;
}

/// `settings` are further arguments of `ws_create_collab`.
pub async fn gather(mut settings: Value, host: &Client, guests: &[&Client]) -> Value {
    settings["name"] = "release".into();
    settings["topic"] = "ship it".into();
    let collab = host.ok("ws_create_collab", settings).await["collabId"].take();
    for guest in guests {
        invite_and_accept(host, &collab, guest).await;
    }
    collab
}

pub async fn entry(client: &Client, collab: &Value) -> Value {
    let listed = client.ok("ws_list_collabs", json!({})).await;
    listed["collabs"]
        .as_array()
        .unwrap()
        .iter()
        .find(|row| row["collabId"] == *collab)
        .unwrap()
        .clone()
}

pub async fn stages(sender: &Client, sent: &Value) -> Vec<String> {
    let status = sender.ok("ws_delivery_status", json!({"msgId": sent["msgId"]})).await;
    let row = |row: &Value| {
        format!("{} {}", row["toSessionId"].as_str().unwrap(), row["stage"].as_str().unwrap())
    };
    let mut rows: Vec<_> = status["rows"].as_array().unwrap().iter().map(row).collect();
    rows.sort();
    rows
}

#[test]
fn a_lasting_collab_outlives_a_night_with_every_client_closed() {
    for mode in ["managed", "forum"] {
        simulate(async {
            let (_lan, [ann, bo]) = on_own_stations(["ann", "bo"], json!({})).await;
            let collab = gather(json!({"mode": mode, "lasting": true}), &ann, &[&bo]).await;
            bo.close();
            bo.station.ended(|_| {}).await;
            let sent = send(&ann, &collab, "for the morning").await;
            ann.close();
            sleep(HOUR).await;
            ann.station.crash().await;
            sleep(11 * HOUR).await;

            for client in [&ann, &bo] {
                client.station.start_for(Lifetime::OnDemand).await;
                client.resume();
                sleep(MINUTE).await;
            }
            assert_eq!(texts(&bo, &collab).await, ["for the morning"], "{mode}");
            assert_eq!(send(&bo, &collab, "good morning").await["delivery"]["state"], "delivered");
            assert_eq!(
                (stages(&ann, &sent).await, notices(&ann, "delivery-failed").await),
                (vec!["bo seen".into()], 0)
            );
            assert_ne!(entry(&ann, &collab).await["sessionRole"], "member");
        });
    }
}

#[test]
fn mail_for_a_dormant_seat_waits_in_its_inbox_until_the_seat_lapses() {
    simulate(async {
        let (_lan, [ann, bo]) = on_own_stations(
            ["ann", "bo"],
            json!({"persistentCore": true, "messageTtlMs": "1h", "lastingCollabs": true}),
        )
        .await;
        let collab = gather(json!({}), &ann, &[&bo]).await;
        bo.close();
        sleep(2 * MINUTE).await;
        let sent = send(&ann, &collab, "are you there?").await;
        assert_eq!(sent["delivery"]["targets"][0]["reason"], "seat-away");
        sleep(50 * MINUTE).await;
        assert_eq!(stages(&ann, &sent).await, ["bo at-station"]);
        sleep(10 * MINUTE).await;
        assert_eq!(
            (stages(&ann, &sent).await, &entry(&ann, &collab).await["memberCount"]),
            (vec!["bo failed".into()], &json!(1))
        );
    });
}

#[test]
fn three_stations_that_join_in_any_order_can_all_talk_by_the_names_shown() {
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        simulate(async {
            let (_lan, all) = on_own_stations(["ann", "bo", "cy"], json!({})).await;
            let [first, second, third] = order.map(|at| &all[at]);
            let collab = gather(json!({}), first, &[second, third]).await;
            let forum = gather(json!({"mode": "forum"}), first, &[second]).await;
            invite_and_accept(second, &forum, third).await;
            for (manager, next) in [(first, second), (second, third), (third, first)] {
                assert_eq!(send(manager, &forum, "to all").await["delivery"]["delivered"], 2);
                let ledger = manager.ok("ws_view_ledger", json!({"collabId": collab})).await;
                for member in ledger["ledger"]["members"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .filter(|member| member["role"] == "member")
                {
                    let letter = json!({"collabId": collab, "text": "hi", "to": member["identityName"], "toSessionId": member["name"]});
                    assert_eq!(
                        manager.ok("ws_send_message", letter).await["delivery"]["state"],
                        "delivered"
                    );
                }
                let offer = manager
                    .ok("ws_handover", json!({"collabId": collab, "targetSessionId": next.name}))
                    .await;
                sleep(SECOND).await;
                let answer = json!({"collabId": collab, "offerId": offer["offerId"]});
                assert!(
                    next.consent("ws_handover", answer).await.unwrap()["managerTerm"].is_number()
                );
                sleep(SECOND).await;
            }
        });
    }
}

#[test]
fn a_message_that_has_waited_two_hours_shows_its_age_even_to_the_next_manager() {
    simulate(async {
        let (_lan, [ann, bo, cy]) = on_own_stations(["ann", "bo", "cy"], json!({})).await;
        let collab = gather(json!({}), &ann, &[&bo, &cy]).await;
        ann.station.crash().await;
        let sent = send(&bo, &collab, "late news").await;
        sleep(2 * HOUR).await;
        assert_eq!(
            cy.consent("ws_take_over", json!({"collabId": collab})).await.unwrap()["managerTerm"],
            2
        );
        sleep(MINUTE).await;
        let push = cy.pushes().into_iter().find(|push| push.text.contains("late news")).unwrap();
        assert!(
            push.text.contains("age=\"2h\"") && push.text.contains(sent["msgId"].as_str().unwrap()),
            "{}",
            push.text
        );
        assert_eq!(stages(&bo, &sent).await, ["cy pushed"]);
    });
}

#[test]
fn a_station_that_sleeps_past_every_timeout_evicts_nobody_and_keeps_its_seats() {
    for (mode, sleeper) in [("managed", 0), ("managed", 1), ("forum", 0)] {
        simulate(async {
            let config =
                json!({"messageTtlMs": "3h", "freezeUnresolvedMs": "5m", "inviteTtlMs": "5m"});
            let (_lan, all) = on_own_stations(["ann", "bo", "cy"], config).await;
            let collab = gather(json!({"mode": mode}), &all[0], &[&all[1], &all[2]]).await;
            all[sleeper].station.suspend(30 * MINUTE).await;
            sleep(MINUTE).await;
            for client in &all {
                let row = entry(client, &collab).await;
                assert_eq!(
                    (&row["state"], &row["sessionState"], &row["memberCount"]),
                    (&json!("active"), &json!("member"), &json!(3))
                );
            }
            assert_eq!(
                (notices(&all[sleeper], "frozen").await, notices(&all[0], "manager-changed").await),
                (0, 0)
            );
        });
    }
}

#[test]
fn undelivered_mail_follows_the_role_in_order_and_delivered_mail_does_not() {
    simulate(async {
        let (_lan, [ann, bo, cy]) = on_own_stations(["ann", "bo", "cy"], json!({})).await;
        let collab = gather(json!({}), &ann, &[&bo, &cy]).await;
        send(&cy, &collab, "read by ann").await;
        ann.close();
        sleep(SECOND).await;
        let waiting = [send(&cy, &collab, "one").await, send(&cy, &collab, "two").await];
        ann.station.ended(|_| {}).await;
        send(&cy, &collab, "three").await;
        assert_eq!(texts(&bo, &collab).await, ["one", "two", "three"]);
        sleep(SECOND).await;
        assert_eq!(
            (stages(&cy, &waiting[0]).await, notices(&cy, "delivery-failed").await),
            (vec!["bo seen".into()], 0)
        );
    });
}

#[test]
fn mail_that_has_gone_to_the_next_manager_is_not_pushed_to_the_last() {
    for is_forced in [false, true] {
        simulate(async {
            let (_lan, [ann, bo, cy]) =
                on_own_stations(["ann", "bo", "cy"], json!({"persistentCore": true})).await;
            let collab = gather(json!({"lasting": true}), &ann, &[&bo, &cy]).await;
            if is_forced {
                ann.station.crash().await
            } else {
                ann.close()
            }
            sleep(SECOND).await;
            send(&cy, &collab, "deploy it").await;
            sleep(10 * MINUTE).await;
            if is_forced {
                bo.consent("ws_take_over", json!({"collabId": collab})).await;
                sleep(SECOND).await;
                ann.station.start().await;
            } else {
                ann.resume();
            }
            sleep(MINUTE).await;
            assert_eq!([&ann, &bo].map(|manager| pushes_with(manager, "deploy it")), [0, 1]);
            assert_eq!(notices(&cy, "delivery-failed").await, 0);
        });
    }
}

#[test]
fn a_send_that_a_handover_overtakes_is_not_called_failed() {
    simulate(async {
        let (_lan, [ann, bo]) = on_own_stations(["ann", "bo"], json!({})).await;
        let al = ann.station.session("al");
        sleep(SECOND).await;
        let collab = gather(json!({}), &ann, &[&bo, &al]).await;
        for pause in 0..30 {
            let (manager, heir) = if pause % 2 == 0 { (&ann, &bo) } else { (&bo, &ann) };
            let offer = manager
                .ok("ws_handover", json!({"collabId": collab, "targetSessionId": heir.name}))
                .await;
            sleep(SECOND).await;
            let late_send = async {
                sleep(Duration::from_millis(2 * pause)).await;
                send(&al, &collab, "in between").await
            };
            let (sent, _) = tokio::join!(
                late_send,
                heir.consent(
                    "ws_handover",
                    json!({"collabId": collab, "offerId": offer["offerId"]})
                )
            );
            assert_ne!(sent["delivery"]["state"], "failed");
            sleep(SECOND).await;
        }
        assert_eq!(notices(&al, "delivery-failed").await, 0);
    });
}

#[test]
fn mail_that_no_manager_will_get_is_reported_as_failed() {
    simulate(async {
        let (lan, [ann, bo]) = on_own_stations(["ann", "bo"], json!({})).await;
        let collab = gather(json!({}), &ann, &[&bo]).await;
        lan.state().cut.insert((bo.station.ip(), ann.station.ip()));
        let sent = send(&bo, &collab, "never read").await;
        bo.ok("ws_leave_collab", json!({"collabId": collab})).await;
        ann.ok("ws_leave_collab", json!({"collabId": collab})).await;
        lan.state().cut.clear();
        sleep(MINUTE).await;
        assert_eq!(
            (stages(&bo, &sent).await, pushes_with(&bo, "delivery-failed")),
            (vec!["ann failed".into()], 1)
        );
        assert_eq!(entry(&ann, &collab).await["state"], "completed");
    });
}

#[test]
fn a_resumed_session_finds_its_way_back_to_a_manager_that_it_has_never_met() {
    simulate(async {
        let (_lan, [ann, bo, cy]) =
            on_own_stations(["ann", "bo", "cy"], json!({"persistentCore": true})).await;
        let collab = gather(json!({"lasting": false}), &ann, &[&bo]).await;
        ann.close();
        sleep(2 * MINUTE).await;
        invite_and_accept(&bo, &collab, &cy).await;
        bo.ok("ws_leave_collab", json!({"collabId": collab})).await;
        ann.resume();
        sleep(SECOND).await;
        assert_eq!(ann.ok("ws_join", json!({"collabId": collab})).await["pending"], true);
        sleep(SECOND).await;
        assert_eq!(entry(&cy, &collab).await["pendingJoins"][0]["sessionId"], "ann");
        let approval = json!({"collabId": collab, "sessionId": "ann", "approve": true});
        assert_eq!(cy.consent("ws_approve_join", approval).await.unwrap()["member"], true);
        sleep(SECOND).await;
        assert_eq!(send(&ann, &collab, "back").await["delivery"]["targets"][0]["sessionId"], "cy");
    });
}

#[test]
fn a_late_receipt_of_an_earlier_term_fails_no_mail_that_the_manager_has() {
    simulate(async {
        let (lan, [ann, bo, cy]) = on_own_stations(["ann", "bo", "cy"], json!({})).await;
        let collab = gather(json!({}), &ann, &[&bo, &cy]).await;
        // Muted, neither is shown the mail, so each gives it up with the role.
        for manager in [&ann, &bo] {
            manager.ok("ws_set_mute", json!({"collabId": collab, "muted": true})).await;
        }
        let sent = send(&cy, &collab, "for the manager").await;
        sleep(SECOND).await;
        lan.state().cut.insert((ann.station.ip(), cy.station.ip()));
        for (giver, taker) in [(&ann, &bo), (&bo, &ann)] {
            let offer = json!({"collabId": collab, "targetSessionId": taker.name});
            let offer = giver.ok("ws_handover", offer).await["offerId"].take();
            sleep(SECOND).await;
            taker.consent("ws_handover", json!({"collabId": collab, "offerId": offer})).await;
            sleep(SECOND).await;
        }
        lan.state().cut.clear();
        sleep(MINUTE).await;
        assert_eq!(stages(&cy, &sent).await, ["ann at-station"]);
        assert_eq!(notices(&cy, "delivery-failed").await, 0);
        assert_eq!(texts(&ann, &collab).await, ["for the manager"]);
    });
}
