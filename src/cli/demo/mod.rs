//! `waystation demo`: two temporary stations on loopback, with scripted sessions over real MCP.
//!
//! Each line is printed only after what it reports has been checked. If that did not happen, the
//! demo fails. The default output must fit a terminal of 24 lines and 80 columns.

mod client;
mod direct;
mod dispatch;
mod example_data;
mod forum;
mod handover;
mod memory;
mod printer;
mod push;
mod session;
mod station;
mod team;
mod wait;

use std::{sync::mpsc, time::Duration};

use printer::Printer;
use station::Station;

use super::output::print;
use crate::process::stop_signal;

/// A manager's role passes on only after its grace period, and the demo waits for that.
const LAPTOP_SEAT_GRACE: Duration = Duration::from_secs(1);
/// A session on the desktop must still have its seat after the desktop has crashed and restarted.
const DESKTOP_SEAT_GRACE: Duration = Duration::from_secs(60);

const NEXT_STEPS: &str = "
Next: run `waystation setup` to add this to your own AI clients.
To see more first, run the demo with --view (in a browser) or --verbose.";

#[derive(clap::Args)]
pub struct Demo {
    /// Also show each tool call, and each message that is pushed to a session
    #[arg(long, short)]
    verbose: bool,
    /// Then leave them up, at work, and open the viewer. Ctrl-C ends it
    #[arg(long)]
    view: bool,
    /// Only print the viewer's address
    #[arg(long, requires = "view")]
    no_open: bool,
}

pub async fn run(command: Demo) -> anyhow::Result<()> {
    // Ctrl-C is caught so that it ends only the child processes. The demo then fails or finishes
    // in the usual way, which removes its folders.
    let signal = stop_signal()?;
    let (stop, stopped) = mpsc::channel::<()>();
    tokio::spawn(async move {
        signal.await;
        drop(stop);
    });

    tokio::task::spawn_blocking(move || run_scenarios(&command, &stopped)).await?
}

fn run_scenarios(command: &Demo, stopped: &mpsc::Receiver<()>) -> anyhow::Result<()> {
    let out = Printer { is_verbose: command.verbose };
    let laptop = Station::create("laptop", LAPTOP_SEAT_GRACE, out)?;
    let mut desktop = Station::create("desktop", DESKTOP_SEAT_GRACE, out)?;
    print(&format!(
        "A live run of scripted sessions on two simulated machines, {laptop} and {desktop}."
    ))?;

    out.heading("Messages")?;
    direct::run(&laptop, &mut desktop, out)?;
    forum::run(&laptop, &mut desktop, out)?;
    handover::run(&laptop, &desktop, out)?;

    out.heading("Tasks")?;
    dispatch::run(&laptop, out)?;
    team::run(&laptop, &desktop, out)?;

    out.heading("Memory")?;
    memory::run(&laptop, &desktop, out)?;

    if !command.view {
        return Ok(print(NEXT_STEPS)?);
    }

    let _open_sessions = example_data::create(&laptop, &desktop)?;
    print("\nWatch a team at work at these addresses. Ctrl-C ends the demo.")?;
    for station in [&laptop, &desktop] {
        print(&format!("  {:<8} {}", station.name, station.viewer_address()?))?;
    }
    if !command.no_open {
        // An address works once, so the browser gets one of its own.
        let _ = open::that_detached(laptop.viewer_address()?);
    }
    let _ = stopped.recv();
    Ok(())
}
