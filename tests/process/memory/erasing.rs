//! `waystation memory forget`.

use serde_json::{Value, json};

use super::{all, alone, fact, rule, shared, state, with};
use crate::support::{Session, pair, text, until};

fn forget(session: &Session, id: &Value) -> String {
    session.station.cli(&["memory", "forget", text(id), "--yes"])
}

#[test]
fn nothing_is_erased_without_a_yes_and_then_no_byte_stays() {
    let ann = alone(json!({}));
    let filler = |from: usize| {
        (from..from + 100)
            .map(|n| fact(&format!("fact {n} {}", "filler ".repeat(n % 50))))
            .collect()
    };
    ann.remember(filler(0));
    ann.types("The box is called tangerineotter. Never reboot tangerineotter");
    ann.types("always sign commits");
    let ids = ann.remember(json!([rule("Never reboot tangerineotter")]));
    ann.remember(filler(100));
    assert!(ann.block().contains("tangerineotter"));
    let (code, said) = ann.station.operate(&["memory", "forget", text(&ids[0])]);
    assert!(
        code == 2 && said.contains("Never reboot") && ann.block().contains("tangerineotter"),
        "{said}"
    );

    assert_eq!(forget(&ann, &ids[0]), "Records erased: 1.\n");
    // The index has the word's stem.
    ann.station.assert_no_file_has("tangerineott");
    assert!(ann.types("go on").contains("erased and no longer in force"));
    assert_eq!(
        ann.ok("waystone_recall", json!({"query": "filler", "include_expired": true}))["total"],
        196
    );
    ann.remember(json!([rule("always sign commits")]));
    ann.station.assert_sound();
}

#[test]
fn another_sessions_prompt_goes_only_if_it_has_most_of_the_text() {
    let ann = alone(json!({}));
    let bo = ann.station.claude("bo");
    ann.types("it opens with plumtiger");
    bo.types("plumtiger is the code of the door");
    bo.types("Always format the code with black");
    forget(&ann, &ann.remember(json!([fact("The door code is plumtiger")]))[0]);
    ann.station.assert_no_file_has("plumtiger");
    bo.remember(json!([rule("Always format the code with black")]));
}

#[test]
fn matching_erases_in_every_field_workspace_and_prompt() {
    let ann = alone(json!({}));
    let bo = ann.station.claude_with("bo", &[("WAYSTONE_WORKSPACE", "other")]);
    let ids = ann.remember(json!([
        fact("withdrawn"),
        fact("kept"),
        state("about Tangerine", "begun", "go")
    ]));
    ann.remember(json!([{"retracts": ids[0], "reason": "it named TANGERINE"}]));
    bo.remember(json!([with(fact("there"), json!({"source": {"quote": "a tangerine"}}))]));
    ann.station.cli(&["memory", "add", "Never say tangerine", "--global"]);
    ann.station.cli(&["core", "stop"]);
    ann.types("xtangerinex is only in a prompt that found no core");
    assert_eq!(
        ann.station.cli(&["memory", "forget", "--matching", "tangerine", "-y"]),
        "Records erased: 4.\n"
    );
    for part in ["angerin", "ANGERIN"].iter() {
        ann.station.assert_no_file_has(part);
    }
    assert_eq!([all(&ann), all(&bo)], [vec!["kept"], vec![]]);
    assert_eq!(ann.station.operate(&["memory", "forget", "--matching", " ", "-y"]).0, 1);
}

#[test]
fn nothing_comes_back_by_erasing_by_a_later_retraction_or_by_an_import() {
    let ann = alone(json!({}));
    let step = |body| json!({"kind": "state", "topic": "port", "body": body, "next": "go"});
    let ids = ann.remember(json!([step("outdated"), step("tangerine"), fact("replaced")]));
    let newer = ann
        .remember(json!([with(fact("also tangerine"), json!({"supersedes": ids[2]}))]))
        .remove(0);
    ann.station.write("before", ann.station.cli(&["memory", "export"]));
    ann.station.cli(&["memory", "forget", text(&ids[1]), text(&newer), "--yes"]);
    assert_eq!(all(&ann), [""; 0]);
    let last = ann.remember(json!([step("latest")]));
    ann.remember(json!([{"retracts": last}]));
    ann.station.cli(&["memory", "import", "--from", "before", "--merge"]);
    assert_eq!(all(&ann), [""; 0]);
    ann.station.assert_no_file_has("tangerin");

    let other = alone(json!({}));
    other.station.write("after", ann.station.cli(&["memory", "export"]));
    other.station.cli(&["memory", "import", "--from", "after", "--workspace", "."]);
    assert_eq!(other.recall(json!({"include_expired": true})), ["latest", "replaced", "outdated"]);
    assert_eq!(all(&other), [""; 0]);
}

#[test]
fn a_shared_record_and_its_original_are_erased_at_a_station_that_is_away_after_the_collabs_end() {
    let (ann, bo, collab) = pair(json!({}));
    let original = ann
        .remember(json!([fact("The box is tangerineotter"), shared(fact("kept"), &collab)]))
        .remove(0);
    ann.station.cli(&["memory", "share", text(&original), "release"]);
    until("the copy", || all(&bo).len() == 2);
    ann.ok("ws_end_collab", json!({"collabId": collab}));
    until("the end", || bo.entry(&collab)["state"] != "active");
    bo.station.cli(&["core", "stop"]);

    assert!(forget(&ann, &original).starts_with("Records erased: 2."));
    ann.station.assert_no_file_has("tangerineott");
    ann.station.kill_core();
    for session in [&ann, &bo] {
        session.status();
    }
    until("it is erased there", || bo.station.files_with("tangerineott").is_empty());
    assert_eq!([all(&ann), all(&bo)], [["kept"]; 2]);
}

#[test]
fn text_that_is_also_in_mail_is_pointed_out() {
    let (ann, _bo, collab) = pair(json!({}));
    ann.send(&collab, "The box is tangerineotter");
    let id = ann.remember(json!([fact("The box is tangerineotter")])).remove(0);
    assert!(forget(&ann, &id).contains("station.db"));
}
