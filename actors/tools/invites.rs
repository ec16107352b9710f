//! Tools that invite, and answer invitations.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use waystation_protocol::{
    error::{Code, Failure},
    ids::{CollabId, ConfirmToken, InviteId},
    is_false,
    ledger::SeatState,
    notice::Event,
    session::Toolset,
    text::Reason,
};
use waystation_rules::{
    arguments::{InviteAnswer, InviteOutcome, InviteSelector, SeatCommand},
    collab,
    summary::Summary,
};

use super::{
    Context, Done, Tool,
    targets::{self, Invited, Target},
};

/// How long an acceptance waits to be able to say that the session is seated.
pub(super) const SEATING_WAIT: Duration = Duration::from_secs(1);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Invite {
    collab_id: CollabId,
    /// 1-31 stations or sessions, from ws_list_hosts.
    targets: Vec<Target>,
    /// Only for a stranger that knocked.
    confirm_token: Option<ConfirmToken>,
}

#[derive(Serialize)]
pub struct Invitations {
    invited: Vec<Invited>,
}

impl Tool for Invite {
    const NAME: &'static str = "ws_invite";
    const ABOUT: &'static str = "Invite sessions to a collab that you manage, or a forum that you are in. Each needs its own user's consent to join.";
    type Output = Invitations;

    async fn run(self, cx: &mut Context) -> Result<Invitations, Failure> {
        // This is checked first, so that no probe goes out for a caller who may not invite.
        if !cx.has_taken_effect().await? {
            cx.query(self.collab_id, collab::MayInvite(cx.session.clone())).await?;
        }
        let resolved = targets::resolve(cx, &self.targets).await?;
        let invite = collab::Invite(targets::invitees(&resolved));
        let outcome = cx.gated(self.collab_id, invite, self.confirm_token).await?;
        Ok(Invitations { invited: targets::report(resolved, outcome) })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Withdraw {
    collab_id: CollabId,
    invite_id: Option<InviteId>,
    /// Instead of inviteId: every invitation to this station or session.
    target: Option<Target>,
}

impl Tool for Withdraw {
    const NAME: &'static str = "ws_withdraw_invite";
    const ABOUT: &'static str =
        "Withdraw an invitation that has not been accepted, by its inviteId.";
    type Output = Done;

    fn unused_arguments(_: Toolset) -> &'static [&'static str] {
        &["target"]
    }

    async fn run(self, cx: &mut Context) -> Result<Done, Failure> {
        let which = match (self.invite_id, self.target) {
            (Some(invite), None) => InviteSelector::Id(invite),
            (None, Some(target)) => {
                InviteSelector::Target(target.instance_id, target.invited_session(cx).await?)
            }
            _ => return Err(Code::InvalidArgument.because("Give one of inviteId and target.")),
        };
        cx.command(self.collab_id, SeatCommand::Withdraw(which)).await?;
        Ok(Done {})
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Approve {
    collab_id: CollabId,
    /// false declines.
    approve: bool,
    /// Needed only if several are pending.
    invite_id: Option<InviteId>,
    /// Why it is declined.
    reason: Option<Reason>,
    /// From the first call, once your user has agreed.
    confirm_token: Option<ConfirmToken>,
}

#[derive(Default, Serialize)]
pub struct Answered {
    #[serde(skip_serializing_if = "is_false")]
    accepted: bool,
    #[serde(skip_serializing_if = "is_false")]
    declined: bool,
    #[serde(skip_serializing_if = "is_false")]
    joined: bool,
    #[serde(skip_serializing_if = "is_false")]
    pending: bool,
}

impl Tool for Approve {
    const NAME: &'static str = "ws_approve_invite";
    const ABOUT: &'static str = "Accept or decline an invitation, or a held sender. Accepting needs your user's \
        consent. Repeat the call with a confirmToken only if they agree.";
    type Output = Answered;

    async fn run(self, cx: &mut Context) -> Result<Answered, Failure> {
        let Self { collab_id, approve, invite_id, reason, confirm_token } = self;
        let answer = InviteAnswer { invite: invite_id, approve, reason };
        let cover = cx.cover(collab_id, |notice| notice.event == Event::Joined).await?;
        match cx.gated(collab_id, answer, confirm_token).await? {
            InviteOutcome::Declined => {
                return Ok(Answered { declined: true, ..Answered::default() });
            }
            InviteOutcome::Accepted => {}
        }

        let session = cx.session.clone();
        let is_settled =
            move |summary: &Summary| summary.seat_state(&session) != Some(SeatState::Joining);
        match cx.settled(collab_id, SEATING_WAIT, is_settled).await {
            Some(summary) if summary.conversation.is_some() => {
                Ok(Answered { accepted: true, ..Answered::default() })
            }
            Some(summary) if summary.seat_state(&cx.session) != Some(SeatState::Member) => {
                Err(Code::InviteNotFound
                    .because("The inviter's station did not seat this session.")
                    .hint("A join-failed notice in the inbox says why."))
            }
            seated => {
                let joined = seated.is_some();
                if joined {
                    cx.lease = Some(cover);
                }
                Ok(Answered { accepted: true, declined: false, joined, pending: !joined })
            }
        }
    }
}
