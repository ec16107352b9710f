//! The station's key, which is its identity.

use std::{fs, io::Write, path::Path};

use actors::{
    disk::{replace, set_aside},
    protocol::ids::StationKey,
};
use anyhow::{Context, ensure};
use iroh::SecretKey;

use crate::root::DataRoot;

/// A key that is missing beside `store`, or cannot be read, is never replaced: that would make
/// this another station.
pub fn load_or_create(root: &DataRoot, store: &Path) -> anyhow::Result<SecretKey> {
    let path = root.key_file();
    let advice =
        format!("restore it, or move it and {} aside to become a new station", store.display());
    if !path.try_exists()? {
        ensure!(!store.try_exists()?, "{} is missing; {advice}", path.display());
        let mut draft = tempfile::NamedTempFile::new_in(&root.dir)?;
        writeln!(draft, "{}", hex::encode(SecretKey::generate().to_bytes()))?;
        draft.as_file().sync_all()?;
        draft.persist_noclobber(&path)?;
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

/// `instance-id` is for scripts to read. One of another identity is set aside.
fn publish_id(root: &DataRoot, key: StationKey) -> std::io::Result<()> {
    let (path, id) = (root.id_file(), format!("{}\n", key.id()));
    match fs::read(&path) {
        Ok(before) if before == id.as_bytes() => return Ok(()),
        Ok(_) => set_aside(&path)?,
        Err(_) => {}
    }
    replace(&path, id.as_bytes()).map(drop)
}
