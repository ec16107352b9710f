//! `waystation demo`: two throw-away stations on loopback, with scripted sessions over real MCP.
//! All that it prints of a result is what really came back.

mod cast;
mod client;
mod dispatch;
mod forum;
mod handover;
mod managed;
mod memory;
mod scene;
mod team;

use std::sync::mpsc;

use cast::Station;

use super::output::print;
use crate::process::stop_signal;

pub async fn run(is_viewed: bool, opens_browser: bool) -> anyhow::Result<()> {
    // Caught, so that Ctrl-C ends the children, the play fails, and its folders are removed.
    let stopped = stop_signal()?;
    let (stop, curtain) = mpsc::channel::<()>();
    tokio::spawn(async move {
        stopped.await;
        drop(stop);
    });
    tokio::task::spawn_blocking(move || play(is_viewed.then_some(curtain), opens_browser)).await?
}

/// With a `curtain`, the stations stay up until that falls.
fn play(curtain: Option<mpsc::Receiver<()>>, opens_browser: bool) -> anyhow::Result<()> {
    print("Two stations start on loopback, each in a temporary folder: laptop and desk.")?;
    let laptop = Station::build("laptop", "1s")?;
    let mut desk = Station::build("desk", "60s")?;
    managed::play(&laptop, &mut desk)?;
    handover::play(&laptop, &desk)?;
    forum::play(&laptop, &mut desk)?;
    dispatch::play(&laptop)?;
    team::play(&laptop, &desk)?;
    memory::play(&laptop, &desk)?;
    if let Some(curtain) = curtain {
        let _cast = scene::set(&laptop, &desk)?;
        let [here, there] = [laptop.view()?, desk.view()?];
        print(&format!(
            "\nThe stations stay up, at work, until Ctrl-C.\n   laptop  {here}\n   desk    {there}"
        ))?;
        if opens_browser {
            // An address works once.
            let _ = open::that_detached(laptop.view()?);
        }
        let _ = curtain.recv();
    }
    drop((laptop, desk));
    Ok(print("\nDone. The stations and their folders are gone.")?)
}

fn quote(text: &str) -> anyhow::Result<()> {
    Ok(text.lines().try_for_each(|line| print(&format!("     | {line}")))?)
}
