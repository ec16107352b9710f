//! What calls, hooks, commands and pages cost on a station with ten times as much of one thing.

use std::{
    cell::Cell,
    io::{self, Read},
    process::Stdio,
    thread,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::{
    Build, TEXT, repeat, status_mb,
    support::{Session, Station, Viewer, crew, feed, gather, text},
};

const CALLS: usize = 31;
const PROCESSES: usize = 15;
const RESTARTS: usize = 5;
const FILLERS: usize = 4;
/// One more worker stays free, so that only their paths keep the queued tasks back.
const BUSY_WORKERS: usize = 8;

/// A station with one collab that has not ended.
struct Site {
    /// The manager or master.
    owner: Session,
    members: Vec<Session>,
    collab: Value,
    viewer: Viewer,
    /// The paths of the task with a given number.
    paths: fn(usize) -> Vec<String>,
    tasks: Cell<usize>,
}

/// What is measured, how many samples are taken, and how to take one.
type Row = (&'static str, usize, fn(&Site) -> f64);

const STATUS: Row = ("ws_status", CALLS, |site| site.call("ws_status", json!({})));
const LIST: Row = ("ws_list_collabs", CALLS, |site| {
    // A long result delays its session's next call by 4 ms. Without this wait, that delay would
    // count against only one of the two stations.
    thread::sleep(Duration::from_millis(5));
    site.call("ws_list_collabs", json!({}))
});
const OVERVIEW: Row = ("viewer: the overview", CALLS, |site| ms(|| site.viewer.page("/")));
const RESTART: Row = ("a restart of the core", RESTARTS, Site::restart);

const UNREAD: &[Row] = &[
    STATUS,
    ("ws_delivery_status by a sender", CALLS, |site| {
        ms(|| site.members[0].ok("ws_delivery_status", json!({})))
    }),
    ("ws_delivery_status by the owner", CALLS, |site| site.call("ws_delivery_status", json!({}))),
    ("ws_check_inbox, the newest", CALLS, |site| site.call("ws_check_inbox", json!({}))),
    ("ws_check_inbox, unread", CALLS, |site| {
        site.call("ws_check_inbox", json!({"unread": true, "limit": 10}))
    }),
    ("ws_check_inbox, of a collab", CALLS, |site| {
        site.call("ws_check_inbox", json!({"collabId": site.collab}))
    }),
    LIST,
    ("ws_view_ledger", CALLS, |site| site.call("ws_view_ledger", json!({"collabId": site.collab}))),
    ("a send by the owner", CALLS, |site| {
        let to = site.members[0].code();
        let letter = json!({"collabId": site.collab, "toSessionId": to, "text": TEXT});
        site.call("ws_send_message", letter)
    }),
    ("a send to the owner", CALLS, |site| ms(|| site.members[0].send(&site.collab, TEXT))),
    ("hook: a prompt", PROCESSES, |site| {
        site.hook("UserPromptSubmit", json!({"prompt": "Go on."}))
    }),
    ("hook: a tool", PROCESSES, |site| site.hook("PostToolUse", json!({"tool_name": "Read"}))),
    ("hook: a stop", PROCESSES, |site| site.hook("Stop", json!({"stop_hook_active": false}))),
    ("hook: a start", PROCESSES, |site| site.hook("SessionStart", json!({"source": "compact"}))),
    ("command: status", PROCESSES, |site| site.command(&["status", "--session", "bo"])),
    ("command: inbox --all", PROCESSES, |site| {
        site.command(&["inbox", "--all", "--session", "bo"])
    }),
    ("command: send", PROCESSES, |site| {
        let to = site.members[0].code();
        site.command(&["send", text(&site.collab), TEXT, "--to", to, "--session", "bo"])
    }),
    ("command: asks", PROCESSES, |site| site.command(&["asks"])),
    ("command: statusline", PROCESSES, |site| {
        let input = json!({"session_id": site.owner.id}).to_string();
        ms(|| feed(site.station().command().arg("statusline"), &input))
    }),
    OVERVIEW,
    ("viewer: the collab", CALLS, |site| {
        ms(|| site.viewer.page(&format!("/collab/{}", text(&site.collab))))
    }),
    ("export, which reads it all", 1, |site| ms(|| site.export_peak_mb())),
    ("export: peak memory, MB", 1, Site::export_peak_mb),
    RESTART,
    // This comes last, because the new client takes the owner's session.
    ("a new client, until its first push", PROCESSES, |site| {
        ms(|| site.owner.resume().pushed("<waystation-"))
    }),
];

const TASKS: &[Row] = &[
    ("booking a task", CALLS, Site::book_and_cancel),
    ("a worker's progress", CALLS, |site| {
        let progress =
            json!({"collabId": site.collab, "type": "progress", "taskId": "T0", "text": TEXT});
        ms(|| site.members[0].ok("ws_send_message", progress))
    }),
    STATUS,
];

const STARRED_TASKS: &[Row] = &[("booking a task", CALLS, Site::book_and_cancel)];

const FILES: &[Row] =
    &[("a send with a file", CALLS, |site| site.call("ws_send_message", site.with_file()))];

const ENDED: &[Row] = &[
    STATUS,
    LIST,
    OVERVIEW,
    RESTART,
    ("the core's unshared memory, MB", 1, |site| {
        status_mb(site.station().core_pid().unwrap(), "RssAnon")
    }),
    ("creating and ending one", CALLS, |site| ms(|| site.create_and_end())),
];

fn ms<T>(work: impl FnOnce() -> T) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64() * 1e3
}

impl Site {
    fn new(owner: Session, members: Vec<Session>, collab: Value) -> Self {
        let viewer = Viewer::start(&owner.station);
        Self { owner, members, collab, viewer, paths: ordinary_paths, tasks: Cell::new(0) }
    }

    fn managed(owner: Session, members: usize) -> Self {
        let members: Vec<_> =
            (0..members).map(|n| owner.station.plain(&format!("member {n}"))).collect();
        let collab = gather(&owner, &Vec::from_iter(&members));
        Self::new(owner, members, collab)
    }

    fn station(&self) -> &Station {
        &self.owner.station
    }

    fn call(&self, tool: &str, arguments: Value) -> f64 {
        ms(|| self.owner.ok(tool, arguments))
    }

    fn hook(&self, event: &str, input: Value) -> f64 {
        ms(|| self.owner.hook(event, input))
    }

    fn command(&self, arguments: &[&str]) -> f64 {
        ms(|| self.station().cli(arguments))
    }

    fn restart(&self) -> f64 {
        ms(|| {
            self.station().kill_core();
            self.owner.ok("ws_status", json!({}))
        })
    }

    fn export_peak_mb(&self) -> f64 {
        let mut command = self.station().command();
        command.args(["export", text(&self.collab)]).stdout(Stdio::piped());
        let mut export = command.spawn().unwrap();
        let mut output = export.stdout.take().unwrap();
        // It prints nothing until it has read all, and cannot exit until its output is read.
        output.read_exact(&mut [0]).unwrap();
        let peak = status_mb(export.id(), "VmHWM");
        io::copy(&mut output, &mut io::sink()).unwrap();
        assert!(export.wait().unwrap().success());
        peak
    }

    /// Each task past those of the busy workers has one path of the first task, as its last.
    fn next_task(&self) -> Value {
        let number = self.tasks.replace(self.tasks.get() + 1);
        let mut paths = (self.paths)(number);
        let to = if number < BUSY_WORKERS {
            self.members[number].code()
        } else {
            paths.pop();
            paths.extend((self.paths)(0).pop());
            "any"
        };
        json!({
            "collabId": self.collab, "type": "task", "taskId": format!("T{number}"),
            "toSessionIds": [to], "text": "Do it.", "paths": paths,
        })
    }

    /// The cancel is not timed. It keeps the queue at its length.
    fn book_and_cancel(&self) -> f64 {
        let task = self.next_task();
        let cancel = json!({
            "collabId": self.collab, "type": "cancel", "taskId": task["taskId"], "text": "Drop it.",
        });
        let booking = self.call("ws_send_message", task);
        self.owner.ok("ws_send_message", cancel);
        booking
    }

    fn with_file(&self) -> Value {
        json!({"collabId": self.collab, "text": TEXT, "files": ["notes.txt"]})
    }

    fn create_and_end(&self) {
        let created = self.owner.ok("ws_create_collab", json!({"name": "past", "topic": "over"}));
        self.owner.ok("ws_end_collab", json!({"collabId": created["collabId"]}));
    }
}

fn ordinary_paths(task: usize) -> Vec<String> {
    (0..10).map(|n| format!("packages/service-{task}/src/module-{n}/**/*.ts")).collect()
}

/// Twenty of these just fit in a task.
fn starred_paths(task: usize) -> Vec<String> {
    (0..20).map(|n| format!("{}{task}-{n}", "*a".repeat(88))).collect()
}

fn with_unread(station: &Station, count: usize) -> Site {
    // With this id, the owner is also the session as which commands act with `--session bo`.
    let mut site = Site::managed(Session::claude(station, "bo", "cli-bo"), FILLERS);
    let letter = &json!({"collabId": site.collab, "text": TEXT});
    thread::scope(|scope| {
        for member in &mut site.members {
            scope.spawn(move || repeat(member, "ws_send_message", letter.clone(), count / FILLERS));
        }
    });
    site
}

fn with_queue(station: &Station, count: usize, paths: fn(usize) -> Vec<String>) -> Site {
    let master = station.master("boss");
    let workers: Vec<_> = (0..=BUSY_WORKERS).map(|n| station.worker(&format!("w{n}"))).collect();
    let group = crew(&master, &workers);
    let site = Site { paths, ..Site::new(master, workers, group) };
    for _ in 0..BUSY_WORKERS + count {
        site.owner.ok("ws_send_message", site.next_task());
    }
    site
}

fn with_files(station: &Station, count: usize) -> Site {
    let site = Site::managed(station.plain("ann"), 1);
    station.write("notes.txt", TEXT);
    repeat(&site.owner, "ws_send_message", site.with_file(), count);
    site
}

fn with_ended(station: &Station, count: usize) -> Site {
    let site = Site::managed(station.plain("ann"), 1);
    for _ in 0..count {
        site.create_and_end();
    }
    site
}

/// Fills a station for each size, and takes each row's samples on the two in turn.
fn compare(
    station: Build,
    what: &str,
    sizes: [usize; 2],
    fill: impl Fn(&Station, usize) -> Site,
    rows: &[Row],
) {
    let sites = sizes.map(|size| fill(&station("growth"), size));
    // The cores finish what the filling has left them to do.
    thread::sleep(Duration::from_secs(1));

    println!("\n{:<44}{:>10}{:>10}{:>8}", format!("{what}, p50 ms"), sizes[0], sizes[1], "ratio");
    for (name, count, sample) in rows {
        let mut samples = [Vec::new(), Vec::new()];
        for _ in 0..*count {
            for (site, taken) in sites.iter().zip(&mut samples) {
                taken.push(sample(site));
            }
        }
        let [small, large] = samples.map(median);
        println!("{name:<44}{small:>10.2}{large:>10.2}{:>8.1}", large / small);
    }
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

pub fn measure(station: Build) {
    let ordinary = |station: &Station, count| with_queue(station, count, ordinary_paths);
    let starred = |station: &Station, count| with_queue(station, count, starred_paths);
    compare(station, "unread messages", [20_000, 200_000], with_unread, UNREAD);
    compare(station, "queued tasks with paths", [28, 288], ordinary, TASKS);
    compare(station, "queued tasks with 20 of *a*a*a...", [28, 288], starred, STARRED_TASKS);
    compare(station, "files sent", [170, 1_700], with_files, FILES);
    compare(station, "ended collabs", [200, 2_000], with_ended, ENDED);
}
