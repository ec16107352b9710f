//! Takes hooks' reports to the memory, and its answers back.

use std::time::Duration;

use futures_util::future::join;
use waystation_memory::{
    block,
    db::Db,
    hooks::{HookCall, Noted, Offer},
    meaning::Nearest,
};
use waystation_protocol::{
    error::Failure,
    ids::SessionId,
    ipc::{Carries, HookEvent, HookReport},
    session::Interactivity,
    workspace::Project,
};
use waystation_store::messages;

use super::{CONTRACT, meaning, off_thread, surroundings, syncing};
use crate::{hub::Hub, messages::MemoryMsg, runtime::Mailbox, session::of_hook};

/// Gives the memory the reports that hooks have saved in files. A report is removed only once it is
/// stored, so this may be cut short, and may run twice at once.
pub async fn replay_missed_hooks(hub: &Hub) {
    // There may be hundreds of long prompts, which are too many to read on the actors' thread.
    let machine = hub.env.memory.clone();
    let Ok(reports) = off_thread(hub, move || machine.missed_hooks()).await else { return };

    let mut failing = Vec::new();
    for report in reports {
        // Once a report has failed, later ones for the same store wait, so that they keep their order.
        let store = report.memory.as_ref().map(|input| hub.memory_dir(&input.project));
        if failing.contains(&store) {
            continue;
        }
        let Ok(known) = of_hook(hub, &report).await else { return };
        let is_done = match call_of(hub, known.as_ref(), &report) {
            Some(call) => note(hub, &call).await.is_ok_and(|noted| noted.is_stored),
            None => true,
        };
        if is_done {
            hub.env.memory.remove_missed_hook(report.id);
        } else {
            failing.push(store);
        }
    }
}

/// How many of the newest letters in a push are matched against the records, as a prompt is.
const MATCHED_LETTERS: usize = 3;
/// How long a hook waits for a memory that is busy, as during an import. The hook itself gives up after
/// a second, and must get its mail before that.
const MEMORY_PATIENCE: Duration = Duration::from_millis(700);
/// How much of that may go to other stations and to the model.
const HELP_PATIENCE: Duration = Duration::from_millis(400);
const _: () = assert!(HELP_PATIENCE.as_millis() + 200 < MEMORY_PATIENCE.as_millis());

/// Tells the memory of `report`, and asks it for up to `room` characters.
pub async fn remember(
    hub: &Hub,
    report: &HookReport,
    call: HookCall,
    room: usize,
) -> Option<PendingOffer> {
    let mut is_stored = false;
    let remembering = async {
        replay_missed_hooks(hub).await;
        let noted = note(hub, &call).await;
        is_stored = noted.as_ref().is_ok_and(|noted| noted.is_stored);
        answer(hub, call, noted, room).await
    };
    let offer = hub.time().within(MEMORY_PATIENCE, remembering).await.flatten();
    // The hook gets its answer and ends, so only the core can keep a report that the memory was too busy for.
    if !is_stored && report.is_vital() {
        hub.env.memory.keep_missed_hook(report);
    }
    offer
}

/// Text on its way to the model. If a block or a rule is dropped unwritten, the next hook gives it again.
pub struct PendingOffer {
    pub offer: Offer,
    memory: Mailbox<MemoryMsg>,
}

impl PendingOffer {
    pub fn written(mut self) {
        self.offer.owed_to = None;
    }
}

impl Drop for PendingOffer {
    fn drop(&mut self) {
        if let Some(audience) = self.offer.owed_to.take() {
            self.memory.tell(MemoryMsg::Unwritten(audience));
        }
    }
}

/// What the memory is to do for a hook, or None if it has no part in it. The start-up hook may come
/// before its session is `known`.
pub fn call_of(hub: &Hub, known: Option<&SessionId>, report: &HookReport) -> Option<HookCall> {
    let mut input = report.memory.clone()?;
    if matches!(
        report.event,
        HookEvent::Start { .. } | HookEvent::Compacted | HookEvent::Prompt { .. }
    ) {
        hub.reload_config();
    }
    if !hub.config().memory.enabled {
        return None;
    }

    let session = known.unwrap_or(&report.session).clone();
    if let Some(listed) = hub.directory.sessions.get(&session) {
        // A hook's folder follows the session's shell, and its tools must find the same workspace.
        if let Some(project) = &listed.profile.project {
            input.project = Project::clone(project);
        }
        input.is_worker |= listed.profile.is_started_worker();
    }
    Some(HookCall::new(session, report, input, hub.time().now()))
}

async fn note(hub: &Hub, call: &HookCall) -> Result<Noted, Failure> {
    let owned = call.clone();
    hub.with_memory(call.project(), move |db| owned.note_in(db)).await
}

/// Asks the memory for up to `room` characters to give the model.
async fn answer(
    hub: &Hub,
    mut call: HookCall,
    noted: Result<Noted, Failure>,
    room: usize,
) -> Option<PendingOffer> {
    match call.event() {
        HookEvent::TurnEnded if !may_prolong_turn(hub, &call) => return None,
        _ if call.carries == Carries::Nothing => return None,
        HookEvent::Prompt { pushed, .. } if !pushed.is_empty() => {
            let ids: Vec<_> = pushed.iter().rev().take(MATCHED_LETTERS).copied().collect();
            call.mail = hub.read(move |tx| messages::texts(tx, &ids)).await.unwrap_or_default();
        }
        _ => {}
    }
    if let Ok(noted) = &noted {
        call.nearest = prepare(hub, &call, noted).await;
    }
    match offer(hub, &call, noted, room).await {
        Ok(offer) => Some(offer),
        Err(failure) if call.empties_context() => {
            let offer = Offer { text: block::unavailable(&failure), ..Offer::default() };
            Some(PendingOffer { offer, memory: hub.memory.clone() })
        }
        Err(_) => None,
    }
}

/// A script takes a headless client's last words as its result, and a worker's result is its state.
fn may_prolong_turn(hub: &Hub, call: &HookCall) -> bool {
    hub.directory.sessions.get(call.session()).is_some_and(|listed| {
        listed.profile.interactivity != Interactivity::Headless
            && !listed.profile.is_started_worker()
    })
}

/// Before a turn, waits briefly for what the paired stations have, and for the records that are nearest
/// to the prompt.
async fn prepare(hub: &Hub, call: &HookCall, noted: &Noted) -> Option<Nearest> {
    if !call.empties_context() && !matches!(call.event(), HookEvent::Prompt { .. }) {
        return None;
    }
    let catching_up = hub.time().within(HELP_PATIENCE, syncing::catch_up(hub));
    let finding = meaning::if_warm(hub, call.project(), noted);
    join(catching_up, hub.time().within(HELP_PATIENCE, finding)).await.1.flatten()
}

async fn offer(
    hub: &Hub,
    call: &HookCall,
    noted: Result<Noted, Failure>,
    room: usize,
) -> Result<PendingOffer, Failure> {
    let noted = noted?;
    let mut around = None;
    if call.needs_surroundings(&noted) {
        around = Some(surroundings::of(hub, call.session()).await);
    }
    let owned = call.clone();
    let core = hub.clone();
    let work = move |db: &Db| {
        let offer =
            owned.offer(db, &core.config().memory, CONTRACT, &noted, around.as_ref(), room)?;
        // It is wrapped here, so that it is given again even if the hook has stopped waiting for it.
        Ok(PendingOffer { offer, memory: core.memory.clone() })
    };
    hub.with_memory(call.project(), work).await
}
