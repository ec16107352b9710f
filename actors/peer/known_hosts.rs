//! The book of known hosts. Only the parent of the peers writes it.

use std::{
    collections::BTreeSet,
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use waystation_protocol::{
    config::DEFAULT_PORT,
    contact::Contact,
    dispatch::Trust,
    error::{Code, Failure},
    ids::{StationId, StationKey},
    peer::About,
    text::Name,
};
use waystation_rules::world::{KeyFileChange, KeyFiles, Station};
use waystation_sqlite::{Durability, StoreError};
use waystation_store::stations;

use crate::{hub::Hub, messages::HostEdit};

/// Strangers that nobody added. The one heard from longest ago makes room for a new one.
const MAX_STRANGERS: usize = 256;
/// Enough for a machine with several interfaces.
const MAX_OTHER_ADDRESSES: usize = 4;
/// A sighting that changes nothing else is written down this rarely.
const SAVE_SEEN_EVERY: u64 = Duration::from_secs(10 * 60).as_millis() as u64;

pub(super) async fn load(hub: &Hub) -> Result<(), StoreError> {
    let stored = hub.read(stations::all).await?;
    let known = hub.directory.stations.all();
    for station in stored {
        let id = station.key.id();
        let fresher =
            known.get(&id).map(|known| Station { trust: station.trust, ..(**known).clone() });
        hub.directory.stations.set(&id, fresher.or(Some(station)));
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
        trust: Trust::Stranger,
        other_addresses: Vec::new(),
    }
}

/// Hearsay can introduce a station, but only add an address to try for one that is verified.
pub(super) async fn sighted(hub: &Hub, Contact { key, name, address, link_port }: &Contact) {
    change(hub, *key, address.ip(), |station| {
        if !station.verified {
            station.name = name.clone();
            station.address = *address;
            station.link_port = *link_port;
        }
        let rumour = SocketAddr::new(address.ip(), *link_port);
        station.other_addresses.retain(|known| *known != rumour);
        station.other_addresses.push(rumour);
        station
            .other_addresses
            .drain(..station.other_addresses.len().saturating_sub(MAX_OTHER_ADDRESSES));
    })
    .await;
}

pub(super) async fn called(hub: &Hub, key: StationKey, ip: IpAddr) {
    change(hub, key, ip, |_| {}).await;
}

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
    let gist = |s: &Station| {
        (s.name.clone(), s.address, s.link_port, s.verified, s.last_seen.millis() / SAVE_SEEN_EVERY)
    };
    let is_news = known
        .is_none_or(|known| gist(&known) != gist(&station) || known.key_files != station.key_files);
    hub.directory.stations.set(&id, Some(station.clone()));
    if is_news {
        // If this fails, the station is still known until the core stops.
        let _ = hub.update(Durability::Lazy, move |tx| stations::save(tx, &station)).await;
    }
}

fn make_room(hub: &Hub) -> bool {
    let book = hub.directory.stations.all();
    let interests = hub.directory.interests.load();
    let strangers = || book.iter().filter(|(_, s)| s.trust == Trust::Stranger && !s.added);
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
    let mut station = (*known).clone();
    match edit {
        HostEdit::Keep => station.added = true,
        HostEdit::Trust(trust) => station.trust = trust,
        HostEdit::Allow(grant) => {
            station.trust = Trust::Trusted;
            station.grants.insert(grant);
        }
        HostEdit::Deny(grant) => {
            station.grants.retain(|held| grant.is_some_and(|grant| grant != *held))
        }
        HostEdit::Forget => {}
    }
    station.grants.retain(|_| station.trust == Trust::Trusted);
    let edited = (!matches!(edit, HostEdit::Forget)).then_some(station);
    let stored = edited.clone();
    hub.update(Durability::Synced, move |tx| match (&stored, edit) {
        (Some(station), HostEdit::Trust(_) | HostEdit::Allow(_)) => {
            stations::save(tx, station).and_then(|()| stations::set_trust(tx, id, station.trust))
        }
        (Some(station), _) => stations::save(tx, station),
        (None, _) => stations::forget(tx, id),
    })
    .await?;
    hub.directory.stations.set(&id, edited);
    Ok(())
}

/// The known host that `wanted` names by id, fingerprint or unique name.
pub fn find(hub: &Hub, wanted: &str) -> Result<StationId, Failure> {
    let book = hub.directory.stations.all();
    let mut found: Vec<_> = book.iter().filter(|(id, _)| id.is_written_as(wanted)).collect();
    if found.is_empty() {
        found.extend(book.iter().filter(|(_, station)| station.name.as_str() == wanted));
    }
    let wanted = Name::fitted(wanted).quoted();
    let (problem, hint, candidates) = match found[..] {
        [(id, _)] => return Ok(*id),
        [] => (
            format!("No known station is called {wanted}"),
            "While a session is open there, run `waystation hosts` or `waystation peer add HOST`. Known so far",
            book.iter().collect(),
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
