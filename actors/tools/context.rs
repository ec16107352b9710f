//! What a tool's handler works with: the calling session, and the actors that it can ask.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::{
    collab::{self, Caller, Command, Denial, Outcome, Request, Summary, Watcher},
    hub::Hub,
    protocol::{
        error::{Code, ConsentStep, Failure},
        ids::{CallId, CollabId, ConfirmToken, SessionId},
        session::Wake,
    },
    runtime::{Addr, Gone, Reply},
    seat::{Handover, Seat, SeatMsg},
};

pub struct Context {
    pub(super) hub: Hub,
    pub(super) session: SessionId,
    seat: Addr<Seat>,
    pub(super) call: CallId,
    repeat: bool,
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
            stopping,
            handover: None,
        }
    }

    pub(super) fn begin(&mut self, call: CallId, repeat: bool) {
        (self.call, self.repeat) = (call, repeat);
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
        if matches!(wake, Wake::Push | Wake::Hooks) {
            return None;
        }
        self.seat.ask(SeatMsg::Unread).await.ok()
    }

    pub(super) async fn summaries(&self) -> Result<Vec<Arc<Summary>>, Failure> {
        Ok(self.hub.collabs.insist(self.hub.time(), collab::Msg::List).await?)
    }

    pub(super) async fn command(&self, id: CollabId, command: Command) -> Result<Outcome, Failure> {
        self.request(id, command, None, None).await
    }

    /// Runs `command` once, however often the collab or the store restarts meanwhile. If it needs
    /// the user's consent and `token` does not show that, it fails with step one of a consent.
    pub(super) async fn request(
        &self,
        id: CollabId,
        command: Command,
        token: Option<ConfirmToken>,
        watcher: Option<Watcher>,
    ) -> Result<Outcome, Failure> {
        let consent = match token {
            Some(token) => self.ask_seat(|reply| SeatMsg::Redeem(token, reply)).await?,
            None => None,
        };
        let (caller, call, mut tried) =
            (Caller { session: self.session.clone(), consent }, self.call, self.repeat);
        let request = |reply| {
            let (caller, command, watcher) = (caller.clone(), command.clone(), watcher.clone());
            let repeat = std::mem::replace(&mut tried, true);
            collab::Msg::Call(id, Request { caller, call, repeat, command, watcher, reply })
        };
        match self.hub.collabs.insist(self.hub.time(), request).await? {
            Ok(outcome) => {
                token.into_iter().for_each(|token| self.seat.tell(SeatMsg::Spend(token)));
                Ok(outcome)
            }
            Err(Denial::Failed(failure)) => Err(failure),
            Err(Denial::NeedsConsent { .. }) if token.is_some() => Err(Code::ConfirmTokenInvalid
                .because("The token is spent, has expired, or is for another session or request.")),
            Err(Denial::NeedsConsent { consent, summary }) => {
                let confirm_token = self.ask_seat(|reply| SeatMsg::Mint(consent, reply)).await?;
                let step = ConsentStep { needs_user_confirmation: true, confirm_token, summary };
                let failure =
                    Code::UserConfirmationRequired.because("This needs your user's consent.");
                Err(Failure { consent: Some(Box::new(step)), ..failure })
            }
        }
    }
}
