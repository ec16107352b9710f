//! A hook's answer: a worker's brief, working memory and missed mail, within the client's limit.

use waystation_memory::block;
use waystation_protocol::{
    ask::{Closing, PermissionRequest},
    ids::SessionId,
    ipc::{Carries, HookAnswer, HookEvent, HookReport, LeaseId},
    session::Wake,
    text::client_len,
};
use waystation_rules::dispatch;

use crate::{
    collab,
    hub::Hub,
    memory::{self, PendingOffer},
    messages::{AsksMsg, HookVisit, MailLease, SessionMsg, SessionsMsg},
    runtime::Gone,
    session::of_hook,
};

/// The most that a brief may take. It leaves room in a hook's context to say that mail is waiting.
const BRIEF_CHARS: usize = 8_500;
/// The room that a brief must leave for the memory's block. What does not fit of the brief follows as
/// notices.
const LEAST_BLOCK_CHARS: usize = 2_500;
const _: () = assert!(LEAST_BLOCK_CHARS < block::MAX_CHARS);

/// Stands for the brief in a hook that must not carry other people's text.
const POINTER_TO_BRIEF: &str =
    "This session is in a waystation dispatch group. ws_status has its part and the open tasks.\n";

pub struct Answered {
    pub answer: HookAnswer,
    pub mail: Option<MailLease>,
    pub memory: Option<PendingOffer>,
}

pub async fn answer(hub: &Hub, report: HookReport) -> Result<Answered, Gone> {
    let known = of_hook(hub, &report).await?;
    let memory_call = memory::call_of(hub, known.as_ref(), &report);
    // A subagent has a context of its own, so the session's brief and mail are not for it.
    let is_subagent = matches!(report.event, HookEvent::Subagent { .. });
    let mut preface = String::new();
    if let Some(session) = &known {
        if let Some(bypasses) = report.bypasses
            && !is_subagent
        {
            hub.sessions.tell(SessionsMsg::To(session.clone(), SessionMsg::Bypasses(bypasses)));
        }
        if let Some(file) = report.edited_file.clone() {
            let warning =
                hub.sessions.ask(|reply| SessionsMsg::Edited(session.clone(), file, reply));
            preface = warning.await?.unwrap_or_default();
        }
    }

    // The client may never run the command, and then drops what its hook has said.
    let is_early = matches!(report.event, HookEvent::BeforeCommand { .. });
    let known = if is_subagent || is_early || report.declines_mail { None } else { known };
    if let Some(session) = &known {
        preface += &brief(hub, session, &report, memory_call.is_some()).await;
    }
    let room = block::MAX_CHARS.saturating_sub(client_len(&preface));
    let memory = match memory_call {
        Some(call) => memory::remember(hub, &report, call, room).await,
        None => None,
    };
    if let Some(pending) = &memory {
        preface += &pending.offer.text;
    }

    let (answer, mail) = match known {
        Some(session) => {
            let HookReport { event, carries, presence, .. } = report;
            let visit = HookVisit { event, carries, presence, preface };
            hub.sessions
                .ask(|reply| SessionsMsg::To(session, SessionMsg::Hook(visit, reply)))
                .await?
        }
        None if preface.is_empty() => (HookAnswer::Nothing, None),
        None => (HookAnswer::Context { text: preface, lease: LeaseId(0), notice: None }, None),
    };

    let notice = memory.as_ref().and_then(|pending| pending.offer.notice.clone());
    let answer = match (answer, notice) {
        (HookAnswer::Context { text, lease, .. }, notice) => {
            HookAnswer::Context { text, lease, notice }
        }
        (HookAnswer::Nothing, notice @ Some(_)) => {
            HookAnswer::Context { text: String::new(), lease: LeaseId(0), notice }
        }
        (answer, _) => answer,
    };
    Ok(Answered { answer, mail, memory })
}

/// Waits until the session has mail that should wake it.
pub async fn wait_hook(
    hub: &Hub,
    report: HookReport,
) -> Result<(HookAnswer, Option<MailLease>), Gone> {
    let session = of_hook(hub, &report).await?;
    let listed = session.as_ref().and_then(|session| hub.directory.sessions.get(session));
    let is_worker = listed.is_some_and(|it| it.profile.is_started_worker());
    if report.waits_as_worker && !is_worker {
        return Ok((HookAnswer::Nothing, None));
    }
    let session = session.ok_or(Gone)?;
    hub.sessions
        .ask(|reply| SessionsMsg::To(session, SessionMsg::WaitHook(report.carries, reply)))
        .await
}

/// Lists a permission request as an ask, and waits until that has ended.
pub async fn permission(hub: &Hub, request: PermissionRequest) -> Result<Closing, Gone> {
    let report =
        HookReport::bare(request.session.clone(), request.hook_key.clone(), HookEvent::ToolUsed);
    let session = of_hook(hub, &report).await?.unwrap_or(report.session);
    hub.asks.ask(|reply| AsksMsg::Permission(session, request.into(), reply)).await
}

/// Describes the session's part in dispatch, if the reported event has taken that out of its context.
async fn brief(hub: &Hub, session: &SessionId, report: &HookReport, has_block: bool) -> String {
    let listed = hub.directory.sessions.get(session);
    let declines = listed.is_some_and(|listed| listed.profile.wake == Wake::Declined);
    let has_lost_context =
        matches!(report.event, HookEvent::Compacted | HookEvent::Start { cleared: true });
    if declines || !has_lost_context {
        return String::new();
    }

    // With no room, a worker's rules and tasks all follow as notices.
    let room = match (report.carries.outside_text(), has_block) {
        (false, _) => 0,
        (true, true) => block::MAX_CHARS - LEAST_BLOCK_CHARS,
        (true, false) => BRIEF_CHARS,
    };
    let Ok(Some(group)) = collab::group_for(hub, session).await else { return String::new() };
    let brief =
        collab::request(hub, group, (), dispatch::Brief { session: session.clone(), room }).await;
    match report.carries {
        Carries::Everything | Carries::CountedInBytes => brief.unwrap_or_default(),
        Carries::OwnText => POINTER_TO_BRIEF.into(),
        Carries::Nothing => String::new(),
    }
}
