//! One memory on paired stations.

use serde_json::{Value, json};

use super::{
    all, fact, shared, state, warnings,
    workspaces::{git, repository, session_in},
    write,
};
use crate::support::{Session, Station, gather, items, outcome, pair_stations, text, until};

fn clone_of_app(station: &Station, origin: &Station, folder: &str) -> Session {
    git(station, &format!("clone {} {folder}", origin.home().join("app").display()));
    git(station, &format!("-C {folder} remote set-url origin git@example.invalid:team/app.git"));
    let session = session_in(station, folder);
    all(&session);
    session
}

/// A session in one project on each of two stations, which are not paired yet.
fn machines(settings: Value) -> (Session, Session) {
    let [laptop, desk] =
        [("laptop", json!({})), ("desk", settings)].map(|(name, it)| Station::new(name, it));
    repository(&laptop, "app");
    git(&laptop, "-C app remote add origin https://example.invalid/team/app");
    (session_in(&laptop, "app"), clone_of_app(&desk, &laptop, "clone"))
}

fn memory(station: &Station, folder: &str, arguments: &[&str]) -> String {
    let (code, said) = outcome(
        station.command().current_dir(station.home().join(folder)).arg("memory").args(arguments),
    );
    assert_eq!(code, 0, "{said}");
    said
}

fn await_record(session: &Session, body: &str) {
    until(body, || all(session).iter().any(|own| own == body));
}

/// Global rules are fetched first and projects right after, so two rules in turn show that a whole fetch has ended.
fn await_fetch(from: &Station, by: &Session) {
    for _ in 0..2 {
        let rule = format!("Keep {}", uuid::Uuid::new_v4().simple());
        from.cli(&["memory", "add", &rule, "--global"]);
        await_record(by, &rule);
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs git, which Wine lacks")]
fn rules_stay_rules_and_a_machine_gets_only_the_projects_that_it_has_opened() {
    let (here, there) = machines(json!({}));
    let (laptop, desk) = (&here.station, &there.station);
    repository(laptop, "diary");
    session_in(laptop, "diary").remember(json!([fact("mark-private")]));
    memory(laptop, "app", &["add", "Never force-push"]);
    for station in [laptop, desk] {
        station.cli(&["memory", "add", "Sign all commits", "--global"]);
    }
    assert!(laptop.cli(&["pair"]).contains("share their memory"));
    pair_stations(laptop, desk);

    await_fetch(laptop, &there);
    let block = memory(desk, "clone", &["block"]);
    assert_eq!(block.matches("Sign all commits").count(), 1);
    assert!(block.contains("rules for this project\n- Never force-push"), "{block}");
    desk.assert_no_file_has("mark-private");
    until("both are listed", || {
        let listed = memory(laptop, "app", &["workspaces"]);
        listed.contains("in step with desk") && listed.contains("only here")
    });

    git(desk, &format!("clone {}", laptop.home().join("diary").display()));
    await_record(&session_in(desk, "diary"), "mark-private");
}

#[test]
#[cfg_attr(windows, ignore = "needs git, which Wine lacks")]
fn threads_begun_apart_under_one_name_are_one_thread_with_a_conflict() {
    let (here, there) = machines(json!({}));
    here.remember(json!([state("port", "on the laptop", "go")]));
    there.remember(json!([state("port", "on the desk", "go")]));
    pair_stations(&here.station, &there.station);
    until("both have come", || memory(&here.station, "app", &["list"]).contains("on the desk"));

    let next = |body| json!({"kind": "state", "topic": "port", "body": body, "next": "go"});
    assert_eq!(warnings(&write(&here, next("unaware"))), ["state_conflict"]);
    write(&here, next("covers both"));
    until("it is settled there too", || all(&there) == ["covers both"]);
}

#[test]
#[cfg_attr(windows, ignore = "needs git, which Wine lacks")]
fn an_erasure_reaches_a_station_that_was_away_and_the_copy_that_it_made() {
    let (here, there) = machines(json!({}));
    let (laptop, desk) = (&here.station, &there.station);
    pair_stations(laptop, desk);
    memory(laptop, "app", &["add", "Never call tangerineotter"]);
    let ended = here.remember(json!([fact("the old linker")]));
    await_record(&there, "the old linker");
    let rule = there.ok("waystone_recall", json!({"kind": "rule"}))["hits"][0]["id"].take();

    memory(desk, "clone", &["sync", "off"]);
    memory(desk, "clone", &["add", text(&rule)]);
    assert!(
        memory(laptop, "app", &["forget", text(&rule), "--yes"])
            .contains("has not erased them yet")
    );
    memory(laptop, "app", &["retract", text(&ended[0])]);
    assert!(memory(laptop, "app", &["workspaces"]).contains("desk is 2 behind"));
    assert!(memory(desk, "clone", &["workspaces"]).contains("kept at home"));

    memory(desk, "clone", &["sync", "on"]);
    for session in [&there, &here] {
        await_fetch(desk, &here);
        until("it is erased", || session.station.files_with("tangerineotter").is_empty());
        until("it is retracted", || session.recall(json!({"scope": "workspace"})).is_empty());
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs git, which Wine lacks")]
fn a_mark_or_the_setting_keeps_records_at_home_both_ways() {
    let (here, there) = machines(json!({"memory": {"sync": "never"}}));
    let (laptop, desk) = (&here.station, &there.station);
    here.remember(json!([fact("mark-laptop")]));
    there.remember(json!([fact("mark-desk")]));
    desk.cli(&["memory", "add", "Keep mark-global", "--global"]);
    pair_stations(laptop, desk);
    assert!(desk.cli(&["pair"]).contains("not shared"));
    assert!(here.write_to("plain@desk", "hello")["ok"] == true);
    laptop.assert_no_file_has("mark-global");

    memory(desk, "clone", &["sync", "off"]);
    desk.configure("memory", json!({"sync": true}));
    await_fetch(desk, &here);
    await_fetch(laptop, &there);
    laptop.assert_no_file_has("mark-desk");
    desk.assert_no_file_has("mark-laptop");
}

#[test]
#[cfg_attr(windows, ignore = "needs git, which Wine lacks")]
fn what_another_person_has_shared_stays_outside_data_and_a_mere_member_gets_nothing() {
    let (here, there) = machines(json!({}));
    pair_stations(&here.station, &there.station);
    let office = Station::new("office", json!({}));
    let other = clone_of_app(&office, &here.station, "app");
    here.remember(json!([fact("mark-own")]));
    let collab = gather(&here, &[&other]);
    other.remember(json!([shared(fact("from the office"), &collab)]));

    await_record(&there, "from the office");
    let hits = there.ok("waystone_recall", json!({"query": "office"}));
    assert_eq!(items(&hits["hits"])[0]["outside"], true);
    office.assert_no_file_has("mark-own");
}

#[test]
#[cfg_attr(windows, ignore = "needs git, which Wine lacks")]
fn a_rule_that_comes_through_a_collab_first_is_a_rule_all_the_same_and_ends_everywhere() {
    let (here, there) = machines(json!({}));
    let (laptop, desk) = (&here.station, &there.station);
    pair_stations(laptop, desk);
    let collab = gather(&here, &[&there]);
    memory(laptop, "app", &["add", "Never push on Fridays"]);
    let rule =
        |session: &Session| session.ok("waystone_recall", json!({"kind": "rule"}))["hits"].take();
    await_record(&there, "Never push on Fridays");

    memory(desk, "clone", &["sync", "off"]);
    memory(laptop, "app", &["share", text(&rule(&here)[0]["id"]), text(&collab)]);
    until("the collab has brought it", || items(&rule(&there)).len() == 2);
    memory(desk, "clone", &["sync", "on"]);
    until("it is one rule", || {
        items(&rule(&there)).len() == 1 && rule(&there)[0]["outside"].is_null()
    });

    memory(laptop, "app", &["retract", text(&rule(&here)[0]["id"])]);
    until("it has ended", || all(&there).is_empty());
}

#[test]
#[cfg_attr(windows, ignore = "needs git, which Wine lacks")]
fn erasing_a_confirmed_rule_elsewhere_erases_the_pending_one_too() {
    let (here, there) = machines(json!({}));
    pair_stations(&here.station, &there.station);
    let pending = here.remember(json!([super::rule("Never call tangerineotter")]));
    memory(&here.station, "app", &["add", text(&pending[0])]);
    await_record(&there, "Never call tangerineotter");

    let rule = there.ok("waystone_recall", json!({}))["hits"][0]["id"].take();
    memory(&there.station, "clone", &["forget", text(&rule), "--yes"]);
    until("it is erased", || !memory(&here.station, "app", &["export"]).contains("tangerineotter"));
}

#[test]
#[cfg_attr(windows, ignore = "needs git, which Wine lacks")]
fn the_twin_of_a_project_that_stays_at_home_is_not_taken_for_it() {
    let [laptop, desk] = ["laptop", "desk"].map(|name| Station::new(name, json!({})));
    repository(&laptop, "template");
    let site = |station, folder: &str, body| {
        git(station, &format!("clone {} {folder}", laptop.home().join("template").display()));
        git(station, &format!("-C {folder} remote remove origin"));
        let session = session_in(station, folder);
        session.remember(json!([fact(body)]));
        session
    };
    let [_, second] =
        [site(&laptop, "one/site", "mark-first"), site(&laptop, "two/site", "mark-second")];
    let there = site(&desk, "one/site", "mark-desk");
    memory(&laptop, "one/site", &["sync", "off"]);
    pair_stations(&laptop, &desk);

    await_fetch(&laptop, &there);
    await_fetch(&desk, &second);
    desk.assert_no_file_has("mark-second");
    laptop.assert_no_file_has("mark-desk");
}
