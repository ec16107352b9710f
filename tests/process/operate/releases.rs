//! Beside other releases: a later one, and the Node product.

use std::{
    fs,
    path::PathBuf,
    process::Command,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
};

use serde_json::json;
use waystation_protocol::{VERSION, release};

use super::{exits, snapshot};
use crate::support::{BINARY, Session, Station, client::isolated, gather, text, until};

/// This program with a higher version, and another word in one tool's description.
fn later_release(station: &Station) -> PathBuf {
    let mut program = fs::read(BINARY).unwrap();
    let later = format!("9{}", &VERSION[1..]);
    assert!(release().major < 9);
    for (old, new) in
        [(VERSION, later.as_str()), ("Stop or resume pushes", "Halt or resume pushes")]
    {
        let places: Vec<_> = memchr::memmem::find_iter(&program, old).collect();
        for at in places {
            program[at..at + new.len()].copy_from_slice(new.as_bytes());
        }
    }
    station.write("patched", program);
    station.place(&station.home().join("patched"), "later")
}

#[test]
fn an_upgrade_under_steady_traffic_loses_nothing_and_older_bridges_go_on() {
    let here = Station::new("here", json!({}));
    let there = Station::new("there", json!({}));
    let ann = here.claude("ann");
    let al = here.plain("al");
    let bo = there.claude("bo");
    let later = later_release(&here);
    let collab = gather(&ann, &[&al, &bo]);
    let old_core = here.core_pid();
    let is_over = &AtomicBool::new(false);
    let progress = &AtomicUsize::new(0);
    let ([(ann, from_ann), (bo, from_bo)], newcomer) = std::thread::scope(|scope| {
        let senders = [ann, bo].map(|session| {
            let collab = &collab;
            scope.spawn(move || {
                let texts = (0..5_000)
                    .take_while(|_| !is_over.load(Relaxed))
                    .map(|n| format!("{} {n}", session.name));
                let sent: Vec<_> = texts
                    .inspect(|text| {
                        _ = (session.send(collab, text), progress.fetch_add(1, Relaxed))
                    })
                    .collect();
                (session, sent)
            })
        });
        until("traffic", || progress.load(Relaxed) > 40);
        let newcomer = Session::start(&here, isolated(&later, here.home()), "plain", "new", "");
        assert!(text(&newcomer.status()["version"]).starts_with('9'));
        let so_far = progress.load(Relaxed);
        until("more traffic", || progress.load(Relaxed) > so_far + 40);
        is_over.store(true, Relaxed);
        (senders.map(|sender| sender.join().unwrap()), newcomer)
    });
    for (receiver, sent) in [(&ann, &from_bo), (&bo, &from_ann)] {
        until("all has arrived", || receiver.texts().len() >= sent.len());
        assert_eq!(receiver.texts(), *sent);
    }

    until("the older bridge tells its client", || {
        al.mcp().receive().unwrap()["method"] == "notifications/tools/list_changed"
    });
    let listing = al.mcp().request("tools/list", &json!({})).unwrap();
    assert!(al.mcp().reply(listing).unwrap().to_string().contains("Halt or resume"));
    assert_eq!(al.texts(), from_ann);
    let core = newcomer.status()["core"]["pid"].take();
    assert_ne!(core, json!(old_core));
    assert_eq!(
        here.plain("late").status()["core"]["pid"],
        core,
        "an older bridge replaces nothing"
    );
}

#[test]
fn beside_the_node_core_ours_waits_and_writes_nothing() {
    let station = Station::new("one", json!({}));
    let mut node = Command::new("sleep").arg("120").spawn().unwrap();
    let theirs = json!({"pid": node.id(), "appVersion": "0.2.9", "status": "ready"}).to_string();
    station.write(".waystation/run/core.json", &theirs);
    station.write(".waystation/instance-id", "node's");
    exits(&station, 0, "setup --client claude");
    let ann = station.plain("ann");
    let set_up = snapshot(&station);
    for _ in 0..2 {
        assert!(ann.refused("core-starting", "ws_status", json!({})).contains("Node version"));
        assert!(exits(&station, 0, "core status").contains("waiting"));
        for refused in ["core stop", "uninstall", "doctor"] {
            assert!(exits(&station, 1, refused).contains("Node version"));
        }
        exits(&station, 0, "core stop --force");
        assert!(exits(&station, 1, "uninstall --purge-data").contains("Node version"));
    }
    assert_eq!(
        (station.read(".waystation/run/core.json"), station.read(".waystation/instance-id")),
        (theirs, "node's".into())
    );
    assert!(
        !station.root().join("station.db").exists()
            && snapshot(&station) == set_up
            && node.try_wait().unwrap().is_none()
    );

    ann.call("ws_status", json!({}));
    node.kill().and_then(|()| node.wait()).unwrap();
    until("it takes over by itself", || station.core_file()["appVersion"] == VERSION);
    ann.status();
    let aside = fs::read_dir(station.root())
        .unwrap()
        .flatten()
        .find(|entry| entry.file_name().to_string_lossy().starts_with("instance-id."));
    assert_eq!(fs::read_to_string(aside.unwrap().path()).unwrap(), "node's");
}

#[test]
fn force_kills_nothing_but_the_core() {
    let station = Station::new("one", json!({}));
    station.cli(&["status"]);
    let mut bystander = Command::new("sleep").arg("120").spawn().unwrap();
    let mut file = station.core_file();
    station.cli(&["core", "stop"]);
    file["pid"] = bystander.id().into();
    station.write(".waystation/run/core.json", file.to_string());
    let lock = fs::File::open(station.root().join("run/core.lock")).unwrap();
    lock.lock().unwrap();
    assert!(exits(&station, 1, "core stop --force").contains("nothing was killed"));
    assert!(bystander.try_wait().unwrap().is_none());
    bystander.kill().and_then(|()| bystander.wait()).unwrap();
}
