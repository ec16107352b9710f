//! The types that cross a boundary: a socket, the store, the config file or a tool result.
//!
//! Their serialised forms are public. Add fields and variants; never rename or remove one.

pub mod admin;
pub mod ask;
pub mod beacon;
pub mod blocks;
pub mod budget;
pub mod config;
pub mod consent;
pub mod contact;
pub mod count;
pub mod delivery;
pub mod direct;
pub mod dispatch;
pub mod error;
pub mod files;
pub mod git;
pub mod glob;
pub mod ids;
pub mod ipc;
pub mod landing;
pub mod ledger;
pub mod log;
pub mod mail;
pub mod markup;
pub mod memory;
pub mod memory_draft;
pub mod memory_sync;
pub mod memory_write;
pub mod mode;
pub mod notice;
pub mod order;
pub mod pairing;
pub mod peer;
pub mod person;
pub mod query;
pub mod schema;
pub mod session;
pub mod sharing;
pub mod signed;
pub mod spending;
pub mod status_file;
pub mod task;
pub mod task_status;
pub mod task_view;
pub mod term;
pub mod text;
pub mod time;
pub mod worker_name;
pub mod workspace;
pub mod worktree;

/// This release.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The oldest release that this one exchanges mail with.
pub const OLDEST_PEER: semver::Version = semver::Version::new(0, 2, 0);

/// `VERSION`, to compare with another.
pub fn release() -> semver::Version {
    VERSION.parse().expect("Cargo has checked the version")
}

/// Serialises one of our own types.
pub fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("our types have string keys and no failing serialiser")
}

/// For a field that is left out while it has its default.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Gives a type the serde form of its `Display` and `FromStr`.
macro_rules! serde_as_text {
    ($($name:ty),+) => {$(
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
                out.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                String::deserialize(input)?.parse().map_err(serde::de::Error::custom)
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(self, f)
            }
        }
    )+};
}

pub(crate) use serde_as_text;

/// For a flag that is left out while it is off.
pub fn is_false(flag: &bool) -> bool {
    !flag
}
