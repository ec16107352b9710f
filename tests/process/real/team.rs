//! A real master on one machine, and real workers that it spawns on another.

use std::{fs, io::Write, process::Stdio};

use serde_json::{Value, json};
use sysinfo::Signal;

use super::{
    install::{KEY, as_user, blocks, install, sh},
    mock_api::{MockApi, script},
    tool,
};
use crate::{
    support::{BINARY, Station, eventually, items, signal, switch::Switch, text, until},
    team::spawning::{await_end, git, processes, repository},
};

#[test]
#[ignore = "needs root, and Claude Code named by CLAUDE_BIN"]
fn a_master_runs_a_diamond_on_workers_that_it_spawns_on_another_machine() {
    let mut switch = Switch::new();
    let laptop = switch.plug_in(1);
    let server = switch.plug_in(2);
    let masters_api = install(&laptop);
    let workers_api = install(&server);
    let app = repository(&server);
    let env = json!({
        "ANTHROPIC_BASE_URL": workers_api.url, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": 1,
        "CLAUDE_CODE_TMPDIR": server.home(), "XDG_RUNTIME_DIR": server.home(),
    });
    server.write(".waystation/claude.env", format!("ANTHROPIC_API_KEY={KEY}\n"));
    server.configure(
        "dispatch",
        json!({"launchers": {"claude": {"cwd": app, "env": env, "envFile": "claude.env"}}}),
    );
    server.configure("persistentCore", json!(true));
    sh(&server, &workers_api, "waystation core start");

    let mut master = as_user("claude", &laptop, &masters_api);
    master.args("-p --verbose --input-format stream-json --output-format stream-json --allowed-tools mcp__waystation".split(' '));
    let mut master = master
        .env("WAYSTATION_ROLE", "master")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let mut input = master.stdin.take().unwrap();
    // The result that the master's model next reads with `key` in it.
    let mut call = |tool: &str, arguments: Value, key: &str| {
        let before = masters_api.inputs().len();
        writeln!(input, "{}", json!({"type": "user", "message": {"role": "user", "content": script(tool, &arguments)}})).unwrap();
        let result = eventually(tool, || {
            let read = masters_api.inputs()[before..].concat();
            serde_json::Deserializer::from_str(&read[read.find("{\"ok\":")?..])
                .into_iter::<Value>()
                .next()?
                .ok()
        });
        assert!(result.get(key).is_some(), "{tool}: {result}");
        result
    };
    let group = call("ws_create_collab", json!({"mode": "dispatch", "name": "crew"}), "collabId")["collabId"].take();
    let [here, there] =
        [&laptop, &server].map(|station| station.read(".waystation/instance-id").trim().to_owned());
    for grant in ["dispatch", "spawn"].iter() {
        server.cli(&["peer", "allow", &here, grant]);
    }
    let workers = ["w1", "w2"].map(|name| {
        call(
            "ws_dispatch_spawn",
            json!({"name": name, "station": there, "worktree": true}),
            "branch",
        )
    });

    let home = server.home().display();
    for (id, depends_on) in
        [("A", vec![]), ("B", vec!["A"]), ("C", vec!["A"]), ("D", vec!["B", "C"])]
    {
        let result = json!({"collabId": group, "taskId": id, "report": {"summary": format!("made {id}")}, "files": [format!("{id}.txt")]});
        server.write(&format!("{id}.result"), script("ws_send_message", &result));
        let work = format!(
            "echo {id} by $WAYSTATION_SESSION_NAME | tee {id}.txt >> {home}/begun; until [ -e {home}/{id}.free ]; do sleep 0.1; done; cat {home}/{id}.result"
        );
        let text = format!("Do this:\nCALL Bash {}", json!({"command": work}));
        call(
            "ws_send_message",
            json!({"collabId": group, "toSessionIds": ["any"], "taskId": id, "text": text, "dependsOn": depends_on}),
            "task",
        );
    }
    let begun = |count: usize| {
        eventually("a task begins", || {
            Some(server.read("begun").lines().map(String::from).collect::<Vec<_>>())
                .filter(|lines| lines.len() >= count)
        })
    };
    let free = |id: &str| server.write(&format!("{id}.free"), "");
    assert!(matches!(&begun(1)[..], [first] if first.starts_with('A')));
    free("A");
    let (victim, survivor) =
        if begun(3).contains(&"C by w1".into()) { (0, "w2") } else { (1, "w1") };
    assert!(begun(3).contains(&format!("B by {survivor}")), "{:?}", begun(3));
    let is_client =
        |(_, line): &(u32, String)| line.contains(" --name ") && !line.contains(" keep ");
    signal(processes(&workers[victim]).into_iter().find(is_client).unwrap().0, Signal::Kill);
    await_end(&workers[victim]);
    until("the master is told", || masters_api.times_read("has exited") == 1);
    free("B");
    assert_eq!(begun(4)[3..], [format!("C by {survivor}")]);
    free("C");
    assert_eq!(begun(5)[4..], [format!("D by {survivor}")]);
    let priors = ["taskId=\"D\"", "made B", "made C", &format!("ws/{survivor}")];
    assert!(workers_api.inputs().iter().any(|read| priors.iter().all(|word| read.contains(word))));
    free("D");
    let path = eventually("the last file", || {
        masters_api.inputs().concat().lines().find_map(|line| {
            let file = line.strip_prefix("<waystation-file name=\"D.txt\"")?;
            Some(file.split_once(" path=\"")?.1.split_once('"')?.0.to_owned())
        })
    });
    assert!(path.starts_with(laptop.root().to_str().unwrap()));
    assert_eq!(fs::read_to_string(path).unwrap(), format!("D by {survivor}\n"));
    let ledger = call("ws_view_ledger", json!({"collabId": group}), "tasks");
    assert_eq!(items(&ledger["tasks"]).iter().filter(|task| task["status"] == "done").count(), 4);

    call("ws_end_collab", json!({"collabId": group}), "ok");
    for worker in &workers {
        await_end(worker);
    }
    drop(input);
    assert!(master.wait().unwrap().success());
    server.cli(&["core", "stop"]);
    let left =
        workers.map(|worker| git(text(&worker["cwd"]), "status --porcelain").lines().count());
    assert_eq!(left[0] + left[1], 5, "no unmerged work is deleted");
}

#[test]
#[ignore = "needs Codex named by CODEX_BIN"]
fn the_documented_codex_launcher_joins_and_reads_its_task() {
    let page = blocks(include_str!("../../../docs/teams.md"), "json");
    let example = page.iter().find(|block| block.contains("codex")).unwrap();
    let mut config: Value = serde_json::from_str(example).unwrap();
    let launcher = &mut config["dispatch"]["launchers"]["codex"];
    let command = launcher["command"].as_array_mut().unwrap();
    command[0] = json!(tool("CODEX_BIN"));
    // The mock model does what a script says, and understands no prose.
    *command.last_mut().unwrap() =
        json!(r#"CALL ws_check_inbox {"unread":true,"waitMs":60000,"query":"mark-task"}"#);
    launcher["cwd"] = json!("app");
    launcher["env"] = json!({"MOCK_KEY": KEY});
    let station = Station::new("desk", config);
    let api = MockApi::start();
    repository(&station);
    let settings = format!(
        "model = \"mock\"\nmodel_provider = \"mock\"\n\
         [model_providers.mock]\nname = \"mock\"\nbase_url = \"{}/v1\"\nenv_key = \"MOCK_KEY\"\n",
        api.url
    );
    station.write(".codex/config.toml", settings);
    std::os::unix::fs::symlink(tool("CODEX_BIN"), station.bin().join("codex")).unwrap();
    sh(&station, &api, &format!("'{BINARY}' setup --client codex"));
    let boss = station.master("boss");
    let group = boss.ok("ws_create_collab", json!({"mode": "dispatch", "name": "crew"}));
    let order = json!({"name": "w", "launcher": "codex", "worktree": true});
    let worker = boss.ok("ws_dispatch_spawn", order);
    let task = json!({"collabId": group["collabId"], "taskId": "A", "text": "mark-task, the-body"});
    boss.ok("ws_send_message", task);
    until("its model reads the task", || api.times_read("the-body") == 1);
    await_end(&worker);
}
