//! Asks the person at the client, in a dialog that the model can neither see nor answer.

use std::time::Duration;

use rmcp::{
    RoleServer,
    model::{
        CancelledNotificationParam, ClientResult, ElicitRequest, ElicitRequestParams,
        ElicitationAction, ElicitationSchema, ServerRequest,
    },
    service::{PeerRequestOptions, RequestContext},
};
use waystation_protocol::{
    consent::Question,
    error::{Code, Failure},
    time::spoken,
};

const NO_DIALOG: &str = "Nothing has changed. Ask your user whether to try again. If this client \
    shows no dialogs, they can set \"consent\": \"token\" in config.json.";

pub fn is_declared(context: &RequestContext<RoleServer>) -> bool {
    let info = context.peer.peer_info();
    info.is_some_and(|info| {
        info.capabilities.elicitation.as_ref().is_some_and(|modes| modes.supports_form())
    })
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

/// Shows the dialog. Anything but a yes counts as a no, because falling back to a token would let a
/// model get round it.
pub async fn ask(
    context: &RequestContext<RoleServer>,
    question: &Question,
) -> Result<(), Withheld> {
    let unanswered = Withheld::Unanswered;
    let request = ElicitRequest::new(ElicitRequestParams::FormElicitationParams {
        meta: None,
        message: question.summary.clone(),
        requested_schema: ElicitationSchema::new(Default::default()),
    });
    let patience = Duration::from_millis(question.patience_ms);
    let options = PeerRequestOptions::with_timeout(patience);
    let shown =
        context.peer.send_cancellable_request(ServerRequest::ElicitRequest(request), options).await;
    let shown =
        shown.map_err(|error| unanswered(format!("The dialog could not be shown: {error}")))?;

    let id = shown.id.clone();
    match context.ct.run_until_cancelled(shown.await_response()).await {
        Some(Ok(ClientResult::ElicitResult(answer)))
            if answer.action == ElicitationAction::Accept =>
        {
            Ok(())
        }
        Some(Ok(ClientResult::ElicitResult(answer)))
            if answer.action == ElicitationAction::Decline =>
        {
            Err(Withheld::Declined)
        }
        Some(Ok(_)) => Err(unanswered("The dialog was dismissed.".into())),
        Some(Err(rmcp::ServiceError::Timeout { .. })) => {
            Err(unanswered(format!("Nobody answered the dialog within {}.", spoken(patience))))
        }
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
