//! The paths that a task will touch. Nothing is looked up on a disk: two tasks may be on two machines.

use serde::{Deserialize, Serialize};

use crate::text::Line;

/// `*` and `?` stay within a folder, and `**` does not. A plain name covers all that is below it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Glob(pub Line<200>);

/// The globs of one task, parsed once so that they are quick to compare.
#[derive(Clone)]
pub struct Patterns(Vec<Vec<Piece<Segment>>>);

/// How many more pieces of globs may be compared. It keeps any globs from holding up a core.
pub struct Effort(usize);

#[derive(Clone, Debug, PartialEq)]
enum Piece<T> {
    /// Any number of characters, or of folders.
    AnyNumber,
    AnyOne,
    One(T),
}

/// The name of one folder or file.
#[derive(Clone, PartialEq)]
struct Segment {
    pieces: Vec<Piece<char>>,
    /// Set if it has no wildcard.
    plain: Option<String>,
}

impl Effort {
    /// Enough to compare a task with those of 100 workers, if each has 20 ordinary globs.
    pub const fn full() -> Self {
        Self(1_000_000)
    }

    pub fn is_spent(&self) -> bool {
        self.0 == 0
    }

    /// Takes from this what `other` has used.
    pub fn charge(&mut self, other: &Self) {
        self.spend(Self::full().0 - other.0);
    }

    fn spend(&mut self, pieces: usize) {
        self.0 = self.0.saturating_sub(pieces);
    }
}

impl Patterns {
    pub fn new(globs: &[Glob]) -> Self {
        Self(globs.iter().map(Glob::segments).collect())
    }

    /// Whether some path may match one of each. In doubt it says yes, which only makes a task wait: case
    /// is ignored, `[...]` and `{...}` stand for anything, and once `effort` is spent all globs overlap.
    pub fn overlap(&self, other: &Self, effort: &mut Effort) -> bool {
        let agree = |a: &Segment, b: &Segment, effort: &mut Effort| match (&a.plain, &b.plain) {
            (Some(a), Some(b)) => a == b,
            _ => can_both_match(&a.pieces, &b.pieces, effort, |a, b, _| a == b),
        };
        self.0.iter().any(|a| {
            other.0.iter().any(|b| effort.is_spent() || can_both_match(a, b, effort, agree))
        })
    }
}

impl Glob {
    /// The pattern with forward slashes, and without `.`, `..` or a slash at either end.
    /// If it does not start with `folder`, it is taken as relative to that.
    pub fn normalised(&self, folder: &str) -> String {
        let mut text = self.0.as_str().trim().replace('\\', "/");
        if !format!("{}/", text.trim_start_matches("./")).starts_with(&format!("{folder}/")) {
            text = format!("{folder}/{text}");
        }
        let mut names = Vec::new();
        for name in text.split('/').filter(|name| !["", "."].contains(name)) {
            if name == ".." {
                names.pop();
            } else {
                names.push(name);
            }
        }
        names.join("/")
    }

    /// Whether it also covers what is below the paths that it matches.
    pub fn covers_all_below(&self) -> bool {
        self.segments().last() == Some(&Piece::AnyNumber)
    }

    fn segments(&self) -> Vec<Piece<Segment>> {
        let mut segments = Vec::new();
        for name in self.normalised("").to_lowercase().split_terminator('/') {
            if name.contains("**") || name.contains('{') != name.contains('}') {
                segments.push(Piece::AnyNumber);
            } else {
                segments.push(Piece::One(segment(name)));
            }
        }

        let ends_in_pattern =
            matches!(segments.last(), Some(Piece::One(name)) if name.plain.is_none());
        let covers_all_below = self.0.as_str().trim().ends_with(['/', '\\']) || !ends_in_pattern;
        if covers_all_below {
            segments.push(Piece::AnyNumber);
        }
        segments
    }
}

fn segment(name: &str) -> Segment {
    let mut depth = 0_usize;
    let piece = |c| match c {
        '[' | '{' => {
            depth += 1;
            Some(Piece::AnyNumber)
        }
        ']' | '}' if depth > 0 => {
            depth -= 1;
            None
        }
        _ if depth > 0 => None,
        '*' => Some(Piece::AnyNumber),
        '?' => Some(Piece::AnyOne),
        c => Some(Piece::One(c)),
    };
    let pieces: Vec<_> = name.chars().filter_map(piece).collect();
    let is_plain = pieces.iter().all(|piece| matches!(piece, Piece::One(_)));
    Segment { pieces, plain: if is_plain { Some(name.into()) } else { None } }
}

/// Whether some sequence matches both patterns.
fn can_both_match<T>(
    mut a: &[Piece<T>],
    mut b: &[Piece<T>],
    effort: &mut Effort,
    agree: impl Fn(&T, &T, &mut Effort) -> bool,
) -> bool {
    let is_open = |piece: &Piece<T>| matches!(piece, Piece::AnyNumber);
    let fit = |x: &Piece<T>, y: &Piece<T>, effort: &mut Effort| {
        effort.spend(1);
        match (x, y) {
            (Piece::One(x), Piece::One(y)) => effort.is_spent() || agree(x, y, effort),
            _ => true,
        }
    };

    // Up to the first `AnyNumber` from either end, each piece has only one to go with.
    while let ([x, rest_a @ ..], [y, rest_b @ ..]) = (a, b)
        && !is_open(x)
        && !is_open(y)
    {
        if !fit(x, y, effort) {
            return false;
        }
        (a, b) = (rest_a, rest_b);
    }
    while let ([rest_a @ .., x], [rest_b @ .., y]) = (a, b)
        && !is_open(x)
        && !is_open(y)
    {
        if !fit(x, y, effort) {
            return false;
        }
        (a, b) = (rest_a, rest_b);
    }

    effort.spend(a.len() + b.len());
    let (open, mut fixed) = match (a.iter().any(is_open), b.iter().any(is_open)) {
        // Each can take in all that the other asks for.
        (true, true) => return true,
        (false, false) => return a.is_empty() && b.is_empty(),
        (true, false) => (a, b),
        (false, true) => (b, a),
    };
    // The earliest place for a part leaves the most room for the next.
    for part in open.split(is_open).filter(|part| !part.is_empty()) {
        let is_part = |place: &[Piece<T>]| place.iter().zip(part).all(|(x, y)| fit(x, y, effort));
        let Some(at) = fixed.windows(part.len()).position(is_part) else { return false };
        fixed = &fixed[at + part.len()..];
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    fn overlap(pair: &str) -> bool {
        let (a, b) = pair.split_once(' ').unwrap();
        let [a, b] = [a, b].map(|text| Patterns::new(&[Glob(text.parse().unwrap())]));
        let overlap = a.overlap(&b, &mut Effort::full());
        assert_eq!(b.overlap(&a, &mut Effort::full()), overlap, "{pair}");
        overlap
    }

    /// Tries every way to go through both patterns.
    fn by_search(a: &[Piece<char>], b: &[Piece<char>]) -> bool {
        match (a, b) {
            ([], []) => true,
            ([Piece::AnyNumber, rest @ ..], other) | (other, [Piece::AnyNumber, rest @ ..]) => {
                (0..=other.len()).any(|taken| by_search(rest, &other[taken..]))
            }
            ([Piece::One(x), ..], [Piece::One(y), ..]) if x != y => false,
            ([_, a @ ..], [_, b @ ..]) => by_search(a, b),
            _ => false,
        }
    }

    #[test]
    fn all_short_patterns_overlap_as_a_search_finds() {
        let pieces = [Piece::AnyNumber, Piece::AnyOne, Piece::One('a'), Piece::One('b')];
        let mut patterns = vec![Vec::new()];
        for shorter in 0..85 {
            let stem: Vec<_> = patterns[shorter].clone();
            patterns.extend(
                pieces.iter().map(|piece| [&stem[..], std::slice::from_ref(piece)].concat()),
            );
        }
        for a in &patterns {
            for b in &patterns {
                let found = can_both_match(a, b, &mut Effort::full(), |x, y, _| x == y);
                assert_eq!(found, by_search(a, b), "{a:?} {b:?}");
            }
        }
    }

    #[test]
    fn ordinary_globs_never_use_up_the_effort_and_the_worst_end_in_doubt() {
        let task = |glob: &dyn Fn(usize) -> String| {
            Patterns::new(&Vec::from_iter((0..20).map(|n| Glob(glob(n).parse().unwrap()))))
        };
        let ordinary =
            |service| task(&|n| format!("packages/service-{service}/src/module-{n}/**/*.ts"));
        let mut effort = Effort::full();
        assert!((1..=100).all(|other| !ordinary(0).overlap(&ordinary(other), &mut effort)));

        let worst = task(&|_| format!("*{}b*", "a".repeat(99)));
        let other = task(&|_| "a".repeat(200));
        let mut effort = Effort::full();
        assert!(worst.overlap(&other, &mut effort) && effort.is_spent());
    }

    #[test]
    fn globs_overlap_if_one_path_may_match_both() {
        for pair in [
            "src src/a/b.rs",
            "./src/ src\\A.rs",
            "src/** src/*.rs",
            "**/*.rs docs",
            "a*.rs *b.rs",
            ". x",
            "src/{a,b}.rs src/b.rs",
            "{a/b,c}/x c/x",
            "app/[id]/p.tsx app/[id]/p.tsx",
            "a/../b b/c",
            "*/ a/b",
            "文档/** 文档/说明.md",
        ] {
            assert!(overlap(pair), "{pair}");
        }
        for pair in [
            "src src2",
            "src/*.rs src/a/b.rs",
            "**/*.rs **/*.md",
            "a?.rs a.rs",
            "src/a/** src/b/**",
            "*.{c,h} src/x/y",
        ] {
            assert!(!overlap(pair), "{pair}");
        }
    }
}
