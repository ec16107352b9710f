//! Two sessions on one thread.

use serde_json::{Value, json};

use super::{all, alone, warnings, write};
use crate::support::text;

fn step(body: &str, next: &str) -> Value {
    json!({"kind": "state", "topic": "release", "body": body, "next": next})
}

#[test]
fn a_state_over_an_unseen_one_stands_beside_it_until_someone_who_has_seen_both_writes() {
    let ann = alone(json!({}));
    let [bo, cy] = ["bo", "cy"].map(|name| ann.station.claude(name));
    bo.remember(json!([step("started", "deploy")]));
    ann.block();
    assert_eq!(warnings(&write(&ann, step("half migrated", "do not deploy"))), [""; 0]);
    let over = write(&bo, step("restyled", ""));
    assert_eq!(warnings(&over), ["state_conflict"]);
    assert!(text(&over["warnings"][0]["message"]).contains("half migrated Next: do not deploy"));

    // Ann has seen only her own, so hers is replaced and Bo's stays.
    assert_eq!(warnings(&write(&ann, step("migrated", "deploy"))), ["state_conflict"]);
    cy.status();
    let block = cy.block();
    assert!(
        block.contains("restyled Closed. (In conflict")
            && block.contains(": migrated Next: deploy (In conflict"),
        "{block}"
    );
    let settled = write(&cy, step("migrated and restyled", "deploy"));
    assert_eq!((warnings(&settled), all(&cy)), (vec![], vec!["migrated and restyled".into()]));
    assert!(!cy.block().contains("conflict"));

    cy.remember(json!([{"retracts": settled["accepted"]}]));
    assert_eq!(all(&cy), ["migrated", "restyled"]);
}

#[test]
fn a_warning_a_recall_a_prompts_news_or_an_asked_block_counts_as_seeing() {
    let ann = alone(json!({}));
    let bo = ann.station.plain("bo");
    ann.block();
    let ways: [&dyn Fn(); 3] = [
        &|| _ = write(&bo, step("unaware", "go")),
        &|| _ = bo.recall(json!({"kind": "state"})),
        &|| _ = bo.ok("waystone_status", json!({"injected": true})),
    ];
    for see in ways {
        ann.types("go on");
        assert_eq!(warnings(&write(&ann, step("ann's", "go"))), [""; 0]);
        see();
        assert_eq!(warnings(&write(&bo, step("bo's", "go"))), [""; 0]);
        assert_eq!(all(&ann), ["bo's"]);
    }
}
