//! The group's branch, beside the user's own.

use serde_json::json;

use super::{CHECK, plan_checked_by, station_with};
use crate::support::{
    Session, Station, items,
    plan::{Plan, master_in, shell, writes},
    text, until,
};

#[test]
fn a_plan_lands_on_one_branch_that_the_last_notice_merges() {
    let station = station_with(json!({}));
    let (_, repository) = master_in(&station, "app");
    shell(&repository, "echo mine > unsaved");
    let plan = Plan::new(&station, json!({"check": CHECK}));
    assert!(plan.created["warnings"].to_string().contains("uncommitted"));
    let own = || shell(&repository, "git rev-parse HEAD; git status --porcelain --branch");
    let before = own();

    let worker = plan.spawn("w");
    let odd_id = "../$(touch x) --force";
    plan.send("task", odd_id, json!({}));
    plan.send("task", "api", json!({"dependsOn": [odd_id], "check": "test -f schema -a -f api"}));
    worker.does(odd_id, &writes("schema", "fine"));
    worker.does("api", &writes("api", "fine"));
    let verified = plan.reaches("api", "done")["verified"].take();
    let head = shell(&repository, &format!("git rev-parse {}", text(&plan.created["branch"])));
    assert_eq!(
        [&verified["commit"], &verified["command"], &verified["exitCode"], &verified["files"]],
        [&json!(head), &json!("test -f schema -a -f api"), &json!(0), &json!(["api"])]
    );
    assert_eq!(own(), before);

    let told = plan.told("dispatch-plan-finished");
    assert!(told.contains("2 files changed"), "{told}");
    let branch = plan.branch();
    let by_hand = format!("git switch -q {branch}; {}; git switch -q -", writes("unchecked", "x"));
    shell(&worker.folder, &by_hand);
    shell(&repository, told.rsplit(": ").next().unwrap());
    assert!(repository.join("api").exists());
    assert!(!repository.join("unchecked").exists());
    plan.boss.ok("ws_end_collab", json!({"collabId": plan.created["collabId"]}));
    until("only the group's branch is left", || {
        shell(&repository, "git branch --list 'ws*'") == text(&plan.created["branch"])
    });
}

#[test]
fn the_master_is_woken_only_by_the_end_of_the_plan() {
    let station = station_with(json!({"cwd": "~/app"}));
    shell(
        station.home(),
        "git init -qb main; echo '*' > .gitignore; git commit -qm first --allow-empty; git clone -q . app",
    );
    let boss = station.master("boss");
    let created =
        boss.ok("ws_create_collab", json!({"mode": "dispatch", "name": "plan", "check": CHECK}));
    let plan = Plan { boss, repository: station.home().into(), created };
    // The launcher's folder is another clone, so the commits are copied both ways.
    let worker = plan.spawn("w");
    for id in ["a", "b"] {
        plan.send("task", id, json!({}));
    }
    for id in ["a", "b"] {
        worker.next_work();
        worker.report("progress", id, "half way");
        worker.answer(id, &writes(id, "fine"));
    }
    let push = plan.boss.pushed("dispatch-plan-finished");
    assert_eq!((plan.boss.pushes().len(), push.matches("dispatch-task-landed").count()), (1, 2));
    assert_eq!(plan.landed(), "a b");
}

#[test]
fn a_branch_that_the_user_has_checked_out_waits_and_keeps_their_commits() {
    let plan = plan_checked_by(CHECK);
    let worker = plan.spawn("w");
    shell(&plan.repository, &format!("git checkout -q {}", plan.branch()));
    plan.send("task", "A", json!({}));
    worker.does("A", &writes("a", "fine"));
    assert!(plan.told("dispatch-landing-held").contains("checked out"));
    assert_eq!(shell(&plan.repository, "git status --porcelain"), "");

    shell(&plan.repository, &format!("{}; git checkout -q main", writes("by-hand", "fine")));
    plan.reaches("A", "done");
    assert_eq!(plan.landed(), "a by-hand");
    assert_eq!(plan.boss.notices("dispatch-landing-held").len(), 1);
    assert_eq!(plan.boss.notices("dispatch-branch-moved").len(), 1);

    // The next task starts from a commit that was added meanwhile, and a deleted branch is made again.
    let branch = plan.branch();
    shell(
        &plan.repository,
        &format!("git checkout -q {branch}; {}; git checkout -q main", writes("fix", "fine")),
    );
    plan.send("task", "B", json!({}));
    shell(&plan.repository, &format!("git branch -qD {branch}"));
    worker.does("B", &format!("test -f fix; {}", writes("b", "fine")));
    plan.reaches("B", "done");
    assert_eq!(plan.landed(), "a b by-hand fix");
}

#[test]
fn a_task_that_is_checked_again_keeps_its_turn() {
    let plan = plan_checked_by("echo quick >> ~/checks");
    let station = &plan.boss.station;
    let [slow, quick] = ["slow", "quick"].map(|name| plan.spawn(name));
    let runs_of = |name| station.read("checks").matches(name).count();
    let run_quickly = |id| {
        plan.send("task", id, json!({"toSessionIds": ["quick"]}));
        quick.does(id, &writes(id, "fine"));
    };
    station.write("hold-slow", "");
    plan.send("task", "S", json!({"toSessionIds": ["slow"], "check": "echo slow >> ~/checks; test -f q1 && touch ~/hold-slow; while test -f ~/hold-slow; do sleep 0.05; done"}));
    slow.does("S", &writes("s", "fine"));
    until("its check runs", || runs_of("slow") == 1);
    run_quickly("q1");
    plan.reaches("q1", "done");

    shell(station.home(), "rm hold-slow");
    until("it is checked again", || {
        runs_of("slow") == 2 && station.home().join("hold-slow").exists()
    });
    run_quickly("q2");
    until("the other has passed", || runs_of("quick") == 2);
    shell(station.home(), "rm hold-slow");
    plan.reaches("q2", "done");
    assert_eq!((runs_of("slow"), plan.landed().as_str()), (2, "q1 q2 s"));
}

#[test]
fn a_tasks_own_check_gives_the_group_its_branch_and_needs_a_repository() {
    let plan = Plan::new(&station_with(json!({})), json!({}));
    assert!(plan.created["branch"].is_null());
    let worker = plan.spawn("w");
    plan.send("task", "A", json!({"check": CHECK}));
    worker.does("A", &writes("a", "fine"));
    plan.reaches("A", "done");
    assert_eq!(plan.landed(), "a");

    let boss = Station::new("bare", json!({})).master("boss");
    let create = json!({"mode": "dispatch", "name": "plan", "check": CHECK});
    assert!(
        boss.refused("invalid-argument", "ws_create_collab", create).contains("git repository")
    );
    boss.refused(
        "dispatch-field-refused",
        "ws_create_collab",
        json!({"name": "n", "topic": "t", "check": "x"}),
    );
}

#[test]
fn each_project_has_its_own_group_and_its_own_workers() {
    let station = station_with(json!({}));
    let projects = ["one", "two"].map(|name| {
        let (boss, folder) = master_in(&station, name);
        boss.ok("ws_create_collab", json!({"mode": "dispatch", "name": name, "autoClaim": true}));
        (boss, folder, name)
    });
    let mut volunteers = Vec::new();
    for (boss, folder, name) in &projects {
        let mut bridge = station.command();
        bridge
            .current_dir(folder)
            .env("WAYSTATION_ROLE", "worker")
            .env("WAYSTATION_SESSION_NAME", name);
        volunteers.push(Session::start(&station, bridge, "plain", name, ""));
        boss.ok("ws_dispatch_spawn", json!({"name": "w", "worktree": true}));
    }
    for (boss, _, name) in &projects {
        until("both are bound", || items(&boss.status()["dispatch"]["slaves"]).len() == 2);
        let group = boss.status()["dispatch"].take();
        let mut workers: Vec<_> =
            items(&group["slaves"]).iter().map(|it| text(&it["name"])).collect();
        workers.sort();
        assert_eq!((text(&group["name"]), workers), (*name, vec![*name, "w"]));
    }
    let (rival, _) = master_in(&station, "one");
    rival.refused(
        "dispatch-master-active",
        "ws_create_collab",
        json!({"mode": "dispatch", "name": "x"}),
    );
    until("the mirror has both", || {
        station.json(".waystation/dispatch/state.json")["others"][0].is_object()
    });
}
