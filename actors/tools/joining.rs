//! Tools with which a session asks to be let in, and a manager answers.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use waystation_protocol::{
    budget::Budget,
    error::{Code, Failure},
    ids::{CollabId, ConfirmToken, InviteId, StationId},
    is_false,
    ledger::{CollabState, SeatState},
    mode::ModeName,
    notice::Event,
    query::{Found, FoundForum, Knocker, PeerQuery, Wanted},
    session,
    text::{Name, Reason},
};
use waystation_rules::{
    collab,
    managed::{self, JoinOutcome},
    summary::Summary,
};

use super::{
    Context, Tool,
    finding::{ask_all, everyone, find_anywhere, find_at, locate},
    invites::SEATING_WAIT,
    network::PortNumber,
    targets::Target,
};
use crate::runtime::Gone;

#[derive(Serialize)]
pub struct Replies {
    replies: Vec<FoundForum>,
    note: &'static str,
}

async fn knock(
    cx: &Context,
    stations: BTreeSet<StationId>,
    wanted: Wanted,
) -> Result<Replies, Failure> {
    let knocker = Knocker {
        session: cx.session.code(),
        names: cx.hub.world().names(&cx.session).ok_or(Gone)?,
    };
    let mut forums = BTreeMap::new();
    for (_, found) in ask_all(cx, stations, &PeerQuery::Knock(wanted, knocker)).await {
        if let Found::Forum(forum) = found {
            forums.entry(forum.collab_id).or_insert(forum);
        }
    }

    let (replies, _) = Budget::beside(&()).fit(forums.into_values().collect());
    let note = if replies.is_empty() {
        "No station has a forum of that name, and the knock is not repeated. Check the name, or ws_ping a \
         member's station first. A managed collab needs ws_join with a target."
    } else {
        "Its members have been told. An invitation comes as a notice, if one of them sends it."
    };
    Ok(Replies { replies, note })
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RequestJoin {
    name: Name,
}

impl Tool for RequestJoin {
    const NAME: &'static str = "ws_request_join";
    const ABOUT: &'static str = "Knock at a forum by name, so that a member can invite this session. \
        Every station on the LAN learns the name.";
    type Output = Replies;

    async fn run(self, cx: &mut Context) -> Result<Replies, Failure> {
        knock(cx, everyone(cx).await, Wanted::Name(self.name)).await
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Join {
    collab_id: Option<CollabId>,
    /// Without a target, it knocks at a forum, and every station on the LAN learns the name.
    name: Option<Name>,
    /// A member's station.
    #[schemars(with = "Option<Whereabouts>")]
    target: Option<Target<Option<StationId>>>,
}

/// The part of a target that matters here.
#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase", description = "")]
#[expect(dead_code, reason = "it only gives the schema")]
struct Whereabouts {
    instance_id: Option<StationId>,
    address: Option<String>,
    port: Option<PortNumber>,
}

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum Joined {
    Seat {
        collab_id: CollabId,
        /// The manager has yet to approve. A notice follows.
        #[serde(skip_serializing_if = "is_false")]
        pending: bool,
        /// This session has a seat.
        #[serde(skip_serializing_if = "is_false")]
        bound: bool,
    },
    Knocked(Replies),
}

impl Tool for Join {
    const NAME: &'static str = "ws_join";
    const ABOUT: &'static str = "Ask to join a collab, by collabId or by name and target. Its manager \
        must approve; a notice brings the answer. At a forum it knocks.";
    type Output = Joined;

    async fn run(self, cx: &mut Context) -> Result<Joined, Failure> {
        let wanted = match (self.collab_id, self.name) {
            (Some(id), _) => Wanted::Id(id),
            (None, Some(name)) => Wanted::Name(name),
            (None, None) => return Err(Code::InvalidArgument.because("Give a collabId or a name.")),
        };

        let meant = match &wanted {
            Wanted::Id(id) => Vec::from_iter(cx.summary(*id).await?),
            Wanted::Name(name) => {
                let is_meant = |summary: &&Arc<Summary>| {
                    self.target.is_none()
                        && summary.name == *name
                        && !summary.state.has_ended()
                        && summary.conversation.is_none()
                };
                cx.summaries().await?.iter().filter(is_meant).cloned().collect()
            }
        };
        let is_seated =
            |summary: &Summary| summary.seat_state(&cx.session) == Some(SeatState::Member);
        let known = meant.iter().max_by_key(|summary| is_seated(summary));

        match (known, &wanted) {
            (Some(summary), _) if summary.state.has_ended() => {
                // It may have been terminated on this station alone.
                let elsewhere =
                    if summary.mode.has_manager() && summary.state == CollabState::Terminated {
                        find_anywhere(cx, Some(summary), &wanted).await.ok()
                    } else {
                        None
                    };
                let Some((home, _)) = elsewhere else {
                    let problem = format!("{} has ended.", summary.name.quoted());
                    return Err(Code::CollabEnded.because(problem));
                };
                return request(cx, summary.id, home, summary.name.clone()).await;
            }
            (Some(summary), _) if is_seated(summary) => {
                return Ok(Joined::Seat { collab_id: summary.id, pending: false, bound: true });
            }
            (Some(summary), Wanted::Id(_)) => match summary.mode {
                ModeName::Managed | ModeName::Forum => {}
                ModeName::Direct => {
                    return Err(collab::wrong_mode(ModeName::Managed, summary.mode));
                }
                ModeName::Dispatch => {
                    return Err(collab::wrong_mode(ModeName::Managed, summary.mode)
                        .hint("Its master claims its workers."));
                }
            },
            (_, Wanted::Name(_)) if self.target.is_none() => {
                return knock(cx, everyone(cx).await, wanted).await.map(Joined::Knocked);
            }
            _ => {}
        }

        let found = match &self.target {
            Some(target) => find_at(cx, locate(cx, target).await?, &wanted).await?,
            None => find_anywhere(cx, known.map(|summary| &**summary), &wanted).await?,
        };
        match found {
            (_, Found::Forum(FoundForum { collab_id, .. }))
                if cx.summary(collab_id).await?.is_some_and(|own| is_seated(&own)) =>
            {
                Ok(Joined::Seat { collab_id, pending: false, bound: true })
            }
            (station, Found::Forum(forum)) => {
                let stations =
                    if self.target.is_some() { [station].into() } else { everyone(cx).await };
                knock(cx, stations, Wanted::Id(forum.collab_id)).await.map(Joined::Knocked)
            }
            (station, Found::Managed { collab_id, name, .. }) => {
                request(cx, collab_id, station, name).await
            }
        }
    }
}

async fn request(
    cx: &mut Context,
    collab_id: CollabId,
    home: StationId,
    name: Name,
) -> Result<Joined, Failure> {
    let join = managed::Join { request: InviteId(cx.hub.new_uuid()), home, name };
    let cover = cx.cover(collab_id, |notice| notice.event == Event::Joined).await?;
    cx.command(collab_id, join).await?;
    let state = cx.summary(collab_id).await?.and_then(|summary| summary.seat_state(&cx.session));
    let bound = state == Some(SeatState::Member);
    if bound {
        cx.lease = Some(cover);
    }
    Ok(Joined::Seat { collab_id, pending: !bound, bound })
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ApproveJoin {
    collab_id: CollabId,
    /// The code, id or unique name of the session that asked.
    session_id: String,
    /// false declines.
    approve: bool,
    reason: Option<Reason>,
    confirm_token: Option<ConfirmToken>,
}

#[derive(Default, Serialize)]
pub struct Verdict {
    #[serde(skip_serializing_if = "is_false")]
    member: bool,
    /// Its station has yet to confirm.
    #[serde(skip_serializing_if = "is_false")]
    joining: bool,
    #[serde(skip_serializing_if = "is_false")]
    declined: bool,
}

impl Tool for ApproveJoin {
    const NAME: &'static str = "ws_approve_join";
    const ABOUT: &'static str = "As the manager, approve or decline a request to join. Ask your user \
        first. A stranger's returns a confirmToken.";
    type Output = Verdict;

    async fn run(self, cx: &mut Context) -> Result<Verdict, Failure> {
        let Self { collab_id, session_id: wanted, approve, reason, confirm_token } = self;
        let summary = cx.summary(collab_id).await?;
        let asking: Vec<_> =
            summary.iter().flat_map(|it| &it.governance).flat_map(|it| &it.joins).collect();
        let joiner = session::pick(&wanted, &asking).ok().map(|who| who.seat.session.clone());
        let cover = cx.cover(collab_id, move |notice| {
            notice.event == Event::MemberJoined && notice.session_id == joiner
        });
        let cover = cover.await?;
        let answer = managed::AnswerJoin { wanted, approve, reason };
        let seat = match cx.gated(collab_id, answer, confirm_token).await? {
            JoinOutcome::Admitted(seat) => seat,
            JoinOutcome::Declined => return Ok(Verdict { declined: true, ..Verdict::default() }),
        };

        let state =
            move |summary: &Summary| summary.governance.as_ref()?.roster.get(&seat).copied();
        let is_settled = {
            let state = state.clone();
            move |summary: &Summary| state(summary) != Some(SeatState::Joining)
        };
        match cx.settled(collab_id, SEATING_WAIT, is_settled).await {
            None => Ok(Verdict { joining: true, ..Verdict::default() }),
            Some(summary) if state(&summary) == Some(SeatState::Member) => {
                cx.lease = Some(cover);
                Ok(Verdict { member: true, ..Verdict::default() })
            }
            Some(_) => Err(Code::JoinRequestNotFound
                .because("That session has closed, or taken its request back.")),
        }
    }
}
