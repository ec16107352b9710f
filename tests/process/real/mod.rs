//! A real network, a real disk and the real clients. These fail, not skip, if they cannot run.

mod callers;
mod claude;
mod clients;
mod console;
mod disk;
mod dispatch;
mod install;
mod lan;
mod landing;
mod mock_api;
mod packages;
mod scripts;
mod setup;
mod soak;
mod team;
mod terminal;
mod watching;

/// A program that `.ci/run` has installed for the tests.
fn tool(variable: &str) -> std::path::PathBuf {
    std::env::var_os(variable)
        .unwrap_or_else(|| panic!("{variable} names a program that is for tests"))
        .into()
}
