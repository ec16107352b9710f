//! The helper process that runs the embedding model for a core.
//!
//! It also holds the vectors and finds the nearest, so that the core stays small.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
    process::Stdio,
};

use actors::{machine::ModelProcess, net::Channel};
use waystation_memory::{
    db::{Db, Entry},
    ids::{Place, VectorNumber},
    meaning::{CANDIDATES, FromModel, Question, ToModel},
};
use waystation_model::{Model, Vectors};
use waystation_protocol::{
    config::ModelName,
    ids::{Nonce, digest},
};

use crate::{process::keep_apart, root::DataRoot};

/// How many of the nearest vectors are looked up, to find those that a filter admits.
const MAX_LOOKUPS: usize = 2_000;
/// A model is known by its vector for this text.
const PROBE: &str = "The build fails after the upgrade. 升级之后构建失败。";

pub fn start(program: &Path, root: &DataRoot, model: &ModelName) -> io::Result<ModelProcess> {
    let mut command = std::process::Command::new(program);
    command.arg("embed").arg(model.folder(&root.dir));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    keep_apart(&mut command);
    let mut child = tokio::process::Command::from(command).kill_on_drop(true).spawn()?;
    let pipes = child.stdout.take().zip(child.stdin.take()).ok_or(io::ErrorKind::BrokenPipe)?;
    Ok(ModelProcess::new(tokio::io::join(pipes.0, pipes.1), child))
}

/// Loads a model and tries it. Returns it with its fingerprint.
pub fn load(folder: &Path) -> anyhow::Result<(Model, Nonce)> {
    let model = Model::load(folder)?;
    let bytes: Vec<_> = model.embed(PROBE)?.into_iter().map(i8::cast_unsigned).collect();
    Ok((model, Nonce(digest(&[&bytes]))))
}

/// Answers on standard output until the input ends, as it does when the core dies.
pub async fn serve(folder: &Path) -> io::Result<()> {
    let failed = |error: anyhow::Error| FromModel::Failed(format!("{error:#}"));
    let mut core = Channel::new(Box::new(tokio::io::join(tokio::io::stdin(), tokio::io::stdout())));
    let (model, fingerprint) = match load(folder) {
        Ok(loaded) => loaded,
        Err(error) => return core.send(&failed(error)).await,
    };
    core.send(&FromModel::Ready(fingerprint)).await?;

    let mut stores = BTreeMap::<PathBuf, Index>::new();
    while let Ok(request) = core.expect().await {
        let answer = match request {
            ToModel::Record(text) => model.embed(&text).map(FromModel::Vector),
            ToModel::Question(question) => {
                let index = stores.entry(question.store.clone()).or_default();
                index.nearest(&model, &question).map(FromModel::Nearest)
            }
        };
        core.send(&answer.unwrap_or_else(failed)).await?;
    }
    Ok(())
}

/// A copy of one store's vectors. It keeps those that the store has dropped, which lead to no record.
#[derive(Default)]
struct Index {
    last: VectorNumber,
    places: BTreeMap<Place, (Vec<VectorNumber>, Vectors)>,
}

impl Index {
    fn catch_up(&mut self, db: &Db) -> rusqlite::Result<()> {
        let last = db.last_vector()?;
        // An earlier store has been put in this one's place.
        if last < self.last {
            *self = Self::default();
        }
        db.each_vector(std::mem::replace(&mut self.last, last), |number, place, vector| {
            let (numbers, vectors) = self.places.entry(place).or_default();
            numbers.push(number);
            vectors.push(&vector);
        })
    }

    fn nearest(&mut self, model: &Model, question: &Question) -> anyhow::Result<Vec<(Entry, f32)>> {
        let asked = model.embed(&question.text)?;
        // The store is open only for this moment, because a reader would hold up its erasing.
        let db = Db::read_only(&question.store)?;
        db.view(|| self.catch_up(&db))?;

        let mut scored = Vec::new();
        for (numbers, vectors) in
            [Place::GLOBAL, question.place].iter().filter_map(|it| self.places.get(it))
        {
            scored.extend(
                vectors
                    .nearest(&asked, MAX_LOOKUPS)
                    .into_iter()
                    .map(|(at, cosine)| (numbers[at], cosine)),
            );
        }
        scored.sort_by(|(_, one), (_, other)| other.total_cmp(one));

        let mut found = Vec::new();
        db.view(|| {
            for (number, cosine) in scored {
                let entry =
                    db.entry_of_vector(number)?.filter(|entry| question.filter.admits(*entry));
                found.extend(entry.map(|entry| (entry, cosine)));
                if found.len() == CANDIDATES {
                    break;
                }
            }
            Ok(())
        })?;
        Ok(found)
    }
}
