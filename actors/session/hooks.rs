//! What a client's hooks report, and the mail that they hand over because no push brought it.

use std::collections::{BTreeMap, BTreeSet};

use tokio::time::Instant;
use waystation_protocol::{
    delivery::{Stage, Urgency},
    ids::{Cursor, MsgId},
    ipc::{Carries, HookAnswer, HookEvent, ToClient},
    session::{Presence, Wake},
};
use waystation_sqlite::StoreError;
use waystation_store::inbox;

use super::{SessionActor, render::Bundle};
use crate::{
    messages::{HookReply, HookVisit, MailLease},
    runtime::Cx,
};

/// Claude Code replaces a hook's context by a file's path past 10,000 characters. Codex cuts the middle
/// out of what prolongs a turn past 10,000 bytes.
const CONTEXT_CHARS: usize = 9_500;
/// Entries that are remembered for a session whose hooks never report.
const MAX_REMEMBERED: usize = 4096;

/// Pushes that no hook has confirmed yet. A client says nothing when it drops a push, so only the
/// order of its hooks shows whether the push was dropped or is still queued.
#[derive(Default)]
pub(super) struct Unreceipted {
    /// Entries that may be in the client's queue, which it reads by the end of the turn.
    queued: BTreeSet<Cursor>,
    /// Pushed entries that the model has since got another way.
    overtaken: BTreeMap<MsgId, Cursor>,
    /// The newest entry that was too long for a hook, and has been pointed to instead.
    pointed_to: Cursor,
}

impl Unreceipted {
    /// An idle client reads a push at once, so any other hook that follows shows a drop.
    pub fn pushed(&mut self, cursors: &[Cursor], presence: Presence) {
        if presence != Presence::Idle {
            self.queued.extend(cursors);
        }
        while self.queued.len() > MAX_REMEMBERED {
            self.queued.pop_first();
        }
    }

    pub fn overtake(&mut self, entries: impl IntoIterator<Item = (MsgId, Cursor)>) {
        self.overtaken.extend(entries);
        while self.overtaken.len() > MAX_REMEMBERED {
            self.overtaken.pop_first();
        }
    }
}

impl SessionActor {
    pub(super) async fn answer_hook(
        &mut self,
        cx: &mut Cx<Self>,
        visit: HookVisit,
        reply: HookReply,
    ) {
        let HookVisit { event, carries, presence, preface } = visit;
        let answer = self.hook(cx, &event, carries, preface).await;
        let answer = answer.unwrap_or((HookAnswer::Nothing, None));
        let goes_on = answer.1.is_some();
        self.follow_hook(cx, &event, goes_on);
        if let Some(presence) = presence {
            let prolongs_turn = goes_on && event == HookEvent::TurnEnded;
            self.hooked_presence = Some(if prolongs_turn { Presence::Busy } else { presence });
            self.publish();
        }
        reply.send(answer);
    }

    async fn hook(
        &mut self,
        cx: &mut Cx<Self>,
        event: &HookEvent,
        carries: Carries,
        preface: String,
    ) -> Result<(HookAnswer, Option<MailLease>), StoreError> {
        if !self.has_hooks {
            self.has_hooks = true;
            self.publish();
        }

        if let HookEvent::Prompt { pushed, typed, only_pushes } = event {
            if *typed {
                self.chain = None;
            }
            let is_repeat = self.take_receipt(cx, pushed).await?;
            if is_repeat && *only_pushes {
                return Ok((HookAnswer::Discard, None));
            }
        }

        let answer = self.hook_context(cx, event, carries, preface).await;
        if matches!(event, HookEvent::TurnEnded) {
            self.unreceipted.queued.clear();
        }
        answer
    }

    /// Keeps a hook waiting for mail. The client starts one after every turn, so the previous one is
    /// told to exit.
    pub(super) fn begin_wait_hook(&mut self, cx: &Cx<Self>, carries: Carries, reply: HookReply) {
        if let Some((_, last)) = self.wait_hook.replace((carries, reply)) {
            last.send((HookAnswer::Nothing, None));
        }
        self.keeps_wait_hooks = true;
        self.publish();
        self.look_again(cx);
    }

    /// Gives the waiting hook whatever should wake the session.
    pub(super) async fn answer_wait_hook(&mut self, cx: &mut Cx<Self>) {
        let Some((carries, wait_hook)) = self.wait_hook.take() else { return };
        if wait_hook.is_abandoned() {
            return;
        }

        let handed = self.hook_context(cx, &HookEvent::TurnEnded, carries, String::new()).await;
        match self.or_retry(cx, handed) {
            Some(answer @ (HookAnswer::Context { .. }, _)) => {
                self.follow_hook(cx, &HookEvent::TurnEnded, true);
                self.hooked_presence = self.hooked_presence.and(Some(Presence::Busy));
                self.publish();
                wait_hook.send(answer);
            }
            _ => self.wait_hook = Some((carries, wait_hook)),
        }
    }

    /// Marks a push as seen. Returns whether the model had already got all of it another way.
    async fn take_receipt(
        &mut self,
        cx: &mut Cx<Self>,
        pushed: &[MsgId],
    ) -> Result<bool, StoreError> {
        let id = self.id.clone();
        let ids = pushed.to_vec();
        let overtaken = pushed.iter().filter_map(|id| self.unreceipted.overtaken.get(id));
        let last_overtaken = overtaken.copied().max();
        let read = self.hub.read(move |tx| {
            let seen = inbox::find(tx, &id, &ids)?;
            // The client reads its queue in order, so only the entries after this push are still in it.
            let behind = match seen.iter().copied().max().max(last_overtaken) {
                Some(last) => Some(inbox::pushed_after(tx, &id, last, MAX_REMEMBERED as u32)?),
                None => None,
            };
            Ok((seen, behind))
        });
        let (seen, behind) = read.await?;
        let overtaken: Vec<_> =
            pushed.iter().filter_map(|id| self.unreceipted.overtaken.remove(id)).collect();

        if let Some(behind) = behind {
            self.unreceipted.queued = behind;
            self.tell_bridge(ToClient::Reading);
        }
        self.record(cx, seen, Stage::Seen).await;
        Ok(!pushed.is_empty() && overtaken.len() == pushed.len())
    }

    /// Builds the text that a hook adds to the model's context: `preface`, then any missed mail.
    async fn hook_context(
        &mut self,
        cx: &mut Cx<Self>,
        event: &HookEvent,
        carries: Carries,
        preface: String,
    ) -> Result<(HookAnswer, Option<MailLease>), StoreError> {
        // These start a turn anyway, so mail that wakes nobody can come along.
        let is_new_turn =
            matches!(event, HookEvent::Start { .. } | HookEvent::Prompt { typed: true, .. });
        let mut carried_elsewhere = self.in_transit();
        if !matches!(event, HookEvent::Start { .. }) {
            carried_elsewhere.extend(&self.unreceipted.queued);
        }
        // If a push will follow, unpushed mail is left to it. In a hook, that mail would overtake the
        // pushes that are still in the client's queue.
        let is_push_coming = matches!(self.profile.wake, Wake::Push | Wake::Bell)
            && self.bridge.is_some()
            && !is_new_turn;
        let room = CONTEXT_CHARS.saturating_sub(carries.length_of(&preface));
        // A hook at the start has read the user's settings itself.
        let is_known = self.has_had_bridge || matches!(event, HookEvent::Start { .. });
        // That hook starts no turn, and nobody types a worker's next prompt. Only a push wakes it.
        let awaits_push =
            matches!(event, HookEvent::Start { .. }) && self.hub.world().is_worker(&self.id);
        let declines = self.profile.wake == Wake::Declined
            || !is_known
            || awaits_push
            || !carries.outside_text();

        let id = self.id.clone();
        let hub = self.hub.clone();
        let pointed_to = self.unreceipted.pointed_to;
        let bundled = self.hub.read(move |tx| {
            let stages: &[Stage] = match (declines, is_push_coming) {
                (true, _) => &[],
                (false, true) => &[Stage::Pushed],
                (false, false) => &[Stage::Pushed, Stage::AtStation],
            };
            let mut missed = Vec::new();
            for stage in stages {
                // Entries that are too long stay where they are, and must not hide the later ones.
                for after in BTreeSet::from([Cursor::default(), pointed_to]) {
                    missed.extend(inbox::backlog(tx, &id, (*stage, after), &carried_elsewhere)?);
                }
            }
            missed.sort_by_key(|(cursor, _)| *cursor);
            missed.dedup();

            let wakes = missed.iter().any(|(_, urgency)| *urgency == Urgency::Wake);
            if !wakes && !is_new_turn {
                missed.clear();
            }
            Bundle::for_hook(tx, &missed, (room, carries), pointed_to, &hub)
        });
        let bundle = bundled.await?;
        if bundle.cursors.is_empty() && bundle.too_long.is_empty() && preface.is_empty() {
            return Ok((HookAnswer::Nothing, None));
        }

        self.unreceipted.pointed_to = bundle.too_long.last().copied().unwrap_or(pointed_to);
        self.unreceipted.overtake(bundle.pushed_before.iter().copied());
        if !is_new_turn && let Some(hop) = bundle.hop {
            self.chain = Some((hop, Instant::now()));
        }
        let lease = self.lease(cx, bundle.cursors.clone());
        let text = preface + &bundle.into_context();
        Ok((HookAnswer::Context { text, lease: lease.id, notice: None }, Some(lease)))
    }
}
