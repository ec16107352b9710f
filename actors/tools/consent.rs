//! How a tool gets its user's consent: by a dialog where the client has one, and otherwise by a token.

use waystation_protocol::{
    consent::{Consent, Dialog, Question, Subject},
    error::{Code, ConsentStep, Failure},
    ids::{CollabId, ConfirmToken},
    time::millis,
};
use waystation_rules::{
    collab::SessionRequest,
    request::{Ask, Denial},
};

use super::Context;
use crate::messages::SessionMsg;

impl Context {
    pub(super) fn has_dialog(&self) -> bool {
        !matches!(self.dialog, Dialog::Unavailable)
    }

    /// Runs a command that may need consent.
    pub(super) async fn gated<R: SessionRequest>(
        &mut self,
        id: CollabId,
        command: R,
        token: Option<ConfirmToken>,
    ) -> Result<R::Reply, Failure> {
        let given = self.given_consent(token).await?;
        let mut outcome = self.request(id, command.clone(), given, None).await?;
        if let Err(Denial::NeedsConsent { consent, ask, .. }) = outcome
            && self.is_excused(ask).await?
        {
            outcome = self.request(id, command, Some(consent), None).await?;
        }

        match outcome {
            Ok(outcome) => {
                self.spend(token);
                Ok(outcome)
            }
            Err(Denial::Failed(failure)) => Err(failure),
            Err(Denial::NeedsConsent { consent, summary, .. }) => {
                Err(self.challenge(consent, summary, token).await?)
            }
        }
    }

    /// Whether the command may go ahead without asking. A waiver is used up by this.
    async fn is_excused(&self, ask: Ask) -> Result<bool, Failure> {
        match ask {
            Ask::Always => Ok(false),
            Ask::UnlessWaived => {
                self.ask_session(|reply| SessionMsg::Waiver(Some(false), reply)).await
            }
            Ask::InDialog => Ok(!self.has_dialog()),
        }
    }

    /// Passes if the user has agreed to `consent`. The caller spends the token once it has acted.
    pub(super) async fn require(
        &mut self,
        consent: Consent,
        summary: String,
        token: Option<ConfirmToken>,
    ) -> Result<(), Failure> {
        if self.given_consent(token).await? == Some(consent) {
            return Ok(());
        }
        Err(self.challenge(consent, summary, token).await?)
    }

    pub(super) fn spend(&self, token: Option<ConfirmToken>) {
        if let Some(token) = token {
            self.actor.tell(SessionMsg::Spend(token));
        }
    }

    /// What the user has agreed to. A client with a dialog must use it: its tokens are ignored, because
    /// the model could pass one back without asking anybody.
    async fn given_consent(&self, token: Option<ConfirmToken>) -> Result<Option<Consent>, Failure> {
        match (&self.dialog, token) {
            (Dialog::Accepted(subject), _) => Ok(subject.consent()),
            (Dialog::Unavailable, Some(token)) => {
                self.ask_session(|reply| SessionMsg::Redeem(token, reply)).await
            }
            _ => Ok(None),
        }
    }

    /// Has the bridge ask its user, and then repeat the call with their answer, whatever that is.
    pub(super) fn ask_in_dialog(&mut self, consent: Consent, summary: String) -> Failure {
        let patience_ms = millis(self.hub.config().dialog_patience);
        self.question = Some(Question {
            subject: Subject::of(consent),
            summary,
            patience_ms,
            is_optional: true,
        });
        Code::UserConfirmationRequired
            .because("This needs your user's consent.")
            .hint("Call again.")
    }

    /// Builds the failure that asks for consent, with a question for the dialog or with a new token.
    async fn challenge(
        &mut self,
        consent: Consent,
        summary: String,
        token: Option<ConfirmToken>,
    ) -> Result<Failure, Failure> {
        let failure = Code::UserConfirmationRequired.because("This needs your user's consent.");
        if self.has_dialog() {
            let patience_ms = millis(self.hub.config().dialog_patience);
            self.question = Some(Question {
                subject: Subject::of(consent),
                summary,
                patience_ms,
                is_optional: false,
            });
            return Ok(failure.hint("What was to be confirmed has changed meanwhile. Call again."));
        }
        if token.is_some() {
            return Ok(Code::ConfirmTokenInvalid.because(
                "The token is spent, has expired, or is for another session or request.",
            ));
        }
        let confirm_token = self.ask_session(|reply| SessionMsg::Mint(consent, reply)).await?;
        let step = ConsentStep { needs_user_confirmation: true, confirm_token, summary };
        Ok(Failure { consent: Some(Box::new(step)), ..failure })
    }
}
