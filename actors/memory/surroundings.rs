//! What a block says that comes from the rest of the core.

use super::block::{Page, Section, Surroundings};
use crate::{
    collab,
    dispatch::{Answer, Order},
    hub::Hub,
    protocol::{
        error::Failure,
        ids::SessionId,
        ledger::{Role, SeatState},
        session::{Attendance, Duty},
    },
    seat::{self, SeatMsg},
};

/// Enough of a group's overview for the ids of its open tasks.
const OVERVIEW_CHARS: usize = 8_000;

pub async fn of(hub: &Hub, session: &SessionId) -> Surroundings {
    let mut summaries = hub.collabs.ask(collab::Msg::List).await.unwrap_or_default();
    summaries.retain(|summary| !summary.state.has_ended());
    let seats_of = |session: &SessionId| {
        let seats =
            summaries.iter().filter_map(|summary| Some((summary, *summary.seats.get(session)?)));
        seats.filter(|(_, seat)| seat.state != SeatState::Left).collect::<Vec<_>>()
    };
    let (seats, mut bearings) = (seats_of(session), Vec::new());
    let unread =
        hub.seats.ask(|reply| seat::Msg::To(session.clone(), SeatMsg::Unread(reply))).await;
    bearings.extend(
        unread
            .ok()
            .and_then(Result::ok)
            .filter(|unread| *unread > 0)
            .map(|unread| format!("Unread mail: {unread}. ws_check_inbox has it.")),
    );
    if seats.iter().any(|(summary, _)| summary.group.is_some()) {
        let overview =
            collab::ask_group(hub, session.clone(), Order::Overview { room: OVERVIEW_CHARS }).await;
        if let Ok(Some(Answer::Overview(overview))) = overview {
            bearings.extend(overview.open_tasks());
        }
    }
    bearings.extend(seats.iter().map(|(summary, seat)| {
        let (role, mode, name) = (seat.role, summary.mode, summary.name.quoted());
        format!(
            "Seat: {role} in the {mode} collab {name} (collabId {}), which is {}.",
            summary.id, summary.state
        )
    }));

    let sessions = hub.directory.sessions.all();
    let tidiers = sessions.iter().filter(|(id, listed)| {
        listed.profile.attendance == Attendance::Interactive
            && !matches!(listed.profile.duty, Some(Duty::Worker(_)))
            && seats_of(id).iter().all(|(_, seat)| seat.role != Role::Slave)
    });
    let bad_keys = hub.config().memory_problems().map(|(key, _)| key.to_owned()).collect();
    Surroundings { bearings, bad_keys, tidiers: tidiers.map(|(id, _)| id.clone()).collect() }
}

/// Stands in for a block, so that nobody takes a broken memory for an empty one.
pub fn unavailable(failure: &Failure) -> String {
    const ROOM: usize = 2_000;

    let mut page = Page::new(ROOM);
    page.add(
        Section::Problems,
        &format!("E_STORE: working memory is unavailable. {:.800}", failure.message),
        &mut { ROOM },
    );
    page.render()
}
