//! What workers and tasks cost, the group's budget, and workers that can do no task.

use waystation_protocol::{
    delivery::Urgency,
    dispatch::DispatchMsg,
    ids::{SeatId, SessionId},
    notice::{Event, Notice},
    spending::{Trouble, TroubleKind, TurnEnd, Usd},
    task::TaskId,
    to_json,
};

use super::{
    Group,
    replication::{Leader, post},
};
use crate::{step::Step, task::Task};

/// A turn's cost is shared among at most this many tasks.
const MAX_UNBILLED: usize = 32;

impl Group {
    /// Takes a report from a client here, and tells the leader what the turn has added.
    pub(super) fn on_turn_end(&mut self, step: &mut Step, session: SessionId, turn: TurnEnd) {
        let Some(spawn) = self.state.spawns.get_mut(&session) else { return };
        let cost = turn.total.since(spawn.conversation.total);
        spawn.conversation.total = turn.total;
        step.save();
        post(step, self.leader(), DispatchMsg::Turn { session, cost, trouble: turn.trouble });
    }

    pub(super) fn is_over_budget(&self) -> bool {
        self.state.budget.is_some_and(|budget| self.state.spent >= budget)
    }

    pub(super) fn trouble_of(&self, seat: &SeatId) -> Option<&Trouble> {
        self.state.workers.get(seat)?.trouble.as_ref()
    }

    /// Whether the queue must first hear what the worker's turn has cost. A task that arrives during
    /// a turn becomes part of it, so the whole plan could otherwise run before any cost is known.
    pub(super) fn awaits_cost(&self, seat: &SeatId) -> bool {
        let Some(worker) = self.state.workers.get(seat) else { return false };
        self.state.budget.is_some()
            && !worker.unbilled.is_empty()
            && worker.site.as_ref().is_some_and(|site| site.resumable)
    }

    /// Notes that a worker's present turn has ended its work on a task.
    pub(super) fn note_answer(&mut self, step: &mut Step, seat: &SeatId, task: &TaskId) {
        if self.is_leader(step.world)
            && let Some(worker) = self.state.workers.get_mut(seat)
            && worker.site.is_some()
            && !worker.unbilled.contains(task)
            && worker.unbilled.len() < MAX_UNBILLED
        {
            worker.unbilled.push(task.clone());
            step.save();
        }
    }
}

impl Leader<'_> {
    pub(super) fn on_turn(
        &mut self,
        step: &mut Step,
        seat: &SeatId,
        cost: Usd,
        trouble: Option<Trouble>,
    ) {
        let was_over_budget = self.is_over_budget();
        let Some(worker) = self.state.workers.get_mut(seat) else { return };
        worker.cost += cost;
        // The other kinds last for as long as the worker does.
        if trouble.is_none() {
            worker.trouble.take_if(|known| known.kind == TroubleKind::ApiError);
        }
        let answered = std::mem::take(&mut worker.unbilled);
        self.state.spent += cost;
        step.save();

        self.bill(step, seat, answered, cost);
        if !was_over_budget {
            self.tell_of_budget(step);
        }
        if let Some(trouble) = trouble {
            self.on_trouble(step, seat, trouble);
        }
        self.watch_worker(step, seat);
    }

    /// Shares a turn's cost among the tasks that it has answered, or else those that it was on.
    fn bill(&mut self, step: &mut Step, seat: &SeatId, mut tasks: Vec<TaskId>, cost: Usd) {
        if cost.is_zero() {
            return;
        }
        if tasks.is_empty() {
            let open = self.table.held_by(seat).filter(|task| task.is_worked_on_by(seat));
            tasks = open.take(MAX_UNBILLED).map(|task| task.id.clone()).collect();
        }
        for id in &tasks {
            if let Some(mut task) = self.table.get(id).cloned() {
                task.cost += cost.share(tasks.len());
                self.table.put(step, task);
            }
        }
    }

    fn tell_of_budget(&self, step: &mut Step) {
        let Some(budget) = self.state.budget.filter(|_| self.is_over_budget()) else { return };
        let text = format!(
            "The group has spent {} of its budget of {budget}, so no more tasks start. Those under way go on. \
            Tell your user. If they raise the budget, call ws_create_collab again with the new budgetUsd.",
            self.state.spent
        );
        self.tell_master(step, Urgency::Wake, Event::DispatchBudgetSpent.saying(text));
    }

    /// The queue passes over the worker from now on. The master is told once for each kind.
    pub(super) fn on_trouble(&mut self, step: &mut Step, seat: &SeatId, trouble: Trouble) {
        let Some(worker) = self.state.workers.get_mut(seat) else { return };
        if worker.trouble.is_some() && trouble.kind == TroubleKind::ApiError {
            return;
        }
        let is_news = worker.trouble.as_ref().is_none_or(|known| known.kind != trouble.kind);
        worker.trouble = Some(trouble.clone());
        let worker = worker.clone();
        step.save();

        let (what, advice, task_id) = match trouble.kind {
            // The API may answer the next request, and the worker then goes on where it was.
            TroubleKind::ApiError => (
                "was hit by an API error",
                "It keeps its open tasks. Send it type reply to have it try again, or release it."
                    .into(),
                self.table.held_by(seat).next().map(|task| task.id.clone()),
            ),
            TroubleKind::OutOfBudget | TroubleKind::WorktreeFailed => {
                // A task that is being checked needs the worktree, but not the model.
                let is_budget = trouble.kind == TroubleKind::OutOfBudget;
                let is_lost = |task: &Task| !is_budget || task.status().awaits_worker();
                let mut freed = self.free_some_tasks(step, seat, is_lost);
                self.remove_from_queue(step, seat, &mut freed);
                let what = if is_budget { "is out of budget" } else { "cannot use its worktree" };
                (what, format!("Release it. {}", freed.advice()), freed.first())
            }
        };
        if is_news || task_id.is_some() {
            let what = format!("{what}, and gets no tasks: {} {advice}", to_json(&trouble.cause));
            let notice = worker.notice(Event::DispatchWorkerTrouble, what);
            self.tell_master(step, Urgency::Wake, Notice { task_id, ..notice });
        }
    }
}
