//! `dispatch/state.json`: the group for other programs to read. The core never reads it back.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    Answer, Group, GroupStatus, Order,
    view::{TaskRow, WorkerRow},
};
use crate::{
    collab,
    hub::Hub,
    protocol::{
        ids::{CollabId, SessionId, StationId},
        text::Name,
        time::Timestamp,
        to_json,
    },
    runtime::{Actor, Cx, Due, Fault, Kind},
};

/// Changes gather for this long, which keeps the file less than a second old.
const PAUSE: Duration = Duration::from_millis(500);
const RETRY_PAUSE: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct File<Dispatch> {
    v: u32,
    saved_at: Timestamp,
    /// Tells our file from another program's of the same name.
    mirror_of: StationId,
    dispatch: Dispatch,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Mirrored {
    collab_id: CollabId,
    name: Name,
    status: GroupStatus,
    master_session_id: SessionId,
    slaves: Vec<WorkerRow>,
    tasks: Vec<TaskRow>,
}

/// Whether a core wrote `bytes`.
pub fn is_mirror(bytes: &[u8]) -> bool {
    serde_json::from_slice::<File<serde::de::IgnoredAny>>(bytes).is_ok()
}

impl Group {
    pub(super) fn mirrored(&self) -> Mirrored {
        Mirrored {
            collab_id: self.state.id,
            name: self.state.name.clone(),
            status: self.state.status,
            master_session_id: self.state.master.seat.session.clone(),
            slaves: self.roster(|_| None),
            tasks: self
                .table
                .open()
                .chain(self.table.finished())
                .map(TaskRow::without_text)
                .collect(),
        }
    }
}

/// The store has committed a change to a group.
pub struct Outdated;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    Write,
}

pub struct Mirror {
    hub: Hub,
    /// The last write failed, and the log has said so.
    is_failing: bool,
}

impl Actor for Mirror {
    const KIND: Kind = Kind::Mirror;
    type Args = Hub;
    type Msg = Outdated;
    type Timer = Timer;

    async fn start(cx: &mut Cx<Self>, hub: Hub) -> Result<Self, Fault> {
        cx.me.tell(Outdated);
        Ok(Self { hub, is_failing: false })
    }

    async fn handle(&mut self, cx: &mut Cx<Self>, Outdated: Outdated) -> Result<(), Fault> {
        if self.hub.config().startup.persist_dispatch {
            cx.keep_armed(Timer::Write, Due::In(PAUSE));
        }
        Ok(())
    }

    async fn timer(&mut self, cx: &mut Cx<Self>, Timer::Write: Timer) -> Result<(), Fault> {
        let written = self.write().await;
        if let (false, Err(error)) =
            (std::mem::replace(&mut self.is_failing, written.is_err()), written)
        {
            tracing::warn!("dispatch.state_path cannot be written: {error}");
        }
        if self.is_failing {
            cx.arm(Timer::Write, Due::In(RETRY_PAUSE));
        }
        Ok(())
    }

    async fn stop(&mut self, cx: &mut Cx<Self>) {
        if cx.is_armed(&Timer::Write) {
            // The next core writes it again.
            let _ = self.write().await;
        }
    }
}

impl Mirror {
    /// A station that has never had a group gets no file.
    async fn write(&self) -> Result<(), Fault> {
        let hub = &self.hub;
        let dispatch = match collab::ask_group(hub, SessionId::generate(), Order::Mirror).await? {
            Some(Answer::Mirror(group)) => Some(group),
            _ => None,
        };
        let summaries = hub.collabs.ask(collab::Msg::List).await?;
        let path = hub.env.whereabouts.data_dir.join(&hub.config().dispatch.state_path.0);
        if summaries.iter().any(|summary| summary.group.is_some()) {
            let file = File { v: 1, saved_at: hub.time().now(), mirror_of: hub.id, dispatch };
            hub.env.machine.write_mirror(path, to_json(&file)).await?;
        }
        Ok(())
    }
}
