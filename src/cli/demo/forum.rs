//! The third act: a forum is written to on two stations in turn, and ends up the same on both.

use serde_json::{Value, json};

use super::{
    cast::{Session, Station, until},
    managed::send,
    quote,
};
use crate::cli::output::print;

pub fn play(laptop: &Station, desk: &mut Station) -> anyhow::Result<()> {
    print("\n6. flo opens a forum on laptop, and gus knocks from desk")?;
    let mut flo = laptop.open_new("flo")?;
    let gus_id = uuid::Uuid::new_v4().to_string();
    let create = json!({"mode": "forum", "name": "lounge", "topic": "what we learn"});
    let forum = flo.call("ws_create_collab", &create)?["collabId"].take();
    flo.call(
        "ws_send_message",
        &json!({"collabId": forum, "text": "The flaky test needs a longer timeout."}),
    )?;
    let mut gus = desk.open_session("gus", &gus_id)?;
    gus.call("ws_request_join", &json!({"name": "lounge"}))?;
    flo.woken_by("knocks")?;
    flo.call("ws_invite", &json!({"collabId": forum, "targets": [gus.target()?]}))?;
    gus.join(&forum)?;
    print("   flo invites it, and the history is one line:")?;
    quote(
        gus.woken_by("catch-up")?
            .lines()
            .find(|line| line.starts_with("Posts in"))
            .unwrap_or_default(),
    )?;

    print("\n7. desk loses power again, and both post")?;
    drop(gus);
    desk.power_off();
    send(&mut flo, "flo", &forum, "The cache key lacks the lockfile.")?;
    desk.power_on()?;
    let mut gus = desk.open_session("gus", &gus_id)?;
    send(&mut gus, "gus", &forum, "The timeout hid a race.")?;
    until("both have the same posts", || {
        let here = posts(&mut flo, &forum)?;
        Ok(here.len() == 3 && here == posts(&mut gus, &forum)?)
    })?;
    print("   both stations now have the same posts in the same order:")?;
    quote(&posts(&mut gus, &forum)?.join("\n"))?;
    flo.call("ws_end_collab", &json!({"collabId": forum})).map(drop)
}

fn posts(session: &mut Session, forum: &Value) -> anyhow::Result<Vec<String>> {
    let view = session.call("ws_view_ledger", &json!({"collabId": forum}))?;
    let line = |post: &Value| {
        format!(
            "{}. {}: {}",
            post["seq"],
            post["from"]["name"].as_str().unwrap_or_default(),
            post["text"]
        )
    };
    Ok(view["posts"].as_array().into_iter().flatten().map(line).collect())
}
