//! The migrations of `station.db`.

use rusqlite_migration::M;
use waystation_sqlite::Schema;

/// The schema of `station.db`.
pub const STATION: Schema = Schema {
    migrations: &[
        M::up(include_str!("schema-1.sql")),
        M::up(include_str!("schema-2.sql")),
        M::up(include_str!("schema-3.sql")),
        M::up(include_str!("schema-4.sql")),
        M::up(include_str!("schema-5.sql")),
        M::up(include_str!("schema-6.sql")),
        M::up(include_str!("schema-7.sql")),
        M::up(include_str!("schema-8.sql")),
        M::up(include_str!("schema-9.sql")),
    ],
    is_checked_whole: true,
    // A send changes a few bytes on each of a dozen pages, and its commit syncs them whole.
    page_bytes: 2048,
};
