//! The person's actions in Chromium, and permission requests of the real Claude Code.

use std::{
    io::{BufRead, BufReader, Write},
    process::Stdio,
};

use serde_json::{Value, json};
use sysinfo::Signal;

use super::{
    install::{install, sh},
    landing::{assign, equip},
    terminal::Terminal,
    tool,
};
use crate::{
    person::{decision, laptop_of},
    support::{
        Station, Viewer,
        client::isolated,
        plan::{Plan, played_launcher, writes},
        signal, text, until,
    },
};

/// Runs a scenario of `tests/browser/console.mjs`, and does what each of its cues says.
fn browse(station: &Station, url: &str, scenario: &str, mut on_cue: impl FnMut(&str)) {
    let mut browser = isolated(&tool("NODE_BIN"), station.home());
    browser.args([
        concat!(env!("CARGO_MANIFEST_DIR"), "/tests/browser/console.mjs"),
        scenario,
        url,
    ]);
    browser
        .env("PLAYWRIGHT", tool("PLAYWRIGHT"))
        .env("CHROMIUM", which::which("chromium").unwrap());
    browser.envs(std::env::var_os("SCREENSHOTS").map(|folder| ("SCREENSHOTS", folder)));
    let mut browser = browser.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut replies = browser.stdin.take().unwrap();
    for cue in BufReader::new(browser.stdout.take().unwrap()).lines() {
        on_cue(&cue.unwrap());
        writeln!(replies).unwrap();
    }
    assert!(browser.wait().unwrap().success());
}

fn unverified_rule(body: &str) -> Value {
    json!([{"kind": "rule", "body": body, "criteria": "The log shows it", "source": {"quote": "please"}}])
}

/// A plan in which `port` has failed and holds `ship` up, and `docs` is in review.
fn troubled_plan(station: &Station) -> Plan {
    let plan = Plan::new(
        station,
        json!({"check": "test ! -e broken || { printf '\\033[31m2 tests fail\\033[0m'; false; }"}),
    );
    let [first, second] = ["w1", "w2"].map(|name| plan.spawn(name));
    plan.send("task", "port", json!({"toSessionIds": ["w1"]}));
    plan.send("task", "ship", json!({"dependsOn": ["port"]}));
    plan.send("task", "docs", json!({"toSessionIds": ["w2"], "paths": ["docs"]}));
    first.does("port", &writes("broken", "yes"));
    first.returned();
    first.report("error", "port", "The **parser** needs a locale.");
    second.says(json!("Compiling the parser"));
    second.does("docs", &writes("README", "Install it with cargo."));
    plan
}

#[test]
#[ignore = "needs Chromium, and node and Playwright named by NODE_BIN and PLAYWRIGHT"]
fn every_action_works_in_a_browser_which_outlasts_a_restart() {
    let launcher = played_launcher(json!({"runChecks": true}));
    let station = Station::new(
        "desk",
        json!({"dispatch": launcher, "maxReplyChain": 0, "lastingCollabs": false}),
    );
    let ann = station.claude("ann");
    ann.status();
    ann.types("thanks, please continue");
    ann.remember(unverified_rule("Run the linter before each commit"));
    let plan = troubled_plan(&station);

    let [bo, gone] = [station.claude("bo"), station.plain("gone")];
    let chat = ann.ok(
        "ws_create_collab",
        json!({"name": "chat", "topic": "the release", "targets": [gone.target(), bo.target()]}),
    )["collabId"]
        .take();
    gone.join(&chat);
    until("its seat", || ann.entry(&chat)["memberCount"] == 2);
    for _ in 0..25 {
        ann.ok(
            "ws_send_message",
            json!({"collabId": chat, "text": "Never read", "toSessionId": "gone"}),
        );
    }
    gone.ok("ws_leave_collab", json!({"collabId": chat}));
    ann.write_to("user", "Which schema? The **new** one drops `sessions`.");
    ann.ok(
        "ws_send_message",
        json!({"to": "user", "text": "Which colour?", "options": ["Red", "Green"]}),
    );
    let command = format!("ls\u{202e} <img src=x onerror=alert(1)>{}rm -rf ~", "\n".repeat(99));
    let mut hook =
        Some(bo.requests_permission(
            "Bash",
            json!({"description": "List the files", "command": command}),
        ));
    until("all are listed", || station.asks().len() == 7);

    let viewer = Viewer::start(&station);
    let mut said = 0;
    browse(&station, &viewer.url(), "all", |cue| match cue.split_once(' ').unwrap_or((cue, "")) {
        ("pushed", words) => _ = ann.pushed(words),
        ("denied", _) => {
            assert!(text(&decision(hook.take().unwrap())["message"]).ends_with("Not that"))
        }
        ("ask", "again") => _ = ann.write_to("user", "One more?"),
        ("answered", _) => {
            until("the seat", || bo.entry(&chat)["sessionState"] == "member");
            assert!(ann.block().contains("Run the linter"));
            plan.reaches("docs", "done");
            plan.reaches("port", "assigned");
        }
        ("released", _) => assert!(!station.cli(&["worker", "list"]).contains("w2")),
        ("remembered", words) => assert!(ann.block().contains(words)),
        ("write", "a rule") => _ = ann.remember(unverified_rule("Squash each branch")),
        ("erased", words) => station.assert_no_file_has(words),
        ("say", last) => {
            while said < last.parse().unwrap() {
                said += 1;
                ann.send(&chat, &format!("This is line {said}."));
            }
        }
        ("hang", "the viewer") => signal(
            station.json(".waystation/run/viewer.json")["pid"].as_u64().unwrap() as u32,
            Signal::Stop,
        ),
        ("stop", "the viewer") => _ = station.cli(&["view", "--stop"]),
        ("start", "the viewer") => {
            station.cli(&["view", "--no-open", "--port", viewer.host.split_once(':').unwrap().1]);
        }
        ("stop", "the core") => _ = station.cli(&["core", "stop", "--force"]),
        _ => panic!("no such cue: {cue}"),
    });
}

#[test]
#[ignore = "needs Claude Code named by CLAUDE_BIN, Chromium, and node and Playwright named by NODE_BIN and PLAYWRIGHT"]
fn a_spawned_claude_code_runs_a_command_only_once_it_is_allowed_on_the_paired_station() {
    let desk = Station::new("desk", json!({}));
    let api = equip(&desk);
    let mut settings = desk.json(".claude/settings.json");
    settings["permissions"]["ask"] = json!(["Bash(touch:*)"]);
    desk.write(".claude/settings.json", settings.to_string());
    let laptop = laptop_of(&desk, &["--allow", "dispatch"]);
    let plan = Plan::new(&desk, json!({}));
    plan.boss.ok("ws_dispatch_spawn", json!({"name": "w"}));
    let has_run = |name: &str| desk.home().join(name).exists();

    let viewer = Viewer::start(&laptop);
    browse(&laptop, &viewer.url(), "permission", |cue| match cue.split_once(' ').unwrap() {
        ("assign", name) => {
            until("the first command has run", || name == "allowed" || has_run("allowed"));
            assign(&plan, name, &format!("touch ~/{name}"), json!({"toSessionIds": ["w"]}));
        }
        ("has", "not run allowed") => assert!(!has_run("allowed")),
        ("is", "told") => {
            until("its model reads the reason", || api.times_read("Their reason: Not today") > 0)
        }
        _ => panic!("no such cue: {cue}"),
    });
    assert!(has_run("allowed") && !has_run("denied"));
    plan.reaches("denied", "cancelled");
    plan.boss.ok("ws_end_collab", json!({"collabId": plan.created["collabId"]}));
}

#[test]
#[ignore = "needs Claude Code named by CLAUDE_BIN, and tmux"]
fn in_a_terminal_the_dialog_and_the_ask_both_stand_and_the_first_answer_wins() {
    let station = Station::new("desk", json!({}));
    let api = install(&station);
    let person =
        Terminal::open("person", &station, &api, "claude --name person --permission-mode default");
    until("its bridge", || sh(&station, &api, "waystation hosts").contains("person"));
    person.shows("❯");
    let has_run = |name: &str| station.home().join(name).exists();
    let request = |name: &str| {
        person.enter(&format!(
            "Go:\nCALL Bash {}\nthanks",
            json!({"command": format!("touch {name}")})
        ));
        person.shows("Do you want to proceed?");
        station.ask_about(name)
    };

    station.cli(&["answer", text(&request("from-afar")["id"]), "--allow"]);
    until("it has run", || has_run("from-afar") && !person.screen().contains("Do you want"));
    request("at-hand");
    person.press_until("Enter", |_| has_run("at-hand"));
    until("the ask has gone", || station.asks().is_empty());
}
