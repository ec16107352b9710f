//! The core as a process: starting, stopping, and what it refuses to start on.

use std::{
    fs,
    io::{Read, Write},
    net::{TcpStream, UdpSocket},
};

use actors::net::{Channel, Token};
use serde_json::{Value, json};
use waystation_protocol::{ids::Nonce, ipc::ToClient};

use crate::support::{Session, Station, gather, text, until};

fn startup_failure(station: &Station) -> String {
    station.plain("ann").refused("core-startup-failed", "ws_status", json!({}))
}

#[test]
fn twenty_bridges_start_one_core() {
    let station = Station::new("one", json!({}));
    let pids: Vec<_> = std::thread::scope(|scope| {
        let bridges = [(); 20]
            .map(|()| scope.spawn(|| station.plain("one of many").status()["core"]["pid"].take()));
        bridges.map(|bridge| bridge.join().unwrap()).into()
    });
    assert!(pids.iter().all(|pid| *pid == station.core_pid().unwrap()), "{pids:?}");
    assert!(!station.run(&["core", "run"]).status.success());
}

#[test]
fn after_a_stop_only_a_call_starts_a_core_and_every_bridge_finds_it() {
    let station = Station::new("one", json!({}));
    let ann = station.claude("ann");
    let bo = station.claude("bo");
    let collab = gather(&ann, &[&bo]);
    let waiting =
        bo.mcp().begin_call("ws_check_inbox", &json!({"unread": true, "waitMs": 100_000})).unwrap();
    bo.status();
    station.cli(&["core", "stop"]);
    assert_eq!(bo.mcp().end_call(waiting).unwrap()["returned"], 0, "a call in flight finishes");
    std::thread::sleep(std::time::Duration::from_secs(1));
    assert!(station.cli(&["core", "status"]).contains("stopped"));
    ann.send(&collab, "back again");
    bo.pushed("back again");
}

#[cfg(unix)]
#[test]
fn a_stopping_core_tells_its_peers_and_a_hung_one_is_killed() {
    use sysinfo::Signal;

    use crate::support::{pair, signal};

    let (ann, bo, collab) = pair(json!({}));
    signal(bo.station.core_pid().unwrap(), Signal::Term);
    until("the core is gone", || !bo.station.has_core());
    assert_eq!(ann.send(&collab, "later")["delivery"]["targets"][0]["reason"], "station-offline");

    let hung = ann.station.core_pid().unwrap();
    signal(hung, Signal::Stop);
    assert_eq!(ann.station.run(&["core", "status"]).status.code(), Some(1));
    assert!(ann.station.cli(&["core", "stop", "--force"]).contains("killed"));
    assert_ne!(ann.status()["core"]["pid"], hung);
    bo.status();
    bo.pushed("later");
}

#[test]
fn a_config_that_does_not_parse_is_placed_and_kept_until_it_is_fixed() {
    let station = Station::new("one", json!({}));
    let path = station.root().join("config.json");
    let broken = "{\n\"port\": oops}";
    let good = fs::read(&path).unwrap();
    fs::write(&path, broken).unwrap();
    let ann = station.plain("ann");
    assert!(ann.refused("core-startup-failed", "ws_status", json!({})).contains("line 2 column 9"));
    assert!(station.cli(&["core", "status"]).contains("line 2 column 9"));
    assert_eq!(fs::read_to_string(&path).unwrap(), broken);
    fs::write(&path, good).unwrap();
    ann.status();
}

#[test]
fn the_config_is_read_again_when_a_bridge_connects() {
    let station = Station::new("one", json!({}));
    station.plain("ann").status();
    station.configure("identityName", "书房".into());
    station.configure("port", 1.into());
    station.configure("maxReplyChain", "many".into());
    let status = station.plain("bo").status();
    assert_eq!((&status["identityName"], &status["port"]), (&json!("书房"), &json!(station.port)));
    let problems = status["configProblems"].to_string();
    assert!(problems.contains("maxReplyChain") && problems.contains("port: changed"), "{problems}");
}

#[test]
fn a_second_data_root_needs_a_port_and_may_have_a_long_path() {
    let station = Station::new("one", json!({}));
    let root = station.home().join("长".repeat(50));
    let start = || {
        let mut bridge = station.command();
        bridge.env("WAYSTATION_HOME", &root).env("WAYSTATION_IPC_TRANSPORT", "pipe");
        Session::start(&station, bridge, "plain", "ann", "")
    };
    assert!(
        start().refused("core-startup-failed", "ws_status", json!({})).contains("must give a port")
    );
    fs::copy(station.root().join("config.json"), root.join("config.json")).unwrap();
    let status = start().status();
    station.command().env("WAYSTATION_HOME", &root).args(["core", "stop"]).output().unwrap();
    assert_eq!(status["dataDir"], json!(root));
}

#[test]
fn a_damaged_or_newer_store_is_reported_and_left_as_it_is() {
    let station = Station::new("one", json!({}));
    let store = station.root().join("station.db");
    station.plain("ann").status();
    station.cli(&["core", "stop"]);
    let sound = fs::read(&store).unwrap();
    let mut newer = sound.clone();
    let mut torn = sound.clone();
    // The header keeps the format's number here.
    newer[63] = 99;
    torn[4096..].fill(0xff);
    for (bytes, cause) in [
        (vec![], "damaged"),
        (vec![b'x'; 8192], "damaged"),
        (torn, "damaged"),
        (newer, "newer release"),
    ] {
        fs::write(&store, &bytes).unwrap();
        let failure = startup_failure(&station);
        assert!(failure.contains(cause) && failure.contains("station.db"), "{failure}");
        assert_eq!(fs::read(&store).unwrap(), bytes);
    }
    fs::write(&store, sound).unwrap();
    station.write(".waystation/station.key", "oops");
    assert!(startup_failure(&station).contains("station.key is damaged"));
    fs::remove_file(station.root().join("station.key")).unwrap();
    assert!(startup_failure(&station).contains("station.key is missing"));
}

#[test]
fn local_work_goes_on_while_the_port_is_taken() {
    let station = Station::new("one", json!({}));
    let squatter = UdpSocket::bind(("127.0.0.1", station.port)).unwrap();
    let ann = station.claude("ann");
    let bo = station.claude("bo");
    let net = ann.status()["net"].take();
    assert!(
        net["available"] == false && text(&net["reason"]).contains(&station.port.to_string()),
        "{net}"
    );
    ann.send(&gather(&ann, &[&bo]), "locally");
    bo.pushed("locally");
    drop(squatter);
    until("the port is bound", || ann.status()["net"]["available"] == true);
    assert_eq!(station.read(".waystation/logs/core.log").matches("cannot be used").count(), 1);
}

#[tokio::test]
async fn local_clients_must_prove_the_token_and_keep_to_the_frame_limit() {
    let station = Station::new("one", json!({}));
    let ann = station.plain("ann");
    let pid = ann.status()["core"]["pid"].take();
    let core = station.core_file();
    let address = text(&core["ipc"]["tcp"]);
    let open = async |token| {
        Channel::to_core(Box::new(tokio::net::TcpStream::connect(address).await?), token).await
    };
    assert!(open(Token(Nonce([0; 16]))).await.is_err());

    // Only the length is sent: the core does not wait for the rest.
    let mut raw = TcpStream::connect(address).unwrap();
    raw.write_all(&u32::MAX.to_be_bytes()).unwrap();
    assert_eq!(raw.read(&mut [0]).unwrap_or(0), 0);

    let mut channel = open(serde_json::from_value(core["token"].clone()).unwrap()).await.unwrap();
    let by_number = json!({"kind": "admin", "request": {"ask": 1}});
    for frame in [json!({"kind": "from-the-future"}), json!([1]), Value::Null, by_number] {
        channel.send(&frame).await.unwrap();
        assert!(matches!(channel.expect().await.unwrap(), ToClient::Refused { .. }));
    }
    assert_eq!(ann.status()["core"]["pid"], pid);
}

#[cfg(target_os = "linux")]
#[test]
fn the_core_keeps_no_secret_of_its_client_and_logs_no_text() {
    use std::os::unix::fs::PermissionsExt;

    let station = Station::new("one", json!({}));
    let mut bridge = station.command();
    bridge.env("ANTHROPIC_API_KEY", "dummy-secret").env("WAYSTATION_LOG", "trace");
    let ann = Session::start(&station, bridge, "plain", "ann", "");
    ann.status();
    let bo = Station::new("two", json!({})).claude("bo");
    ann.send(&gather(&ann, &[&bo]), "private words");
    let pid = station.core_pid().unwrap();
    let token = station.core_file()["token"].take();
    assert!(!fs::read_to_string(format!("/proc/{pid}/environ")).unwrap().contains("dummy-secret"));
    assert!(
        !fs::read_to_string(format!("/proc/{pid}/status"))
            .unwrap()
            .contains(&format!("PPid:\t{}\n", ann.pid()))
    );
    let log = fs::read_to_string(station.root().join("logs/core.log")).unwrap();
    assert!(
        log.contains("is ready") && !log.contains("private words") && !log.contains(text(&token)),
        "{log}"
    );
    for private in ["", "run", "run/core.json", "station.key", "station.db", "logs/core.log"] {
        assert_eq!(
            fs::metadata(station.root().join(private)).unwrap().permissions().mode() & 0o077,
            0,
            "{private}"
        );
    }
}

#[test]
fn a_call_with_half_an_emoji_is_answered() {
    let ann = Station::new("one", json!({})).plain("ann");
    let call = r#"{"jsonrpc":"2.0","id":77,"method":"tools/call","params":{"name":"\ud83d"}}"#;
    writeln!(ann.mcp().server.stdin.as_mut().unwrap(), "{call}").unwrap();
    assert!(ann.mcp().reply(77).unwrap_err().to_string().contains("not valid Unicode"));
    ann.status();
}
