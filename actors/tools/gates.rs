//! Tools that decide what a session's user is asked.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use waystation_protocol::{
    consent::{Consent, Gate, Scope},
    error::{Code, Failure},
    ids::ConfirmToken,
};

use super::{Context, Tool};
use crate::messages::SessionMsg;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct SetConfirmGate {
    action: Action,
    /// both (invite and join) and all are for status.
    gate: Option<Choice>,
    /// For set. false turns the gate off.
    require_confirmation: Option<bool>,
    /// Default: session. persistent writes config.json, and needs your user's consent.
    #[serde(default)]
    scope: Scope,
    confirm_token: Option<ConfirmToken>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Action {
    Set,
    Status,
    Clear,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Choice {
    Invite,
    Join,
    Claim,
    Both,
    All,
}

impl Choice {
    fn gates(self) -> &'static [Gate] {
        match self {
            Self::Invite => &[Gate::Invite],
            Self::Join => &[Gate::Join],
            Self::Claim => &[Gate::Claim],
            Self::Both => &[Gate::Invite, Gate::Join],
            Self::All => &Gate::ALL,
        }
    }
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Setting {
    Changed {
        gate: Gate,
        scope: Scope,
        #[serde(flatten)]
        values: Values,
    },
    Status {
        gates: BTreeMap<Gate, Values>,
    },
}

/// Each says whether the gate asks.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Values {
    session_value: Option<bool>,
    config_value: bool,
    effective_value: bool,
}

impl Values {
    fn of(cx: &Context, gate: Gate) -> Self {
        let session_value =
            cx.hub.directory.sessions.get(&cx.session).and_then(|session| session.gates.get(gate));
        let config_value = cx.hub.config().gates.get(gate);
        Self { session_value, config_value, effective_value: session_value.unwrap_or(config_value) }
    }
}

impl Tool for SetConfirmGate {
    const NAME: &'static str = "ws_set_confirm_gate";
    const ABOUT: &'static str = "Show or change whether your user is asked before an invitation, a \
        join request or a claim is accepted. Change it only when your user tells you to.";
    type Output = Setting;

    async fn run(self, cx: &mut Context) -> Result<Setting, Failure> {
        let Self { action, gate, require_confirmation, scope, confirm_token } = self;
        let gates = gate.unwrap_or(Choice::All).gates();
        let wrong = |why: &str| Err(Code::InvalidArgument.because(why));
        let (gate, value) = match (action, gates, require_confirmation) {
            (Action::Status, ..) => {
                return Ok(Setting::Status {
                    gates: gates.iter().map(|gate| (*gate, Values::of(cx, *gate))).collect(),
                });
            }
            (Action::Set, [gate], Some(value)) => (*gate, Some(value)),
            (Action::Clear, [gate], None | Some(false)) => (*gate, None),
            (Action::Set, [_], None) => return wrong("set needs requireConfirmation."),
            (Action::Clear, [_], Some(_)) => return wrong("clear takes no requireConfirmation."),
            _ => return wrong("gate must be one of invite, join and claim."),
        };

        match scope {
            Scope::Session => set_for_session(cx, gate, value).await?,
            Scope::Persistent => set_for_station(cx, gate, value, confirm_token).await?,
        }
        Ok(Setting::Changed { gate, scope, values: Values::of(cx, gate) })
    }
}

/// What a session does without asking while `gate` is off.
fn unasked(gate: Gate) -> &'static str {
    match gate {
        Gate::Invite => "accept invitations from this machine and trusted stations",
        Gate::Join => "approve trusted stations' requests to join",
        Gate::Claim => "become a worker for any master on this machine",
    }
}

async fn set_for_session(cx: &mut Context, gate: Gate, value: Option<bool>) -> Result<(), Failure> {
    let before = Values::of(cx, gate);
    let will_ask = match value {
        Some(asks) => asks,
        // Clearing turns the gate off only if it asks now, and the config does not.
        None => before.config_value || !before.effective_value,
    };
    let turns_off = value != before.session_value && !will_ask;
    if turns_off && cx.has_dialog() {
        let summary = format!(
            "Turn the {gate} gate off for this session? It will {} without asking you.",
            unasked(gate)
        );
        cx.require(Consent::SetGate(gate, Scope::Session, value), summary, None).await?;
    }
    cx.ask_session(|reply| SessionMsg::SetGate(gate, value, reply)).await
}

async fn set_for_station(
    cx: &mut Context,
    gate: Gate,
    value: Option<bool>,
    token: Option<ConfirmToken>,
) -> Result<(), Failure> {
    let key = gate.config_key();
    let what = unasked(gate);
    let summary = match value {
        Some(false) => format!(
            "Set {key} to false in config.json? Every session on this machine will {what} without asking you."
        ),
        Some(true) => {
            format!("Set {key} to true in config.json? Sessions will ask before they {what}.")
        }
        None => format!("Remove {key} from config.json? Sessions will ask before they {what}."),
    };
    cx.require(Consent::SetGate(gate, Scope::Persistent, value), summary, token).await?;

    let hint = "The file is as it was. Fix it, then call again.";
    let written = cx.hub.env.settings.write_flag(key, value);
    written.map_err(|cause| Code::StoreFailed.because(cause).hint(hint))?;
    cx.spend(token);
    cx.hub.reload_config();
    Ok(())
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AllowNextInvite {
    /// Default: once. session turns this session's invite gate off, and off turns it on.
    #[serde(default)]
    mode: Allowance,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Allowance {
    #[default]
    Once,
    Session,
    Off,
    Status,
}

#[derive(Serialize)]
pub struct Allowed {
    /// The next invitation needs no confirmation.
    enabled: bool,
    /// That is because of `once`.
    once: bool,
}

impl Tool for AllowNextInvite {
    const NAME: &'static str = "ws_allow_next_invite";
    const ABOUT: &'static str = "Let ws_approve_invite accept the next invitation without \
        confirmation, unless a stranger sent it. Use it only when your user tells you to.";
    type Output = Allowed;

    async fn run(self, cx: &mut Context) -> Result<Allowed, Failure> {
        let waiver = match self.mode {
            Allowance::Once if cx.has_dialog() => {
                let summary = "Let this session accept its next invitation from this machine or a trusted station without asking you?";
                cx.require(Consent::WaiveNextInvite, summary.into(), None).await?;
                Some(true)
            }
            Allowance::Once => Some(true),
            Allowance::Session => {
                set_for_session(cx, Gate::Invite, Some(false)).await?;
                Some(false)
            }
            Allowance::Off => {
                set_for_session(cx, Gate::Invite, Some(true)).await?;
                Some(false)
            }
            Allowance::Status => None,
        };
        let before = cx.ask_session(|reply| SessionMsg::Waiver(waiver, reply)).await?;
        let once = waiver.unwrap_or(before);
        Ok(Allowed { enabled: once || !Values::of(cx, Gate::Invite).effective_value, once })
    }
}
