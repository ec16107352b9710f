//! The frames between the core and its local clients, and the lines that a client writes to its bridge.

use bytes::BytesMut;
use serde_json::Value;
use tokio_util::codec::Decoder;
use waystation_protocol::ipc::{ToClient, ToCore};

use super::{round_trip::read, seeds::from_files};
use crate::bridge::lines::{Line, Lines};

/// In a line of up to this length, no field is too long for the search for the id.
const SHORT_LINE_BYTES: usize = 500;

pub fn seeds() -> Vec<Vec<u8>> {
    from_files(&[
        include_str!("../../tests/process/released/0.2/to-core.jsonl"),
        include_str!("../../tests/process/released/0.2/to-client.jsonl"),
        include_str!("../../fuzz/seeds/local_frames.jsonl"),
    ])
}

/// Accepts a frame for either direction, or a message of MCP.
pub fn run(input: &[u8]) -> bool {
    let to_core = read::<ToCore>(input);
    if let Some(ToCore::Call(call)) = &to_core {
        actors::tools::patience(call);
    }
    let to_client = read::<ToClient>(input);

    let lines = decode(input, usize::MAX);
    let piece_bytes = 1 + input.len() % 16;
    assert_eq!(decode(input, piece_bytes), lines, "pieces are read otherwise than the whole");
    if is_short_request(input) {
        assert_eq!(lines.len(), 1, "a request is neither taken nor answered");
    }

    // The bridge makes a message of no bytes for an answer that it cannot read.
    let has_message = lines.iter().any(|line| matches!(line, Decoded::Message(_, 1..)));
    to_core.is_some() || to_client.is_some() || has_message
}

/// A [`Line`] in a form that can be compared.
#[derive(Debug, PartialEq)]
enum Decoded {
    Message(Option<Value>, usize),
    Refused(Value),
}

fn decode(input: &[u8], piece_bytes: usize) -> Vec<Decoded> {
    let mut lines = Lines::default();
    let mut buffer = BytesMut::new();
    let mut decoded = Vec::new();
    for piece in input.chunks(piece_bytes).chain([b"\n".as_slice()]) {
        buffer.extend_from_slice(piece);
        while let Some(line) = lines.decode(&mut buffer).expect("no input ends the connection") {
            decoded.push(match line {
                Line::Message(message, bytes) => {
                    Decoded::Message(serde_json::to_value(message).ok(), bytes)
                }
                Line::Refused(answer) => {
                    Decoded::Refused(serde_json::to_value(answer).expect("an answer is JSON"))
                }
            });
        }
    }
    assert!(buffer.is_empty(), "a whole line is held back");
    decoded
}

fn is_short_request(input: &[u8]) -> bool {
    input.len() <= SHORT_LINE_BYTES
        && !input.contains(&b'\n')
        && serde_json::from_slice::<Value>(input).is_ok_and(|request| request["id"].is_i64())
}
