//! What a block says that comes from the rest of the core.

use waystation_memory::block::Surroundings;
use waystation_protocol::{
    ids::SessionId,
    ledger::SeatState,
    session::{Interactivity, Role},
};

use crate::{
    collab,
    hub::Hub,
    messages::{CollabsMsg, SessionMsg, SessionsMsg},
};

/// Enough of a group's overview for the ids of its open tasks.
const OVERVIEW_CHARS: usize = 8_000;

pub async fn of(hub: &Hub, session: &SessionId) -> Surroundings {
    let mut summaries = hub.collabs.ask(CollabsMsg::List).await.unwrap_or_default();
    summaries.retain(|summary| !summary.state.has_ended());
    let seats_of = |session: &SessionId| {
        let seats =
            summaries.iter().filter_map(|summary| Some((summary, *summary.seats.get(session)?)));
        seats.filter(|(_, seat)| seat.state != SeatState::Left).collect::<Vec<_>>()
    };
    let seats = seats_of(session);

    let mut session_status = Vec::new();
    let unread =
        hub.sessions.ask(|reply| SessionsMsg::To(session.clone(), SessionMsg::Unread(reply))).await;
    if let Ok(Ok(unread)) = unread
        && unread > 0
    {
        session_status.push(format!("Unread mail: {unread}. ws_check_inbox has it."));
    }
    let is_in_a_group = seats.iter().any(|(summary, _)| summary.group.is_some());
    if is_in_a_group && let Some(overview) = collab::overview(hub, session, OVERVIEW_CHARS).await {
        session_status.extend(overview.open_tasks());
    }
    for (summary, seat) in &seats {
        let role = seat.role;
        let mode = summary.mode;
        let name = summary.name.quoted();
        session_status.push(format!(
            "Seat: {role} in the {mode} collab {name} (collabId {}), which is {}.",
            summary.id, summary.state
        ));
    }

    let sessions = hub.directory.sessions.all();
    let may_merge = sessions.iter().filter(|(id, listed)| {
        listed.profile.interactivity == Interactivity::Interactive
            && !listed.profile.is_started_worker()
            && seats_of(id).iter().all(|(_, seat)| seat.role != Role::Slave)
    });
    let bad_keys = hub.config().memory_problems().map(|(key, _)| key.to_owned()).collect();
    Surroundings {
        session_status,
        bad_keys,
        may_merge: may_merge.map(|(id, _)| id.clone()).collect(),
    }
}
