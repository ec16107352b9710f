//! The receiving side of one stream: which numbers have been used up, and how.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use waystation_protocol::peer::{Ack, Data, Refusal, RefusedRun};

/// Runs of refusals that are remembered.
const MAX_RUNS: usize = 128;

// Each frame in a sender's window may be a run of its own. If the run of an unacknowledged frame
// were forgotten, the next ack would report that refused frame as taken.
const _: () = assert!(super::window::WINDOW <= MAX_RUNS);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ReceiveCursor {
    /// Orders a station's epochs by when they were first seen.
    pub opened: u64,
    through: u32,
    refused: Vec<RefusedRun>,
}

#[derive(Debug, PartialEq)]
pub enum Position {
    Duplicate,
    /// Next in line, after this many that will never come.
    Next {
        missed: u32,
    },
    /// One before it is still to come, so the sender will repeat this one.
    Early,
}

impl ReceiveCursor {
    pub fn opened_as(opened: u64) -> Self {
        Self { opened, ..Self::default() }
    }

    pub fn place(&self, data: &Data) -> Position {
        match data.seq.checked_sub(self.through) {
            None | Some(0) => Position::Duplicate,
            Some(ahead) if ahead == 1 || data.seq == data.floor => {
                Position::Next { missed: ahead - 1 }
            }
            Some(_) => Position::Early,
        }
    }

    /// Uses up `seq` and whatever was missed before it. A missed number counts as refused, in case
    /// a restored sender offers it after all.
    pub fn advance(&mut self, seq: u32, verdict: Result<(), Refusal>) {
        if seq.saturating_sub(self.through) > 1 {
            self.refuse(self.through + 1..=seq - 1, Refusal::Expired);
        }
        if let Err(refusal) = verdict {
            self.refuse(seq..=seq, refusal);
        }
        self.through = self.through.max(seq);
    }

    fn refuse(&mut self, seqs: RangeInclusive<u32>, refusal: Refusal) {
        match self.refused.last_mut() {
            Some(run)
                if run.refusal == refusal
                    && run.seqs.end().checked_add(1) == Some(*seqs.start()) =>
            {
                run.seqs = *run.seqs.start()..=*seqs.end();
            }
            _ => self.refused.push(RefusedRun { seqs, refusal }),
        }
        self.refused.drain(..self.refused.len().saturating_sub(MAX_RUNS));
    }

    /// Answers `data` and what its sender still holds before it.
    pub fn ack(&self, data: &Data) -> Ack {
        let refused = self.refused.iter().filter(|run| *run.seqs.end() >= data.floor).cloned();
        let collab = data.collab;
        let epoch = data.epoch;
        let through = self.through.min(data.seq);
        Ack { collab, epoch, through, refused: refused.collect(), unkept: false }
    }
}
