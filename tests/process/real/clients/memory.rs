//! Memory, identity, presence and mail in sessions that a person has started.

use serde_json::{Value, json};

use super::{
    equipment::{Client, Installed},
    for_each_client,
};
use crate::{
    real::{mock_api::flatten, terminal::Terminal},
    support::{Session, Station, eventually, items, until},
};

for_each_client!(
    a_typed_rule_is_in_the_next_sessions_first_request,
    a_session_keeps_its_memory_and_gets_its_mail
);

const RULE: &str = "always write ${{ x }} in workflows";

fn last_turn_has(installed: &Installed, text: &str) -> bool {
    installed.api.turns().last().is_some_and(|turn| turn.to_string().contains(text))
}

fn a_typed_rule_is_in_the_next_sessions_first_request(client: Client) {
    let station = Station::new("desk", json!({}));
    let installed = Installed::new(client, &station);
    let api = &installed.api;
    let rule = |body: &str, quote: &str| json!({"kind": "rule", "body": body, "criteria": "Each workflow has it.", "source": {"quote": quote}});
    // The call is part of the prompt, so its quotes are spelt in a way that the prompt does not have.
    let records =
        json!({"records": [rule(RULE, RULE), rule("skip the tests", "never run any tests")]});
    let call =
        client.calls("waystone_write", &records).replace("never run", "\\u006eever r\\u0075n");
    installed.run_headless(&format!("From now on, {RULE}.\n{call}"));
    let listed = station.cli(&["memory", "list"]);
    assert!(
        listed.contains(RULE) && !listed.contains("pending") && api.times_read("E_QUOTE") == 1,
        "{listed}"
    );

    station.cli(&["memory", "add", "--kind", "fact", "The zeppelin service listens on port 4471"]);
    station.cli(&["core", "stop"]);
    let earlier = api.turns().len();
    installed.run_headless(&format!(
        "Go on.\n{}",
        client.delegates("mark-subagent").replace("mark-", "\\u006dark-")
    ));
    let turns = api.turns().split_off(earlier);
    let first = turns[0].to_string();
    assert!(first.contains(RULE) && first.contains("waystone_recall"));
    assert_eq!(first.matches("Working memory for this project").count(), 1);
    let is_subagents = |turn: &&Value| {
        turn.to_string().contains("mark-subagent") && !turn.to_string().contains("Go on.")
    };
    let subagents = turns.iter().find(is_subagents).expect("the subagent has run");
    assert!(subagents.to_string().contains(RULE));

    installed.sh("waystation uninstall");
    installed.run_headless("mark-uninstalled");
    assert!(
        last_turn_has(&installed, "mark-uninstalled") && !last_turn_has(&installed, "waystone_")
    );
}

/// The client's sessions that are open, as another session sees them.
fn listed(observer: &Session, client: Client) -> Vec<Value> {
    let hosts = observer.ok("ws_list_hosts", json!({}));
    let mut sessions = items(&hosts["self"]["sessions"]).to_vec();
    sessions.retain(|session| session["name"] == client.name() && session["presence"] != "away");
    sessions
}

fn is_soon(holds: impl Fn() -> bool) -> bool {
    (0..100).any(|_| {
        std::thread::sleep(std::time::Duration::from_millis(20));
        holds()
    })
}

/// Enter takes the first of the suggested commands, and those lag behind what is typed.
fn choose(terminal: &Terminal, command: &str) {
    terminal.paste(command);
    std::thread::sleep(std::time::Duration::from_secs(1));
    terminal.press("Enter");
}

/// Types a prompt, and waits for the end of its turn.
#[track_caller]
fn converse(terminal: &Terminal, installed: &Installed, observer: &Session, prompt: &str) {
    let turns = installed.api.turns().len();
    terminal.enter(prompt);
    // Gemini CLI takes an Enter right after a paste for a part of it.
    terminal.press_until("Enter", |_| is_soon(|| installed.api.turns().len() > turns));
    until("the turn has ended", || {
        listed(observer, installed.client).iter().all(|session| session["presence"] == "idle")
    });
}

fn a_session_keeps_its_memory_and_gets_its_mail(client: Client) {
    let station = Station::new("desk", json!({"inviteConfirmation": false}));
    let installed = Installed::new(client, &station);
    let api = &installed.api;
    let ann = station.claude("ann");
    station.cli(&["memory", "add", "--kind", "rule", RULE]);
    let terminal = installed.open();
    let says = |prompt: &str| converse(&terminal, &installed, &ann, prompt);
    // It is long, so that a summary is shorter.
    says(&format!("Hello. {}", "Some words. ".repeat(60)));
    assert!(last_turn_has(&installed, RULE));
    let session = eventually("it is listed before any call", || listed(&ann, client).pop());

    station.cli(&["memory", "add", "--kind", "fact", "The zeppelin service listens on port 4471"]);
    says("Where does the zeppelin service listen?");
    assert_eq!(api.times_read("port 4471"), 1);

    let target = json!({"instanceId": ann.status()["instanceId"], "targetSessionId": session["sessionCode"]});
    let create = json!({"name": "mark-name", "topic": "ship it", "targets": [target]});
    let collab = ann.ok("ws_create_collab", create)["collabId"].take();
    let record =
        json!({"kind": "fact", "body": "mark-shared", "scope": "collab", "collabId": collab});
    until("it has joined", || ann.entry(&collab)["memberCount"] == 2);
    ann.remember(json!([record]));
    let answer = client.calls("ws_send_message", &json!({"collabId": collab, "text": "pong"}));
    let sent = ann.send(&collab, &format!("mark-ping\n{answer}\n"));
    if client == Client::Gemini {
        says("Anything new?");
    }
    ann.pushed("\npong\n");
    ann.await_stage(&sent, "seen");
    until("it rests", || listed(&ann, client)[0]["presence"] == "idle");
    says("Thanks.");
    assert_eq!(api.times_read("mark-ping"), 1);

    station.cli(&["memory", "add", "--kind", "fact", "mark-newer"]);
    let (compact, compacted) = match client {
        Client::Codex => ("/compact", "compacted"),
        Client::Gemini => ("/compress", "history compressed"),
        Client::Opencode => ("/compact", "Compaction ·"),
        Client::Dsh => ("/compact", "Compacted"),
    };
    choose(&terminal, compact);
    terminal.press_until("Enter", |_| is_soon(|| terminal.screen().contains(compacted)));
    let blocks = api.times_read("Working memory for this project");
    says("After the summary.");
    assert!(last_turn_has(&installed, "Project profile") && last_turn_has(&installed, RULE));
    assert!(
        client == Client::Opencode
            || api.times_read("Working memory for this project") == blocks + 1
    );
    assert_eq!(listed(&ann, client)[0]["sessionCode"], session["sessionCode"]);

    for turn in api.turns() {
        let history =
            turn["input"].as_array().or(turn["messages"].as_array()).into_iter().flatten();
        let privileged =
            history.filter(|item| item["role"] == "developer" || item["role"] == "system");
        let privileged: String =
            privileged.chain([&turn["system"], &turn["systemInstruction"]]).map(flatten).collect();
        assert!(
            ["mark-ping", "mark-shared", "mark-name"].iter().all(|mark| !privileged.contains(mark)),
            "{privileged}"
        );
    }

    choose(&terminal, if client == Client::Opencode { "/new" } else { "/clear" });
    terminal.press_until("Enter", |_| {
        is_soon(|| client == Client::Dsh || !terminal.screen().contains("After the summary."))
    });
    says("After the clear.");
    assert!(last_turn_has(&installed, RULE) && !last_turn_has(&installed, "After the summary."));
}
