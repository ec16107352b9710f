//! For the one writer of `station.db`.

use waystation_sqlite::StoreError;
use waystation_store::batch::Job;

use crate::runtime::Reply;

pub enum StoreMsg {
    Run(Box<dyn Job>),
    /// Follows the jobs that were already waiting.
    Flush,
    /// Looks whether the database's files are still there, as each commit does.
    CheckFiles,
    /// Leaves nothing in the files of what has been deleted. All other work waits meanwhile.
    Scrub(Reply<Result<(), StoreError>>),
}
