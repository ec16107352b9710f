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
    pub(super) fn pin(&mut self, step: &mut Step, from: Author, message: &Message) {
        // An earlier manager may have pinned it.
        if self.board.iter().any(|entry| entry.msg_id == message.msg_id) {
            return;
        }
        let seq = self.board.back().map_or(1, |last| last.seq.saturating_add(1));
        let msg_id = message.msg_id;
        let text = message.text.clone();
        self.keep_on_board(
            step,
            BoardEntry { seq, msg_id, ts: step.world.now - step.age, from, text },
        );
        self.share_board(step);
    }

    pub(super) fn on_board(&mut self, step: &mut Step, entry: BoardEntry) -> Result<(), Refusal> {
        self.state.ledger.as_ref().ok_or(Refusal::NotEntitled)?;
        self.keep_on_board(step, entry);
        Ok(())
    }

    /// The host's numbering rules, even if a takeover or a restored backup has set it back.
    fn keep_on_board(&mut self, step: &mut Step, entry: BoardEntry) {
        self.board.retain(|old| old.seq < entry.seq && entry.seq - old.seq < BOARD_ENTRIES);
        self.board.push_back(entry.clone());
        step.add_to_board(entry);
    }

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

    /// Entries wait on the board, not in the outbox, until a station can be reached.
    pub(super) fn share_board(&mut self, step: &mut Step) {
        for station in self.seated_stations() {
            if step.world.reaches(station) {
                self.send_board(step, station);
            }
        }
    }

    pub(super) fn send_board(&mut self, step: &mut Step, station: StationId) {
        let Some(sent) = self.state.guests.get_mut(&station).filter(|_| station != step.world.me)
        else {
            return;
        };
        for entry in self.board.range(self.board.partition_point(|entry| entry.seq <= *sent)..) {
            step.post(station, Payload::Board { entry: entry.clone() });
            step.save();
            *sent = entry.seq;
        }
    }
}
