//! Tells a station's restart from a second core that has its key, as one in a copied data root does.
//!
//! Each start of a core is a **run**, with a random id. A data root has one run at a time. So two
//! runs that have each answered an `Ask` which was sent after the other had been heard were alive
//! together, and are in two places. No restart, change of address or late frame can look like that.

use std::net::{IpAddr, SocketAddr};

use waystation_protocol::{
    ids::{KeyFileId, RunId},
    peer::About,
};
use waystation_rules::world::KeyFiles;

/// Earlier runs are remembered because one may only be asleep.
const MAX_RUNS: usize = 16;
const _: () = assert!(MAX_RUNS > super::lines::MAX_LINES, "a run with a line is never forgotten");

/// Identifies a run. Release 0.2 sends no id, so all its runs have the key None.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RunKey(pub Option<RunId>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunState {
    /// The earliest of these that has a line gets the mail.
    Alive,
    /// A later run has appeared, and this one has not answered since.
    Superseded,
    /// It was alive at the same time as a run with a better claim. Its frames are ignored, and it gets
    /// no mail even while that run is away.
    Copy,
}

struct Run {
    key: RunKey,
    address: SocketAddr,
    key_file: Option<KeyFileId>,
    /// Every `Ask` from this number on was sent after the run had been heard.
    first_ask: u32,
    /// The highest `Ask` that it has answered.
    answered: u32,
    standing: RunState,
}

impl Run {
    fn was_alive_with(&self, other: &Self) -> bool {
        self.key != other.key
            && self.answered >= other.first_ask
            && other.answered >= self.first_ask
    }
}

/// Two runs that were alive at the same time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Conflict {
    pub original: (RunKey, SocketAddr),
    pub copy: (RunKey, SocketAddr),
}

impl Conflict {
    fn between(original: &Run, copy: &Run) -> Self {
        Self { original: (original.key, original.address), copy: (copy.key, copy.address) }
    }
}

/// The runs of one station, in the order in which they were first heard.
#[derive(Default)]
pub struct Runs(Vec<Run>);

impl Runs {
    pub fn knows(&self, key: RunKey) -> bool {
        self.0.iter().any(|run| run.key == key)
    }

    /// Adds a run, and says whether there are others. No `Ask` with `first_ask` may have been sent yet.
    pub fn add(
        &mut self,
        about: &About,
        ip: IpAddr,
        first_ask: u32,
        has_line: impl Fn(RunKey) -> bool,
    ) -> bool {
        if self.0.len() >= MAX_RUNS
            && let Some(oldest) = self.0.iter().position(|run| !has_line(run.key))
        {
            self.0.remove(oldest);
        }
        let address = SocketAddr::new(ip, about.link_port);
        // A restart binds the same port, and its mail should not wait for the dead run's answer.
        self.supersede(|run| run.address == address);
        self.0.push(Run {
            key: RunKey(about.run),
            address,
            key_file: about.key_file,
            first_ask,
            answered: 0,
            standing: RunState::Alive,
        });
        self.0.len() > 1
    }

    /// Notes an `About` of a known run. Returns the conflicts that it proves for the first time.
    pub fn heard(&mut self, about: &About, ip: IpAddr, known: &KeyFiles) -> Vec<Conflict> {
        let Some(at) = self.0.iter().position(|run| run.key == RunKey(about.run)) else {
            return Vec::new();
        };
        let latest_ask = self.latest_ask();
        let run = &mut self.0[at];
        run.address = SocketAddr::new(ip, about.link_port);
        run.answered = run.answered.max(about.answers);
        if run.standing == RunState::Superseded && run.answered >= latest_ask {
            run.standing = RunState::Alive;
        }

        let mut conflicts = Vec::new();
        for other in 0..self.0.len() {
            let pair = [&self.0[at], &self.0[other]];
            let is_settled = pair.iter().any(|run| run.standing == RunState::Copy);
            if is_settled || !pair[0].was_alive_with(pair[1]) {
                continue;
            }
            // The run whose key file was known first has the better claim. In a tie, the earlier run has.
            let claim = |at: usize| (known.seniority(self.0[at].key_file), at);
            let (original, copy) = if claim(at) < claim(other) { (at, other) } else { (other, at) };
            self.0[copy].standing = RunState::Copy;
            conflicts.push(Conflict::between(&self.0[original], &self.0[copy]));
        }
        conflicts
    }

    /// The earlier runs have had their time to answer.
    pub fn stop_waiting(&mut self) {
        let latest_ask = self.latest_ask();
        self.supersede(|run| run.first_ask < latest_ask && run.answered < latest_ask);
    }

    /// The run's state, and its place in the order in which the runs were first heard.
    pub fn standing(&self, key: RunKey) -> Option<(RunState, usize)> {
        let at = self.0.iter().position(|run| run.key == key)?;
        Some((self.0[at].standing, at))
    }

    /// Each copy, with the latest run that it was alive with.
    pub fn conflicts(&self) -> Vec<Conflict> {
        let copies = self.0.iter().filter(|run| run.standing == RunState::Copy);
        let with_original = |copy: &Run| {
            let is_original =
                |run: &&Run| run.standing != RunState::Copy && run.was_alive_with(copy);
            Some(Conflict::between(self.0.iter().rfind(is_original)?, copy))
        };
        copies.filter_map(with_original).collect()
    }

    fn latest_ask(&self) -> u32 {
        self.0.last().map_or(0, |run| run.first_ask)
    }

    fn supersede(&mut self, is_meant: impl Fn(&Run) -> bool) {
        for run in &mut self.0 {
            if run.standing == RunState::Alive && is_meant(run) {
                run.standing = RunState::Superseded;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use waystation_protocol::text::Name;

    use super::*;

    /// A station that watches another's runs. Run `n` on host `h` uses the key file `h`.
    #[derive(Default)]
    struct Witness {
        runs: Runs,
        asks: u32,
        key_files: KeyFiles,
    }

    impl Witness {
        /// Returns the runs that this shows to be copies.
        fn hears(&mut self, run: u8, host: u8, answers: u32) -> Vec<u8> {
            let about = About {
                memory: None,
                asks: Vec::new(),
                paired: None,

                answers,
                name: Name::fitted("bo"),
                version: Name::fitted("0"),
                port: 1,
                link_port: 2,
                sessions: Vec::new(),
                run: Some(RunId([run; 8])),
                key_file: Some(KeyFileId([host; 8])),
            };
            let ip = IpAddr::from([10, 0, 0, host]);
            if !self.runs.knows(RunKey(about.run)) {
                self.asks += 1;
                self.runs.add(&about, ip, self.asks, |_| false);
            }
            let conflicts = self.runs.heard(&about, ip, &self.key_files);
            conflicts.iter().map(|conflict| conflict.copy.0.0.unwrap().0[0]).collect()
        }

        fn gets_answer(&mut self, run: u8, host: u8) -> Vec<u8> {
            self.hears(run, host, self.asks)
        }

        fn standing(&self, run: u8) -> RunState {
            self.runs.standing(RunKey(Some(RunId([run; 8])))).unwrap().0
        }
    }

    const NONE: [u8; 0] = [];

    #[test]
    fn a_restart_takes_over_at_once_whatever_late_frames_come() {
        let mut ann = Witness::default();
        ann.hears(1, 1, 0);
        ann.hears(2, 1, 0);
        assert_eq!(ann.standing(1), RunState::Superseded);
        assert_eq!(ann.gets_answer(2, 1), NONE);
        assert_eq!(ann.hears(1, 1, 1), NONE, "it answers an Ask from before the restart");
        assert_eq!([ann.standing(1), ann.standing(2)], [RunState::Superseded, RunState::Alive]);
    }

    #[test]
    fn a_dead_run_that_is_heard_last_displaces_nothing() {
        let mut ann = Witness::default();
        ann.hears(2, 1, 0);
        ann.hears(1, 1, 0);
        assert_eq!(ann.gets_answer(2, 1), NONE);
        assert_eq!(ann.standing(2), RunState::Alive);
    }

    #[test]
    fn a_run_may_change_its_address_and_a_later_one_waits_for_its_answer() {
        let mut ann = Witness::default();
        ann.hears(1, 1, 0);
        assert_eq!(ann.gets_answer(1, 2), NONE);
        ann.hears(2, 3, 0);
        assert_eq!(ann.gets_answer(2, 3), NONE);
        assert_eq!(ann.standing(1), RunState::Alive);
        ann.runs.stop_waiting();
        assert_eq!([ann.standing(1), ann.standing(2)], [RunState::Superseded, RunState::Alive]);
    }

    #[test]
    fn a_run_that_wakes_from_sleep_shows_the_later_one_to_be_a_copy() {
        let mut ann = Witness::default();
        ann.hears(1, 1, 0);
        ann.hears(2, 2, 0);
        ann.gets_answer(2, 2);
        ann.runs.stop_waiting();
        assert_eq!(ann.gets_answer(1, 1), [2]);
        assert_eq!(ann.standing(1), RunState::Alive);

        ann.hears(3, 1, 0);
        ann.gets_answer(3, 1);
        assert_eq!(ann.gets_answer(2, 2), NONE, "the original may restart beside its copy");
        assert_eq!([ann.standing(2), ann.standing(3)], [RunState::Copy, RunState::Alive]);
    }

    #[test]
    fn the_known_key_file_wins_even_if_its_copy_calls_first() {
        let mut ann = Witness::default();
        ann.key_files.note(KeyFileId([1; 8]));
        ann.hears(2, 2, 0);
        ann.hears(1, 1, 0);
        ann.gets_answer(2, 2);
        assert_eq!(ann.gets_answer(1, 1), [2]);
    }
}
