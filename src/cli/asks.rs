//! `waystation asks` and `waystation answer`.

use std::{
    fmt::Write,
    time::{Duration, SystemTime},
};

use anyhow::bail;
use serde::Serialize;
use waystation_protocol::{
    admin::Admin,
    ask::{Answer, AnswerKind, Ask, Matter},
    error::Code,
    ids::AskId,
    order::{Order, OrderReply},
    person::{Action, Interface, UserText},
    text::Name,
    time::{Timestamp, spoken},
};

use super::{
    output::{Output, table_with_headings},
    session::{read_stdin, text_that_is_no_flag},
};
use crate::{
    collab_lookup::CollabLookup,
    describe::{Field, asks, in_lines},
    ipc::{self, console},
    person,
    root::DataRoot,
    words::UiLanguage::English,
};

const POLL: Duration = Duration::from_millis(250);
const HISTORY: u32 = 100;

#[derive(clap::Args)]
pub struct List {
    /// Wait until there is one
    #[arg(long)]
    wait: bool,
    /// Show what you have answered and done instead, newest first
    #[arg(long, conflicts_with = "wait")]
    history: bool,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("kind"), after_help = "Examples:
  waystation answer 3f2a9c41 \"Keep the table\"
  waystation answer 3f2a9c41 --allow
  waystation answer 3f2a9c41 --deny \"Not on a Friday\"")]
pub struct Reply {
    id: AskId,
    /// The answer, the reason for --deny, or the note for --retry. - reads it from stdin
    #[arg(allow_hyphen_values = true, value_parser = text_that_is_no_flag, required_unless_present = "kind")]
    text: Option<String>,
    /// Allow once, accept, confirm or take over
    #[arg(long, group = "kind", visible_alias = "accept")]
    allow: bool,
    /// Deny, decline or dismiss
    #[arg(long, group = "kind", visible_alias = "decline")]
    deny: bool,
    /// Send the task again
    #[arg(long, group = "kind")]
    retry: bool,
    /// Cancel the task, or those that a failed one holds up
    #[arg(long, group = "kind")]
    cancel: bool,
}

impl List {
    pub async fn run(self, root: &DataRoot, output: Output) -> anyhow::Result<()> {
        #[derive(Serialize)]
        struct Report<'a> {
            ok: bool,
            asks: Vec<asks::Published<'a>>,
            /// The paired stations whose asks may be missing.
            unreachable: Vec<&'a Name>,
        }

        person::require("Reading the asks")?;
        if self.history {
            return history(root, output);
        }
        ipc::ask_core(root, Admin::RefreshAsks).await?;
        let mut now = console::read(root, &[]).await?;
        while self.wait && now.asks.is_empty() {
            tokio::time::sleep(POLL).await;
            ipc::start_core(root).await?;
            // The core may be restarting.
            now = console::read(root, &[]).await.unwrap_or(now);
        }

        let report = Report {
            ok: true,
            asks: now.asks.iter().map(|ask| asks::Published::new(English, ask)).collect(),
            unreachable: now.paired.iter().filter(|it| !it.is_linked).map(|it| &it.name).collect(),
        };
        Ok(output.report(&report, |report| {
            let mut parts: Vec<_> = now.asks.iter().map(|ask| in_words(ask)).collect();
            if parts.is_empty() {
                parts.push("Nothing waits for you.".into());
            }
            for name in &report.unreachable {
                parts.push(format!(
                    "Station {} does not answer. It may have other asks.",
                    name.quoted()
                ));
            }
            parts.join("\n\n")
        })?)
    }
}

fn in_words(Ask { id, station, since, content, .. }: &Ask) -> String {
    let matter = &content.matter;
    let age = spoken(Timestamp::from(SystemTime::now()).since(*since));
    let mut fields = asks::fields(English, content);
    if let Matter::Question { options } = matter
        && !options.is_empty()
    {
        let options: Vec<_> = options.iter().map(|option| option.as_str()).collect();
        fields.push(Field::exact("It suggests", options.join("\n")));
    }

    let mut text =
        format!("{id}  {}  on {}, {age} ago", asks::label(English, matter), station.quoted());
    let _ = write!(text, "\n  {}{}", asks::title(English, content), in_lines(&fields));
    for kind in matter.answers() {
        let arguments = match (kind, matter) {
            (AnswerKind::Text, Matter::Budget { .. }) => "DOLLARS".into(),
            (AnswerKind::Text, _) => "TEXT".into(),
            (AnswerKind::Deny, Matter::Permission(_)) => "--deny [REASON]".into(),
            (AnswerKind::Retry, _) => "--retry [NOTE]".into(),
            _ => format!("--{kind}"),
        };
        let _ = write!(
            text,
            "\n  waystation answer {id} {arguments:<16} # {}",
            asks::answer_label(English, matter, *kind)
        );
    }
    text
}

fn history(root: &DataRoot, output: Output) -> anyhow::Result<()> {
    #[derive(Serialize)]
    struct Report {
        ok: bool,
        actions: Vec<Action>,
    }

    let actions = CollabLookup::open(root)?.reader.actions(HISTORY)?;
    let row = |Action { ts, from, verb, object }: &Action| {
        let place = format!("{} on {}", English.word(from.interface), from.station);
        [ts.to_string(), place, format!("{} {object}", English.word(*verb))]
    };
    Ok(output.report(&Report { ok: true, actions }, |Report { actions, .. }| {
        if actions.is_empty() {
            return "You have done nothing here yet.".into();
        }
        table_with_headings(["WHEN", "FROM", "WHAT"], actions.iter().map(row))
    })?)
}

impl Reply {
    pub async fn run(self, root: &DataRoot, output: Output) -> anyhow::Result<()> {
        person::require("Answering an ask")?;
        let flags = [
            (self.allow, AnswerKind::Allow),
            (self.deny, AnswerKind::Deny),
            (self.retry, AnswerKind::Retry),
            (self.cancel, AnswerKind::Cancel),
        ];
        let kind = flags
            .iter()
            .find(|(is_given, _)| *is_given)
            .map_or(AnswerKind::Text, |(_, kind)| *kind);
        let answer = Answer { kind, text: self.text.map(user_text).transpose()? };
        ipc::start_core(root).await?;
        report_done(
            console::order(root, Interface::Command, None, Order::Answer(self.id, answer)).await?,
            output,
        )
    }
}

pub(super) fn user_text(given: String) -> anyhow::Result<UserText> {
    let text = if given == "-" { read_stdin()?.trim_end().into() } else { given };
    let refused = |error| {
        Code::InvalidArgument.because(format!("The text {error}.")).hint("Nothing was sent.")
    };
    Ok(UserText::try_from(text).map_err(refused)?)
}

pub(super) fn report_done(reply: OrderReply, output: Output) -> anyhow::Result<()> {
    #[derive(Serialize)]
    struct Report {
        ok: bool,
        action: Action,
    }

    let OrderReply::Done(action) = reply else { bail!("the core did not say what it has done") };
    Ok(output.report(&Report { ok: true, action }, |Report { action, .. }| {
        format!("{} {}", English.word(action.verb), action.object)
    })?)
}
