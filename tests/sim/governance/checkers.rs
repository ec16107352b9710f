//! What must hold of every managed collab and forum once the faults are over.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{terms::TermHistory, workload::word_for};
use crate::sim::{
    checkers::{Check, Findings},
    client::Client,
    cluster::Cluster,
    trace::Trace,
};

/// What one member sees of a collab.
struct Member {
    session: String,
    /// The result of `ws_view_ledger`, with the posts of all pages.
    view: Value,
    /// The ids of its shared records, if the collab is active.
    records: Option<BTreeSet<String>>,
}

pub async fn check(cluster: &Cluster, terms: &TermHistory, findings: &Findings) {
    let mut collabs = BTreeMap::<String, Vec<Member>>::new();
    for agent in &cluster.agents {
        let listed = agent.client.ok("ws_list_collabs", json!({})).await;
        for row in listed["collabs"].as_array().unwrap() {
            if row["sessionState"] == "member" {
                let member = Member::read(&agent.client, row).await;
                collabs.entry(row["collabId"].as_str().unwrap().into()).or_default().push(member);
            }
        }
    }
    for (id, members) in &collabs {
        check_memory(id, members, findings);
        if members[0].view["mode"] == "forum" {
            check_same_posts(id, members, findings);
            check_order(id, &members[0], findings);
            check_no_post_is_missing(id, members, &cluster.trace, findings);
        } else {
            check_manager(id, members, terms.has_forked(id, &cluster.stations), findings);
        }
    }
}

impl Member {
    async fn read(client: &Client, row: &Value) -> Self {
        let collab = &row["collabId"];
        let mut page = json!({"collabId": collab, "limit": 500});
        let mut view = client.ok("ws_view_ledger", page.clone()).await;
        while view["before"].is_number() {
            page["before"] = view["before"].take();
            let mut older = client.ok("ws_view_ledger", page.clone()).await;
            let newer_posts = view["posts"].as_array_mut().unwrap();
            older["posts"].as_array_mut().unwrap().append(newer_posts);
            view = older;
        }
        let mut records = None;
        if row["state"] == "active" {
            let query = json!({"query": word_for(collab), "limit": 100});
            let recalled = client.ok("waystone_recall", query).await;
            let hits = recalled["hits"].as_array().unwrap();
            records = Some(hits.iter().map(|hit| hit["id"].to_string()).collect());
        }
        Self { session: client.id.to_string(), view, records }
    }

    fn ledger(&self) -> &Value {
        &self.view["ledger"]
    }

    fn posts(&self) -> &[Value] {
        self.view["posts"].as_array().unwrap()
    }

    fn texts(&self) -> Vec<&str> {
        self.posts().iter().map(|post| post["text"].as_str().unwrap()).collect()
    }

    fn describe_manager(&self) -> String {
        let ledger = self.ledger();
        format!(
            "{}: {} {}, {} in term {}",
            self.session,
            ledger["status"],
            ledger["freezeReason"],
            ledger["manager"]["sessionId"],
            ledger["managerTerm"],
        )
    }
}

fn check_memory(id: &str, members: &[Member], findings: &Findings) {
    let mut recalled = Vec::new();
    for member in members {
        if let Some(records) = &member.records {
            recalled.push((&member.session, records));
        }
    }
    let is_same = recalled.iter().all(|(_, records)| *records == recalled[0].1);
    findings.require(Check::SameMemory, is_same, || format!("{id}: {recalled:#?}"));
}

fn check_manager(id: &str, members: &[Member], has_forked: bool, findings: &Findings) {
    let details = || {
        let views: Vec<_> = members.iter().map(Member::describe_manager).collect();
        format!("{id}: {views:#?}")
    };
    let mut terms = BTreeSet::new();
    let mut acting_managers = 0;
    for member in members {
        let ledger = member.ledger();
        if let Some(reason) = ledger["freezeReason"].as_str() {
            findings.require(Check::TrueReason, reason == "manager-fork" && has_forked, details);
        }
        if member.view["archived"] == false && ledger["status"] != "frozen" {
            terms.insert((ledger["manager"].to_string(), ledger["managerTerm"].as_u64()));
            if ledger["manager"]["sessionId"] == member.session {
                acting_managers += 1;
            }
        }
    }
    let has_one_manager = terms.len() == 1 && acting_managers == 1;
    findings.require(Check::OneManager, terms.is_empty() || has_one_manager, details);
}

fn check_same_posts(id: &str, members: &[Member], findings: &Findings) {
    let first = &members[0];
    for other in &members[1..] {
        let details = || {
            let describe = |member: &Member| format!("{} has {:?}", member.session, member.texts());
            format!("{id}: {}, and {}", describe(first), describe(other))
        };
        let has_same_posts =
            BTreeSet::from_iter(first.texts()) == BTreeSet::from_iter(other.texts());
        let has_same_state = first.view["state"] == other.view["state"];
        findings.require(Check::SamePosts, has_same_posts && has_same_state, details);
        if has_same_posts {
            findings.require(Check::SameOrder, first.posts() == other.posts(), details);
        }
    }
}

/// Each author's posts keep their order, and no reply comes before its post.
fn check_order(id: &str, member: &Member, findings: &Findings) {
    let mut last_texts = BTreeMap::new();
    let mut earlier_ids = Vec::new();
    for post in member.posts() {
        let text = post["text"].as_str().unwrap();
        let previous = last_texts.insert(post["from"]["sessionId"].as_str(), text);
        let is_in_turn = previous.is_none_or(|previous| previous < text);
        let follows_its_post = post["replyTo"].is_null() || earlier_ids.contains(&&post["replyTo"]);
        findings.require(Check::SameOrder, is_in_turn && follows_its_post, || {
            format!("{id}: {post} is out of place")
        });
        earlier_ids.push(&post["msgId"]);
    }
}

/// The forum has every accepted post of those who are still members.
fn check_no_post_is_missing(id: &str, members: &[Member], trace: &Trace, findings: &Findings) {
    let texts = members[0].texts();
    for send in trace.sends() {
        let is_from_member = members.iter().any(|member| member.session == send.caller.as_str());
        if send.collab() == id && is_from_member && send.accepted().is_some() {
            findings.require(Check::SamePosts, texts.contains(&send.text()), || {
                format!("{id}: {} is nowhere", send.text())
            });
        }
    }
}
