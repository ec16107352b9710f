//! Messages for the one writer of `station.db`.

use std::time::Duration;

use waystation_sqlite::StoreError;
use waystation_store::batch::Job;

use crate::runtime::Reply;

pub enum StoreMsg {
    Run(Box<dyn Job>),
    /// Commit the waiting jobs. It queues behind other jobs, so that they share a commit.
    Flush,
    /// Deferred work is left. Its next part is to be done after this pause.
    ResumeIn(Duration),
    /// Looks whether the database's files are still there, as each commit does.
    CheckFiles,
    /// Clears all that has been deleted out of the files. All other work waits meanwhile.
    Scrub(Reply<Result<(), StoreError>>),
}
