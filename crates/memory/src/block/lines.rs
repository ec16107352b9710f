//! Formats a record as one line of a block. No text in it can end its line or imitate a tag.

use std::fmt::Write;

use waystation_protocol::{
    markup::escape_tag,
    memory::{Anchor, Kind, Record, Status, Suspect},
    text::{clip, is_control},
    time::Timestamp,
    workspace::Project,
};

use crate::{db::Stored, project::follow_anchor, write::draft::MERGE_CHARS};

/// The tags that are escaped: ours, and those by which clients tell their model who is speaking.
const TAGS: [&str; 4] =
    ["waystation-", "system-reminder", "cross-session-message", "task-notification"];
/// The longest body that the tools accept. An imported one may be longer.
pub const WHOLE: usize = 800;
const _: () = assert!(WHOLE >= MERGE_CHARS);
/// An imported rule is cut here. With its criteria and its clause, any rule still fits in one hook.
const RULE_CHARS: usize = 2_000;
const TITLE_CHARS: usize = 100;

/// Returns `text` as one line that starts with `mark`, with its tags and control characters made
/// harmless.
pub fn marked(mark: &str, text: &str) -> String {
    let mut line = text.replace(is_control, " ");
    for tag in TAGS {
        line = escape_tag(&line, tag);
    }
    format!("{mark} {line}\n")
}

#[derive(Clone, Copy)]
pub struct LineFormat<'a> {
    pub project: &'a Project,
    pub now: Timestamp,
}

impl LineFormat<'_> {
    fn age(self, record: &Record) -> String {
        match self.now.since(record.ts).as_secs() / 60 {
            0 => "just now".into(),
            minutes @ 1..60 => format!("{minutes} min ago"),
            minutes @ 60..2880 => format!("{} h ago", minutes / 60),
            minutes => format!("{} days ago", minutes / 1440),
        }
    }

    /// Formats a state, with at most `body` characters of its body and `next` of its next step. If
    /// `body` is 0, the body and the anchor are left out.
    pub fn thread(self, record: &Record, body: usize, next: usize) -> String {
        let age = self.age(record);
        let mut text = match &record.thread {
            Some(thread) => format!("{} ({}, {age}):", clip(&thread.name, TITLE_CHARS), thread.id),
            None => format!("({age}):"),
        };
        if body > 0 {
            let _ = write!(text, " {}", clip(&record.body, body));
        }
        let _ = match &record.next {
            Some(step) => write!(text, " Next: {}", clip(step, next)),
            None => write!(text, " Closed."),
        };
        if body > 0 {
            text += &self.anchor(record);
        }
        text
    }

    fn anchor(self, record: &Record) -> String {
        if !matches!(record.anchor, Anchor::File { .. }) {
            return String::new();
        }
        let (stale, anchor) = match follow_anchor(self.project, &record.anchor) {
            Some(anchor) => ("", anchor),
            None => ("stale: changed since at ", record.anchor.clone()),
        };
        format!(" ({stale}{})", clip(&anchor.target().unwrap_or_default(), TITLE_CHARS))
    }

    pub fn title(self, record: &Record) -> String {
        format!("{} [{}]", clip(&record.body, TITLE_CHARS), record.id)
    }

    pub fn record(self, record: &Record) -> String {
        if record.kind == Some(Kind::State) {
            return self.thread(record, WHOLE, WHOLE);
        }
        let is_own_rule = record.kind == Some(Kind::Rule) && !record.is_outside();
        let mut text = clip(&record.body, if is_own_rule { RULE_CHARS } else { WHOLE });
        if let Some(criteria) = &record.criteria {
            let _ = write!(text, " (criteria: {})", clip(criteria, WHOLE));
        }
        if is_own_rule {
            if !record.is_users_rule() {
                text += " (unverified: the user may not have said this)";
            } else if let Some(clause) = record.clause()
                && clause != record.body
            {
                let _ = write!(text, " The user said: \"{}\"", clip(clause, WHOLE));
            }
        }
        if record.suspect.contains(&Suspect::Vetoed) {
            text += " (vetoed)";
        }
        format!("{text}{} [{}]", self.anchor(record), record.id)
    }

    /// Formats a record with its kind and its author, for a list that has several kinds.
    pub fn labelled(self, Stored { record, status, .. }: &Stored) -> String {
        let kind = match record.kind {
            Some(Kind::Deadend) => "dead end".into(),
            Some(Kind::Rule) if record.is_outside() => "someone else's rule".into(),
            kind => kind.map(|kind| kind.to_string()).unwrap_or_default(),
        };
        let from = match &record.shared {
            Some(shared) => format!(" from {}", shared.author.label()),
            None => String::new(),
        };

        match (status, record.kind) {
            (Status::Erased, _) => {
                format!("{kind}{from}, erased and no longer in force: [{}]", record.id)
            }
            (Status::Superseded | Status::Expired, _) => {
                format!("{kind}{from}, no longer in force: {}", self.title(record))
            }
            (_, Some(Kind::Guide)) => format!("{kind}{from}: {}", self.title(record)),
            _ => format!("{kind}{from}: {}", self.record(record)),
        }
    }
}
