use serde_json::{Value, json};

use super::{allow, await_status, book, finish, id_of, open_group, refusals, task};
use crate::support::{Session, Station, Viewer, items, text, until};

fn two_stations(grants: &[&str], config: Value) -> (Session, Session, Value) {
    let boss = Station::new("laptop", config.clone()).master("boss");
    let worker = Station::new("server", config).worker("w");
    worker.status();
    allow(&boss, &worker.station, grants);
    let group = open_group(&boss);
    (boss, worker, group)
}

fn claim(boss: &Session, name: &str) -> Value {
    boss.ok("ws_dispatch_claim", json!({"sessionIds": [name]}))["results"][0].take()
}

#[track_caller]
fn is_shut_out(boss: &Session, worker: &Session) {
    let mut counted = refusals(&worker.station);
    let mut is_counted = || std::mem::replace(&mut counted, refusals(&worker.station)) < counted;
    assert_eq!(boss.ok("ws_dispatch_scan", json!({}))["sessions"], json!([]));
    assert!(is_counted());
    assert_eq!(claim(boss, &worker.id)["code"], "session-not-visible");
    assert!(is_counted());
    boss.refused("not-granted", "ws_dispatch_spawn", json!({"name": "x", "station": "server"}));
    assert!(is_counted());
}

#[test]
fn without_a_grant_and_after_deny_a_master_is_refused_and_counted() {
    let (boss, worker, group) = two_stations(&[], json!({}));
    let server = &worker.station;
    let laptop = id_of(&boss);
    assert!(
        !server.run(&["peer", "allow", "laptop", "dispatch"]).status.success(),
        "a stranger's name proves nothing"
    );
    server.cli(&["peer", "trust", &laptop]);
    is_shut_out(&boss, &worker);
    assert!(server.cli(&["peer", "allow", &laptop, "spawn"]).contains("run code here"));
    is_shut_out(&boss, &worker);

    server.cli(&["peer", "deny", &laptop]);
    server.cli(&["peer", "allow", &laptop, "dispatch"]);
    let counted = refusals(server);
    assert!(
        boss.refused("not-granted", "ws_dispatch_spawn", json!({"name": "x", "station": "server"}))
            .contains("`spawn`")
    );
    assert!(refusals(server) > counted);
    assert_eq!(claim(&boss, "w")["status"], "bound");
    book(&boss, &group, "A", json!({}));
    worker.pushed("do A");

    server.cli(&["peer", "deny", &laptop, "dispatch"]);
    worker.pushed("dispatch-released");
    await_status(&boss, &group, "A", "unassigned");
    is_shut_out(&boss, &worker);

    server.cli(&["peer", "allow", &laptop, "dispatch"]);
    assert_eq!(claim(&boss, "w")["status"], "bound");
    until("the task is back", || worker.pushes().concat().matches("do A").count() == 2);
    finish(&worker, &group, "A");
    await_status(&boss, &group, "A", "done");
}

#[test]
fn deny_does_not_pass_a_task_from_one_revoked_worker_to_the_next() {
    let (boss, first, group) = two_stations(&["dispatch"], json!({}));
    let others = ["x", "y", "z", "a"].map(|name| first.station.worker(name));
    for worker in others.iter().chain([&first]) {
        worker.status();
        assert_eq!(claim(&boss, &worker.name)["status"], "bound");
    }
    book(&boss, &group, "A", json!({}));
    until("it has arrived", || others.iter().any(|it| it.pushes().concat().contains("do A")));
    first.station.cli(&["peer", "deny", &id_of(&boss)]);
    until("all have left", || boss.notices("dispatch-member-left").len() == 5);
    let left = boss.notices("dispatch-member-left");
    assert_eq!(left.iter().filter(|notice| notice["taskId"] == "A").count(), 1, "{left:?}");
    assert_eq!(task(&boss, &group, "A")["queued"], true);
}

#[test]
fn a_person_sees_the_plan_on_both_stations() {
    let (boss, worker, group) = two_stations(&["dispatch"], json!({}));
    claim(&boss, "w");
    boss.station.write("spec.txt", "x");
    book(&boss, &group, "A", json!({}));
    book(&boss, &group, "B", json!({"dependsOn": ["A"], "paths": ["api/**"]}));
    book(&boss, &group, "C", json!({"dependsOn": ["B"], "files": ["spec.txt"]}));
    worker.pushed("do A");
    finish(&worker, &group, "A");
    worker.pushed("do B");
    assert!(worker.block().contains("api/**"));
    worker.ok(
        "ws_send_message",
        json!({"collabId": group, "taskId": "B", "type": "error", "text": "no"}),
    );
    boss.pushed("dispatch-dependency-failed");

    let [here, there] = [&boss, &worker].map(|session| Viewer::start(&session.station));
    let path = format!("/collab/{}", text(&group));
    let home = here.page(&path);
    let branch = there.page(&path);
    for shown in ["<title>A · done", "<title>B · failed", "<dt>After</dt>"] {
        assert!(home.contains(shown) && branch.contains(shown), "{shown}\n{home}\n{branch}");
    }
    assert!(home.contains("spec.txt"));
    until("its ask", || here.page("/").contains("has failed, and holds up &quot;C&quot;"));
    let status = boss.station.cli(&["status"]);
    assert!(status.contains("C: blocked, after B") && status.contains(" on server"), "{status}");
    assert!(boss.station.cli(&["export", "crew"]).contains("| B | do C |"));
}

#[test]
fn a_remote_worker_is_a_worker_like_any_other() {
    let (boss, worker, group) = two_stations(&["dispatch"], json!({}));
    boss.station.write(".waystation/dispatch-rules.md", "Wear a hat.");
    assert_eq!(claim(&boss, "w")["status"], "bound");
    worker.pushed("Wear a hat.");
    let sent = book(&boss, &group, "A", json!({"requireAck": true}));
    worker.pushed("do A");
    worker.ok("ws_send_message", json!({"collabId": group, "ackFor": sent["msgId"]}));
    boss.await_stage(&sent, "acked");
    assert!(worker.block().contains("do A"));
    assert_eq!(worker.ok("ws_status", json!({}))["dispatch"]["tasks"][0]["taskId"], "A");
    for session in [&boss, &worker] {
        session.station.kill_core();
    }
    finish(&worker, &group, "A");
    boss.pushed("made A");
    assert_eq!(task(&boss, &group, "A")["evidenceRef"]["commit"], "4be1c07");

    book(&boss, &group, "B", json!({}));
    worker.pushed("do B");
    boss.ok(
        "ws_send_message",
        json!({"collabId": group, "taskId": "B", "type": "cancel", "text": "drop B"}),
    );
    worker.pushed("drop B");
    boss.ok("ws_end_collab", json!({"collabId": group}));
    worker.pushed("is over");
    open_group(&boss);
    assert_eq!(claim(&boss, "w")["status"], "bound");
}

#[test]
fn a_grant_does_not_stand_in_for_a_persons_consent() {
    let (boss, worker, _) = two_stations(&["dispatch"], json!({}));
    let person = worker.station.claude_with("person", &[("CLAUDE_CODE_ENTRYPOINT", "cli")]);
    until("it is listed", || items(&boss.ok("ws_dispatch_scan", json!({}))["sessions"]).len() == 2);
    let claim = claim(&boss, "person");
    assert_eq!(claim["status"], "pending");
    assert!(person.pushed("dispatch-claim").contains("fingerprint"));
    person.station.configure("consent", json!("token"));
    person.station.kill_core();
    person.consent("ws_dispatch_approve", json!({"claimId": claim["claimId"], "approve": true}));
    until("it has joined", || !boss.notices("dispatch-member-joined").is_empty());
}

#[test]
fn a_new_master_gets_a_remote_workers_result() {
    let (boss, worker, group) = two_stations(&["dispatch"], json!({"sessionSeatGraceMs": 300}));
    claim(&boss, "w");
    book(&boss, &group, "A", json!({}));
    worker.pushed("do A");
    let heir = boss.station.master("heir");
    heir.status();
    boss.kill();
    let sent = worker.ok(
        "ws_send_message",
        json!({"collabId": group, "type": "result", "taskId": "A", "text": "made A"}),
    );
    until("the takeover", || {
        heir.call("ws_create_collab", json!({"mode": "dispatch", "name": "crew"}))["ok"] == true
    });
    heir.pushed("made A");
    worker.await_stage(&sent, "pushed");
    assert_eq!(worker.delivery(&sent)["toSessionId"], heir.id);
}

#[test]
fn the_board_starts_nothing_on_a_worker_that_is_muted_or_offline() {
    let (boss, worker, group) = two_stations(&["dispatch"], json!({"sessionSeatTimeoutMs": "1s"}));
    claim(&boss, "w");
    worker.ok("ws_set_mute", json!({"collabId": group, "muted": true}));
    worker.ok("ws_send_message", json!({"collabId": group, "type": "reply", "text": "resting"}));
    boss.pushed("resting");
    assert_eq!(book(&boss, &group, "A", json!({}))["task"]["status"], "unassigned");
    boss.ok("ws_send_message", json!({"collabId": group, "taskId": "B", "text": "x", "dependsOn": ["A"], "toSessionIds": ["w"]}));
    worker.station.cli(&["core", "stop"]);
    assert!(boss.pushed("dispatch-worker-offline").contains(r#"or cancel them: "B""#));
}

#[test]
fn a_remote_workers_failing_tests_wait_for_the_master_on_both_stations() {
    let (boss, worker, group) = two_stations(&["dispatch"], json!({}));
    claim(&boss, "w");
    book(&boss, &group, "A", json!({}));
    worker.pushed("do A");
    let evidence = json!({"tests": {"pass": 0, "fail": 1}});
    worker.ok(
        "ws_send_message",
        json!({"collabId": group, "taskId": "A", "text": "x", "evidence": evidence}),
    );
    boss.pushed("dispatch-task-review");
    assert_eq!([&boss, &worker].map(|it| task(it, &group, "A")["status"].take()), ["review"; 2]);
    boss.ok("ws_send_message", json!({"collabId": group, "taskId": "A", "type": "accept"}));
    await_status(&worker, &group, "A", "done");
}

#[test]
fn a_task_that_waits_for_room_in_the_outbox_starts_by_itself_once_that_has_drained() {
    let (boss, worker, group) = two_stations(&["dispatch"], json!({"queueMaxPerCollab": 1}));
    assert_eq!(claim(&boss, "w")["status"], "bound");
    worker.station.cli(&["core", "stop"]);
    let reply = json!({"collabId": group, "type": "reply", "text": "this fills it"});
    boss.ok("ws_send_message", reply.clone());
    boss.refused("queue-full", "ws_send_message", reply);
    assert_eq!(book(&boss, &group, "A", json!({}))["task"]["status"], "unassigned");

    // The master makes no further call, because any call would count the outbox again.
    worker.status();
    worker.pushed("do A");
}
