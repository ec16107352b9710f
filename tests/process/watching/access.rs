//! The viewer as a process, and whom it lets in.

use std::{fs, net::TcpListener};

use serde_json::{Value, json};

use crate::support::{Station, Viewer, feed, gather, text};

#[test]
fn only_its_owners_own_pages_are_answered() {
    let viewer = Viewer::start(&Station::new("one", json!({})));
    let host = format!("Host: {}", viewer.host);
    let cookie = viewer.cookie.as_str();
    let status = |line: &str, headers: &[&str]| viewer.request(line, headers, "").0;
    let home = &format!("GET {}/", viewer.base);
    assert_eq!(
        [
            status(home, &[&host]),
            status(&format!("{home}viewer.js"), &[&host]),
            status("GET /?ticket=0", &[&host]),
            status("GET /", &[&host, cookie]),
        ],
        [401; 4]
    );
    for foreign in [
        "Origin: http://elsewhere.example",
        "Origin: null",
        "Origin: http://127.0.0.1:1",
        "Sec-Fetch-Site: same-site",
    ] {
        assert_eq!(
            [status(home, &[&host, cookie, foreign]), status("GET /api/health", &[&host, foreign])],
            [403; 2],
            "{foreign}"
        );
    }
    assert_eq!(
        [
            status(home, &["Host: elsewhere.example", cookie]),
            status(&format!("POST {}/memory/import", viewer.base), &[&host, cookie])
        ],
        [403; 2]
    );
    assert!(
        viewer.request("GET /api/health", &[&host], "").1.contains("\"app\":\"waystation-viewer\"")
    );

    assert!(viewer.page("/").contains("content-security-policy: default-src 'none'"));
    assert_eq!(
        ["/collab/x", "/memory/9/rules", "/nowhere", "/memory/import?from=/etc"]
            .map(|path| viewer.ask(&format!("GET {path}"), &[], "").0),
        [404; 4]
    );
}

#[test]
fn an_address_works_once_and_holds_no_lasting_secret() {
    let station = Station::new("one", json!({}));
    let viewer = Viewer::start(&station);
    let host = format!("Host: {}", viewer.host);
    let url = viewer.url();
    let token = station.json(".waystation/run/viewer.json")["token"].take();
    for secret in [text(&token), &viewer.base[1..], viewer.cookie.split_once('=').unwrap().1] {
        assert!(!url.contains(secret), "{url}");
    }
    let enter = format!("GET //elsewhere.example?{}", url.split_once('?').unwrap().1);
    assert_eq!(viewer.request(&enter, &[&host, "Sec-Purpose: prefetch"], "").0, 401);
    let (status, answer) = viewer.request(&enter, &[&host], "");
    assert!(
        status == 303
            && answer.contains(&format!("; Path={}/; HttpOnly; SameSite=Lax", viewer.base))
            && answer.contains(&format!("location: {}/", viewer.base)),
        "{answer}"
    );
    let (status, answer) = viewer.request(&enter, &[&host], "");
    assert!(status == 401 && !answer.contains(&viewer.base), "{answer}");
}

#[test]
fn there_is_one_for_each_root_and_a_taken_port_is_refused() {
    let ann = Station::new("one", json!({})).claude("ann");
    let collab = gather(&ann, &[]);
    let station = &ann.station;
    let viewer = Viewer::start(station);
    assert!(viewer.url().contains(&viewer.host));
    for focus in [format!("main/{}", text(&collab)), "release".into()] {
        assert!(
            station
                .cli(&["view", "--no-open", "--focus", &focus])
                .contains(&format!("/collab/{}?ticket=", text(&collab)))
        );
    }
    assert!(station.operate(&["view", "--no-open", "--focus", "typo"]).1.contains(text(&collab)));
    let squatter = TcpListener::bind("127.0.0.1:0").unwrap();
    assert_eq!(
        station
            .operate(&[
                "view",
                "--no-open",
                "--port",
                &squatter.local_addr().unwrap().port().to_string()
            ])
            .0,
        2
    );
    viewer.page("/");

    station.operate(&["uninstall"]);
    let stopped: Value = serde_json::from_str(&station.cli(&["view", "--stop", "--json"])).unwrap();
    assert!(stopped["running"] == false && std::net::TcpStream::connect(&viewer.host).is_err());
}

#[test]
fn with_the_core_down_it_shows_all_and_writes_nothing() {
    let station = Station::new("one", json!({}));
    let ann = station.claude("ann");
    let bo = station.plain("bo");
    let collab = gather(&ann, &[&bo]);
    ann.send(&collab, "kept");
    ann.remember(json!([{"kind": "fact", "body": "needs protoc"}]));
    // The viewer would start a core for the invitation's ask, which stays stored until the next review.
    assert_eq!(station.asks(), [] as [Value; 0]);
    station.cli(&["core", "stop"]);
    let files = || {
        let all = [station.root(), station.root().join("memory")]
            .map(|folder| fs::read_dir(folder).unwrap().flatten());
        all.into_iter()
            .flatten()
            .map(|file| (file.path(), fs::read(file.path()).ok()))
            .collect::<std::collections::BTreeMap<_, _>>()
    };
    let before = files();
    let viewer = Viewer::start(&station);
    for (path, wanted) in [("/", "No core is running"), ("/memory/1/notes", "needs protoc")] {
        let page = viewer.page(path);
        assert!(page.contains(wanted), "{path}: {page}");
    }
    assert!(
        viewer.page(&format!("/collab/{}", text(&collab))).contains("bo</bdi>: at its station")
    );
    assert!(station.cli(&["export", "release"]).contains("> kept"));
    assert!(files() == before && !station.has_core());

    station.write(".waystation/station.db", "oops");
    let (status, page) = viewer.ask("GET /", &[], "");
    assert!(status == 500 && page.contains("station.db cannot be used"), "{page}");
}

#[test]
fn only_the_persons_own_page_can_act_and_needs_no_script_for_it() {
    let ann = Station::new("one", json!({})).claude("ann");
    let station = &ann.station;
    let viewer = Viewer::start(station);
    let own = format!("http://{}", viewer.host);
    let id = ann.write_to("user", "Deploy?")["askId"].take();
    let answer = json!({"answer": [ann.status()["instanceId"], id, "text"]});

    let printed = feed(
        station.command().env("CLAUDE_CODE_SESSION_ID", &ann.id).args(["view", "--no-open"]),
        "",
    );
    let sessions = Viewer::enter(station, &String::from_utf8(printed.stdout).unwrap());
    let page = sessions.page("/");
    assert!(
        page.contains("asks you")
            && !page.contains("Deploy?")
            && page.contains("only shows")
            && !page.contains("/act"),
        "{page}"
    );
    for (browser, origin) in
        [(&sessions, &own[..]), (&viewer, "http://elsewhere.example"), (&viewer, "null")]
    {
        assert_eq!(browser.submit(origin, &answer, "Yes").0, 403, "{origin}");
    }

    assert_eq!(viewer.submit(&own, &answer, "Not\r\nyet").0, 303);
    ann.pushed("Not\nyet");
    let (status, page) = viewer.submit(&own, &answer, "My <second> thought");
    assert!(
        status == 409
            && page.contains("from the viewer on")
            && page.contains("My &lt;second&gt; thought"),
        "{page}"
    );
    assert!(viewer.page("/history").contains("<b>Answered</b>"));
}
