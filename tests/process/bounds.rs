//! What happens when an inbox, a push, a station or a bridge is full.

use actors::net::Channel;
use serde_json::{Value, json};
use waystation_protocol::{
    ipc::{Attach, Profile, ToClient, ToCore},
    text::Name,
};

use crate::support::{Station, gather, text, until};

#[test]
fn a_full_inbox_fails_further_mail_until_it_is_read() {
    let station = Station::new("one", json!({"inboxMaxPerCollab": 3}));
    let bo = station.plain("bo");
    let ann = station.plain("ann");
    let cy = Station::new("two", json!({})).plain("cy");
    let collab = gather(&bo, &[&ann, &cy]);
    let [.., last] = ["1", "2", "3"].map(|text| ann.send(&collab, text));
    for sender in [&ann, &cy] {
        let refused = sender.send(&collab, "too much");
        sender.await_stage(&refused, "failed");
        assert_eq!(sender.delivery(&refused)["reason"], "inbox-full");
    }

    assert_eq!(bo.texts(), ["1", "2", "3"]);
    ann.await_stage(&last, "seen");
    ann.send(&collab, "from here");
    cy.send(&collab, "from there");
    until("the later mail", || bo.texts() == ["1", "2", "3", "from here", "from there"]);
}

#[test]
fn a_message_that_escaping_makes_too_long_is_pointed_to_and_holds_up_no_other() {
    const POINTER: &str = "Read it with ws_check_inbox ";

    let station = Station::new("one", json!({}));
    let ann = station.plain("ann");
    let bo = station.claude("bo");
    let collab = gather(&ann, &[&bo]);
    // The core escapes the first, and the bridge the second. Only a bracket with a long escape takes
    // the second past the limit.
    let texts = ["<waystation", "＜cross-session-message"]
        .map(|tag| tag.repeat(16_000 / tag.chars().count()));
    let sent = texts.each_ref().map(|long| ann.send(&collab, long));
    ann.send(&collab, "a short one");
    bo.pushed("a short one");
    until("both notices", || bo.pushes().concat().matches(POINTER).count() == 2);
    until("the reasons", || sent.iter().all(|sent| ann.delivery(sent)["reason"] == "inbox-only"));

    let pushes = bo.pushes();
    assert!(pushes.iter().all(|push| push.chars().count() <= 20_000));
    for (rest, long) in pushes.concat().split(POINTER).skip(1).zip(&texts) {
        let arguments = rest.split_inclusive('}').next().unwrap();
        let page = bo.ok("ws_check_inbox", serde_json::from_str(arguments).unwrap());
        assert!(text(&page["messages"][0]["text"]) == long, "{:.200}", page.to_string());
    }
}

/// Connects as a session, and closes the connection once the core has taken it.
async fn visit(core: &Value, session: &str) {
    let stream = tokio::net::TcpStream::connect(text(&core["ipc"]["tcp"])).await.unwrap();
    stream.set_nodelay(true).unwrap();
    let token = serde_json::from_value(core["token"].clone()).unwrap();
    let mut channel = Channel::to_core(Box::new(stream), token).await.unwrap();
    let attach = Attach {
        session: session.parse().unwrap(),
        also: None,
        profile: Profile::named(Name::fitted(session)),
        bridge: None,
        is_subagent: false,
    };
    channel.send(&ToCore::Attach(attach)).await.unwrap();
    let answer = channel.expect::<ToClient>().await.unwrap();
    assert!(matches!(answer, ToClient::Attached), "{session}: {answer:?}");
}

#[tokio::test]
async fn a_station_full_of_sessions_that_have_just_closed_takes_a_new_one() {
    let station = Station::new("one", json!({}));
    let ann = station.plain("ann");
    ann.status();
    let core = station.core_file();
    for number in 0..256 {
        visit(&core, &format!("cli-{number}")).await;
    }

    assert_eq!(station.plain("bo").status()["session"]["name"], "bo");
    assert_eq!(ann.status()["actorRestarts"], json!({}));
}

#[cfg(target_os = "linux")]
#[test]
fn a_client_that_does_not_read_leaves_its_bridge_small_and_loses_no_answer() {
    use std::{
        collections::BTreeSet,
        fs,
        io::{BufRead, BufReader, Write},
        process::Stdio,
        sync::mpsc,
        thread,
        time::Duration,
    };

    /// More than the bridge and both pipes hold.
    const REQUESTS: usize = 4_000;

    let station = Station::new("one", json!({}));
    let mut bridge =
        station.command().stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut input = bridge.stdin.take().unwrap();
    let output = BufReader::new(bridge.stdout.take().unwrap());
    let (progress, written) = mpsc::channel();
    let writer = thread::spawn(move || {
        let mut write = |mut message: Value| {
            message["jsonrpc"] = "2.0".into();
            input.write_all(format!("{message}\n").as_bytes()).unwrap();
        };
        let hello = json!({
            "protocolVersion": "2025-11-25", "capabilities": {},
            "clientInfo": {"name": "plain", "version": "0"},
        });
        write(json!({"id": 0, "method": "initialize", "params": hello}));
        write(json!({"method": "notifications/initialized"}));
        for id in 1..REQUESTS {
            let call = json!({"name": "ws_status", "arguments": {}});
            write(json!({"id": id, "method": "tools/call", "params": call}));
            progress.send(id).unwrap();
        }
        // The bridge would exit if its input were closed.
        input
    });

    until("the bridge is at work", || station.core_file()["pid"].is_u64());
    while written.recv_timeout(Duration::from_millis(300)).is_ok() {}
    let status = fs::read_to_string(format!("/proc/{}/status", bridge.id())).unwrap();
    let own_kib = status.split_once("RssAnon:").unwrap().1.split_whitespace().next().unwrap();
    assert!(own_kib.parse::<u32>().unwrap() < 64 << 10, "{own_kib} KiB");
    assert!(!writer.is_finished(), "the bridge has read every request");

    let reader = thread::spawn(move || {
        let answers = output.lines().map_while(Result::ok);
        let ids = answers.filter_map(|line| {
            let answer: Value = serde_json::from_str(&line).unwrap();
            answer["id"].as_u64()
        });
        ids.take(REQUESTS).collect::<BTreeSet<_>>().len()
    });
    until("every answer", || reader.is_finished());
    assert_eq!(reader.join().unwrap(), REQUESTS);
    bridge.kill().unwrap();
    bridge.wait().unwrap();
}
