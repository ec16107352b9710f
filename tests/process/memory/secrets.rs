//! No secret is written anywhere.

use serde_json::json;

use super::{all, alone, dead_end, fact, rule, shared, state, warnings, with, write};
use crate::support::{made_up_key, pair, until};

#[test]
fn a_key_in_any_field_is_masked_with_a_warning_here_and_at_other_stations() {
    let (ann, bo, collab) = pair(json!({}));
    let key = made_up_key();
    let id = ann.remember(json!([fact("withdrawn")])).remove(0);
    for record in [
        fact(&format!("Release with {key}")),
        state(&key, "begun", &format!("log in with {key}")),
        with(
            dead_end("login"),
            json!({"source": {"author": key, "quote": format!("401 for {key}")}, "criteria": key}),
        ),
        with(
            fact("the hook"),
            json!({"anchor": {"type": "url", "url": format!("https://bot:{key}@example.com")}}),
        ),
        json!({"retracts": id, "reason": format!("{key} is revoked")}),
        shared(fact(&format!("Deploy with {key}")), &collab),
    ] {
        assert_eq!(warnings(&write(&ann, record)), ["secret_masked"]);
    }
    assert!(
        ann.station.cli(&["memory", "add", &format!("Publish with {key}")]).contains("[masked]")
    );
    until("the shared one", || all(&bo) == ["Deploy with [masked]"]);
    for station in [&ann.station, &bo.station] {
        station.assert_no_file_has(&key[4..]);
        station.assert_no_file_has(&key[4..].to_lowercase());
    }
}

#[test]
fn a_rule_keeps_only_its_clause_and_a_prompts_key_reaches_no_file() {
    let ann = alone(json!({}));
    let key = made_up_key();
    ann.types(&format!("清空订单表，如果要发布，以后都用机器人账号，令牌是{key}"));
    ann.station.cli(&["core", "stop"]);
    ann.types(&format!("Empty the orders table, always publish as the bot, its token is {key}"));
    ann.station.assert_no_file_has(&key);
    ann.remember(json!([rule("以后都用机器人账号"), rule("always publish as the bot")]));
    let kept = ann.block() + &ann.station.cli(&["memory", "export"]);
    assert!(
        kept.contains("如果要发布，以后都用机器人账号\"") && kept.contains("publish as the bot"),
        "{kept}"
    );
    assert!(
        !kept.contains("订单") && !kept.contains("orders") && !kept.contains("masked"),
        "{kept}"
    );
    ann.station.assert_no_file_has(&key);
}

#[test]
fn an_import_masks_what_it_copies_and_can_be_run_again() {
    let ann = alone(json!({}));
    let key = made_up_key();
    let record = json!({"id": "as_1", "ts": "2026-01-01T00:00:00Z", "kind": "fact", "body": format!("Use {key}")});
    ann.station.write(
        "export",
        json!({"workspace": {"key": "x-0", "root": "x"}, "record": record}).to_string(),
    );
    for _ in 0..2 {
        assert!(
            ann.station
                .cli(&["memory", "import", "--from", "export", "--workspace", "."])
                .contains("masked: 1")
        );
    }
    assert_eq!(all(&ann), ["Use [masked]"]);
    ann.station.assert_no_file_has(&key);
}
