//! What must hold of every managed collab and forum once the faults are over.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde_json::{Value, json};
use tokio::time::sleep;
use waystation_protocol::term::{Term, Via};

use crate::sim::{
    checkers::{Check, Findings},
    station::Station,
    workload::{Actor, Diary, Send},
};

/// What one member sees of a collab.
struct Seen {
    by: String,
    view: Value,
    /// The ids of its shared records, if it is active.
    records: Option<BTreeSet<String>>,
}

pub async fn check(
    stations: &[Station],
    actors: &[Actor],
    diary: &Diary,
    history: &History,
    findings: &mut Findings,
) {
    let mut collabs = BTreeMap::<String, Vec<Seen>>::new();
    for Actor { client, .. } in actors {
        let listed = client.ok("ws_list_collabs", json!({})).await;
        for row in listed["collabs"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|row| row["sessionState"] == "member")
        {
            let mut page = json!({"collabId": row["collabId"], "limit": 500});
            let mut view = client.ok("ws_view_ledger", page.clone()).await;
            while view["before"].is_number() {
                page["before"] = view["before"].take();
                let mut older = client.ok("ws_view_ledger", page.clone()).await;
                older["posts"]
                    .as_array_mut()
                    .unwrap()
                    .append(view["posts"].as_array_mut().unwrap());
                view = older;
            }
            let recall =
                json!({"query": super::workload::word_for(&row["collabId"]), "limit": 100});
            let hits = client.ok("waystone_recall", recall).await["hits"].take();
            let ids = hits.as_array().unwrap().iter().map(|hit| hit["id"].to_string());
            let records = (row["state"] == "active").then(|| ids.collect());
            collabs.entry(row["collabId"].as_str().unwrap().into()).or_default().push(Seen {
                by: client.id.to_string(),
                view,
                records,
            });
        }
    }
    for (id, members) in collabs {
        let recalled: Vec<_> =
            members.iter().filter_map(|seen| Some((&seen.by, seen.records.as_ref()?))).collect();
        let is_same = recalled.windows(2).all(|pair| pair[0].1 == pair[1].1);
        findings.require(Check::SameMemory, is_same, || format!("{id}: {recalled:#?}"));
        if members[0].view["mode"] == "forum" {
            same_posts(&id, &members, diary, findings);
        } else {
            one_manager(&id, &members, history.has_two_managers(&id, stations), findings);
        }
    }
}

fn one_manager(id: &str, members: &[Seen], has_forked: bool, findings: &mut Findings) {
    let gist = |seen: &Seen| {
        let ledger = &seen.view["ledger"];
        let [status, reason, term] =
            ["status", "freezeReason", "managerTerm"].map(|field| &ledger[field]);
        format!("{}: {status} {reason}, {} in term {term}", seen.by, ledger["manager"]["sessionId"])
    };
    let what = || format!("{id}: {:#?}", members.iter().map(gist).collect::<Vec<_>>());
    let going_on: Vec<_> = members
        .iter()
        .filter(|seen| seen.view["archived"] == false && seen.view["ledger"]["status"] != "frozen")
        .collect();
    let terms: BTreeSet<_> = going_on
        .iter()
        .map(|seen| ["manager", "managerTerm"].map(|field| seen.view["ledger"][field].to_string()))
        .collect();
    let acting = going_on
        .iter()
        .filter(|seen| seen.view["ledger"]["manager"]["sessionId"] == seen.by)
        .count();
    findings.require(
        Check::OneManager,
        going_on.is_empty() || (terms.len(), acting) == (1, 1),
        what,
    );

    for reason in members.iter().filter_map(|seen| seen.view["ledger"]["freezeReason"].as_str()) {
        findings.require(Check::TrueReason, reason == "manager-fork" && has_forked, what);
    }
}

/// Every term that a store has held, by collab. A station that joins again replaces its own.
#[derive(Default)]
pub struct History(RefCell<BTreeMap<String, BTreeSet<String>>>);

impl History {
    pub async fn record(&self, stations: &[Station], span: Duration) {
        for _ in 0..span.as_secs() * 2 {
            sleep(Duration::from_millis(500)).await;
            self.look(stations);
        }
    }

    fn look(&self, stations: &[Station]) {
        let sql = "SELECT collab.id, value ->> 'body' FROM collab, json_each(state, '$.managed.ledger.terms')";
        for (collab, term) in stations.iter().flat_map(|station| station.disk.query(sql)) {
            self.0.borrow_mut().entry(collab).or_default().insert(term);
        }
    }

    /// Whether two terms have had one predecessor, or a forced one was refused because its
    /// predecessor was still heard.
    fn has_two_managers(&self, id: &str, stations: &[Station]) -> bool {
        self.look(stations);
        let bodies = self.0.borrow().get(id).cloned().unwrap_or_default();
        let terms: Vec<Term> =
            bodies.iter().map(|body| serde_json::from_str(body).unwrap()).collect();
        let predecessors: BTreeSet<_> = terms.iter().map(|term| term.previous).collect();
        let sql = format!(
            "SELECT station, cursor FROM receive_cursor WHERE collab = '{id}' AND cursor LIKE '%manager-alive%'"
        );
        let was_refused = stations.iter().any(|station| !station.disk.query(&sql).is_empty());
        predecessors.len() < terms.len()
            || (was_refused && terms.iter().any(|term| term.via == Via::Forced))
    }
}

fn same_posts(id: &str, members: &[Seen], diary: &Diary, findings: &mut Findings) {
    let posts = |seen: &Seen| seen.view["posts"].as_array().unwrap().clone();
    let texts = |seen: &Seen| {
        posts(seen).iter().map(|post| post["text"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    let first = &members[0];
    let set = |seen| BTreeSet::from_iter(texts(seen));
    for other in members {
        let what = || {
            format!(
                "{id}: {} has {:?}, and {} has {:?}",
                first.by,
                texts(first),
                other.by,
                texts(other)
            )
        };
        findings.require(
            Check::SamePosts,
            set(first) == set(other) && first.view["state"] == other.view["state"],
            what,
        );
        findings.require(
            Check::SameOrder,
            set(first) != set(other) || posts(first) == posts(other),
            what,
        );
    }
    let mut last_of = BTreeMap::new();
    let mut earlier = Vec::new();
    for post in posts(first) {
        let text = post["text"].as_str().unwrap().to_owned();
        let is_in_turn =
            last_of.insert(post["from"]["sessionId"].to_string(), text.clone()) < Some(text);
        let follows_its_post = post["replyTo"].is_null() || earlier.contains(&post["replyTo"]);
        findings.require(Check::SameOrder, is_in_turn && follows_its_post, || {
            format!("{id}: {post} is out of place")
        });
        earlier.push(post["msgId"].clone());
    }
    let all = set(first);
    let own = |send: &&Send| members.iter().any(|seen| seen.by == send.sender.as_str());
    for send in diary.sends().iter().filter(own).filter(|send| send.collab == id) {
        let is_accepted = send.result.as_ref().is_some_and(|result| result["ok"] == true);
        findings.require(Check::SamePosts, !is_accepted || all.contains(&send.text), || {
            format!("{id}: {} is nowhere", send.text)
        });
    }
}
