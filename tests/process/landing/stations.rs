//! Commits between stations.

use serde_json::json;

use super::{CHECK, plan_checked_by};
use crate::{
    support::{
        Station,
        plan::{Plan, played_launcher, shell, writes},
        until,
    },
    team::allow,
};

/// A station whose launcher works in `~/app`, which `make` must make.
fn server_for(plan: &Plan, make: &str) -> Station {
    let launcher = played_launcher(json!({"cwd": "~/app", "runChecks": true}));
    let server = Station::new("server", json!({"persistentCore": true, "dispatch": launcher}));
    shell(server.home(), &make.replace("ORIGIN", plan.repository.to_str().unwrap()));
    allow(&plan.boss, &server, &["dispatch", "spawn"]);
    server
}

const CLONE: &str = "git clone -q --no-local ORIGIN app; git -C app remote remove origin";

#[test]
fn commits_cross_both_ways_and_only_the_groups_do() {
    let plan = plan_checked_by("test -f ~/is-server || exit 9; ! grep BROKEN *");
    let server = server_for(&plan, &format!("{CLONE}; touch is-server"));
    let clone = server.home().join("app");
    let private = |folder, name| {
        shell(
            folder,
            &format!(
                "git checkout -qb private; {}; git rev-parse HEAD; git checkout -q main",
                writes(name, "x")
            ),
        )
    };
    let [ours, theirs] = [private(&plan.repository, "ours"), private(&clone, "theirs")];
    let users_refs =
        |folder| shell(folder, "git for-each-ref | grep -v 'refs/heads/ws\\|refs/waystation/'");
    let before = [users_refs(&plan.repository), users_refs(&clone)];

    let (here, there) = (plan.spawn("here"), plan.spawn_on(&server, "there"));
    plan.send("task", "A", json!({"toSessionIds": ["here"], "check": CHECK}));
    plan.send("task", "B", json!({"toSessionIds": ["there"], "dependsOn": ["A"]}));
    plan.send("task", "C", json!({"toSessionIds": ["here"], "dependsOn": ["B"], "check": CHECK}));
    here.does("A", &writes("a", "fine"));
    there.does("B", &format!("test -f a; {}", writes("b", "BROKEN")));
    assert!(there.returned().contains("b:BROKEN"));

    // The next core there gives it its task again, and tells it again why that has come back.
    server.kill_core();
    server.cli(&["core", "start"]);
    until("it has started again", || there.starts().len() == 2);
    let unread = there.call("ws_check_inbox", json!({"unread": true})).to_string();
    assert!(unread.contains("do B") && unread.contains("b:BROKEN"), "{unread}");
    there.answer("B", &format!("head -c 3000000 /dev/urandom > large; {}", writes("b", "fine")));
    here.does("C", &format!("test -f large; {}", writes("c", "fine")));
    plan.reaches("C", "done");

    assert_eq!(plan.landed(), "a b c large");
    assert_eq!([users_refs(&plan.repository), users_refs(&clone)], before);
    for (folder, commit) in [(&plan.repository, theirs), (&clone, ours)] {
        shell(
            folder,
            &format!("if git cat-file -e {commit} 2>/dev/null; then exit 1; fi; git fsck"),
        );
    }
}

#[test]
fn a_launcher_in_another_repository_is_refused_by_name() {
    let plan = plan_checked_by(CHECK);
    let server = server_for(&plan, "git init -q app; git -C app commit -qm other --allow-empty");
    let spawn = json!({"name": "w", "station": "server", "worktree": true});
    let said = plan.boss.refused("spawn-failed", "ws_dispatch_spawn", spawn);
    assert!(said.contains("another repository") && said.contains("claude"), "{said}");
    assert!(!server.home().join("app.ws").exists());
}

#[test]
fn commits_that_git_finds_unsound_do_not_land() {
    let plan = plan_checked_by("true");
    let worker = plan.spawn_on(&server_for(&plan, CLONE), "w");
    plan.send("task", "A", json!({}));
    let forged = r"printf 'tree %s\nparent %s\nauthor nobody\ncommitter nobody\n\nx\n' $(git write-tree) $(git rev-parse HEAD)";
    let commit = format!(
        "git update-ref HEAD $({forged} | git hash-object --literally -w -t commit --stdin)"
    );
    worker.does("A", &format!("touch a; git add a; {commit}"));
    assert!(worker.returned().contains("unsound"));
    assert_eq!(plan.landed(), "");
}
