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
pub const KINDS: [Kind; 12] = [
    Kind::Store,
    Kind::Discovery,
    Kind::Peers,
    Kind::Peer,
    Kind::Seats,
    Kind::Seat,
    Kind::Collabs,
    Kind::Collab,
    Kind::Spawner,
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
        let dice = dice.fork();
        let began = Instant::now();
        async move {
            let here: Vec<_> =
                actors.iter().filter(|actor| actor.client.station.id == station.id).collect();
            while began.elapsed() < span {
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
                if matches!(fault, PowerCut) {
                    station.disk.expect_power_cut();
                }
                sleep(dice.millis(500, 9_000)).await;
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

/// Cuts the network in two, or one station off from the rest, for longer than a manager may be silent.
pub async fn split(lan: &Lan, stations: &[Station], dice: Dice, diary: &Diary, span: Duration) {
    let began = Instant::now();
    while began.elapsed() < span {
        sleep(dice.millis(1_000, 12_000)).await;
        let one = dice.pick(stations).id;
        let share = *dice.pick(&[0.0, 0.4]);
        let (these, those): (Vec<_>, Vec<_>) =
            stations.iter().partition(|station| station.id == one || dice.chance(share));
        let is_one_way = dice.chance(0.25);
        let lasting = dice.millis(4_000, 24_000);
        let pairs = these.iter().flat_map(|this| those.iter().map(|that| (this.ip(), that.ip())));
        let ways: Vec<_> = pairs
            .flat_map(|(this, that)| [Some((this, that)), (!is_one_way).then_some((that, this))])
            .flatten()
            .collect();
        let names: Vec<_> = these.iter().map(|station| station.name().as_str()).collect();
        diary.note(format!("{names:?} split off for {lasting:?}, one way: {is_one_way}"));
        lan.wires().cut.extend(&ways);
        sleep(lasting).await;
        lan.wires().cut.retain(|way| !ways.contains(way));
    }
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
