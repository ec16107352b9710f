//! The desk's work on what other stations post: each number is used up once, and in order.

use std::time::Duration;

use super::{Desk, Output};
use crate::{
    collab::{ReceiveCursor, receive_cursor::Place},
    dispatch::Group,
    forum::Forum,
    log::Excerpt,
    managed::Managed,
    net::Count,
    protocol::{
        ids::{Epoch, StationId},
        peer::{Ack, Data, Frame, Payload, Refusal},
        team::Word,
    },
    store::Write,
    world::World,
};

/// Epochs of one station whose cursors are kept. A backup from more restarts ago than this may
/// repeat what was unacknowledged when it was taken.
const MAX_EPOCHS: usize = 256;
/// More stations than any collab has.
const MAX_STALLED: usize = 128;

/// What a frame carries, with what the store has of the log entries that it names.
pub type Cargo = (Result<Payload, Refusal>, Excerpt);

impl Desk {
    pub fn receive(&mut self, world: &World, from: StationId, data: &Data, cargo: Cargo) -> Output {
        let was_vacant = self.is_vacant();
        if let (true, Ok(payload)) = (was_vacant, &cargo.0) {
            self.open_for(from, payload);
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
            Place::Early if self.stalled.contains(&from) => Output::default(),
            Place::Early => return Output::default(),
            Place::Duplicate => {
                Output { counts: vec![Count::DuplicateFrames], ..Output::default() }
            }
            Place::Next { missed } => {
                self.stalled.remove(&from);
                let (verdict, mut output) = self.take(world, from, data, cargo, missed);
                match verdict {
                    Err(Refusal::NotYet) => {
                        self.stalled.extend((self.stalled.len() < MAX_STALLED).then_some(from));
                    }
                    Err(refusal) if !was_known => {
                        self.mode.take_if(|_| was_vacant);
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
        output.frames.push((from, Frame::Ack(cursor.ack(data))));
        output
    }

    /// An invitation introduces a collab, if it shows what the collab's id is derived from. So does
    /// the charter of a group, which the door lets through only with a grant.
    fn open_for(&mut self, from: StationId, payload: &Payload) {
        if let Payload::Dispatch { word: Word::Charter { charter, .. } } = payload {
            self.mode = Some(Box::new(Group::branch(self.id, from, charter)));
        }
        let (Payload::Invite(invite) | Payload::ForumInvite(invite)) = payload else { return };
        let (birth, name, topic) = (invite.birth(from), invite.name.clone(), invite.topic.clone());
        self.mode = match payload {
            _ if birth.id() != self.id => None,
            Payload::Invite(_) => Some(Box::new(Managed::new(birth, name, topic))),
            _ => Some(Box::new(Forum::new(birth, name, topic))),
        };
    }

    /// Acts on a payload whose turn it is.
    pub(crate) fn take(
        &mut self,
        world: &World,
        from: StationId,
        data: &Data,
        (payload, excerpt): Cargo,
        missed: u32,
    ) -> (Result<(), Refusal>, Output) {
        let id = self.id;
        let stepped = self.step(world, |mode, step| {
            (step.age, step.excerpt) = (Duration::from_millis(data.age_ms), excerpt);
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
        out.writes.push(Write::Cursor(self.id, from, epoch, Some(cursor.clone())));
        if self.cursors.insert((from, epoch), cursor).is_none()
            && self.epochs_of(from).count() > MAX_EPOCHS
            && let Some((_, oldest)) = self.epochs_of(from).min()
        {
            self.cursors.remove(&(from, oldest));
            out.writes.push(Write::Cursor(self.id, from, oldest, None));
        }
    }

    /// Keys cost nothing, so those who once asked to join must not pile up.
    fn drop_strangers_cursors(&mut self, out: &mut Output) {
        let Some(mode) = &self.mode else { return };
        for ((station, epoch), _) in
            self.cursors.extract_if(.., |(station, _), _| !mode.knows(*station))
        {
            out.writes.push(Write::Cursor(self.id, station, epoch, None));
        }
    }
}

fn turn_away(from: StationId, data: &Data, refusal: Refusal) -> Output {
    let frames = Ack::turn_away(data, refusal).map(|ack| (from, Frame::Ack(ack)));
    Output {
        frames: frames.into_iter().collect(),
        counts: vec![Count::RefusedFrames],
        ..Output::default()
    }
}
