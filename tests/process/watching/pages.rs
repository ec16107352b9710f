//! What the pages say.

use serde_json::{Value, json};

use crate::support::{Station, Viewer, crew, gather, gather_in, pair, text, until};

fn path(collab: &Value) -> String {
    format!("/collab/{}", text(collab))
}

/// From the element with this id to the end of its kind.
#[track_caller]
fn part<'a>(page: &'a str, id: &str, tag: &str) -> &'a str {
    let start = page.find(&format!("id=\"{id}\"")).unwrap_or_else(|| panic!("no {id}: {page}"));
    page[start..].split_once(&format!("</{tag}>")).unwrap().0
}

#[test]
fn the_overview_begins_with_all_that_waits_for_a_person() {
    let quick = json!({"managerLossTimeoutMs": 300, "sessionSeatGraceMs": 100, "lastingCollabs": false, "dispatch": {"blocked_ms": 100}});
    // With a short grace, far's seats could leave before its core is killed.
    let far = Station::new("far", json!({})).claude("far");
    let station = Station::new("here", quick);
    let bo = station.claude("bo");
    gather(&far, &[&bo]);
    let viewer = Viewer::start(&station);
    assert!(part(&viewer.page("/"), "needs", "section").contains("Nothing waits"));
    let fingerprint = far.status()["fingerprint"].take();
    assert!(part(&viewer.page("/"), "stations", "section").contains(text(&fingerprint)));

    far.ok("ws_create_collab", json!({"name": "other", "topic": "t", "targets": [bo.target()]}));
    let cy = station.claude("cy");
    let di = station.claude("di");
    let gone = station.plain("gone");
    let own = gather(&cy, &[&gone]);
    di.ok("ws_join", json!({"collabId": own}));
    cy.send(&own, "never read");
    gone.kill();
    let boss = station.master("boss");
    let workers = [station.worker("w1")];
    boss.ok(
        "ws_send_message",
        json!({"collabId": crew(&boss, &workers), "taskId": "port", "text": "do it"}),
    );
    workers[0].update_file("status", "waiting");
    until("the invitation", || viewer.page("/").contains("invitation"));
    drop(far);
    for need in [text(&fingerprint), "join request", "frozen", "permission prompt", "never read"] {
        until(need, || part(&viewer.page("/"), "needs", "section").contains(need));
    }
    let page = viewer.page("/");
    let row =
        part(&page, "sessions", "section").split("<tr").find(|row| row.contains(">w1<")).unwrap();
    assert!(row.contains("waiting on its user") && row.contains(">port<"), "{row}");
    assert!(viewer.ask("GET /", &["Accept-Language: zh-CN,en;q=0.5"], "").1.contains("等你处理"));
}

#[test]
fn every_message_of_a_long_collab_is_on_one_page_and_has_a_link() {
    let (ann, bo, _) = pair(json!({"maxReplyChain": 0}));
    let viewer = Viewer::start(&bo.station);
    for mode in ["managed", "forum"] {
        let collab = gather_in(mode, &ann, &[&bo]);
        let sent: Vec<_> = (0..230)
            .map(|n| ann.send(&collab, &format!("第{n}条{mode}"))["msgId"].take())
            .collect();
        until("the last", || viewer.page(&path(&collab)).contains("第229条"));
        let mut next = Some(path(&collab));
        let mut pages = Vec::new();
        while let Some(page) = next.map(|path| viewer.page(&path)) {
            next = page.contains("id=\"older\"").then(|| {
                part(&page, "older", "p")
                    .split('"')
                    .find_map(|word| word.strip_prefix(&viewer.base))
                    .unwrap()
                    .into()
            });
            pages.insert(0, page);
        }
        let shown: Vec<_> = pages
            .iter()
            .flat_map(|page| page.split("id=\"m-").skip(1).map(|rest| &rest[..36]))
            .collect();
        assert_eq!((shown, pages.len()), (sent.iter().map(text).collect(), 3));

        let link = format!("{}?at={}", path(&collab), text(&sent[40]));
        assert!(
            viewer.ask(&format!("GET /message/{}", text(&sent[40])), &[], "").1.contains(&link)
        );
        assert!(viewer.page(&link).contains("第39条"));
        let found = viewer.page(&format!("/search?q={}+%E7%AC%AC40%E6%9D%A1", mode.to_uppercase()));
        assert!(found.contains(&link) && found.matches("class=\"hit\"").count() == 1, "{found}");
    }
}

#[test]
fn a_collab_shows_stages_terms_and_muting_and_reads_the_same_from_the_archive() {
    let (ann, bo, collab) = pair(json!({}));
    let viewer = Viewer::start(&ann.station);
    let sent = ann.send(&collab, "read this");
    let message =
        |page: &str| part(page, &format!("m-{}", text(&sent["msgId"])), "article").to_owned();
    ann.await_stage(&sent, "pushed");
    assert!(message(&viewer.page(&path(&collab))).contains(": delivered"));
    bo.read_push("read this");
    ann.await_stage(&sent, "seen");
    bo.ok(
        "ws_send_message",
        json!({"collabId": collab, "type": "progress", "text": "half *done*"}),
    );
    ann.pushed("half");
    ann.ok("ws_set_mute", json!({"collabId": collab, "muted": true}));
    assert!(
        viewer.page("/").contains("🔇") && viewer.page(&path(&collab)).contains("has muted this")
    );
    ann.ok("ws_handover", json!({"collabId": collab, "targetSessionId": "bo"}));
    until("the offer", || bo.status()["session"]["todo"][0].is_object());
    bo.consent("ws_handover", bo.status()["session"]["todo"][0]["call"]["arguments"].take());
    until("the role", || bo.entry(&collab)["sessionRole"] == "manager");
    bo.ok("ws_end_collab", json!({"collabId": collab}));
    until("the end", || ann.entry(&collab)["archived"] == true);

    let exported = || {
        serde_json::from_str::<Value>(&ann.station.cli(&["export", "release", "--format", "json"]))
            .unwrap()
    };
    let before = exported();
    ann.station.configure("retention", json!({"collabs_days": 0, "cleanup_interval_h": 0.0001}));
    ann.station.cli(&["status"]);
    until("the archive", || ann.entry(&collab).is_null());
    let page = viewer.page(&path(&collab));
    let after = exported();
    assert!(
        page.contains(">archived<")
            && message(&page).contains(": seen")
            && viewer.page("/past").contains(&path(&collab))
    );
    assert!(
        part(&page, "board", "section").contains("<em>done</em>")
            && part(&page, "term-2", "li").contains("handed over"),
        "{page}"
    );
    assert_eq!(
        (&after["messages"][0], &after["members"]),
        (&before["messages"][0], &before["members"])
    );
    assert!(viewer.page("/search?q=half").contains("class=\"hit\""));
}

#[test]
fn ended_collabs_are_listed_in_pages_and_found_by_name() {
    let station = Station::new("one", json!({}));
    let ann = station.plain("ann");
    let create = |name: &str| {
        ann.ok("ws_create_collab", json!({"name": name, "topic": "t"}))["collabId"].take()
    };
    let mut ended = Vec::new();
    for number in 0..60 {
        let collab = create(if number == 0 { "first" } else { "same" });
        ann.ok("ws_end_collab", json!({"collabId": collab}));
        ended.push(collab);
    }

    let viewer = Viewer::start(&station);
    until("each is on one page", || {
        let pages = viewer.page("/past") + &viewer.page("/past?page=1");
        ended.iter().all(|collab| pages.matches(&path(collab)).count() == 1)
    });
    assert!(viewer.page("/past").contains("?page=1"));
    assert!(!viewer.page("/").contains(&path(&ended[0])));

    assert!(station.cli(&["export", "first"]).contains(text(&ended[0])));
    assert!(station.operate(&["export", "same"]).1.contains("several collabs"));
    let open = create("same");
    assert!(station.cli(&["export", "same"]).contains(text(&open)));
}

#[test]
fn a_message_keeps_its_characters_and_can_be_shown_raw() {
    let station = Station::new("one", json!({}));
    let ann = station.claude("ann");
    let bo = station.claude("bo");
    let collab = gather(&ann, &[&bo]);
    let sent = ann.send(&collab, "**see** __init__.py <b>");
    let page = Viewer::start(&station).page(&path(&collab));
    let message = part(&page, &format!("m-{}", text(&sent["msgId"])), "article");
    assert!(
        message.contains("<strong>see</strong> __init__.py &lt;b&gt;")
            && message.contains("<div class=\"raw\">**see** __init__.py &lt;b&gt;</div></details>"),
        "{message}"
    );
}

#[test]
fn an_old_data_root_is_imported_only_when_confirmed() {
    let ann = Station::new("one", json!({})).claude("ann");
    ann.remember(json!([{"kind": "fact", "body": "needs protoc"}]));
    ann.station.cli(&["core", "stop"]);
    ann.station.configure("memory", json!({"dataDir": "elsewhere"}));
    let viewer = Viewer::start(&ann.station);
    let old = ann.station.root().join("memory");
    let form: String = url::form_urlencoded::Serializer::new(String::new())
        .append_pair("from", old.to_str().unwrap())
        .finish();
    assert!(viewer.page("/memory/diagnostics").contains("1 record"));
    assert!(viewer.page(&format!("/memory/import?{form}")).contains("1 would be imported"));
    assert!(
        viewer
            .ask(&format!("GET /memory/import?{form}"), &["Accept-Language: zh"], "")
            .1
            .contains("将导入 1 条")
    );
    assert_eq!(ann.recall(json!({})), [""; 0]);
    let headers = [
        &format!("Origin: http://{}", viewer.host),
        "Content-Type: application/x-www-form-urlencoded",
    ];
    assert!(viewer.ask("POST /memory/import", &headers, &form).1.contains("1 imported"));
    assert!(ann.recall(json!({})) == ["needs protoc"] && old.join("memory.db").exists());
    assert!(viewer.page("/memory/1/preview").contains("needs protoc"));
}

#[test]
fn the_timeline_agrees_with_the_board_and_a_reported_blocker_waits_for_a_person() {
    let station = Station::new("one", json!({}));
    let boss = station.master("boss");
    let workers = [station.worker("w1")];
    let group = crew(&boss, &workers);
    let viewer = Viewer::start(&station);
    for text in ["do it", "do it today"] {
        boss.ok(
            "ws_send_message",
            json!({"collabId": group, "type": "task", "taskId": "port", "text": text}),
        );
    }
    let report = |report: Value| {
        workers[0].ok(
            "ws_send_message",
            json!({"collabId": group, "taskId": "own", "type": "progress", "report": report}),
        )
    };
    report(json!({"summary": "waiting", "blockers": ["need the key"]}));
    let page = viewer.page(&path(&group));
    let bars: Vec<_> = part(&page, "timeline", "section").split("<title>").skip(1).collect();
    assert!(
        bars.len() == 2
            && bars[0].starts_with("port · assigned")
            && bars[1].starts_with("own · in progress"),
        "{bars:?}"
    );
    assert!(part(&page, "column-active", "article").contains("need the key"));
    assert!(part(&viewer.page("/"), "needs", "section").contains("need the key"));
    report(json!({"summary": "going on"}));
    assert!(part(&viewer.page("/"), "needs", "section").contains("Nothing waits"));
}

#[test]
fn a_bad_address_and_a_broken_config_are_named() {
    let station = Station::new("one", json!({}));
    let ann = station.claude("ann");
    let collab = path(&gather(&ann, &[]));
    let viewer = Viewer::start(&station);
    for place in ["at=zz".into(), format!("before={}", uuid::Uuid::new_v4())] {
        assert_eq!(viewer.ask(&format!("GET {collab}?{place}"), &[], "").0, 404);
    }
    for address in ["/memory/0/rules?page=abc", "/search?q=a&q=b", "/memory/import", "/station/x"] {
        let (status, page) = viewer.ask(&format!("GET {address}"), &[], "");
        assert!(status == 400 && page.contains("missing or mistyped"), "{address}: {page}");
    }
    std::fs::write(station.root().join("config.json"), "{").unwrap();
    assert!(part(&viewer.page("/memory/diagnostics"), "no-config", "p").contains("config.json"));
}

#[test]
fn a_waiting_task_has_a_page_and_a_workers_words_read_as_words() {
    let station = Station::new("one", json!({}));
    let boss = station.master("boss");
    let workers = [station.worker("w1")];
    let group = crew(&boss, &workers);
    let long = format!("Port **the** parser. {} Mind the locale.", "And so on. ".repeat(40));
    boss.ok("ws_send_message", json!({"collabId": group, "taskId": "A", "text": "first"}));
    boss.ok("ws_send_message", json!({"collabId": group, "taskId": "B/ü?", "text": long, "toSessionIds": ["w1"], "dependsOn": ["A"]}));
    let report = json!({"collabId": group, "taskId": "A", "type": "progress", "text": "\u{1b}[31m**red**\u{1b}[0m in src/*/a and b/*/c"});
    workers[0].ok("ws_send_message", report);

    let viewer = Viewer::start(&station);
    let page = viewer.page(&path(&group));
    let card = part(&page, "column-blocked", "article");
    assert!(
        card.contains("Port the parser")
            && card.contains("&quot;A&quot; to be done, and then for &quot;w1&quot;"),
        "{card}"
    );
    let link = card.split('"').find_map(|word| word.strip_prefix(&viewer.base)).unwrap();
    assert!(
        viewer.page(link).contains("Mind the locale.")
            && viewer.page("/search?q=locale").contains(link)
    );
    assert!(
        page.contains("<p><strong>red</strong> in")
            && !page.contains("@w1")
            && !page.contains('\u{fffd}'),
        "{page}"
    );
    assert!(viewer.page("/").contains("</b> red in src/*/a and b/*/c"));
    let chinese = viewer.ask(&format!("GET {}", path(&group)), &["Accept-Language: zh"], "").1;
    assert!(part(&chinese, "timeline", "title").ends_with(" 秒"));

    station.cli(&["core", "stop"]);
    for address in ["/search?q=x", "/memory", link] {
        assert!(viewer.page(address).contains("No core is running"), "{address}");
    }
}
