//! Asks the person at the client, in a dialog that the model can neither see nor answer.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use rmcp::{
    RoleServer,
    model::{
        CancelledNotificationParam, ClientResult, ElicitRequest, ElicitRequestParams, ElicitResult,
        ElicitationAction, ElicitationSchema, InputRequest, InputRequiredResult, InputResponses,
        JsonObject, ServerRequest,
    },
    service::{PeerRequestOptions, RequestContext},
};
use waystation_protocol::{
    consent::Question,
    error::{Code, Failure},
    ids::Nonce,
    ipc::Origin,
    time::spoken,
};

const NO_DIALOG: &str = "Nothing has changed. Ask your user whether to try again. If this client \
    shows no dialogs, they can set \"consent\": \"token\" in config.json.";

pub fn is_declared(context: &RequestContext<RoleServer>) -> bool {
    let elicitation = context.client_capabilities().and_then(|client| client.elicitation);
    elicitation.is_some_and(|modes| modes.supports_form())
}

/// Why a dialog gave no consent.
pub enum Withheld {
    Declined,
    /// The dialog got no answer, for this reason.
    Unanswered(String),
}

impl From<Withheld> for Failure {
    fn from(withheld: Withheld) -> Self {
        match withheld {
            Withheld::Declined => Code::UserDeclined.because("Your user declined."),
            Withheld::Unanswered(why) => Code::UserDeclined.because(why).hint(NO_DIALOG),
        }
    }
}

fn form(question: &Question) -> ElicitRequest {
    ElicitRequest::new(ElicitRequestParams::FormElicitationParams {
        meta: None,
        message: question.summary.clone(),
        requested_schema: ElicitationSchema::new(Default::default()),
    })
}

/// Anything but a yes counts as a no, because falling back to a token would let a model get round it.
fn consent_in(answer: Option<ElicitResult>) -> Result<(), Withheld> {
    match answer.map(|answer| answer.action) {
        Some(ElicitationAction::Accept) => Ok(()),
        Some(ElicitationAction::Decline) => Err(Withheld::Declined),
        _ => Err(Withheld::Unanswered("The dialog was dismissed.".into())),
    }
}

fn too_late(patience: Duration) -> Withheld {
    Withheld::Unanswered(format!("Nobody answered the dialog within {}.", spoken(patience)))
}

/// Shows the dialog while the call stays open, as revisions of MCP up to 2025-11-25 do.
pub async fn ask(
    context: &RequestContext<RoleServer>,
    question: &Question,
) -> Result<(), Withheld> {
    let unanswered = Withheld::Unanswered;
    let request = form(question);
    let patience = Duration::from_millis(question.patience_ms);
    let options = PeerRequestOptions::with_timeout(patience);
    let shown =
        context.peer.send_cancellable_request(ServerRequest::ElicitRequest(request), options).await;
    let shown =
        shown.map_err(|error| unanswered(format!("The dialog could not be shown: {error}")))?;

    let id = shown.id.clone();
    match context.ct.run_until_cancelled(shown.await_response()).await {
        Some(Ok(ClientResult::ElicitResult(answer))) => consent_in(Some(answer)),
        Some(Ok(_)) => consent_in(None),
        Some(Err(rmcp::ServiceError::Timeout { .. })) => Err(too_late(patience)),
        Some(Err(error)) => Err(unanswered(format!("The dialog failed: {error}"))),
        None => {
            let _ = context
                .peer
                .notify_cancelled(CancelledNotificationParam::new(Some(id), None))
                .await;
            Err(unanswered("The call was cancelled.".into()))
        }
    }
}

/// A call as the core is given it.
pub struct AskedCall {
    pub tool: String,
    pub arguments: JsonObject,
    pub origin: Origin,
}

/// From MCP 2026-07-28 on, a dialog is a call's result, and the client repeats the call with the answer.
/// The client gets only a random name for it, so an answer counts once, and only for that call.
#[derive(Default)]
pub struct OpenDialogs(Mutex<HashMap<String, OpenDialog>>);

struct OpenDialog {
    call: AskedCall,
    question: Question,
    shown: Instant,
}

/// The first round of a call, its question, and the answer.
type ClosedDialog = (AskedCall, Question, Result<(), Withheld>);

impl OpenDialogs {
    const KEY: &str = "consent";
    /// A client says nothing of a dialog that it drops, so the oldest goes when there are more.
    const MAX: usize = 64;

    pub fn open(&self, call: AskedCall, question: Question) -> InputRequiredResult {
        let requests = [(Self::KEY.into(), InputRequest::Elicitation(form(&question)))];
        let name = Nonce(rand::random()).to_string();
        let mut open = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if open.len() >= Self::MAX {
            let oldest = open.values().map(|dialog| dialog.shown).min();
            open.retain(|_, dialog| Some(dialog.shown) != oldest);
        }
        open.insert(name.clone(), OpenDialog { call, question, shown: Instant::now() });
        InputRequiredResult::new(Some(requests.into()), Some(name))
    }

    pub fn close(
        &self,
        name: &str,
        repeated: &AskedCall,
        answers: Option<InputResponses>,
    ) -> Result<ClosedDialog, Withheld> {
        let dialog = self.0.lock().unwrap_or_else(PoisonError::into_inner).remove(name);
        let is_same = |OpenDialog { call, .. }: &OpenDialog| {
            call.tool == repeated.tool && call.arguments == repeated.arguments
        };
        let Some(OpenDialog { call, question, shown }) = dialog.filter(is_same) else {
            return Err(Withheld::Unanswered("No dialog is open for this call.".into()));
        };

        let patience = Duration::from_millis(question.patience_ms);
        let answer =
            answers.and_then(|mut answers| serde_json::from_value(answers.remove(Self::KEY)?).ok());
        let consent =
            if shown.elapsed() > patience { Err(too_late(patience)) } else { consent_in(answer) };
        Ok((call, question, consent))
    }
}
