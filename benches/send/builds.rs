//! The build from source beside the static program that `STATIC_BIN` names. They take turns, so
//! that a change in the machine's speed affects both.

use std::path::Path;

use serde_json::json;

use crate::{
    ROUNDS, SENDERS, Samples, TEXT,
    support::{BINARY, Station, gather},
    throughput,
};

const SENDS_PER_ROUND: usize = 50;
const COMMANDS_PER_ROUND: usize = 5;
const THROUGHPUT_ROUNDS: usize = 7;

/// The measurements of one build.
struct Trial {
    binary: String,
    sends: Samples,
    commands: Samples,
    rates: Vec<f64>,
}

impl Trial {
    fn new(binary: String) -> Self {
        Self { binary, sends: Samples::default(), commands: Samples::default(), rates: Vec::new() }
    }

    fn station(&self, folder: &Path) -> Station {
        Station::of_build(&self.binary, folder, "here", json!({"maxReplyChain": 0}))
    }

    fn median_rate(&mut self) -> f64 {
        self.rates.sort_by(f64::total_cmp);
        self.rates[self.rates.len() / 2]
    }
}

pub fn measure(folder: &Path) {
    let other = std::env::var("STATIC_BIN").expect("STATIC_BIN names the static program");
    let mut trials = [BINARY.into(), other].map(Trial::new);

    let pairs = trials.each_ref().map(|trial| {
        let station = trial.station(folder);
        let sessions = [station.claude("ann"), station.plain("bo")];
        let collab = gather(&sessions[0], &[&sessions[1]]);
        (station, sessions, collab)
    });
    for _ in 0..ROUNDS {
        for (trial, (station, [ann, _], collab)) in trials.iter_mut().zip(&pairs) {
            for _ in 0..SENDS_PER_ROUND {
                trial.sends.time(|| ann.send(collab, TEXT));
            }
            for _ in 0..COMMANDS_PER_ROUND {
                trial.commands.time(|| station.cli(&["send", "@bo", TEXT]));
            }
        }
    }
    drop(pairs);
    for _ in 0..THROUGHPUT_ROUNDS {
        for trial in &mut trials {
            let station = trial.station(folder);
            trial.rates.push(throughput(&station, &station).0);
        }
    }

    println!("{:<36}{:>12}{:>12}{:>14}", "", "from source", "static", "speed ratio");
    let times = |what: &str, [source, other]: [f64; 2]| {
        println!("{what:<36}{source:>12.2}{other:>12.2}{:>14.2}", source / other);
    };
    times("a send, p50 ms", trials.each_ref().map(|trial| trial.sends.percentile_ms(50)));
    times(
        "waystation send, p50 ms",
        trials.each_ref().map(|trial| trial.commands.percentile_ms(50)),
    );
    let [source, other] = trials.each_mut().map(Trial::median_rate);
    let what = format!("messages a second, {SENDERS} senders");
    println!("{what:<36}{source:>12.0}{other:>12.0}{:>14.2}", other / source);
    #[cfg(target_os = "linux")]
    for trial in &trials {
        println!("\n{}", trial.binary);
        crate::footprint::measure(&|_| trial.station(folder));
    }
}
