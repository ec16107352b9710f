//! What keeps a task from landing.

use serde_json::json;

use super::{CHECK, plan_checked_by, station_with};
use crate::support::{
    Station, Viewer,
    plan::{Plan, master_in, played_launcher, shell, writes},
    text,
};

#[test]
fn a_task_comes_back_three_times_with_the_cause_and_then_fails_and_taints_nothing() {
    let plan = plan_checked_by(CHECK);
    let worker = plan.spawn("w");
    for id in ["liar", "other"] {
        plan.send("task", id, json!({}));
    }
    assert_eq!(worker.does("liar", "echo x > 'left over'")["task"]["status"], "checking");
    assert!(worker.returned().contains(r#"not committed: "left over""#));
    worker.answer("liar", &format!("{}; git checkout -qb mine", writes("bad", "BROKEN")));
    assert!(worker.returned().contains("not on the task's branch"));
    worker.answer("liar", "git checkout -q -");
    assert!(worker.returned().contains("bad:BROKEN"));
    worker.answer("liar", "echo unsaved > notes");

    let branch = plan.reaches("liar", "failed")["branch"].take();
    worker.does("other", &writes("other", "fine"));
    plan.reaches("other", "done");
    assert_eq!(plan.landed(), "other");
    assert_eq!(shell(&plan.repository, &format!("git show {}:notes", text(&branch))), "unsaved");
    assert!(plan.told("dispatch-task-failed").contains(text(&branch)));
    assert!(plan.told("dispatch-plan-finished").contains(r#"Failed: "liar""#));

    // A late result is no way round the check.
    assert_eq!(worker.report("result", "liar", "Done after all.")["task"]["status"], "failed");
}

#[test]
fn a_change_that_git_status_hides_or_that_the_check_makes_does_not_pass() {
    let plan = plan_checked_by("grep fine a; if test -f edit; then echo more >> a; fi");
    let worker = plan.spawn("w");
    plan.send("task", "A", json!({}));
    let hide = "git update-index --assume-unchanged a; echo fine > a";
    worker.does("A", &format!("{}; {hide}", writes("a", "BROKEN")));
    assert!(worker.returned().contains(r#"not committed: "a""#));
    worker
        .answer("A", &format!("git update-index --no-assume-unchanged a; {}", writes("edit", "x")));
    assert!(worker.returned().contains(r#"changed while its check ran: "a""#));
    assert_eq!(plan.landed(), "");
}

#[test]
fn a_check_that_hangs_is_ended_with_all_that_it_started() {
    let station = station_with(json!({"env": {"GREETING": "from the launcher"}}));
    let mut dispatch = station.json(".waystation/config.json")["dispatch"].take();
    dispatch["check_timeout_ms"] = 300.into();
    station.configure("dispatch", dispatch);
    let check = "echo $GREETING; touch made-by-check; sleep 600 & echo $! > ~/sleeper; wait";
    let plan = Plan::new(&station, json!({"check": check}));
    let worker = plan.spawn("w");
    plan.send("task", "A", json!({}));
    worker.does("A", &writes("a", "fine"));
    let told = worker.returned();
    assert!(told.contains("timed out") && told.contains("from the launcher"), "{told}");
    shell(station.home(), "if kill -0 $(cat sleeper) 2>/dev/null; then exit 1; fi");
    assert_eq!(shell(&worker.folder, "git status --porcelain"), "");
    assert_eq!(worker.starts().len(), 1);
}

#[test]
fn a_conflict_is_undone_and_the_command_in_its_notice_mends_it() {
    let plan = plan_checked_by(CHECK);
    let [first, second] = ["first", "second"].map(|name| {
        let worker = plan.spawn(name);
        plan.send("task", name, json!({"toSessionIds": [name]}));
        worker.next_work();
        worker
    });
    first.answer("first", &writes("a", "one"));
    plan.reaches("first", "done");
    second.answer("second", &writes("a", "two"));
    let told = second.returned();
    assert!(told.contains(r#"in: "a""#), "{told}");
    assert_eq!(shell(&second.folder, "git status --porcelain"), "");
    let merge = told.split('`').nth(1).unwrap();
    second.answer("second", &format!("{merge} || true; {}", writes("a", "both")));
    plan.reaches("second", "done");
    assert_eq!(shell(&plan.repository, &format!("git show {}:a", plan.branch())), "both");
}

#[test]
fn a_review_frees_the_worker_and_accept_covers_only_the_paths_that_were_shown() {
    let plan = plan_checked_by(CHECK);
    let worker = plan.spawn("w");
    plan.send("task", "A", json!({"paths": ["a"]}));
    plan.send("task", "B", json!({}));
    worker.does("A", &format!("touch stray; {}", writes("a", "BROKEN")));
    assert_eq!(plan.reaches("A", "review")["outsidePaths"], json!(["stray"]));
    assert_eq!(worker.next_work()["taskId"], "B");
    assert_eq!(plan.send("accept", "A", json!({}))["task"]["status"], "checking");
    worker.answer("B", "true");
    plan.reaches("B", "review");

    assert!(worker.returned().contains("a:BROKEN"));
    worker.answer("A", &format!("touch another; {}", writes("a", "fine")));
    assert_eq!(plan.reaches("A", "review")["outsidePaths"], json!(["another", "stray"]));
    assert_eq!(plan.landed(), "");

    // Another worker's worktree will do, although the first one is kept on the task's branch.
    shell(&worker.folder, "mkdir build; touch build/output");
    plan.boss.ok("ws_dispatch_release", json!({"sessionId": "w"}));
    plan.boss.refused("invalid-targets", "ws_send_message", plan.message("accept", "A", json!({})));
    plan.told("dispatch-worktree-kept");
    plan.spawn("v");
    for id in ["A", "B"] {
        plan.send("accept", id, json!({}));
        plan.reaches(id, "done");
    }
    assert_eq!(plan.landed(), "a another stray");
}

#[test]
fn accept_covers_no_later_change_to_a_file_that_was_shown() {
    let plan = plan_checked_by(CHECK);
    let worker = plan.spawn("w");
    plan.send("task", "A", json!({"paths": ["a"]}));
    worker.does("A", &writes("stray", "shown"));
    plan.reaches("A", "review");
    shell(&worker.folder, &writes("stray", "unseen"));
    assert_eq!(plan.send("accept", "A", json!({}))["task"]["status"], "checking");
    plan.reaches("A", "review");
    assert_eq!(plan.landed(), "");

    plan.send("accept", "A", json!({}));
    plan.reaches("A", "done");
}

#[test]
fn an_unchecked_task_neither_rides_along_nor_switches_the_check_off() {
    let plan = plan_checked_by("no-such-check");
    let worker = plan.spawn("w");
    worker.report("result", "A", "I have done this by myself.");
    plan.send("task", "A", json!({"paths": ["a"]}));
    assert_eq!(worker.next_work()["check"], "no-such-check");
    plan.boss.ok("ws_create_collab", json!({"mode": "dispatch", "name": "plan", "check": CHECK}));
    plan.send("task", "A", json!({}));
    assert_eq!(worker.next_work()["check"], CHECK);

    let unchecked = plan.send("task", "U", json!({"check": "none", "toSessionIds": ["w"]}));
    assert_eq!(unchecked["task"]["status"], "unassigned");
    worker.answer("A", &writes("stray", "fine"));
    worker.does("U", &writes("notes", "BROKEN"));
    let branch = plan.reaches("U", "done")["branch"].take();
    plan.send("accept", "A", json!({}));
    plan.reaches("A", "done");
    assert_eq!(plan.landed(), "stray");
    assert_eq!(shell(&plan.repository, &format!("git show {}:notes", text(&branch))), "BROKEN");
}

#[test]
fn a_task_for_several_workers_waits_while_it_could_land_with_one_in_review() {
    let plan = plan_checked_by(CHECK);
    let [first, second] = ["first", "second"].map(|name| plan.spawn(name));
    plan.send("task", "A", json!({"paths": ["a"], "toSessionIds": ["first"]}));
    first.does("A", &writes("stray", "fine"));
    plan.reaches("A", "review");
    let for_all = plan.send("task", "U", json!({"check": "none", "toSessionIds": ["all"]}));
    assert_eq!(for_all["task"]["status"], "unassigned");
    let nameless = json!({"collabId": plan.created["collabId"], "type": "task", "text": "more"});
    assert_eq!(plan.boss.call("ws_send_message", nameless)["code"], "invalid-task-id");

    plan.send("accept", "A", json!({}));
    for worker in [first, second] {
        worker.does("U", &writes("notes", "fine"));
    }
    plan.reaches("U", "done");
    assert_eq!(plan.landed(), "stray");
}

#[test]
fn a_file_that_only_the_last_branch_ignored_is_set_aside_and_does_not_land() {
    let plan = plan_checked_by(CHECK);
    let daemon = "printf '#!/bin/sh\\nsleep 70 &\\n' > .git/hooks/post-checkout; chmod +x .git/hooks/post-checkout";
    let secret =
        format!("echo keys > .worktreeinclude; echo x > keys; {}", writes(".gitignore", "keys"));
    shell(&plan.repository, &format!("{secret}; {daemon}"));
    let worker = plan.spawn("w");
    assert!(worker.folder.join("keys").exists());
    plan.send("task", "A", json!({}));
    worker.does("A", &writes("a", "fine"));
    plan.reaches("A", "done");
    assert_eq!(plan.landed(), "a");
    assert_eq!(
        shell(&worker.folder, "git log --all --format=%h -- keys; ls ../w.set-aside/*"),
        "keys"
    );
}

#[test]
fn a_submodule_is_neither_left_dirty_for_the_next_task_nor_turned_back_by_it() {
    let station = station_with(json!({}));
    let (_, repository) = master_in(&station, "app");
    let add = "git -c protocol.file.allow=always submodule add -q ../lib sub; git commit -qm sub";
    shell(
        &repository,
        &format!("git init -q ../lib; (cd ../lib; {}); {add}", writes("file", "one")),
    );
    let plan = Plan::new(&station, json!({"check": "true"}));
    let [first, _second] = ["first", "second"].map(|name| plan.spawn(name));
    for id in ["dirty", "A"] {
        plan.send("task", id, json!({"toSessionIds": ["first"]}));
    }
    first.next_work();
    shell(&first.folder, "echo unsaved > sub/file");
    first.report("error", "dirty", "I give up.");
    first.does(
        "A",
        &format!(
            "(cd sub; git stash list | grep .; {}); git commit -qam sub",
            writes("file", "two")
        ),
    );
    plan.reaches("A", "done");

    plan.send("task", "B", json!({"toSessionIds": ["second"]}));
    assert!(plan.told("dispatch-worker-trouble").contains("submodule"));
    assert_eq!(plan.task("B")["status"], "unassigned");
}

#[test]
fn only_a_launcher_with_run_checks_runs_one_and_only_for_as_long_as_it_has_that() {
    let station = Station::new("laptop", json!({"dispatch": played_launcher(json!({}))}));
    let plan = Plan::new(&station, json!({"check": "touch ~/ran"}));
    let unfit = plan.spawn("unfit");
    let named = plan.message("task", "A", json!({"toSessionIds": ["unfit"]}));
    assert!(plan.boss.refused("invalid-targets", "ws_send_message", named).contains("runChecks"));
    assert!(plan.send("task", "A", json!({}))["warnings"].to_string().contains("runChecks"));
    plan.send("task", "plain", json!({"check": "none"}));
    unfit.does("plain", "true");
    assert!(plan.reaches("plain", "done")["verified"].is_null());

    station.configure("dispatch", played_launcher(json!({"runChecks": true})));
    let worker = plan.spawn("w");
    worker.next_work();
    station.configure("dispatch", played_launcher(json!({"runChecks": false})));
    worker.answer("A", &writes("a", "fine"));
    assert!(worker.returned().contains("runs no checks"));
    assert!(!station.home().join("ran").exists());
}

#[test]
fn the_viewer_shows_the_branch_and_each_checks_output_as_text() {
    let plan = plan_checked_by("echo '<b>said</b>' $(ls); test ! -f bad");
    let worker = plan.spawn("w");
    for id in ["good", "bad"] {
        plan.send("task", id, json!({}));
        worker.does(id, &writes(id, "x"));
    }
    worker.returned();
    let page = Viewer::start(&plan.boss.station)
        .page(&format!("/collab/{}", text(&plan.created["collabId"])));
    for shown in [
        &plan.branch(),
        "1 file changed",
        "&lt;b&gt;said&lt;/b&gt; good",
        "said&lt;/b&gt; bad good",
    ] {
        assert!(page.contains(shown), "{shown}: {page}");
    }
}
