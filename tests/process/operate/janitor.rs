//! Retention.

use std::{
    fs::File,
    time::{Duration, SystemTime},
};

use serde_json::{Value, json};

use crate::support::{
    Session, Station, crew, eventually, gather, gather_in, items, pair, text, until,
};

fn keeping_nothing(dry_run: bool) -> Value {
    json!({"retention": {"dispatch_hours": 0, "collabs_days": 0, "cleanup_interval_h": 0.00005, "dry_run": dry_run}})
}

fn archive(station: &Station, collab: &Value) -> Option<Value> {
    let file = File::open(station.root().join(format!("archive/collabs/{}.json.gz", text(collab))))
        .ok()?;
    Some(serde_json::from_reader(flate2::read::GzDecoder::new(file)).unwrap())
}

fn end(session: &Session, collab: &Value) {
    session.ok("ws_end_collab", json!({"collabId": collab}));
}

fn store(station: &Station) -> rusqlite::Connection {
    rusqlite::Connection::open(station.root().join("station.db")).unwrap()
}

/// `rows` is the part of a query that follows `FROM`.
fn count(station: &Station, rows: &str) -> u32 {
    store(station).query_row(&format!("SELECT count(*) FROM {rows}"), [], |row| row.get(0)).unwrap()
}

/// Returns once a sweep has begun and ended.
fn sweep(session: &Session) {
    let witness = gather(session, &[]);
    end(session, &witness);
    until("a sweep", || session.entry(&witness).is_null());
}

#[test]
fn an_ended_collab_is_archived_whole_once_nothing_of_it_is_owed() {
    let (ann, bo, live) = pair(keeping_nothing(false));
    for mode in ["managed", "forum"] {
        let collab = gather_in(mode, &ann, &[&bo]);
        bo.ok("ws_set_mute", json!({"collabId": collab, "muted": true}));
        for n in 0..300 {
            ann.send(&collab, &format!("第{n}条"));
        }
        bo.station.cli(&["core", "stop"]);
        end(&ann, &collab);
        sweep(&ann);
        assert!(archive(&ann.station, &collab).is_none(), "bo has yet to hear of the end");

        until("the end", || bo.entry(&collab)["archived"] == true);
        sweep(&bo);
        assert!(archive(&bo.station, &collab).is_none(), "bo has yet to read it");
        bo.inbox();
        for session in [&ann, &bo] {
            let kept = eventually("the archive", || archive(&session.station, &collab));
            let all = kept[if mode == "forum" { "log" } else { "messages" }].to_string();
            assert!((0..300).all(|n| all.contains(&format!("第{n}条"))) && kept["mode"] == mode);
            until("it is no longer listed", || session.entry(&collab).is_null());
            // The mail is removed after the collab, in several commits.
            until("its mail has left the store", || session.texts().is_empty());
        }
    }
    ann.send(&live, "still here");
    bo.pushed("still here");
    assert_eq!(ann.status()["actorRestarts"], json!({}));
}

#[test]
fn a_dry_run_only_reports_and_an_open_task_always_stays() {
    let station = Station::new("one", keeping_nothing(true));
    let boss = station.master("boss");
    let workers = [station.worker("w")];
    let group = crew(&boss, &workers);
    let ended = gather(&boss, &[]);
    end(&boss, &ended);
    for task in ["open", "done"] {
        boss.ok(
            "ws_send_message",
            json!({"collabId": group, "toSessionIds": ["all"], "taskId": task, "text": "work"}),
        );
    }
    workers[0].ok(
        "ws_send_message",
        json!({"collabId": group, "taskId": "done", "type": "result", "text": "finished"}),
    );
    until("the report", || {
        ["would archive", "would remove finished"]
            .iter()
            .all(|line| station.read(".waystation/logs/core.log").contains(line))
    });
    let tasks = || {
        items(&boss.ok("ws_view_ledger", json!({"collabId": group}))["tasks"])
            .iter()
            .map(|task| task["taskId"].clone())
            .collect::<Vec<_>>()
    };
    assert_eq!((tasks().len(), archive(&station, &ended)), (2, None));

    station.configure("retention", keeping_nothing(false)["retention"].take());
    station.cli(&["status"]);
    until("the sweep", || tasks() == ["open"] && archive(&station, &ended).is_some());
}

#[test]
fn by_default_only_old_logs_go_and_rotation_outlasts_their_going() {
    let station = Station::new("one", json!({"logMaxBytes": 1024, "logMaxFiles": 3}));
    let logs = station.root().join("logs");
    let long_ago = SystemTime::now() - Duration::from_secs(15 * 24 * 60 * 60);
    for name in ["core.log.2", "core.log.mine"] {
        station.write(&format!(".waystation/logs/{name}"), "old");
        File::options().write(true).open(logs.join(name)).unwrap().set_modified(long_ago).unwrap();
    }
    let ann = station.claude("ann");
    let collab = gather(&ann, &[]);
    end(&ann, &collab);
    until("the sweep", || {
        station.read(".waystation/logs/core.log").contains("remove old log files (1)")
    });
    assert!(
        ann.entry(&collab).is_object()
            && logs.join("core.log.mine").exists()
            && !logs.join("core.log.2").exists()
    );
    until("two rotations", || {
        !station.cli(&["status"]).is_empty() && logs.join("core.log.2").exists()
    });
    assert_eq!(ann.status()["actorRestarts"], json!({}));
}

#[test]
fn an_ended_collab_needs_no_actor_to_be_listed_and_can_still_be_read_and_archived() {
    const ENDED: u32 = 16;

    let station = Station::new("one", json!({}));
    let ann = station.plain("ann");
    let bo = station.plain("bo");
    let collab = gather(&ann, &[&bo]);
    let tasks_before = ann.status()["asyncTasks"].as_u64().unwrap();
    ann.send(&collab, "kept");
    end(&ann, &collab);
    for _ in 1..ENDED {
        end(&ann, &gather(&ann, &[]));
    }
    until("their actors have stopped", || count(&station, "ended_collab") == ENDED);

    station.kill_core();
    let status = ann.status();
    // Each actor would be one task, and its timer another.
    assert!(status["asyncTasks"].as_u64().unwrap() < tasks_before + u64::from(ENDED), "{status}");
    let counted =
        ["completed", "terminated"].map(|state| status["collab"][state].as_u64().unwrap());
    assert_eq!(counted[0] + counted[1], u64::from(ENDED));
    assert_eq!(bo.entry(&collab)["archived"], true);
    assert_eq!(bo.ok("ws_view_ledger", json!({"collabId": collab}))["archived"], true);
    let page = bo.ok("ws_check_inbox", json!({"collabId": collab}));
    assert!(items(&page["messages"]).iter().any(|entry| entry["text"] == "kept"), "{page}");

    station.configure("retention", keeping_nothing(false)["retention"].take());
    station.cli(&["status"]);
    until("all have left the store", || count(&station, "collab") == 0);
    assert!(archive(&station, &collab).unwrap()["messages"].to_string().contains("kept"));
    until("it is no longer listed", || bo.entry(&collab).is_null());
}

#[test]
fn an_expired_invitation_and_a_closed_session_leave_no_rows_after_30_days() {
    let config = json!({"sessionSeatGraceMs": 200, "retention": {"cleanup_interval_h": 0.00005}});
    let (ann, bo, live) = pair(config);
    let station = &bo.station;
    station.configure("inviteTtlMs", json!(100));
    for name in ["old", "recent"] {
        station.plain(name).status();
    }
    let create = json!({"name": "later", "topic": "never", "targets": [bo.target()]});
    let expired = ann.ok("ws_create_collab", create)["collabId"].take();
    let invited_to = || -> Vec<Value> {
        bo.notices("invite").iter().map(|notice| notice["collabId"].clone()).collect()
    };
    until("the invitation", || invited_to().contains(&expired));
    until("it has expired", || count(station, "collab") == 1);
    until("both have gone", || count(station, "session WHERE gone AND name != 'bo'") == 2);

    station.cli(&["core", "stop"]);
    let ageing = "UPDATE message SET ts = ts - 31 * 86400000;
                  UPDATE session SET gone_at = gone_at - iif(name = 'old', 31, 29) * 86400000;";
    store(station).execute_batch(ageing).unwrap();
    until("its notice has gone", || !invited_to().contains(&expired));
    until("the session has gone", || count(station, "session WHERE name = 'old'") == 0);
    assert_eq!(invited_to(), [live]);
    assert_eq!(count(station, "session WHERE name = 'recent'"), 1);
}
