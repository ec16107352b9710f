//! What `demo --view` shows in the viewer: a team in the middle of its work.

use std::time::Duration;

use serde_json::{Value, json};
use waystation_protocol::notice::Event;

use super::{session::Session, station::Station};

/// How long a worker spends on a task, so that the task is long enough to see in the timeline.
const TASK_TIME: Duration = Duration::from_millis(250);

const API_CHANGES: &str = "\
The endpoint is on staging. Two fields change:

| Field | Was | Is |
|---|---|---|
| `amount` | a float | whole cents |
| `currency` | optional | **required** |";

const ROUNDING: &str = "\
Rounding goes in one place:

```js
export function cents(price) {
  // 19.99 * 100 is 1998.999…
  return Math.round(price * 100);
}
```";

/// Returns the sessions, which stay open until they are dropped.
pub fn create(laptop: &Station, desktop: &Station) -> anyhow::Result<Vec<Session>> {
    let mut api = laptop.open("api")?;
    let mut web = desktop.open("web")?;
    let mut docs = desktop.open("docs")?;
    managed_collab(&mut api, &mut web, &mut docs)?;
    forum(&mut api, &mut web)?;

    // This invitation stays unanswered.
    let create =
        json!({"name": "changelog", "topic": "Review the notes", "targets": [api.as_target()?]});
    docs.create_collab(&create)?;

    let mut sessions = vec![api, web, docs];
    sessions.extend(dispatch_group(laptop)?);
    Ok(sessions)
}

fn managed_collab(api: &mut Session, web: &mut Session, docs: &mut Session) -> anyhow::Result<()> {
    let collab = api.create_collab(&json!({
        "name": "checkout",
        "topic": "Move checkout to the new payments API",
        "targets": [web.as_target()?, docs.as_target()?],
    }))?;
    web.join(&collab)?;
    docs.join(&collab)?;

    let changes = api.send_text(&collab, API_CHANGES)?;
    web.send(&collab, json!({"text": ROUNDING, "replyTo": changes["msgId"]}))?;

    let progress = |text| json!({"type": "progress", "text": text});
    web.send(&collab, progress("The cart sends cents. Refunds are next."))?;
    docs.send(&collab, progress("迁移指南已经写完，等待审阅。"))?;
    Ok(())
}

fn forum(api: &mut Session, web: &mut Session) -> anyhow::Result<()> {
    let forum = web.create_collab(&json!({
        "mode": "forum",
        "name": "retries",
        "topic": "Who retries a failed payment?",
        "targets": [api.as_target()?],
    }))?;
    api.join(&forum)?;

    let question = "Should the client retry, or only the server?";
    let asked = web.send_text(&forum, question)?;
    api.await_message(question)?;

    let answer = "Either can, with the same `Idempotency-Key`.";
    api.send(&forum, json!({"text": answer, "replyTo": asked["msgId"]}))?;
    api.call("ws_set_mute", &json!({"collabId": forum, "muted": true}))?;
    Ok(())
}

/// Leaves one task in each of five states: done, failed, in progress, assigned and waiting.
fn dispatch_group(station: &Station) -> anyhow::Result<[Session; 3]> {
    let mut lead = station.open_master("lead")?;
    let group = lead.create_collab(&json!({
        "mode": "dispatch",
        "name": "payments",
        "topic": "Ship the payments API",
        "autoClaim": true,
    }))?;
    let mut database = station.open_worker("database")?;
    let mut gateway = station.open_worker("gateway")?;
    database.await_notice(Event::DispatchBound)?;
    gateway.await_notice(Event::DispatchBound)?;

    let mut assign = |worker: &Session, id: &str, text: &str, acceptance: &str| {
        let task = json!({
            "toSessionIds": [worker.name],
            "taskId": id,
            "text": text,
            "acceptance": [acceptance],
        });
        lead.send(&group, task)?;
        std::thread::sleep(TASK_TIME);
        anyhow::Ok(())
    };
    let report = |id: &str, kind: &str, text: &str| -> Value {
        json!({"taskId": id, "type": kind, "text": text})
    };

    assign(&database, "schema", "Store amounts as whole cents.", "The migration can be undone.")?;
    let evidence = json!({"commit": "4be1c07", "tests": {"pass": 48, "fail": 0}});
    database
        .send(&group, json!({"taskId": "schema", "text": "Migrated.", "evidence": evidence}))?;

    assign(&gateway, "sandbox", "Test against the provider's sandbox.", "A payment goes through.")?;
    gateway.send(&group, report("sandbox", "error", "The sandbox refuses our key."))?;

    assign(&database, "refunds", "Support partial refunds.", "No refund exceeds its payment.")?;
    database.send(&group, report("refunds", "progress", "The ledger entries are written."))?;

    assign(&gateway, "webhooks", "Verify each webhook's signature.", "A forged one is refused.")?;

    let release = json!({
        "toSessionIds": ["any"],
        "taskId": "release",
        "text": "Tag the release.",
        "dependsOn": ["refunds", "webhooks"],
        "paths": ["CHANGELOG.md"],
    });
    lead.send(&group, release)?;
    Ok([lead, database, gateway])
}
