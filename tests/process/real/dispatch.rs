//! Dispatch and consent with the real Claude Code.

use serde_json::json;

use super::{
    install::{blocks, install},
    mock_api::script,
    terminal::Terminal,
};
use crate::support::{Station, crew, eventually, items, until};

const PROMPT: &str = "❯";

#[test]
#[ignore = "needs tmux, and Claude Code named by CLAUDE_BIN"]
fn the_recipe_gives_a_master_two_headless_workers_that_outlast_the_core() {
    let station = Station::new("desk", json!({}));
    let api = install(&station);
    let recipe = blocks(include_str!("../../../docs/dispatch.md"), "sh");
    let master = Terminal::open("master", &station, &api, recipe[0]);
    let _workers = Terminal::open("workers", &station, &api, recipe[1]);
    let onlooker = station.plain("onlooker");
    master.shows(PROMPT);
    until("all are there", || onlooker.ok("ws_list_hosts", json!({}))["self"]["sessionCount"] == 4);
    master.enter(&script(
        "ws_create_collab",
        &json!({"mode": "dispatch", "name": "crew", "autoClaim": true}),
    ));
    until("both have read the rules", || api.times_read("Send no thanks") == 2);
    let group = onlooker.status()["dispatch"]["collabId"].take();

    for worker in ["w1", "w2"] {
        let evidence = json!({"commit": format!("by-{worker}"), "tests": {"pass": 3, "fail": 0}});
        let result =
            json!({"collabId": group, "taskId": worker, "text": "finished", "evidence": evidence});
        station.write(&format!("{worker}.result"), script("ws_send_message", &result));
        let work = format!(
            "touch {worker}.busy; until [ -e {worker}.free ]; do sleep 0.1; done; cat {worker}.result"
        );
        let text = format!("Do this:\nCALL Bash {}", json!({"command": work}));
        until("the master has finished its turn", || !master.screen().contains("esc to interrupt"));
        master.enter(&script(
            "ws_send_message",
            &json!({"collabId": group, "toSessionIds": [worker], "taskId": worker, "text": text}),
        ));
        until("the task has woken its worker", || {
            station.home().join(format!("{worker}.busy")).exists()
        });
    }
    for worker in ["w1", "w2"] {
        station.kill_core();
        station.write(&format!("{worker}.free"), "");
        until("the result wakes the master", || {
            api.times_read(&format!("@{worker} finished\ncommit: by-{worker}")) == 1
        });
    }
    let tasks = || {
        serde_json::from_slice::<serde_json::Value>(
            &std::fs::read(station.root().join("dispatch/state.json")).ok()?,
        )
        .ok()
    };
    until("both are done", || {
        tasks().is_some_and(|file| {
            items(&file["dispatch"]["tasks"]).iter().filter(|task| task["status"] == "done").count()
                == 2
        })
    });
}

#[test]
#[ignore = "needs tmux, and Claude Code named by CLAUDE_BIN"]
fn a_person_at_a_terminal_decides_on_a_claim_in_a_dialog() {
    let station = Station::new("desk", json!({}));
    let api = install(&station);
    let person = Terminal::open(
        "person",
        &station,
        &api,
        "claude --name person --allowed-tools mcp__waystation",
    );
    let boss = station.master("boss");
    crew(&boss, &[]);
    person.shows(PROMPT);
    let claim = eventually("the claim", || {
        boss.ok("ws_dispatch_claim", json!({"sessionIds": ["person"]}))["results"][0]
            .get("claimId")
            .cloned()
    });
    until("the claim wakes it", || api.times_read("dispatch-claim") > 0);
    let is_claimed =
        || boss.ok("ws_dispatch_scan", json!({}))["sessions"][0]["claimedBy"].is_string();
    let choose = |button: &str| {
        until("its turn is over", || {
            boss.ok("ws_dispatch_scan", json!({}))["sessions"][0]["status"] == "idle"
        });
        person.enter(&script("ws_dispatch_approve", &json!({"claimId": claim, "approve": true})));
        person.shows("until it leaves");
        person.press_until("Down", |screen| screen.contains(&format!("❯ {button}")));
        person.press_until("Enter", |screen| !screen.contains("Decline"));
    };
    choose("Decline");
    until("the model hears of it", || api.times_read("Your user declined.") == 1);
    assert_eq!((is_claimed(), api.times_read("needsUserConfirmation")), (false, 0));
    choose("Accept");
    until("it is a worker", is_claimed);
}
