//! When a core exits, and what keeps it.

use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{MINUTE, Pair, SECOND, send, texts};
use crate::{messages::SupervisorMsg, sim::simulate};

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
