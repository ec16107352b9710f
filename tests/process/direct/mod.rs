//! Direct mail, and the pairing that carries it between stations.

mod mail;
mod pairing;
mod permissions;
mod watching;

use serde_json::{Value, json};

use crate::support::{Session, Station, pair_stations, until};

/// Sessions that their station knows of.
fn open<const N: usize>(station: &Station, names: [&str; N]) -> [Session; N] {
    names.map(|name| {
        let session = station.claude(name);
        session.status();
        session
    })
}

/// `front` and `back`, first on one station and then on two that are paired.
fn near_and_far(config: &Value) -> impl Iterator<Item = [Session; 2]> {
    [false, true].into_iter().map(|is_far| {
        let laptop = Station::new("laptop", config.clone());
        if !is_far {
            return open(&laptop, ["front", "back"]);
        }
        let desk = Station::new("desk", config.clone());
        let ([front], [back]) = (open(&laptop, ["front"]), open(&desk, ["back"]));
        pair_stations(&laptop, &desk);
        [front, back]
    })
}

fn short_grace() -> Value {
    json!({"sessionSeatGraceMs": 100, "persistentCore": true})
}

/// Kills the session's client, and returns once its grace is over.
fn close(session: &Session) {
    session.kill();
    until("its grace is over", || !session.station.cli(&["hosts"]).contains(session.code()));
}

/// Why the message of this result waits or has failed, once the receiver's station has said so.
#[track_caller]
fn await_reason(sender: &Session, sent: &Value, reason: &str) {
    until(reason, || sender.delivery(sent)["reason"] == reason);
}
