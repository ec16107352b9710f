//! Pairing, which makes two stations one person's own.
//!
//! One station makes a code with its key and a secret. The other dials that key, so it knows whom it
//! has reached, and shows the secret over the encrypted link, so the first knows who has the code.

use std::{
    collections::BTreeSet,
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use waystation_protocol::{
    contact::Contact,
    count::Count,
    direct::ForPaired,
    dispatch::{Grant, Trust},
    error::{Code, Failure},
    ids::{Nonce, StationId},
    pairing::{CODE_LIFETIME, MAX_ADDRESSES, PairingCode},
    peer::{Frame, MAX_FRAME_BYTES},
    query::{PeerQuery, Response},
    time::{Timestamp, spoken},
    to_json,
};
use waystation_rules::{direct, timing::Due};
use waystation_sqlite::{Durability, StoreError};
use waystation_store::pairing::{self, Redeemed};

use super::{Peers, Timer, actor::PeerMsg, known_hosts};
use crate::{
    directory::Port,
    hub::{Changed, Hub},
    messages::{HostEdit, PeersMsg, QuerySource, SupervisorMsg},
    net::RateLimits,
    runtime::{Cx, Rate},
};

/// How fast secrets may be tried.
pub(super) const GUESSES: RateLimits = RateLimits {
    per_key: Some(Rate { burst: 5, every: Duration::from_secs(10) }),
    per_address: Rate { burst: 10, every: Duration::from_secs(5) },
    in_all: Rate { burst: 30, every: Duration::from_secs(1) },
};
/// How often a station that does not answer is asked.
const ATTEMPTS: usize = 3;
/// The most closed sessions that a paired station is told of. They are repeated with each heartbeat.
const MAX_CLOSED_TOLD: usize = 64;
/// The part of a frame that the sessions for a paired station may take.
const ADDRESSEES_BYTES: usize = MAX_FRAME_BYTES / 2;

/// The addresses at which other machines may reach this station.
pub(super) fn own_addresses(hub: &Hub) -> Vec<IpAddr> {
    let listen = hub.config().startup.listen;
    if !listen.is_unspecified() {
        return vec![listen];
    }
    let all = hub.env.network.interfaces().into_iter().map(|interface| IpAddr::from(interface.ip));
    let (loopback, outer): (Vec<_>, Vec<_>) = all.partition(IpAddr::is_loopback);
    let mut addresses = if outer.is_empty() { loopback } else { outer };
    addresses.truncate(MAX_ADDRESSES);
    addresses
}

/// What a paired station is told about this one.
pub(super) fn for_paired(hub: &Hub) -> ForPaired {
    let world = hub.world();
    let mut bytes = 0;
    let listed = direct::addressees(&world).take(world.sessions.len() + MAX_CLOSED_TOLD);
    let sessions = listed.take_while(|addressee| {
        bytes += to_json(addressee).len();
        bytes < ADDRESSEES_BYTES
    });
    ForPaired { sessions: sessions.collect(), addresses: own_addresses(hub) }
}

/// Pairs with the station that has made `code`, and gives it `grants` here.
pub async fn pair(
    hub: &Hub,
    code: &PairingCode,
    grants: BTreeSet<Grant>,
) -> Result<StationId, Failure> {
    let station = code.key().id();
    if station == hub.id {
        let problem = Code::InvalidArgument.because("This station has made that code itself.");
        return Err(problem.hint("Run the command on the other machine."));
    }
    if hub.directory.trust(station) == Trust::Blocked {
        let problem =
            Code::InvalidTargets.because("The station that has made that code is blocked.");
        return Err(
            problem.hint(format!("Run `waystation peer forget {}` first.", station.fingerprint()))
        );
    }
    check_network(hub)?;

    let query = PeerQuery::Pair { secret: code.secret(), attempt: Nonce(hub.random()) };
    let mut response = None;
    for _ in 0..ATTEMPTS {
        for contact in code.contacts() {
            hub.peers.tell(PeersMsg::Introduced(contact));
        }
        response = super::query(hub, station, query.clone()).await;
        if response.is_some() {
            break;
        }
    }
    match response {
        Some(Response::Paired) => {}
        Some(Response::RateLimited) => {
            let problem = Code::LimitReached.because("That station has seen too many wrong codes.");
            return Err(problem.hint("Try again in a minute."));
        }
        Some(_) => {
            let problem =
                format!("The code has been used, or is older than {}.", spoken(CODE_LIFETIME));
            return Err(Code::InvalidArgument.because(problem).hint(NEW_CODE));
        }
        None => return Err(unreachable(code)),
    }

    let edit = |reply| PeersMsg::Edit(station, HostEdit::Pair(grants.clone()), reply);
    hub.peers.ask_with_retry(hub.time(), edit).await??;
    // After this exchange each station has the other's sessions, so mail can follow at once.
    super::meet(hub, station).await;
    let _ = hub.peers.ask(PeersMsg::CatchUp).await;
    Ok(station)
}

const NEW_CODE: &str = "Run `waystation pair` on the other machine for a new code.";

fn unreachable(code: &PairingCode) -> Failure {
    let at =
        |contact: Contact| SocketAddr::new(contact.address.ip(), contact.link_port).to_string();
    let addresses: Vec<_> = code.contacts().map(at).collect();
    let problem = format!("The other station does not answer at {}.", addresses.join(", "));
    Code::ProbeFailed.because(problem).hint(format!(
        "Its firewall must allow incoming UDP on that port. It may also have stopped listening, \
         because the code is used or has expired. {NEW_CODE}"
    ))
}

fn check_network(hub: &Hub) -> Result<(), Failure> {
    match &**hub.directory.link_port.load() {
        Port::Failed(cause) => Err(Code::ProbeFailed
            .because(format!("This station has no network: {cause}."))
            .hint("`waystation doctor` says how to fix that.")),
        _ => Ok(()),
    }
}

impl Peers {
    pub(super) async fn offer_pairing(
        &self,
        cx: &mut Cx<Self>,
        grants: BTreeSet<Grant>,
    ) -> Result<(PairingCode, Timestamp), Failure> {
        let hub = &self.hub;
        check_network(hub)?;
        let secret = Nonce(hub.random());
        let expires = cx.time().now() + CODE_LIFETIME;
        hub.update(Durability::Synced, move |tx| pairing::add(tx, secret, expires, &grants))
            .await?;
        self.follow_codes(cx).await?;

        let ports = (hub.config().startup.port(), hub.directory.link_port.load().number());
        Ok((PairingCode::new(hub.env.signer.key(), secret, ports, own_addresses(hub)), expires))
    }

    /// Publishes until when a code can be used. For that long strangers may link, and the core stays.
    pub(super) async fn follow_codes(&self, cx: &mut Cx<Self>) -> Result<(), StoreError> {
        let until = self.hub.read(pairing::open_until).await?;
        let before = self.hub.directory.pairing_until.swap(until.map(Into::into));
        match until {
            Some(until) => cx.arm(Timer::CodesExpired, Due::At(until)),
            None if before.is_some() => self.hub.supervisor.tell(SupervisorMsg::Reconsider),
            None => {}
        }
        Ok(())
    }

    /// Answers a station that shows a secret. If the store fails there is no answer, and it asks again.
    pub(super) async fn redeem(
        &mut self,
        cx: &mut Cx<Self>,
        QuerySource { from, ip, serial, .. }: QuerySource,
        secret: Nonce,
        attempt: Nonce,
    ) {
        let response = if self.guesses.admit(Some(from), ip) {
            match self.use_code(cx, from, secret, attempt).await {
                Ok(true) => Response::Paired,
                Ok(false) => Response::NotGranted,
                Err(_) => return,
            }
        } else {
            self.hub.counters.add(Count::RateLimited);
            Response::RateLimited
        };
        self.tell(from, PeerMsg::Send(Frame::Response { serial, response }));
    }

    /// Returns whether `station` is paired by this secret.
    async fn use_code(
        &mut self,
        cx: &mut Cx<Self>,
        station: StationId,
        secret: Nonce,
        attempt: Nonce,
    ) -> Result<bool, StoreError> {
        let Some(known) = self.hub.directory.stations.get(&station) else { return Ok(false) };
        // One commit uses the code up and pairs, so a crash leaves neither without the other.
        let redeemed = self.hub.update(Durability::Synced, move |tx| {
            match pairing::redeem(tx, secret, station, attempt)? {
                Redeemed::Now(grants) => {
                    known_hosts::store_edit(tx, &known, &HostEdit::Pair(grants))
                }
                Redeemed::Before if known.paired.is_some() => Ok(Some((*known).clone())),
                Redeemed::Before | Redeemed::Refused => Ok(None),
            }
        });
        let Some(paired) = redeemed.await? else { return Ok(false) };

        tracing::info!("paired with station {}", station.fingerprint());
        self.hub.directory.stations.set(&station, Some(paired));
        self.changed(cx);
        self.hub.announce(Changed::Stations);
        self.follow_codes(cx).await?;
        Ok(true)
    }
}
