//! The sending side of one stream: which rows are out, and what an ack means for them.

use std::collections::VecDeque;

use serde_json::value::RawValue;
use waystation_protocol::{
    ids::{Epoch, OutboxId},
    peer::{Ack, Refusal},
    time::Timestamp,
};

/// Frames of one stream that may be unacknowledged at once.
pub(super) const WINDOW: usize = 128;

#[derive(Default)]
pub struct Window {
    /// The rows that were sent and not acknowledged. They are all of one epoch, because an older
    /// epoch must drain before a newer one starts, or mail would arrive out of order.
    out: VecDeque<(OutboxId, Epoch, u32)>,
    /// The store may hold rows that have not been sent.
    behind: bool,
    /// The receiver stores no cursor for this stream, and answers only its first frame.
    one_by_one: bool,
    /// Rewinds since the last ack.
    pub retries: u32,
}

impl Window {
    pub fn posted(&mut self) {
        self.behind = true;
    }

    /// Forgets what is out, so that it is sent again.
    pub fn rewind(&mut self) {
        self.out.clear();
        self.behind = true;
    }

    pub fn is_waiting(&self) -> bool {
        !self.out.is_empty()
    }

    pub fn is_done(&self) -> bool {
        self.out.is_empty() && !self.behind
    }

    /// The row after which to read the outbox, and how many rows to read. `None` if there are no
    /// more rows, or no room for them.
    pub fn wants(&self) -> Option<(OutboxId, usize)> {
        let size = if self.one_by_one { 1 } else { WINDOW };
        let room = size.saturating_sub(self.out.len());
        if !self.behind || room == 0 {
            return None;
        }
        let after = self.out.back().map(|(row, ..)| *row).unwrap_or_default();
        Some((after, room))
    }

    /// Takes the rows that were read for [`Self::wants`]. Returns those to send, and the stream's
    /// floor, which is the lowest number that is still unacknowledged.
    pub fn admit(&mut self, mut rows: Vec<Waiting>, asked: usize) -> (Vec<Waiting>, u32) {
        let read = rows.len();
        let epoch = match self.out.front() {
            Some((_, epoch, _)) => Some(*epoch),
            None => rows.first().map(|row| row.epoch),
        };
        let in_epoch = rows.iter().take_while(|row| Some(row.epoch) == epoch).count();
        rows.truncate(in_epoch);

        self.behind = read == asked || in_epoch < read;
        self.out.extend(rows.iter().map(|row| (row.id, row.epoch, row.seq)));
        let floor = self.out.front().map_or(0, |(.., seq)| *seq);
        (rows, floor)
    }

    /// The rows that `ack` settles, each with its refusal if it was refused.
    pub fn settle(&mut self, ack: &Ack) -> Vec<(OutboxId, Option<Refusal>)> {
        let covers =
            |(_, epoch, seq): &&(OutboxId, Epoch, u32)| *epoch == ack.epoch && *seq <= ack.through;
        let count = self.out.iter().take_while(covers).count();
        if count == 0 {
            return Vec::new();
        }

        let refusal =
            |seq| ack.refused.iter().find(|run| run.seqs.contains(&seq)).map(|r| r.refusal);
        let mut settled: Vec<_> =
            self.out.drain(..count).map(|(row, _, seq)| (row, refusal(seq))).collect();
        self.retries = 0;
        self.one_by_one = ack.unkept;

        // The receiver takes the frame after a gap only if it carries its own number as the floor.
        // It was sent with a lower floor, so it must be sent again.
        let is_after_gap =
            self.out.front().is_some_and(|(.., seq)| *seq > ack.through.saturating_add(1));
        if is_after_gap {
            self.rewind();
        }
        if ack.unkept {
            // A receiver without a cursor answers for one frame alone, so the others were not
            // taken.
            settled.retain(|(_, refusal)| refusal.is_some());
            self.rewind();
        }
        settled
    }
}

/// A row of the outbox that waits to be sent.
pub struct Waiting {
    pub id: OutboxId,
    pub epoch: Epoch,
    pub seq: u32,
    pub created: Timestamp,
    pub transmitted: bool,
    pub payload: Box<RawValue>,
}
