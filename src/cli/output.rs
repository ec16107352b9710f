//! Printing. Other stations' text can never act on the terminal.

use std::{
    fmt::Write as _,
    io::{self, IsTerminal, Write},
    process::ExitCode,
};

use serde::Serialize;
use waystation_protocol::{
    error::{Code, Failure},
    ipc::ToolResult,
    text::is_control,
    to_json,
};

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Shows `preview` and asks `question`. False if no person is there to say yes.
    pub fn agrees(self, preview: &str, question: &str) -> io::Result<bool> {
        if self.json {
            return Ok(false);
        }
        print(preview)?;
        Ok(confirm(question, false)? == Some(true))
    }

    /// Prints `report` as JSON if that was asked for, and otherwise what `text` makes of it.
    pub fn report<T: Serialize>(
        self,
        report: &T,
        text: impl FnOnce(&T) -> String,
    ) -> io::Result<()> {
        print(&if self.json { to_json(report) } else { text(report) })
    }

    pub fn fail(self, error: &anyhow::Error) -> ExitCode {
        let is_closed_pipe = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
        if self.json {
            let other =
                || Code::InternalError.because(format!("{error:#}")).hint("See the message.");
            let failure = error.downcast_ref::<Failure>().cloned().unwrap_or_else(other);
            let _ = print(&ToolResult::from(failure).json);
        } else if !error.downcast_ref().is_some_and(is_closed_pipe) {
            let _ = writeln!(io::stderr(), "error: {}", plain(&format!("{error:#}")));
        }
        ExitCode::FAILURE
    }
}

pub fn print(text: &str) -> io::Result<()> {
    writeln!(io::stdout(), "{}", plain(text))
}

/// What the person at the terminal answers. None if there is nobody to ask.
pub fn ask(question: &str, at_end_of_input: &str) -> io::Result<Option<String>> {
    if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        return Ok(None);
    }
    write!(io::stderr(), "{} ", plain(question))?;
    Ok(Some(
        io::stdin()
            .lines()
            .next()
            .transpose()?
            .map_or(at_end_of_input.into(), |line| line.trim().into()),
    ))
}

/// `usual` is what Enter means.
pub fn confirm(question: &str, usual: bool) -> io::Result<Option<bool>> {
    let answer = ask(&format!("{question} [{}]", if usual { "Y/n" } else { "y/N" }), "n")?;
    Ok(answer.map(|answer| {
        if answer.is_empty() {
            usual
        } else {
            matches!(&*answer.to_lowercase(), "y" | "yes" | "是")
        }
    }))
}

/// Writes control characters as `\uXXXX`, which keeps JSON valid too.
pub fn plain(text: &str) -> String {
    text.chars().fold(String::new(), |mut plain, c| {
        match c {
            c if is_control(c) && !matches!(c, '\n' | '\t') => {
                _ = write!(plain, "\\u{:04x}", c as u32)
            }
            c => plain.push(c),
        }
        plain
    })
}

/// Rows in columns, the first of them the headings.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = rows.into_iter().collect();
    let width = <str as unicode_width::UnicodeWidthStr>::width;
    let widths: [_; N] =
        std::array::from_fn(|at| rows.iter().map(|row| width(&row[at])).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, to)| format!("{cell}{:1$}", "", to + 2 - width(cell)));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_escape_reaches_the_terminal() {
        assert_eq!(plain("a\u{1b}[2J\u{9b}\r\n字"), "a\\u001b[2J\\u009b\\u000d\n字");
    }
}
