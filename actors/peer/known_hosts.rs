//! The stations that this one knows, and their addresses. Only the `Peers` actor changes them.

use std::{
    collections::BTreeSet,
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use waystation_protocol::{
    config::DEFAULT_PORT,
    contact::Contact,
    direct::ForPaired,
    dispatch::Trust,
    error::{Code, Failure},
    ids::{StationId, StationKey},
    pairing::MAX_ADDRESSES,
    peer::About,
    text::Name,
};
use waystation_rules::world::{KeyFileChange, KeyFiles, Station};
use waystation_sqlite::{Durability, StoreError};
use waystation_store::{outbox, stations, tx::Tx};

use crate::{
    hub::Hub,
    messages::{HostEdit, PeersMsg},
};

/// Strangers that nobody added. The one heard from longest ago makes room for a new one.
const MAX_STRANGERS: usize = 256;
/// Enough for all the addresses in a pairing code.
const MAX_OTHER_ADDRESSES: usize = MAX_ADDRESSES;
/// A sighting that changes nothing else is written down this rarely.
const SAVE_SEEN_EVERY: u64 = Duration::from_secs(10 * 60).as_millis() as u64;

pub(super) async fn load(hub: &Hub) -> Result<(), StoreError> {
    let stored = hub.read(stations::all).await?;
    let known = hub.directory.stations.all();
    for station in stored {
        let id = station.key.id();
        // What is in memory is newer than the store, except for what is stored first. Collabs write
        // trust too, and the actor before may have died right after it stored a pairing, or its end.
        let station = match known.get(&id) {
            Some(known) if known.paired.is_some() != station.paired.is_some() => station,
            Some(known) => Station { trust: station.trust, ..(**known).clone() },
            None => station,
        };
        hub.directory.stations.set(&id, Some(station));
    }
    Ok(())
}

fn stranger(hub: &Hub, key: StationKey, ip: IpAddr) -> Station {
    Station {
        key,
        name: Name::fitted(&key.id().fingerprint()),
        address: SocketAddr::new(ip, DEFAULT_PORT),
        link_port: 0,
        verified: false,
        added: false,
        last_seen: hub.time().now(),
        grants: BTreeSet::new(),
        key_files: KeyFiles::default(),
        paired: None,
        trust: Trust::Stranger,
        other_addresses: Vec::new(),
    }
}

/// Notes a station that a datagram or another station has reported. Such a report is not
/// authenticated, so for a verified station it only adds an address to try.
pub(super) async fn sighted(hub: &Hub, Contact { key, name, address, link_port }: &Contact) {
    change(hub, *key, address.ip(), |station| {
        if !station.verified {
            station.name = name.clone();
            station.address = *address;
            station.link_port = *link_port;
        }

        let reported = SocketAddr::new(address.ip(), *link_port);
        station.other_addresses.retain(|known| *known != reported);
        station.other_addresses.push(reported);
        let excess = station.other_addresses.len().saturating_sub(MAX_OTHER_ADDRESSES);
        station.other_addresses.drain(..excess);
    })
    .await;
}

/// Notes a station that has dialled this one.
pub(super) async fn called(hub: &Hub, key: StationKey, ip: IpAddr) {
    change(hub, key, ip, |_| {}).await;
}

/// Notes what a station says about itself over an authenticated link.
pub(super) async fn learned(
    hub: &Hub,
    id: StationId,
    about: About,
    ip: IpAddr,
) -> Option<KeyFileChange> {
    let known = hub.directory.stations.get(&id)?;
    let mut key_file_change = None;
    change(hub, known.key, ip, |station| {
        station.name = about.name;
        station.link_port = about.link_port;
        station.address = SocketAddr::new(ip, about.port);
        station.verified = true;
        station.other_addresses.clear();
        if station.paired.is_some() {
            station.paired = Some(about.paired.unwrap_or_default());
        }
        key_file_change = about.key_file.and_then(|file| station.key_files.note(file));
    })
    .await;
    key_file_change
}

async fn change(hub: &Hub, key: StationKey, ip: IpAddr, change: impl FnOnce(&mut Station)) {
    let id = key.id();
    let known = hub.directory.stations.get(&key.id());
    if id == hub.id || (known.is_none() && !make_room(hub)) {
        return;
    }

    let mut station = known.as_deref().cloned().unwrap_or_else(|| stranger(hub, key, ip));
    station.last_seen = hub.time().now();
    change(&mut station);

    let worth_saving = |station: &Station| {
        let seen = station.last_seen.millis() / SAVE_SEEN_EVERY;
        (station.name.clone(), station.address, station.link_port, station.verified, seen)
    };
    let is_news = known.is_none_or(|known| {
        worth_saving(&known) != worth_saving(&station)
            || known.key_files != station.key_files
            || known.paired != station.paired
    });
    hub.directory.stations.set(&id, Some(station.clone()));
    if is_news {
        save(hub, vec![station]).await;
    }
}

/// Stores all that the directory has.
pub(super) async fn save_all(hub: &Hub) {
    let known = hub.directory.stations.all();
    save(hub, known.values().map(|station| Station::clone(station)).collect()).await;
}

/// A failure is tried again, because a station earns trust only if the store has it.
async fn save(hub: &Hub, hosts: Vec<Station>) {
    let saved = hub.update(Durability::Lazy, move |tx| {
        hosts.iter().try_for_each(|station| stations::save(tx, station))
    });
    if saved.await.is_err() {
        hub.peers.tell(PeersMsg::HostUnsaved);
    }
}

/// Forgets an idle stranger if there are too many, and returns whether a new one fits.
fn make_room(hub: &Hub) -> bool {
    let known = hub.directory.stations.all();
    let interests = hub.directory.interests.load();
    let strangers = || known.iter().filter(|(_, s)| s.trust == Trust::Stranger && !s.added);
    if strangers().count() < MAX_STRANGERS {
        return true;
    }
    let idle = strangers().filter(|(id, _)| !interests.involve(**id));
    let Some((&id, _)) = idle.min_by_key(|(_, s)| (s.verified, s.last_seen)) else { return false };
    hub.update_later(move |tx| stations::forget(tx, id));
    hub.directory.stations.set(&id, None)
}

pub(super) async fn edit(hub: &Hub, id: StationId, edit: HostEdit) -> Result<(), StoreError> {
    let Some(known) = hub.directory.stations.get(&id) else { return Ok(()) };
    let edited = hub.update(Durability::Synced, move |tx| store_edit(tx, &known, &edit)).await?;
    hub.directory.stations.set(&id, edited);
    Ok(())
}

/// Stores `known` as `edit` leaves it, and returns that. None if it is forgotten.
pub(super) fn store_edit(
    tx: &Tx,
    known: &Station,
    edit: &HostEdit,
) -> rusqlite::Result<Option<Station>> {
    let id = known.key.id();
    let mut station = known.clone();
    let mut new_trust = None;
    match edit {
        HostEdit::Keep => station.added = true,
        HostEdit::Trust(trust) => new_trust = Some(*trust),
        HostEdit::Allow(grant) => {
            new_trust = Some(Trust::Trusted);
            station.grants.insert(*grant);
        }
        HostEdit::Pair(grants) => {
            new_trust = Some(Trust::Trusted);
            station.grants.extend(grants);
            station.paired.get_or_insert_with(ForPaired::default);
        }
        HostEdit::Deny(Some(grant)) => _ = station.grants.remove(grant),
        HostEdit::Deny(None) => station.grants.clear(),
        HostEdit::Forget => {
            outbox::unpair(tx, id)?;
            return stations::forget(tx, id).map(|()| None);
        }
    }
    station.trust = new_trust.unwrap_or(station.trust);
    if station.trust != Trust::Trusted {
        station.grants.clear();
        station.paired = None;
        outbox::unpair(tx, id)?;
    }

    stations::save(tx, &station)?;
    if let Some(trust) = new_trust {
        stations::set_trust(tx, id, trust)?;
    }
    Ok(Some(station))
}

/// The known host that `wanted` names by id, fingerprint or unique name.
pub fn find(hub: &Hub, wanted: &str) -> Result<StationId, Failure> {
    let known = hub.directory.stations.all();
    let mut found: Vec<_> = known.iter().filter(|(id, _)| id.is_written_as(wanted)).collect();
    if found.is_empty() {
        found.extend(known.iter().filter(|(_, station)| station.name.as_str() == wanted));
    }

    let wanted = Name::fitted(wanted).quoted();
    let (problem, hint, candidates) = match found[..] {
        [(id, _)] => return Ok(*id),
        [] => (
            format!("No known station is called {wanted}"),
            "While a session is open there, run `waystation hosts` or `waystation peer add HOST`. Known so far",
            known.iter().collect(),
        ),
        _ => (
            format!("{} stations are called {wanted}", found.len()),
            "Use one of these fingerprints",
            found,
        ),
    };

    let labels: Vec<_> = candidates
        .iter()
        .map(|(id, s)| format!("{} ({})", id.fingerprint(), s.name.quoted()))
        .collect();
    let labels = if labels.is_empty() { "none".into() } else { labels.join(", ") };
    Err(Code::InvalidTargets.because(problem).hint(format!("{hint}: {labels}.")))
}
