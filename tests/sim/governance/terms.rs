//! The managers' terms that the stores have held, which show whether a collab has really forked.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use tokio::time::{Instant, sleep};
use waystation_protocol::term::{Term, Via};

use crate::sim::station::Station;

const SAMPLE_EVERY: Duration = Duration::from_millis(500);

/// The signed text of each term, by collab.
#[derive(Default)]
pub struct TermHistory(RefCell<BTreeMap<String, BTreeSet<String>>>);

impl TermHistory {
    /// A station that joins again replaces its terms, so one look at the end would miss some.
    pub async fn record(&self, stations: &[Station], span: Duration) {
        let began = Instant::now();
        while began.elapsed() < span {
            sleep(SAMPLE_EVERY).await;
            self.sample(stations);
        }
    }

    fn sample(&self, stations: &[Station]) {
        let sql = "SELECT collab.id, value ->> 'body'
                   FROM collab, json_each(state, '$.managed.ledger.terms')";
        for (collab, term) in stations.iter().flat_map(|station| station.disk.query(sql)) {
            self.0.borrow_mut().entry(collab).or_default().insert(term);
        }
    }

    /// Whether two terms have had one predecessor, or a forced one was refused because its
    /// predecessor was still heard.
    pub fn has_forked(&self, collab: &str, stations: &[Station]) -> bool {
        self.sample(stations);
        let bodies = self.0.borrow().get(collab).cloned().unwrap_or_default();
        let terms: Vec<Term> =
            bodies.iter().map(|body| serde_json::from_str(body).unwrap()).collect();
        let predecessors: BTreeSet<_> = terms.iter().map(|term| term.previous).collect();
        if predecessors.len() < terms.len() {
            return true;
        }
        let refusals = format!(
            "SELECT station, cursor FROM receive_cursor
             WHERE collab = '{collab}' AND cursor LIKE '%manager-alive%'"
        );
        let was_refused = stations.iter().any(|station| !station.disk.query(&refusals).is_empty());
        was_refused && terms.iter().any(|term| term.via == Via::Forced)
    }
}
