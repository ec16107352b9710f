//! The memory speaks at the right moment, and is otherwise silent.

use serde_json::{Value, json};

use super::{alone, dead_end, fact, state};
use crate::support::{Session, text};

fn shell(session: &Session, event: &str, command: &str, more: Value) -> String {
    let input = json!({"tool_name": "Bash", "tool_input": {"command": command}});
    session.context(event, super::with(input, more))
}

#[test]
fn everyday_words_bring_no_record() {
    let ann = alone(json!({}));
    ann.block();
    ann.remember(json!([
        fact("Orders are kept in the orders table, whose total column is in cents"),
        dead_end("Changing an order after checkout breaks the invoice"),
    ]));
    assert_eq!(ann.types("Change the order of the columns"), "");
    assert_eq!(ann.types("Center the logo, widen the sidebar and restyle the checkout footer"), "");
    assert!(ann.types("Why is the invoice wrong?").contains("after checkout"));
}

#[test]
fn a_dead_end_is_shown_once_before_its_command_to_each_agent_and_blocks_nothing() {
    let ann = alone(json!({}));
    ann.remember(json!([dead_end("`pnpm add stripe@17` breaks the webhook types")]));
    assert!(ann.block().contains("webhook types"));
    let before = |command, more| shell(&ann, "PreToolUse", command, more);

    assert_eq!(before("pnpm add zod", json!({})), "");
    let input =
        json!({"tool_name": "Bash", "tool_input": {"command": "cd web && pnpm add stripe@17"}});
    let answer = ann.hook("PreToolUse", input)["hookSpecificOutput"].take();
    assert!(text(&answer["additionalContext"]).contains("webhook types"));
    assert!(answer.get("permissionDecision").is_none());
    assert_eq!(before("pnpm add stripe@17", json!({})), "");
    assert_eq!(shell(&ann, "PostToolUse", "pnpm add stripe@17", json!({})), "");
    assert!(before("pnpm add stripe@17", json!({"agent_id": "sub"})).contains("webhook types"));
}

#[test]
fn a_long_turn_of_commands_is_asked_for_a_state_once_and_one_of_reading_is_not() {
    let ann = alone(json!({}));
    ann.block();
    let turn = |command, steps| {
        ann.types("go on");
        let reminders =
            (0..steps).filter(|_| !shell(&ann, "PostToolUse", command, json!({})).is_empty());
        (reminders.count(), ann.context("Stop", json!({})).contains("Write one now"))
    };
    assert_eq!(turn("git status && grep -rE 'x|y' . 2>&1 | head", 20), (0, false));
    assert_eq!(turn("make migrate", 4), (0, false));
    assert_eq!(turn("make migrate", 12), (1, true));
    assert_eq!(turn("make migrate", 12), (0, false));
    ann.remember(json!([state("port", "half done", "finish")]));
    assert_eq!(turn("make migrate", 12), (0, true));
}

#[test]
fn a_context_that_is_nearly_full_is_asked_for_a_state_once() {
    let ann = alone(json!({}));
    ann.block();
    let step = |tokens: u32| {
        let usage = json!({"input_tokens": 10, "cache_read_input_tokens": tokens});
        ann.station.write("transcript", json!({"message": {"usage": usage}}).to_string());
        let transcript = json!({"transcript_path": ann.station.home().join("transcript")});
        shell(&ann, "PostToolUse", "make", transcript).contains("soon be compacted")
    };
    assert_eq!(
        [1_000, 1_000, 1_000, 150_000, 160_000].map(step),
        [false, false, false, true, false]
    );
}

#[test]
fn an_empty_recall_says_what_else_to_try() {
    let ann = alone(json!({}));
    let note = |arguments| text(&ann.ok("waystone_recall", arguments)["note"]).to_owned();
    assert!(note(json!({"query": "linker"})).contains("no records yet"));
    let ids = ann.remember(json!([fact("The linker is mold"), fact("The shell is fish")]));
    ann.remember(json!([{"retracts": ids[1]}]));

    assert!(note(json!({"query": "linker", "kind": "rule"})).contains("leave out kind"));
    assert!(note(json!({"query": "fish"})).contains("include_expired (finds 1)"));
    assert!(note(json!({"query": "zebra"})).starts_with("Nothing was found. Try: words"));
}
