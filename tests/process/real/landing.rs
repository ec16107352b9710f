//! Checked tasks, cancels and costs, with the real Claude Code as the workers.

use std::path::Path;

use serde_json::{Value, json};

use super::{
    install::{KEY, install, sh},
    mock_api::{MockApi, script},
};
use crate::{
    support::{
        Station, eventually, items,
        plan::{Plan, master_in, shell},
        switch::Switch,
        text, until,
    },
    team::spawning::await_end,
};

/// Sets the station up so that the built-in launcher runs Claude Code in `~/app`.
pub fn equip(station: &Station) -> MockApi {
    let api = install(station);
    // The master's bridge may start the next core, and has no client on its PATH.
    let path = format!("{}:{}", station.bin().display(), std::env::var("PATH").unwrap());
    let env = json!({
        "PATH": path,
        "ANTHROPIC_BASE_URL": api.url, "ANTHROPIC_API_KEY": KEY, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": 1,
        "CLAUDE_CODE_TMPDIR": station.home(), "XDG_RUNTIME_DIR": station.home(),
    });
    station.configure("dispatch", json!({"launchers": {"claude": {"cwd": "~/app", "env": env}}}));
    station.configure("persistentCore", json!(true));
    station.write(".gitconfig", "[user]\nname = test\nemail = test@example.com\n");
    sh(station, &api, "waystation core start");
    api
}

fn bash(command: &str) -> String {
    format!("CALL Bash {}", json!({"command": command}))
}

pub fn assign(plan: &Plan, id: &str, command: &str, fields: Value) {
    let mut task = plan.message("task", id, fields);
    task["text"] = format!("Do this:\n{}", bash(command)).into();
    plan.boss.ok("ws_send_message", task);
}

/// Runs every test. Task N adds the function `fN`, which is 1 more than the sum of its dependencies'.
const TESTS: &str = "set -e; for file in lib/*.sh; do . ./$file; done; for file in tests/*.sh; do . ./$file; done; ! grep '<<<<' INDEX";

/// `work.sh N SUM EXPECTED`. It may run again after a restart. Tasks 2 and 3 rewrite one line at the same
/// time, and task 7 commits a wrong function.
const WORK: &str = r#"
    shared=$(dirname "$0"); touch $shared/begun-$1
    case $1 in 2|3) until test -f $shared/begun-2 -a -f $shared/begun-3; do sleep 0.1; done; echo "f$1" > INDEX;; esac
    case $1 in 5|9) until test -f $shared/killed-$1; do sleep 0.1; done;; esac
    if test $1 = 7; then step=2; else step=1; fi
    echo "f$1() { echo \$(( $2 + $step )); }" > lib/$1.sh
    echo "test \$(f$1) = $3" > tests/$1.sh
    git add -A; git commit -qm "Add f$1"; cat $shared/result-$1"#;

/// What a model would do with a returned task.
fn mend(input: &str) -> Option<String> {
    let (_, notice) = input.split_once("dispatch-task-returned")?;
    let number: String = notice
        .split_once("Task ")?
        .1
        .chars()
        .skip_while(|c| !c.is_ascii_digit())
        .take_while(char::is_ascii_digit)
        .collect();
    let repair = match notice.split('`').nth(1) {
        Some(merge) => format!("{merge}; echo f2 f3 > INDEX"),
        None => format!("sed -i 's/+ 2 /+ 1 /' lib/{number}.sh"),
    };
    Some(bash(&format!("{repair}; git commit -qam Mend; cat $(cat ~/shared)/result-{number}")))
}

#[test]
#[ignore = "needs root, and Claude Code named by CLAUDE_BIN"]
fn twelve_tasks_end_as_one_passing_branch_despite_a_lie_a_conflict_and_two_crashes() {
    const DEPENDENCIES: [&[usize]; 12] =
        [&[], &[1], &[1], &[2, 3], &[4], &[4], &[4], &[5, 6], &[7], &[8], &[9], &[10, 11]];

    let mut switch = Switch::new();
    let [laptop, server] = [1, 2].map(|number| switch.plug_in(number));
    let apis = [&laptop, &server].map(equip);
    let shared = tempfile::tempdir().unwrap();
    let shared: &Path = shared.path();
    std::fs::write(shared.join("work.sh"), WORK).unwrap();
    let (_, repository) = master_in(&laptop, "app");
    shell(
        &repository,
        "mkdir lib tests; touch lib/0.sh tests/0.sh; echo none > INDEX; git add -A; git commit -qm Begin",
    );
    shell(
        server.home(),
        &format!(
            "git clone -q --no-local {} app; git -C app remote remove origin",
            repository.display()
        ),
    );
    // The server's clone lacks this commit.
    laptop.write("app/test.sh", TESTS);
    shell(&repository, "git add -A; git commit -qm 'Add the tests'");
    let offer: Value =
        serde_json::from_str(&sh(&laptop, &apis[0], "waystation pair --json")).unwrap();
    sh(
        &server,
        &apis[1],
        &format!("waystation pair {} --allow dispatch,spawn", text(&offer["code"])),
    );

    let plan = Plan::new(&laptop, json!({"check": "sh test.sh"}));
    for (station, api) in [&laptop, &server].into_iter().zip(&apis) {
        station.write("shared", shared.to_str().unwrap());
        api.reflex.set(mend).unwrap();
    }
    plan.spawn("here");
    plan.spawn_on(&server, "there");
    let mut values = vec![0];
    for (number, depends_on) in (1..).zip(DEPENDENCIES) {
        let id = format!("T{number}");
        let result = plan.message("result", &id, json!({"text": "All tests pass."}));
        std::fs::write(shared.join(format!("result-{number}")), script("ws_send_message", &result))
            .unwrap();
        values.push(1 + depends_on.iter().map(|other| values[*other]).sum::<u32>());
        let sum: String = depends_on.iter().map(|other| format!(" + $(f{other})")).collect();
        let command =
            format!("sh {}/work.sh {number} '0{sum}' {}", shared.display(), values[number]);
        let ids: Vec<_> = depends_on.iter().map(|other| format!("T{other}")).collect();
        let worker = match number {
            5 => "here",
            9 => "there",
            _ => "any",
        };
        assign(&plan, &id, &command, json!({"dependsOn": ids, "toSessionIds": [worker]}));
    }

    for (number, station, api) in [(5, &laptop, &apis[0]), (9, &server, &apis[1])] {
        until("that task has begun", || shared.join(format!("begun-{number}")).exists());
        station.kill_core();
        sh(station, api, "waystation core start");
        until("its worker is told", || api.times_read("dispatch-restarted") > 0);
        assert!(
            api.context.lock().unwrap().contains("dispatch-bound"),
            "its conversation is resumed"
        );
        std::fs::write(shared.join(format!("killed-{number}")), "").unwrap();
    }
    plan.reaches("T12", "done");

    let told = plan.told("dispatch-plan-finished");
    assert!(told.contains(": 12.") && !told.contains("Failed"), "{told}");
    let returns = |id| plan.task(id)["returns"].as_u64().unwrap_or(0);
    assert!(returns("T2") + returns("T3") >= 1 && returns("T7") >= 1);
    assert_eq!(plan.boss.notices("dispatch-task-landed").len(), 12);
    let merge = told.rsplit(": ").next().unwrap();
    let tested =
        shell(&repository, &format!("{merge} -q; sh test.sh; ls tests | wc -l; cat INDEX"));
    assert_eq!(tested, "13\nf2 f3");
    plan.boss.ok("ws_end_collab", json!({"collabId": plan.created["collabId"]}));
}

#[test]
#[ignore = "needs Claude Code named by CLAUDE_BIN"]
fn a_cancel_stops_claude_code_in_mid_command_and_its_costs_reach_the_budget() {
    let station = Station::new("desk", json!({}));
    let api = equip(&station);
    let plan = Plan::new(&station, json!({"budgetUsd": 100}));
    let spawned = plan.boss.ok("ws_dispatch_spawn", json!({"name": "w"}));
    assign(&plan, "slow", "echo $$ > ~/begun; sleep 600; touch ~/written", json!({}));
    let result =
        script("ws_send_message", &plan.message("result", "next", json!({"text": "Done."})));
    station.write("result", result);
    assign(&plan, "next", "cat ~/result", json!({}));
    let command = eventually("it has begun", || station.read("begun").trim().parse::<u32>().ok());

    plan.send("cancel", "slow", json!({}));
    until("its command has ended", || !Path::new(&format!("/proc/{command}")).exists());
    plan.reaches("next", "done");
    assert!(!station.home().join("written").exists());
    assert!(api.context.lock().unwrap().contains("sleep 600"), "its conversation is resumed");

    let cost = eventually("its cost", || plan.task("next")["costUsd"].as_f64());
    let group = plan.boss.status()["dispatch"].take();
    assert!(items(&group["slaves"])[0]["costUsd"].as_f64().unwrap() >= cost);
    let tight = json!({"mode": "dispatch", "name": "plan", "budgetUsd": group["costUsd"]});
    plan.boss.ok("ws_create_collab", tight);
    assert_eq!(plan.send("task", "more", json!({}))["task"]["status"], "unassigned");
    plan.boss.ok("ws_dispatch_release", json!({"sessionId": "w"}));
    await_end(&spawned);
}
