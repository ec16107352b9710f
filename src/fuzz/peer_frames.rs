//! Beacons, and frames from another station on their way into a collab's rules.

use waystation_protocol::{
    beacon::{Beacon, BeaconKind, PROBE_BYTES},
    peer::{Frame, Payload},
};

use super::{
    round_trip::{read, read_with},
    scene::{ALL_MOVES, Input, SCENES},
    seeds::lines,
    side::Side,
};

const RELEASED: &str = include_str!("../../tests/process/released/0.2/peer-frames.jsonl");
const WRITTEN: &str = include_str!("../../fuzz/seeds/peer_frames.jsonl");

pub fn seeds() -> Vec<Vec<u8>> {
    let mut seeds: Vec<_> = SCENES.iter().flat_map(|scene| scene.recorded_inputs()).collect();
    let own = Side::Own.world().me.to_string();
    // Any scene will do, because the fuzzer has to change only one byte to try another.
    let frames = lines(RELEASED).into_iter().chain(lines(WRITTEN));
    for (frame, scene) in frames.zip(SCENES.iter().cycle()) {
        seeds.push(scene.input(ALL_MOVES, frame.replace("$OWN", &own).as_bytes()));
    }
    seeds
}

/// Accepts an input whose lines are all beacons, or frames that are read with their payloads.
pub fn run(input: &[u8]) -> bool {
    let Some(input) = Input::split(input) else { return false };
    let mut is_read = !input.lines.is_empty();
    let mut frames = Vec::new();
    for line in &input.lines {
        let Some(frame) = read_with(line, |bytes| Frame::decode(bytes).ok()) else {
            is_read &= is_beacon(line);
            continue;
        };
        if let Frame::Data(data) = &frame {
            is_read &= read::<Payload>(data.payload.get().as_bytes()).is_some();
        }
        if matches!(frame, Frame::Data(_) | Frame::Hint { .. } | Frame::Query { .. }) {
            frames.push(frame);
        }
    }

    if !frames.is_empty() {
        let mut station = input.station();
        for frame in frames {
            station.receive(frame);
        }
        station.go_on();
    }
    is_read
}

fn is_beacon(line: &[u8]) -> bool {
    let Some(beacon) = read::<Beacon>(line) else { return false };
    let datagram = beacon.encode();
    assert!(beacon.kind == BeaconKind::Answer || datagram.len() >= PROBE_BYTES);
    assert_eq!(serde_json::from_slice::<Beacon>(&datagram).ok(), Some(beacon));
    true
}
