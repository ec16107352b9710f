//! The board: the last `progress` messages, numbered by the host and copied to every member.

use waystation_protocol::{
    ids::StationId,
    ledger::{BOARD_ENTRIES, BoardEntry},
    mail::{Author, Message},
    peer::{Payload, Refusal},
};

use super::Managed;
use crate::step::Step;

impl Managed {
    /// Adds a message to the board, and sends it to the members. Only the host does this.
    pub(super) fn pin(&mut self, step: &mut Step, from: Author, message: &Message) {
        // An earlier manager may have pinned it.
        if self.board.iter().any(|entry| entry.msg_id == message.msg_id) {
            return;
        }

        let seq = self.board.back().map_or(1, |last| last.seq.saturating_add(1));
        let entry = BoardEntry {
            seq,
            msg_id: message.msg_id,
            ts: step.world.now - step.age,
            from,
            text: message.text.clone(),
        };
        self.keep_on_board(step, entry);
        self.share_board(step);
    }

    pub(super) fn on_board(&mut self, step: &mut Step, entry: BoardEntry) -> Result<(), Refusal> {
        if self.state.ledger.is_none() {
            return Err(Refusal::NotEntitled);
        }
        self.keep_on_board(step, entry);
        Ok(())
    }

    /// The host's numbers always win. If a takeover or a restored backup has set them back, the new
    /// entry replaces all those with its number or a later one.
    fn keep_on_board(&mut self, step: &mut Step, entry: BoardEntry) {
        self.board.retain(|old| old.seq < entry.seq && entry.seq - old.seq < BOARD_ENTRIES);
        self.board.push_back(entry.clone());
        step.add_to_board(entry);
    }

    /// Makes `station` drop its copy of the board, so that it is sent the whole of this one.
    pub(super) fn start_board(&mut self, step: &mut Step, station: StationId) {
        self.state.guests.insert(station, 0);
        if station != step.world.me {
            step.post(station, Payload::NewBoard {});
        }
    }

    pub(super) fn on_new_board(&mut self, step: &mut Step) {
        self.board.clear();
        step.clear_board();
    }

    /// Sends new entries to the stations that can be reached. For the others they wait on the
    /// board, which is bounded, and not in the outbox.
    pub(super) fn share_board(&mut self, step: &mut Step) {
        for station in self.seated_stations() {
            if step.world.reaches(station) {
                self.send_board(step, station);
            }
        }
    }

    pub(super) fn send_board(&mut self, step: &mut Step, station: StationId) {
        if station == step.world.me {
            return;
        }
        let Some(sent) = self.state.guests.get_mut(&station) else { return };

        let first_unsent = self.board.partition_point(|entry| entry.seq <= *sent);
        for entry in self.board.range(first_unsent..) {
            step.post(station, Payload::Board { entry: entry.clone() });
            step.save();
            *sent = entry.seq;
        }
    }
}
