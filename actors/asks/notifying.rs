//! Runs `notifyCommand` once for each ask.

use waystation_store::asks;

use super::Asks;
use crate::{messages::AsksMsg, runtime::Cx};

/// The runs that may be under way at once. Further asks wait their turn, if they are still open then.
const MAX_RUNNING: usize = 4;

impl Asks {
    pub(super) fn notify(&mut self, cx: &mut Cx<Self>) {
        let is_new = |key: &&String| self.rows.get(*key).is_some_and(|row| !row.is_announced);
        let mut new: Vec<_> = self.listed.keys().filter(is_new).cloned().collect();
        if new.is_empty() {
            return;
        }
        // A station with no session has nothing else that reloads it.
        self.hub.reload_config();
        let command = self.hub.config().notify_command.clone();

        new.sort_by_key(|key| self.listed[key].since);
        for key in new {
            let ask = self.listed[&key].clone();
            if self.notifying >= MAX_RUNNING {
                return;
            }
            if let Some(row) = self.rows.get_mut(&key) {
                row.is_announced = true;
            }
            let id = ask.id;
            let run = command.clone().map(|command| self.hub.env.processes.notify(command, ask));
            let hub = self.hub.clone();
            let me = cx.me.clone();
            self.notifying += usize::from(run.is_some());
            cx.spawn(async move {
                if let Some(run) = run {
                    run.await;
                    me.tell(AsksMsg::Notified);
                }
                // This is stored after the run, so a crash repeats a notification and loses none.
                hub.update_later(move |tx| asks::mark_announced(tx, id));
            });
        }
    }
}
