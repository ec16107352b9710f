//! What a tool's handler works with: the calling session, and the actors that it can ask.

use std::{sync::Arc, time::Duration};

use tokio_util::sync::CancellationToken;

use crate::{
    collab::{self, Caller, Command, Denial, Outcome, Request, Summary, Watcher},
    config::ConsentForm,
    hub::Hub,
    protocol::{
        consent::{Consent, Dialog, Question},
        error::{Code, Failure},
        ids::{CallId, CollabId, SessionId},
        ipc::Origin,
        session::Wake,
        workspace::Project,
    },
    runtime::{Addr, Gone, Reply},
    seat::{Handover, Seat, SeatMsg},
    store::calls,
};

pub struct Context {
    pub(super) hub: Hub,
    pub(super) session: SessionId,
    pub(super) seat: Addr<Seat>,
    pub(super) call: CallId,
    repeat: bool,
    pub(super) dialog: Dialog,
    pub(super) origin: Origin,
    /// What the bridge is to ask the person.
    pub(super) question: Option<Question>,
    /// Set when the core begins to stop: waits end early.
    pub(super) stopping: CancellationToken,
    /// Mail that the result carries.
    pub(super) handover: Option<Handover>,
}

impl From<Gone> for Failure {
    fn from(Gone: Gone) -> Self {
        Code::ToolTimeout.because("A part of the core did not answer.")
    }
}

/// A collab answered a command with the outcome of another.
pub(super) fn mismatch() -> Failure {
    Code::InternalError.because("The collab gave the wrong kind of answer.")
}

impl Context {
    pub fn new(
        hub: Hub,
        session: SessionId,
        seat: Addr<Seat>,
        stopping: CancellationToken,
    ) -> Self {
        Self {
            hub,
            session,
            seat,
            call: CallId(uuid::Uuid::nil()),
            repeat: false,
            dialog: Dialog::Unavailable,
            origin: Origin::default(),
            question: None,
            stopping,
            handover: None,
        }
    }

    pub(super) fn begin(&mut self, call: CallId, repeat: bool, dialog: Dialog) {
        (self.call, self.repeat) = (call, repeat);
        if self.hub.config().consent == ConsentForm::Auto {
            self.dialog = dialog;
        }
    }

    /// Where the caller works now.
    pub(super) fn project(&self) -> Option<Arc<Project>> {
        let sessions = || self.hub.directory.sessions.get(&self.session)?.profile.project.clone();
        self.origin.project.clone().or_else(sessions)
    }

    pub(super) async fn ask_seat<T>(
        &self,
        msg: impl FnMut(Reply<T>) -> SeatMsg,
    ) -> Result<T, Failure> {
        Ok(self.seat.insist(self.hub.time(), msg).await?)
    }

    /// The count that a session with neither push nor hooks finds on every result.
    pub(super) async fn unread_unless_woken(&self) -> Option<u32> {
        let wake = self.hub.directory.sessions.get(&self.session)?.profile.wake;
        if matches!(wake, Wake::Push | Wake::Hooks) || self.origin.is_subagent {
            return None;
        }
        self.seat.ask(SeatMsg::Unread).await.ok()?.ok()
    }

    pub(super) async fn summaries(&self) -> Result<Vec<Arc<Summary>>, Failure> {
        Ok(self.hub.collabs.insist(self.hub.time(), collab::Msg::List).await?)
    }

    pub(super) async fn summary(&self, id: CollabId) -> Result<Option<Arc<Summary>>, Failure> {
        Ok(self.summaries().await?.into_iter().find(|summary| summary.id == id))
    }

    /// The collab's summary once it `is_settled`, unless that takes longer than `patience`.
    pub(super) async fn settled(
        &self,
        id: CollabId,
        patience: Duration,
        is_settled: impl Fn(&Summary) -> bool + Send + 'static,
    ) -> Option<Arc<Summary>> {
        let waiting =
            self.hub.collabs.ask(|reply| collab::Msg::Await(id, Box::new(is_settled), reply));
        self.hub.time().within(patience, waiting).await?.ok()?
    }

    /// Whether an earlier attempt at this call has been committed.
    pub(super) async fn has_taken_effect(&self) -> Result<bool, Failure> {
        let call = self.call;
        Ok(self.repeat && self.hub.read(move |tx| calls::outcome(tx, call)).await?.is_some())
    }

    /// Runs a command that needs no consent.
    pub(super) async fn command(&self, id: CollabId, command: Command) -> Result<Outcome, Failure> {
        self.watch(id, command, None).await
    }

    pub(super) async fn watch(
        &self,
        id: CollabId,
        command: Command,
        watcher: Option<Watcher>,
    ) -> Result<Outcome, Failure> {
        self.request(id, command, None, watcher).await?.map_err(|denial| match denial {
            Denial::Failed(failure) => failure,
            Denial::NeedsConsent { .. } => mismatch(),
        })
    }

    /// Runs `command` once, however often the collab or the store restarts meanwhile.
    pub(super) async fn request(
        &self,
        id: CollabId,
        command: Command,
        consent: Option<Consent>,
        watcher: Option<Watcher>,
    ) -> Result<Result<Outcome, Denial>, Gone> {
        let (caller, call, mut tried) =
            (Caller { session: self.session.clone(), consent }, self.call, self.repeat);
        let request = |reply| {
            let (caller, command, watcher) = (caller.clone(), command.clone(), watcher.clone());
            let repeat = std::mem::replace(&mut tried, true);
            collab::Msg::Call(id, Request { caller, call, repeat, command, watcher, reply })
        };
        self.hub.collabs.insist(self.hub.time(), request).await
    }
}
