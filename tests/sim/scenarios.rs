//! Scenarios that need the simulator's clock or its faults.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use waystation_memory::project::project_at;
use waystation_protocol::{count::Count, dispatch::Trust, session::DispatchRole};
use waystation_store::tx::ROWS_PER_COMMIT;

use super::{
    client::{Client, Pushing},
    governance::managed::on_own_stations,
    lan::Lan,
    nemesis::supervised_kinds,
    rng::Rng,
    simulate,
    station::Station,
};
use crate::{Lifetime, messages::SupervisorMsg, runtime::Kind};

pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_secs(60);

/// ann manages a collab on one station, and bo is its member on another.
struct Pair {
    lan: Lan,
    ann: Client,
    bo: Client,
    collab: Value,
}

impl Pair {
    async fn new(mut config: Value) -> Self {
        config["lastingCollabs"] = false.into();
        let rng = Rng::new(1);
        let lan = Lan::new(rng.fork());
        let [here, there] =
            ["here", "there"].map(|name| Station::new(&lan, name, config.clone(), rng.fork()));
        here.start_for(Lifetime::OnDemand).await;
        there.start_for(Lifetime::OnDemand).await;
        let ann = here.session("ann");
        let bo = there.session("bo");
        let collab = gather(&ann, &bo).await;
        Self { lan, ann, bo, collab }
    }

    fn cut(&self, routes: &[(&Client, &Client)]) {
        self.lan.state().cut =
            routes.iter().map(|(from, to)| (from.station.ip(), to.station.ip())).collect();
    }

    fn partition(&self) {
        self.cut(&[(&self.ann, &self.bo), (&self.bo, &self.ann)]);
    }

    async fn stage(&self, sent: &Value) -> (Value, Value) {
        let mut status = self.ann.ok("ws_delivery_status", json!({"msgId": sent["msgId"]})).await;
        (status["rows"][0]["stage"].take(), status["rows"][0]["reason"].take())
    }

    async fn bo_in_ledger(&self, field: &str) -> Value {
        let view = self.ann.ok("ws_view_ledger", json!({"collabId": self.collab})).await;
        view["ledger"]["members"][1][field].clone()
    }
}

async fn gather(manager: &Client, member: &Client) -> Value {
    member.ok("ws_list_collabs", json!({})).await;
    let create = json!({"name": "release", "topic": "ship it", "targets": [member.target()]});
    let collab = manager.ok("ws_create_collab", create).await["collabId"].take();
    sleep(SECOND).await;
    assert_eq!(member.accept(json!({"collabId": collab})).await.unwrap()["joined"], true);
    sleep(SECOND).await;
    collab
}

pub async fn send(from: &Client, collab: &Value, text: &str) -> Value {
    from.ok("ws_send_message", json!({"collabId": collab, "text": text})).await
}

pub async fn texts(client: &Client, collab: &Value) -> Vec<Value> {
    let mut letters = client.inbox().await;
    letters.retain(|entry| entry["type"] != "notice" && entry["collabId"] == *collab);
    letters.iter().map(|letter| letter["text"].clone()).collect()
}

pub async fn notices(client: &Client, event: &str) -> usize {
    client.inbox().await.iter().filter(|entry| entry["event"] == event).count()
}

pub fn pushes_with(client: &Client, text: &str) -> usize {
    client.pushes().iter().filter(|push| push.text.contains(text)).count()
}

#[test]
fn each_kind_of_actor_is_restarted_after_a_panic_and_nothing_is_lost() {
    for kind in supervised_kinds() {
        simulate(panic_amid_mail(kind, |pair| &pair.ann));
        simulate(panic_amid_mail(kind, |pair| &pair.bo));
    }
}

/// An actor of `kind` panics on the station of `victim`, while ann writes to bo in two collabs.
async fn panic_amid_mail(kind: Kind, victim: fn(&Pair) -> &Client) {
    let pair = Pair::new(json!({})).await;
    let Pair { ann, bo, collab, .. } = &pair;
    let collabs = [collab.clone(), gather(ann, bo).await];
    let station = &victim(&pair).station;
    let runtime = station.running().runtime.clone();
    let sent: Vec<_> = (0..6).map(|n| format!("letter {n}")).collect();
    for (n, text) in sent.iter().enumerate() {
        if n == 2 {
            runtime.faults.arm_panic(kind);
        }
        for collab in &collabs {
            send(ann, collab, text).await;
        }
    }
    // These calls reach most of the kinds that have no part in a send, and start a worker's actor.
    let late = station.session_as("late", DispatchRole::Master);
    late.ok("ws_list_hosts", json!({})).await;
    late.ok("ws_create_collab", json!({"mode": "dispatch", "name": "crew"})).await;
    late.call("ws_dispatch_spawn", json!({"name": "w"})).await;
    runtime.faults.trigger_panic();
    sleep(MINUTE).await;

    let restarts = runtime.health.load().restarts.clone();
    assert_eq!(restarts, [(kind, 1)].into(), "only the actor that panicked has failed");
    for collab in &collabs {
        assert_eq!(texts(bo, collab).await, sent, "{kind}");
        assert_eq!(send(bo, collab, "still here").await["delivery"]["state"], "delivered");
    }
}

#[test]
fn a_panic_of_the_root_ends_the_core_and_the_next_has_everything() {
    simulate(async {
        let Pair { ann, bo, collab, .. } = Pair::new(json!({})).await;
        bo.station.running().runtime.faults.arm_panic(Kind::Supervisor);
        let restart = async {
            bo.station.ended(|core| core.hub.supervisor.tell(SupervisorMsg::Reconsider)).await;
            bo.station.start().await;
        };
        tokio::join!(restart, send(&ann, &collab, "one"));
        sleep(MINUTE).await;
        assert_eq!(texts(&bo, &collab).await, ["one"]);
    });
}

#[test]
fn a_collab_that_keeps_failing_is_parked_and_the_others_go_on() {
    simulate(async {
        let Pair { ann, bo, collab, .. } = Pair::new(json!({})).await;
        let healthy = gather(&ann, &bo).await;
        let id = collab.as_str().unwrap();
        ann.station.crash().await;
        ann.station.disk.execute(&format!("UPDATE collab SET state = '{{' WHERE id = '{id}'"));
        ann.station.start().await;
        sleep(10 * SECOND).await;
        assert_eq!(ann.ok("ws_status", json!({})).await["parked"], json!([format!("collab {id}")]));
        let refused = ann.call("ws_send_message", json!({"collabId": collab, "text": "x"})).await;
        assert_eq!(refused["code"], "internal-error");
        assert_eq!(send(&ann, &healthy, "fine").await["delivery"]["state"], "delivered");
        assert_eq!(send(&bo, &collab, "waits").await["delivery"]["state"], "queued");
    });
}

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

#[test]
fn a_core_exits_after_its_last_seats_grace() {
    simulate(async {
        let pair = Pair::new(json!({})).await;
        let closed = Instant::now();
        pair.bo.close();
        pair.bo.station.ended(|_| {}).await;
        assert!(
            (MINUTE..MINUTE + 2 * SECOND).contains(&closed.elapsed()),
            "{:?}",
            closed.elapsed()
        );
        assert_eq!(pair.bo_in_ledger("state").await, "left");
    });
}

#[test]
fn a_core_stays_until_it_has_failed_all_mail_of_its_last_session() {
    simulate(async {
        let Pair { lan: _lan, bo, collab, .. } = &Pair::new(json!({})).await;
        bo.station.disk.execute(&format!(
            "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 5000)
             INSERT INTO inbox (session, collab, message, urgency) SELECT 'bo', '{}', 0, 3 FROM numbers",
            collab.as_str().unwrap()
        ));
        bo.close();
        bo.station.ended(|_| {}).await;
        assert_eq!(bo.station.disk.count("sweep"), 0);
    });
}

#[test]
fn a_long_result_delays_the_next_call_of_its_own_client_alone() {
    simulate(async {
        let Pair { lan: _lan, ann, bo, collab } = &Pair::new(json!({})).await;
        for _ in 0..12 {
            send(bo, collab, &"x".repeat(3_000)).await;
        }
        let cy = ann.station.session("cy");
        cy.ok("ws_status", json!({})).await;
        let next_call = async |client: &Client| {
            let began = Instant::now();
            client.ok("ws_status", json!({})).await;
            began.elapsed()
        };

        ann.ok("ws_check_inbox", json!({"limit": 1})).await;
        let usual = next_call(ann).await;
        ann.ok("ws_check_inbox", json!({})).await;
        let (own, other) = tokio::join!(next_call(ann), next_call(&cy));
        assert!(own > usual && other <= usual, "{usual:?}, {own:?}, {other:?}");
    });
}

#[test]
fn undelivered_mail_keeps_a_core_until_it_is_delivered() {
    simulate(async {
        let pair = Pair::new(json!({})).await;
        pair.partition();
        send(&pair.bo, &pair.collab, "last words").await;
        pair.bo.close();
        sleep(30 * MINUTE).await;
        let health = pair.bo.station.running().supervisor.ask(SupervisorMsg::Health).await.unwrap();
        assert!(health.staying.contains("undelivered mail"), "{health:?}");
        pair.cut(&[]);
        tokio::time::timeout(MINUTE, pair.bo.station.ended(|_| {})).await.unwrap();
        assert_eq!(texts(&pair.ann, &pair.collab).await, ["last words"]);
    });
}

#[test]
fn a_core_stays_while_its_store_cannot_say_whether_mail_waits() {
    simulate(async {
        let pair = Pair::new(json!({})).await;
        let station = &pair.bo.station;
        station.disk.execute("ALTER TABLE delivery RENAME COLUMN why TO unreadable");
        pair.bo.close();
        sleep(10 * MINUTE).await;
        let health = station.running().supervisor.ask(SupervisorMsg::Health).await.unwrap();
        assert!(
            health.staying.contains("cannot say") && health.store_problem.is_some(),
            "{health:?}"
        );
        station.disk.execute("ALTER TABLE delivery RENAME COLUMN unreadable TO why");
        tokio::time::timeout(10 * MINUTE, station.ended(|_| {})).await.unwrap();
    });
}

#[test]
fn a_query_that_panics_fails_alone() {
    fn panicking<T>(_: &T) -> rusqlite::Result<()> {
        std::panic::resume_unwind(Box::new("injected panic"))
    }

    simulate(async {
        let Pair { ann, bo, collab, .. } = Pair::new(json!({})).await;
        let hub = ann.station.running();
        let (read, _) =
            tokio::join!(hub.read(|tx| panicking(tx)), send(&ann, &collab, "beside it"));
        assert!(read.unwrap_err().to_string().contains("panicked"));
        let project = project_at("/simulated".as_ref());
        let recalled = hub.with_memory(&project, panicking).await;
        assert!(recalled.unwrap_err().message.contains("panicked"));
        sleep(SECOND).await;
        assert_eq!(texts(&bo, &collab).await, ["beside it"]);
        assert!(hub.runtime.health.load().restarts.is_empty());
    });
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
