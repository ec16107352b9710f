//! `sessions/<id>.json`: each open session's collabs, for status lines. The core never reads one back.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use waystation_protocol::{
    ids::{CollabId, SessionId},
    ledger::SeatState,
    session::{Presence, SessionKind},
    status_file::{StatusFile, StatusRow},
};
use waystation_rules::{summary::Summary, timing::Due};
use waystation_store::{
    inbox::{self, Filter},
    log,
    messages::{self, Tally},
    sessions,
    tx::Tx,
};

use crate::{
    hub::Hub,
    messages::{CollabsMsg, Outdated},
    runtime::{Actor, Cx, Fault, Kind},
};

/// Changes gather for this long, which keeps the files less than a second old.
const PAUSE: Duration = Duration::from_millis(400);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    Write,
}

type Rows = BTreeMap<SessionId, Vec<StatusRow>>;
type Tallies = BTreeMap<CollabId, Tally>;

pub struct StatusFiles {
    hub: Hub,
    /// What the files say now. None if that is unknown, as after a core was killed.
    written: Option<Rows>,
    /// The count of asks in those files.
    asks: usize,
    tallies: Tallies,
}

impl Actor for StatusFiles {
    const KIND: Kind = Kind::Badges;
    type Args = Hub;
    type Msg = Outdated;
    type Timer = Timer;

    async fn start(cx: &mut Cx<Self>, hub: Hub) -> Result<Self, Fault> {
        cx.me.tell(Outdated);
        Ok(Self { hub, written: None, asks: 0, tallies: Tallies::new() })
    }

    async fn handle(&mut self, cx: &mut Cx<Self>, Outdated: Outdated) -> Result<(), Fault> {
        cx.keep_armed(Timer::Write, Due::In(PAUSE));
        Ok(())
    }

    async fn timer(&mut self, _: &mut Cx<Self>, Timer::Write: Timer) -> Result<(), Fault> {
        // The next change tries again.
        if let Ok(rows) = self.read().await {
            self.write(rows).await;
        }
        Ok(())
    }

    async fn stop(&mut self, _: &mut Cx<Self>) {
        self.write(Rows::new()).await;
    }
}

impl StatusFiles {
    async fn read(&mut self) -> Result<Rows, Fault> {
        let mut summaries = self.hub.collabs.ask(CollabsMsg::List).await?;
        summaries.retain(|summary| !summary.state.has_ended());
        let listed = self.hub.directory.sessions.all();
        let before = self.tallies.clone();
        let read = self.hub.read(move |tx| {
            let mut rows = Rows::new();
            let mut tallies = before.clone();
            tallies.retain(|id, _| summaries.iter().any(|summary| summary.id == *id));
            for (id, session) in listed.iter() {
                if session.kind == SessionKind::Client && session.profile.presence != Presence::Away
                {
                    let own = rows_of(tx, id, &summaries, &mut tallies)?;
                    // A status line knows its session by the client's latest id.
                    let ids = sessions::ids(tx, id)?.into_iter();
                    rows.extend(ids.map(|id| (id, own.clone())));
                }
            }
            Ok((rows, tallies))
        });
        let (rows, tallies) = read.await?;
        self.tallies = tallies;
        Ok(rows)
    }

    async fn write(&mut self, rows: Rows) {
        let hub = &self.hub;
        let before = self.written.as_ref();
        let asks = hub.directory.asks.load().len();
        let has_same_asks = std::mem::replace(&mut self.asks, asks) == asks;
        if before == Some(&rows) && has_same_asks {
            return;
        }

        let changed = rows.iter().filter(|(id, rows)| {
            !has_same_asks || before.and_then(|before| before.get(*id)) != Some(rows)
        });
        let status_files = changed.map(|(id, rows)| StatusFile {
            v: 1,
            session_id: id.clone(),
            instance_id: hub.id,
            identity_name: hub.config().identity_name.clone(),
            updated_at: hub.time().now(),
            collabs: rows.clone(),
            asks,
        });

        let open = rows.keys().cloned().collect();
        let written = hub.env.status.write_status_files(hub.id, status_files.collect(), open).await;
        if let Err(error) = &written
            && before.is_some()
        {
            tracing::warn!("the files in sessions/ cannot be written: {error}");
        }
        self.written = if written.is_ok() { Some(rows) } else { None };
    }
}

fn rows_of(
    tx: &Tx,
    session: &SessionId,
    summaries: &[Arc<Summary>],
    tallies: &mut Tallies,
) -> rusqlite::Result<Vec<StatusRow>> {
    let mut rows = Vec::new();
    for summary in summaries {
        let id = summary.id;
        let Some(seat) = summary.seats.get(session) else { continue };
        if seat.state != SeatState::Member {
            continue;
        }

        let msg_count = if summary.mode.has_posts() {
            log::post_count(tx, id)?
        } else {
            let tally = tallies.entry(id).or_default();
            *tally = messages::tally(tx, id, *tally)?;
            tally.letters
        };
        rows.push(StatusRow {
            collab_id: id,
            name: summary.name.clone(),
            state: summary.state,
            role: seat.role,
            mode: summary.mode,
            member_count: summary.member_count,
            msg_count,
            unread: inbox::count(tx, session, Filter { collab: Some(id), unread: true })?,
            muted: seat.muted,
        });
    }
    Ok(rows)
}
