//! Runs the embedding model in a helper process, and gives each live record a vector.
//!
//! Records are embedded one at a time, each in a message of its own, so that a question waits for one at most.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use waystation_memory::{
    db::Db,
    meaning::{self, FromModel, Nearest, Question, ToModel, Tuning},
};
use waystation_protocol::{config::ModelName, error::Failure, ids::Nonce};
use waystation_rules::timing::Due;
use waystation_sqlite::Durability;

use crate::{
    directory::ModelState,
    hub::Hub,
    machine::ModelProcess,
    messages::ModelMsg,
    runtime::{Actor, Cx, Fault, Kind},
};

/// The helper ends once it has had nothing to do for this long.
const IDLE: Duration = Duration::from_secs(15 * 60);
/// A helper that takes longer to load or to answer is ended.
const ANSWER_LIMIT: Duration = Duration::from_secs(120);
const RETRY_PAUSE: Duration = Duration::from_secs(60);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Timer {
    Idle,
    /// Until it fires, a model that has failed is not loaded again.
    Retry,
}

struct Helper {
    process: ModelProcess,
    fingerprint: Nonce,
    /// The stores whose vectors are known to be this model's.
    adopted: BTreeSet<PathBuf>,
}

pub(crate) struct Embedder {
    hub: Hub,
    model: Option<ModelName>,
    helper: Option<Helper>,
    /// The stores that may have records without vectors.
    pending: BTreeSet<PathBuf>,
    /// A `Continue` is in the mailbox.
    is_continuing: bool,
}

impl Actor for Embedder {
    const KIND: Kind = Kind::Model;
    type Args = Hub;
    type Msg = ModelMsg;
    type Timer = Timer;

    async fn start(cx: &mut Cx<Self>, hub: Hub) -> Result<Self, Fault> {
        hub.directory.model.store(Arc::default());
        cx.me.tell(ModelMsg::Outdated);
        Ok(Self { hub, model: None, helper: None, pending: BTreeSet::new(), is_continuing: false })
    }

    async fn handle(&mut self, cx: &mut Cx<Self>, msg: ModelMsg) -> Result<(), Fault> {
        let configured = self.hub.config().memory.model_in_use().cloned();
        if configured != self.model || matches!(msg, ModelMsg::Reset) {
            self.model = configured;
            self.end_helper(ModelState::Cold);
            cx.disarm(&Timer::Retry);
            self.pending.insert(self.hub.synced_dir());
        }
        let Some(model) = self.model.clone() else {
            self.is_continuing = false;
            if let ModelMsg::Nearest(_, reply) = msg {
                reply.send(None);
            }
            return Ok(());
        };

        match msg {
            ModelMsg::Outdated | ModelMsg::Reset => {}
            ModelMsg::Pending(dir) => _ = self.pending.insert(dir),
            ModelMsg::Continue => {
                self.is_continuing = false;
                // A store that fails is tried again at its next write.
                if let Some(dir) = self.pending.pop_first()
                    && self.embed_next(cx, &model, &dir).await.unwrap_or(false)
                {
                    self.pending.insert(dir);
                }
            }
            ModelMsg::Warm => _ = self.helper(cx, &model).await,
            ModelMsg::Nearest(_, reply) if reply.is_abandoned() => {}
            ModelMsg::Nearest(question, reply) => {
                reply.send(self.nearest(cx, &model, question).await)
            }
        }
        self.go_on(cx);
        Ok(())
    }

    async fn timer(&mut self, cx: &mut Cx<Self>, timer: Timer) -> Result<(), Fault> {
        match timer {
            Timer::Idle if self.helper.is_some() => self.end_helper(ModelState::Cold),
            Timer::Idle => {}
            Timer::Retry => self.go_on(cx),
        }
        Ok(())
    }
}

impl Embedder {
    fn go_on(&mut self, cx: &Cx<Self>) {
        if !self.pending.is_empty() && !self.is_continuing && !cx.is_armed(&Timer::Retry) {
            self.is_continuing = true;
            cx.me.tell(ModelMsg::Continue);
        }
    }

    fn end_helper(&mut self, state: ModelState) {
        self.helper = None;
        self.hub.directory.model.store(Arc::new(state));
    }

    fn fail(&mut self, cx: &mut Cx<Self>, cause: String) {
        let state = ModelState::Failed(cause.clone());
        if **self.hub.directory.model.load() != state {
            tracing::warn!("recall goes by words alone, because the model fails: {cause}");
        }
        self.end_helper(state);
        cx.arm(Timer::Retry, Due::In(RETRY_PAUSE));
    }

    /// The helper, which is started if need be.
    async fn helper(&mut self, cx: &mut Cx<Self>, model: &ModelName) -> Option<&mut Helper> {
        if self.helper.is_none() && !cx.is_armed(&Timer::Retry) {
            match start(&self.hub, model).await {
                Ok(helper) => {
                    self.helper = Some(helper);
                    self.hub.directory.model.store(Arc::new(ModelState::Warm));
                }
                Err(cause) => self.fail(cx, cause),
            }
        }
        cx.arm(Timer::Idle, Due::In(IDLE));
        self.helper.as_mut()
    }

    /// Asks about the store in `dir`. A helper that has died is replaced once.
    async fn ask(
        &mut self,
        cx: &mut Cx<Self>,
        model: &ModelName,
        dir: &Path,
        request: ToModel,
    ) -> Option<FromModel> {
        let hub = self.hub.clone();
        for is_last_try in [false, true] {
            // A store that is new to the helper may lack vectors, or lose them when it is adopted.
            if self.helper.as_ref().is_none_or(|helper| !helper.adopted.contains(dir)) {
                self.pending.insert(dir.into());
            }
            let helper = self.helper(cx, model).await?;
            adopt(&hub, helper, model, dir).await.ok()?;
            let _ = helper.process.channel.send(&request).await;
            match answer(&hub, &mut helper.process).await {
                Ok(answer) => {
                    if let FromModel::Failed(cause) = &answer {
                        tracing::warn!("the model cannot handle one text: {cause}");
                    }
                    return Some(answer);
                }
                Err(cause) if is_last_try => self.fail(cx, cause),
                Err(_) => self.end_helper(ModelState::Cold),
            }
        }
        None
    }

    async fn nearest(
        &mut self,
        cx: &mut Cx<Self>,
        model: &ModelName,
        mut question: Question,
    ) -> Option<Nearest> {
        let tuning = Tuning::of(model);
        let dir = question.store.clone();
        question.text.insert_str(0, tuning.question_prefix);
        match self.ask(cx, model, &dir, ToModel::Question(question)).await? {
            FromModel::Nearest(found) => Some(Nearest { found, tuning }),
            _ => None,
        }
    }

    /// Returns whether the store may have more to embed.
    async fn embed_next(
        &mut self,
        cx: &mut Cx<Self>,
        model: &ModelName,
        dir: &Path,
    ) -> Result<bool, Failure> {
        let hub = self.hub.clone();
        if self.helper.is_none() {
            let name = model.clone();
            if hub.with_memory_in(dir.into(), move |db| db.count_without_vector(&name)).await? == 0
            {
                return Ok(false);
            }
            self.helper(cx, model).await;
        }
        let Some(helper) = &mut self.helper else { return Ok(true) };
        // The store may have been replaced since it was last adopted.
        helper.adopted.remove(dir);
        adopt(&hub, helper, model, dir).await?;

        let Some(stored) = hub.with_memory_in(dir.into(), Db::next_without_vector).await? else {
            return Ok(false);
        };
        let text =
            format!("{}{}", Tuning::of(model).record_prefix, meaning::text_of(&stored.record));
        let vector = match self.ask(cx, model, dir, ToModel::Record(text)).await {
            Some(FromModel::Vector(vector)) => Some(vector),
            // This record is left to its words, so that it holds up no other.
            Some(_) => None,
            None => return Ok(true),
        };
        let keep = move |db: &Db| {
            db.transact(Durability::Lazy, || db.keep_vector(stored.seq, vector.as_deref()))
        };
        hub.with_memory_in(dir.into(), keep).await?;
        Ok(true)
    }
}

async fn start(hub: &Hub, model: &ModelName) -> Result<Helper, String> {
    let started = hub.env.memory.start_model(model);
    let mut process = started.map_err(|error| format!("its process does not start: {error}"))?;
    match answer(hub, &mut process).await? {
        FromModel::Ready(fingerprint) => {
            Ok(Helper { process, fingerprint, adopted: BTreeSet::new() })
        }
        FromModel::Failed(cause) => Err(cause),
        _ => Err("its process gives the wrong kind of answer".into()),
    }
}

async fn answer(hub: &Hub, process: &mut ModelProcess) -> Result<FromModel, String> {
    match hub.time().within(ANSWER_LIMIT, process.channel.expect()).await {
        Some(Ok(answer)) => Ok(answer),
        Some(Err(_)) => Err("its process has ended".into()),
        None => Err("its process does not answer".into()),
    }
}

/// Vectors of two models cannot be compared, so this comes before any use of a store.
async fn adopt(
    hub: &Hub,
    helper: &mut Helper,
    model: &ModelName,
    dir: &Path,
) -> Result<(), Failure> {
    if !helper.adopted.contains(dir) {
        let (name, fingerprint) = (model.clone(), helper.fingerprint);
        let adopt =
            move |db: &Db| db.transact(Durability::Lazy, || db.adopt_model(&name, fingerprint));
        hub.with_memory_in(dir.into(), adopt).await?;
        helper.adopted.insert(dir.into());
    }
    Ok(())
}
