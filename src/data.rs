//! Deleting what the data root holds. Files are named one by one, because the root may be a folder that
//! holds others, such as those of the Node product.

use std::{
    fs,
    path::{Path, PathBuf},
};

use actors::files::blobs;
use anyhow::Context;
use strum::IntoEnumIterator;
use waystation_memory::db::FILE_NAME;
use waystation_protocol::config::{Config, ModelName};
use waystation_sqlite::{
    disk::{listed, read_if_there, remove_if_there},
    old_logs_of, owner_file,
};

use crate::{
    core::{identity::purge_store, logs::Logs, status_files, workers},
    missed,
    root::{DataRoot, Lock},
};

/// The files, other than the store, that hold anything about collabs.
pub fn collab_files(root: &DataRoot, config: &Config) -> Vec<PathBuf> {
    let archives = listed(&root.archive_dir()).filter(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_archive =
            name.split_once(".json.gz").is_some_and(|(id, _)| id.parse::<uuid::Uuid>().is_ok());
        // A core that ends while it writes an archive leaves the draft, with the mail in it.
        is_archive || name.starts_with(".tmp")
    });
    let mut files: Vec<_> = archives.collect();
    files.extend(
        listed(&status_files::folder(root)).filter(|path| status_files::read(path).is_some()),
    );

    let mirror = root.dir.join(&config.dispatch.state_path.0);
    if read_if_there(&mirror).is_ok_and(|bytes| actors::is_mirror(&bytes)) {
        files.push(mirror);
    }
    for folder in blobs::folders(&root.dir) {
        files.extend(listed(&folder));
    }
    files.extend(old_logs_of(&root.store_file()));
    files.extend(workers::logs(root));
    files.extend(workers::repositories::packs::files(root));
    // An identity that was reset keeps its collabs and their mail there.
    files.extend(crate::core::identity::former_files(root));
    files
}

/// Deletes all collabs and mail. No core may be running.
pub fn purge_collabs(root: &DataRoot, config: &Config) -> anyhow::Result<()> {
    purge_store(root)?;
    remove(root, collab_files(root, config))
}

/// Where hooks and bridges leave files.
fn client_folders(root: &DataRoot) -> [PathBuf; 4] {
    [missed::folder(&root.dir), root.callers_dir(), root.client_notes_dir(), root.codex_locks_dir()]
}

/// Every file of ours in the data root, with those for identity, trust, config and memory.
pub fn all_files(root: &DataRoot, config: &Config) -> Vec<PathBuf> {
    let memory = config.memory.configured_dir(&root.dir).join(FILE_NAME);
    let mut files = collab_files(root, config);
    files.extend(old_logs_of(&memory));
    for database in [root.store_file(), memory] {
        files.extend(["db", "db-wal", "db-shm"].map(|ending| database.with_extension(ending)));
        files.push(owner_file(&database));
    }
    files.extend(Logs::new(root, &config.startup).files());
    files.extend(client_folders(root).iter().flat_map(|folder| listed(folder)));
    files.extend([root.config_file(), root.key_file(), root.id_file(), root.rules_file()]);
    files.extend([
        root.master_prompt_file(),
        root.core_file(),
        root.socket_file(),
        root.viewer_file(),
        root.viewer_key_file(),
    ]);
    files.extend(model_files(root));
    files.extend(workers::worktree::record::files(root));
    files.extend(workers::workplace::locks(root));

    files.extend(Lock::iter().map(|lock| root.lock_path(lock)));
    files.retain(|path| path.exists());
    files
}

/// The files of the models that were fetched, or partly so. Another program may have models there too.
pub fn model_files(root: &DataRoot) -> Vec<PathBuf> {
    let is_ours = |folder: &PathBuf| {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        name == ModelName::DRAFT || name.contains("--")
    };
    let models = listed(&root.dir.join(ModelName::FOLDER)).filter(is_ours);
    models.flat_map(|model| waystation_model::FILES.map(|file| model.join(file))).collect()
}

/// Removes `files`, and the folders of the root that this leaves empty.
pub fn remove(root: &DataRoot, files: Vec<PathBuf>) -> anyhow::Result<()> {
    for path in &files {
        remove_if_there(path).with_context(|| format!("cannot remove {}", path.display()))?;
    }

    let mut known = vec![root.archive_dir(), status_files::folder(root)];
    known.extend(client_folders(root));
    for path in files.iter().chain(&known).chain(&blobs::station_dirs(&root.dir)) {
        let folders = path.ancestors().take_while(|folder: &&Path| folder.starts_with(&root.dir));
        for folder in folders {
            // Only an empty folder goes.
            let _ = fs::remove_dir(folder);
        }
    }
    Ok(())
}
