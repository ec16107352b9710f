//! Which machine has a database open.
//!
//! SQLite's log needs memory that all its users share, so two machines would corrupt one database.
//! Locks do not keep them apart, because many network file systems keep locks to each machine.
//! So a file beside the database names its owner, for as long as the database has a log.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use waystation_protocol::to_json;

use crate::{OpenError, disk::replace, log_of, network_file_system, paths::beside};

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Owner {
    host: String,
    /// Tells apart two machines of one name, where the system has an id. It is a hash of that id.
    machine: String,
    /// Whether the owner sees the folder on a network file system. The machine that serves the
    /// folder sees a local disk.
    is_on_network: bool,
}

impl Owner {
    fn this_machine(database: &Path) -> Self {
        let id = fs::read("/etc/machine-id").unwrap_or_default();
        let file = owner_file(database);
        Self {
            host: sysinfo::System::host_name().unwrap_or_default(),
            machine: hex::encode(&blake3::derive_key("waystation store owner", &id)[..8]),
            is_on_network: file.parent().and_then(network_file_system).is_some(),
        }
    }

    /// Checks that this machine may use a database whose owner's file holds `recorded`.
    fn check(&self, file: &Path, recorded: &[u8]) -> Result<(), OpenError> {
        let (host, is_on_network) = match serde_json::from_slice::<Self>(recorded) {
            Ok(owner) if owner.host == self.host && owner.machine == self.machine => return Ok(()),
            Ok(owner) => (owner.host, owner.is_on_network),
            // Its owner may be writing it at this moment.
            Err(_) => ("unknown".into(), false),
        };

        // If both see a local disk, the folder was copied or the machine was renamed, which is
        // safe.
        if is_on_network || self.is_on_network {
            return Err(OpenError::Elsewhere { host, file: file.into() });
        }
        Ok(())
    }
}

pub fn owner_file(database: &Path) -> PathBuf {
    beside(database, "-owner")
}

/// Fails if another machine may have `database` open. It changes nothing.
pub fn check_owner(database: &Path) -> Result<(), OpenError> {
    let file = owner_file(database);
    match fs::read(&file) {
        Ok(recorded) => Owner::this_machine(database).check(&file, &recorded),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(())
        }
        Err(error) => Err(error.into()),
    }
}

/// This machine's right to open a database.
pub struct Claim {
    file: PathBuf,
    log: PathBuf,
}

impl Claim {
    pub fn take(database: &Path) -> Result<Self, OpenError> {
        Self::take_as(&Owner::this_machine(database), database)
    }

    fn take_as(owner: &Owner, database: &Path) -> Result<Self, OpenError> {
        let file = owner_file(database);
        let record = to_json(owner);
        // Of two machines that try at once, only one can create the file.
        match File::create_new(&file) {
            Ok(created) => {
                if let Err(error) = fill(created, &record, owner.is_on_network) {
                    let _ = fs::remove_file(&file);
                    return Err(error.into());
                }
            }
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                let recorded = fs::read(&file)?;
                owner.check(&file, &recorded)?;
                if recorded != record.as_bytes() {
                    replace(&file, record.as_bytes())?;
                }
            }
            Err(error) => return Err(error.into()),
        }
        Ok(Self { file, log: log_of(database) })
    }
}

fn fill(mut file: File, record: &str, is_on_network: bool) -> io::Result<()> {
    file.write_all(record.as_bytes())?;

    // On a network, a file that a crash had left empty would keep this machine out too.
    if is_on_network {
        file.sync_all()?;
    }
    Ok(())
}

impl Drop for Claim {
    fn drop(&mut self) {
        // The last connection to close deletes the log. While it is there, one may still be open.
        if self.log.try_exists().is_ok_and(|exists| !exists) {
            let _ = fs::remove_file(&self.file);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn machine(host: &str, id: &str, is_on_network: bool) -> Owner {
        Owner { host: host.into(), machine: id.into(), is_on_network }
    }

    #[test]
    fn a_second_machine_is_kept_out_if_either_reaches_the_folder_over_a_network() {
        for (first, second, is_let_in) in [
            (machine("desk", "1", true), machine("laptop", "2", true), false),
            (machine("desk", "1", false), machine("laptop", "2", true), false),
            (machine("desk", "1", true), machine("laptop", "2", false), false),
            (machine("desk", "1", true), machine("desk", "2", true), false),
            (machine("desk", "1", true), machine("desk", "1", true), true),
            (machine("desk", "1", false), machine("laptop", "2", false), true),
        ] {
            let folder = tempfile::tempdir().unwrap();
            let database = folder.path().join("station.db");
            let _held = Claim::take_as(&first, &database).unwrap();
            let taken = Claim::take_as(&second, &database);
            assert_eq!(taken.is_ok(), is_let_in, "{} after {}", to_json(&second), to_json(&first));
        }
    }

    #[test]
    fn a_claim_lasts_for_as_long_as_the_log() {
        let folder = tempfile::tempdir().unwrap();
        let database = folder.path().join("station.db");
        let desk = machine("desk", "1", true);
        let laptop = machine("laptop", "2", true);
        fs::write(log_of(&database), "").unwrap();
        drop(Claim::take_as(&desk, &database).unwrap());
        assert!(Claim::take_as(&laptop, &database).is_err());
        fs::remove_file(log_of(&database)).unwrap();
        drop(Claim::take_as(&desk, &database).unwrap());
        assert!(Claim::take_as(&laptop, &database).is_ok());
    }
}
