//! `waystation demo`: two throw-away stations on loopback, with scripted sessions over real MCP.
//! All that it prints of a result is what really came back.

mod cast;
mod client;
mod dispatch;
mod forum;
mod handover;
mod managed;
mod memory;

use cast::Station;

use super::output::print;
use crate::core::stop_signal;

pub async fn run() -> anyhow::Result<()> {
    // Caught, so that Ctrl-C ends the children, the play fails, and its folders are removed.
    let _signals = stop_signal()?;
    tokio::task::spawn_blocking(play).await?
}

fn play() -> anyhow::Result<()> {
    print("Two stations start on loopback, each in a temporary folder: laptop and desk.")?;
    let (laptop, mut desk) = (Station::build("laptop", "1s")?, Station::build("desk", "60s")?);
    managed::play(&laptop, &mut desk)?;
    handover::play(&laptop, &desk)?;
    forum::play(&laptop, &mut desk)?;
    dispatch::play(&laptop)?;
    memory::play(&laptop, &desk)?;
    drop((laptop, desk));
    Ok(print("\nDone. The stations and their folders are gone.")?)
}

fn quote(text: &str) -> anyhow::Result<()> {
    Ok(text.lines().try_for_each(|line| print(&format!("     | {line}")))?)
}
