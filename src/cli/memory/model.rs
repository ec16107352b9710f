//! `waystation memory model`. Nothing else in waystation fetches a model.

use std::{fs, io::Write, path::Path, process::ExitCode, sync::Arc, time::Duration};

use anyhow::{Context, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use reqwest::StatusCode;
use serde::Serialize;
use waystation_model::FILES;
use waystation_protocol::{
    admin::MemoryCommand,
    config::{ModelName, expand_home, with_value},
};
use waystation_sqlite::disk::remove_if_there;

use super::{LocalMemory, Report};
use crate::person::Shell;
use crate::{
    cli::output::Output,
    core::model,
    data,
    root::{DataRoot, variable},
};

const DEFAULT: &str = "ibm-granite/granite-embedding-278m-multilingual";
const HUB: &str = "https://huggingface.co";
/// A download fails once nothing has come for this long.
const STALL_LIMIT: Duration = Duration::from_secs(120);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Fetch an embedding model from the Hugging Face hub, and recall by meaning with it
    Install {
        /// Its name on the hub, or a folder that has its files
        #[arg(default_value = DEFAULT)]
        name: String,
    },
    /// Make the records' vectors again
    Rebuild,
    /// Go back to recall by words, and delete the vectors and the fetched models
    Remove,
}

#[derive(Serialize)]
struct Outcome {
    model: Option<ModelName>,
}

impl Command {
    pub(super) async fn run(
        self,
        memory: &LocalMemory<'_>,
        output: Output,
    ) -> anyhow::Result<ExitCode> {
        let root = memory.root;
        ensure!(
            Shell::here() != Shell::Worker,
            "this is a worker's shell, and only a person changes the model"
        );
        let model = match &self {
            Self::Install { name } => Some(install(root, name).await?),
            Self::Rebuild => {
                let model = root.usable_config()?.memory.model;
                let name =
                    model.context("there is no model; run `waystation memory model install`")?;
                model::load(&name.folder(&root.dir))
                    .context("the vectors are kept, because the model fails")?;
                Some(name)
            }
            Self::Remove => None,
        };
        let name = model.as_ref().map(|model| model.0.as_str());
        root.write_config(|bytes| with_value(bytes, ModelName::KEY, name))
            .map_err(anyhow::Error::msg)?;
        memory.submit(MemoryCommand::Reindex).await?;

        if model.is_none() {
            for file in data::model_files(root) {
                remove_if_there(&file)
                    .with_context(|| format!("cannot remove {}", file.display()))?;
                // This fails at the first folder that is not empty.
                let _ = file
                    .ancestors()
                    .skip(1)
                    .take_while(|folder| *folder != root.dir)
                    .try_for_each(fs::remove_dir);
            }
        }
        output.report(&Report { ok: true, body: Outcome { model } }, |report| match &report.body.model {
            Some(model) => format!(
                "Recall now also goes by meaning, with {model}. The core indexes your records while it runs."
            ),
            None => "Recall now goes by words alone.".into(),
        })?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Returns the model's name for the config, once it is known to work.
async fn install(root: &DataRoot, given: &str) -> anyhow::Result<ModelName> {
    root.create()?;
    let given = given.trim();
    let path = expand_home(given.into());
    if path.is_dir() {
        let folder = std::path::absolute(path)?;
        model::load(&folder)?;
        return Ok(ModelName(folder.to_str().context("the folder's path is not Unicode")?.into()));
    }

    let name = ModelName(given.trim_start_matches(HUB).trim_matches('/').into());
    ensure!(name.is_of_hub(), "{given:?} is no folder, and no name on the hub, such as {DEFAULT}");
    let folder = name.folder(&root.dir);
    if model::load(&folder).is_ok() {
        return Ok(name);
    }

    // The model takes its place only when it is whole and works.
    let models = root.dir.join(ModelName::FOLDER);
    let draft = models.join(ModelName::DRAFT);
    let _ = fs::remove_dir_all(&draft);
    let fetched = fetch(&name, &draft).await.and_then(|()| model::load(&draft).map(drop));
    if let Err(error) = fetched {
        let _ = fs::remove_dir_all(&draft);
        return Err(error.context(format!("{name} is not installed")));
    }
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    fs::rename(&draft, &folder)?;
    Ok(name)
}

async fn fetch(name: &ModelName, folder: &Path) -> anyhow::Result<()> {
    let _ = Arc::unwrap_or_clone(iroh::tls::default_provider()).install_default();
    let client = reqwest::Client::builder()
        .connect_timeout(STALL_LIMIT)
        .read_timeout(STALL_LIMIT)
        .build()?;
    let hub = variable("HF_ENDPOINT").unwrap_or(HUB.into());
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left")?;

    for file in FILES {
        let url = format!("{}/{name}/resolve/main/{file}", hub.trim_end_matches('/'));
        let mut response = client.get(&url).send().await?;
        match response.status() {
            StatusCode::OK => {}
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::NOT_FOUND => {
                bail!("the hub has no public model of that name with the file {file}")
            }
            status => bail!("{url} answers {status}"),
        }

        let path = folder.join(file);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        let mut written = fs::File::create(&path)?;
        let bar = ProgressBar::new(response.content_length().unwrap_or(0))
            .with_style(style.clone())
            .with_message(file);
        while let Some(bytes) = response.chunk().await? {
            written.write_all(&bytes)?;
            bar.inc(bytes.len() as u64);
        }
        written.sync_all()?;
        bar.finish_and_clear();
        // The first file says whether the large ones are worth fetching.
        waystation_model::check_kind(folder)?;
    }
    Ok(())
}
