//! The largest file, between two network namespaces, in turn with a bare iroh stream. It needs root.

use std::{
    fs,
    path::Path,
    sync::mpsc,
    thread::{self, sleep},
    time::{Duration, Instant},
};

use iroh::{Endpoint, EndpointAddr, RelayMode, endpoint::presets};
use serde_json::{Value, json};

use crate::{
    Samples, TEXT, rss_mb, status_mb,
    support::{Session, Station, gather, switch::Switch, until},
};

const BYTES: usize = 256 << 20;
const ROUNDS: usize = 5;
const ALPN: &[u8] = b"bench";
/// Longer than a transfer waits before it dials again.
const CUT: Duration = Duration::from_secs(12);

/// From memory to nowhere, with iroh's defaults and a thread for each end. The handshake is not timed.
fn bare(from: &Station, to: &Station) -> Duration {
    fn on<T: Send>(station: &Station, work: impl AsyncFnOnce(Endpoint) -> T + Send) -> T {
        station.on_its_network(|| {
            let runtime =
                tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            let endpoint = Endpoint::builder(presets::Minimal)
                .relay_mode(RelayMode::Disabled)
                .alpns(vec![ALPN.into()]);
            let endpoint = endpoint.clear_ip_transports().bind_addr("0.0.0.0:0").unwrap();
            runtime.block_on(async { work(endpoint.bind().await.unwrap()).await })
        })
    }

    let (listening, address) = mpsc::channel();
    let receive = async move |endpoint: Endpoint| {
        let at = ([10, 77, 0, 2], endpoint.bound_sockets()[0].port()).into();
        listening.send(EndpointAddr::new(endpoint.id()).with_ip_addr(at)).unwrap();
        let connection = endpoint.accept().await.unwrap().await.unwrap();
        let mut stream = connection.accept_uni().await.unwrap();
        while stream.read_chunk(usize::MAX).await.unwrap().is_some() {}
        connection.close(0u8.into(), b"");
        connection.closed().await;
        tokio::task::yield_now().await;
    };
    thread::scope(|scope| {
        scope.spawn(|| on(to, receive));
        let address = address.recv().unwrap();
        on(from, async move |endpoint: Endpoint| {
            let connection = endpoint.connect(address, ALPN).await.unwrap();
            let mut stream = connection.open_uni().await.unwrap();
            let chunk = bytes::Bytes::from(vec![7; 1 << 20]);
            let began = Instant::now();
            for _ in 0..BYTES / chunk.len() {
                stream.write_chunk(chunk.clone()).await.unwrap();
            }
            stream.finish().unwrap();
            let _ = stream.stopped().await;
            began.elapsed()
        })
    })
}

fn send_file(ann: &Session, collab: &Value, text: &str) {
    ann.ok("ws_send_message", json!({"collabId": collab, "text": text, "files": ["large"]}));
}

/// Of the file that is on its way.
fn bytes_in(station: &Station) -> usize {
    let within = |folder| fs::read_dir(folder).ok()?.next()?.ok().map(|entry| entry.path());
    let file = within(station.root().join("files/.partial")).and_then(within).and_then(within);
    file.and_then(|file| fs::metadata(file).ok()).map_or(0, |file| file.len() as usize)
}

pub fn measure(folder: &Path) {
    let mut switch = Switch::under(folder);
    let stations = [switch.plug_in(1), switch.plug_in(2)];
    let ann = stations[0].claude("ann");
    let bo = stations[1].claude("bo");
    until("they have met", || ann.ok("ws_list_hosts", json!({}))["hosts"][0].is_object());
    let collab = gather(&ann, &[&bo]);
    let mut content = vec![0; BYTES];
    rand::fill(&mut content[..]);
    ann.station.write("large", content);
    fs::File::open(ann.station.home().join("large")).unwrap().sync_all().unwrap();

    let cores = stations.each_ref().map(|station| station.core_pid().unwrap());
    let before = cores.map(rss_mb);
    let [mut stream, mut whole] = <[Samples; 2]>::default();
    for round in 0..ROUNDS {
        stream.0.push(bare(&ann.station, &bo.station));
        whole.time(|| {
            send_file(&ann, &collab, &format!("round {round}"));
            bo.pushed(&format!("round {round}"));
        });
    }
    println!("\n256 MiB, median of {ROUNDS}");
    for (what, samples) in [("bare iroh stream", &stream), ("send until the push is read", &whole)]
    {
        let ms = samples.percentile_ms(50);
        println!(
            "{what:<36}{ms:>7.0} ms{:>6.0} MiB/s{:>6.2} of the bare speed",
            256e3 / ms,
            stream.percentile_ms(50) / ms
        );
    }

    let sent = switch.bytes_to(2);
    let mut beside = Samples::default();
    send_file(&ann, &collab, "cut");
    while bytes_in(&bo.station) < BYTES / 2 {
        if beside.0.len() < 20 {
            let text = format!("{}: {TEXT}", beside.0.len());
            beside.time(|| (ann.send(&collab, &text), bo.pushed(&text)));
        }
        sleep(Duration::from_millis(10));
    }
    switch.ip("link set port2 nomaster");
    sleep(CUT);
    let kept = bytes_in(&bo.station);
    let sent_before = switch.bytes_to(2);
    switch.ip("link set port2 master switch");
    let began = Instant::now();
    bo.pushed("\ncut\n");
    let mib = |bytes: u64| bytes as f64 / f64::from(1 << 20);
    println!(
        "cut with {:.0} MiB kept: {:.0} MiB on the wire before, {:.0} MiB after, whole {:.1} s after the cut's end",
        mib(kept as u64),
        mib(sent_before - sent),
        mib(switch.bytes_to(2) - sent_before),
        began.elapsed().as_secs_f64()
    );
    println!(
        "{} messages beside it: p50 {:.1} ms, slowest {:.1} ms",
        beside.0.len(),
        beside.percentile_ms(50),
        beside.percentile_ms(99)
    );
    let [sender, receiver] = [0, 1].map(|at| status_mb(cores[at], "VmHWM") - before[at]);
    println!("peak RSS grew by {sender:.1} MB at the sender and {receiver:.1} MB at the receiver");
}
