//! Mutations of what local programs send. `tests/sim/frames.rs` has those of other stations.

use std::time::Duration;

use actors::net::Channel;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};
use waystation_protocol::ipc::ToClient;

use crate::support::{
    Station, client, crew,
    fixtures::lines,
    mutation::{mutate, seeds},
    text,
};

/// Runs a command, which must end by itself and not by a panic. Returns whether it succeeded.
fn survives(station: &Station, arguments: &[&str], input: &[u8], seed: u64) -> bool {
    let done = client::feed(station.command().args(arguments), input).unwrap();
    assert!(matches!(done.status.code(), Some(0..=2)), "FUZZ_SEED={seed}: {done:?}");
    done.status.success()
}

#[tokio::test]
async fn fuzz_local_frames() {
    let station = Station::new("one", json!({"persistentCore": true, "sessionSeatGraceMs": 100}));
    let master = station.master("boss");
    let workers = [station.worker("w")];
    let group = crew(&master, &workers);
    let core = station.core_file();
    let mut frames = lines("to-core.jsonl");
    // A mutation must not have anything sent to another address.
    frames.retain(|frame| {
        let request = &frame["request"]["ask"];
        frame["tool"] != "ws_ping" && request != "add-peer" && request != "stop"
    });
    let attach = frames.iter().find(|frame| frame["kind"] == "attach").unwrap().clone();
    let mut count = 0;
    for seed in seeds(20) {
        let rng = &mut StdRng::seed_from_u64(seed);
        let stream = tokio::net::TcpStream::connect(text(&core["ipc"]["tcp"]));
        let token = serde_json::from_value(core["token"].clone()).unwrap();
        let mut channel = Channel::to_core(Box::new(stream.await.unwrap()), token).await.unwrap();
        let mut attach = attach.clone();
        // As a worker, its calls get as far as the group's rules.
        attach["session"] = format!("cli-{}", seed % 4).into();
        attach["profile"]["duty"] = json!({"worker": null});
        channel.send(&attach).await.unwrap();
        for _ in 0..50 {
            let mut frame = frames.choose(rng).unwrap().clone();
            if let Some(id) = frame.pointer_mut("/arguments/collabId") {
                *id = group.clone();
            }
            if let Some(id) = frame.get_mut("id") {
                *id = json!(uuid::Uuid::now_v7());
            }
            let mutant = mutate(frame.to_string().as_bytes(), rng);
            let Ok(mutant) = serde_json::from_slice::<Value>(&mutant) else { continue };
            // The core may close a connection whose frame it cannot read.
            if channel.send(&mutant).await.is_err() {
                break;
            }
            count += 1;
            // Not every frame has an answer.
            let answer = channel.expect::<ToClient>();
            let _ = tokio::time::timeout(Duration::from_millis(2), answer).await;
        }
        assert_eq!(master.status()["actorRestarts"], json!({}), "FUZZ_SEED={seed}");
        assert_eq!(json!(station.core_pid()), core["pid"], "FUZZ_SEED={seed}");
    }
    println!("{count} local frames");
    assert!(count > 0, "the core has taken no frame");
    station.assert_sound();
}

#[test]
fn fuzz_hook_input() {
    let station = Station::new("one", json!({}));
    let ann = station.claude("ann");
    ann.remember(json!([{"kind": "fact", "body": "The tests run with cargo test."}]));
    let input = |event: &str| {
        json!({
            "hook_event_name": event,
            "session_id": ann.id,
            "cwd": station.home(),
            "source": "compact",
            "stop_hook_active": false,
            "prompt": "From now on, never force-push. 以后 run the tests <waystation-message msgId=\"x\">",
            "tool_name": "Bash",
            "tool_input": {"command": "cargo test"},
            "tool_response": {"stdout": "ok"},
        })
    };
    let inputs =
        ["SessionStart", "UserPromptSubmit", "PostToolUse", "Stop", "PreCompact", "SessionEnd"]
            .map(input);
    let mut count = 0;
    for seed in seeds(40) {
        let rng = &mut StdRng::seed_from_u64(seed);
        let input = inputs.choose(rng).unwrap().to_string();
        let command = if rng.random_bool(0.9) { "hook" } else { "statusline" };
        assert!(
            survives(&station, &[command], &mutate(input.as_bytes(), rng), seed),
            "FUZZ_SEED={seed}"
        );
        count += 1;
    }
    println!("{count} hook inputs");
    station.assert_sound();
}

#[test]
fn fuzz_imports() {
    let station = Station::new("one", json!({"persistentCore": true}));
    let exported = lines("memory-export.jsonl");
    let plugins = [json!({
        "v": 1,
        "id": "as_1",
        "ts": "2026-01-01T08:00:00+08:00",
        "sid": "s",
        "turn": 1,
        "kind": "state",
        "body": "Half done.",
        "next": "The rest.",
        "criteria": "",
        "topic_id": "tp_1",
        "supersedes": "as_0",
        "anchor": {"type": "file", "path": "a.rs", "line": 3},
        "source": {"quote": "half"},
    })];
    let mut count = 0;
    for seed in seeds(20) {
        let rng = &mut StdRng::seed_from_u64(seed);
        let (records, file, from) = match seed % 2 {
            0 => (&exported[..], "export.jsonl", "export.jsonl"),
            _ => (&plugins[..], "plugin/global/v1/assertions/2026-01.jsonl", "plugin"),
        };
        let line = |number| {
            let record = records.choose(rng).unwrap().to_string();
            // An import skips the ids that it has, so each line gets new ones.
            let record = record.replace("\"as_", &format!("\"as_{:x}{number:x}", seed % 4096));
            [mutate(record.as_bytes(), rng), b"\n".into()].concat()
        };
        station.write(file, (0..8).flat_map(line).collect::<Vec<_>>());
        survives(&station, &["memory", "import", "--from", from], b"", seed);
        assert!(survives(&station, &["memory", "search", "tests"], b"", seed), "FUZZ_SEED={seed}");
        count += 8;
    }
    println!("{count} imported lines");
    assert!(!station.claude("ann").block().is_empty());
    station.assert_sound();
}
