//! Direct mail on 2 or 3 paired stations, under every kind of fault.

mod workload;

use std::{collections::BTreeSet, time::Duration};

use futures_util::future::{join, join_all};
use serde_json::json;
use tokio::time::sleep;
use waystation_protocol::dispatch::Grant;

use super::{
    FAULT_PHASE, RECOVERY_PHASE,
    checkers::{self, Findings},
    cluster::{Cluster, Defect, Run},
    nemesis, seeds, simulate,
    station::Station,
};
use crate::{messages::PeersMsg, peer};

const DEFAULT_SEEDS: u64 = 2;

pub fn run(seed: u64, defect: Defect) -> Run {
    simulate(async {
        let mut cluster = Cluster::new(seed, defect);
        let config = json!({
            "sessionSeatGraceMs": "3s",
            "sessionSeatTimeoutMs": "15s",
            "messageTtlMs": if cluster.rng.chance(0.3) { "12s" } else { "7d" },
            "queueMaxPerCollab": if cluster.rng.chance(0.2) { 4 } else { 10_000 },
            "maxReplyChain": 0,
            "acceptStrangers": cluster.rng.chance(0.5),
        });
        for _ in 0..cluster.rng.between(2, 3) {
            let station = cluster.add_station(&config).await;
            cluster.add_agent(station.session(&format!("{}a", station.name())));
            if station.name().as_str() == "s0" || cluster.rng.chance(0.5) {
                cluster.add_agent(station.bypassing_session(&format!("{}b", station.name())));
            }
        }
        sleep(Duration::from_secs(1)).await;
        for (done, first) in cluster.stations.iter().enumerate() {
            for second in &cluster.stations[..done] {
                pair(first, second, BTreeSet::new()).await;
            }
        }

        let work = cluster.agents.iter().map(|agent| workload::work(agent, &cluster, FAULT_PHASE));
        let faults = nemesis::inject_faults(&cluster, &cluster.stations, FAULT_PHASE);
        join(join_all(work), faults).await;
        sleep(RECOVERY_PHASE).await;

        cluster.tamper();
        let findings = Findings::default();
        checkers::direct::check_consent(&cluster, &findings);
        // Held mail is neither delivered nor failed until its receiver's user has answered.
        for agent in &cluster.agents {
            while workload::answer_a_sender(agent, &cluster.trace, true).await.is_some() {}
        }
        sleep(Duration::from_secs(5)).await;
        checkers::check_all(&cluster, &findings).await;
        checkers::direct::check_progress(&cluster, &findings).await;
        cluster.finish(&findings)
    })
}

pub async fn pair(first: &Station, second: &Station, grants: BTreeSet<Grant>) {
    let offering = first.running();
    let offer = offering.peers.ask(|reply| PeersMsg::OfferPairing(grants.clone(), reply));
    let (code, _) = offer.await.unwrap().unwrap();
    peer::pair(&second.running(), &code, grants).await.unwrap();
}

#[test]
fn the_delivery_promise_holds_for_direct_mail() {
    seeds::assert_no_violation(DEFAULT_SEEDS, run);
}

#[test]
fn a_pairing_code_outlasts_a_crash_but_not_ten_minutes() {
    simulate(async {
        let mut cluster = Cluster::new(0, Defect::None);
        let desk = cluster.add_station(&json!({})).await;
        let laptop = cluster.add_station(&json!({})).await;
        for (minutes, works) in [(11, false), (9, true)] {
            let hub = desk.running();
            let offer = hub.peers.ask(|reply| PeersMsg::OfferPairing(BTreeSet::new(), reply));
            let (code, _) = offer.await.unwrap().unwrap();
            desk.crash().await;
            desk.start().await;
            sleep(Duration::from_secs(minutes * 60)).await;
            let paired = peer::pair(&laptop.running(), &code, BTreeSet::new()).await;
            assert_eq!(paired.is_ok(), works, "{paired:?}");
            assert_eq!(desk.running().directory.is_paired(laptop.id), works);
        }
    });
}
