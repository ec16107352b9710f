//! Rules decide by the directory, and the next core starts from the store. So the two must agree.

use std::collections::BTreeMap;

use waystation_protocol::time::Timestamp;
use waystation_rules::world::Station;
use waystation_store::{sessions, stations};

use super::{Check, Findings};
use crate::{hub::Hub, sim::cluster::Cluster};

pub async fn check(cluster: &Cluster, findings: &Findings) {
    for station in &cluster.stations {
        let hub = station.running();
        check_sessions(&hub, findings).await;
        check_stations(&hub, findings).await;
    }
}

async fn check_sessions(hub: &Hub, findings: &Findings) {
    let mut stored = BTreeMap::new();
    for (id, kind, name) in hub.read(sessions::present).await.unwrap() {
        stored.insert(id, (kind, name));
    }
    let mut listed = BTreeMap::new();
    for (id, session) in hub.directory.sessions.all().iter() {
        listed.insert(id.clone(), (session.kind, session.profile.name.clone()));
    }
    findings.require(Check::DirectoryMatchesStore, listed == stored, || {
        format!("{} lists {listed:?}, and stores {stored:?}", hub.config().identity_name)
    });
}

async fn check_stations(hub: &Hub, findings: &Findings) {
    let mut stored = BTreeMap::new();
    for station in hub.read(stations::all).await.unwrap() {
        stored.insert(station.key.id(), lasting_part(&station));
    }
    let listed = hub.directory.stations.all();
    let name = &hub.config().identity_name;
    for (id, station) in listed.iter() {
        let listed = lasting_part(station);
        let stored = stored.remove(id);
        findings.require(Check::DirectoryMatchesStore, stored.as_ref() == Some(&listed), || {
            format!("{name} stores {stored:?}, and lists {listed:?}")
        });
    }
    findings.require(Check::DirectoryMatchesStore, stored.is_empty(), || {
        format!("{name} does not list {stored:?}")
    });
}

/// By design, a sighting is stored only now and then, and an address that is hearsay never.
fn lasting_part(station: &Station) -> Station {
    Station { last_seen: Timestamp::default(), other_addresses: Vec::new(), ..station.clone() }
}
