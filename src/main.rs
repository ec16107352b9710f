//! The `waystation` binary: the bridge, the core's process, and the command line.

#![cfg_attr(all(feature = "fuzz", not(test)), no_main)]
#![cfg_attr(feature = "fuzz", allow(dead_code, reason = "libFuzzer's main runs only the targets"))]

mod bridge;
mod cli;
mod collab_lookup;
mod core;
mod core_file;
mod data;
mod describe;
#[cfg(any(test, feature = "fuzz"))]
mod fuzz;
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

/// musl's own allocator is slow. This one also serves SQLite.
#[cfg(target_env = "musl")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    cli::main()
}
