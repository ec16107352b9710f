//! The viewer in Chromium, and `tail` on a terminal.

use std::{
    io::{BufRead, BufReader},
    process::Stdio,
};

use serde_json::{Value, json};

use super::{mock_api::MockApi, terminal::Terminal, tool};
use crate::support::{BINARY, Station, Viewer, client::isolated, crew, gather, text, until};

/// Short enough for a name. `tests/browser/viewer.mjs` looks for what it would make.
const MARKUP: &str = "\"'><img src=//x.example onerror=x=1><script>x=1</script>";

#[test]
#[ignore = "needs Chromium, and node and Playwright named by NODE_BIN and PLAYWRIGHT"]
fn every_page_works_in_a_browser_stays_live_and_shows_markup_as_text() {
    let here = Station::new("here", json!({"maxReplyChain": 0}));
    let there = Station::new(MARKUP, json!({}));
    let ann = here.claude("ann");
    let eve = there.claude(MARKUP);
    let boss = here.master("boss");
    let workers = [here.worker(MARKUP)];
    let hostile = format!(
        "{MARKUP} ![i](http://x.example/i.png) [j](javascript:x=1)\n\n<style>*{{color:red}}</style>\n\n|a|\n|:-:|\n|1|\n\n```js\nlet a = '{MARKUP}'\n```"
    );
    let [collab, _] = ["managed", "forum"].map(|mode| {
        let create =
            json!({"mode": mode, "name": MARKUP, "topic": MARKUP, "targets": [ann.target()]});
        let collab = eve.ok("ws_create_collab", create)["collabId"].take();
        ann.join(&collab);
        until("the roster", || eve.entry(&collab)["memberCount"] == 2);
        let first = eve.ok(
            "ws_send_message",
            json!({"collabId": collab, "type": "progress", "text": hostile}),
        )["msgId"]
            .take();
        eve.ok(
            "ws_send_message",
            json!({"collabId": collab, "text": "数据库迁移完成", "replyTo": first}),
        );
        collab
    });
    eve.ok("ws_create_collab", json!({"name": MARKUP, "topic": MARKUP, "targets": [ann.target()]}));
    let record = |kind: &str, mut record: Value| {
        record["kind"] = kind.into();
        record["body"] = MARKUP.into();
        record["criteria"] = MARKUP.into();
        record["source"] = json!({"quote": MARKUP});
        record["scope"] = "collab".into();
        record["collabId"] = collab.clone();
        record
    };
    let plain = ["rule", "guide", "deadend"].map(|kind| record(kind, json!({})));
    let anchored = record(
        "fact",
        json!({"topic": MARKUP, "anchor": {"type": "url", "url": format!("http://x.example/{MARKUP}")}}),
    );
    // A rule is shared only once its user has said it.
    eve.types(MARKUP);
    eve.remember(json!([
        record("state", json!({"new_topic": MARKUP, "next": MARKUP})),
        anchored,
        plain[0],
        plain[1],
        plain[2]
    ]));
    until("the records", || ann.recall(json!({})).len() == 5);
    let group = crew(&boss, &workers);
    boss.ok(
        "ws_send_message",
        json!({"collabId": group, "taskId": MARKUP, "text": hostile, "acceptance": [MARKUP]}),
    );
    for n in 0..8 {
        boss.ok(
            "ws_send_message",
            json!({"collabId": group, "taskId": format!("t{n}"), "text": "later", "toSessionIds": ["all"]}),
        );
    }
    for n in 0..120 {
        eve.send(&collab, &format!("filler {n}"));
    }
    until("all is there", || ann.texts().contains(&"filler 119".into()));

    let viewer = Viewer::start(&here);
    let mut browser = isolated(&tool("NODE_BIN"), here.home());
    browser
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/browser/viewer.mjs"))
        .env("PLAYWRIGHT", tool("PLAYWRIGHT"));
    browser.env("CHROMIUM", which::which("chromium").unwrap());
    let mut browser = browser
        .args([&viewer.url(), text(&collab), text(&group), MARKUP])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    for cue in BufReader::new(browser.stdout.take().unwrap()).lines().map(Result::unwrap) {
        match cue.strip_prefix("say ") {
            Some(words) => eve.send(&collab, words),
            None => {
                let report = json!({"summary": MARKUP, "done": [MARKUP], "blockers": [MARKUP], "next": [MARKUP]});
                let evidence = json!({"commit": MARKUP, "tests": {"pass": 1, "fail": 0, "command": MARKUP}, "artifacts": [MARKUP], "gates": [MARKUP]});
                workers[0].ok("ws_send_message", json!({"collabId": group, "taskId": MARKUP, "type": "result", "report": report, "evidence": evidence}))
            }
        };
    }
    assert!(browser.wait().unwrap().success());
}

#[test]
#[ignore = "needs tmux"]
fn tail_pauses_resumes_and_quits_on_a_terminal() {
    let station = Station::new("one", json!({}));
    let ann = station.claude("ann");
    let bo = station.claude("bo");
    let collab = gather(&ann, &[&bo]);
    ann.send(&collab, "before\u{1b}[2J");
    let script = format!(
        "before=$(stty -g); '{BINARY}' tail release; echo \"exit $?\"; test $before = $(stty -g) && echo restored"
    );
    let terminal = Terminal::open("tail", &station, &MockApi::start(), &script);
    terminal.shows("    before\\u001b[2J");
    bo.send(&collab, "live");
    terminal.shows("\n    live");
    terminal.press("p");
    terminal.shows("paused");
    bo.send(&collab, "held back");
    std::thread::sleep(std::time::Duration::from_millis(700));
    assert!(!terminal.screen().contains("held back"));
    terminal.press("p");
    terminal.shows("held back");
    terminal.press("q");
    terminal.shows("exit 0\nrestored");
}
