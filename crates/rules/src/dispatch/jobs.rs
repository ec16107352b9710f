//! The part of a worker's station in a checked task. It stores each job until its outcome is stored,
//! so a job that a crash cuts off runs again.

use waystation_protocol::{
    delivery::Urgency,
    dispatch::DispatchMsg,
    ids::{JobId, SessionId},
    landing::{Job, JobOutcome, Rejection},
    notice::{Event, Notice},
};

use super::{Group, replication::post};
use crate::summary::Return;
use crate::{
    step::Step,
    task::{MAX_CHECK_RETURNS, Task},
};

impl Group {
    /// If the worker has gone, the leader is about to hear that, and needs no other answer.
    pub(super) fn on_job(&mut self, step: &mut Step, session: &SessionId, job: Job) {
        if let Some(spawn) = self.state.spawns.get_mut(session) {
            spawn.job = Some(job);
            spawn.returned = None;
            step.save();
        }
    }

    pub(super) fn finish_job(
        &mut self,
        step: &mut Step,
        session: SessionId,
        job: JobId,
        outcome: Box<JobOutcome>,
    ) {
        if let Some(spawn) = self.state.spawns.get_mut(&session)
            && spawn.job.take_if(|wanted| wanted.id == job).is_some()
        {
            step.save();
            post(step, self.leader(), DispatchMsg::JobDone { session, job, outcome });
        }
    }

    /// Stops the jobs of `task`, which is about to be stored, if they are of no more use to it.
    pub(super) fn drop_lost_jobs(&mut self, step: &mut Step, task: &Task) {
        for (session, spawn) in &mut self.state.spawns {
            let is_lost = |job: &mut Job| {
                job.task_id == task.id && !task.holders().any(|seat| seat.session == *session)
            };
            if spawn.job.take_if(is_lost).is_some() {
                step.save();
            }
        }
    }

    pub(super) fn on_returned(&mut self, step: &mut Step, session: &SessionId, returned: Return) {
        self.tell_of_return(step, session, &returned);
        if let Some(spawn) = self.state.spawns.get_mut(session) {
            spawn.returned = Some(returned);
            step.save();
        }
    }

    pub(super) fn tell_of_return(&self, step: &mut Step, session: &SessionId, returned: &Return) {
        let Return { task_id, rejection, returns, .. } = returned;
        if !self.state.workers.contains_key(&step.world.seat(session)) {
            return;
        }
        let branch = self.table.get(task_id).and_then(|task| task.branch.as_ref());
        let branch = branch.map(|branch| format!(" on the branch {}", branch.quoted()));
        let advice = match rejection {
            Rejection::Conflict(_, commit) => {
                format!("Run `git merge {commit}`, resolve the conflicts and commit")
            }
            Rejection::Uncommitted(_) | Rejection::Changed(_) => {
                "Commit what belongs to the task, and remove the rest".into()
            }
            Rejection::OffBranch | Rejection::Failed { .. } | Rejection::Obstacle(_) => {
                "Mend that, and commit your work".into()
            }
        };
        let text = format!(
            "Task {task_id} has not landed, and is yours again (return {returns} of {MAX_CHECK_RETURNS}). {advice}{}. \
            Then send its result again, or type error if it cannot be done. {rejection}",
            branch.unwrap_or_default()
        );
        let notice =
            Notice { task_id: Some(task_id.clone()), ..Event::DispatchTaskReturned.saying(text) };
        step.notify(session, Urgency::Wake, notice);
    }
}
