//! `query` and paging, in the inbox and in each mode's ledger.

use serde_json::{Value, json};

use crate::support::{Session, Station, crew, gather_in, items, text};

const TEXTS: [&str; 4] = [
    "数据库迁移完成了",
    "The Migration of user_table is 100% done",
    "nothing here",
    "Émigré: a \"quoted\" migration",
];
const QUERIES: [(&str, &[usize]); 7] = [
    ("迁移", &[0]),
    ("库", &[0]),
    ("MIGRATION", &[1, 3]),
    ("done  user_", &[1]),
    ("émigré \"quoted\"", &[3]),
    ("%", &[1]),
    ("msgId", &[]),
];

fn check(reader: &Session, tool: &str, collab: &Value, list: &str) {
    for (query, expected) in QUERIES {
        let found = reader.ok(tool, json!({"collabId": collab, "query": query}));
        let rows = items(found.pointer(list).unwrap()).iter().filter(|row| row["type"] != "notice");
        let found: Vec<_> = rows.map(|row| text(&row["text"])).collect();
        assert_eq!(
            found,
            expected.iter().map(|at| TEXTS[*at]).collect::<Vec<_>>(),
            "{tool} {query}"
        );
    }
    let blank = reader.ok(tool, json!({"collabId": collab, "query": " "}));
    assert!(blank.to_string().contains(TEXTS[0]), "a blank query is none: {blank}");
}

#[test]
fn words_of_any_language_and_length_are_found_in_every_mode() {
    let station = Station::new("one", json!({}));
    let ann = station.master("ann");
    let bo = station.worker("bo");
    let group = crew(&ann, std::slice::from_ref(&bo));
    let [managed, forum] = ["managed", "forum"].map(|mode| gather_in(mode, &ann, &[&bo]));
    for (collab, kind, list) in [
        (managed, "progress", "/ledger/board"),
        (forum, "reply", "/posts"),
        (group, "reply", "/messages"),
    ] {
        for text in TEXTS.iter() {
            ann.ok("ws_send_message", json!({"collabId": collab, "type": kind, "text": text}));
        }
        check(&bo, "ws_check_inbox", &collab, "/messages");
        check(&ann, "ws_view_ledger", &collab, list);
    }
}

#[test]
fn a_search_pages_like_any_read_and_leaves_the_rest_unread() {
    let station = Station::new("one", json!({}));
    let ann = station.plain("ann");
    let bo = station.plain("bo");
    let forum = gather_in("forum", &ann, &[&bo]);
    for n in 0..10 {
        ann.send(&forum, &format!("{} {n}", ["even", "odd"][n % 2]));
    }
    let texts = |rows: &Value| {
        items(rows).iter().map(|row| text(&row["text"]).to_owned()).collect::<Vec<_>>()
    };

    let first = bo.ok("ws_check_inbox", json!({"query": "odd", "after": 0, "limit": 3}));
    let rest = bo.ok("ws_check_inbox", json!({"query": "odd", "after": first["cursor"]}));
    assert_eq!(
        (&first["total"], &first["more"], texts(&rest["messages"])),
        (&json!(5), &json!(true), vec!["odd 7".into(), "odd 9".into()])
    );
    assert_eq!(bo.ok("ws_check_inbox", json!({"query": "even", "unread": true}))["returned"], 5);

    let newest = bo.ok("ws_view_ledger", json!({"collabId": forum, "query": "even", "limit": 3}));
    let older = bo.ok(
        "ws_view_ledger",
        json!({"collabId": forum, "query": "even", "before": newest["before"]}),
    );
    assert_eq!(
        (&newest["posts"][0]["seq"], texts(&older["posts"])),
        (&json!(5), vec!["even 0".into(), "even 2".into()])
    );
}

#[test]
fn mail_that_a_waiting_search_returns_is_not_pushed_too() {
    let station = Station::new("one", json!({}));
    let ann = station.plain("ann");
    let bo = station.claude("bo");
    let collab = gather_in("managed", &ann, &[&bo]);
    bo.inbox();

    let waiting =
        json!({"name": "ws_check_inbox", "arguments": {"query": "deploy", "waitMs": 60_000}});
    let call = bo.mcp().request("tools/call", &waiting).unwrap();
    // Each of these wakes the search, and is pushed once it has been passed over.
    for other in ["first other", "second other"] {
        ann.send(&collab, other);
        bo.pushed(other);
    }
    ann.send(&collab, "the deploy is done");
    let found = bo.mcp().reply(call).unwrap().to_string();
    assert!(found.contains("the deploy is done") && !found.contains("second other"), "{found}");

    ann.send(&collab, "last");
    bo.pushed("last");
    assert!(!bo.pushes().concat().contains("the deploy is done"));
}

#[test]
fn a_search_finds_mail_on_disk_and_in_a_group_that_is_not_stored() {
    let station = Station::new("one", json!({"dispatch": {"persist": false}}));
    let ann = station.master("ann");
    let bo = station.worker("bo");
    let group = crew(&ann, std::slice::from_ref(&bo));
    let managed = gather_in("managed", &ann, &[&bo]);
    ann.send(&group, "needle in memory");
    ann.send(&managed, "needle on disk");

    let found = bo.ok("ws_check_inbox", json!({"query": "needle"}));
    let texts: Vec<_> = items(&found["messages"]).iter().map(|row| text(&row["text"])).collect();
    assert_eq!(texts, ["needle in memory", "needle on disk"]);
}
