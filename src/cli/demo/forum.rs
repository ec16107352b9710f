//! Two stations post to a forum in spite of a crash, and end up with the same posts.

use serde_json::{Value, json};
use waystation_protocol::notice::Event;

use super::{printer::Printer, session::Session, station::Station, wait::until};

const POSTS: [&str; 3] = [
    "The flaky test needs a longer timeout.",
    "The cache key lacks the lockfile.",
    "The timeout hid a race.",
];

pub fn run(laptop: &Station, desktop: &mut Station, out: Printer) -> anyhow::Result<()> {
    let [before_join, during_crash, after_restart] = POSTS;
    let mut frontend = laptop.open("frontend")?;
    let create = json!({"mode": "forum", "name": "findings", "topic": "what we learn"});
    let forum = frontend.create_collab(&create)?;
    frontend.send_text(&forum, before_join)?;

    let mut backend = desktop.open("backend")?;
    backend.call("ws_request_join", &json!({"name": "findings"}))?;
    frontend.await_notice(Event::Knock)?;
    frontend.call("ws_invite", &json!({"collabId": forum, "targets": [backend.as_target()?]}))?;
    backend.join(&forum)?;
    backend.await_notice(Event::CatchUp)?;

    let name = backend.name;
    let id = backend.id;
    // The bridge is killed first, because it would start another core at once.
    drop(backend);
    desktop.crash();
    frontend.send_text(&forum, during_crash)?;
    desktop.start()?;
    let mut backend = desktop.resume(name, id)?;
    backend.send_text(&forum, after_restart)?;

    until("both stations have the same posts in the same order", || {
        let on_laptop = posts(&mut frontend, &forum)?;
        Ok(on_laptop.len() == POSTS.len() && on_laptop == posts(&mut backend, &forum)?)
    })?;
    out.step(&format!(
        "Both post in a forum. Despite a second crash, both see the same {} posts.",
        POSTS.len()
    ))?;

    frontend.end_collab(&forum)
}

/// The text of each post, in the order that the session's station has them.
fn posts(session: &mut Session, forum: &Value) -> anyhow::Result<Vec<Value>> {
    let ledger = session.call("ws_view_ledger", &json!({"collabId": forum}))?;
    let posts = ledger["posts"].as_array().into_iter().flatten();
    Ok(posts.map(|post| post["text"].clone()).collect())
}
