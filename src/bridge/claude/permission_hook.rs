//! The hook for `PermissionRequest`. It lists the request as an ask, and prints the person's answer.
//!
//! An interactive client shows its own dialog while this runs, and takes whichever answer comes first.
//! A headless one denies the call if this prints nothing. Only an answer ever allows a call.

use std::{
    io::{self, Write},
    path::PathBuf,
    time::Duration,
};

use serde::{Deserialize, Serialize};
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

use super::{Socket, wait_hook::Parents};
use crate::{
    bridge::is_worker,
    ipc,
    root::{DataRoot, variable},
};

const RECONNECT: Duration = Duration::from_millis(200);
/// The core ends a worker's wait, so that no late answer is taken. With no core, the hook does, this much later.
const CORE_MARGIN: Duration = Duration::from_secs(3);
/// Each frame nests an input a few levels deeper, and one with 128 levels cannot be read.
const MAX_DEPTH: usize = 64;
/// These tools are dialogs themselves, so allowing them answers nothing.
const DIALOG_TOOLS: [&str; 2] = ["AskUserQuestion", "ExitPlanMode"];

#[derive(Deserialize)]
struct Input {
    session_id: SessionId,
    cwd: Option<PathBuf>,
    tool_name: String,
    tool_input: Box<RawValue>,
}

#[derive(Serialize)]
#[serde(tag = "behavior", rename_all = "lowercase")]
enum Decision {
    Allow,
    Deny { message: String },
}

impl Input {
    fn tool_use(&self) -> ToolUse {
        let input = serde_json::from_str(self.tool_input.get()).ok();
        let input = input
            .filter(|input| depth(input) <= MAX_DEPTH && to_json(input).len() <= MAX_INPUT_BYTES);
        ToolUse {
            tool: Line::fitted(&self.tool_name),
            needs_own_dialog: input.is_none() || DIALOG_TOOLS.contains(&self.tool_name.as_str()),
            input,
            folder: self.cwd.as_ref().map(|cwd| Folder::fitted(&cwd.to_string_lossy())),
        }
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

pub async fn run(root: &DataRoot, input: &[u8]) -> io::Result<()> {
    let input: Input = serde_json::from_slice(input)?;
    let has_dialog = variable("CLAUDE_CODE_ENTRYPOINT").is_none_or(|name| !name.starts_with("sdk"));
    // A script's client must be denied at once, as it is without waystation.
    let may_wait = is_worker() || (has_dialog && root.has_live_core());
    if !may_wait {
        return Ok(());
    }

    let tool_use = input.tool_use();
    if tool_use.needs_own_dialog && !has_dialog {
        let why = match tool_use.input {
            None => format!(
                "Your user cannot be shown this call whole, so it is denied. Keep its input below {MAX_INPUT_BYTES} bytes and {MAX_DEPTH} levels."
            ),
            Some(_) => {
                r#"Nobody sees this session's dialogs. Ask with ws_send_message to "user"."#.into()
            }
        };
        return print(Decision::Deny { message: format!("waystation: {why}") });
    }
    let request = PermissionRequest {
        id: Nonce(rand::random()),
        session: input.session_id,
        hook_key: Socket::from_environment().as_ref().map(Socket::key),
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
            print(Decision::Allow)
        }
        Closing::Answered { answer: Answer { text, .. }, from, .. } => {
            let reason =
                text.map(|text| format!(" Their reason: {}", text.as_str())).unwrap_or_default();
            print(Decision::Deny {
                message: format!("Your user has denied this, from {from}.{reason}"),
            })
        }
        Closing::Expired => print(Decision::Deny {
            message: format!(
                "waystation: Your user has not answered within {}, so this is denied. Go on without it, or report it as a blocker.",
                spoken(patience.unwrap_or_default())
            ),
        }),
        Closing::Withdrawn if has_dialog => Ok(()),
        Closing::Withdrawn => print(Decision::Deny {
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

fn print(decision: Decision) -> io::Result<()> {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Output {
        hook_specific_output: Specific,
    }

    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Specific {
        hook_event_name: &'static str,
        decision: Decision,
    }

    let hook_specific_output = Specific { hook_event_name: "PermissionRequest", decision };
    writeln!(io::stdout(), "{}", to_json(&Output { hook_specific_output }))
}
