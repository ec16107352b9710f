//! Runs the person's `notifyCommand`. The ask is only ever its input, so no text of a session's reaches a shell.

use std::{process::Stdio, time::Duration};

use anyhow::{Context, ensure};
use tokio::io::AsyncWriteExt;
use waystation_protocol::{ask::Ask, config::Language, time::spoken, to_json};

use crate::{describe::asks::Published, process::keep_apart, root::DataRoot, words::UiLanguage};

/// A command that takes longer is killed, so that it holds up no later ask.
const LIMIT: Duration = Duration::from_secs(30);

pub async fn run(root: &DataRoot, words: &[String], ask: &Ask) -> anyhow::Result<()> {
    let language = root.read_config().map_or(Language::Auto, |config| config.language);
    let input =
        to_json(&Published::new(UiLanguage::of(language, sys_locale::get_locale), ask)) + "\n";
    let (program, arguments) = words.split_first().context("it has no words")?;

    let mut command = std::process::Command::new(program);
    command.args(arguments).current_dir(&root.dir).env("WAYSTATION_HOME", &root.dir);
    // Its output may repeat the ask, which may hold a secret, so none of it is logged.
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    keep_apart(&mut command);
    let child = tokio::process::Command::from(command).kill_on_drop(true).spawn();
    let mut child = child.with_context(|| format!("{program} cannot be started"))?;

    let running = async {
        if let Some(mut stdin) = child.stdin.take() {
            // A command need not read its input.
            let _ = stdin.write_all(input.as_bytes()).await;
        }
        child.wait().await
    };
    let status = tokio::time::timeout(LIMIT, running).await;
    let status =
        status.with_context(|| format!("{program} was killed after {}", spoken(LIMIT)))??;
    ensure!(status.success(), "{program} ended with {status}");
    Ok(())
}
