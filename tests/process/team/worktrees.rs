//! What becomes of a worker's worktree, and what the next worker starts on.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use super::{
    allow,
    spawning::{await_end, git, launcher, master_with, repository, spawn},
};
use crate::support::{Session, Station, eventually, items, text, until};

/// A master, and a repository that ignores `notes/`.
struct Project {
    boss: Session,
    app: PathBuf,
}

impl Project {
    fn new() -> Self {
        let (boss, _) = master_with(json!({"test": launcher(json!({"cwd": "app"}))}));
        let app = repository(&boss.station);
        commit(&app, ".gitignore", "notes/\n");
        Self { boss, app }
    }

    /// The answer, and the worker's folder.
    fn start(&self) -> (Value, PathBuf) {
        let spawned = spawn(&self.boss, "w", json!({"worktree": true}));
        let folder = text(&spawned["cwd"]).into();
        (spawned, folder)
    }

    /// Returns once the worktree has been removed or kept.
    fn release(&self) {
        self.boss.ok("ws_dispatch_release", json!({"sessionId": "w"}));
        until("no worktree is in use", || self.listed().iter().all(|it| it["inUse"] == false));
    }

    fn listed(&self) -> Vec<Value> {
        let listing = self.boss.station.cli(&["worktrees", "--json"]);
        items(&serde_json::from_str::<Value>(&listing).unwrap()["worktrees"]).to_vec()
    }

    fn script(&self, path: &str, body: &str) {
        write(&self.app, path, &format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(self.app.join(path), fs::Permissions::from_mode(0o755)).unwrap();
    }

    fn add_submodule(&self) {
        let lib = self.app.with_file_name("lib");
        fs::create_dir(&lib).unwrap();
        git(&lib, "init -q");
        commit(&lib, "code", "lib");
        git(&self.app, "-c protocol.file.allow=always submodule add -q ../lib lib");
        git(&self.app, "commit -qm lib");
    }
}

fn write(folder: &Path, name: &str, content: &str) {
    fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
    fs::write(folder.join(name), content).unwrap();
}

fn read(folder: &Path, name: &str) -> String {
    fs::read_to_string(folder.join(name)).unwrap_or_default()
}

fn commit(folder: &Path, name: &str, content: &str) {
    write(folder, name, content);
    git(folder, &format!("add {name}"));
    git(folder, "commit -qm work");
}

/// The text of the master's notice that a worktree stays.
fn kept_notice(boss: &Session) -> String {
    let notice = eventually("the notice", || boss.notices("dispatch-worktree-kept").pop());
    text(&notice["text"]).into()
}

#[test]
fn a_worktree_goes_only_once_all_its_work_is_merged() {
    let project = Project::new();
    let app = &project.app;
    git(app, "config status.showUntrackedFiles no");
    let (first, tree) = project.start();
    assert_eq!((&first["branch"], first.get("resumed")), (&json!("ws/w"), None));
    write(&tree, "new", "work");
    project.release();
    let (second, _) = project.start();
    assert_eq!(second["resumed"], true, "an untracked file is work");
    assert!(second["warnings"].to_string().contains("unfinished work"), "{second}");
    commit(&tree, "new", "work");
    git(app, "checkout -q --detach ws/w");
    project.release();
    assert_eq!(project.start().0["resumed"], true, "a commit is work, also while it is looked at");
    git(app, "checkout -q -");
    fs::remove_dir_all(&tree).unwrap();
    project.release();
    project.start();
    assert_eq!(read(&tree, "new"), "work");
    git(app, "merge -q ws/w");
    project.release();
    assert!(!tree.exists() && !git(app, "branch").contains("ws/w"));
}

#[test]
fn ignored_files_stay_where_they_are_until_a_person_prunes_them() {
    let project = Project::new();
    let station = &project.boss.station;
    let (_, first) = project.start();
    write(&first, "notes/report.md", &"x".repeat(5_000));
    project.release();
    let notice = kept_notice(&project.boss);
    assert!(notice.contains(first.to_str().unwrap()) && notice.contains("\"notes\""), "{notice}");

    commit(&project.app, "later", "new code");
    let (spawned, second) = project.start();
    assert_eq!((spawned.get("resumed"), read(&second, "later")), (None, "new code".into()));
    assert!(project.listed()[0]["bytes"].as_u64().unwrap() > 5_000);
    assert_eq!(station.run(&["worktrees", "prune"]).status.code(), Some(2));
    assert_eq!(station.run(&["worktrees", "prune", "w", "x", "--yes"]).status.code(), Some(1));
    assert_eq!(read(&first, "notes/report.md").len(), 5_000);
    station.cli(&["worktrees", "prune", "--yes"]);
    assert!(!first.exists() && second.exists(), "a worktree in use is not pruned");
    assert_eq!(project.boss.notices("dispatch-worktree-kept").len(), 1);
}

#[test]
fn work_that_git_status_does_not_show_is_found() {
    let project = Project::new();
    commit(&project.app, "src/main", "code");
    project.add_submodule();
    let (_, tree) = project.start();
    assert_eq!(read(&tree, "lib/code"), "lib");
    let lib = tree.join("lib");
    git(&lib, "checkout -q -b fix");
    commit(&lib, "fix", "only here");
    git(&lib, "checkout -q -");
    write(&lib, "notes/in-lib", "x");
    write(&lib, ".git/info/exclude", "notes/");
    git(&tree, "init -q notes/clone");
    git(&tree, "init -q src");
    git(&tree, "update-index --assume-unchanged README");
    write(&tree, "README", "changed");
    assert_eq!(git(&tree, "status --porcelain"), "");
    project.release();
    let holds = &project.listed()[0]["holds"];
    assert_eq!(holds["untracked"], json!(["lib/notes", "notes", "src/.git"]));
    assert!(holds["hasChanges"] == true && holds["hasSubmoduleCommits"] == true, "{holds}");
}

#[test]
fn commits_on_a_detached_head_get_a_branch_that_outlasts_pruning() {
    let project = Project::new();
    let (_, tree) = project.start();
    git(&tree, "checkout -q --detach");
    let branch_of_head = || format!("ws/w.{}", git(&tree, "rev-parse --short HEAD").trim());
    commit(&tree, "tried", "a first attempt");
    let left_behind = branch_of_head();
    git(&tree, "checkout -q --detach ws/w");
    commit(&tree, "found", "the cause");
    let branch = branch_of_head();
    project.release();
    assert!(kept_notice(&project.boss).contains(&branch));
    project.boss.station.cli(&["worktrees", "prune", tree.to_str().unwrap(), "--yes"]);
    assert!(!tree.exists());
    assert_eq!(git(&project.app, &format!("show {branch}:found")), "the cause");
    assert_eq!(git(&project.app, &format!("show {left_behind}:tried")), "a first attempt");
}

#[test]
fn a_new_worker_starts_from_head_after_a_squash_but_not_before_all_is_in() {
    let project = Project::new();
    let app = &project.app;
    project.add_submodule();
    let (_, tree) = project.start();
    commit(&tree, "api", "one\n");
    commit(&tree, "api", "two\n");
    let squash = || {
        git(app, "merge -q --squash -X theirs ws/w");
        git(app, "commit -qm squash");
    };
    squash();
    commit(&tree, "api", "    two\n");
    project.release();
    assert_eq!(project.start().0["resumed"], true, "indentation is work");
    project.release();
    squash();
    commit(app, "api", "three\n");
    let (spawned, again) = project.start();
    assert_eq!((spawned.get("resumed"), &again), (None, &tree));
    assert_eq!(read(&tree, "api") + &read(&tree, "lib/code"), "three\nlib");
}

#[test]
fn a_worktree_without_a_record_is_resumed_and_a_folder_of_the_users_is_left_alone() {
    let project = Project::new();
    let home = project.boss.station.home();
    git(&project.app, "worktree add -q -b ws/w ../app.ws/w");
    write(home, "app.ws/w/README", "half done");
    write(home, "app.ws/v/mine", "the user's");
    let (spawned, tree) = project.start();
    assert_eq!((&spawned["resumed"], read(&tree, "README")), (&json!(true), "half done".into()));
    let beside = spawn(&project.boss, "v", json!({"worktree": true}));
    assert!(text(&beside["cwd"]).ends_with("v.2"), "{beside}");
    assert_eq!(read(home, "app.ws/v/mine"), "the user's");
}

#[test]
fn commits_that_only_a_reflog_knows_of_are_kept() {
    let project = Project::new();
    project.add_submodule();
    project.script(
        ".git/hooks/post-checkout",
        "git -c protocol.file.allow=always submodule -q update --init",
    );
    let (spawned, tree) = project.start();
    assert_eq!(read(&tree, "lib/code"), "lib", "{spawned}");
    commit(&tree.join("lib"), "fix", "only here");
    git(&tree, "submodule -q update");
    git(&tree, "checkout -q --detach");
    commit(&tree, "tried", "a first attempt");
    let branch = format!("ws/w.{}", git(&tree, "rev-parse --short HEAD").trim());
    commit(&project.app, "later", "later");
    let newest = git(&project.app, "rev-parse HEAD");
    git(&tree, &format!("rebase -q {} ws/w", newest.trim()));
    project.release();
    assert_eq!(project.listed()[0]["holds"]["hasSubmoduleCommits"], true);
    assert_eq!(git(&project.app, &format!("show {branch}:tried")), "a first attempt");
}

#[test]
fn a_failing_hook_and_a_missing_submodule_are_warnings() {
    let project = Project::new();
    project.add_submodule();
    git(&project.app, "submodule deinit -q lib");
    fs::remove_dir_all(project.app.with_file_name("lib")).unwrap();
    project.script(".git/hooks/post-checkout", "echo no such tool >&2; exit 3");
    let (spawned, tree) = project.start();
    let warnings = spawned["warnings"].to_string();
    assert!(warnings.contains("no such tool") && warnings.contains("Submodule"), "{warnings}");
    assert_eq!(read(&tree, "README"), "hello");
}

#[test]
fn a_core_that_cannot_start_the_workers_again_clears_up_and_tells_the_master() {
    let project = Project::new();
    let (busy, tree) = project.start();
    let idle = spawn(&project.boss, "idle", json!({"worktree": true}));
    write(&tree, "notes/report.md", "findings");
    project.boss.station.configure("dispatch", json!({}));
    project.boss.station.kill_core();
    await_end(&busy);
    assert!(kept_notice(&project.boss).contains(tree.to_str().unwrap()));
    until("the empty one is removed", || !Path::new(text(&idle["cwd"])).exists());
    assert_eq!(read(&tree, "notes/report.md"), "findings");
}

#[test]
fn a_checkout_that_was_cut_short_is_made_again() {
    let project = Project::new();
    let station = &project.boss.station;
    // The first checkout of `slow` waits, and then its whole process group is killed, as in a power cut.
    let filter =
        "if mkdir ~/begun; then until [ -e ~/cut ]; do sleep 0.05; done; kill -9 0; fi; cat";
    project.script(".git/filter", filter);
    commit(&project.app, ".gitattributes", "slow filter=slow");
    commit(&project.app, "slow", "all of it");
    git(&project.app, &format!("config filter.slow.smudge {}/.git/filter", project.app.display()));
    let order = json!({"name": "w", "launcher": "test", "worktree": true});
    let call = project.boss.mcp().begin_call("ws_dispatch_spawn", &order).unwrap();
    until("the checkout has begun", || station.home().join("begun").exists());
    station.write("cut", "");
    let spawned = project.boss.mcp().end_call(call).unwrap();
    assert_eq!(spawned.get("resumed"), None);
    assert_eq!(read(Path::new(text(&spawned["cwd"])), "slow"), "all of it");
}

#[test]
fn a_master_hears_of_a_worktree_on_another_station_after_its_group_has_ended() {
    let launchers = json!({"test": launcher(json!({"cwd": "~/app"}))});
    let config = json!({"persistentCore": true, "dispatch": {"launchers": launchers}});
    let server = Station::new("server", config);
    repository(&server);
    let (boss, group) = master_with(json!({}));
    allow(&boss, &server, &["dispatch", "spawn"]);
    let spawned = spawn(&boss, "w", json!({"station": "server", "worktree": true}));
    write(Path::new(text(&spawned["cwd"])), "report.md", "findings");
    boss.ok("ws_end_collab", json!({"collabId": group}));
    assert!(boss.pushed("dispatch-worktree-kept").contains("app.ws/w"));
}
