//! Notices the end of a session's turn, for the senders that gave `whenIdle`.

use std::time::Duration;

use waystation_protocol::{ids::SessionId, ipc::HookEvent, session::Presence};
use waystation_rules::{direct::TurnEnded, timing::Due};
use waystation_store::inbox;

use super::{SessionActor, actor::Timer};
use crate::{
    collab,
    hub::Hub,
    messages::CollabsMsg,
    runtime::{Cx, Fault},
};

/// A client that has queued a push during a turn starts the next one as soon as that has ended.
/// A turn therefore counts as over only if no other has begun within this time.
const NEXT_TURN_WAIT: Duration = Duration::from_millis(500);

impl SessionActor {
    pub(super) fn follow_presence(&self, cx: &mut Cx<Self>, new: Presence) {
        match new {
            _ if new == self.profile.presence => {}
            Presence::Idle => cx.arm(Timer::TurnOver, Due::In(NEXT_TURN_WAIT)),
            Presence::Busy => cx.disarm(&Timer::TurnOver),
            _ => {}
        }
    }

    /// `goes_on`: the hook's answer makes the model continue.
    pub(super) fn follow_hook(&self, cx: &mut Cx<Self>, event: &HookEvent, goes_on: bool) {
        match event {
            HookEvent::TurnEnded if !goes_on => cx.arm(Timer::TurnOver, Due::In(NEXT_TURN_WAIT)),
            HookEvent::TurnEnded | HookEvent::Prompt { .. } | HookEvent::ToolUsed => {
                cx.disarm(&Timer::TurnOver);
            }
            HookEvent::Start { .. }
            | HookEvent::Compacted
            | HookEvent::Subagent { .. }
            | HookEvent::BeforeCommand { .. } => {}
        }
    }

    pub(super) fn turn_over(&self, cx: &mut Cx<Self>) {
        let hub = self.hub.clone();
        let session = self.id.clone();
        cx.spawn(async move {
            if let Err(error) = tell_watchers(&hub, &session).await {
                tracing::warn!("the end of a turn of {} is not reported: {error}", session.code());
            }
        });
    }
}

async fn tell_watchers(hub: &Hub, session: &SessionId) -> Result<(), Fault> {
    for summary in hub.collabs.ask_with_retry(hub.time(), CollabsMsg::List).await? {
        let id = summary.id;
        let watched = summary.conversation.iter().flat_map(|conversation| &conversation.watched);
        for (session, after) in watched.filter(|(watched, _)| watched == session).cloned() {
            let reader = session.clone();
            // A turn that never had the message says nothing about it.
            if hub.read(move |tx| inbox::was_shown(tx, &reader, id, after)).await? {
                let told = collab::request(hub, id, (), TurnEnded { session, after }).await;
                told.map_err(|failure| failure.message)?;
            }
        }
    }
    Ok(())
}
