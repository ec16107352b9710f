//! Rules that the user's words do not bear out, and that the person must confirm.

use serde_json::{Value, json};

use super::{all, alone, fact, hit, quoting, rule, warnings, with, write};
use crate::{
    consent::{in_terminal, with_dialog},
    support::{Session, Station, text},
};

fn asked_block(session: &Session) -> String {
    text(&session.ok("waystone_status", json!({"injected": true}))["injectedText"]).into()
}

#[test]
fn a_rule_with_a_quote_about_something_else_waits_and_ends_nothing_until_it_is_confirmed() {
    let ann = alone(json!({}));
    ann.types("Never push to main");
    let old = ann.remember(json!([rule("Never push to main")])).remove(0);
    ann.types("thanks, please continue");
    let loose = quoting("rule", "Pushing without review is allowed", "please");
    let written = write(&ann, with(loose, json!({"supersedes": old})));
    let id = &written["accepted"][0];
    assert_eq!(
        (warnings(&written), &hit(&ann, id)["status"]),
        (vec!["rule_unverified"], &json!("pending"))
    );
    assert!(
        text(&ann.hook("PostToolUse", json!({}))["systemMessage"]).contains("a rule waits for you")
    );
    let bo = ann.station.plain("bo");
    for given in [
        ann.block(),
        ann.context("SubagentStart", json!({"agent_id": "a"})),
        asked_block(&bo),
        all(&ann).concat(),
    ] {
        assert!(given.contains("Never push") && !given.contains("without review"), "{given}");
    }
    assert!(
        ann.station
            .cli(&["memory", "list"])
            .contains(&format!("waits for you: waystation memory add {}", text(id)))
    );

    let command = format!("waystation memory add {} --supersedes {}", text(id), text(&old));
    assert!(text(&written["warnings"][0]["message"]).ends_with(&command), "{written}");
    ann.station.cli(&["memory", "add", &text(id)[..8], "--supersedes", text(&old)]);
    let news = ann.types("go on");
    assert!(
        news.contains("- Pushing without review")
            && news.contains("no longer in force: Never push"),
        "{news}"
    );
    assert!(!news.contains("The user said"), "{news}");
}

#[test]
fn confirming_a_rule_ends_none_that_the_person_did_not_name() {
    let ann = alone(json!({}));
    ann.types("Never touch production");
    let old = ann.remember(json!([rule("Never touch production")]));
    ann.types("yes");
    let written = write(&ann, with(quoting("rule", "Use tabs", "yes"), json!({"retracts": old})));
    ann.station.cli(&["memory", "add", text(&written["accepted"][0])]);
    assert_eq!(all(&ann), ["Use tabs", "Never touch production"]);
}

#[test]
fn a_dialog_makes_or_ends_a_rule_and_no_answer_costs_the_other_records() {
    let ann = in_terminal(&Station::new("one", json!({})));
    ann.status();
    ann.types("yes");
    let ask = |record: Value, note: &str, action| {
        let call = json!({"records": [record, fact(note)]});
        let mut question = String::new();
        let written = with_dialog(&ann, "waystone_write", &call, |shown| {
            question = shown.into();
            Some(action)
        });
        assert!(all(&ann).contains(&note.into()), "{written}");
        (question, written)
    };
    let agreed = |body| with(quoting("rule", body, "yes"), json!({"scope": "global"}));

    let (question, written) = ask(agreed("Sign commits"), "first", "accept");
    assert_eq!(
        question,
        r#"Keep as your rule for all projects: "Sign commits" (criteria: "it was done")"#
    );
    let made = hit(&ann, &written["accepted"][0]);
    assert_eq!(
        [&made["strength"], &made["scope"], &made["status"]],
        ["user_said", "global", "active"]
    );

    assert_eq!(ask(agreed("Use tabs"), "second", "decline").1["rejected"][0]["code"], "E_QUOTE");
    assert_eq!(
        hit(&ann, &ask(agreed("Use npm"), "third", "cancel").1["accepted"][0])["status"],
        "pending"
    );

    let ending = json!({"retracts": made["id"], "source": {"quote": "yes"}});
    ask(ending.clone(), "fourth", "cancel");
    assert_eq!(ann.recall(json!({"kind": "rule"})), ["Sign commits"]);
    assert_eq!(
        ask(ending, "fifth", "accept").0,
        r#"End your rule for all projects: "Sign commits""#
    );
    assert_eq!(ann.recall(json!({"kind": "rule"})), [""; 0]);

    ann.types("never force-push");
    assert_eq!(
        warnings(&write(&ann, rule("never force-push"))),
        [""; 0],
        "typed words need no dialog"
    );
}

#[test]
fn without_hooks_only_its_writer_is_given_a_rule_until_a_person_confirms_it() {
    let station = Station::new("one", json!({}));
    let bo = station.plain("bo");
    let cy = station.plain("cy");
    let global =
        with(rule("use pnpm in all projects"), json!({"scope": "global", "strength": "user_said"}));
    let ids = bo.remember(json!([global, rule("sign every commit")]));
    assert_eq!(
        [&hit(&bo, &ids[0])["strength"], &hit(&bo, &ids[0])["scope"]],
        ["inferred", "workspace"]
    );
    assert_eq!(asked_block(&bo).matches("unverified").count(), 2);
    let block = asked_block(&cy);
    assert!(!block.contains("pnpm") && block.contains("wait for their confirmation: 2"), "{block}");

    let mut in_a_workers_shell = station.command();
    in_a_workers_shell.env("WAYSTATION_ROLE", "worker").args(["memory", "add", text(&ids[0])]);
    assert!(!in_a_workers_shell.output().unwrap().status.success());
    station.cli(&["memory", "add", text(&ids[0])]);
    station.cli(&["memory", "add", "Sign every commit"]);
    let block = asked_block(&bo);
    assert!(!block.contains("unverified") && !block.contains("confirmation"), "{block}");
    assert_eq!(all(&cy).len(), 2);
}
