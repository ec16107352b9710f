//! The tool `ws_create_collab`, which creates a collab in any mode.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use waystation_protocol::{
    error::{Code, Failure},
    ids::{CollabId, Nonce, SessionId},
    is_false,
    mode::ModeName,
    session::Toolset,
    spending::Usd,
    task::Check,
    text::{Name, Topic},
};
use waystation_rules::{
    arguments::{InvitesSent, NewCollab},
    collab::SessionRequest,
    dispatch, forum, managed,
};

use super::{
    Context, Tool, branches,
    dispatch::warnings,
    targets::{self, Invited, Target},
};
use crate::messages::CollabsMsg;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Create {
    // Checked later, because the code for a bad one depends on the mode.
    #[schemars(with = "Name")]
    name: Option<String>,
    /// One line: what it is for. Optional for dispatch.
    topic: Option<Topic>,
    /// Default: managed.
    #[serde(default)]
    mode: ModeName,
    /// 1-31 stations or sessions to invite, from ws_list_hosts. Not for dispatch.
    targets: Option<Vec<Target>>,
    /// Dispatch: bind each session that needs no consent, now and whenever one appears.
    auto_claim: Option<bool>,
    /// Default: true, so a closed session keeps its seat and mail for days. Not for dispatch.
    lasting: Option<bool>,
    /// Dispatch: a shell command, such as the tests. Each task lands on the returned branch only if it passes.
    #[schemars(with = "Option<String>")]
    check: Option<Check>,
    /// Dispatch: no more tasks start once workers have cost this much. Call again to change it.
    #[schemars(with = "Option<f64>")]
    budget_usd: Option<Usd>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Created {
    collab_id: CollabId,
    mode: ModeName,
    invited: Vec<Invited>,
    #[serde(flatten)]
    group: Option<Founded>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Founded {
    #[serde(skip_serializing_if = "is_false")]
    takeover: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    previous_master_session_id: Option<SessionId>,
    slave_count: usize,
    task_count: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    branch: Option<Name>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

impl Tool for Create {
    const NAME: &'static str = "ws_create_collab";
    const ABOUT: &'static str = "Create a collab. managed: this session is its manager. forum: all see every post. \
        dispatch: a session started as a master leads workers, or takes over a group that is pending-takeover.";
    type Output = Created;

    fn unused_arguments(toolset: Toolset) -> &'static [&'static str] {
        match toolset {
            Toolset::Master => &[],
            Toolset::Plain | Toolset::Worker => &["autoClaim", "check", "budgetUsd"],
        }
    }

    fn code_for(argument: &str) -> Option<Code> {
        match argument {
            "mode" => Some(Code::ModeUnsupported),
            _ => None,
        }
    }

    async fn run(self, cx: &mut Context) -> Result<Created, Failure> {
        // The collab's id derives from the call's, so a repeated call creates no second collab.
        let nonce = Nonce(cx.call.0.into_bytes());
        match self.mode {
            ModeName::Managed => self.with_invitations(cx, nonce, managed::Create).await,
            ModeName::Forum => self.with_invitations(cx, nonce, forum::Create).await,
            ModeName::Dispatch => self.dispatch(cx, nonce).await,
            ModeName::Direct => Err(Code::ModeUnsupported
                .because("Direct mail needs no collab.")
                .hint("Call ws_send_message with `to` and no collabId.")),
        }
    }
}

impl Create {
    fn name(&self, code: Code) -> Result<Name, Failure> {
        let name = self.name.as_ref().ok_or_else(|| code.because("name is required."))?;
        name.parse().map_err(|error| code.because(format!("name: {error}")))
    }

    async fn with_invitations<R>(
        self,
        cx: &Context,
        nonce: Nonce,
        create: fn(NewCollab) -> R,
    ) -> Result<Created, Failure>
    where
        R: SessionRequest<Reply = InvitesSent>,
    {
        for (field, is_set) in [
            ("autoClaim", self.auto_claim == Some(true)),
            ("check", matches!(self.check, Some(Check::Run(_)))),
            ("budgetUsd", self.budget_usd.is_some_and(|budget| !budget.is_zero())),
        ] {
            if is_set {
                let problem = format!("{field} is only for a dispatch group.");
                return Err(Code::DispatchFieldRefused.because(problem));
            }
        }
        let name = self.name(Code::InvalidArgument)?;
        let topic = self.topic.ok_or_else(|| Code::InvalidTopic.because("topic is required."))?;
        let resolved = match &self.targets {
            Some(targets) => targets::resolve(cx, targets).await?,
            None => Vec::new(),
        };

        let collab_id = CollabId::derive(cx.hub.id, nonce);
        let invitees = targets::invitees(&resolved);
        let lasting = self.lasting.unwrap_or(cx.hub.config().lasting_collabs);
        let request = create(NewCollab { nonce, name, topic, lasting, invitees });
        let outcome = cx.command(collab_id, request).await?;
        Ok(Created {
            collab_id,
            mode: self.mode,
            invited: targets::report(resolved, outcome),
            group: None,
        })
    }

    async fn dispatch(self, cx: &Context, nonce: Nonce) -> Result<Created, Failure> {
        dispatch::check_started_as_master(&cx.hub.world(), &cx.session)?;
        if self.targets.is_some() {
            return Err(Code::DispatchTargetsRefused.because("A dispatch group takes no targets."));
        }
        if self.lasting == Some(true) {
            let problem = Code::InvalidArgument.because("lasting is not for a dispatch group.");
            return Err(problem.hint("Leave it out: a group outlives its master anyway."));
        }

        let name = self.name(Code::InvalidDispatchName)?;
        if self.budget_usd.is_some_and(|budget| budget.is_zero()) {
            let problem = Code::InvalidArgument.because("With budgetUsd 0, no task could start.");
            return Err(problem.hint("Leave it out for no limit."));
        }

        let new_id = CollabId::derive(cx.hub.id, nonce);
        let reserve = |reply| CollabsMsg::ReserveGroup(cx.session.clone(), new_id, reply);
        let id = cx.hub.collabs.ask_with_retry(cx.hub.time(), reserve).await?;
        let start = match self.check {
            Some(Check::Run(_)) => branches::find_start(cx, id).await?,
            Some(Check::None) | None => None,
        };
        let request = dispatch::Create {
            name,
            topic: self.topic,
            auto_claim: self.auto_claim,
            check: self.check,
            branch: start.clone(),
            budget: self.budget_usd,
        };
        let dispatch::Created { id, previous_master, workers, tasks } =
            cx.command(id, request).await?;

        let (branch, mut all_warnings) = branches::look_at_ref(cx, id, start.as_ref()).await?;
        if workers > 0 {
            all_warnings.extend(warnings(cx, workers).await);
        }
        let group = Founded {
            takeover: previous_master.is_some(),
            previous_master_session_id: previous_master,
            slave_count: workers,
            task_count: tasks,
            branch,
            warnings: all_warnings,
        };
        Ok(Created { collab_id: id, mode: self.mode, invited: Vec::new(), group: Some(group) })
    }
}
