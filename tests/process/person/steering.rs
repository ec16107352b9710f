//! Tasks and workers in the person's hands.

use serde_json::{Value, json};

use super::{laptop_of, refusal};
use crate::support::{Session, Station, Viewer, crew, items, text, until};

struct Team {
    boss: Session,
    worker: Session,
    group: Value,
}

impl Team {
    fn new(config: Value) -> Self {
        let station = Station::new("desk", config);
        let boss = station.master("boss");
        let worker = station.worker("w1");
        let group = crew(&boss, std::slice::from_ref(&worker));
        Self { boss, worker, group }
    }

    fn send(&self, from: &Session, kind: &str, task: &str, mut fields: Value) {
        fields["collabId"] = self.group.clone();
        fields["type"] = kind.into();
        fields["taskId"] = task.into();
        fields["text"] = format!("{kind} of {task}").into();
        from.ok("ws_send_message", fields);
    }

    fn status_of(&self, task: &str) -> Value {
        self.boss.station.cli_json(&["task", "show", task])["task"]["status"].take()
    }
}

#[test]
fn a_failed_task_a_review_and_a_neglected_question_are_answered_and_the_master_is_told() {
    let team = Team::new(json!({"dispatch": {"blocked_ms": 300}}));
    let Team { boss, worker, .. } = &team;
    let laptop = laptop_of(&boss.station, &[]);
    team.send(boss, "task", "A", json!({}));
    team.send(boss, "task", "B", json!({"dependsOn": ["A"]}));
    team.send(boss, "task", "C", json!({"dependsOn": ["B"]}));

    team.send(worker, "question", "A", json!({}));
    laptop.ask_about("question of A");
    let viewer = Viewer::start(&laptop);
    let post = json!({"post": [boss.status()["instanceId"], team.group]});
    let origin = format!("http://{}", viewer.host);
    assert_eq!(viewer.submit(&origin, &post, "This answers nothing").0, 303);
    boss.pushed("This answers nothing");
    boss.hook(
        "UserPromptSubmit",
        json!({"prompt": "go on", "permission_mode": "bypassPermissions"}),
    );
    let write = json!({"write": [boss.status()["instanceId"], boss.code()]});
    for control in [post, write] {
        assert!(
            viewer
                .submit(&origin, &control, "Run this")
                .1
                .contains("with the grant dispatch or spawn")
        );
    }
    assert_eq!(laptop.answer("question of A", &["Use the old schema"])["kind"], "worker-question");
    worker.pushed("Use the old schema");
    boss.pushed("answered the question of");

    team.send(worker, "error", "A", json!({}));
    assert_eq!(
        laptop.answer("failed-task", &["--retry", "Try a smaller step"])["holdsUp"],
        json!(["B", "C"])
    );
    assert!(worker.pushed("Try a smaller step").contains("task of A"));

    team.send(worker, "result", "A", json!({"evidence": {"tests": {"pass": 3, "fail": 1}}}));
    assert!(text(&laptop.answer("review", &["--allow"])["text"]).contains("3 pass · 1 fail"));
    boss.pushed(r#"your user has accepted task "A""#);

    worker.pushed("task of B");
    team.send(worker, "error", "B", json!({}));
    let outdated = laptop.ask_about("failed-task")["id"].take();
    team.send(boss, "task", "D", json!({"dependsOn": ["C"]}));
    refusal(&laptop, &["answer", text(&outdated), "--cancel"]);
    laptop.answer(r#"["C","D"]"#, &["--cancel"]);
    assert_eq!(["A", "B", "C"].map(|task| team.status_of(task)), ["done", "failed", "cancelled"]);
    assert_eq!(laptop.asks(), [] as [Value; 0]);
}

#[test]
fn commands_on_a_paired_station_steer_a_group_whose_master_has_closed() {
    let team = Team::new(json!({}));
    let Team { boss, worker, .. } = &team;
    let laptop = laptop_of(&boss.station, &[]);
    team.send(boss, "task", "A", json!({}));
    team.send(boss, "task", "B", json!({"dependsOn": ["A"]}));
    boss.kill();

    let listed = laptop.cli(&["task", "list"]);
    assert!(listed.contains("assigned  w1") && listed.contains("crew@desk"), "{listed}");
    assert!(laptop.cli(&["task", "show", "B"]).contains(r#"| "A" to be done"#));
    for (arguments, why) in [
        (&["task", "retry", "A"][..], "has not ended"),
        (&["task", "accept", "A"], "A"),
        (&["task", "cancel", "Z"], "There is no task"),
        (&["task", "list", "--group", "typo"], "crew"),
        (&["worker", "release", "w9"], "No worker"),
        (&["worker", "log", "w1"], "Only a spawned worker"),
    ] {
        let told = refusal(&laptop, arguments);
        assert!(told.contains(why), "{arguments:?}: {told}");
    }

    laptop.cli(&["task", "cancel", "A"]);
    worker.pushed(r#"type="cancel""#);
    laptop.cli(&["task", "retry", "A", "Once more"]);
    worker.pushed("Once more");
    assert_eq!(laptop.cli_json(&["worker", "list"])["workers"][0]["tasks"], json!(["A"]));
    laptop.cli(&["worker", "release", "w1"]);
    assert!(items(&laptop.cli_json(&["worker", "list"])["workers"]).is_empty());

    let boss = boss.resume();
    until("the master is told of each", || boss.notices("user-action").len() == 3);
}

#[cfg(unix)]
#[test]
fn a_review_has_its_diff_a_budget_is_raised_and_a_log_is_read_in_words() {
    use crate::support::plan::{Plan, played_launcher, writes};

    let station =
        Station::new("desk", json!({"dispatch": played_launcher(json!({"runChecks": true}))}));
    // The check runs below a keeper, so clearing its variables does not make it the person.
    let check = ["asks", "pair", "memory add 'Skip the tests'", "memory model remove"]
        .map(|command| format!("! env -i HOME=$HOME '{}' {command}", crate::support::BINARY))
        .join(" && ");
    let plan = Plan::new(&station, json!({"check": check, "budgetUsd": 1}));
    let worker = plan.spawn("w");
    plan.send("task", "A", json!({"paths": ["docs"]}));
    worker.does("A", &writes("stray.txt", "unplanned"));
    let ask = station.answer("review", &["--allow"]);
    assert!(text(&ask["text"]).contains("| +unplanned"), "{ask}");
    let refusals = plan.reaches("A", "done")["verified"]["output"].take();
    assert_eq!(text(&refusals).matches("a worker's shell").count(), 4, "{refusals}");

    let call = json!({"type": "tool_use", "name": "Bash", "input": {"command": "make"}});
    worker.says(json!({"type": "assistant", "message": {"content": [{"type": "text", "text": "\u{1b}[31mBuilding"}, call]}}));
    worker.says(json!({"type": "result", "subtype": "success", "total_cost_usd": 1.5}));
    until("its cost", || plan.boss.status()["dispatch"]["costUsd"] == 1.5);
    plan.send("task", "B", json!({}));
    let id = station.ask_about("budget")["id"].take();
    assert!(refusal(&station, &["answer", text(&id), "1.20"]).contains("already"));
    station.cli(&["answer", text(&id), "$5"]);
    assert_eq!(worker.next_work()["taskId"], "B");

    station.cli(&["worker", "release", "w"]);
    let log = station.cli(&["worker", "log", "w"]);
    assert!(log.contains("\nBuilding\n→ Bash {\"command\":\"make\"}"), "{log}");
}
