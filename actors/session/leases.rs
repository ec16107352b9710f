//! Mail that is on its way to the model in a tool's reply or a hook's output.
//!
//! Such mail is leased: nothing else carries it meanwhile, and it becomes `seen` only once it has
//! been written. If it were marked earlier, a hook that is killed would lose it.

use std::collections::BTreeMap;

use waystation_protocol::{
    delivery::Stage,
    ids::{CollabId, Cursor},
    ipc::LeaseId,
};
use waystation_store::{
    committed::{EntryKind, NewInboxEntry},
    inbox,
};

use super::SessionActor;
use crate::{
    messages::{MailLease, NoticeFilter, SessionMsg},
    runtime::{Cx, Mailbox},
};

pub(super) struct Leases {
    open: BTreeMap<LeaseId, Vec<Cursor>>,
    /// The open leases that also take new notices, because a call's result may say the same.
    covers: BTreeMap<LeaseId, (CollabId, NoticeFilter)>,
    last: u64,
}

impl Leases {
    /// Starts at a random number, so that settling an earlier actor's lease settles none of these.
    pub fn new(random: [u8; 4]) -> Self {
        Self {
            open: BTreeMap::new(),
            covers: BTreeMap::new(),
            last: u32::from_le_bytes(random).into(),
        }
    }

    fn grant(&mut self, session: &Mailbox<SessionMsg>, cursors: Vec<Cursor>) -> MailLease {
        self.last += 1;
        let id = LeaseId(self.last);
        self.open.insert(id, cursors);
        MailLease { id, session: session.clone(), written: false }
    }

    pub fn cover(
        &mut self,
        session: &Mailbox<SessionMsg>,
        collab: CollabId,
        filter: NoticeFilter,
    ) -> MailLease {
        let lease = self.grant(session, Vec::new());
        self.covers.insert(lease.id, (collab, filter));
        lease
    }

    /// Adds a new entry to the lease that covers it. Returns whether there is one.
    pub fn take_if_covered(&mut self, arrival: &NewInboxEntry) -> bool {
        let EntryKind::Notice(notice) = &arrival.kind else { return false };
        for (id, (collab, filter)) in &self.covers {
            if *collab == arrival.collab && filter(notice) {
                self.open.entry(*id).or_default().push(arrival.cursor);
                return true;
            }
        }
        false
    }

    pub fn cursors(&self) -> impl Iterator<Item = Cursor> {
        self.open.values().flatten().copied()
    }
}

impl SessionActor {
    pub(super) fn lease(&mut self, cx: &Cx<Self>, cursors: Vec<Cursor>) -> MailLease {
        let offered = cursors.clone();
        self.hub.update_later(move |tx| inbox::offer(tx, &offered).map(drop));
        if let Some(bridge) = &mut self.bridge {
            bridge.gate.note_other_offer(&cursors);
        }
        self.leases.grant(&cx.me, cursors)
    }

    pub(super) async fn settle(&mut self, cx: &mut Cx<Self>, lease: LeaseId, written: bool) {
        self.leases.covers.remove(&lease);
        match self.leases.open.remove(&lease) {
            Some(cursors) if cursors.is_empty() => {}
            Some(cursors) if written => self.record(cx, cursors, Stage::Seen).await,
            Some(_) => self.look_again(cx),
            None => {}
        }
    }
}
