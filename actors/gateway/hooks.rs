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
    // A subagent has a context of its own, so the session's brief and mail are not for it.
    let is_subagent = matches!(report.event, HookEvent::Subagent { .. });
    let known = if is_subagent || report.declines_mail { None } else { known };
    let mut preface = match &known {
        Some(session) => brief(hub, session, &report.event, visit.is_some()).await,
        None => String::new(),
    };
    let room = MAX_BLOCK_CHARS.saturating_sub(client_len(&preface));
    let memory = match visit {
        Some(visit) => remember(hub, &report, visit, room).await,
        None => None,
    };
    preface.extend(memory.as_ref().map(|offer| offer.text.as_str()));
    let (answer, mail) = match known {
        Some(session) => {
            hub.seats
                .ask(|reply| seat::Msg::To(session, SeatMsg::Hook(report.event, preface, reply)))
                .await?
        }
        None if preface.is_empty() => (HookAnswer::Nothing, None),
        None => {
            (HookAnswer::Context { text: preface, handover: HandoverId(0), notice: None }, None)
        }
    };
    let answer = match (answer, memory.as_ref().and_then(|offer| offer.notice.clone())) {
        (HookAnswer::Context { text, handover, .. }, notice) => {
            HookAnswer::Context { text, handover, notice }
        }
        (HookAnswer::Nothing, notice @ Some(_)) => {
            HookAnswer::Context { text: String::new(), handover: HandoverId(0), notice }
        }
        (answer, _) => answer,
    };
    Ok(Answered { answer, mail, memory })
}

/// Tells the memory of `report`, and asks it for up to `room` characters.
async fn remember(hub: &Hub, report: &HookReport, visit: Visit, room: usize) -> Option<Offer> {
    let mut is_stored = false;
    let remembering = async {
        replay_missed_hooks(hub).await;
        let noted = visit.note(hub).await;
        is_stored = noted.as_ref().is_ok_and(|noted| noted.is_stored);
        visit.answer(hub, noted, room).await
    };
    let offer = hub.time().within(MEMORY_PATIENCE, remembering).await.flatten();
    // The hook gets its answer and ends, so only the core can keep a report that the memory was too busy for.
    if !is_stored && report.is_vital() {
        hub.env.machine.keep_missed_hook(report);
    }
    offer
}

/// Waits until the session has mail that should wake it.
pub async fn vigil(hub: &Hub, report: HookReport) -> Result<(HookAnswer, Option<Handover>), Gone> {
    let session = identify(hub, &report).await?.ok_or(Gone)?;
    hub.seats.ask(|reply| seat::Msg::To(session, SeatMsg::Vigil(reply))).await
}

async fn identify(hub: &Hub, report: &HookReport) -> Result<Option<SessionId>, Gone> {
    hub.seats.ask(|reply| seat::Msg::Hooked(report.clone().into(), reply)).await
}

/// Tells the memory what hooks have left behind. A report is removed only once it is stored, so this
/// may be cut short, and may run twice at once.
pub async fn replay_missed_hooks(hub: &Hub) {
    let mut failing = Vec::new();
    for report in hub.env.machine.missed_hooks() {
        // Behind one that failed, the reports for the same store keep their order.
        let store = report.memory.as_ref().map(|cue| hub.memory_dir(&cue.project));
        if failing.contains(&store) {
            continue;
        }
        let Ok(known) = identify(hub, &report).await else { return };
        let is_done = match Visit::new(hub, known.as_ref(), &report) {
            Some(visit) => visit.note(hub).await.is_ok_and(|noted| noted.is_stored),
            None => true,
        };
        if is_done {
            hub.env.machine.remove_missed_hook(report.id);
        } else {
            failing.push(store);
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
