//! The machine's work on what other stations post: each number is used up once, and in order.

use std::time::Duration;

use waystation_protocol::{
    count::Count,
    ids::{Epoch, StationId},
    peer::{Ack, Data, Frame, Payload, Refusal},
};

use super::{CollabMachine, Output};
use crate::{
    collab::Collab,
    log_index::Excerpt,
    stream::{Position, ReceiveCursor},
    world::World,
    write::Write,
};

/// Epochs of one station whose cursors are kept. A backup from more restarts ago than this may
/// repeat what was unacknowledged when it was taken.
const MAX_EPOCHS: usize = 256;
/// More stations than any collab has.
const MAX_STALLED: usize = 128;

/// What a frame carries, with what the store has of the log entries that it names.
pub type Received = (Result<Payload, Refusal>, Excerpt);

impl CollabMachine {
    pub fn receive(
        &mut self,
        world: &World,
        from: StationId,
        data: &Data,
        cargo: Received,
    ) -> Output {
        let was_vacant = self.is_vacant();
        if let (true, Ok(payload)) = (was_vacant, &cargo.0) {
            self.collab = Collab::introduced_by(self.id, from, payload);
        }
        let was_known = !was_vacant && self.knows(from);
        if !was_known
            && (self.is_vacant() || !cargo.0.as_ref().is_ok_and(Payload::introduces_its_sender))
        {
            return turn_away(from, data, cargo.0.err().unwrap_or(Refusal::UnknownCollab));
        }
        let key = (from, data.epoch);
        let mut cursor = self.cursors.get(&key).cloned().unwrap_or_else(|| {
            ReceiveCursor::opened_as(self.epochs_of(from).map(|(n, _)| n + 1).max().unwrap_or(0))
        });
        let mut output = match cursor.place(data) {
            // An ack that settles nothing shows that this station is there.
            Position::Early if self.stalled.contains(&from) => Output::default(),
            Position::Early => return Output::default(),
            Position::Duplicate => Output::counting(Count::DuplicateFrames),
            Position::Next { missed } => {
                self.stalled.remove(&from);
                let (verdict, mut output) = self.take(world, from, data, cargo, missed);
                match verdict {
                    Err(Refusal::NotYet) => {
                        if self.stalled.len() < MAX_STALLED {
                            self.stalled.insert(from);
                        }
                    }
                    Err(refusal) if !was_known => {
                        if was_vacant {
                            self.collab = None;
                        }
                        let is_secret = refusal == Refusal::NotEntitled;
                        return turn_away(
                            from,
                            data,
                            if is_secret { Refusal::UnknownCollab } else { refusal },
                        );
                    }
                    verdict => {
                        if !was_known {
                            self.drop_strangers_cursors(&mut output);
                        }
                        cursor.advance(data.seq, verdict);
                        self.keep_cursor(key, cursor.clone(), &mut output);
                    }
                }
                output
            }
        };
        output.after_commit.frames.push((from, Frame::Ack(cursor.ack(data))));
        output
    }

    /// Acts on a payload whose turn it is.
    pub fn take(
        &mut self,
        world: &World,
        from: StationId,
        data: &Data,
        (payload, excerpt): Received,
        missed: u32,
    ) -> (Result<(), Refusal>, Output) {
        let id = self.id;
        let stepped = self.step(world, |collab, step| {
            let mode = collab.mode_mut();
            step.age = Duration::from_millis(data.age_ms);
            step.excerpt = excerpt;
            let verdict = payload.and_then(|payload| match payload {
                Payload::Receipts { receipts } => {
                    step.write(Write::Receipts(id, from, receipts));
                    Ok(())
                }
                payload => mode.receive(step, from, payload.unpacked()),
            });
            if verdict != Err(Refusal::NotYet) {
                if missed > 0 {
                    step.count(Count::Gaps);
                    mode.missed(step, from, missed);
                }
                verdict.inspect_err(|_| step.count(Count::RefusedFrames))?;
            }
            verdict
        });
        stepped.unwrap_or((Err(Refusal::UnknownCollab), Output::default()))
    }

    fn epochs_of(&self, station: StationId) -> impl Iterator<Item = (u64, Epoch)> {
        let epochs = self.cursors.range((station, Epoch(i64::MIN))..=(station, Epoch(i64::MAX)));
        epochs.map(|((_, epoch), cursor)| (cursor.opened, *epoch))
    }

    fn keep_cursor(
        &mut self,
        (from, epoch): (StationId, Epoch),
        cursor: ReceiveCursor,
        out: &mut Output,
    ) {
        out.commit.writes.push(Write::Cursor(self.id, from, epoch, Some(cursor.clone())));
        if self.cursors.insert((from, epoch), cursor).is_none()
            && self.epochs_of(from).count() > MAX_EPOCHS
            && let Some((_, oldest)) = self.epochs_of(from).min()
        {
            self.cursors.remove(&(from, oldest));
            out.commit.writes.push(Write::Cursor(self.id, from, oldest, None));
        }
    }

    /// Keys cost nothing, so those who once asked to join must not pile up.
    fn drop_strangers_cursors(&mut self, out: &mut Output) {
        let Some(mode) = self.collab.as_ref().map(Collab::mode) else { return };
        for ((station, epoch), _) in
            self.cursors.extract_if(.., |(station, _), _| !mode.knows(*station))
        {
            out.commit.writes.push(Write::Cursor(self.id, station, epoch, None));
        }
    }
}

fn turn_away(from: StationId, data: &Data, refusal: Refusal) -> Output {
    let mut output = Output::counting(Count::RefusedFrames);
    if let Some(ack) = Ack::turn_away(data, refusal) {
        output.after_commit.frames.push((from, Frame::Ack(ack)));
    }
    output
}
