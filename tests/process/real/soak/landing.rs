//! Checked tasks, which a master on the first station gives to a spawned worker on each other one.

use serde_json::{Value, json};

use crate::support::{
    Station, items,
    plan::{Plan, PlayedWorker, played_launcher, shell, writes},
    text, until,
};

/// Paired stations know a project by its root commit and its remote. Nothing is fetched from it.
const REMOTE: &str = "https://example.invalid/team/app";

/// Gives each station the repository `~/app`, and all but the first a launcher that works in it.
pub fn equip([first, others @ ..]: &[Station; 3]) {
    let origin = first.home().join("app");
    shell(first.home(), "git init -qb main app");
    shell(&origin, &format!("{}; git remote add origin {REMOTE}", writes("readme", "soak")));
    for station in others {
        shell(station.home(), &format!("git clone -q --no-local {} app", origin.display()));
        shell(station.home(), &format!("git -C app remote set-url origin {REMOTE}"));
        station.configure("dispatch", played_launcher(json!({"cwd": "~/app", "runChecks": true})));
    }
}

pub struct Landings {
    plan: Plan,
    workers: Vec<Worker>,
    /// Every task that has been sent. Each adds one commit, with a file that is named after it.
    tasks: Vec<String>,
}

struct Worker {
    played: PlayedWorker,
    /// How far its inbox has been read.
    cursor: Value,
    progress: Progress,
}

/// What has become of a worker's latest task.
enum Progress {
    Sent(String),
    Answered(String),
    Landed,
}

impl Landings {
    pub fn start(stations: &[Station; 3]) -> Self {
        let plan = Plan::new(&stations[0], json!({"check": "test -f readme"}));
        let spawn = |(station, name): (&Station, &str)| Worker {
            played: plan.spawn_on(station, name),
            cursor: json!(0),
            progress: Progress::Landed,
        };
        let workers = stations[1..].iter().zip(["left", "right"]).map(spawn).collect();
        Self { plan, workers, tasks: Vec::new() }
    }

    /// Moves each worker's task on, or sends it the next. It does not wait for a task or a landing.
    pub fn advance(&mut self) {
        for worker in &mut self.workers {
            if worker.work(&self.plan) {
                let id = format!("L{:05}", self.tasks.len());
                self.plan.send("task", &id, json!({"toSessionIds": [worker.played.name]}));
                worker.progress = Progress::Sent(id.clone());
                self.tasks.push(id);
            }
        }
    }

    /// Each task has landed once, and its master has been told once.
    pub fn assert_settled(&mut self) {
        let plan = &self.plan;
        for worker in &mut self.workers {
            until("its last task has landed", || worker.work(plan));
        }
        assert_eq!(plan.landed(), self.tasks.join(" "));
        let count = format!("git rev-list --count --no-merges main..{}", plan.branch());
        assert_eq!(shell(&plan.repository, &count), self.tasks.len().to_string());
        assert_eq!(plan.boss.notices("dispatch-task-landed").len(), self.tasks.len());
    }
}

impl Worker {
    /// Answers its task if that has come. Returns whether the task has landed.
    fn work(&mut self, plan: &Plan) -> bool {
        match &self.progress {
            Progress::Sent(id) => {
                // Reading by cursor can be repeated, so a restart of the worker loses no task.
                let mut page = self.played.call("ws_check_inbox", json!({"after": self.cursor}));
                let is_its_task =
                    |entry: &Value| entry["type"] == "task" && entry["taskId"] == id.as_str();
                if items(&page["messages"]).iter().any(is_its_task) {
                    self.played.answer(id, &writes(id, "done"));
                    self.progress = Progress::Answered(id.clone());
                }
                self.cursor = page["cursor"].take();
            }
            Progress::Answered(id) => {
                let task = plan.task(id);
                assert!(task["returns"].is_null(), "a fault has made a task come back: {task}");
                if text(&task["status"]) == "done" {
                    self.progress = Progress::Landed;
                }
            }
            Progress::Landed => {}
        }
        matches!(self.progress, Progress::Landed)
    }
}
