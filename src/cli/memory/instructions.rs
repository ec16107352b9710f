//! `waystation memory import` for a `CLAUDE.md`, an `AGENTS.md` or other Markdown.

use std::{path::Path, process::ExitCode};

use anyhow::Context;
use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag, TagEnd};
use serde::Serialize;
use waystation_memory::{
    ids::Place,
    language::demands::{is_instruction, is_plain_heading},
    secrets,
};
use waystation_protocol::{
    admin::MemoryCommand,
    memory::{Kind, RecordId, Scope, Strength},
    memory_draft::RecordDraft,
};
use waystation_sqlite::disk::{read_limited, typed_text};

use super::{LocalMemory, Report};
use crate::cli::output::{EXIT_NEEDS_USER, Output, exit_code};

pub fn is_markdown(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md"))
}

/// Collects the paragraphs and list items of a document, each with what it needs to be understood alone.
#[derive(Default)]
struct Passages {
    /// Each passage, and whether it is an instruction.
    found: Vec<(String, bool)>,
    text: String,
    heading: String,
    /// The last passage, if it ends in a colon.
    announcement: String,
    /// That passage for each list that is open, as "Never:" is for the items below it.
    lead_ins: Vec<String>,
    is_skipping: bool,
}

impl Passages {
    fn take_text(&mut self) -> String {
        std::mem::take(&mut self.text).split_whitespace().collect::<Vec<_>>().join(" ")
    }

    fn end_passage(&mut self) {
        let own = self.take_text();
        if own.is_empty() {
            return;
        }
        if own.ends_with([':', '：']) {
            self.announcement = own;
            return;
        }
        self.announcement.clear();
        self.add(&own);
    }

    fn add(&mut self, own: &str) {
        let mut parts: Vec<_> = self.lead_ins.iter().map(String::as_str).chain([own]).collect();
        parts.retain(|part| !part.is_empty());
        let is_rule = parts.iter().copied().chain([self.heading.as_str()]).any(is_instruction);
        let text = parts.join(" ");
        let text = if self.heading.is_empty() { text } else { format!("{}: {text}", self.heading) };
        self.found.push((text, is_rule));
    }

    fn take(&mut self, event: Event) {
        match event {
            Event::Start(Tag::CodeBlock(_) | Tag::MetadataBlock(_) | Tag::Table(_)) => {
                self.end_passage();
                self.is_skipping = true;
            }
            // "Before a commit, run:" is whole only with the code below it.
            Event::Text(code) if self.is_skipping && !self.announcement.is_empty() => {
                self.text += &code
            }
            Event::End(TagEnd::CodeBlock) if !self.announcement.is_empty() => {
                let code =
                    std::mem::take(&mut self.text).trim().lines().collect::<Vec<_>>().join("`, `");
                let whole = format!("{} `{code}`", std::mem::take(&mut self.announcement));
                self.add(&whole);
                self.is_skipping = false;
            }
            Event::End(TagEnd::CodeBlock | TagEnd::MetadataBlock(_) | TagEnd::Table) => {
                self.text.clear();
                self.is_skipping = false;
            }
            _ if self.is_skipping => {}
            Event::Text(text) | Event::InlineHtml(text) if !text.starts_with("<!--") => {
                self.text += &text
            }
            Event::Code(code) => self.text += &format!("`{code}`"),
            Event::SoftBreak | Event::HardBreak => self.text.push(' '),
            Event::End(TagEnd::Heading(level)) => {
                let heading = self.take_text();
                let is_title = level == HeadingLevel::H1 && !is_instruction(&heading);
                let says_nothing = is_title || is_plain_heading(&heading);
                self.heading = if says_nothing {
                    String::new()
                } else {
                    heading.trim_end_matches([':', '：']).into()
                };
                self.announcement.clear();
            }
            Event::Start(Tag::List(_)) => {
                self.end_passage();
                let lead_in = std::mem::take(&mut self.announcement);
                self.lead_ins.push(if is_plain_heading(&lead_in) {
                    String::new()
                } else {
                    lead_in
                });
            }
            Event::End(TagEnd::List(_)) => _ = self.lead_ins.pop(),
            Event::End(TagEnd::Paragraph | TagEnd::Item) => self.end_passage(),
            _ => {}
        }
    }
}

fn passages(markdown: &str) -> Vec<(String, bool)> {
    let options = Options::ENABLE_TABLES
        | Options::ENABLE_TASKLISTS
        | Options::ENABLE_YAML_STYLE_METADATA_BLOCKS;
    let mut passages = Passages::default();
    Parser::new_ext(markdown, options).for_each(|event| passages.take(event));
    passages.found
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Outcome {
    /// The file's rules that the memory lacks.
    rules: Vec<String>,
    /// The passages that tell something, and demand nothing.
    left_out: Vec<String>,
    accepted: Vec<RecordId>,
    rejected: Vec<Rejected>,
}

#[derive(Serialize)]
struct Rejected {
    rule: String,
    message: String,
}

impl Outcome {
    fn preview(&self, is_global: bool) -> String {
        let listed =
            |lines: &[String]| lines.iter().map(|line| format!("\n- {line}")).collect::<String>();
        let scope = if is_global { "all projects" } else { "this project" };
        let mut text = match &self.rules[..] {
            [] => "The file has no rule that the memory lacks.".into(),
            rules => format!("These would become your rules for {scope}:{}", listed(rules)),
        };
        if !self.left_out.is_empty() {
            text += &format!(
                "\n\nThese seem to demand nothing. `waystation memory add` takes any that does:{}",
                listed(&self.left_out)
            );
        }
        text
    }

    fn describe(&self) -> String {
        let refusal =
            |Rejected { rule, message }: &Rejected| format!("\nNot imported: {rule}\n  {message}");
        let refusals: String = self.rejected.iter().map(refusal).collect();
        format!("Rules imported: {}. The file is unchanged.{refusals}", self.accepted.len())
    }
}

pub struct Import<'a> {
    pub file: &'a Path,
    pub is_global: bool,
    pub is_dry_run: bool,
    pub is_confirmed: bool,
}

impl Import<'_> {
    fn read(&self, memory: &LocalMemory) -> anyhow::Result<Outcome> {
        let path = self.file.display();
        let bytes = read_limited(self.file).with_context(|| format!("cannot read {path}"))?;
        let text =
            typed_text(&bytes).with_context(|| format!("{path} is neither UTF-8 nor UTF-16"))?;
        let place = if self.is_global { Place::GLOBAL } else { memory.place };
        let known: Vec<_> = memory.read(|db| {
            db.rules(place)?.into_iter().map(|seq| Ok(db.get(seq)?.record.body)).collect()
        })?;

        let mut outcome = Outcome::default();
        for (passage, is_rule) in passages(&text) {
            let passage = secrets::masked(passage);
            if !is_rule {
                outcome.left_out.push(passage);
            } else if !known.contains(&passage) && !outcome.rules.contains(&passage) {
                outcome.rules.push(passage);
            }
        }
        Ok(outcome)
    }

    pub(super) async fn run(
        self,
        memory: &LocalMemory<'_>,
        output: Output,
    ) -> anyhow::Result<ExitCode> {
        let mut outcome = self.read(memory)?;
        let preview = outcome.preview(self.is_global);
        if self.is_dry_run || outcome.rules.is_empty() {
            output.report(&Report { ok: true, body: outcome }, |_| preview)?;
            return Ok(ExitCode::SUCCESS);
        }
        if !self.is_confirmed && !output.agrees(&preview, "Import these rules?")? {
            output.report(&Report { ok: false, body: outcome }, |_| {
                "Nothing was imported. --yes imports them.".into()
            })?;
            return Ok(ExitCode::from(EXIT_NEEDS_USER));
        }

        let draft = |rule: &String| RecordDraft {
            kind: Some(Kind::Rule),
            body: Some(rule.clone()),
            strength: Some(Strength::UserSaid),
            scope: self.is_global.then_some(Scope::Global),
            ..RecordDraft::default()
        };
        let drafts = outcome.rules.iter().map(draft).collect();
        let written =
            memory.submit(MemoryCommand::Write { drafts, collab: None, only_here: false }).await?;
        outcome.accepted = written.accepted;
        for rejected in written.rejected {
            let rule = outcome.rules[rejected.index].clone();
            outcome.rejected.push(Rejected { rule, message: rejected.what.message });
        }

        let ok = outcome.rejected.is_empty();
        let shown = if self.is_confirmed { preview + "\n\n" } else { String::new() };
        output.report(&Report { ok, body: outcome }, |report| shown + &report.body.describe())?;
        Ok(exit_code(ok))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_rule_keeps_what_it_needs_to_be_understood_alone() {
        let markdown = "---\npaths: always\n---\n# Shop\n\nThis is a web shop.\n\n## Rules\n\n\
            * **Always** sign\n  commits <!-- never mind -->\n* Never:\n    1. force-push\n    2. skip hooks\n\n\
            Before a commit, run:\n\n```sh\npnpm lint\n```\n\n```\nnever in code\n```\n\n\
            ## Don'ts\n- Global variables\n\n## Frontend\n- [ ] Use `Result<T>`\n- 提交前必须跑测试\n- Pages are in src\n";
        let expected = [
            ("This is a web shop.", false),
            ("Always sign commits", true),
            ("Never: force-push", true),
            ("Never: skip hooks", true),
            ("Before a commit, run: `pnpm lint`", true),
            ("Don'ts: Global variables", true),
            ("Frontend: Use `Result<T>`", true),
            ("Frontend: 提交前必须跑测试", true),
            ("Frontend: Pages are in src", false),
        ];
        assert_eq!(passages(markdown), expected.map(|(text, is_rule)| (text.to_owned(), is_rule)));
    }
}
