//! `dispatch/state.json`: the groups for other programs to read. The core never reads it back.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use waystation_protocol::{ids::StationId, time::Timestamp, to_json};
use waystation_rules::{dispatch::ReadMirror, timing::Due};

use crate::{
    collab,
    hub::Hub,
    messages::{CollabsMsg, Outdated},
    runtime::{Actor, Cx, Fault, Kind},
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
    /// The first of the groups that this station leads.
    dispatch: Option<Dispatch>,
    /// The others.
    #[serde(default = "Vec::new", skip_serializing_if = "Vec::is_empty")]
    others: Vec<Dispatch>,
}

/// Whether a core wrote `bytes`.
pub fn is_mirror(bytes: &[u8]) -> bool {
    serde_json::from_slice::<File<serde::de::IgnoredAny>>(bytes).is_ok()
}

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
        if let Err(error) = &written
            && !self.is_failing
        {
            tracing::warn!("dispatch.state_path cannot be written: {error}");
        }
        self.is_failing = written.is_err();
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
        let summaries = hub.collabs.ask_with_retry(hub.time(), CollabsMsg::List).await?;
        let mut others = Vec::new();
        for group in hub.directory.led_groups.all().keys() {
            others.push(collab::query(hub, *group, ReadMirror).await.map_err(|it| it.message)?);
        }
        let dispatch = if others.is_empty() { None } else { Some(others.remove(0)) };
        let path = hub.env.locations.data_dir.join(&hub.config().dispatch.state_path.0);
        let has_had_group = summaries.iter().any(|summary| summary.group.is_some())
            || hub.directory.ended_collabs.all().values().any(|it| it.mode.has_tasks());
        if has_had_group {
            let file =
                File { v: 1, saved_at: hub.time().now(), mirror_of: hub.id, dispatch, others };
            hub.env.status.write_mirror(path, Box::new(move || to_json(&file))).await?;
        }
        Ok(())
    }
}
