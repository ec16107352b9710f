//! Who worked on which task when, as a dispatch group's messages tell it.

use waystation_protocol::{
    ids::{MsgId, SeatId},
    mail::{Content, Letter, MessageType},
    notice::Event,
    task::TaskId,
    task_status::TaskStatus,
    time::Timestamp,
};
use waystation_sqlite::sql::Sql;

use super::{CollabReader, DeliveryRow, Result};

/// The newest messages and notices, from which shifts are read.
const READ: u32 = 1_000;

/// One worker's time with one task.
pub struct WorkSpan {
    pub worker: SeatId,
    pub task: TaskId,
    pub assigned_by: MsgId,
    pub began: Timestamp,
    /// None while it lasts.
    pub ended: Option<Timestamp>,
    /// `assigned` until its first report, and `unassigned` if it was taken away or its worker left.
    pub outcome: TaskStatus,
}

fn close(
    shifts: &mut [WorkSpan],
    at: Timestamp,
    outcome: TaskStatus,
    is_meant: impl Fn(&WorkSpan) -> bool,
) {
    for shift in shifts.iter_mut().filter(|shift| shift.ended.is_none() && is_meant(shift)) {
        shift.ended = Some(at);
        shift.outcome = outcome;
    }
}

impl CollabReader {
    /// Oldest first.
    pub fn shifts(&self) -> Result<Vec<WorkSpan>> {
        let sql = "SELECT id, ts, content FROM message WHERE collab = ? ORDER BY id DESC LIMIT ?";
        let rows = self
            .db
            .all(sql, (self.view.id, READ), |row| Ok((row.get(0)?, row.get(1)?, row.json(2)?)))?;
        let mut shifts = Vec::new();
        let last = rows.first().map(|(_, ts, _)| *ts).unwrap_or_default();
        let is_received_task = |content: &Content| matches!(content, Content::Letter(it) if it.message.kind == MessageType::Task && it.from.seat.station != self.me);
        let received = rows.iter().filter(|(.., content)| is_received_task(content));
        let arrivals = self.arrivals(&received.map(|(row, ..)| *row).collect())?;
        for (row, ts, content) in rows.into_iter().rev() {
            match content {
                Content::Letter(letter) => {
                    self.follow(&mut shifts, (row, ts, &letter), &arrivals)?
                }
                Content::Notice(notice) if notice.event == Event::DispatchMemberLeft => {
                    close(&mut shifts, ts, TaskStatus::Unassigned, |shift| {
                        Some(&shift.worker.session) == notice.session_id.as_ref()
                    });
                }
                Content::Notice(_) => {}
            }
        }
        // No message says that a worker was released, or that the group has ended.
        let is_held = |shift: &WorkSpan| {
            let mut held = self
                .view
                .tasks
                .iter()
                .filter(|task| task.status.is_held() && !self.view.state.has_ended());
            held.any(|task| task.task_id == shift.task && task.workers.contains(&shift.worker))
        };
        close(&mut shifts, last, TaskStatus::Unassigned, |shift| !is_held(shift));
        Ok(shifts)
    }

    fn follow(
        &self,
        shifts: &mut Vec<WorkSpan>,
        (row, ts, letter): (i64, Timestamp, &Letter),
        arrivals: &[(i64, DeliveryRow)],
    ) -> Result<()> {
        let Some(task) = &letter.message.work.task_id else { return Ok(()) };
        let is_senders = |shift: &WorkSpan| shift.task == *task && shift.worker == letter.from.seat;
        let begin = |worker| WorkSpan {
            worker,
            task: task.clone(),
            assigned_by: letter.message.msg_id,
            began: ts,
            ended: None,
            outcome: TaskStatus::Assigned,
        };
        let is_open = |shift: &&mut WorkSpan| shift.ended.is_none() && shift.task == *task;
        match letter.message.kind {
            MessageType::Task => {
                let mut to: Vec<_> =
                    self.deliveries(row)?.into_iter().map(|reach| reach.to).collect();
                let here = arrivals.iter().filter(|(message, _)| *message == row);
                to.extend(here.map(|(_, reach)| reach.to.clone()));
                close(shifts, ts, TaskStatus::Unassigned, |shift| {
                    shift.task == *task && !to.contains(&shift.worker)
                });
                for shift in shifts.iter_mut().filter(is_open) {
                    shift.outcome = TaskStatus::Assigned;
                    to.retain(|worker| *worker != shift.worker);
                }
                shifts.extend(to.into_iter().map(begin));
            }
            MessageType::Progress => {
                // A worker may begin a task unasked.
                if !shifts.iter().any(is_senders) {
                    shifts.push(begin(letter.from.seat.clone()));
                }
                for shift in shifts.iter_mut().filter(is_open).filter(|shift| is_senders(shift)) {
                    shift.outcome = TaskStatus::Active;
                }
            }
            MessageType::Result if letter.message.work.needs_review() => {
                close(shifts, ts, TaskStatus::Review, is_senders)
            }
            MessageType::Result => close(shifts, ts, TaskStatus::Done, is_senders),
            MessageType::Error => close(shifts, ts, TaskStatus::Failed, is_senders),
            MessageType::Cancel => {
                close(shifts, ts, TaskStatus::Cancelled, |shift| shift.task == *task)
            }
            _ => {}
        }
        Ok(())
    }
}
