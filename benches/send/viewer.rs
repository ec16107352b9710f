//! Opening a short and a long collab in the viewer, and what an open one costs senders.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::{Duration, Instant},
};

use crate::{
    Samples, TEXT,
    support::{Station, Viewer, gather_in, text},
};

const OPENS: usize = 200;
const ROUNDS: usize = 12;
const ROUND: Duration = Duration::from_secs(1);
/// As often as a page asks.
const POLL: Duration = Duration::from_secs(1);

pub fn measure(station: impl Fn(&'static str) -> Station) {
    let filled = [1_000, 100_000].map(|messages| {
        let station = station("viewed");
        let ann = station.claude("ann");
        let bo = station.claude("bo");
        let collab = gather_in("managed", &ann, &[&bo]);
        for _ in 0..messages {
            ann.send(&collab, TEXT);
        }
        (messages, format!("/collab/{}", text(&collab)), Viewer::start(&station), collab, ann, bo)
    });
    let mut opens = [(); 2].map(|()| [Samples::default(), Samples::default()]);
    for _ in 0..OPENS {
        for ((_, path, viewer, ..), [collab, overview]) in filled.iter().zip(&mut opens) {
            collab.time(|| viewer.page(path));
            overview.time(|| viewer.page("/"));
        }
    }
    println!("\n{:<10}{:>20}{:>20}", "messages", "its page, p50 ms", "overview, p50 ms");
    for ((messages, ..), [collab, overview]) in filled.iter().zip(opens) {
        println!(
            "{messages:<10}{:>20.2}{:>20.2}",
            collab.percentile_ms(50),
            overview.percentile_ms(50)
        );
    }

    let (_, path, viewer, collab, ann, _) = &filled[1];
    let mut sends = [Samples::default(), Samples::default()];
    for is_viewed in [false, true, true, false].repeat(ROUNDS / 2) {
        let is_over = AtomicBool::new(!is_viewed);
        let began = Instant::now();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while !is_over.load(Relaxed) {
                    viewer.page(path);
                    std::thread::sleep(POLL);
                }
            });
            while began.elapsed() < ROUND {
                sends[usize::from(is_viewed)].time(|| ann.send(collab, TEXT));
            }
            is_over.store(true, Relaxed);
        });
    }
    for (what, samples) in ["with no page open", "with that page open"].iter().zip(sends) {
        let mean_ms =
            samples.0.iter().sum::<Duration>().as_secs_f64() * 1e3 / samples.0.len() as f64;
        println!(
            "send {what}: p50 {:.3} ms, mean {mean_ms:.3} ms, {} sends",
            samples.percentile_ms(50),
            samples.0.len()
        );
    }
}
