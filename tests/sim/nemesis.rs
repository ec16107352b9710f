//! Injects faults at random. Each station has one at a time, and all are over when a function returns.

use std::{net::IpAddr, time::Duration};

use futures_util::future::join_all;
use strum::IntoEnumIterator;
use tokio::time::{Instant, sleep};

use super::{
    client::Client, cluster::Cluster, lan::Lan, rng::Rng, station::Station, trace::InjectedFault,
};
use crate::{Core, runtime::Kind};

/// Every kind of actor that a core restarts or replaces. A new kind is included by itself.
pub fn supervised_kinds() -> Vec<Kind> {
    // The root's death is a crash, and the proxy is part of a bridge.
    Kind::iter().filter(|kind| !matches!(kind, Kind::Supervisor | Kind::Proxy)).collect()
}

#[derive(Clone, Copy, Debug, PartialEq, strum::EnumIter)]
pub enum Fault {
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

impl Fault {
    /// How often it is drawn, relative to the others.
    fn weight(self) -> usize {
        match self {
            Self::Panic => 4,
            Self::PowerCut => 2,
            _ => 1,
        }
    }

    fn draw(rng: &Rng) -> Self {
        let weighted: Vec<_> = Self::iter().flat_map(|fault| vec![fault; fault.weight()]).collect();
        *rng.pick(&weighted)
    }
}

/// Injects faults into `stations` for `span`. Meanwhile the network may lose and reorder frames.
pub async fn inject_faults(cluster: &Cluster, stations: &[Station], span: Duration) {
    let rng = cluster.rng.fork();
    cluster.lan.state().noise = *rng.pick(&[0.0, 0.02, 0.1]);
    let targets: Vec<_> =
        stations.iter().map(|station| Target { cluster, station, rng: rng.fork() }).collect();
    join_all(targets.iter().map(|target| target.inject_for(span))).await;
    cluster.lan.state().noise = 0.0;
}

/// Cuts the network in two, or one station off from the rest, for longer than a manager may be silent.
pub async fn split_network(cluster: &Cluster, span: Duration) {
    let Cluster { lan, stations, trace, .. } = cluster;
    let rng = cluster.rng.fork();
    let began = Instant::now();
    while began.elapsed() < span {
        sleep(rng.millis(1_000, 12_000)).await;
        let first = rng.pick(stations).id;
        let share = *rng.pick(&[0.0, 0.4]);
        let (these, those): (Vec<_>, Vec<_>) =
            stations.iter().partition(|station| station.id == first || rng.chance(share));
        let is_one_way = rng.chance(0.25);
        let lasting = rng.millis(4_000, 24_000);
        let mut routes = Vec::new();
        for this in &these {
            for that in &those {
                routes.push((this.ip(), that.ip()));
                if !is_one_way {
                    routes.push((that.ip(), this.ip()));
                }
            }
        }
        let names: Vec<_> = these.iter().map(|station| station.name().as_str()).collect();
        trace.note(format!("{names:?} split off for {lasting:?}, one way: {is_one_way}"));
        cut(lan, &routes, lasting).await;
    }
}

async fn cut(lan: &Lan, routes: &[(IpAddr, IpAddr)], lasting: Duration) {
    lan.state().cut.extend(routes);
    sleep(lasting).await;
    lan.state().cut.retain(|route| !routes.contains(route));
}

/// One station, into which faults are injected.
struct Target<'a> {
    cluster: &'a Cluster,
    station: &'a Station,
    rng: Rng,
}

impl Target<'_> {
    async fn inject_for(&self, span: Duration) {
        let Self { station, rng, .. } = self;
        let began = Instant::now();
        while began.elapsed() < span {
            let fault = Fault::draw(rng);
            if fault == Fault::PowerCut {
                station.disk.expect_power_cut();
            }
            sleep(rng.millis(500, 9_000)).await;
            let is_long = rng.chance(0.2);
            let lasting = if is_long { rng.millis(5_000, 20_000) } else { rng.millis(10, 2_000) };
            self.inject(fault, lasting).await;
        }
    }

    async fn inject(&self, fault: Fault, lasting: Duration) {
        let Self { cluster, station, rng } = self;
        cluster.trace.note(format!("{} {fault:?} for {lasting:?}", station.name()));
        let began = Instant::now();
        let mut session = None;
        match fault {
            Fault::Crash => {
                station.crash().await;
                self.restart_after(lasting).await;
            }
            Fault::PowerCut => {
                station.crash().await;
                station.disk.lose_unsynced();
                self.restart_after(lasting).await;
            }
            Fault::Stop => {
                station.ended(Core::stop).await;
                self.restart_after(lasting).await;
            }
            Fault::Sleep => station.suspend(lasting).await,
            Fault::FullDisk => {
                station.disk.set_full(true);
                sleep(lasting).await;
                station.disk.set_full(false);
            }
            Fault::Panic => {
                if !self.panic_an_actor(lasting).await {
                    return;
                }
            }
            Fault::ClockJump if rng.chance(0.5) => station.clock.set(|wall| wall + lasting * 3),
            Fault::ClockJump => station.clock.set(|wall| wall - lasting),
            Fault::ClientClosed => {
                let client = self.pick_client();
                cluster.trace.note(format!("{} closes", client.id));
                session = Some(client.id.clone());
                client.close();
                sleep(lasting).await;
                client.resume();
            }
            Fault::Partition | Fault::OneWayPartition => {
                let other = rng.pick(&cluster.stations);
                let mut routes = vec![(station.ip(), other.ip())];
                if fault == Fault::Partition {
                    routes.push((other.ip(), station.ip()));
                }
                cut(&cluster.lan, &routes, lasting).await;
            }
        }
        let ended = Instant::now();
        cluster.trace.add_fault(InjectedFault {
            fault,
            station: station.id,
            session,
            began,
            ended,
        });
    }

    async fn restart_after(&self, pause: Duration) {
        sleep(pause).await;
        self.station.start().await;
    }

    /// Returns false if the core had no actor of the kind that was drawn.
    async fn panic_an_actor(&self, within: Duration) -> bool {
        let faults = self.station.running().runtime.faults.clone();
        let kind = *self.rng.pick(&supervised_kinds());
        self.cluster.trace.note(format!("{} is to lose a {kind} actor", self.station.name()));
        faults.arm_panic(kind);
        // A panic on a real message also loses that message, so one gets the first chance.
        sleep(within).await;
        faults.trigger_panic();
        sleep(Duration::from_millis(1)).await;
        faults.disarm_panic()
    }

    fn pick_client(&self) -> &Client {
        let clients = self.cluster.agents.iter().map(|agent| &agent.client);
        let here: Vec<_> = clients.filter(|client| client.station.id == self.station.id).collect();
        self.rng.pick::<&Client>(&here)
    }
}
