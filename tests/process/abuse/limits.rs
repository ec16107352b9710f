//! Input past the limits in `docs/limits.md`, for a bridge and a core whose memory and CPU time are capped.

use rustix::process::Resource;
use serde_json::{Value, json};

use crate::support::{Station, cap, crew};

#[test]
fn input_past_a_limit_is_refused_within_a_cap_on_memory_and_time() {
    let station = Station::new("one", json!({}));
    let master = station.master("boss");
    let workers = [station.worker("w")];
    let group = crew(&master, &workers);
    let core = station.core_pid().unwrap();
    for pid in [core, master.pid()] {
        cap(pid, Resource::Data, 256 << 20);
        cap(pid, Resource::Cpu, 20);
    }
    let long = "字".repeat(300_000);
    let many = Vec::from_iter((0..50_000).map(|n| n.to_string()));
    let send = |key: &str, value: Value| {
        let mut task = json!({"collabId": group, "taskId": "A", "text": "x"});
        task[key] = value;
        ("ws_send_message", task)
    };
    for (tool, arguments) in [
        send("text", json!("x".repeat(15 << 20))),
        send("text", json!(long)),
        send("taskId", json!(long)),
        send("toSessionIds", json!(many)),
        send("acceptance", json!(many)),
        send("dependsOn", json!(many)),
        send("paths", json!(many)),
        send("paths", json!([long])),
        send("files", json!(many)),
        send("files", json!([long])),
        ("ws_create_collab", json!({"name": long, "topic": "t"})),
        ("ws_create_collab", json!({"name": "n", "topic": long})),
        ("ws_dispatch_claim", json!({"sessionIds": many})),
        ("ws_dispatch_spawn", json!({"name": long})),
        ("waystone_write", json!({"records": vec![json!({"kind": "fact", "body": "x"}); 20_000]})),
        ("waystone_recall", json!({"query": long})),
    ] {
        let result = master.call(tool, arguments);
        let shown = format!("{tool}: {:.300}", result.to_string());
        assert_eq!(result["ok"], false, "{shown}");
        assert_ne!(result["code"], "tool-timeout", "{shown}");
        assert_ne!(result["code"], "internal-error", "{shown}");
        assert!(result.to_string().len() < 2_000, "the refusal repeats its input: {shown}");
    }
    let (tool, unread) = send("text", json!("x".repeat(20 << 20)));
    master.refused("message-too-long", tool, unread);
    assert_eq!(master.status()["dispatch"]["taskCount"], 0);
    assert_eq!(station.core_pid(), Some(core), "the core has died");
}
