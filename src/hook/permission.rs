//! Lists a client's permission request as an ask, and waits for the person. Only an answer ever allows a call.

use std::{path::Path, time::Duration};

use serde::Serialize;
use serde_json::{Value, value::RawValue};
use tokio::time::Instant;
use waystation_protocol::{
    ask::{Answer, AnswerKind, Closing, Folder, MAX_INPUT_BYTES, PermissionRequest, ToolUse},
    config::Config,
    ids::{Nonce, SessionId},
    ipc::{ToClient, ToCore},
    text::{Line, Name},
    time::{millis, spoken},
    to_json,
};

use super::waiting::Parents;
use crate::{ipc, person::is_worker, root::DataRoot};

const RECONNECT: Duration = Duration::from_millis(200);
/// The core ends a worker's wait, so that no late answer is taken. With no core, the hook does, this much later.
const CORE_MARGIN: Duration = Duration::from_secs(3);
/// Each frame nests an input a few levels deeper, and one with 128 levels cannot be read.
const MAX_DEPTH: usize = 64;

#[derive(Serialize)]
#[serde(tag = "behavior", rename_all = "lowercase")]
pub enum Decision {
    Allow,
    Deny { message: String },
}

pub fn tool_use(tool: &str, input: &RawValue, folder: Option<&Path>) -> ToolUse {
    let input = serde_json::from_str(input.get()).ok();
    let input =
        input.filter(|input| depth(input) <= MAX_DEPTH && to_json(input).len() <= MAX_INPUT_BYTES);
    ToolUse {
        tool: Line::fitted(tool),
        needs_own_dialog: input.is_none(),
        input,
        folder: folder.map(|folder| Folder::fitted(&folder.to_string_lossy())),
    }
}

fn depth(value: &Value) -> usize {
    let deepest = match value {
        Value::Array(items) => items.iter().map(depth).max(),
        Value::Object(fields) => fields.values().map(depth).max(),
        _ => None,
    };
    deepest.map_or(0, |below| below + 1)
}

/// None if the client's own dialog has settled it.
pub async fn decide(
    root: &DataRoot,
    (session, hook_key): (SessionId, Option<String>),
    tool_use: ToolUse,
    has_dialog: bool,
) -> Option<Decision> {
    if tool_use.needs_own_dialog && !has_dialog {
        let why = match tool_use.input {
            None => format!(
                "Your user cannot be shown this call whole, so it is denied. Keep its input below {MAX_INPUT_BYTES} bytes and {MAX_DEPTH} levels."
            ),
            Some(_) => {
                r#"Nobody sees this session's dialogs. Ask with ws_send_message to "user"."#.into()
            }
        };
        return Some(Decision::Deny { message: format!("waystation: {why}") });
    }
    let request = PermissionRequest {
        id: Nonce(rand::random()),
        session,
        hook_key,
        tool_use,
        has_dialog,
        patience_ms: None,
    };

    let patience = if is_worker() { Some(permission_timeout(root)) } else { None };
    let parents = Parents::now();
    let closing = tokio::select! {
        closing = ask(root, request, patience) => closing,
        () = parents.gone() => Closing::Withdrawn,
    };
    match closing {
        Closing::Answered { answer: Answer { kind: AnswerKind::Allow, .. }, .. } => {
            Some(Decision::Allow)
        }
        Closing::Answered { answer: Answer { text, .. }, from, .. } => {
            let reason =
                text.map(|text| format!(" Their reason: {}", text.as_str())).unwrap_or_default();
            Some(Decision::Deny {
                message: format!("Your user has denied this, from {from}.{reason}"),
            })
        }
        Closing::Expired => Some(Decision::Deny {
            message: format!(
                "waystation: Your user has not answered within {}, so this is denied. Go on without it, or report it as a blocker.",
                spoken(patience.unwrap_or_default())
            ),
        }),
        Closing::Withdrawn if has_dialog => None,
        Closing::Withdrawn => Some(Decision::Deny {
            message: "waystation: The request ended before your user saw it. Make the call again."
                .into(),
        }),
    }
}

fn permission_timeout(root: &DataRoot) -> Duration {
    let defaults = |_| Config::parse(b"", &Name::fitted("waystation"));
    root.read_config()
        .or_else(defaults)
        .map_or(Duration::ZERO, |config| config.dispatch.permission_timeout)
}

/// Asks each core in turn with the same id, so that a restart neither loses the ask nor makes another.
async fn ask(
    root: &DataRoot,
    mut request: PermissionRequest,
    patience: Option<Duration>,
) -> Closing {
    let deadline = patience.map(|patience| Instant::now() + patience);
    let asking = async {
        loop {
            request.patience_ms =
                deadline.map(|it| millis(it.saturating_duration_since(Instant::now())));
            let attempt = async {
                let mut channel = ipc::connect(root).await?;
                channel.send(&ToCore::Permission(request.clone())).await?;
                channel.expect().await
            };
            match attempt.await {
                Ok(ToClient::Permission { closing }) => return closing,
                _ => tokio::time::sleep(RECONNECT).await,
            }
        }
    };
    match deadline {
        Some(deadline) => tokio::time::timeout_at(deadline + CORE_MARGIN, asking)
            .await
            .unwrap_or(Closing::Expired),
        None => asking.await,
    }
}
