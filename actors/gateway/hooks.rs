//! A hook's answer: a worker's brief, working memory and missed mail, within the client's limit.

use std::time::Duration;

use crate::{
    collab,
    dispatch::{self, Order},
    hub::Hub,
    memory::{MAX_BLOCK_CHARS, Offer, Visit},
    protocol::{
        ids::SessionId,
        ipc::{HandoverId, HookAnswer, HookEvent, HookReport},
        session::Wake,
        text::client_len,
    },
    runtime::Gone,
    seat::{self, Handover, SeatMsg},
};

/// Leaves mail enough of a hook's context to point to itself.
const BRIEF_CHARS: usize = 8_500;
/// What a brief leaves for a block. The rest of a brief follows as notices.
const LEAST_BLOCK_CHARS: usize = 2_500;
/// Mail does not wait for a memory that is busy, as with an import. The hook gives up after a second.
const MEMORY_PATIENCE: Duration = Duration::from_millis(700);

pub struct Answered {
    pub answer: HookAnswer,
    pub mail: Option<Handover>,
    pub memory: Option<Offer>,
}

pub async fn answer(hub: &Hub, report: HookReport) -> Result<Answered, Gone> {
    let known = identify(hub, &report).await?;
    let visit = Visit::new(hub, known.as_ref(), &report);
    let mut preface = match &known {
        Some(session) => brief(hub, session, &report.event, visit.is_some()).await,
        None => String::new(),
    };
    let room = MAX_BLOCK_CHARS.saturating_sub(client_len(&preface));
    let remembering = async {
        let visit = visit?;
        replay_missed_hooks(hub).await;
        visit.answer(hub, room).await
    };
    let memory = hub.time().within(MEMORY_PATIENCE, remembering).await.flatten();
    preface.extend(memory.as_ref().map(|offer| offer.text.as_str()));
    let (answer, mail) = match known {
        Some(session) => {
            hub.seats
                .ask(|reply| seat::Msg::To(session, SeatMsg::Hook(report.event, preface, reply)))
                .await?
        }
        None if preface.is_empty() => (HookAnswer::Nothing, None),
        None => (HookAnswer::Context { text: preface, handover: HandoverId(0) }, None),
    };
    Ok(Answered { answer, mail, memory })
}

/// Waits until the session has mail that should wake it.
pub async fn vigil(hub: &Hub, report: HookReport) -> Result<(HookAnswer, Option<Handover>), Gone> {
    let session = identify(hub, &report).await?.ok_or(Gone)?;
    hub.seats.ask(|reply| seat::Msg::To(session, SeatMsg::Vigil(reply))).await
}

async fn identify(hub: &Hub, report: &HookReport) -> Result<Option<SessionId>, Gone> {
    hub.seats.ask(|reply| seat::Msg::Hooked(report.clone(), reply)).await
}

/// Tells the memory what hooks have left behind because no core answered.
pub async fn replay_missed_hooks(hub: &Hub) {
    for report in hub.env.machine.take_missed_hooks() {
        let known = identify(hub, &report).await.unwrap_or_default();
        if let Some(visit) = Visit::new(hub, known.as_ref(), &report) {
            visit.replay(hub).await;
        }
    }
}

/// The session's part in dispatch, if `event` has taken that out of its context.
async fn brief(hub: &Hub, session: &SessionId, event: &HookEvent, has_block: bool) -> String {
    let declines = hub
        .directory
        .sessions
        .get(session)
        .is_some_and(|listed| listed.profile.wake == Wake::Declined);
    if declines || !matches!(event, HookEvent::Compacted | HookEvent::Start { cleared: true }) {
        return String::new();
    }
    let room = if has_block { MAX_BLOCK_CHARS - LEAST_BLOCK_CHARS } else { BRIEF_CHARS };
    match collab::ask_group(hub, session.clone(), Order::Brief { room }).await {
        Ok(Some(dispatch::Answer::Brief(brief))) => brief,
        _ => String::new(),
    }
}
