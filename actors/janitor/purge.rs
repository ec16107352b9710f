//! Before a purge: every seat here leaves, so that no other station is left waiting for it.

use std::time::Duration;

use crate::{
    collab::{self, Command, Denial},
    hub::Hub,
    protocol::{
        admin::{Holding, Holdings},
        error::Failure,
        ledger::{Role, SeatState},
    },
    store::outbox,
};

/// How long other stations get to acknowledge the farewells, and to take over a manager's role.
const FAREWELL: Duration = Duration::from_secs(5);
const GLANCE: Duration = Duration::from_millis(50);

pub async fn holdings(hub: &Hub) -> Result<Holdings, Failure> {
    let summaries = hub.collabs.insist(hub.time(), collab::Msg::List).await?;
    let collabs = summaries.iter().map(|summary| Holding {
        collab_id: summary.id,
        name: summary.name.clone(),
        state: summary.state,
    });
    Ok(Holdings { collabs: collabs.collect(), undelivered: hub.read(outbox::undelivered).await? })
}

/// Answers with what was held before, and what is undelivered afterwards.
pub async fn leave_all(hub: &Hub) -> Result<Holdings, Failure> {
    let before = holdings(hub).await?;
    for summary in hub.collabs.insist(hub.time(), collab::Msg::List).await? {
        let mut seats: Vec<_> =
            summary.seats.iter().filter(|(_, seat)| seat.state != SeatState::Left).collect();
        // Last, so that the role passes to no seat that is about to go.
        seats.sort_by_key(|(_, seat)| matches!(seat.role, Role::Manager | Role::Master));
        for (session, seat) in seats.into_iter().filter(|_| !summary.state.has_ended()) {
            let command = if seat.role == Role::Master { Command::End } else { Command::Leave };
            if let Err(Denial::Failed(failure)) =
                collab::ask(hub, summary.id, session.clone(), command).await?
            {
                tracing::warn!(
                    "session {} cannot leave {}: {}",
                    session.code(),
                    summary.id,
                    failure.code
                );
            }
        }
    }
    let farewells = async {
        loop {
            hub.time().sleep(GLANCE).await;
            let is_sent = hub.read(outbox::undelivered).await.is_ok_and(|count| count == 0);
            if is_sent && !hub.directory.ties.load().is_handing_over {
                break;
            }
        }
    };
    hub.time().within(FAREWELL, farewells).await;
    Ok(Holdings { undelivered: hub.read(outbox::undelivered).await?, ..before })
}
