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
    /// All of one epoch: an older one drains before a newer one starts.
    out: VecDeque<(OutboxId, Epoch, u32)>,
    /// The store may hold rows that are not out.
    behind: bool,
    /// The receiver keeps nothing of this stream and answers only its head.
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

    /// Where to read on, and how many rows, if there may be any and there is room for them.
    pub fn wants(&self) -> Option<(OutboxId, usize)> {
        let room = if self.one_by_one { 1 } else { WINDOW }.saturating_sub(self.out.len());
        let after = self.out.back().map(|(row, ..)| *row).unwrap_or_default();
        (self.behind && room > 0).then_some((after, room))
    }

    /// Takes what was read for [`Self::wants`]. Returns the rows to send, and the stream's floor.
    pub fn admit(&mut self, mut rows: Vec<Waiting>, asked: usize) -> (Vec<Waiting>, u32) {
        let read = rows.len();
        let epoch = self.out.front().map(|(_, epoch, _)| *epoch).or(rows.first().map(|r| r.epoch));
        rows.truncate(rows.iter().take_while(|row| Some(row.epoch) == epoch).count());
        self.behind = read == asked || rows.len() < read;
        self.out.extend(rows.iter().map(|row| (row.id, row.epoch, row.seq)));
        (rows, self.out.front().map_or(0, |(.., seq)| *seq))
    }

    /// The rows that `ack` settles, each with its refusal if it was refused.
    pub fn settle(&mut self, ack: &Ack) -> Vec<(OutboxId, Option<Refusal>)> {
        let covers =
            |(_, epoch, seq): &&(OutboxId, Epoch, u32)| *epoch == ack.epoch && *seq <= ack.through;
        let count = self.out.iter().take_while(covers).count();
        let refusal =
            |seq| ack.refused.iter().find(|run| run.seqs.contains(&seq)).map(|r| r.refusal);
        let mut settled: Vec<_> =
            self.out.drain(..count).map(|(row, _, seq)| (row, refusal(seq))).collect();
        if count > 0 {
            self.retries = 0;
            self.one_by_one = ack.unkept;
        }
        // The receiver takes the frame behind a gap only once that is the lowest.
        if count > 0
            && self.out.front().is_some_and(|(.., seq)| *seq > ack.through.saturating_add(1))
        {
            self.rewind();
        }
        if count > 0 && ack.unkept {
            // Such an ack speaks for its own frame alone.
            settled.retain(|(_, refusal)| refusal.is_some());
            self.rewind();
        }
        settled
    }
}

pub struct Waiting {
    pub id: OutboxId,
    pub epoch: Epoch,
    pub seq: u32,
    pub created: Timestamp,
    pub transmitted: bool,
    pub payload: Box<RawValue>,
}
