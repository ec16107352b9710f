//! The receiving side of one stream: which numbers have been used up, and how.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use waystation_protocol::peer::{Ack, Data, Refusal, RefusedRun};

/// How many runs of refused frames are remembered.
const MAX_RUNS: usize = 128;

// Each frame in a sender's window may be a run of its own. If the run of an unacknowledged frame
// were forgotten, the next ack would report that refused frame as taken.
const _: () = assert!(super::window::WINDOW <= MAX_RUNS);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ReceiveCursor {
    /// Orders a station's epochs by when they were first seen.
    pub opened: u64,
    /// Every number up to this one has been used up.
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
    /// An earlier frame is still to come, so the sender will repeat this one.
    Early,
}

impl ReceiveCursor {
    pub(crate) fn opened_as(opened: u64) -> Self {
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
        if let Some(run) = self.refused.last_mut()
            && run.refusal == refusal
            && run.seqs.end().checked_add(1) == Some(*seqs.start())
        {
            run.seqs = *run.seqs.start()..=*seqs.end();
        } else {
            self.refused.push(RefusedRun { seqs, refusal });
        }

        let excess = self.refused.len().saturating_sub(MAX_RUNS);
        self.refused.drain(..excess);
    }

    /// Acknowledges `data` and all that its sender still holds before it.
    ///
    /// The ack repeats every refusal that it covers. An earlier ack may have been lost, and the
    /// sender takes any number that is covered and not refused as accepted.
    pub fn ack(&self, data: &Data) -> Ack {
        let refused = self.refused.iter().filter(|run| *run.seqs.end() >= data.floor).cloned();
        Ack {
            collab: data.collab,
            epoch: data.epoch,
            through: self.through.min(data.seq),
            refused: refused.collect(),
            unkept: false,
        }
    }
}
