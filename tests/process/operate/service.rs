//! `service`, with a stand-in for the service manager.

use std::process::Stdio;

use serde_json::json;
use sysinfo::Signal;

use super::{exits, snapshot};
use crate::support::{Station, gather, signal, until};

const UNIT: &str = ".config/systemd/user/waystation.service";

#[test]
fn the_service_takes_over_from_a_clients_core_and_comes_back_after_a_crash() {
    let station = Station::new("one", json!({}));
    let ann = station.claude("ann");
    let bo = station.claude("bo");
    let collab = gather(&ann, &[&bo]);
    // The keeper that Windows uses restarts the core, as systemd would.
    let manager = format!(
        r#"echo "$@" >>calls; case $2 in
            restart) : >.waystation/setup/task.xml; '{}' service keep --detach ;;
            disable) /bin/rm .waystation/setup/task.xml ;;
        esac"#,
        crate::support::BINARY
    );
    station.script("systemctl", &manager);
    assert!(exits(&station, 0, "service status").contains("not installed"));
    exits(&station, 0, "service install");
    assert!(
        station.read(UNIT).contains("core run --service")
            && station.read("calls").contains("--user enable waystation")
    );
    assert!(station.read(UNIT).contains("\nOOMPolicy=continue\n"));
    assert!(station.cli(&["core", "status"]).contains("it is a service"));
    ann.send(&collab, "under the service");
    bo.pushed("under the service");

    station.kill_core();
    until("it is back", || station.operate(&["service", "status"]).0 == 0);
    exits(&station, 0, "uninstall");
    assert!(
        !station.has_core()
            && !station.home().join(".config").exists()
            && station.read("calls").contains("disable --now")
    );
}

#[test]
fn a_service_drains_on_sigterm() {
    let station = Station::new("one", json!({}));
    let mut core =
        station.command().args(["core", "run", "--service"]).stdout(Stdio::null()).spawn().unwrap();
    until("it is ready", || station.core_file()["status"] == "ready");
    let ann = station.claude("ann");
    let waiting = ann
        .mcp()
        .begin_call("ws_check_inbox", &json!({"unread": true, "waitMs": 100_000}))
        .unwrap();
    ann.status();
    signal(core.id(), Signal::Term);
    assert_eq!(ann.mcp().end_call(waiting).unwrap()["returned"], 0);
    assert!(core.wait().unwrap().success());
}

#[test]
fn with_no_manager_the_steps_are_left_to_the_user() {
    let station = Station::new("one", json!({}));
    assert!(
        exits(&station, 0, "service install --dry-run").contains("Restart=always")
            && snapshot(&station).is_empty()
    );
    assert!(exits(&station, 2, "service install").contains("systemctl --user enable waystation"));
    assert!(exits(&station, 1, "service status").contains("not running"));
    exits(&station, 0, "service uninstall");
    assert_eq!(station.read(UNIT), "");
}
