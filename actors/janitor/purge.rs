//! Before a purge: every seat here leaves, so that no other station is left waiting for it.

use std::{collections::BTreeMap, time::Duration};

use waystation_protocol::{
    admin::{StoreContents, StoredCollab},
    error::{Code, Failure},
    ledger::SeatState,
    session::Role,
};
use waystation_rules::{arguments::SeatCommand, request::Caller};
use waystation_store::{ended, outbox};

use crate::{collab, hub::Hub, messages::CollabsMsg};

/// How long other stations get to acknowledge that the seats have left, and to take over a manager's role.
const LEAVE_LIMIT: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub async fn holdings(hub: &Hub) -> Result<StoreContents, Failure> {
    let summaries = hub.collabs.ask_with_retry(hub.time(), CollabsMsg::List).await?;
    let ended = hub.read_long(ended::all).await?;
    let outlines = ended.into_iter().chain(summaries.iter().map(|summary| summary.outline()));
    let by_id: BTreeMap<_, _> = outlines.map(|outline| (outline.id, outline)).collect();
    let collabs = by_id.into_values().map(|it| StoredCollab {
        collab_id: it.id,
        name: it.name,
        state: it.state,
    });
    Ok(StoreContents {
        collabs: collabs.collect(),
        undelivered: hub.read(outbox::undelivered).await?,
    })
}

/// Makes every seat leave. Returns the collabs as they were before, and the mail that is still undelivered.
pub async fn leave_all(hub: &Hub) -> Result<StoreContents, Failure> {
    let before = holdings(hub).await?;
    for summary in hub.collabs.ask_with_retry(hub.time(), CollabsMsg::List).await? {
        if summary.state.has_ended() {
            continue;
        }
        let mut seats: Vec<_> =
            summary.seats.iter().filter(|(_, seat)| seat.state != SeatState::Left).collect();
        // Managers and masters leave last, so that their role passes to no seat that is about to go.
        seats.sort_by_key(|(_, seat)| matches!(seat.role, Role::Manager | Role::Master));
        let seats = seats.into_iter().map(|(session, seat)| (session, seat.role));
        let parties = summary.conversation.iter().flat_map(|conversation| &conversation.parties);
        let parties = parties.filter(|party| party.seat.station == hub.id);
        for (session, role) in seats.chain(parties.map(|party| (&party.seat.session, Role::Peer))) {
            let command = if role == Role::Master { SeatCommand::End } else { SeatCommand::Leave };
            let caller = Caller { session: session.clone(), consent: None };
            match collab::request(hub, summary.id, caller, command).await {
                Ok(_) => {}
                // The seat may still be there, so the purge must not go on.
                Err(failure) if failure.code == Code::ToolTimeout => return Err(failure),
                Err(failure) => tracing::warn!(
                    "session {} cannot leave {}: {}",
                    session.code(),
                    summary.id,
                    failure.code
                ),
            }
        }
    }

    let all_acknowledged = async {
        loop {
            hub.time().sleep(POLL_INTERVAL).await;
            let is_sent = hub.read(outbox::undelivered).await.is_ok_and(|count| count == 0);
            if is_sent && !hub.directory.interests.load().is_handing_over {
                break;
            }
        }
    };
    hub.time().within(LEAVE_LIMIT, all_acknowledged).await;
    Ok(StoreContents { undelivered: hub.read(outbox::undelivered).await?, ..before })
}
