//! The block that a session gets at its start and after a compaction.

use serde_json::{Value, json};

use super::{all, alone, dead_end, fact, quoting, rule, state, with};
use crate::support::{Session, Station, crew, gather, text};

#[test]
fn threads_past_the_budget_are_counted_and_rules_have_none() {
    let ann = alone(json!({"injectBudgetTokens": 400, "rulesMax": 50}));
    let quotes: Vec<_> = (0..40).map(|n| format!("never touch module{n}x.")).collect();
    ann.types(&quotes.join(" "));
    ann.remember(quotes.iter().map(|quote| rule(quote)).collect());
    ann.remember((0..40).map(|n| state(&format!("line {n}"), &"b".repeat(500), "go on")).collect());
    let block = ann.block();
    let rules = block.matches("never touch").count();
    let threads = block.matches("(tp_").count();
    assert!(rules == 40 && (1..9).contains(&threads), "{block}");
    assert!(block.contains(&format!("(open threads: {})", 40 - threads)), "{block}");

    ann.station.configure("memory", json!({"injectBudgetTokens": 8000, "compactBatch": "many"}));
    let block = ann.block();
    assert_eq!(
        (block.matches("never touch").count(), block.matches(&"b".repeat(500)).count()),
        (40, 3)
    );
    assert!(
        block.contains("(open threads: 31)") && block.contains("E_CONFIG config.compactBatch"),
        "{block}"
    );
    let status = ann.ok("waystone_status", json!({"injected": true}));
    assert!(text(&status["configErrors"][0]).contains("from 10 to 200"));
    assert_eq!(
        (&status["injectedText"], &status["lastInjections"][2]["bytes"]),
        (&json!(block), &json!(block.len()))
    );
}

/// A session with more rules than two hooks carry, and their number.
fn with_long_rules() -> (Session, usize) {
    let ann = alone(json!({}));
    let rules: Vec<_> =
        (0..30).map(|n| format!("Never touch module{n}x {}", "that is long ".repeat(35))).collect();
    ann.types(&rules.join("\n"));
    let long = |body: &String| with(rule(body), json!({"criteria": "c".repeat(200)}));
    ann.remember(rules.iter().map(long).collect());
    ann.remember(json!([state("port", "half done", "finish")]));
    (ann, rules.len())
}

/// What `first` and the hooks of the tool calls after it give, until one gives nothing.
fn until_quiet(first: String, next: impl Fn() -> String) -> String {
    let parts = [first].into_iter().chain(std::iter::repeat_with(next)).take(8);
    let parts: Vec<_> = parts.take_while(|part| !part.is_empty()).collect();
    assert!(
        (3..8).contains(&parts.len()) && parts.iter().all(|part| part.len() < 10_000),
        "{parts:?}"
    );
    parts.concat()
}

fn has_each_once(given: &str, rules: usize) -> bool {
    (0..rules).all(|n| given.matches(&format!("- Never touch module{n}x")).count() == 1)
}

#[test]
fn what_one_hook_cannot_carry_follows_in_the_next_and_rules_come_first() {
    let (ann, rules) = with_long_rules();
    let given = until_quiet(ann.block(), || ann.context("PostToolUse", json!({})));
    assert!(has_each_once(&given, rules), "{given}");
    assert!(given.find("half done") > given.rfind("Never touch"), "{given}");
    let asked = ann.station.plain("bo").ok("waystone_status", json!({"injected": true}));
    assert!(
        has_each_once(text(&asked["injectedText"]), rules)
            && text(&asked["injectedText"]).contains("half done")
    );
}

#[test]
fn a_subagent_gets_every_rule_and_nothing_else_of_its_parents() {
    let (ann, rules) = with_long_rules();
    ann.block();
    let agent = json!({"agent_id": "a1", "agent_type": "general-purpose"});
    let given = until_quiet(ann.context("SubagentStart", agent.clone()), || {
        ann.context("PostToolUse", agent.clone())
    });
    assert!(has_each_once(&given, rules) && !given.contains("half done"), "{given}");
    assert!(
        ann.context("PostToolUse", json!({})).contains("Never touch"),
        "the parent is still owed its own"
    );

    ann.station.cli(&["core", "stop"]);
    assert_eq!(ann.context("SubagentStart", json!({"agent_id": "a2"})), "");
    ann.status();
    assert!(ann.context("PostToolUse", json!({"agent_id": "a2"})).contains("Never touch module0x"));
}

#[test]
fn the_profile_keeps_the_facts_that_are_recalled_or_confirmed() {
    let ann = alone(json!({}));
    let old = ["the linker needs protoc", "releases are cut from a tag", "nobody asks for this"];
    ann.remember(old.map(fact).into());
    ann.recall(json!({"query": "protoc"}));
    ann.remember(json!([fact("Releases are cut from a tag.")]));
    ann.remember((0..40).map(|n| fact(&format!("newer{n}x {}", "filler ".repeat(9)))).collect());
    let block = ann.block();
    assert_eq!(old.map(|body| block.contains(body)), [true, true, false], "{block}");
    assert!(block.contains("newer39x"), "{block}");
}

#[test]
fn the_hand_off_has_this_sessions_threads_then_this_branchs_then_the_rest() {
    let station = Station::new("one", json!({}));
    let check_out =
        |branch: &str| station.write(".git/HEAD", format!("ref: refs/heads/{branch}\n"));
    check_out("main");
    let ann = station.claude("ann");
    let bo = station.claude("bo");
    for (writer, branch, name) in [
        (&ann, "old", "own"),
        (&bo, "main", "near 1"),
        (&bo, "main", "near 2"),
        (&bo, "other", "far"),
    ] {
        check_out(branch);
        writer.remember(json!([state(name, "body", "step")]));
    }
    check_out("main");
    let block = ann.block();
    let threads = block.lines().filter_map(|line| line.strip_prefix("- ")?.split_once(" (tp_"));
    let threads: Vec<_> =
        threads.map(|(name, rest)| (name, rest.split_once(", ").unwrap().1)).collect();
    let full = "just now): body Next: step";
    let brief = "just now): Next: step";
    assert_eq!(threads, [("own", full), ("near 2", full), ("near 1", full), ("far", brief)]);
}

#[test]
fn dead_ends_take_turns_and_a_guide_comes_with_its_prompt() {
    let ann = alone(json!({}));
    ann.remember((1..=5).map(|n| dead_end(&format!("attempt {n}"))).collect());
    ann.remember(json!([
        quoting("guide", "To release: bump, tag, publish", "ok"),
        quoting("guide", "To profile: use perf", "ok")
    ]));
    let turn =
        || ann.block().split("- attempt ").skip(1).map(|rest| &rest[..1]).collect::<String>();
    assert_eq!([turn(), turn()], ["543", "215"]);
    ann.types("cut a release");
    let block = ann.block();
    assert!(block.contains("To release") && block.contains("dead ends: 2, guides: 1"), "{block}");
}

#[test]
fn one_interactive_session_is_asked_for_a_merge() {
    let ann = alone(json!({"compactPoolMax": 20, "compactBatch": 10}));
    let worker = ann.station.worker("w1");
    let bo = ann.station.claude("bo");
    for session in [&worker, &bo] {
        session.status();
    }
    let mut ids = ann.remember((0..19).map(|n| fact(&format!("fact {n}"))).collect());
    assert!(!ann.block().contains("merge"));
    ids.extend(ann.remember(json!([quoting("conclusion", "the twentieth", "seen")])));
    assert_eq!(
        [&worker, &ann, &bo, &ann].map(|session| session.block().contains("merge")),
        [false, true, false, true]
    );
    let request =
        ann.block().split_once("From the newest: ").unwrap().1.lines().next().unwrap().to_owned();
    let newest: Vec<_> = ids.iter().rev().take(10).map(text).collect();
    assert_eq!((ann.recall(json!({"query": request})).len(), request), (10, newest.join(" ")));
    ann.remember(json!([with(fact("all in one"), json!({"retracts": newest}))]));
    assert!(!ann.block().contains("merge"));
}

#[test]
fn a_block_ends_with_seats_tasks_and_mail_and_all_fit_in_one_hook() {
    let station = Station::new("one", json!({"memory": {"injectBudgetTokens": 8000}}));
    let master = station.master("boss");
    let workers = [station.worker("w1")];
    workers[0].status();
    let group = crew(&master, &workers);
    let collab = gather(&master, &[&workers[0]]);
    master.remember(
        (0..60)
            .map(|n| {
                with(
                    dead_end(&format!("{n} {}", "长".repeat(490))),
                    json!({"scope": "collab", "collabId": group}),
                )
            })
            .collect(),
    );
    master.remember(
        (0..9).map(|n| state(&format!("line {n}"), &"b".repeat(500), &"n".repeat(500))).collect(),
    );
    for task in ["T-1", "T-2", "T-3"] {
        master.ok(
            "ws_send_message",
            json!({"collabId": group, "toSessionIds": ["all"], "taskId": task, "text": "t".repeat(1_900)}),
        );
    }
    master.send(&collab, &"m".repeat(9_000));
    let context = workers[0].block();
    assert!(context.encode_utf16().count() < 10_000, "{}", context.len());
    for wanted in [
        "Send no thanks",
        "Open tasks: 3. From the first: \"T-1\"",
        "Unread mail:",
        "Seat: member in the managed collab \"release\"",
    ] {
        assert!(context.contains(wanted), "{wanted}: {context}");
    }
}

#[test]
fn memory_can_be_moved_or_switched_off_from_the_next_turn() {
    let ann = alone(json!({}));
    ann.remember(json!([fact("in the first")]));
    ann.station.configure("memory", json!({"dataDir": "~/second"}));
    ann.remember(json!([fact("in the second")]));
    let status = ann.ok("waystone_status", json!({}));
    assert!(
        text(&status["dataDir"]).ends_with("second") && status["legacyDirs"][0]["records"] == 1,
        "{status}"
    );
    assert_eq!(all(&ann), ["in the second"]);
    assert_eq!(
        all(&ann.station.claude_with("bo", &[("WAYSTONE_DATA_DIR", "~/.waystation/memory")])),
        ["in the first"]
    );

    ann.station.configure("memory", json!({"enabled": false}));
    assert_eq!(ann.hook("SessionStart", json!({"source": "compact"})), Value::Null);
    ann.refused("memory-disabled", "waystone_write", json!({"records": [fact("x")]}));
    assert_eq!(ann.ok("waystone_status", json!({}))["enabled"], false);
}
