//! Checks this station's config, disk and core, and sends a real message between two sessions.

use std::{io::Write, path::Path, time::Instant};

use anyhow::ensure;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;
use waystation_memory::{db::Db, erase};
use waystation_protocol::{
    admin::{Admin, AdminAnswer, CoreHealth},
    config::Config,
    error::Failure,
    ids::{CollabId, SessionCode, StationId},
    text::Name,
};
use waystation_sqlite::{disk::read_limited, network_file_system};

use super::{Findings, Subject};
use crate::{
    bridge::{Identity, Session},
    cli::session::fetch,
    ipc::{
        self, ask_core,
        predecessor::{ADVICE, WAITING},
    },
    root::DataRoot,
};

/// Some file systems store a small file in its metadata, so a smaller write could succeed on a
/// full disk.
const PROBE_BYTES: usize = 64 * 1024;

/// A core that answers.
pub struct Core {
    pub health: CoreHealth,
    pub session: Session,
}

pub fn check_config(root: &DataRoot, found: &mut Findings) -> Option<Config> {
    let path = root.config_file().display().to_string();
    let config = match root.read_config() {
        Ok(config) => config,
        Err(error) => {
            found.fail(Subject::Config, error.to_string(), format!("correct {path}"));
            return None;
        }
    };

    for problem in &config.problems {
        found.warn(Subject::Config, problem, format!("correct it in {path}"));
    }
    if !config.unknown_keys.is_empty() {
        let keys = format!("these keys have no effect: {}", config.unknown_keys.join(", "));
        found.warn(Subject::Config, keys, "remove them, unless another program reads them");
    } else if config.problems.is_empty() {
        let has_file = root.config_file().exists();
        let detail = if has_file { path } else { "no file, so the defaults apply".into() };
        found.ok(Subject::Config, detail);
    }

    if let Some([program, ..]) = config.notify_command.as_deref()
        && which::which_in(program, std::env::var_os("PATH"), &root.dir).is_err()
    {
        let fix = format!("install it, or give its whole path in {}", root.config_file().display());
        found.warn(
            Subject::Config,
            format!("notifyCommand runs {program}, which is not found"),
            fix,
        );
    }

    let fix = "correct the file, or remove it";
    if let Err(problem) = actors::worker_rules::text_of(read_limited(&root.rules_file())) {
        found.warn(Subject::Config, problem, fix);
    }
    if let Err(error) = root.master_prompt() {
        found.warn(Subject::Config, format!("{error:#}"), fix);
    }
    Some(config)
}

/// Returns whether a core can use the data root.
pub fn check_data_root(root: &DataRoot, found: &mut Findings) -> bool {
    let write = || {
        root.create()?;
        let mut probe = tempfile::tempfile_in(&root.dir)?;
        probe.write_all(&[1; PROBE_BYTES])?;
        probe.sync_all()?;
        anyhow::Ok(())
    };
    let dir = root.dir.display();
    let written = write();
    match &written {
        Ok(()) => found.ok(Subject::DataRoot, format!("{dir} takes a synced write")),
        Err(error) => found.fail(
            Subject::DataRoot,
            format!("{dir} cannot be written: {error:#}"),
            "free some space on that disk, or make the folder writable",
        ),
    }

    warn_of_network(Subject::DataRoot, &root.dir, "WAYSTATION_HOME", found);
    if let Err(error) = root.check_not_elsewhere() {
        found.fail(Subject::DataRoot, format!("{error:#}"), local_folder("WAYSTATION_HOME"));
        return false;
    }
    written.is_ok()
}

fn warn_of_network(subject: Subject, folder: &Path, setting: &str, found: &mut Findings) {
    if let Some(kind) = network_file_system(folder) {
        let detail = format!(
            "{} is on a file system that other machines may share ({kind}). Only one machine at a \
             time can use it, and a commit is only as safe as that file system's sync",
            folder.display()
        );
        found.warn(subject, detail, local_folder(setting));
    }
}

fn local_folder(setting: &str) -> String {
    format!("set {setting} to a folder on this machine's own disk")
}

fn fix_for(root: &DataRoot, error: &anyhow::Error) -> String {
    let cause = format!("{error:#}");
    if cause.contains("is locked") {
        "close the other program that has the database open, such as sqlite3 or a backup".into()
    } else if cause.contains(WAITING) {
        ADVICE.into()
    } else if cause.contains("is full") {
        "free some space on the data root's disk".into()
    } else {
        let dir = root.dir.display();
        format!("remove that cause, and run `waystation core stop`; the log is in {dir}")
    }
}

pub async fn check_core(
    root: &DataRoot,
    config: &Config,
    found: &mut Findings,
) -> anyhow::Result<Option<Core>> {
    let health = match ask_core(root, Admin::Health).await {
        Ok(AdminAnswer::Health(health)) => health,
        other => {
            let error =
                other.err().unwrap_or_else(|| anyhow::anyhow!("it gave the wrong kind of answer"));
            found.fail(Subject::Core, format!("{error:#}"), fix_for(root, &error));
            return Ok(None);
        }
    };
    match root.live_core() {
        Some(core) if health.parked.is_empty() => {
            found.ok(Subject::Core, format!("version {}, process {}", core.app_version, core.pid))
        }
        None => found.fail(Subject::Core, "it has just exited", "see the log, then run this again"),
        Some(_) => found.fail(
            Subject::Core,
            format!("these keep failing: {}", health.parked.join(", ")),
            "see the log, then run `waystation core stop`",
        ),
    }

    let open = async |name| {
        let identity = Identity::of_command_line(Some(Name::fitted(name)))?;
        Session::open(root.clone(), identity.without_dispatch_role()).await
    };
    let session = open("doctor").await?;
    let other = open("doctor-echo").await?;
    match round_trip(root, &session, &other).await {
        Ok(ms) => found.ok(
            Subject::RoundTrip,
            format!("a message was stored and read by a second session in {ms:.1} ms"),
        ),
        Err(error) => found.fail(Subject::RoundTrip, format!("{error:#}"), fix_for(root, &error)),
    }
    other.close().await;

    check_memory(root, config, &session, found).await;
    Ok(Some(Core { health, session }))
}

async fn check_memory(root: &DataRoot, config: &Config, session: &Session, found: &mut Findings) {
    match fetch::<IgnoredAny>(session, "waystone_status", json!({})).await {
        _ if !config.memory.enabled => found.ok(Subject::Memory, "switched off"),
        Ok(_) => found.ok(Subject::Memory, "its store opens"),
        Err(error) => found.fail(Subject::Memory, format!("{error:#}"), fix_for(root, &error)),
    }

    let memory_dir = config.memory.configured_dir(&root.dir);
    if !memory_dir.starts_with(&root.dir) {
        warn_of_network(Subject::Memory, &memory_dir, "memory.dataDir", found);
    }
    check_secrets(root, config, found);
    check_model(root, config, found);
}

fn check_model(root: &DataRoot, config: &Config, found: &mut Findings) {
    let Some(name) = config.memory.model_in_use() else { return };
    match crate::core::model::load(&name.folder(&root.dir)) {
        Ok(_) => found.ok(Subject::Memory, format!("the model {name} works")),
        Err(error) => {
            let given = shlex::try_quote(&name.0).unwrap_or_default();
            found.warn(
                Subject::Memory,
                format!("recall goes by words alone, because the model {name} fails: {error:#}"),
                format!("run `waystation memory model install {given}`, or `waystation memory model remove`"),
            );
        }
    }
}

/// Names the records that release 0.2 stored with a secret.
fn check_secrets(root: &DataRoot, config: &Config, found: &mut Findings) {
    let dir = match crate::project::locate(None) {
        Some(project) => config.memory.dir(&root.dir, &project),
        None => config.memory.configured_dir(&root.dir),
    };
    // A store that cannot be read has been reported already.
    let Ok(db) = Db::read_only(&dir) else { return };
    let Ok(ids) = erase::with_secrets(&db) else { return };
    if ids.is_empty() {
        return;
    }

    let count = ids.len();
    let listed = ids.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ");
    let detail = format!(
        "records that seem to hold a secret: {count}. It is masked for the model, but still on disk"
    );
    let fix = format!(
        "replace the secret, add again what you need of the records, and run \
         `waystation memory forget {listed}`"
    );
    found.warn(Subject::Memory, detail, fix);
}

/// Sends a message in a temporary collab, and returns the milliseconds that it took.
async fn round_trip(root: &DataRoot, sender: &Session, receiver: &Session) -> anyhow::Result<f64> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Created {
        collab_id: CollabId,
    }

    let create = json!({"name": "doctor", "topic": "a test message", "lasting": false});
    let Created { collab_id: collab } = fetch(sender, "ws_create_collab", create).await?;
    let outcome = exchange(collab, sender, receiver).await;

    // The collab is removed before any error is returned, so that a failure leaves none behind.
    let ended = fetch::<IgnoredAny>(sender, "ws_end_collab", json!({"collabId": collab})).await;
    let discarded = ipc::admin(root, Admin::Discard { collab }).await;

    let ms = outcome?;
    ended?;
    discarded?;
    Ok(ms)
}

async fn exchange(collab: CollabId, sender: &Session, receiver: &Session) -> anyhow::Result<f64> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Status {
        instance_id: StationId,
        session: Own,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Own {
        session_code: SessionCode,
    }
    #[derive(Deserialize)]
    struct Inbox {
        messages: Vec<Entry>,
    }
    #[derive(Deserialize)]
    struct Entry {
        text: String,
    }

    let Status { instance_id, session } = fetch(receiver, "ws_status", json!({})).await?;
    let target = json!({"instanceId": instance_id, "targetSessionId": session.session_code});
    fetch::<IgnoredAny>(sender, "ws_invite", json!({"collabId": collab, "targets": [target]}))
        .await?;

    let approve = async |token| {
        fetch::<IgnoredAny>(
            receiver,
            "ws_approve_invite",
            json!({"collabId": collab, "approve": true, "confirmToken": token}),
        )
        .await
    };
    // If consent is switched off, the first call seats the receiver. Any other error is ignored
    // here, because the send below then fails and reports it.
    if let Err(error) = approve(None).await
        && let Ok(failure) = error.downcast::<Failure>()
        && let Some(consent) = failure.consent
    {
        approve(Some(consent.confirm_token)).await?;
    }

    let text = uuid::Uuid::new_v4().to_string();
    let began = Instant::now();
    fetch::<IgnoredAny>(sender, "ws_send_message", json!({"collabId": collab, "text": text}))
        .await?;
    let Inbox { messages } = fetch(receiver, "ws_check_inbox", json!({"collabId": collab})).await?;
    ensure!(
        messages.iter().any(|entry| entry.text == text),
        "a message was accepted, and is not in its receiver's inbox"
    );
    Ok(began.elapsed().as_secs_f64() * 1e3)
}
