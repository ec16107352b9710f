//! A core that needs no session: a user's service under systemd, launchd or Windows' task scheduler.

mod definition;

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::{Context, ensure};
use waystation_sqlite::disk::{remove_if_there, replace_synced};

use super::{
    SERVER, Site, quoted,
    receipt::{self, Receipt},
    user_file::missing_folders,
};
use crate::{
    process::{CLIENT_VARIABLES, spawn_apart},
    root::{DataRoot, Lock, variable},
};

const RESTART_PAUSE: Duration = Duration::from_secs(2);

pub struct Service {
    /// Each data root has its own.
    pub name: String,
    /// The definition. The service is installed for as long as this is there.
    pub file: PathBuf,
    environment_file: PathBuf,
}

/// A call of the service manager.
pub struct Step {
    words: Vec<String>,
    may_fail: bool,
}

fn step(words: &[&str]) -> Step {
    Step { words: words.iter().map(|word| word.to_string()).collect(), may_fail: false }
}

impl Step {
    fn optional(self) -> Self {
        Self { may_fail: true, ..self }
    }

    pub fn line(&self) -> String {
        self.words.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(" ")
    }

    pub fn run(&self) -> anyhow::Result<()> {
        let run = || {
            let done = Command::new(&self.words[0])
                .args(&self.words[1..])
                .stdin(Stdio::null())
                .output()?;
            ensure!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr).trim());
            Ok(())
        };
        let outcome = run().with_context(|| format!("`{}` failed", self.line()));
        if self.may_fail { Ok(()) } else { outcome }
    }
}

impl Service {
    pub fn of(site: &Site) -> Self {
        let digest = sha1_smol::Sha1::from(site.root.dir.as_os_str().as_encoded_bytes())
            .digest()
            .to_string();
        let name =
            if site.root.is_default { SERVER.into() } else { format!("{SERVER}-{}", &digest[..8]) };
        let file = if cfg!(windows) {
            task_file(&site.root)
        } else if cfg!(target_os = "macos") {
            site.home.join(format!("Library/LaunchAgents/{name}.plist"))
        } else {
            let config =
                variable("XDG_CONFIG_HOME").map_or(site.home.join(".config"), PathBuf::from);
            config.join(format!("systemd/user/{name}.service"))
        };
        Self { name, file, environment_file: environment_file(&site.root) }
    }

    pub fn is_installed(&self) -> bool {
        self.file.exists()
    }

    pub fn definition(&self, site: &Site) -> anyhow::Result<String> {
        let words = site.words(&[]);
        Ok(if cfg!(windows) {
            ensure!(
                words.iter().all(|word| word.matches('%').count() < 2),
                "the task scheduler would take the % in a path for a variable"
            );
            definition::task_scheduler(&user()?, &words)
        } else if cfg!(target_os = "macos") {
            definition::launchd(&self.name, &words)
        } else {
            definition::systemd(&words)
        })
    }

    pub fn write(&self, site: &Site) -> anyhow::Result<()> {
        let text = self.definition(site)?;
        let mut receipt = Receipt::load(&site.root)?;
        site.root.create()?;
        receipt.folders.extend(missing_folders(&self.file));
        receipt.save(&site.root)?;
        self.save_environment()?;

        let utf_16 =
            || format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let bytes = if cfg!(windows) { utf_16() } else { text.clone().into_bytes() };
        let folder = self.file.parent().unwrap_or(Path::new("."));
        let written = fs::create_dir_all(folder).and_then(|()| replace_synced(&self.file, &bytes));
        written.with_context(|| format!("cannot write {}", self.file.display()))
    }

    /// Keeps this shell's variables for spawned workers. They are not in the definition, which others
    /// can read through the manager, because a proxy's address may hold a password.
    fn save_environment(&self) -> anyhow::Result<()> {
        let variables: BTreeMap<_, _> =
            CLIENT_VARIABLES.iter().filter_map(|name| Some((*name, variable(name)?))).collect();
        replace_synced(&self.environment_file, &serde_json::to_vec_pretty(&variables)?)
            .with_context(|| format!("cannot write {}", self.environment_file.display()))
    }

    /// These follow [`Self::write`].
    pub fn starting_steps(&self) -> anyhow::Result<Vec<Step>> {
        let name = self.name.as_str();
        let file = &*self.file.to_string_lossy();
        Ok(if cfg!(windows) {
            vec![
                step(&["schtasks", "/Create", "/F", "/TN", name, "/XML", file]),
                step(&["schtasks", "/Run", "/TN", name]),
            ]
        } else if cfg!(target_os = "macos") {
            let domain = format!("gui/{}", user()?);
            vec![
                step(&["launchctl", "bootout", &domain, file]).optional(),
                step(&["launchctl", "bootstrap", &domain, file]),
            ]
        } else {
            let systemctl = |words: &[&str]| step(&[&["systemctl", "--user"], words].concat());
            vec![
                systemctl(&["daemon-reload"]),
                systemctl(&["enable", name]),
                systemctl(&["restart", name]),
            ]
        })
    }

    /// Removes the service. If the manager could not be told, that error is returned as a value, because
    /// the manager may never have had the service.
    pub fn remove(&self) -> anyhow::Result<Option<anyhow::Error>> {
        let name = self.name.as_str();
        let file = &*self.file.to_string_lossy();
        let stop = if cfg!(windows) {
            step(&["schtasks", "/Delete", "/F", "/TN", name])
        } else if cfg!(target_os = "macos") {
            step(&["launchctl", "bootout", &format!("gui/{}", user()?), file])
        } else {
            step(&["systemctl", "--user", "disable", "--now", name])
        };
        let told = stop.run();

        remove_if_there(&self.file).with_context(|| format!("cannot remove {file}"))?;
        remove_if_there(&self.environment_file)
            .with_context(|| format!("cannot remove {}", self.environment_file.display()))?;
        if cfg!(target_os = "linux") {
            step(&["systemctl", "--user", "daemon-reload"]).optional().run()?;
        }
        Ok(told.err())
    }
}

#[cfg(windows)]
use crate::windows::user;

#[cfg(unix)]
fn user() -> std::io::Result<String> {
    Ok(rustix::process::getuid().as_raw().to_string())
}

fn environment_file(root: &DataRoot) -> PathBuf {
    receipt::folder(root).join("service-environment.json")
}

/// The variables of the shell that installed the service. Empty if none were saved.
pub fn saved_environment(root: &DataRoot) -> BTreeMap<String, String> {
    let path = environment_file(root);
    let Ok(bytes) = fs::read(&path) else { return BTreeMap::new() };
    serde_json::from_slice(&bytes).unwrap_or_else(|error| {
        tracing::warn!("{} is damaged: {error}", path.display());
        BTreeMap::new()
    })
}

fn task_file(root: &DataRoot) -> PathBuf {
    receipt::folder(root).join("task.xml")
}

fn own_command(site: &Site, command: &[&str]) -> Command {
    let mut own = Command::new(&site.program);
    own.args(site.arguments(command))
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    own
}

/// Starts the keeper with no console.
pub fn detach_keeper(site: &Site) -> anyhow::Result<()> {
    Ok(spawn_apart(&mut own_command(site, &["service", "keep"])).map(drop)?)
}

/// Does on Windows what the other managers do themselves: runs the core for as long as it is installed.
pub fn keep(site: &Site) -> anyhow::Result<()> {
    let only_keeper = site.root.lock_file(Lock::Service)?;
    if only_keeper.try_lock().is_ok() {
        while task_file(&site.root).exists() {
            // The program may be missing for an instant, while it is replaced.
            let _ = own_command(site, &["core", "run", "--service"]).status();
            std::thread::sleep(RESTART_PAUSE);
        }
    }
    Ok(())
}
