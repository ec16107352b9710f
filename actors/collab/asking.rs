//! How other actors ask a collab. Each call is retried while the collab or the store restarts.

use std::sync::Arc;

use waystation_protocol::{
    error::{Code, Failure},
    ids::{CallId, CollabId, SessionId},
};
use waystation_rules::{
    collab::{ReadSummary, Target},
    dispatch::{Overview, ReadOverview},
    request::{Denial, Query, Request},
    summary::Summary,
};

use crate::{
    hub::Hub,
    messages::{CollabCall, CollabsMsg},
    runtime::Gone,
};

/// Runs a request exactly once: every retry carries the same call id. A request that needs the
/// user's consent fails.
pub async fn request<R: Request<Target: Target>>(
    hub: &Hub,
    id: CollabId,
    caller: R::Caller,
    request: R,
) -> Result<R::Reply, Failure> {
    request_as(hub, CallId(hub.new_uuid()), id, caller, request).await
}

/// The same, for a caller that may itself be asked again for that `call`.
pub async fn request_as<R: Request<Target: Target>>(
    hub: &Hub,
    call: CallId,
    id: CollabId,
    caller: R::Caller,
    request: R,
) -> Result<R::Reply, Failure> {
    let message = |reply| {
        CollabsMsg::Call(
            id,
            CollabCall::request(call, true, caller.clone(), request.clone(), reply),
        )
    };
    hub.collabs.ask_with_retry(hub.time(), message).await?.map_err(Denial::into_failure)
}

pub async fn query<Q: Query<Target: Target>>(
    hub: &Hub,
    id: CollabId,
    query: Q,
) -> Result<Q::Reply, Failure> {
    let message = |reply| CollabsMsg::Call(id, CollabCall::query(query.clone(), reply));
    hub.collabs.ask_with_retry(hub.time(), message).await?
}

/// None if this station does not have the collab.
pub async fn summary(hub: &Hub, id: CollabId) -> Result<Option<Arc<Summary>>, Failure> {
    let ask = |reply| CollabsMsg::Await(id, Box::new(|_| true), reply);
    if let Some(summary) = hub.collabs.ask_with_retry(hub.time(), ask).await? {
        return Ok(Some(summary));
    }
    // A collab that is over must be loaded first.
    match query(hub, id, ReadSummary).await {
        Err(failure) if failure.code == Code::CollabNotFound => Ok(None),
        read => Ok(Some(Arc::new(read?))),
    }
}

/// The dispatch group that `session` works in, or else the one that is led here for its project.
pub async fn group_for(hub: &Hub, session: &SessionId) -> Result<Option<CollabId>, Gone> {
    match hub.world().group_of(session) {
        None => {
            hub.collabs
                .ask_with_retry(hub.time(), |reply| CollabsMsg::Group(session.clone(), reply))
                .await
        }
        own => Ok(own),
    }
}

/// An overview of the group that [`group_for`] finds, as `session` may see it. Returns None if there
/// is no group, or if it does not answer.
pub async fn overview(hub: &Hub, session: &SessionId, room: usize) -> Option<Overview> {
    let group = group_for(hub, session).await.ok()??;
    query(hub, group, ReadOverview { reader: session.clone(), room }).await.ok()
}
