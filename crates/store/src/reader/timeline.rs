//! Who worked on which task when, as a dispatch group's messages tell it.

use waystation_protocol::{
    ids::{MsgId, SeatId},
    mail::{Content, Letter, MessageType},
    notice::{Event, Notice},
    task::TaskId,
    task_status::{Move, TaskStatus},
    time::Timestamp,
};
use waystation_sqlite::sql::Sql;

use super::{CollabReader, Result};

/// The timeline is made from this many of the newest messages and notices.
const MESSAGES_READ: u32 = 1_000;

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
    is_checked: bool,
}

/// Ends each open span for which `should_end` is true.
fn close(
    spans: &mut [WorkSpan],
    at: Timestamp,
    outcome: TaskStatus,
    should_end: impl Fn(&WorkSpan) -> bool,
) {
    for span in spans.iter_mut().filter(|span| span.ended.is_none() && should_end(span)) {
        span.ended = Some(at);
        span.outcome = outcome;
    }
}

/// A checked task's span ends with the notice of what has come of its check.
fn apply_verdict(spans: &mut [WorkSpan], at: Timestamp, notice: &Notice) {
    let outcome = match notice.event {
        Event::DispatchTaskLanded => TaskStatus::Done,
        Event::DispatchTaskFailed => TaskStatus::Failed,
        Event::DispatchTaskReview => TaskStatus::Review,
        _ => return,
    };
    close(spans, at, outcome, |span| {
        span.is_checked && Some(&span.task) == notice.task_id.as_ref()
    });
}

impl CollabReader {
    /// Returns the group's work spans, oldest first.
    pub fn work_spans(&self) -> Result<Vec<WorkSpan>> {
        let sql = "SELECT id, ts, content FROM message WHERE collab = ? ORDER BY id DESC LIMIT ?";
        let rows: Vec<(i64, Timestamp, Content)> =
            self.db.all(sql, (self.view.id, MESSAGES_READ), |row| {
                Ok((row.get(0)?, row.get(1)?, row.json(2)?))
            })?;
        let last = rows.first().map(|(_, ts, _)| *ts).unwrap_or_default();

        let mut spans = Vec::new();
        for (row, ts, content) in rows.into_iter().rev() {
            match content {
                Content::Letter(letter) => self.apply_letter(&mut spans, (row, ts, &letter))?,
                Content::Notice(notice) if notice.event == Event::DispatchMemberLeft => {
                    close(&mut spans, ts, TaskStatus::Unassigned, |span| {
                        Some(&span.worker.session) == notice.session_id.as_ref()
                    });
                }
                Content::Notice(notice) => apply_verdict(&mut spans, ts, &notice),
            }
        }

        // No message says that a worker was released, or that the group has ended. So a span that
        // is still open ends here, unless the board shows that its worker still has the task.
        let is_held = |span: &WorkSpan| {
            if self.view.state.has_ended() {
                return false;
            }
            let mut held = self.view.tasks.iter().filter(|task| task.status.is_held());
            held.any(|task| task.task_id == span.task && task.workers.contains(&span.worker))
        };
        // A worker's station gets no notice of a check, so the board must say how that has ended.
        for task in
            self.view.tasks.iter().filter(|task| task.check.is_some() && !task.status.is_held())
        {
            close(&mut spans, task.updated_at, task.status, |span| {
                span.task == task.task_id && task.workers.contains(&span.worker)
            });
        }
        close(&mut spans, last, TaskStatus::Unassigned, |span| !is_held(span));
        Ok(spans)
    }

    /// Opens, updates or ends the spans of the task that `letter` is about.
    fn apply_letter(
        &self,
        spans: &mut Vec<WorkSpan>,
        (row, ts, letter): (i64, Timestamp, &Letter),
    ) -> Result<()> {
        let Some(task) = &letter.message.work.task_id else { return Ok(()) };
        let is_senders = |span: &WorkSpan| span.task == *task && span.worker == letter.from.seat;
        let begin = |worker| WorkSpan {
            worker,
            task: task.clone(),
            assigned_by: letter.message.msg_id,
            began: ts,
            ended: None,
            outcome: TaskStatus::Assigned,
            is_checked: letter.message.work.check.is_some(),
        };
        let is_open = |span: &&mut WorkSpan| span.ended.is_none() && span.task == *task;

        match letter.message.kind {
            MessageType::Task => {
                let deliveries = self.deliveries(row, &letter.from.seat)?;
                let mut to: Vec<_> = deliveries.into_iter().map(|delivery| delivery.to).collect();
                close(spans, ts, TaskStatus::Unassigned, |span| {
                    span.task == *task && !to.contains(&span.worker)
                });
                for span in spans.iter_mut().filter(is_open) {
                    span.outcome = TaskStatus::Assigned;
                    to.retain(|worker| *worker != span.worker);
                }
                spans.extend(to.into_iter().map(begin));
            }
            MessageType::Progress => {
                // A worker may begin a task unasked.
                if !spans.iter().any(is_senders) {
                    spans.push(begin(letter.from.seat.clone()));
                }
                for span in spans.iter_mut().filter(is_open).filter(|span| is_senders(span)) {
                    span.outcome = span.outcome.after(Move::Progress);
                }
            }
            MessageType::Result => {
                let has_doubts = letter.message.work.needs_review();
                let outcome = TaskStatus::Active.after(Move::Result { has_doubts });
                close(spans, ts, outcome, |span| {
                    is_senders(span) && (has_doubts || !span.is_checked)
                })
            }
            MessageType::Error => {
                close(spans, ts, TaskStatus::Active.after(Move::Error), is_senders)
            }
            MessageType::Cancel => {
                close(spans, ts, TaskStatus::Cancelled, |span| span.task == *task)
            }
            _ => {}
        }
        Ok(())
    }
}
