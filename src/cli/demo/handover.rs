//! The second act: a collab outlives its manager, and its mail follows the role.

use serde_json::json;

use super::{cast::Station, managed::send, quote};
use crate::cli::output::print;

pub fn play(laptop: &Station, desk: &Station) -> anyhow::Result<()> {
    print("\n5. cy, on laptop, manages di and ed on desk, and then closes")?;
    let mut cy = laptop.open_new("cy")?;
    let mut di = desk.open_new("di")?;
    let mut ed = desk.open_new("ed")?;
    let create = json!({"name": "review", "topic": "read the diff", "targets": [di.target()?, ed.target()?]});
    let collab = cy.call("ws_create_collab", &create)?["collabId"].take();
    di.join(&collab)?;
    ed.join(&collab)?;
    drop(cy);
    send(&mut ed, "ed", &collab, "Who reviews the parser?")?;
    print("   di joined first, so it inherits the role, and the mail that cy never got:")?;
    quote(&di.woken_by("Who reviews the parser?")?)?;
    let taken = ed.consent("ws_take_over", json!({"collabId": collab}))?;
    print(&format!(
        "   ed's user wants the role, and takes it within the window: term {}",
        taken["managerTerm"]
    ))?;
    ed.call("ws_end_collab", &json!({"collabId": collab})).map(drop)
}
