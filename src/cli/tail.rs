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
use waystation_protocol::{
    ledger::{ModeName, SeatState},
    time::Timestamp,
    to_json,
};
use waystation_rules::view::CollabView;
use waystation_store::reader::{CollabReader, MessageRow, Window};

use super::output::{Output, plain};
use crate::{collab_lookup::CollabLookup, process::stop_signal, root::DataRoot, words::Tongue};

const GLANCE: Duration = Duration::from_millis(200);
const WORDS: Tongue = Tongue::English;
const COLOURS: [AnsiColor; 5] =
    [AnsiColor::Cyan, AnsiColor::Green, AnsiColor::Magenta, AnsiColor::Yellow, AnsiColor::Blue];
const DIM: Style = Style::new().dimmed();

enum Key {
    Pause,
    Quit,
}

/// Gives the terminal back when it is dropped.
struct Keyboard(mpsc::UnboundedReceiver<Key>);

impl Keyboard {
    fn take() -> io::Result<Self> {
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
    /// A raw terminal does not return its cursor by itself.
    is_raw: bool,
    /// The serial of the last that was shown.
    last: i64,
}

impl Screen {
    fn write(&self, line: &str) -> io::Result<()> {
        write!(anstream::stdout(), "{line}{}", if self.is_raw { "\r\n" } else { "\n" })
    }

    fn remark(&self, text: &str) -> io::Result<()> {
        if self.json { Ok(()) } else { self.write(&format!("{DIM}· {}{DIM:#}", plain(text))) }
    }

    fn show(&mut self, collab: &CollabReader, said: &MessageRow) -> anyhow::Result<()> {
        self.last = self.last.max(said.serial);
        if self.json {
            return Ok(self.write(&plain(&to_json(said)))?);
        }
        let MessageRow { ts, from, message, delivery, .. } = said;
        let code = from.seat.session.code();
        let colour = COLOURS[usize::from(code.0[0]) % COLOURS.len()].on_default().bold();
        let mut about =
            format!(" [{}]", message.kind).repeat((message.kind != Default::default()).into());
        about.extend(self.shows_author.then(|| {
            format!(" ({code} on {}, {})", from.identity_name, from.seat.station.fingerprint())
        }));
        about.extend(message.work.task_id.as_ref().map(|task| format!(" {}", task.0)));
        if collab.view.mode != ModeName::Forum && !delivery.is_empty() {
            let to: Vec<_> =
                delivery.iter().map(|reach| collab.name_of(&reach.to).to_string()).collect();
            about += &format!(" → {}", to.join(", "));
        }
        let answered = message.reply_to.map(|id| collab.find(id)).transpose()?.flatten();
        about.extend(answered.map(|answered| format!(" ↳ {}", answered.from.name)));
        self.write(&format!(
            "{DIM}{}{DIM:#} {colour}{}{colour:#}{}",
            clock(*ts),
            plain(from.name.as_str()),
            plain(&about)
        ))?;
        // Indented and without colour, unlike a heading.
        for line in message.in_full().lines() {
            self.write(&format!("    {}", plain(line)))?;
        }
        // Indented less than any text.
        for file in message.shown_files(&self.data_dir, from) {
            self.write(&format!("  file: {}", plain(&file.to_string())))?;
        }
        Ok(())
    }

    fn show_changes(&self, before: &CollabView, now: &CollabView) -> io::Result<()> {
        for seat in &now.seats {
            let name = &seat.who.name;
            let earlier = before.seat(&seat.who.seat);
            match (
                earlier.filter(|earlier| earlier.state == SeatState::Member),
                seat.state == SeatState::Member,
            ) {
                (None, true) => {
                    self.remark(&format!("{name} on {} has joined", seat.who.identity_name))?
                }
                (Some(earlier), true) if earlier.role != seat.role => {
                    self.remark(&format!("{name} is now {}", WORDS.word(seat.role)))?
                }
                (Some(earlier), true) if earlier.who.name != *name => {
                    self.remark(&format!("{} is now called {name}", earlier.who.name))?
                }
                _ => {}
            }
        }
        for gone in before
            .members()
            .filter(|seat| now.members().all(|member| member.who.seat != seat.who.seat))
        {
            self.remark(&format!("{} has left", gone.who.name))?;
        }
        if let Some(topic) = now.topic.as_ref().filter(|_| before.topic != now.topic) {
            self.remark(&format!("the topic is now: {topic}"))?;
        }
        if before.state != now.state {
            self.remark(&format!("it is now {}", WORDS.word(now.state)))?;
        }
        Ok(())
    }
}

/// In local time, and with the date unless it is today's.
fn clock(ts: Timestamp) -> String {
    let local = |ts: Timestamp| {
        let instant =
            jiff::Timestamp::from_millisecond(ts.millis().cast_signed()).unwrap_or_default();
        jiff::tz::TimeZone::system().to_datetime(instant)
    };
    let then = local(ts);
    let now = local(SystemTime::now().into());
    then.strftime(if then.date() == now.date() { "%H:%M:%S" } else { "%Y-%m-%d %H:%M:%S" })
        .to_string()
}

/// Ends with the collab, or when this station leaves it.
pub async fn run(
    root: &DataRoot,
    wanted: &str,
    shows_author: bool,
    output: Output,
) -> anyhow::Result<()> {
    let (me, collab) =
        CollabLookup::open(root).and_then(|shelves| Ok((shelves.me, shelves.find(wanted)?)))?;
    let mut it = collab.view.clone();
    let said = collab.page(Window::Oldest, usize::MAX)?.said;
    let has_keys = io::stdin().is_terminal() && io::stdout().is_terminal() && !it.is_over_for(me);
    let mut screen = Screen {
        json: output.json,
        shows_author,
        data_dir: root.dir.clone(),
        is_raw: false,
        last: 0,
    };
    let topic = it.topic.as_ref().map(|topic| format!(": {topic}"));
    let keys = if has_keys { "; p pauses, q quits" } else { "" };
    let seats = WORDS.counted(it.members().count(), "seat", "");
    screen.remark(&format!(
        "{}{} ({}, {}, {seats}){keys}",
        it.name,
        topic.unwrap_or_default(),
        WORDS.word(it.mode),
        WORDS.word(it.state)
    ))?;
    said.iter().try_for_each(|said| screen.show(&collab, said))?;
    drop((collab, said));

    let mut stopped = std::pin::pin!(stop_signal()?);
    let mut keyboard = has_keys.then(Keyboard::take).transpose()?;
    let mut is_paused = false;
    screen.is_raw = has_keys;
    while !it.is_over_for(me) {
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
            () = tokio::time::sleep(GLANCE), if !is_paused => {
                let Some(collab) = CollabLookup::open(root)?.collab(it.id)? else { return Ok(screen.remark("it has been deleted")?) };
                collab.page(Window::Since(screen.last), usize::MAX)?.said.iter().try_for_each(|said| screen.show(&collab, said))?;
                screen.show_changes(&it, &collab.view)?;
                it = collab.view;
            }
        }
    }
    if it.is_over_for(me) && !it.state.has_ended() {
        screen.remark("this station has left it")?;
    }
    Ok(())
}
