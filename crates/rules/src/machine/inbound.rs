//! Takes the payloads that other stations post, each exactly once and in order.

use std::time::Duration;

use waystation_protocol::{
    count::Count,
    ids::{Epoch, StationId},
    peer::{Ack, Data, Frame, Opening, Payload, Refusal},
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
/// Bounds the stations that are remembered as stalled. It is more than any collab has.
const MAX_STALLED: usize = 128;

/// What a frame carries, with what the store has of the log entries that it names.
pub type Received = (Result<Payload, Refusal>, Excerpt);

impl CollabMachine {
    /// Handles one numbered frame, and acknowledges it.
    ///
    /// The ack leaves only after the commit that holds both the payload's effects and the cursor.
    /// Its sender deletes the payload on that ack, so an earlier one could lose it in a crash.
    pub fn receive(
        &mut self,
        world: &World,
        from: StationId,
        data: &Data,
        received: Received,
    ) -> Output {
        let (payload, _) = &received;
        let was_vacant = self.is_vacant();
        if was_vacant && let Ok(payload) = payload {
            self.collab = Collab::introduced_by(self.id, world, from, payload);
        }

        let was_known = !was_vacant && self.knows(from);
        let is_introduction =
            !self.is_vacant() && payload.as_ref().is_ok_and(Payload::introduces_its_sender);
        if !was_known && !is_introduction {
            let refusal = payload.as_ref().err().copied().unwrap_or(Refusal::UnknownCollab);
            return refusing(from, data, refusal);
        }

        let key = (from, data.epoch);
        let mut cursor = match self.cursors.get(&key) {
            Some(cursor) => cursor.clone(),
            None => self.new_cursor(from),
        };
        let mut output = match cursor.place(data) {
            // The ack settles nothing, but it shows a stalled sender that this station is there.
            Position::Early if self.stalled.contains(&from) => Output::default(),
            Position::Early => return Output::default(),
            Position::Duplicate => Output::counting(Count::DuplicateFrames),
            Position::Next { missed } => {
                self.stalled.remove(&from);
                let (verdict, mut output) = self.take(world, from, data, received, missed);
                match verdict {
                    // The cursor stays where it is, so the payload will be sent again.
                    Err(Refusal::NotYet) => {
                        if self.stalled.len() < MAX_STALLED {
                            self.stalled.insert(from);
                        }
                    }
                    // Nothing is stored for a station that has failed to introduce itself.
                    Err(refusal) if !was_known => {
                        if was_vacant {
                            self.collab = None;
                        }
                        // `NotEntitled` would tell it that the collab exists.
                        let refusal = match refusal {
                            Refusal::NotEntitled => Refusal::UnknownCollab,
                            other => other,
                        };
                        return refusing(from, data, refusal);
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

    /// Removes another station's group, if `payload` proves that its id belongs to a managed collab or
    /// a forum. That takes one step to end the group and one to forget it, so call this until it returns None.
    pub fn give_way(
        &mut self,
        world: &World,
        from: StationId,
        payload: &Payload,
    ) -> Option<Output> {
        let (Opening::Managed(invite) | Opening::Forum(invite)) = payload.opening()? else {
            return None;
        };
        let Some(Collab::Dispatch(group)) = &self.collab else { return None };
        if invite.seed(from).id() != self.id || group.is_leader(world) {
            return None;
        }

        let ((), output) = self.step(world, |collab, step| {
            if let Collab::Dispatch(group) = collab {
                group.give_way(step);
            }
        })?;
        if self.is_vacant() {
            self.cursors.clear();
        }
        Some(output)
    }

    /// Acts on a payload whose turn it is. `missed` payloads before it will never come.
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
                payload => super::receive(mode, step, from, payload.unpacked()),
            });

            // A payload that is put off comes again, and the gap before it is reported only then.
            if verdict != Err(Refusal::NotYet) {
                if missed > 0 {
                    step.count(Count::Gaps);
                    mode.missed(step, from, missed);
                }
                if verdict.is_err() {
                    step.count(Count::RefusedFrames);
                }
            }
            verdict
        });
        stepped.unwrap_or((Err(Refusal::UnknownCollab), Output::default()))
    }

    /// The cursor for an epoch that is new here. It ranks after the station's other epochs.
    fn new_cursor(&self, station: StationId) -> ReceiveCursor {
        let next = self.epochs_of(station).map(|(opened, _)| opened + 1).max();
        ReceiveCursor::opened_as(next.unwrap_or(0))
    }

    /// The epochs of `station` that have a cursor, each after its rank in the order of first sight.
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
        let is_new_epoch = self.cursors.insert((from, epoch), cursor).is_none();

        if is_new_epoch
            && self.epochs_of(from).count() > MAX_EPOCHS
            && let Some((_, oldest)) = self.epochs_of(from).min()
        {
            self.cursors.remove(&(from, oldest));
            out.commit.writes.push(Write::Cursor(self.id, from, oldest, None));
        }
    }

    /// Drops the cursors of stations that the collab no longer knows. Anyone can make new keys and
    /// ask to join with each, so these cursors would otherwise pile up without limit.
    fn drop_strangers_cursors(&mut self, out: &mut Output) {
        let Some(mode) = self.collab.as_ref().map(Collab::mode) else { return };
        let unknown = self.cursors.extract_if(.., |(station, _), _| !mode.knows(*station));
        for ((station, epoch), _) in unknown {
            out.commit.writes.push(Write::Cursor(self.id, station, epoch, None));
        }
    }
}

/// Refuses a frame without storing anything about its sender.
fn refusing(from: StationId, data: &Data, refusal: Refusal) -> Output {
    let mut output = Output::counting(Count::RefusedFrames);
    if let Some(ack) = Ack::refusing(data, refusal) {
        output.after_commit.frames.push((from, Frame::Ack(ack)));
    }
    output
}
