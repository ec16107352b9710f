//! Tools that change a managed collab's manager, or end one that is frozen.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Done, Tool, context::mismatch, is_false};
use crate::{
    collab::{Command, Outcome, Summary},
    managed::Motion,
    peer,
    protocol::{
        error::{Code, Failure},
        ids::{CollabId, ConfirmToken, OfferId, StationId},
        ledger::Role,
        notice::Choice,
        query::{Query, Response},
        text::Reason,
        time::Timestamp,
    },
};

/// How long a call waits to be able to say that its session has the role.
const ROLE_WAIT: Duration = Duration::from_secs(3);

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    /// Of this session, which is the manager now.
    #[serde(skip_serializing_if = "Option::is_none")]
    manager_term: Option<u32>,
    /// The manager's station has yet to answer. A notice follows.
    #[serde(skip_serializing_if = "is_false")]
    pending: bool,
}

/// What has become of this session's request for the role.
async fn await_role(cx: &Context, id: CollabId, refusal: Failure) -> Result<Change, Failure> {
    let session = cx.session.clone();
    let is_settled = move |summary: &Summary| {
        summary.governance.as_ref().is_none_or(|now| !now.aspirants.contains(&session))
    };
    let Some(summary) = cx.settled(id, ROLE_WAIT, is_settled).await else {
        return Ok(Change { pending: true, ..Change::default() });
    };
    let is_manager = summary.seats.get(&cx.session).is_some_and(|seat| seat.role == Role::Manager);
    let term = summary.governance.as_ref().filter(|_| is_manager).ok_or(refusal)?.term;
    Ok(Change { manager_term: Some(term), pending: false })
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Handover {
    collab_id: CollabId,
    /// Manager: the member's station, by instanceId or name.
    target: Option<String>,
    /// Manager: the member's code, id or unique name.
    target_session_id: Option<String>,
    /// Receiver: from the notice.
    offer_id: Option<OfferId>,
    /// Receiver. Default: accept.
    decision: Option<Decision>,
    reason: Option<Reason>,
    confirm_token: Option<ConfirmToken>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Decision {
    Accept,
    Reject,
}

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum Handed {
    Offered { offer_id: OfferId, expires_at: Timestamp },
    Accepted(Change),
    Rejected { rejected: bool },
}

impl Tool for Handover {
    const NAME: &'static str = "ws_handover";
    const ABOUT: &'static str = "Offer your manager's role to a member; you then stay a member. Or, \
        with offerId, answer such an offer: accepting needs your user's consent.";
    type Output = Handed;

    async fn run(self, cx: &mut Context) -> Result<Handed, Failure> {
        let Self {
            collab_id,
            target,
            target_session_id,
            offer_id,
            decision,
            reason,
            confirm_token,
        } = self;
        let names_member = target.is_some() || target_session_id.is_some();
        let motion = match offer_id {
            Some(offer) if !names_member => {
                Motion::AnswerHandover { offer, accept: decision != Some(Decision::Reject), reason }
            }
            None if names_member && decision.is_none() => Motion::HandOver {
                offer: OfferId(cx.hub.new_uuid()),
                station: target,
                session: target_session_id,
            },
            _ => {
                let problem = Code::InvalidArgument
                    .because("Give a target to offer the role, or an offerId to answer.");
                return Err(problem.hint(
                    "ws_view_ledger has the members, and ws_status an open offer under todo.",
                ));
            }
        };
        match cx.gated(collab_id, Command::Govern(motion), confirm_token).await? {
            Outcome::Offered { offer, expires } => {
                Ok(Handed::Offered { offer_id: offer, expires_at: expires })
            }
            Outcome::Declined => Ok(Handed::Rejected { rejected: true }),
            Outcome::Asked => {
                let refusal = Code::OfferNotFound
                    .because("The offer has expired, or was replaced by another.");
                await_role(cx, collab_id, refusal).await.map(Handed::Accepted)
            }
            _ => Err(mismatch()),
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct TakeOver {
    collab_id: CollabId,
    confirm_token: Option<ConfirmToken>,
}

impl Tool for TakeOver {
    const NAME: &'static str = "ws_take_over";
    const ABOUT: &'static str = "Become the manager of a collab that is frozen because its manager is \
        offline, or that has just changed hands by itself. Needs your user's consent.";
    type Output = Change;

    async fn run(self, cx: &mut Context) -> Result<Change, Failure> {
        let id = self.collab_id;
        if let Outcome::Canvass { term, stations } =
            cx.gated(id, Command::Govern(Motion::TakeOver), self.confirm_token).await?
        {
            let hub = &cx.hub;
            let ask = |station: StationId| async move {
                match peer::query(hub, station, Query::Canvass(id)).await {
                    Some(Response::Vote(vote)) => (station, Some(vote)),
                    _ => (station, None),
                }
            };
            let votes = futures_util::future::join_all(stations.into_iter().map(ask)).await;
            cx.command(id, Command::Govern(Motion::Seize { term, votes })).await?;
        }
        await_role(
            cx,
            id,
            Code::TakeoverRefused.because("Another member was first, or the window has closed."),
        )
        .await
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Decide {
    collab_id: CollabId,
    /// Only terminate does anything.
    #[schemars(with = "Choice")]
    choice: Option<Choice>,
    #[serde(rename = "mergeOffer")]
    #[schemars(skip)]
    _merge_offer: Option<serde::de::IgnoredAny>,
}

impl Tool for Decide {
    const NAME: &'static str = "ws_decide";
    const ABOUT: &'static str = "End this station's branch of a frozen collab, for good. It is the only \
        way out of a manager-fork. Ask your user first.";
    type Output = Done;

    async fn run(self, cx: &mut Context) -> Result<Done, Failure> {
        if self.choice != Some(Choice::Terminate) {
            return Err(Code::NothingToDecide
                .because("The only choice is terminate: nothing is ever merged."));
        }
        cx.command(self.collab_id, Command::Govern(Motion::Terminate)).await.map(|_| Done {})
    }
}
