//! What release 0.1 stored.

use serde_json::json;

use crate::support::{Session, Station, items, until};

/// Of the throw-away station that wrote the stores.
const KEY: &str = "de75bc72db9f078004debb15e8dc441ddd1648e749ddc4f209afe9209ccfdc6a";

#[test]
fn a_collab_of_format_1_keeps_its_seats_mail_and_invitations_and_can_change_hands() {
    let station = Station::new("old", json!({}));
    station.write(".waystation/station.key", KEY);
    let store = rusqlite::Connection::open(station.root().join("station.db")).unwrap();
    store.execute_batch(include_str!("store-1.sql")).unwrap();
    drop(store);

    let [ann, bo, cy, di] = ["ann", "bo", "cy", "di"]
        .map(|name| Session::plain(&station, name, &format!("cli-{name}")));
    let collab = ann.status()["session"]["seats"][0]["collabId"].take();
    let ledger = cy.ok("ws_view_ledger", json!({"collabId": collab}))["ledger"].take();
    assert_eq!(
        (&ledger["board"][0]["text"], items(&ledger["events"]).len()),
        (&json!("half done"), 4)
    );
    assert_eq!((ann.texts(), bo.texts()), (vec!["half done".into()], vec!["迁移完成".into()]));

    di.join(&collab);
    ann.ok("ws_leave_collab", json!({"collabId": collab}));
    until("bo manages", || bo.entry(&collab)["sessionRole"] == "manager");
    assert_eq!(di.send(&collab, "hello")["delivery"]["targets"][0]["sessionId"], "cli-bo");

    // Through the migration, a handover and reads, the kept counts are those of the inbox.
    let store = rusqlite::Connection::open(station.root().join("station.db")).unwrap();
    let sql = "SELECT (SELECT group_concat(session || collab || entries || '/' || unread) FROM inbox_count), group_concat(counted) FROM (
        SELECT session || collab || count(*) || '/' || sum(stage < 5) AS counted FROM inbox GROUP BY session, collab ORDER BY session, collab)";
    let (kept, counted): (String, String) = store.query_row(sql, [], |row| row.try_into()).unwrap();
    assert_eq!(kept, counted);
}
