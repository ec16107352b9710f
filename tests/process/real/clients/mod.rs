//! The real Codex, Gemini CLI, opencode and DSH after `setup`. Each "yes" in the table of
//! `docs/install.md` is asserted for each of them.

mod codex;
mod equipment;
mod memory;
mod workers;

/// Makes a test of each scenario for each client.
macro_rules! for_each_client {
    ($($scenario:ident),+) => {$(
        mod $scenario {
            super::for_each_client!(@ $scenario: codex Codex, gemini Gemini, opencode Opencode, dsh Dsh);
        }
    )+};
    (@ $scenario:ident: $($name:ident $client:ident),+) => {$(
        #[test]
        #[ignore = "needs tmux, and the clients that `.ci/run` installs"]
        fn $name() {
            super::$scenario(crate::real::clients::equipment::Client::$client);
        }
    )+};
}
use for_each_client;
