//! Which folders share their memory.

use std::fs;

use serde_json::{Value, json};

use super::{all, fact, with};
use crate::support::{Session, Station, items, outcome, text};

pub(super) fn session_in(station: &Station, folder: &str) -> Session {
    let mut bridge = station.command();
    let folder = station.home().join(folder);
    fs::create_dir_all(&folder).unwrap();
    bridge.current_dir(folder);
    Session::start(station, bridge, "plain", "ann", "")
}

pub(super) fn git(station: &Station, arguments: &str) {
    let mut git = crate::support::client::isolated("git".as_ref(), station.home());
    let done = git
        .args(["-c", "user.name=t", "-c", "user.email=t@example.com"])
        .args(arguments.split(' '))
        .output()
        .unwrap();
    assert!(done.status.success(), "{done:?}");
}

#[test]
fn two_folders_with_one_name_are_apart() {
    let station = Station::new("one", json!({}));
    session_in(&station, "work/app").remember(json!([fact("at work")]));
    session_in(&station, "play/app").remember(json!([fact("at play")]));
    assert_eq!(all(&session_in(&station, "work/app")), ["at work"]);
    assert_eq!(
        all(&station.claude_with("bo", &[("WAYSTONE_WORKSPACE", "~/play/app/")])),
        ["at play"]
    );
}

#[test]
#[cfg_attr(windows, ignore = "needs git, which Wine lacks")]
fn worktrees_and_subfolders_share_their_repositorys_memory_which_outlasts_them() {
    let station = Station::new("one", json!({}));
    station.write("app/src/a.rs", "fn main() {}\n");
    for command in
        ["init app", "-C app add .", "-C app commit -m first", "-C app worktree add ../side"]
    {
        git(&station, command);
    }
    let in_worktree = session_in(&station, "side/src");
    let anchor = json!({"anchor": {"type": "file", "path": "a.rs", "line": 1}});
    in_worktree.remember(json!([with(fact("from the worktree"), anchor)]));
    assert_eq!(all(&session_in(&station, "app/docs")), ["from the worktree"]);

    git(&station, "-C app worktree remove ../side");
    in_worktree.remember(json!([fact("after its removal")]));
    let in_main = session_in(&station, "app");
    assert_eq!(all(&in_main), ["after its removal", "from the worktree"]);
    assert_eq!(in_main.ok("waystone_status", json!({}))["staleAnchors"], 0);
}

/// A repository with a root commit of its own.
pub(super) fn repository(station: &Station, folder: &str) {
    git(station, &format!("init {folder}"));
    git(station, &format!("-C {folder} commit --allow-empty -m {}", uuid::Uuid::new_v4()));
}

fn rename(station: &Station, from: &str, to: &str) {
    fs::rename(station.home().join(from), station.home().join(to)).unwrap();
}

fn memory(station: &Station, folder: &str, arguments: &[&str]) -> String {
    let mut command = station.command();
    let (code, said) =
        outcome(command.current_dir(station.home().join(folder)).arg("memory").args(arguments));
    assert_eq!(code, 0, "{said}");
    said
}

#[track_caller]
fn assert_has(station: &Station, folder: &str, bodies: &[&str]) {
    // The command reads the store by itself, before any session has told the core of the folder.
    let listed: Value =
        serde_json::from_str(&memory(station, folder, &["list", "--json"])).unwrap();
    assert_eq!(
        items(&listed["hits"]).iter().map(|hit| text(&hit["body"])).collect::<Vec<_>>(),
        bodies
    );
    assert_eq!(all(&session_in(station, folder)), bodies);
}

#[test]
#[cfg_attr(windows, ignore = "needs git, which Wine lacks")]
fn memory_follows_a_rename_and_another_repository_at_the_old_path_starts_empty() {
    let station = Station::new("one", json!({}));
    git(&station, "init old");
    let open = session_in(&station, "old");
    open.remember(json!([fact("first")]));
    rename(&station, "old", "new");
    repository(&station, "old");
    assert_has(&station, "old", &[]);
    open.remember(json!([fact("second")]));
    assert_has(&station, "new", &["second", "first"]);
    session_in(&station, "old").remember(json!([fact("unrelated")]));
    let listed: Value =
        serde_json::from_str(&memory(&station, "new", &["workspaces", "--json"])).unwrap();
    let mut rows: Vec<_> = items(&listed["workspaces"])
        .iter()
        .map(|row| {
            (
                text(&row["root"]).rsplit('/').next().unwrap(),
                row["records"].as_u64().unwrap(),
                row["current"] == true,
            )
        })
        .collect();
    rows.sort();
    assert_eq!(rows, [("new", 2, true), ("old", 1, false)]);

    session_in(&station, "plain").remember(json!([fact("no git")]));
    rename(&station, "plain", "renamed");
    assert_has(&station, "renamed", &["no git"]);
    repository(&station, "renamed");
    assert_has(&station, "renamed", &["no git"]);
    assert!(all(&session_in(&station, "plain")).is_empty());
}

#[test]
#[cfg_attr(windows, ignore = "needs git, which Wine lacks")]
fn clones_share_a_workspace_whatever_the_spelling_of_their_remote() {
    let station = Station::new("one", json!({}));
    repository(&station, "first");
    git(&station, "-C first commit --allow-empty -m second");
    session_in(&station, "first").remember(json!([fact("of the project")]));
    git(&station, "clone first local");
    assert_has(&station, "local", &["of the project"]);

    git(&station, "-C first remote add origin https://bot:swordfish@example.invalid/Team/app.git");
    assert_has(&station, "first", &["of the project"]);
    git(&station, &format!("clone --depth 1 file://{}/first shallow", station.home().display()));
    for clone in ["local", "shallow"] {
        git(&station, &format!("-C {clone} remote set-url origin git@example.invalid:team/app"));
        assert_has(&station, clone, &["of the project"]);
    }
    station.assert_no_file_has("swordfish");
}

#[test]
#[cfg_attr(windows, ignore = "needs git, which Wine lacks")]
fn projects_of_one_template_are_apart_and_in_doubt_the_person_joins_them() {
    let station = Station::new("one", json!({}));
    repository(&station, "template");
    for (folder, change) in
        [("shop", "set-url origin example.invalid:shop"), ("blog", "remove origin")]
    {
        git(&station, &format!("clone template {folder}"));
        assert_has(&station, folder, &[]);
        session_in(&station, folder).remember(json!([fact(folder)]));
        git(&station, &format!("-C {folder} remote {change}"));
        assert_has(&station, folder, &[folder]);
    }
    git(&station, "clone shop fork");
    assert_has(&station, "fork", &["shop"]);
    git(&station, "-C fork remote set-url origin example.invalid:fork");
    assert_has(&station, "fork", &[]);

    let fork = session_in(&station, "fork");
    let status = fork.ok("waystone_status", json!({"injected": true}));
    let key =
        items(&status["maybeMeant"]).iter().map(text).find(|key| key.starts_with("shop-")).unwrap();
    for hint in [text(&status["injectedText"]), &memory(&station, "fork", &["list"])] {
        assert!(hint.contains(&format!("waystation memory move {key}")), "{hint}");
    }
    let ids = fork.remember(json!([fact("withdrawn"), fact("fork")]));
    fork.remember(json!([{"retracts": ids[0]}]));
    let mut unasked = station.command();
    unasked.current_dir(station.home().join("fork")).args(["memory", "move", key]);
    assert_eq!(crate::support::outcome(&mut unasked).0, 2);
    assert_has(&station, "shop", &["shop"]);
    memory(&station, "fork", &["move", key, "--yes"]);
    assert_eq!(fork.recall(json!({"query": "fork shop withdrawn"})), ["fork", "shop"]);
    assert_has(&station, "shop", &["fork", "shop"]);
    assert_has(&station, "blog", &["blog"]);
}

#[test]
#[cfg_attr(windows, ignore = "needs git, which Wine lacks")]
fn a_clone_that_gets_its_own_remote_keeps_what_was_written_in_it() {
    let station = Station::new("one", json!({}));
    repository(&station, "template");
    let set_remote = |folder: &str, name: &str| {
        git(&station, &format!("-C {folder} remote set-url origin example.invalid:{name}"));
    };
    let start = |folder: &str| {
        git(&station, &format!("clone template {folder}"));
        set_remote(folder, "template");
        session_in(&station, folder).remember(json!([fact(folder)])).remove(0)
    };
    let of_shop = start("shop");
    start("blog");
    start("wiki");
    session_in(&station, "blog").remember(json!([{"retracts": of_shop}]));
    set_remote("blog", "blog");
    assert_has(&station, "blog", &["blog"]);
    set_remote("shop", "shop");
    assert_has(&station, "shop", &["shop"]);
    assert_has(&station, "wiki", &["wiki"]);

    // No session has seen this change when the next clone is made.
    set_remote("wiki", "wiki");
    start("site");
    assert_has(&station, "site", &["site"]);
    assert_has(&station, "wiki", &["wiki"]);

    set_remote("site", "wiki");
    assert_has(&station, "site", &["site", "wiki"]);
}

#[test]
#[cfg_attr(windows, ignore = "needs git, which Wine lacks")]
fn a_home_folder_that_is_a_repository_does_not_join_the_projects_below_it() {
    let station = Station::new("one", json!({}));
    repository(&station, ".");
    session_in(&station, ".").remember(json!([fact("dotfiles")]));
    session_in(&station, "code/one").remember(json!([fact("one")]));
    assert!(all(&session_in(&station, "code/two")).is_empty());
    assert_has(&station, ".", &["dotfiles"]);
}

#[test]
#[cfg_attr(windows, ignore = "needs git, which Wine lacks")]
fn an_export_does_not_go_to_another_repository_at_its_path() {
    let station = Station::new("one", json!({}));
    repository(&station, "app");
    session_in(&station, "app").remember(json!([fact("of the first")]));
    let other = Station::new("two", json!({}));
    other.write("export", memory(&station, "app", &["export"]));
    fs::rename(station.home().join("app"), other.home().join("app")).unwrap();
    repository(&station, "app");
    memory(&other, ".", &["import", "--from", "export"]);
    assert_has(&other, station.home().join("app").to_str().unwrap(), &[]);
    assert_has(&other, "app", &["of the first"]);
}
