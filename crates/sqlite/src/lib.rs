//! What both databases share: opening and migrating a file, noticing its loss, and typed statements.

pub mod columns;
pub mod disk;
mod durability;
mod error;
mod file;
mod file_state;
mod file_system;
mod open;
mod owner;
mod paths;
pub mod sql;
#[cfg(all(test, unix))]
mod tests;

pub use durability::Durability;
pub use error::{OpenError, StoreError, contain_panic};
pub use file::{DbFile, Schema, scrub};
pub use file_state::FileState;
pub use file_system::network_file_system;
pub use open::{Loss, OpenDb};
pub use owner::{check_owner, owner_file};
pub use paths::{log_of, old_logs_of};
