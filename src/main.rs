//! The `waystation` binary: the bridge, the core's process, and the command line.

mod bridge;
mod cli;
mod collab_lookup;
mod core;
mod core_file;
mod data;
mod describe;
mod hook;
mod ipc;
mod missed;
mod person;
mod process;
mod project;
mod root;
mod setup;
mod viewer;
#[cfg(windows)]
mod windows;
mod words;

use std::process::ExitCode;

fn main() -> ExitCode {
    cli::main()
}
