//! Fuzz targets for the parsers. `fuzz/run` builds them into a program with libFuzzer, and the tests
//! run each on its seeds and its findings.
//!
//! No target starts a process, opens a socket or a file that its input names, or prints anything.

mod arguments;
mod globs;
mod hook_input;
mod imports;
mod local_frames;
mod log_entries;
mod pairing_codes;
mod peer_frames;
mod round_trip;
mod scene;
mod seeds;
mod side;
mod station;
#[cfg(test)]
mod tests;

#[derive(Clone, Copy, strum::Display, strum::EnumIter, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
enum Target {
    PeerFrames,
    LogEntries,
    LocalFrames,
    PairingCodes,
    HookInput,
    Arguments,
    Globs,
    Imports,
}

impl Target {
    /// Returns whether `input` was accepted. It panics if the input breaks a promise.
    fn run(self, input: &[u8]) -> bool {
        match self {
            Self::PeerFrames => peer_frames::run(input),
            Self::LogEntries => log_entries::run(input),
            Self::LocalFrames => local_frames::run(input),
            Self::PairingCodes => pairing_codes::run(input),
            Self::HookInput => hook_input::run(input),
            Self::Arguments => arguments::run(input),
            Self::Globs => globs::run(input),
            Self::Imports => imports::run(input),
        }
    }

    /// The inputs that the fuzzer starts from. The target accepts each of them.
    fn seeds(self) -> Vec<Vec<u8>> {
        match self {
            Self::PeerFrames => peer_frames::seeds(),
            Self::LogEntries => log_entries::seeds(),
            Self::LocalFrames => local_frames::seeds(),
            Self::PairingCodes => pairing_codes::seeds(),
            Self::HookInput => hook_input::seeds(),
            Self::Arguments => arguments::seeds(),
            Self::Globs => globs::seeds(),
            Self::Imports => imports::seeds(),
        }
    }
}

#[cfg(not(test))]
mod program {
    use std::{env, fs, io, path::Path, process, sync::LazyLock};

    use strum::IntoEnumIterator;

    use super::Target;

    static TARGET: LazyLock<Target> = LazyLock::new(|| {
        let name = env::var("FUZZ_TARGET").unwrap_or_default();
        name.parse().expect("FUZZ_TARGET names a target")
    });

    libfuzzer_sys::fuzz_target!(init: start(), |input: &[u8]| {
        TARGET.run(input);
    });

    /// With `FUZZ_WRITE_SEEDS` set to a folder, the program only writes the seeds there.
    fn start() {
        if let Some(corpus) = env::var_os("FUZZ_WRITE_SEEDS") {
            write_seeds(Path::new(&corpus)).expect("the seeds can be written");
            process::exit(0);
        }
        LazyLock::force(&TARGET);
    }

    fn write_seeds(corpus: &Path) -> io::Result<()> {
        for target in Target::iter() {
            let folder = corpus.join(target.to_string());
            fs::create_dir_all(&folder)?;
            for (number, seed) in target.seeds().iter().enumerate() {
                fs::write(folder.join(format!("seed-{number}")), seed)?;
            }
        }
        Ok(())
    }
}
