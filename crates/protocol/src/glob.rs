//! The paths that a task will touch. Nothing is looked up on a disk: two tasks may be on two machines.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::text::Line;

/// `*` and `?` stay within a folder, and `**` does not. A plain name covers all that is below it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Glob(pub Line<200>);

#[derive(PartialEq)]
enum Piece<T> {
    /// Any number of characters, or of folders.
    AnyNumber,
    AnyOne,
    One(T),
}

type Segment = Vec<Piece<char>>;

impl Glob {
    /// Whether some path may match both. In doubt it says yes, which only makes a task wait: case is
    /// ignored, and `[...]` and `{...}` stand for anything.
    pub fn overlaps(&self, other: &Self) -> bool {
        can_both_match(&self.segments(), &other.segments(), |a, b| can_both_match(a, b, char::eq))
    }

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

        let is_plain = |name: &Segment| name.iter().all(|piece| matches!(piece, Piece::One(_)));
        let ends_in_pattern = matches!(segments.last(), Some(Piece::One(name)) if !is_plain(name));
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
    name.chars().filter_map(piece).collect()
}

/// Whether some sequence matches both patterns. It searches the pairs of positions in them, and
/// visits each pair once.
fn can_both_match<T>(a: &[Piece<T>], b: &[Piece<T>], agree: impl Fn(&T, &T) -> bool) -> bool {
    let mut seen = BTreeSet::new();
    let mut open = vec![(0, 0)];
    while let Some((i, j)) = open.pop() {
        if !seen.insert((i, j)) {
            continue;
        }
        match (a.get(i), b.get(j)) {
            (None, None) => return true,
            (Some(Piece::AnyNumber), Some(_)) | (Some(_), Some(Piece::AnyNumber)) => {
                open.extend([(i + 1, j), (i, j + 1)])
            }
            (Some(Piece::AnyNumber), None) => open.push((i + 1, j)),
            (None, Some(Piece::AnyNumber)) => open.push((i, j + 1)),
            (Some(Piece::One(x)), Some(Piece::One(y))) if !agree(x, y) => {}
            (Some(_), Some(_)) => open.push((i + 1, j + 1)),
            (None, _) | (_, None) => {}
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    fn overlap(pair: &str) -> bool {
        let (a, b) = pair.split_once(' ').unwrap();
        let [a, b] = [a, b].map(|text| Glob(text.parse().unwrap()));
        assert_eq!(a.overlaps(&b), b.overlaps(&a), "{pair}");
        a.overlaps(&b)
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
