//! The station's key, which is its identity.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
    time::{SystemTime, UNIX_EPOCH},
};

use anyhow::{Context, ensure};
use iroh::SecretKey;
use waystation_protocol::{
    ids::{KeyFileId, StationId, StationKey},
    time::Timestamp,
};
use waystation_sqlite::{
    DbFile, FileState,
    disk::{listed, replace, set_aside, sync_folders},
    log_of,
};
use waystation_store::{retention, schema::STATION};

use crate::root::DataRoot;

/// Loads the station's key, or creates one in a new data root. A key that is missing beside `store`, or
/// cannot be read, is never replaced, because that would make this another station.
pub fn load_or_create(root: &DataRoot, store: &Path) -> anyhow::Result<SecretKey> {
    let path = root.key_file();
    let advice =
        format!("restore it, or move it and {} aside to become a new station", store.display());
    if !path.try_exists()? {
        ensure!(!store.try_exists()?, "{} is missing; {advice}", path.display());
        new_key_file(root)?.persist_noclobber(&path)?;
    }

    let text = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
    let bytes: [u8; 32] = hex::FromHex::from_hex(text.trim_ascii())
        .ok()
        .with_context(|| format!("{} is damaged; {advice}", path.display()))?;
    let secret = SecretKey::from_bytes(&bytes);
    publish_id(root, StationKey(*secret.public().as_bytes()))
        .context("cannot write instance-id")?;
    Ok(secret)
}

/// A new key, synced, in a private file that has yet to get its name.
fn new_key_file(root: &DataRoot) -> std::io::Result<tempfile::NamedTempFile> {
    let mut draft = tempfile::NamedTempFile::new_in(&root.dir)?;
    writeln!(draft, "{}", hex::encode(SecretKey::generate().to_bytes()))?;
    draft.as_file().sync_all()?;
    Ok(draft)
}

pub fn current(root: &DataRoot) -> anyhow::Result<StationId> {
    let path = root.key_file();
    ensure!(path.try_exists()?, "there is no {}, so there is no identity yet", path.display());
    let secret = load_or_create(root, &root.store_file())?;
    Ok(StationKey(*secret.public().as_bytes()).id())
}

/// Tells this key file from a copy of it, which has another inode or another time of creation. Neither
/// changes with a restart, a new address, a new host name or a renamed folder. A copy of the whole disk
/// keeps both.
pub fn key_file_id(root: &DataRoot) -> Option<KeyFileId> {
    let file = fs::metadata(root.key_file()).ok()?;
    let created = file.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    Some(KeyFileId::derive(FileState::of(&file).inode, created.unwrap_or_default()))
}

/// Gives the data root a new key, and a store without collabs or mail. No core may be running.
/// Returns the folder that has the earlier ones.
///
/// The key changes last. A new key beside the old collabs would claim seats that it does not have,
/// whereas a reset that is cut short earlier can be run again.
pub fn reset(root: &DataRoot) -> anyhow::Result<PathBuf> {
    let now = Timestamp::from(SystemTime::now()).millis();
    let former = former_folder(root).join(format!("{}-{now}", current(root)?.fingerprint()));
    let store = root.store_file();
    // Mail that this copy took is nowhere else, so it is on the disk twice before the purge.
    let files = [root.key_file(), root.id_file(), store.clone(), log_of(&store)];
    copy_into(&former, &files).with_context(|| format!("cannot write {}", former.display()))?;

    purge_store(root)?;
    // A key that is a link into synced dotfiles is replaced, and the file that it led to stays.
    new_key_file(root)?.persist(root.key_file()).context("cannot write the new key")?;
    fs::remove_file(root.id_file())?;
    Ok(former)
}

fn copy_into(folder: &Path, files: &[PathBuf]) -> std::io::Result<()> {
    fs::create_dir_all(folder)?;
    for file in files.iter().filter(|file| file.exists()) {
        let copy = folder.join(file.file_name().unwrap_or_default());
        fs::copy(file, &copy)?;
        fs::File::options().write(true).open(copy)?.sync_all()?;
    }
    sync_folders(folder, 3)
}

fn former_folder(root: &DataRoot) -> PathBuf {
    root.dir.join("former-identities")
}

/// The files that resets have set aside.
pub fn former_files(root: &DataRoot) -> impl Iterator<Item = PathBuf> + use<> {
    listed(&former_folder(root)).flat_map(|folder| listed(&folder))
}

/// Writes `instance-id`, for scripts to read. A file with another identity is set aside.
fn publish_id(root: &DataRoot, key: StationKey) -> std::io::Result<()> {
    let path = root.id_file();
    let id = format!("{}\n", key.id());
    match fs::read(&path) {
        Ok(before) if before == id.as_bytes() => return Ok(()),
        Ok(_) => set_aside(&path)?,
        Err(_) => {}
    }
    replace(&path, id.as_bytes())
}

/// Takes all collabs and mail out of the store. No core may be running.
pub fn purge_store(root: &DataRoot) -> anyhow::Result<()> {
    let store = root.store_file();
    if store.try_exists()? {
        let purge = || {
            let mut db = DbFile::check_or_create(&store, &STATION)?.open()?;
            anyhow::Ok(retention::purge(&mut db)?)
        };
        purge().with_context(|| format!("{} cannot be purged", store.display()))?;
    }
    Ok(())
}
