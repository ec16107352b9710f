//! The faults. Each station suffers one at a time, and all are over when this returns.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{
    dice::Dice,
    lan::Lan,
    station::Station,
    workload::{Actor, Diary},
};
use crate::{Core, runtime::Kind};

/// Every kind of actor in a core, but for its root, whose death is a crash.
pub const KINDS: [Kind; 11] = [
    Kind::Store,
    Kind::Discovery,
    Kind::Peers,
    Kind::Peer,
    Kind::Seats,
    Kind::Seat,
    Kind::Collabs,
    Kind::Collab,
    Kind::Mirror,
    Kind::Gateway,
    Kind::Connection,
];

#[derive(Clone, Copy, Debug)]
enum Fault {
    Crash,
    PowerCut,
    Stop,
    Sleep,
    FullDisk,
    Panic,
    ClockJump,
    ClientClosed,
    Partition,
    OneWayPartition,
}

pub async fn rage(
    lan: &Lan,
    stations: &[Station],
    actors: &[Actor],
    dice: Dice,
    diary: &Diary,
    span: Duration,
) {
    use Fault::*;

    lan.wires().noise = *dice.pick(&[0.0, 0.02, 0.1]);
    let plagues = stations.iter().map(|station| {
        let (dice, began) = (dice.fork(), Instant::now());
        async move {
            let here: Vec<_> =
                actors.iter().filter(|actor| actor.client.station.id == station.id).collect();
            while began.elapsed() < span {
                sleep(dice.millis(500, 9_000)).await;
                let fault = *dice.pick(&[
                    Crash,
                    PowerCut,
                    PowerCut,
                    Stop,
                    Sleep,
                    FullDisk,
                    Panic,
                    Panic,
                    Panic,
                    ClockJump,
                    ClientClosed,
                    Partition,
                    OneWayPartition,
                ]);
                let lasting = if dice.chance(0.2) {
                    dice.millis(5_000, 20_000)
                } else {
                    dice.millis(10, 2_000)
                };
                diary.note(format!("{} {fault:?} for {lasting:?}", station.name()));
                if matches!(fault, Crash | PowerCut | FullDisk | Panic | ClientClosed) {
                    here.iter().for_each(|actor| actor.may_see_repeats.set(true));
                }
                let victim = Victim {
                    lan,
                    station,
                    actor: dice.pick::<&Actor>(&here),
                    other: dice.pick(stations),
                };
                victim.suffer(fault, lasting, &dice).await;
            }
        }
    });
    futures_util::future::join_all(plagues).await;
    lan.wires().noise = 0.0;
}

struct Victim<'a> {
    lan: &'a Lan,
    station: &'a Station,
    actor: &'a Actor,
    other: &'a Station,
}

impl Victim<'_> {
    async fn suffer(self, fault: Fault, lasting: Duration, dice: &Dice) {
        let Self { lan, station, actor, other } = self;
        match fault {
            Fault::Crash | Fault::PowerCut | Fault::Stop => {
                match fault {
                    Fault::Stop => station.ended(Core::stop).await,
                    _ => station.crash().await,
                }
                if matches!(fault, Fault::PowerCut) {
                    station.disk.lose_unsynced();
                }
                sleep(lasting).await;
                station.start().await;
            }
            Fault::Sleep => station.suspend(lasting).await,
            Fault::FullDisk => {
                station.disk.set_full(true);
                sleep(lasting).await;
                station.disk.set_full(false);
            }
            Fault::Panic => {
                let faults = station.running().runtime.faults.clone();
                *faults.panic_next.lock().unwrap() = Some(*dice.pick(&KINDS));
                sleep(lasting).await;
                *faults.panic_next.lock().unwrap() = None;
            }
            Fault::ClockJump if dice.chance(0.5) => station.clock.set(|wall| wall + lasting * 3),
            Fault::ClockJump => station.clock.set(|wall| wall - lasting),
            Fault::ClientClosed => {
                actor.client.close();
                sleep(lasting).await;
                actor.client.resume();
            }
            Fault::Partition | Fault::OneWayPartition => {
                let ways = [(station.ip(), other.ip()), (other.ip(), station.ip())];
                let ways = &ways[..if matches!(fault, Fault::Partition) { 2 } else { 1 }];
                lan.wires().cut.extend(ways);
                sleep(lasting).await;
                lan.wires().cut.retain(|way| !ways.contains(way));
            }
        }
    }
}
