//! A real terminal, by way of a tmux server of its own.

use std::{path::PathBuf, process::Command, time::Duration};

use super::{install::as_user, mock_api::MockApi};
use crate::support::{Station, client::isolated, until};

/// Dropping it hangs up on all that runs in it.
pub struct Terminal {
    home: PathBuf,
    name: &'static str,
}

impl Terminal {
    pub fn open(name: &'static str, station: &Station, api: &MockApi, script: &str) -> Self {
        let terminal = Self { home: station.home().into(), name };
        // What a program said as it failed stays on the screen.
        let script = format!("{script}\nread _");
        let session = ["new-session", "-d", "-x", "200", "-y", "50", "sh", "-c", &script];
        terminal.run(as_user("tmux", station, api), &session).expect("tmux starts");
        terminal
    }

    fn run(&self, mut tmux: Command, arguments: &[&str]) -> Option<String> {
        let done = tmux
            .arg("-S")
            .arg(self.home.join(format!("{}.tmux", self.name)))
            .args(arguments)
            .output()
            .ok()?;
        done.status.success().then(|| String::from_utf8_lossy(&done.stdout).into())
    }

    fn tmux(&self, arguments: &[&str]) -> String {
        self.run(isolated("tmux".as_ref(), &self.home), arguments).unwrap_or_default()
    }

    pub fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p", "-J"])
    }

    #[track_caller]
    pub fn shows(&self, wanted: &str) {
        until(wanted, || self.screen().contains(wanted));
    }

    pub fn press(&self, key: &str) {
        self.tmux(&["send-keys", key]);
    }

    /// A dialog ignores keys for a moment after it opens, so the key may need pressing again.
    #[track_caller]
    pub fn press_until(&self, key: &str, is_done: impl Fn(&str) -> bool) {
        until(key, || {
            let is_done = is_done(&self.screen());
            if !is_done {
                self.press(key);
                std::thread::sleep(Duration::from_millis(700));
            }
            is_done
        });
    }

    /// Returns once the screen has changed.
    pub fn paste(&self, prompt: &str) {
        let before = self.screen();
        self.tmux(&["set-buffer", "--", prompt]);
        self.tmux(&["paste-buffer", "-p"]);
        until("the echo", || self.screen() != before);
    }

    pub fn enter(&self, prompt: &str) {
        self.paste(prompt);
        self.press("Enter");
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let screen = self.screen();
            let lines: Vec<_> =
                screen.lines().map(str::trim_end).filter(|line| !line.is_empty()).collect();
            eprintln!("{}:\n{}", self.name, lines.join("\n"));
        }
        self.tmux(&["kill-server"]);
    }
}
