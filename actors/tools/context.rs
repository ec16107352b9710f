//! What a tool's handler works with: the calling session, and the actors that it can ask.

use std::{sync::Arc, time::Duration};

use tokio_util::sync::CancellationToken;
use waystation_protocol::{
    config::ConsentForm,
    consent::{Consent, Dialog, Question},
    error::Failure,
    ids::{CallId, CollabId, MsgId, SessionId},
    ipc::Origin,
    notice::Notice,
    session::Wake,
    workspace::Project,
};
use waystation_rules::{
    collab::{SessionRequest, Target},
    request::{Caller, Denial, Query, StoredReply},
    summary::Summary,
};
use waystation_store::calls;

use crate::{
    collab,
    hub::Hub,
    messages::{CollabCall, CollabsMsg, MailLease, SessionMsg, Watcher},
    runtime::{Gone, Mailbox, Reply},
};

pub struct Context {
    pub(super) hub: Hub,
    pub(super) session: SessionId,
    /// The calling session's actor.
    pub(super) actor: Mailbox<SessionMsg>,
    pub(super) call: CallId,
    repeat: bool,
    pub(super) dialog: Dialog,
    pub(super) origin: Origin,
    /// What the bridge is to ask the person.
    pub(super) question: Option<Question>,
    /// Set when the core begins to stop: waits end early.
    pub(super) stopping: CancellationToken,
    /// Mail that the result carries.
    pub(super) lease: Option<MailLease>,
}

impl Context {
    pub fn new(
        hub: Hub,
        session: SessionId,
        actor: Mailbox<SessionMsg>,
        stopping: CancellationToken,
    ) -> Self {
        Self {
            hub,
            session,
            actor,
            call: CallId(uuid::Uuid::nil()),
            repeat: false,
            dialog: Dialog::Unavailable,
            origin: Origin::default(),
            question: None,
            stopping,
            lease: None,
        }
    }

    pub(super) fn begin(&mut self, call: CallId, repeat: bool, dialog: Dialog) {
        self.call = call;
        self.repeat = repeat;
        if self.hub.config().consent == ConsentForm::Auto {
            self.dialog = dialog;
        }
    }

    /// Where the caller works now.
    pub(super) fn project(&self) -> Option<Arc<Project>> {
        if let Some(project) = &self.origin.project {
            return Some(project.clone());
        }
        self.hub.directory.sessions.get(&self.session)?.profile.project.clone()
    }

    pub(super) async fn ask_session<T>(
        &self,
        msg: impl FnMut(Reply<T>) -> SessionMsg,
    ) -> Result<T, Failure> {
        Ok(self.actor.ask_with_retry(self.hub.time(), msg).await?)
    }

    /// The count of unread mail that every result carries, if neither a push nor a hook brings the mail.
    pub(super) async fn unread_unless_woken(&self) -> Option<u32> {
        let wake = self.hub.directory.sessions.get(&self.session)?.profile.wake;
        if matches!(wake, Wake::Push | Wake::Hooks) || self.origin.is_subagent {
            return None;
        }
        self.actor.ask(SessionMsg::Unread).await.ok()?.ok()
    }

    pub(super) async fn summaries(&self) -> Result<Vec<Arc<Summary>>, Failure> {
        Ok(self.hub.collabs.ask_with_retry(self.hub.time(), CollabsMsg::List).await?)
    }

    pub(super) async fn summary(&self, id: CollabId) -> Result<Option<Arc<Summary>>, Failure> {
        collab::summary(&self.hub, id).await
    }

    /// The collab's summary once it `is_settled`, unless that takes longer than `patience`.
    pub(super) async fn settled(
        &self,
        id: CollabId,
        patience: Duration,
        is_settled: impl Fn(&Summary) -> bool + Send + 'static,
    ) -> Option<Arc<Summary>> {
        let waiting =
            self.hub.collabs.ask(|reply| CollabsMsg::Await(id, Box::new(is_settled), reply));
        self.hub.time().within(patience, waiting).await?.ok()?
    }

    /// Whether an earlier attempt at this call has been committed.
    pub(super) async fn has_taken_effect(&self) -> Result<bool, Failure> {
        Ok(self.earlier_outcome().await?.is_some())
    }

    pub(super) async fn earlier_outcome(&self) -> Result<Option<StoredReply>, Failure> {
        if !self.repeat {
            return Ok(None);
        }
        let call = self.call;
        Ok(self.hub.read(move |tx| calls::outcome(tx, call)).await?)
    }

    /// Holds back the notices of `collab` that this call's result may make needless.
    ///
    /// If the result does say the same, put the lease into `self.lease`. The notices then count as seen
    /// once the result has been written. If the lease is dropped instead, they are pushed as usual.
    pub(super) async fn cover(
        &self,
        collab: CollabId,
        filter: impl Fn(&Notice) -> bool + Send + Sync + 'static,
    ) -> Result<MailLease, Failure> {
        let filter = Arc::new(filter);
        self.ask_session(|reply| SessionMsg::Cover(collab, filter.clone(), reply)).await
    }

    /// Runs a request that needs no consent.
    pub(super) async fn command<R: SessionRequest>(
        &self,
        id: CollabId,
        request: R,
    ) -> Result<R::Reply, Failure> {
        self.request(id, request, None, None).await?.map_err(Denial::into_failure)
    }

    pub(super) async fn query<Q: Query<Target: Target>>(
        &self,
        id: CollabId,
        query: Q,
    ) -> Result<Q::Reply, Failure> {
        collab::query(&self.hub, id, query).await
    }

    /// Runs `request` once, however often the collab or the store restarts meanwhile.
    pub(super) async fn request<R: SessionRequest>(
        &self,
        id: CollabId,
        request: R,
        consent: Option<Consent>,
        watcher: Option<(MsgId, Watcher)>,
    ) -> Result<Result<R::Reply, Denial>, Gone> {
        let caller = Caller { session: self.session.clone(), consent };
        let mut is_repeat = self.repeat;
        let message = |reply| {
            let call =
                CollabCall::request(self.call, is_repeat, caller.clone(), request.clone(), reply);
            // Any further attempt follows one that may have been committed.
            is_repeat = true;
            CollabsMsg::Call(id, CollabCall { watcher: watcher.clone(), ..call })
        };
        self.hub.collabs.ask_with_retry(self.hub.time(), message).await
    }
}
