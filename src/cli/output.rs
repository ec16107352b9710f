//! Printing and asking. Control characters are escaped, so that text from another station cannot
//! act on the terminal.

use std::{
    fmt::Write as _,
    io::{self, IsTerminal, Write},
    process::ExitCode,
};

use serde::Serialize;
use unicode_width::UnicodeWidthStr;
use waystation_protocol::{
    error::{Code, Failure},
    ipc::ToolResult,
    text::is_control,
    to_json,
};

/// The exit code for wrong usage, and for a command that leaves steps to the user.
pub const EXIT_NEEDS_USER: u8 = 2;

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Shows `preview` and asks `question`. Returns false if there is nobody to ask.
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
        let shown = if self.json { to_json(report) } else { text(report) };
        print(&shown)
    }

    pub fn fail(self, error: &anyhow::Error) -> ExitCode {
        let is_closed_pipe = error
            .downcast_ref::<io::Error>()
            .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe);

        if self.json {
            let failure = match error.downcast_ref::<Failure>() {
                Some(failure) => failure.clone(),
                None => Code::InternalError.because(format!("{error:#}")).hint("See the message."),
            };
            let _ = print(&ToolResult::from(failure).json);
        } else if !is_closed_pipe {
            let _ = writeln!(io::stderr(), "error: {}", plain(&format!("{error:#}")));
        }
        ExitCode::FAILURE
    }
}

pub fn exit_code(is_success: bool) -> ExitCode {
    if is_success { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

pub fn print(text: &str) -> io::Result<()> {
    writeln!(io::stdout(), "{}", plain(text))
}

/// Asks the person at the terminal. Returns `None` if there is nobody to ask.
pub fn ask(question: &str, at_end_of_input: &str) -> io::Result<Option<String>> {
    if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        return Ok(None);
    }

    write!(io::stderr(), "{} ", plain(question))?;
    let answer = match io::stdin().lines().next() {
        Some(line) => line?.trim().to_owned(),
        None => at_end_of_input.to_owned(),
    };
    Ok(Some(answer))
}

/// Asks for a yes or a no. An empty answer means `default`.
pub fn confirm(question: &str, default: bool) -> io::Result<Option<bool>> {
    let choices = if default { "Y/n" } else { "y/N" };
    let Some(answer) = ask(&format!("{question} [{choices}]"), "n")? else { return Ok(None) };

    if answer.is_empty() {
        return Ok(Some(default));
    }
    Ok(Some(matches!(answer.to_lowercase().as_str(), "y" | "yes" | "是")))
}

/// Writes control characters as `\uXXXX`, which keeps JSON valid too.
pub fn plain(text: &str) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        if is_control(c) && !matches!(c, '\n' | '\t') {
            let _ = write!(escaped, "\\u{:04x}", c as u32);
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// Aligns `rows` in columns.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    const COLUMN_GAP: usize = 2;

    let rows: Vec<_> = rows.into_iter().collect();
    let column_width =
        |column: usize| rows.iter().map(|row| row[column].width()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(column_width);

    let mut lines = Vec::new();
    for row in &rows {
        let mut line = String::new();
        for (cell, width) in row.iter().zip(widths) {
            line += cell;
            line += &" ".repeat(width + COLUMN_GAP - cell.width());
        }
        lines.push(line.trim_end().to_owned());
    }
    lines.join("\n")
}

/// Aligns `rows` in columns, below their headings.
pub fn table_with_headings<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    table(std::iter::once(headings.map(String::from)).chain(rows))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_escape_reaches_the_terminal() {
        assert_eq!(plain("a\u{1b}[2J\u{9b}\r\n字"), "a\\u001b[2J\\u009b\\u000d\n字");
    }
}
