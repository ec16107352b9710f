//! Tools that change a managed collab's manager, or end one that is frozen.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use waystation_protocol::{
    error::{Code, Failure},
    ids::{CollabId, ConfirmToken, OfferId},
    is_false,
    notice::{Choice, Event},
    session::Role,
    text::Reason,
    time::Timestamp,
};
use waystation_rules::{
    managed::{self, OfferOutcome, RoleOffered, TakeOverOutcome},
    summary::Summary,
};

use super::{Context, Done, Tool};
use crate::{messages::MailLease, peer};

/// How long a call waits to be able to say that its session has the role.
const ROLE_WAIT: Duration = Duration::from_secs(3);

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RoleChange {
    /// The new term, if this session is the manager now.
    #[serde(skip_serializing_if = "Option::is_none")]
    manager_term: Option<u32>,
    /// The manager's station has yet to answer. A notice follows.
    #[serde(skip_serializing_if = "is_false")]
    pending: bool,
}

async fn cover_new_role(cx: &Context, id: CollabId) -> Result<MailLease, Failure> {
    cx.cover(id, |notice| notice.event == Event::ManagerChanged).await
}

/// Waits to learn whether this session has become the manager. Fails with `refusal` if it has not.
async fn await_role(
    cx: &mut Context,
    id: CollabId,
    cover: MailLease,
    refusal: Failure,
) -> Result<RoleChange, Failure> {
    let session = cx.session.clone();
    let is_settled = move |summary: &Summary| {
        summary.governance.as_ref().is_none_or(|now| !now.aspirants.contains(&session))
    };
    let Some(summary) = cx.settled(id, ROLE_WAIT, is_settled).await else {
        return Ok(RoleChange { pending: true, ..RoleChange::default() });
    };
    let is_manager = summary.seats.get(&cx.session).is_some_and(|seat| seat.role == Role::Manager);
    match &summary.governance {
        Some(governance) if is_manager => {
            cx.lease = Some(cover);
            Ok(RoleChange { manager_term: Some(governance.term), pending: false })
        }
        _ => Err(refusal),
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct HandOverRole {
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
    Accepted(RoleChange),
    Rejected { rejected: bool },
}

impl Tool for HandOverRole {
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
        match offer_id {
            Some(offer) if !names_member => {
                let answer = managed::AnswerOffer {
                    offer,
                    accept: decision != Some(Decision::Reject),
                    reason,
                };
                let cover = cover_new_role(cx, collab_id).await?;
                match cx.gated(collab_id, answer, confirm_token).await? {
                    OfferOutcome::Declined => Ok(Handed::Rejected { rejected: true }),
                    OfferOutcome::Asked => {
                        let refusal = Code::OfferNotFound
                            .because("The offer has expired, or was replaced by another.");
                        await_role(cx, collab_id, cover, refusal).await.map(Handed::Accepted)
                    }
                }
            }
            None if names_member && decision.is_none() => {
                let request = managed::OfferRole {
                    offer: OfferId(cx.hub.new_uuid()),
                    station: target,
                    session: target_session_id,
                };
                let RoleOffered { offer, expires } = cx.command(collab_id, request).await?;
                Ok(Handed::Offered { offer_id: offer, expires_at: expires })
            }
            _ => {
                let problem = Code::InvalidArgument
                    .because("Give a target to offer the role, or an offerId to answer.");
                Err(problem.hint(
                    "ws_view_ledger has the members, and ws_status an open offer under todo.",
                ))
            }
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
    type Output = RoleChange;

    async fn run(self, cx: &mut Context) -> Result<RoleChange, Failure> {
        let id = self.collab_id;
        let cover = cover_new_role(cx, id).await?;
        if let TakeOverOutcome::CollectVotes { term, stations } =
            cx.gated(id, managed::TakeOver, self.confirm_token).await?
        {
            let votes = peer::takeover_votes(&cx.hub, id, stations).await;
            cx.command(id, managed::FinishTakeover { term, votes }).await?;
        }

        let refusal =
            Code::TakeoverRefused.because("Another member was first, or the window has closed.");
        await_role(cx, id, cover, refusal).await
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Decide {
    collab_id: CollabId,
    choice: Choice,
}

impl Tool for Decide {
    const NAME: &'static str = "ws_decide";
    const ABOUT: &'static str = "End this station's branch of a frozen collab, for good. It is the only \
        way out of a manager-fork. Ask your user first.";
    type Output = Done;

    fn code_for(argument: &str) -> Option<Code> {
        match argument {
            "choice" => Some(Code::NothingToDecide),
            _ => None,
        }
    }

    async fn run(self, cx: &mut Context) -> Result<Done, Failure> {
        let Choice::Terminate = self.choice;
        cx.command(self.collab_id, managed::Terminate).await?;
        Ok(Done {})
    }
}
