//! A direct send, in turn with one in a managed collab of the same two sessions.

use serde_json::json;

use super::{
    Build, PUSHES_PER_ROUND, Samples, TEXT,
    support::{Station, gather, pair_stations},
};

const ROUNDS: usize = 80;

pub fn measure(station: Build) {
    println!("\n{:<24}{:>14}{:>14}{:>8}", "p50 ms, delivered", "in a collab", "direct", "ratio");
    let one = station("one");
    compare("one station", &one, &one);
    let [here, there] = ["here", "there"].map(station);
    pair_stations(&here, &there);
    compare("two stations", &here, &there);
}

fn compare(place: &str, here: &Station, there: &Station) {
    let ann = here.claude("ann");
    let mut bo = there.claude("bo");
    let collab = gather(&ann, &[&bo]);
    let mut in_collab = Samples::default();
    let mut direct = Samples::default();
    for round in 0..ROUNDS {
        // A fresh client has a full rate limit.
        bo.inbox();
        bo = bo.resume();
        bo.entry(&collab);
        for number in 0..PUSHES_PER_ROUND {
            let text = format!("{round}-{number}: {TEXT}");
            let (samples, arguments) = if (round + number) % 2 == 0 {
                (&mut in_collab, json!({"collabId": collab, "text": text}))
            } else {
                (&mut direct, json!({"to": "bo", "text": text}))
            };
            samples.time(|| ann.ok("ws_send_message", arguments));
        }
    }
    let [in_collab, direct] = [in_collab, direct].map(|samples| samples.percentile_ms(50));
    println!("{place:<24}{in_collab:>14.2}{direct:>14.2}{:>8.2}", direct / in_collab);
}
