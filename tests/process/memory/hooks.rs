//! What hooks add between blocks, and how they make up for each other.

use serde_json::json;

use super::{alone, dead_end, fact, rule, state};
use crate::support::{Station, feed, text};

#[test]
fn a_prompt_adds_up_to_three_records_that_match_it_each_once_in_a_context() {
    let ann = alone(json!({}));
    ann.block();
    ann.remember(
        ["old", "new", "gold", "mold"]
            .map(|which| dead_end(&format!("the {which} linker fails")))
            .into(),
    );
    ann.remember(json!([fact("数据库迁移必须先停服务")]));
    assert_eq!(ann.types("what is the weather like?"), "");
    assert_eq!(
        [3, 1, 0],
        [(); 3].map(|()| ann.types("try another linker").matches("linker fails").count())
    );
    assert!(ann.types("帮我做一下迁移").contains("先停服务"));
    assert_eq!(ann.block().matches("linker fails").count(), 3);
    assert_eq!(ann.types("try another linker").matches("linker fails").count(), 1);
}

#[test]
fn a_prompt_adds_what_others_changed_and_the_rules_every_twentieth_time() {
    let ann = alone(json!({}));
    let bo = ann.station.claude("bo");
    bo.status();
    bo.types("sign commits, use tabs");
    let ids = bo.remember(json!([rule("sign commits"), rule("use tabs")]));
    ann.block();
    bo.remember(json!([state("port", "half done", "finish")]));
    bo.station.cli(&["memory", "retract", ids[1].as_str().unwrap()]);
    let news = ann.types("go on");
    assert!(
        news.contains("half done")
            && news.contains("no longer in force: use tabs")
            && !news.contains("sign"),
        "{news}"
    );
    let with_rules: Vec<_> =
        (2..=41).filter(|_| ann.types("go on").contains("sign commits")).collect();
    assert_eq!(with_rules, [20, 40]);
    assert!(!bo.types("go on").contains("half done"));
}

#[test]
fn the_hook_says_once_what_is_worth_recording() {
    let ann = alone(json!({}));
    ann.block();
    assert!(ann.types("From now on, use pnpm").contains("standing demand"));
    assert_eq!(ann.types("and fix the build"), "");
    let reminders = |tool: &str| {
        (1..=20)
            .filter(|_| !ann.context("PostToolUse", json!({"tool_name": tool})).is_empty())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        [reminders("Read"), reminders("Edit"), reminders("Edit")],
        [vec![], vec![15], vec![]]
    );
    ann.remember(json!([state("port", "half done", "finish")]));
    assert_eq!(reminders("Write"), [15]);
}

#[test]
fn the_next_hook_makes_up_for_those_that_found_no_core() {
    let ann = alone(json!({}));
    ann.remember(json!([state("port", "half done", "finish")]));
    ann.block();
    ann.station.cli(&["core", "stop"]);
    assert_eq!([ann.types("never force-push"), ann.block()], ["", ""]);
    ann.remember(json!([rule("never force-push")]));
    assert_eq!(ann.context("Stop", json!({})), "");
    let late = ann.context("PostToolUse", json!({}));
    assert!(
        late.contains("half done")
            && late.contains("never force-push")
            && !late.contains("unverified"),
        "{late}"
    );
    assert_eq!(ann.types("go on"), "");
}

#[test]
fn the_hook_at_a_prompt_waits_for_a_core_that_is_starting() {
    let ann = alone(json!({}));
    ann.remember(json!([fact("the build needs pnpm")]));
    let run = ann.station.root().join("run");
    let mut file = ann.station.json(".waystation/run/core.json");
    let mut publish = move |status: &str| {
        file["status"] = status.into();
        std::fs::write(run.join("core.new"), file.to_string()).unwrap();
        std::fs::rename(run.join("core.new"), run.join("core.json")).unwrap();
    };
    publish("starting");
    let starting = std::thread::spawn(move || {
        std::thread::sleep(std::time::Duration::from_millis(300));
        publish("ready");
    });
    let block = ann.types("go on");
    starting.join().unwrap();
    assert!(block.contains("the build needs pnpm"), "{block}");
}

#[test]
fn the_next_hook_adds_what_prompts_that_found_no_core_would_have_got() {
    let ann = alone(json!({}));
    ann.block();
    ann.remember(json!([dead_end("the gold linker fails")]));
    let miss = |prompts: &[&str]| {
        ann.station.cli(&["core", "stop"]);
        for prompt in prompts.iter() {
            assert_eq!(ann.types(prompt), "");
        }
        ann.status();
    };
    let advice = "An earlier prompt may state a standing demand";

    miss(&["From now on, use pnpm", "try another linker"]);
    let late = ann.context("PostToolUse", json!({}));
    assert!(late.contains(advice) && late.contains("linker fails"), "{late}");
    assert_eq!(ann.context("PostToolUse", json!({})), "");

    miss(&["From now on, sign commits"]);
    assert!(ann.types("go on").contains(advice));

    miss(&["From now on, use tabs"]);
    let emptied = ann.context("SessionStart", json!({"source": "compact"}));
    assert!(emptied.contains("Working memory") && !emptied.contains(advice), "{emptied}");
}

#[test]
fn any_number_of_rules_that_others_make_or_end_arrive_also_in_the_middle_of_a_turn() {
    let ann = alone(json!({}));
    let bo = ann.station.claude("bo");
    bo.status();
    ann.block();
    let quotes: Vec<_> = (0..25).map(|n| format!("never touch module{n}x.")).collect();
    bo.types(&quotes.join(" "));
    let ids = bo.remember(quotes.iter().map(|quote| rule(quote)).collect());
    assert_eq!(ann.context("PostToolUse", json!({})).matches("never touch").count(), 25);
    let ids: Vec<_> = ids.iter().map(text).collect();
    ann.station.cli(&[&["memory", "retract"], &ids[..]].concat());
    assert_eq!(ann.context("PostToolUse", json!({})).matches("no longer in force").count(), 25);
    assert_eq!(ann.types("go on"), "");
}

#[test]
fn no_prompt_is_lost_or_doubled_while_the_store_is_busy() {
    let ann = alone(json!({}));
    ann.block();
    ann.station.cli(&["core", "stop"]);
    let prompts =
        ["never touch alpha", "never touch beta", "never touch gamma", "never touch delta"];
    for prompt in prompts[..2].iter() {
        ann.types(prompt);
    }
    ann.status();
    let store = rusqlite::Connection::open(ann.station.root().join("memory/memory.db")).unwrap();
    store.execute_batch("BEGIN IMMEDIATE").unwrap();
    for prompt in prompts[2..].iter() {
        ann.types(prompt);
    }
    let waiting =
        || std::fs::read_dir(ann.station.root().join("run/missed-hooks")).unwrap().count();
    assert_eq!(waiting(), 4);
    store.execute_batch("COMMIT").unwrap();
    ann.remember(prompts.map(rule).into());
    let kept: String = store
        .query_row("SELECT group_concat(text ORDER BY number) FROM prompt", [], |row| row.get(0))
        .unwrap();
    assert_eq!((kept, waiting()), (prompts.join(","), 0));
}

#[test]
fn hooks_that_run_at_once_make_up_for_the_missed_ones_once() {
    let ann = alone(json!({}));
    ann.remember(json!([fact("the build needs pnpm")]));
    for _ in 0..5 {
        ann.station.cli(&["core", "stop"]);
        assert_eq!([ann.block(), ann.types("From now on, sign commits")], ["", ""]);
        ann.status();
        let input = json!({"session_id": ann.id, "cwd": ann.station.home(), "hook_event_name": "PostToolUse"});
        let hooks = [(); 4].map(|()| {
            let mut command = ann.station.command();
            let input = input.to_string();
            std::thread::spawn(move || feed(command.arg("hook"), &input).stdout)
        });
        let said = String::from_utf8(hooks.map(|hook| hook.join().unwrap()).concat()).unwrap()
            + &ann.context("PostToolUse", json!({}));
        for once in ["the build needs pnpm", "An earlier prompt"] {
            assert_eq!(said.matches(once).count(), 1, "{once}: {said}");
        }
    }
}

#[test]
fn a_start_up_hook_that_comes_before_its_bridge_gives_the_block_once() {
    let station = Station::new("one", json!({}));
    station.plain("bo").remember(json!([state("port", "half done", "finish")]));
    let id = uuid::Uuid::new_v4().to_string();
    let start = json!({"session_id": id, "cwd": station.home(), "hook_event_name": "SessionStart", "source": "startup"});
    let early = feed(station.command().arg("hook"), &start.to_string());
    assert!(String::from_utf8_lossy(&early.stdout).contains("half done"));
    let ann = crate::support::Session::claude(&station, "ann", &id);
    ann.status();
    assert_eq!(ann.types("go on"), "");
}

#[test]
fn a_block_that_could_not_be_printed_is_given_again() {
    let ann = alone(json!({}));
    let mut hook = ann.station.command();
    let (closed, stdout) = std::io::pipe().unwrap();
    drop(closed);
    let mut hook =
        hook.arg("hook").stdin(std::process::Stdio::piped()).stdout(stdout).spawn().unwrap();
    serde_json::to_writer(
        hook.stdin.take().unwrap(),
        &json!({"session_id": ann.id, "hook_event_name": "SessionStart"}),
    )
    .unwrap();
    assert!(hook.wait().unwrap().success());
    crate::support::until("another block", || ann.types("go on").contains("Working memory"));
}
