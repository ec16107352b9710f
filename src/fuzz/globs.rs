//! The paths of tasks. An input is a folder and two lists of globs, as a JSON array.

use std::slice;

use waystation_protocol::{
    glob::{Effort, Glob, Patterns},
    task::{List, items},
    text::Line,
};

use super::seeds::from_files;

type Paths = Option<List<Glob>>;

pub fn seeds() -> Vec<Vec<u8>> {
    from_files(&[include_str!("../../fuzz/seeds/globs.jsonl")])
}

pub fn run(input: &[u8]) -> bool {
    let Ok((folder, ours, theirs)) = serde_json::from_slice::<(String, Paths, Paths)>(input) else {
        return false;
    };
    let ours = items(&ours);
    let theirs = items(&theirs);
    for glob in ours.iter().chain(theirs) {
        check_glob(glob, &folder);
    }

    if let (Some(there), Some(back)) = (overlap(ours, theirs), overlap(theirs, ours)) {
        assert_eq!(there, back, "the order of two tasks matters");
        let has_pair = ours.iter().any(|one| theirs.iter().any(|other| may_overlap(one, other)));
        assert_eq!(there, has_pair, "lists overlap otherwise than their globs");
    }
    true
}

fn check_glob(glob: &Glob, folder: &str) {
    assert!(may_overlap(glob, glob), "{glob:?} does not overlap itself");
    assert!(may_overlap(glob, &Glob(Line::fitted("**"))), "{glob:?} does not overlap **");

    let path = glob.normalised(folder);
    let is_clean = path.split('/').all(|name| !["", ".", ".."].contains(&name));
    assert!(path.is_empty() || is_clean, "{path} is not normalised");
    assert!(folder.contains('\\') || !path.contains('\\'), "{path} has a backslash");
}

/// None if the effort was spent, because all globs overlap from then on.
fn overlap(ours: &[Glob], theirs: &[Glob]) -> Option<bool> {
    let mut effort = Effort::full();
    let overlaps = Patterns::new(ours).overlap(&Patterns::new(theirs), &mut effort);
    if effort.is_spent() { None } else { Some(overlaps) }
}

fn may_overlap(one: &Glob, other: &Glob) -> bool {
    overlap(slice::from_ref(one), slice::from_ref(other)) != Some(false)
}
