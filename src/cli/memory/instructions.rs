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
    /// The headings that the text stands under, outermost first.
    headings: Vec<(HeadingLevel, String)>,
    /// The last passage. It is held back, because it may turn out to introduce a list or a command.
    last: String,
    /// The passage that introduces each list that is open, as "Never:" does for the items below it.
    lead_ins: Vec<String>,
    is_skipping: bool,
}

impl Passages {
    fn take_text(&mut self) -> String {
        std::mem::take(&mut self.text).split_whitespace().collect::<Vec<_>>().join(" ")
    }

    fn end_passage(&mut self) {
        let own = self.take_text();
        if !own.is_empty() {
            self.add_last();
            self.last = own;
        }
    }

    fn add_last(&mut self) {
        let own = std::mem::take(&mut self.last);
        if own.is_empty() {
            return;
        }
        let context = self.headings.iter().map(|(_, heading)| heading).chain(&self.lead_ins);
        let mut parts: Vec<_> =
            context.map(|part| part.trim_end_matches([':', '：', '.'])).collect();
        parts.retain(|part| !part.is_empty() && !is_plain_heading(part));
        parts.push(&own);
        let is_plan = parts.iter().any(|part| part.eq_ignore_ascii_case("todo"));
        self.found
            .push((parts.join(": "), !is_plan && parts.iter().any(|part| is_instruction(part))));
    }

    fn begin_list(&mut self) {
        self.end_passage();
        // A whole sentence before a list stands for itself, unless the list is nested in its item.
        let is_sentence = self.last.ends_with(['.', '。', '!', '！']);
        if is_sentence && self.lead_ins.is_empty() {
            self.add_last();
        }
        let lead_in = self.last.clone();
        if is_sentence {
            self.add_last();
        }
        self.last.clear();
        self.lead_ins.push(lead_in);
    }

    fn end_heading(&mut self, level: HeadingLevel) {
        let heading = self.take_text();
        self.headings.retain(|(outer, _)| *outer < level);
        // The title names the project.
        if level != HeadingLevel::H1 || is_instruction(&heading) {
            self.headings.push((level, heading));
        }
    }

    fn take(&mut self, event: Event) {
        match event {
            Event::Start(Tag::CodeBlock(_) | Tag::MetadataBlock(_) | Tag::Table(_)) => {
                self.end_passage();
                self.is_skipping = true;
            }
            Event::End(end @ (TagEnd::CodeBlock | TagEnd::MetadataBlock(_) | TagEnd::Table)) => {
                let code = std::mem::take(&mut self.text);
                // "Before a commit, run:" is whole only with the code below it.
                if end == TagEnd::CodeBlock && self.last.ends_with([':', '：']) {
                    self.last +=
                        &format!(" `{}`", code.trim().lines().collect::<Vec<_>>().join("`, `"));
                }
                self.add_last();
                self.is_skipping = false;
            }
            Event::Text(text) | Event::InlineHtml(text) if !text.starts_with("<!--") => {
                self.text += &text
            }
            _ if self.is_skipping => {}
            Event::Code(code) => self.text += &format!("`{code}`"),
            Event::SoftBreak | Event::HardBreak => self.text.push(' '),
            Event::Start(Tag::Heading { .. }) => self.add_last(),
            Event::End(TagEnd::Heading(level)) => self.end_heading(level),
            Event::Start(Tag::List(_)) => self.begin_list(),
            Event::End(TagEnd::List(_)) => _ = self.lead_ins.pop(),
            Event::End(TagEnd::Paragraph) => self.end_passage(),
            Event::End(TagEnd::Item) => {
                self.end_passage();
                self.add_last();
            }
            _ => {}
        }
    }
}

pub fn passages(markdown: &str) -> Vec<(String, bool)> {
    let options = Options::ENABLE_TABLES
        | Options::ENABLE_TASKLISTS
        | Options::ENABLE_YAML_STYLE_METADATA_BLOCKS;
    let mut passages = Passages::default();
    Parser::new_ext(markdown, options).for_each(|event| passages.take(event));
    passages.add_last();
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
    warnings: Vec<String>,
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
            [] => "The file has no rule that the memory lacks. Those that you have retracted are not imported again.".into(),
            rules => format!("The file has these new rules for {scope}:{}", listed(rules)),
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
        let mut text = format!("Rules imported: {}. The file is unchanged.", self.accepted.len());
        for warning in &self.warnings {
            text += &format!("\n{warning}");
        }
        for alike in self.rejected.chunk_by(|one, other| one.message == other.message) {
            text += &format!("\nNot imported. {}", alike[0].message);
            text.extend(alike.iter().map(|rejected| format!("\n- {}", rejected.rule)));
        }
        text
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
        // Ended rules count too, so that one which the person has retracted does not come back.
        let mut known =
            memory.read(|db| Ok([db.records(place)?, db.records(Place::GLOBAL)?].concat()))?;
        known.retain(|record| record.is_users_rule() && record.doubt.is_none());
        let known: Vec<_> = known.into_iter().map(|record| record.body).collect();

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
        outcome.warnings =
            written.warnings.into_iter().map(|warning| warning.what.message).collect();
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

    #[test]
    fn a_prohibition_never_becomes_an_order() {
        for (markdown, rule) in [
            ("## Never do this\n### Git\n- Use force", "Never do this: Git: Use force"),
            ("- Never do the following\n  - Use npm", "Never do the following: Use npm"),
            ("**Forbidden**\n\n- Run migrations", "Forbidden: Run migrations"),
            ("Never run these:\n\n|a|\n|-|\n|b|\n\n- Use pnpm", "Use pnpm"),
        ] {
            assert_eq!(passages(markdown).pop(), Some((rule.to_owned(), true)));
        }
    }
}
