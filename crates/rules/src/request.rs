//! What a collab can be asked. Each request names the type of its reply.

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use waystation_protocol::{
    consent::Consent,
    error::{Code, Failure},
    ids::{CollabId, SessionId},
};

use crate::{step::Step, world::World};

#[derive(Clone)]
pub struct Caller {
    pub session: SessionId,
    /// What its user has agreed to, as shown by a token or a dialog.
    pub consent: Option<Consent>,
}

impl Caller {
    /// Passes if the user has given `consent`. Otherwise the denial says what to ask them.
    pub fn require(
        &self,
        consent: Consent,
        ask: Ask,
        summary: impl FnOnce() -> String,
    ) -> Result<(), Denial> {
        if self.consent == Some(consent) {
            Ok(())
        } else {
            Err(Denial::NeedsConsent { consent, summary: summary(), ask })
        }
    }
}

/// Why a request did not run.
#[derive(Debug)]
pub enum Denial {
    Failed(Failure),
    NeedsConsent { consent: Consent, summary: String, ask: Ask },
}

impl From<Failure> for Denial {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

/// In which cases the user must be asked for a consent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ask {
    Always,
    /// `ws_allow_next_invite` can stand in for it.
    UnlessWaived,
    /// Where there is no dialog, the call itself is the answer.
    InDialog,
}

pub fn not_found(id: CollabId) -> Failure {
    Code::CollabNotFound.because(format!("This station has no collab {id}."))
}

/// Something that may change a collab. A denied request has changed nothing.
pub trait Request: Clone + Send + Sync + 'static {
    /// One mode, or `Collab` for a request that every mode takes.
    type Target;
    /// [`Caller`] if a session asks, and `()` if the core itself does.
    type Caller: Clone + Send + Sync + 'static;
    /// It is stored with the step's writes, so that a repeated call gets it again and changes
    /// nothing.
    type Reply: Serialize + DeserializeOwned + Send + 'static;

    const KIND: RequestKind = RequestKind::Ordinary;
    /// The keys around the stored reply, outermost first. They are part of the store's format.
    const STORED_UNDER: &[&str] = &[];

    /// The empty collab that this request starts from, if the station has none with this id.
    fn open(&self, _id: CollabId, _world: &World, _caller: &Self::Caller) -> Option<Self::Target> {
        None
    }

    fn run(
        self,
        target: &mut Self::Target,
        step: &mut Step,
        caller: &Self::Caller,
    ) -> Result<Self::Reply, Denial>;
}

/// What the actors must know of a request before it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestKind {
    Ordinary,
    /// It changes nothing.
    Query,
    /// It sends a message.
    Send,
    /// It may be the first that this station hears of a collab.
    Open,
    /// It opens a project's one dispatch group, or takes over the group that there is.
    OpenGroup,
}

/// A question that changes nothing.
pub trait Query: Clone + Send + Sync + 'static {
    /// One mode, or `Collab` for a query that every mode answers.
    type Target;
    type Reply: Send + 'static;

    fn run(self, target: &Self::Target, world: &World) -> Result<Self::Reply, Failure>;
}

/// The reply to a request that has nothing to report.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Done {
    Done,
}

/// A reply as the store keeps it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct StoredReply(serde_json::Value);

impl StoredReply {
    pub fn new<R: Request>(reply: &R::Reply) -> Self {
        let mut value = serde_json::json!(reply);
        for key in R::STORED_UNDER.iter().rev() {
            value = serde_json::json!({ *key: value });
        }
        Self(value)
    }

    /// Fails if the call id was first used for another kind of request.
    pub fn read<R: Request>(&self) -> Result<R::Reply, Failure> {
        let mut value = &self.0;
        for key in R::STORED_UNDER {
            value = &value[key];
        }
        R::Reply::deserialize(value).map_err(|_| {
            Code::InternalError.because("This call has already taken effect, as another request.")
        })
    }
}

/// The caller is missing from the list of sessions, as it is while the sessions' actor restarts.
pub fn unlisted() -> Failure {
    Code::ToolTimeout.because("A part of the core did not answer.")
}

impl Denial {
    /// For a caller that has nobody to ask for consent.
    pub fn into_failure(self) -> Failure {
        match self {
            Self::Failed(failure) => failure,
            Self::NeedsConsent { summary, .. } => Code::UserConfirmationRequired.because(summary),
        }
    }
}
