//! Compares what the person was told with what the sessions and hooks have got.

use std::collections::{BTreeMap, BTreeSet};

use waystation_protocol::{
    ask::{Answer, AnswerKind, Closing},
    ids::StationId,
};

use super::workload::{Outcome, Record, listed, subject};
use crate::sim::{
    checkers::{Check, Findings},
    cluster::Cluster,
};

/// The answers that have arrived, by the subjects of their asks.
type Received = BTreeMap<String, Vec<Answer>>;

pub async fn check(cluster: &Cluster, record: &Record, findings: &Findings) {
    let mut received = Received::new();
    for agent in &cluster.agents {
        for entry in
            agent.client.inbox().await.iter().filter(|entry| entry["event"] == "user-message")
        {
            let answer = Answer {
                kind: AnswerKind::Text,
                text: serde_json::from_value(entry["text"].clone()).ok(),
            };
            received.entry(entry["question"].as_str().unwrap().into()).or_default().push(answer);
        }
    }
    for (tool, closing) in record.decisions.borrow().iter() {
        if let Closing::Answered { answer, .. } = closing {
            received.entry(tool.clone()).or_default().push(answer.clone());
        }
    }
    check_answers(record, &received, findings);
    check_lists(cluster, record, &received, findings).await;
}

fn check_answers(record: &Record, received: &Received, findings: &Findings) {
    let given = record.answers.borrow();
    for to in given.iter().map(|it| &it.to).chain(received.keys()).collect::<BTreeSet<_>>() {
        let with = |outcome| {
            given
                .iter()
                .filter(move |it| it.to == *to && it.outcome == outcome)
                .map(|it| &it.answer)
        };
        let taken: Vec<_> = with(Outcome::Taken).collect();
        let arrived = received.get(to).map_or(&[][..], Vec::as_slice);
        let holds = match (&taken[..], arrived) {
            ([], []) => true,
            ([taken], [arrived]) => *taken == arrived,
            ([], [arrived]) => with(Outcome::Unknown).any(|answer| answer == arrived),
            _ => false,
        };
        findings.require(Check::AnsweredOnce, holds, || {
            format!("{to}: taken {taken:?}, arrived {arrived:?}")
        });
    }
}

async fn check_lists(cluster: &Cluster, record: &Record, received: &Received, findings: &Findings) {
    let middle = cluster.stations[1].id;
    let may_list =
        |station: StationId, home: StationId| station == home || [station, home].contains(&middle);
    for (station, home) in record.sightings.take() {
        findings.require(Check::ListedWherePaired, may_list(station, home), || {
            format!("{station} lists an ask of {home}")
        });
    }

    for station in &cluster.stations {
        let open: BTreeSet<_> = listed(station).await.unwrap().iter().map(subject).collect();
        for (home, question) in record.questions.borrow().iter() {
            let is_due = may_list(station.id, *home) && !received.contains_key(question);
            findings.require(Check::ListedWherePaired, open.contains(question) == is_due, || {
                format!("{question} on {}: it should be listed: {is_due}", station.name())
            });
        }
    }
}
