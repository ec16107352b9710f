//! `waystation tail`. It reads the store, so it needs no core and marks nothing as read.

use std::{
    io::{self, IsTerminal, Write},
    time::{Duration, SystemTime},
};

use anstyle::{AnsiColor, Style};
use crossterm::{
    event::{self, Event, KeyCode, KeyModifiers},
    terminal,
};
use tokio::sync::mpsc;
use waystation_protocol::{ledger::SeatState, time::Timestamp, to_json};
use waystation_rules::view::CollabView;
use waystation_store::reader::{CollabReader, MessageRow, Window};

use super::output::{Output, plain};
use crate::{collab_lookup::CollabLookup, process::stop_signal, root::DataRoot, words::UiLanguage};

const POLL_INTERVAL: Duration = Duration::from_millis(200);
const WORDS: UiLanguage = UiLanguage::English;
const COLOURS: [AnsiColor; 5] =
    [AnsiColor::Cyan, AnsiColor::Green, AnsiColor::Magenta, AnsiColor::Yellow, AnsiColor::Blue];
const DIM: Style = Style::new().dimmed();

enum Key {
    Pause,
    Quit,
}

/// Keeps the terminal in raw mode until it is dropped.
struct Keyboard(mpsc::UnboundedReceiver<Key>);

impl Keyboard {
    fn capture() -> io::Result<Self> {
        let (press, pressed) = mpsc::unbounded_channel();
        terminal::enable_raw_mode()?;
        std::thread::spawn(move || {
            let events = std::iter::from_fn(|| event::read().ok());
            for key in events.filter_map(|event: Event| event.as_key_press_event()) {
                let _ = match key.code {
                    KeyCode::Char('c') if key.modifiers == KeyModifiers::CONTROL => {
                        press.send(Key::Quit)
                    }
                    KeyCode::Char('q' | 'Q') => press.send(Key::Quit),
                    KeyCode::Char('p' | 'P') => press.send(Key::Pause),
                    _ => Ok(()),
                };
            }
        });
        Ok(Self(pressed))
    }
}

impl Drop for Keyboard {
    fn drop(&mut self) {
        let _ = terminal::disable_raw_mode();
    }
}

struct Screen {
    json: bool,
    shows_author: bool,
    data_dir: std::path::PathBuf,
    /// In raw mode, each line needs a carriage return too.
    is_raw: bool,
    /// The serial number of the newest message that was shown.
    last_serial: i64,
}

impl Screen {
    fn write(&self, line: &str) -> io::Result<()> {
        let line_end = if self.is_raw { "\r\n" } else { "\n" };
        write!(anstream::stdout(), "{line}{line_end}")
    }

    fn remark(&self, text: &str) -> io::Result<()> {
        if self.json { Ok(()) } else { self.write(&format!("{DIM}· {}{DIM:#}", plain(text))) }
    }

    fn show_header(&self, view: &CollabView, has_keys: bool) -> io::Result<()> {
        let topic = view.topic.as_ref().map(|topic| format!(": {topic}")).unwrap_or_default();
        let mode = WORDS.word(view.mode);
        let state = WORDS.word(view.state);
        let seats = WORDS.counted(view.members().count(), "seat", "");
        let keys = if has_keys { "; p pauses, q quits" } else { "" };
        self.remark(&format!("{}{topic} ({mode}, {state}, {seats}){keys}", view.name))
    }

    /// The part of a message's heading that follows its author.
    fn details(&self, collab: &CollabReader, row: &MessageRow) -> anyhow::Result<String> {
        let MessageRow { from, message, delivery, .. } = row;
        let mut details = String::new();

        if message.kind != Default::default() {
            details += &format!(" [{}]", message.kind);
        }
        if self.shows_author {
            let code = from.seat.session.code();
            let fingerprint = from.seat.station.fingerprint();
            details += &format!(" ({code} on {}, {fingerprint})", from.identity_name);
        }
        if let Some(task) = &message.work.task_id {
            details += &format!(" {}", task.0);
        }
        if !collab.view.mode.has_posts() && !delivery.is_empty() {
            let receivers: Vec<_> =
                delivery.iter().map(|receiver| collab.name_of(&receiver.to).to_string()).collect();
            details += &format!(" → {}", receivers.join(", "));
        }
        if let Some(id) = message.reply_to
            && let Some(answered) = collab.find(id)?
        {
            details += &format!(" ↳ {}", answered.from.name);
        }
        Ok(details)
    }

    fn show(&mut self, collab: &CollabReader, row: &MessageRow) -> anyhow::Result<()> {
        self.last_serial = self.last_serial.max(row.serial);
        if self.json {
            return Ok(self.write(&plain(&to_json(row)))?);
        }

        let MessageRow { ts, from, message, .. } = row;
        let code = from.seat.session.code();
        let colour = COLOURS[usize::from(code.0[0]) % COLOURS.len()].on_default().bold();
        let time = local_time(*ts);
        let author = plain(from.name.as_str());
        let details = plain(&self.details(collab, row)?);
        self.write(&format!("{DIM}{time}{DIM:#} {colour}{author}{colour:#}{details}"))?;

        // The text is indented and has no colour, so that it cannot pass for a heading.
        for line in message.in_full().lines() {
            self.write(&format!("    {}", plain(line)))?;
        }
        // A file is indented less than any text, so that no text can pass for a file.
        for file in message.shown_files(&self.data_dir, from) {
            self.write(&format!("  file: {}", plain(&file.to_string())))?;
        }
        Ok(())
    }

    fn show_changes(&self, before: &CollabView, now: &CollabView) -> io::Result<()> {
        for seat in &now.seats {
            if seat.state != SeatState::Member {
                continue;
            }
            let name = &seat.who.name;
            match before.seat(&seat.who.seat) {
                Some(earlier) if earlier.state == SeatState::Member => {
                    if earlier.role != seat.role {
                        self.remark(&format!("{name} is now {}", WORDS.word(seat.role)))?;
                    } else if earlier.who.name != *name {
                        self.remark(&format!("{} is now called {name}", earlier.who.name))?;
                    }
                }
                _ => self.remark(&format!("{name} on {} has joined", seat.who.identity_name))?,
            }
        }

        for earlier in before.members() {
            let is_still_member = now.members().any(|member| member.who.seat == earlier.who.seat);
            if !is_still_member {
                self.remark(&format!("{} has left", earlier.who.name))?;
            }
        }

        if before.topic != now.topic
            && let Some(topic) = &now.topic
        {
            self.remark(&format!("the topic is now: {topic}"))?;
        }
        if before.state != now.state {
            self.remark(&format!("it is now {}", WORDS.word(now.state)))?;
        }
        Ok(())
    }
}

/// Formats `ts` in local time. The date is left out if it is today's.
fn local_time(ts: Timestamp) -> String {
    let local = |ts: Timestamp| {
        let instant =
            jiff::Timestamp::from_millisecond(ts.millis().cast_signed()).unwrap_or_default();
        jiff::tz::TimeZone::system().to_datetime(instant)
    };
    let then = local(ts);
    let now = local(SystemTime::now().into());

    let format = if then.date() == now.date() { "%H:%M:%S" } else { "%Y-%m-%d %H:%M:%S" };
    then.strftime(format).to_string()
}

/// Runs until the collab ends, this station leaves it, or the user quits.
pub async fn run(
    root: &DataRoot,
    wanted: &str,
    shows_author: bool,
    output: Output,
) -> anyhow::Result<()> {
    let lookup = CollabLookup::open(root)?;
    let me = lookup.me;
    let collab = lookup.find(wanted)?;
    drop(lookup);

    let mut view = collab.view.clone();
    let is_interactive = io::stdin().is_terminal() && io::stdout().is_terminal();
    let has_keys = is_interactive && !view.is_over_for(me);
    let mut screen = Screen {
        json: output.json,
        shows_author,
        data_dir: root.dir.clone(),
        is_raw: false,
        last_serial: 0,
    };

    screen.show_header(&view, has_keys)?;
    collab.for_each(Window::Oldest, |row| screen.show(&collab, row))?;
    // Each poll opens the store anew, so nothing has to stay open while this waits.
    drop(collab);

    let mut stopped = std::pin::pin!(stop_signal()?);
    let mut keyboard = if has_keys { Some(Keyboard::capture()?) } else { None };
    let mut is_paused = false;
    screen.is_raw = has_keys;
    while !view.is_over_for(me) {
        let key = async {
            match &mut keyboard {
                Some(keyboard) => keyboard.0.recv().await.unwrap_or(Key::Quit),
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            () = &mut stopped => break,
            key = key => match key {
                Key::Quit => break,
                Key::Pause => {
                    is_paused = !is_paused;
                    screen.remark(if is_paused { "paused; p resumes" } else { "resumed" })?;
                }
            },
            () = tokio::time::sleep(POLL_INTERVAL), if !is_paused => {
                let Some(collab) = CollabLookup::open(root)?.collab(view.id)? else {
                    return Ok(screen.remark("it has been deleted")?);
                };
                let unshown = Window::Since(screen.last_serial);
                collab.for_each(unshown, |row| screen.show(&collab, row))?;
                screen.show_changes(&view, &collab.view)?;
                view = collab.view;
            }
        }
    }

    if view.is_over_for(me) && !view.state.has_ended() {
        screen.remark("this station has left it")?;
    }
    Ok(())
}
