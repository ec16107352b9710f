use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::{Value, json};
use sysinfo::{ProcessRefreshKind, ProcessStatus, RefreshKind, Signal, System, UpdateKind};

use super::{allow, await_status, book, id_of, open_group};
use crate::support::{BINARY, Session, Station, made_up_key, outcome, signal, text, until};

/// A child that ends only on SIGKILL, and one that has left its session.
const STUBBORN_CHILDREN: &str = r#"
    (trap '' TERM HUP; sleep 600) &
    (command -v setsid >/dev/null && setsid sleep 600 &)"#;
/// A client that only connects.
const CLIENT: &str = r#"
    env > "$HOME/$1.env"
    { echo '{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"plain","version":"0"}}}'
      echo '{"jsonrpc":"2.0","method":"notifications/initialized"}'
      cat; } | "$0""#;

pub fn launcher(mut fields: Value) -> Value {
    fields["command"] = json!(["sh", "-c", CLIENT, BINARY, "{name}"]);
    fields
}

/// The processes that have this worker's id in their environment.
pub fn processes(spawned: &Value) -> Vec<(u32, String)> {
    let wanted = ProcessRefreshKind::nothing()
        .without_tasks()
        .with_environ(UpdateKind::Always)
        .with_cmd(UpdateKind::Always);
    let system = System::new_with_specifics(RefreshKind::nothing().with_processes(wanted));
    let mark = format!("WAYSTATION_SESSION_ID={}", text(&spawned["sessionId"]));
    let its = system.processes().values().filter(|it| {
        it.status() != ProcessStatus::Zombie && it.environ().iter().any(|entry| *entry == *mark)
    });
    its.map(|it| (it.pid().as_u32(), it.cmd().join(" ".as_ref()).to_string_lossy().into()))
        .collect()
}

#[track_caller]
pub fn await_end(spawned: &Value) {
    until("its processes are gone", || processes(spawned).is_empty());
}

#[track_caller]
pub fn git(folder: impl AsRef<Path>, line: &str) -> String {
    let mut git = Command::new("git");
    git.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]).args(line.split(' '));
    let done = git
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap())
        .current_dir(folder)
        .output()
        .unwrap();
    assert!(done.status.success(), "{line}: {done:?}");
    String::from_utf8(done.stdout).unwrap()
}

pub fn repository(station: &Station) -> PathBuf {
    station.write("app/README", "hello");
    let app = station.home().join("app");
    for line in ["init -q", "add .", "commit -qm first"].iter() {
        git(&app, line);
    }
    app
}

pub fn master_with(launchers: Value) -> (Session, Value) {
    let boss = Station::new("desk", json!({"dispatch": {"launchers": launchers}})).master("boss");
    let group = open_group(&boss);
    (boss, group)
}

#[track_caller]
pub fn spawn(boss: &Session, name: &str, mut fields: Value) -> Value {
    fields["name"] = name.into();
    fields["launcher"] = "test".into();
    let spawned = boss.ok("ws_dispatch_spawn", fields);
    assert!(processes(&spawned).len() > 2);
    spawned
}

#[test]
fn a_workers_whole_tree_ends_however_it_loses_its_place() {
    let command = json!(["sh", "-c", format!("{STUBBORN_CHILDREN}{CLIENT}"), BINARY, "{name}"]);
    let (boss, group) = master_with(json!({"test": {"command": command}}));
    let keeper = |worker: &Value| {
        processes(worker).into_iter().find(|(_, line)| line.contains(" keep ")).unwrap().0
    };
    let ends: [&dyn Fn(&Value); 5] = [
        &|_| _ = boss.ok("ws_dispatch_release", json!({"sessionId": "w"})),
        &|_| boss.station.kill_core(),
        &|_| _ = boss.station.cli(&["core", "stop"]),
        &|worker| signal(keeper(worker), Signal::Kill),
        &|_| _ = boss.ok("ws_end_collab", json!({"collabId": group})),
    ];
    for end in ends {
        // After the core's end it has been started again.
        boss.call("ws_dispatch_release", json!({"sessionId": "w"}));
        let worker = spawn(&boss, "w", json!({}));
        let first = processes(&worker);
        assert!(first.len() > 4);
        end(&worker);
        until("its processes are gone", || processes(&worker).iter().all(|it| !first.contains(it)));
    }
}

#[test]
fn a_shell_that_is_ended_does_not_go_on_to_its_next_command() {
    const SHELLS: usize = 20;
    // The second has job control, so it also goes on if its command is only stopped.
    let mut kinds = vec!["sh -c", "bash -mc"];
    if cfg!(target_os = "linux") {
        kinds.push("setsid bash --norc -ic");
    }
    for shell in kinds {
        let one = format!("{shell} 'sleep 600; echo went on >> ~/next'");
        let script = format!("for _ in $(seq {SHELLS}); do {one} & done\n{CLIENT}");
        let command = json!(["sh", "-c", script, BINARY, "{name}"]);
        let (boss, _) = master_with(json!({"test": {"command": command}}));
        let worker = spawn(&boss, "w", json!({}));
        let sleeping = || processes(&worker).iter().filter(|(_, line)| line == "sleep 600").count();
        until("each shell waits", || sleeping() == SHELLS);

        boss.ok("ws_dispatch_release", json!({"sessionId": "w"}));
        await_end(&worker);
        assert_eq!(boss.station.read("next"), "", "{shell}");
    }
}

#[test]
fn a_launcher_gets_its_own_environment_and_none_of_the_clients() {
    let (boss, _) = master_with(
        json!({"test": launcher(json!({"env": {"A": "from env", "N": 3, "WAYSTATION_ROLE": "master"}, "envFile": "keys.env", "max": "1"}))}),
    );
    boss.station.write(
        ".waystation/keys.env",
        "\u{feff}# keys\rexport KEY=\"s3 cret\"\r\n\r\nA=loses\r\nB = pa$word\\n # old\r\n",
    );
    let worker = spawn(&boss, "w", json!({}));
    let variables = boss.station.read("w.env");
    for wanted in
        ["A=from env\n", "N=3\n", "KEY=s3 cret\n", "B=pa$word\\n\n", "WAYSTATION_ROLE=worker\n"]
    {
        assert!(variables.contains(wanted), "{wanted}: {variables}");
    }
    assert!(!variables.contains("CLAUDE"));
    assert_eq!(
        fs::canonicalize(text(&worker["cwd"])).unwrap(),
        fs::canonicalize(boss.station.home()).unwrap()
    );
    assert!(
        boss.refused("spawn-failed", "ws_dispatch_spawn", json!({"name": "v", "launcher": "test"}))
            .contains("max of 1")
    );
    boss.refused("invalid-argument", "ws_dispatch_spawn", json!({"name": "W", "launcher": "test"}));
}

#[test]
fn a_launcher_that_fails_says_why() {
    let launchers = json!({
        "loud": {"command": ["sh", "-c", "seq 9000; echo not logged in >&2; exit 3"]},
        "absent": {"command": ["no-such-client"]},
        "mute": {"command": ["sh", "-c", "echo thinking; sleep 600"]},
        "claude": {"comand": ["claude"]},
        "line": {"command": "sh -c true"},
        "keys": {"command": ["true"], "envFile": "keys.env"},
    });
    let boss = Station::new(
        "desk",
        json!({"dispatch": {"launchers": launchers, "spawn_timeout_ms": "2s"}}),
    )
    .master("boss");
    boss.station.write(".waystation/keys.env", "A=1\nsk-secret value\n");
    open_group(&boss);
    for (launcher, cause) in [
        ("loud", r"9000\nnot logged in"),
        ("absent", "no-such-client cannot be run"),
        ("mute", "thinking"),
        ("claude", r#""comand" is not one of"#),
        ("line", "a list of words"),
        ("keys", "line 2 of envFile"),
        ("other", "The station has: absent, claude"),
    ] {
        let said = boss.refused(
            "spawn-failed",
            "ws_dispatch_spawn",
            json!({"name": "w", "launcher": launcher}),
        );
        assert!(said.contains(cause) && !said.contains("secret"), "{said}");
    }
    let said = boss.refused(
        "spawn-failed",
        "ws_dispatch_spawn",
        json!({"name": "w", "launcher": "mute", "worktree": true}),
    );
    assert!(said.contains("needs a git repository"), "{said}");
    boss.refused("invalid-argument", "ws_dispatch_spawn", json!({"name": "--help"}));
}

#[test]
fn a_worker_gets_the_clients_folders_proxies_and_certificates_but_no_key() {
    let station =
        Station::new("desk", json!({"dispatch": {"launchers": {"test": launcher(json!({}))}}}));
    // The core is started without this variable, as it would be by another client.
    let codex_home = station.home().join("codex-work");
    station.script("codex", "");
    let mut setup = station.command();
    setup.env("PATH", station.bin()).env("CODEX_HOME", &codex_home);
    let (_, said) = outcome(setup.args(["setup", "--client", "codex", "--yes"]));
    assert!(codex_home.join("config.toml").exists(), "{said}");
    let passed = [
        ("CLAUDE_CONFIG_DIR", "/office/claude"),
        ("https_proxy", "http://proxy.invalid:3128"),
        ("NODE_EXTRA_CA_CERTS", "/office/ca.pem"),
    ];
    let mut start = station.command();
    start.envs(passed).env("ANTHROPIC_API_KEY", made_up_key()).args(["core", "start"]);
    assert_eq!(outcome(&mut start).0, 0);
    let boss = station.master("boss");
    open_group(&boss);
    spawn(&boss, "w", json!({}));
    let variables = station.read("w.env");
    for (name, value) in passed.into_iter().chain([("CODEX_HOME", codex_home.to_str().unwrap())]) {
        assert!(variables.contains(&format!("{name}={value}\n")), "{name}: {variables}");
    }
    assert!(!variables.contains("API_KEY"));
}

#[test]
fn a_service_spawns_with_the_path_of_the_shell_that_installed_it() {
    let launchers = json!({"test": {"command": ["client", "{name}"], "cwd": "app"}});
    let station = Station::new("desk", json!({"dispatch": {"launchers": launchers}}));
    repository(&station);
    station.write("client.sh", CLIENT);
    station.script("client", &format!(r#"exec sh -c "$(cat ~/client.sh)" '{BINARY}' "$1""#));
    for manager in ["systemctl", "launchctl"].iter() {
        station.script(manager, "exit 1");
    }
    let path = format!("{}:{}", station.bin().display(), std::env::var("PATH").unwrap());
    let proxy = format!("http://me:{}@proxy.invalid", made_up_key());
    let mut install = station.command();
    install.env("PATH", path).env("HTTPS_PROXY", &proxy).args(["service", "install"]);
    assert_eq!(outcome(&mut install).0, 2, "it is installed, and left to be started");
    assert!(!station.read(".config/systemd/user/waystation.service").contains("proxy"));

    let mut service = station.command();
    service.env("PATH", "/nowhere").args(["core", "run", "--service"]);
    let mut service = service.spawn().unwrap();
    until("it is ready", || station.core_file()["status"] == "ready");
    let boss = station.master("boss");
    open_group(&boss);
    spawn(&boss, "w", json!({"worktree": true}));
    assert!(station.read("w.env").contains(&proxy));
    station.cli(&["service", "uninstall"]);
    service.wait().unwrap();
    station.assert_no_file_has(&proxy);
}

#[test]
fn a_client_that_reads_its_input_to_the_end_starts() {
    let (boss, _) = master_with(json!({
        "known": {"command": ["~/bin/codex", "exec", "work"]},
        "told": {"command": ["~/bin/codex"], "input": "closed"},
    }));
    boss.station.script("codex", "cat; echo input has ended");
    for launcher in ["known", "told"] {
        let order = json!({"name": "w", "launcher": launcher});
        let said = boss.refused("spawn-failed", "ws_dispatch_spawn", order);
        assert!(said.contains("input has ended"), "{said}");
    }
}

#[test]
fn another_station_spawns_only_where_a_launcher_says_and_until_deny() {
    let server = Station::new(
        "server",
        json!({"persistentCore": true, "dispatch": {"launchers": {"test": launcher(json!({"cwd": "~"}))}}}),
    );
    let (boss, group) = master_with(json!({}));
    allow(&boss, &server, &["dispatch", "spawn"]);
    assert!(
        boss.refused(
            "spawn-failed",
            "ws_dispatch_spawn",
            json!({"name": "w", "station": "server"})
        )
        .contains("needs an absolute cwd")
    );
    book(&boss, &group, "A", json!({}));
    let worker = spawn(&boss, "w", json!({"station": "server"}));
    await_status(&boss, &group, "A", "assigned");
    assert!(server.cli(&["status"]).contains("working for"));
    server.cli(&["peer", "deny", &id_of(&boss), "spawn"]);
    await_end(&worker);
    await_status(&boss, &group, "A", "unassigned");

    server.cli(&["peer", "allow", &id_of(&boss), "spawn"]);
    let worker = spawn(&boss, "w", json!({"station": "server"}));
    server.kill_core();
    await_end(&worker);
    server.configure(
        "dispatch",
        json!({"launchers": {"test": launcher(json!({"cwd": "~", "max": 0}))}}),
    );
    server.cli(&["core", "start"]);
    boss.pushed("has exited");
    let again = json!({"name": "w", "station": "server", "launcher": "test"});
    assert!(boss.refused("spawn-failed", "ws_dispatch_spawn", again).contains("max of 0"));
}

#[test]
fn a_newer_release_takes_the_spawned_workers_over() {
    let (boss, _) = master_with(json!({"test": launcher(json!({}))}));
    let worker = spawn(&boss, "w", json!({}));
    let station = &boss.station;
    let mut file = station.core_file();
    let old = station.core_pid();
    file["appVersion"] = "0.0.1".into();
    station.write(".waystation/run/core.json", file.to_string());
    station.claude("newer").status();
    until("another core runs", || station.core_pid().is_some_and(|pid| Some(pid) != old));
    until("the worker runs again", || processes(&worker).len() > 2);
    assert_eq!(boss.status()["dispatch"]["slaves"][0]["sessionId"], worker["sessionId"]);
}
