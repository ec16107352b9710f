//! A real network, a real disk and the real clients. These fail, not skip, if they cannot run.

mod claude;
mod disk;
mod dispatch;
mod install;
mod lan;
mod mock_api;
mod other_clients;
mod scripts;
mod setup;
mod switch;
mod terminal;
mod watching;

/// What a command line prints, which must succeed. No word of it has a space.
#[track_caller]
fn run(line: &str) -> String {
    let mut words = line.split_whitespace();
    let done = std::process::Command::new(words.next().unwrap()).args(words).output();
    let done = done.unwrap_or_else(|error| panic!("{line}: {error}"));
    assert!(done.status.success(), "{line}: {}", String::from_utf8_lossy(&done.stderr));
    String::from_utf8_lossy(&done.stdout).into()
}

/// A program that `.ci/run` has installed for the tests.
fn tool(variable: &str) -> std::path::PathBuf {
    std::env::var_os(variable)
        .unwrap_or_else(|| panic!("{variable} names a program that is for tests"))
        .into()
}

/// Runs a command line when it is dropped.
struct Undo(String);

impl Drop for Undo {
    fn drop(&mut self) {
        let mut words = self.0.split_whitespace();
        let _ = std::process::Command::new(words.next().unwrap()).args(words).status();
    }
}
