//! Which folders share their memory.

use std::fs;

use serde_json::json;

use super::{all, fact, with};
use crate::support::{Session, Station};

fn session_in(station: &Station, folder: &str) -> Session {
    let (mut bridge, folder) = (station.command(), station.home().join(folder));
    fs::create_dir_all(&folder).unwrap();
    bridge.current_dir(folder);
    Session::start(station, bridge, "plain", "ann", "")
}

fn git(station: &Station, arguments: &str) {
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
    let (in_worktree, anchor) = (
        session_in(&station, "side/src"),
        json!({"anchor": {"type": "file", "path": "a.rs", "line": 1}}),
    );
    in_worktree.remember(json!([with(fact("from the worktree"), anchor)]));
    assert_eq!(all(&session_in(&station, "app/docs")), ["from the worktree"]);

    git(&station, "-C app worktree remove ../side");
    in_worktree.remember(json!([fact("after its removal")]));
    let in_main = session_in(&station, "app");
    assert_eq!(all(&in_main), ["after its removal", "from the worktree"]);
    assert_eq!(in_main.ok("waystone_status", json!({}))["staleAnchors"], 0);
}
