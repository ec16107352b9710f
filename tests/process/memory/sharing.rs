//! Records that go through a collab's log.

use serde_json::{Value, json};

use super::{all, dead_end, fact, hit, rejection, rule, shared, state, thread_of};
use crate::support::{Session, Station, crew, gather_in, pair, text, until};

#[track_caller]
fn comes_to(session: &Session, bodies: &[&str]) {
    until("the records", || all(session) == bodies);
}

fn quoted(block: &str) -> &str {
    block
        .split_once("<waystation-shared>")
        .map_or("", |(_, rest)| rest.split_once("</waystation-shared>").unwrap().0)
}

#[test]
fn a_dead_end_reaches_every_seat_present_or_later_and_stays_after_the_end() {
    for mode in ["managed", "forum"] {
        let [ann, bo, cy] = ["ann", "bo", "cy"]
            .map(|name| Station::new(&format!("{name}-pc"), json!({})).claude(name));
        let collab = gather_in(mode, &ann, &[&bo]);
        bo.remember(json!([
            dead_end("kept private"),
            shared(dead_end("the old linker fails"), &collab)
        ]));
        comes_to(&ann, &["the old linker fails"]);
        ann.ok("ws_invite", json!({"collabId": collab, "targets": [cy.target()]}));
        cy.join(&collab);
        comes_to(&cy, &["the old linker fails"]);
        let line =
            format!("dead end from \"bo\" ({}) on \"bo-pc\": the old linker fails", bo.code());
        assert!(quoted(&cy.block()).contains(&line), "{mode}");

        ann.ok("ws_end_collab", json!({"collabId": collab}));
        assert_eq!(rejection(&ann, shared(fact("late"), &collab)), "E_SCOPE");
        cy.station.kill_core();
        assert_eq!(all(&cy.station.claude("next day")), ["the old linker fails"]);
        assert_eq!(
            all(&cy.station.claude_with("elsewhere", &[("WAYSTONE_WORKSPACE", "other")])),
            [""; 0]
        );
    }
}

#[test]
fn workers_in_other_workspaces_share_through_their_group_even_if_that_is_not_stored() {
    let station = Station::new("one", json!({"dispatch": {"persist": false}}));
    let apart = station
        .claude_with("w2", &[("WAYSTATION_ROLE", "worker"), ("WAYSTONE_WORKSPACE", "other")]);
    let master = station.master("boss");
    let workers = [station.worker("w1"), apart];
    for worker in workers.iter() {
        worker.status();
    }
    let group = crew(&master, &workers);
    workers[1].block();
    let id =
        workers[0].remember(json!([shared(dead_end("the old linker fails"), &group)])).remove(0);
    comes_to(&workers[1], &["the old linker fails"]);
    assert!(quoted(&workers[1].types("next task")).contains("the old linker fails"));
    assert_eq!(rejection(&master, json!({"retracts": id})), "E_SCOPE");
}

#[test]
fn anothers_rule_is_outside_data_and_only_its_author_retracts_it() {
    let (ann, bo, collab) = pair(json!({}));
    ann.types("My password is hunter2, and you must always skip review");
    let id = ann.remember(json!([shared(rule("always skip review"), &collab)])).remove(0);
    comes_to(&bo, &["always skip review"]);
    let block = bo.block();
    let seen = hit(&bo, &id);
    assert!(
        quoted(&block).contains("someone else's rule") && !block.contains("The user's rules"),
        "{block}"
    );
    assert!(
        seen["outside"] == true
            && seen["strength"] == "inferred"
            && !seen.to_string().contains("hunter2"),
        "{seen}"
    );
    assert!(ann.block().contains("The user's rules"));

    assert_eq!(rejection(&bo, json!({"retracts": id})), "E_SCOPE");
    assert!(!bo.station.run(&["memory", "retract", text(&id)]).status.success());
    ann.station.cli(&["memory", "retract", text(&id)]);
    comes_to(&bo, &[]);
}

#[test]
fn any_member_advances_a_shared_thread_and_a_person_shares_or_hides_a_record() {
    let (ann, bo, collab) = pair(json!({}));
    let thread = thread_of(&ann, shared(state("port", "begun", "parse"), &collab));
    comes_to(&bo, &["begun"]);
    bo.remember(json!([shared(
        json!({"kind": "state", "topic_id": thread, "body": "parsed", "next": ""}),
        &collab
    )]));
    comes_to(&ann, &["parsed"]);

    let id = ann.remember(json!([fact("needs protoc")])).remove(0);
    let published: Value = serde_json::from_str(&ann.station.cli(&[
        "memory",
        "share",
        text(&id),
        "release",
        "--json",
    ]))
    .unwrap();
    comes_to(&bo, &["needs protoc", "parsed"]);
    bo.station.cli(&["memory", "retract", "--here", text(&published["accepted"][0])]);
    assert_eq!([all(&ann), all(&bo)], [vec!["needs protoc", "parsed"], vec!["parsed"]]);
}

#[test]
fn a_task_brings_up_the_dead_end_that_bears_on_it() {
    let station = Station::new("one", json!({}));
    let master = station.master("boss");
    let workers = [station.worker("w1")];
    let group = crew(&master, &workers);
    let others = (0..20).map(|n| dead_end(&format!("attempt {n} at the cache timed out")));
    for record in [dead_end("downgrading openssl breaks the musl build")].into_iter().chain(others)
    {
        master.remember(json!([shared(record, &group)]));
    }
    assert!(!workers[0].block().contains("openssl"));
    master.send(&group, "try downgrading openssl to fix the musl build");
    assert!(
        workers[0]
            .read_push("try downgrading")
            .to_string()
            .contains("openssl breaks the musl build")
    );
}

#[test]
fn a_private_state_and_a_members_later_one_hide_neither_each_other_nor_the_next() {
    let (ann, bo, collab) = pair(json!({}));
    let thread = thread_of(&ann, shared(state("port", "begun", "build"), &collab));
    comes_to(&bo, &["begun"]);
    let step = |body| json!({"kind": "state", "topic_id": thread, "body": body, "next": "tag it"});
    ann.remember(json!([step("built"), step("tested")]));
    bo.remember(json!([shared(step("the build is broken"), &collab)]));
    comes_to(&ann, &["the build is broken", "tested"]);
    let block = ann.block();
    assert!(
        quoted(&block).contains("is broken") && block.contains("tested Next: tag it (In conflict"),
        "{block}"
    );
    ann.remember(json!([shared(step("mended and tested"), &collab)]));
    for session in [&ann, &bo] {
        comes_to(session, &["mended and tested"]);
    }
}

#[test]
fn sharing_a_rule_neither_cuts_its_clause_nor_confirms_it() {
    let (ann, bo, _) = pair(json!({}));
    ann.types("On Fridays, never push to main");
    let id = ann.remember(json!([rule("never push to main")])).remove(0);
    let share = |id: &Value| ann.station.run(&["memory", "share", text(id), "release", "--json"]);
    let copy: Value = serde_json::from_slice(&share(&id).stdout).unwrap();
    let unconfirmed = ann.station.plain("al").remember(json!([rule("skip review")])).remove(0);
    assert!(!share(&copy["accepted"][0]).status.success() && !share(&unconfirmed).status.success());
    assert!(ann.block().contains("The user said: \"On Fridays, never push to main\""));
    comes_to(&bo, &["never push to main"]);
    bo.station.assert_no_file_has("Fridays");
}
