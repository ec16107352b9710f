//! The `waystation` binary: the bridge, the core's process, and the command line.

mod bridge;
mod cli;
mod core;
mod ipc;
mod missed;
mod project;
mod root;
mod setup;
#[cfg(windows)]
mod windows;

use std::process::ExitCode;

fn main() -> ExitCode {
    cli::main()
}
