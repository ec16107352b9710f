//! Permission requests. Each is an ask for as long as its hook waits. A tool's input may hold a secret,
//! so it is only ever in memory.

use std::time::Duration;

use waystation_protocol::{
    ask::{AskContent, Closing, Matter, PermissionRequest},
    error::Failure,
    ids::{Nonce, SessionId},
    session::Presence,
};
use waystation_rules::timing::Due;
use waystation_store::asks::Source;

use super::{Asks, Timer, sources::Found};
use crate::runtime::{Cx, Reply};

/// Further requests are listed as these end.
pub(super) const MAX_OPEN: usize = 100;

pub(super) struct WaitingHook {
    session: SessionId,
    request: PermissionRequest,
    reply: Reply<Closing>,
    /// The session's presence at the last review.
    presence: Presence,
    has_timed_out: bool,
}

/// Whether the client's own dialog has been answered. The client does not end the hook then, so only
/// the session's presence shows it. A session that was away shows nothing: after a restart of the
/// core, a hook may be back before its bridge.
fn has_left_dialog(before: Presence, now: Presence) -> bool {
    matches!(
        (before, now),
        (Presence::Waiting, Presence::Busy | Presence::Idle) | (Presence::Busy, Presence::Idle)
    )
}

impl Asks {
    fn presence_of(&self, session: &SessionId) -> Presence {
        self.hub
            .directory
            .sessions
            .get(session)
            .map_or(Presence::Away, |listed| listed.profile.presence)
    }

    pub(super) fn add_hook(
        &mut self,
        cx: &mut Cx<Self>,
        session: SessionId,
        request: PermissionRequest,
        reply: Reply<Closing>,
    ) {
        if let Some(patience) = request.patience_ms {
            cx.arm(Timer::Patience(request.id), Due::In(Duration::from_millis(patience)));
        }
        // A client's presence may lag behind its hook. Only a change from here on says anything.
        let presence = self.presence_of(&session);
        self.hooks.insert(
            request.id,
            WaitingHook { session, request, reply, presence, has_timed_out: false },
        );
    }

    pub(super) fn end_patience(&mut self, request: Nonce) {
        if let Some(hook) = self.hooks.get_mut(&request) {
            hook.has_timed_out = true;
        }
    }

    pub(super) fn find_permissions(&mut self, found: &mut Found) {
        for (id, mut hook) in std::mem::take(&mut self.hooks) {
            let presence = self.presence_of(&hook.session);
            if hook.request.has_dialog && has_left_dialog(hook.presence, presence) {
                hook.reply.send(Closing::Withdrawn);
            } else if !hook.reply.is_abandoned() {
                hook.presence = presence;
                self.hooks.insert(id, hook);
            }
        }

        let world = self.hub.world();
        let mut hooks: Vec<_> = self.hooks.values().collect();
        // Those that are listed keep their places.
        hooks.sort_by_key(|hook| {
            !self.rows.contains_key(&Source::Permission(hook.request.id).key())
        });
        for WaitingHook { session, request, .. } in hooks.into_iter().take(MAX_OPEN) {
            let content = || AskContent {
                from: world.name_of(session),
                collab: None,
                words: None,
                matter: Matter::Permission(request.tool_use.clone()),
            };
            self.add_source(found, Source::Permission(request.id), content);
        }
    }

    /// Tells each hook whose ask has ended. The store has that first, so a hook that misses it is told
    /// the same by the next core, and an answer that comes after the timeout is refused.
    pub(super) async fn release_hooks(&mut self, cx: &mut Cx<Self>) -> Result<(), Failure> {
        for id in self.hooks.keys().copied().collect::<Vec<_>>() {
            let has_timed_out = self.hooks[&id].has_timed_out;
            let closing = match self.rows.get(&Source::Permission(id).key()).cloned() {
                Some(row) if row.is_open() && has_timed_out => {
                    self.close(&row, Closing::Expired, None).await?;
                    Some(Closing::Expired)
                }
                Some(row) => row.closing,
                None if has_timed_out => Some(Closing::Expired),
                None => None,
            };
            if let Some(closing) = closing
                && let Some(hook) = self.hooks.remove(&id)
            {
                hook.reply.send(closing);
            }
        }
        cx.keep_timers(
            |timer| !matches!(timer, Timer::Patience(id) if !self.hooks.contains_key(id)),
        );
        Ok(())
    }
}
