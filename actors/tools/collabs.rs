//! Tools that list, mute, leave and end collabs.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use waystation_protocol::{
    budget::Budget,
    error::Failure,
    ids::{CollabId, SessionId},
    is_false,
    ledger::{CollabState, FreezeReason, SeatState},
    mail::Author,
    mode::ModeName,
    session::{Role, Toolset},
    text::Name,
};
use waystation_rules::{
    arguments::SeatCommand,
    outline::{GroupOutline, Outline},
    summary::{PendingInvite, Summary},
};
use waystation_store::ended;

use super::{Context, Done, Tool};
use crate::messages::SessionsMsg;

/// More ended collabs than a result has room for, so that `more` is set if there are others.
const MAX_ENDED: u32 = 200;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct List {}

#[derive(Serialize)]
pub struct Collabs {
    collabs: Vec<Row>,
    #[serde(skip_serializing_if = "is_false")]
    more: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    collab_id: CollabId,
    name: Name,
    mode: ModeName,
    state: CollabState,
    member_count: usize,
    muted: bool,
    archived: bool,
    freeze_reason: Option<FreezeReason>,
    session_role: Option<Role>,
    session_state: Option<SeatState>,
    pending_invites: Vec<PendingInvite>,
    pending_joins: Vec<Author>,
    #[serde(flatten)]
    group: Option<GroupOutline>,
}

impl Row {
    /// None for a collab that only other sessions here have been invited to.
    fn new(summary: &Summary, session: &SessionId) -> Option<Self> {
        let seat = summary.seats.get(session);
        let may_invite = seat.is_some_and(|seat| {
            seat.state == SeatState::Member
                && (seat.role == Role::Manager || summary.mode.lets_members_invite())
        });

        let mut pending_invites: Vec<_> = summary.invitations_of(session).cloned().collect();
        let mut pending_joins = Vec::new();
        if may_invite {
            pending_invites.extend(summary.sent.iter().cloned());
            if let Some(governance) = &summary.governance {
                pending_joins.extend(governance.joins.iter().cloned());
            }
        }
        if summary.seats.is_empty() && pending_invites.is_empty() {
            return None;
        }

        Some(Self { pending_invites, pending_joins, ..Self::of(summary.outline(), session) })
    }

    fn of(outline: Outline, session: &SessionId) -> Self {
        let Outline { id, name, mode, state, member_count, freeze, seats, group } = outline;
        let seat = seats.get(session);
        let session_role = match seat {
            Some(seat) if seat.state != SeatState::Left => Some(seat.role),
            _ => None,
        };
        Self {
            collab_id: id,
            name,
            mode,
            state,
            member_count,
            muted: seat.is_some_and(|seat| seat.muted),
            archived: state.has_ended(),
            session_role,
            session_state: seat.map(|seat| seat.state),
            freeze_reason: freeze,
            pending_invites: Vec::new(),
            pending_joins: Vec::new(),
            group,
        }
    }
}

impl Tool for List {
    const NAME: &'static str = "ws_list_collabs";
    const ABOUT: &'static str = "This station's collabs, with this session's seat, pending invitations and join requests in each.";
    const READ_ONLY: bool = true;
    type Output = Collabs;

    async fn run(self, cx: &mut Context) -> Result<Collabs, Failure> {
        let summaries = cx.summaries().await?;
        let mut rows: Vec<_> =
            summaries.iter().filter_map(|summary| Row::new(summary, &cx.session)).collect();
        // This is read second, so that a collab whose actor stops meanwhile is in one of the two.
        let ended = cx.hub.read(|tx| ended::newest(tx, MAX_ENDED)).await?;
        let listed: BTreeSet<_> = summaries.iter().map(|summary| summary.id).collect();
        let ended = ended.into_iter().filter(|outline| !listed.contains(&outline.id));
        rows.extend(ended.map(|outline| Row::of(outline, &cx.session)));
        rows.sort_by_key(|row| (row.archived, row.session_role.is_none(), row.name.clone()));
        let (collabs, more) = Budget::beside(&()).fit(rows);
        Ok(Collabs { collabs, more })
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct SetMute {
    /// Absent: all direct mail.
    #[serde(skip_serializing_if = "Option::is_none")]
    collab_id: Option<CollabId>,
    muted: bool,
}

impl Tool for SetMute {
    const NAME: &'static str = "ws_set_mute";
    const ABOUT: &'static str =
        "Stop or resume pushes of a collab's messages to this session. They still reach its inbox.";
    type Output = Self;

    async fn run(self, cx: &mut Context) -> Result<Self, Failure> {
        match self.collab_id {
            Some(id) => _ = cx.command(id, SeatCommand::Mute(self.muted)).await?,
            None => {
                let mute = |reply| SessionsMsg::MuteDirect(cx.session.clone(), self.muted, reply);
                cx.hub.sessions.ask_with_retry(cx.hub.time(), mute).await??;
            }
        }
        Ok(self)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Leave {
    collab_id: CollabId,
    /// Manager or master only: remove this member instead. A code, id or unique name.
    session_id: Option<String>,
}

impl Tool for Leave {
    const NAME: &'static str = "ws_leave_collab";
    const ABOUT: &'static str = "Give up this session's seat, or remove a member. A manager's role passes to the earliest member.";
    type Output = Done;

    fn unused_arguments(toolset: Toolset) -> &'static [&'static str] {
        match toolset {
            Toolset::Worker => &["sessionId"],
            Toolset::Plain | Toolset::Master => &[],
        }
    }

    async fn run(self, cx: &mut Context) -> Result<Done, Failure> {
        let command = self.session_id.map_or(SeatCommand::Leave, SeatCommand::Remove);
        cx.command(self.collab_id, command).await?;
        Ok(Done {})
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct End {
    collab_id: CollabId,
}

impl Tool for End {
    const NAME: &'static str = "ws_end_collab";
    const ABOUT: &'static str = "End a collab or group that you lead, or a forum that you opened, for everyone. Its ledger and mail stay readable.";
    type Output = Done;

    async fn run(self, cx: &mut Context) -> Result<Done, Failure> {
        cx.command(self.collab_id, SeatCommand::End).await?;
        Ok(Done {})
    }
}
