//! The demo's two levels of output: a summary, and the details that `--verbose` adds.

use std::io::{self, Write};

use anstyle::Style;

use crate::cli::output::{plain, print};

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();

#[derive(Clone, Copy)]
pub struct Printer {
    pub is_verbose: bool,
}

impl Printer {
    pub fn heading(self, title: &str) -> io::Result<()> {
        writeln!(anstream::stdout(), "\n{BOLD}{title}{BOLD:#}")
    }

    /// Prints one line of the summary.
    pub fn step(self, text: &str) -> io::Result<()> {
        print(&format!("  {text}"))
    }

    /// Prints `title` with `body` quoted below it, but only for `--verbose`.
    pub fn detail(self, title: &str, body: &str) -> io::Result<()> {
        if !self.is_verbose {
            return Ok(());
        }

        let mut stdout = anstream::stdout();
        writeln!(stdout, "      {DIM}{}{DIM:#}", plain(title))?;
        for line in body.lines() {
            writeln!(stdout, "      {DIM}| {}{DIM:#}", plain(line))?;
        }
        Ok(())
    }
}
