//! Writing and recalling.

use serde_json::json;

use super::{all, alone, dead_end, fact, hit, quoting, rejection, state, thread_of, with, write};
use crate::support::{Station, items, text};

#[test]
fn a_bad_record_is_rejected_alone_with_its_code() {
    let ann = alone(json!({}));
    let cases = [
        (state("port", "begun", "go on"), None),
        (json!("text"), Some("E_SCHEMA")),
        (json!({"kind": "note", "body": "x"}), Some("E_SCHEMA")),
        (with(fact("x"), json!({"bdy": "x"})), Some("E_SCHEMA")),
        (with(quoting("guide", "x", "y"), json!({"criteria": ""})), Some("E_SCHEMA")),
        (json!({"retracts": "as_123456"}), Some("E_SCHEMA")),
        (fact(" "), Some("E_BODY")),
        (fact("two\nlines"), Some("E_BODY")),
        (fact(&"长".repeat(501)), Some("E_BODY")),
        (fact(&"长".repeat(500)), None),
        (with(fact("x"), json!({"scope": "global"})), Some("E_SCOPE")),
        (with(fact("x"), json!({"scope": "collab"})), Some("E_SCOPE")),
        (
            with(fact("x"), json!({"scope": "collab", "collabId": uuid::Uuid::nil()})),
            Some("E_SCOPE"),
        ),
        (json!({"kind": "state", "body": "x", "next": "y"}), Some("E_TOPIC")),
        (
            json!({"kind": "state", "topic_id": "tp_abcdef", "body": "x", "next": "y"}),
            Some("E_TOPIC_UNKNOWN"),
        ),
        (state("port", "again", "go on"), Some("E_TOPIC_EXISTS")),
        (json!({"kind": "state", "new_topic": "other", "body": "x"}), Some("E_NEXT")),
        (
            with(fact("x"), json!({"anchor": {"type": "file", "path": "none.rs", "line": 1}})),
            Some("E_ANCHOR_BAD"),
        ),
        (
            with(dead_end("x"), json!({"anchor": {"type": "url", "url": "example.com"}})),
            Some("E_ANCHOR_BAD"),
        ),
        (json!({"kind": "deadend", "body": "x"}), Some("E_QUOTE")),
        (fact("All 57 tests pass"), Some("E_FACT_GATE")),
        (
            with(
                fact("blanks are absent"),
                json!({"topic_id": "", "supersedes": "", "scope": "", "retracts": null}),
            ),
            None,
        ),
    ];
    let written = ann.ok(
        "waystone_write",
        json!({"records": cases.iter().map(|case| &case.0).collect::<Vec<_>>()}),
    );
    let rejected: Vec<_> = items(&written["rejected"])
        .iter()
        .map(|row| (row["index"].as_u64().unwrap() as usize, text(&row["code"])))
        .collect();
    let expected: Vec<_> =
        cases.iter().enumerate().filter_map(|(index, (_, code))| Some((index, (*code)?))).collect();
    assert_eq!(rejected, expected);
    assert_eq!((items(&written["accepted"]).len(), all(&ann).len()), (3, 3));
    for records in [json!([]), json!(vec![fact("x"); 101])] {
        ann.refused("invalid-argument", "waystone_write", json!({"records": records}));
    }
}

#[test]
fn records_are_taken_as_a_model_writes_them() {
    let ann = alone(json!({}));
    ann.station.write("src/hook.ts", "one\ntwo\n");
    let step = |body| json!({"kind": "state", "topic": "webhooks", "body": body, "next": "sign"});
    let ids = ann.remember(json!([
        step("begun"),
        with(step("signed"), json!({"anchor": {"type": "file", "path": "src/hook.ts"}})),
        {"kind": "conclusion", "body": "One queue for each tenant", "anchor": {"path": "src"}},
        with(dead_end("polling"), json!({"anchor": {"url": "https://example.com"}})),
    ]));
    assert_eq!(ann.recall(json!({"topic": "webhooks"})), ["signed"]);
    assert!(ann.block().contains("signed Next: sign (src/hook.ts)"));
    std::fs::remove_file(ann.station.home().join("src/hook.ts")).unwrap();
    assert_eq!(
        [&hit(&ann, &ids[1])["stale"], &hit(&ann, &ids[2])["stale"]],
        [&json!(true), &json!(null)]
    );
}

#[test]
fn a_write_that_stores_nothing_is_an_error_with_its_rejections() {
    let ann = alone(json!({}));
    let records = json!({"records": [{"kind": "state", "body": "no thread"}, fact(" ")]});
    assert!(
        ann.refused("nothing-stored", "waystone_write", records.clone())
            .contains("needs its thread")
    );
    assert_eq!(items(&ann.call("waystone_write", records)["rejected"]).len(), 2);
}

#[test]
fn the_start_of_an_id_will_do_unless_it_is_short_or_ambiguous() {
    let station = Station::new("one", json!({}));
    let line = |id: &str| {
        let record = json!({"id": id, "ts": "2026-03-04t12:00:00.5+00:30", "kind": "fact", "body": format!("fact {id}")});
        format!("{}\n", json!({"workspace": {"key": "x-0", "root": "x"}, "record": record}))
    };
    station
        .write("export", ["as_abcd01", "as_abcd02", "as_ef0123", "as_012345"].map(line).concat());
    station.cli(&["memory", "import", "--from", "export", "--workspace", "."]);
    assert!(station.cli(&["memory", "list"]).contains("workspace  2026-03-04  fact as_abcd01"));
    assert!(station.cli(&["memory", "show", "ef01"]).contains("as_ef0123"));
    for (start, cause) in [("abcd", "as_abcd01, as_abcd02"), ("as_ef0", "no record")] {
        for command in ["show", "retract", "forget"] {
            let (code, said) = station.operate(&["memory", command, start]);
            assert!(
                code == 1 && (said.contains(cause) || said.contains("has a record")),
                "{command}: {said}"
            );
        }
    }
    let ann = station.claude("ann");
    station.cli(&["memory", "retract", "ef01"]);
    ann.remember(json!([{"retracts": "as_0123"}]));
    assert_eq!(all(&ann), ["fact as_abcd02", "fact as_abcd01"]);
    let thread = thread_of(&ann, state("port", "begun", "parse"));
    ann.remember(
        json!([{"kind": "state", "topic_id": thread[..8], "body": "parsed", "next": "print"}]),
    );
    assert_eq!(ann.recall(json!({"query": thread[..8]})), ["parsed"]);
}

#[test]
fn a_state_replaces_its_threads_and_retracting_it_brings_back_the_one_before() {
    let ann = alone(json!({}));
    let thread = thread_of(&ann, state("port", "begun", "parse"));
    let step =
        |body, next| json!({"kind": "state", "topic_id": thread, "body": body, "next": next});
    let ids = ann.remember(json!([
        step("parsed", "print"),
        step("done", ""),
        with(dead_end("a regex"), json!({"topic": "port"}))
    ]));
    assert_eq!(ann.recall(json!({"query": thread})), ["done", "a regex"]);
    assert_eq!(
        (&hit(&ann, &ids[0])["status"], &hit(&ann, &ids[1])["status"]),
        (&json!("superseded"), &json!("closed"))
    );
    assert!(!ann.block().contains(&thread));

    ann.remember(json!([{"retracts": ids[1], "reason": "too early"}]));
    assert_eq!(ann.recall(json!({"topic": "port", "kind": "state"})), ["parsed"]);
    assert_eq!(hit(&ann, &ids[1])["status"], "expired");
    assert!(ann.block().contains("parsed Next: print"));
}

#[test]
fn nothing_else_is_replaced_unasked_and_a_merge_leaves_its_members_readable() {
    let ann = alone(json!({}));
    let first = ann.remember(json!([fact("The build needs protoc on the path")])).remove(0);
    let second = write(&ann, fact("the build needs protoc on PATH"));
    assert_eq!(
        (&second["warnings"][0]["code"], &second["warnings"][0]["id"]),
        (&json!("near_duplicate"), &first)
    );
    assert_eq!(write(&ann, fact("The build needs cmake"))["warnings"], json!([]));
    let long = "merged ".repeat(110);
    assert_eq!(rejection(&ann, with(fact(&long), json!({"retracts": first}))), "E_BODY");
    ann.remember(json!([with(fact(&long), json!({"retracts": [first, second["accepted"][0]]}))]));
    assert_eq!((all(&ann).len(), ann.recall(json!({"query": "protoc"})).len()), (2, 0));
    assert_eq!(ann.recall(json!({"query": "protoc", "include_expired": true})).len(), 2);
}

#[test]
fn a_list_has_the_strongest_and_newest_of_all_kinds_and_counts_the_rest() {
    let ann = alone(json!({}));
    let measured = with(fact("needs protoc"), json!({"strength": "measured"}));
    let ids =
        ann.remember(json!([measured, fact("needs make"), dead_end("lld fails"), fact("is old")]));
    ann.remember(json!([{"retracts": ids[3]}]));
    for (arguments, second, total) in [
        (json!({"limit": 2}), "lld fails", 3),
        (json!({"limit": 2, "kind": "fact"}), "needs make", 2),
        (json!({"limit": 2, "include_expired": true}), "is old", 4),
    ] {
        assert_eq!(ann.recall(arguments.clone()), ["needs protoc", second]);
        assert_eq!(ann.ok("waystone_recall", arguments)["total"], total);
    }
    assert_eq!(ann.ok("waystone_recall", json!({"scope": "global"}))["total"], 0);
}

#[test]
fn a_file_anchor_turns_stale_when_its_line_changes_and_not_when_it_moves() {
    let ann = alone(json!({}));
    ann.station.write("src/a.rs", "one\ntwo\n");
    let anchored = |path: &str, line| {
        with(fact("two is here"), json!({"anchor": {"type": "file", "path": path, "line": line}}))
    };
    let id = ann.remember(json!([anchored("./src/a.rs", 2)])).remove(0);
    let outside = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&outside, "one\n").unwrap();
    for bad in
        [anchored("src/a.rs", 3), anchored("src", 1), anchored(outside.path().to_str().unwrap(), 1)]
    {
        assert_eq!(rejection(&ann, bad), "E_ANCHOR_BAD");
    }
    for (content, line, stale) in
        [("other\r\n  two\r\n", 2, 0), ("one\nnew\ntwo\n", 3, 0), ("one\ntwice\n", 2, 1)]
    {
        ann.station.write("src/a.rs", content);
        assert_eq!(ann.ok("waystone_status", json!({}))["staleAnchors"], stale);
        assert_eq!(
            (hit(&ann, &id)["stale"] == true, ann.block().contains("stale")),
            (stale == 1, stale == 1)
        );
        assert_eq!(hit(&ann, &id)["anchor"]["line"], line);
    }
    ann.station.write("src/b.rs", "}\n}\n");
    let twin = ann.remember(json!([anchored("src/b.rs", 1)])).remove(0);
    ann.station.write("src/b.rs", "changed\n}\n");
    assert_eq!(hit(&ann, &twin)["stale"], true);
}

#[test]
fn the_status_counts_every_stale_anchor() {
    let ann = alone(json!({}));
    ann.station.write("notes", "");
    for batch in 0..3 {
        let anchored =
            |n: u32| with(fact(&format!("note{batch}x{n}")), json!({"anchor": {"path": "notes"}}));
        ann.remember((0..67).map(anchored).collect());
    }
    std::fs::remove_file(ann.station.home().join("notes")).unwrap();
    let status = ann.ok("waystone_status", json!({}));
    assert_eq!(status["staleAnchors"], 201);
    assert_eq!(status["staleIds"].as_array().unwrap().len(), 50);
}

#[test]
fn recall_knows_word_forms_identifiers_and_two_chinese_characters_in_a_sentence() {
    let ann = alone(json!({}));
    let facts = [
        "数据库迁移必须先停服务再执行",
        "移动端要单独打包",
        "Nightly tests ran on the configured runner",
        "parseFrame lives in the codec",
    ];
    let ids = ann.remember(facts.map(fact).into());
    for (query, wanted) in [
        ("迁移", 0),
        ("服务", 0),
        ("为什么移动端不能一起打包？", 1),
        ("Where do we run a test?", 2),
        ("config", 2),
        ("parse_frame", 3),
        ("PARSEFRAME", 3),
        ("frame parsing", 3),
    ] {
        assert_eq!(ann.recall(json!({"query": query})), [facts[wanted]], "{query}");
    }
    assert_eq!(
        ann.recall(json!({"query": format!("codec {}", text(&ids[1]))})),
        [facts[1], facts[3]]
    );
    for nothing in ["\" OR * NEAR(", "'; DROP TABLE record; --", "as_0123456789abcdef", "\u{0}"] {
        assert_eq!(ann.recall(json!({"query": nothing})), [""; 0], "{nothing}");
    }
}

#[test]
fn equally_relevant_records_come_stronger_first_and_then_newer() {
    let ann = alone(json!({}));
    let graded = |body, strength| with(fact(body), json!({"strength": strength}));
    ann.remember(json!([
        graded("cache alpha", "measured"),
        graded("cache beta", "inferred"),
        graded("cache gamma", "inferred")
    ]));
    assert_eq!(ann.recall(json!({"query": "cache"})), ["cache alpha", "cache gamma", "cache beta"]);
    assert_eq!(ann.ok("waystone_recall", json!({"query": "cache", "limit": 1}))["total"], 3);
}

#[test]
fn two_sessions_that_write_at_once_through_crashes_keep_every_record_once() {
    let station = Station::new("one", json!({}));
    let writers = ["ann", "bo"].map(|name| station.claude(name));
    let reader = station.claude("cy");
    std::thread::scope(|scope| {
        for writer in writers {
            scope.spawn(move || {
                (0..150).for_each(|n| {
                    _ = writer.remember(json!([fact(&format!("{} {n}", writer.name))]))
                })
            });
        }
        for reached in [30, 150] {
            crate::support::until("some are written", || {
                reader.ok("waystone_status", json!({}))["records"].as_u64() >= Some(reached)
            });
            station.kill_core();
        }
    });
    for name in ["ann", "bo"] {
        assert_eq!(reader.ok("waystone_recall", json!({"query": name}))["total"], 150);
    }
}

#[test]
fn a_damaged_store_is_named_left_alone_and_stops_nothing_else() {
    let station = Station::new("one", json!({}));
    station.write(".waystation/memory/memory.db", "not a database, and somebody's only copy");
    let ann = station.claude("ann");
    assert_eq!(rejection(&ann, fact("x")), "E_STORE");
    assert!(ann.refused("store-failed", "waystone_recall", json!({})).contains("memory.db"));
    assert!(ann.block().contains("E_STORE"));
    let file = station.root().join("memory/memory.db");
    assert_eq!(std::fs::read(&file).unwrap(), b"not a database, and somebody's only copy");
    // Windows lets nobody remove a store that is open.
    for body in ["afresh", "and again"].into_iter().take(if cfg!(windows) { 1 } else { 2 }) {
        std::fs::remove_dir_all(file.parent().unwrap()).unwrap();
        ann.remember(json!([fact(body)]));
        assert!(station.cli(&["memory", "list"]).contains(body));
    }
}

#[test]
fn a_superseded_state_brings_back_no_earlier_one() {
    let ann = alone(json!({}));
    let thread = thread_of(&ann, state("port", "begun", "drop the old table"));
    let last = ann
        .remember(json!([{"kind": "state", "topic_id": thread, "body": "finished", "next": ""}]))
        .remove(0);
    ann.remember(json!([with(
        quoting("conclusion", "the port was worth it", "it is faster"),
        json!({"supersedes": last})
    )]));
    assert_eq!(all(&ann), ["the port was worth it"]);
}

#[test]
fn names_with_signs_or_digits_and_words_that_begin_like_filler_are_found() {
    let ann = alone(json!({}));
    let bodies = [
        "needs C++",
        "needs C#",
        "needs C",
        "login uses OAuth2",
        "needs Python 3.11",
        "报表查询全部都走从库",
        "库很大",
        "仓库和库存",
    ];
    ann.remember(json!(bodies.map(fact)));
    for (query, at) in [("c++", 0), ("C#", 1), ("oauth", 3), ("python3", 4), ("从库", 5)] {
        assert_eq!(ann.recall(json!({"query": query}))[0], bodies[at]);
    }
}

#[test]
fn a_near_duplicate_is_found_behind_many_newer_records_of_another_kind() {
    let ann = alone(json!({}));
    let body = "The build needs protoc on the path";
    let first = ann.remember(json!([fact(body)])).remove(0);
    let guide = json!({"kind": "guide", "body": body, "criteria": "-", "source": {"quote": "-"}});
    ann.remember(vec![guide; 20].into());
    assert_eq!(write(&ann, fact(body))["warnings"][0]["id"], first);
}
