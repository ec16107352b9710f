//! What `demo --view` leaves to be looked at: a team in the middle of its work.

use std::time::Duration;

use serde_json::{Value, json};

use super::cast::{Session, Station};

/// Makes the shifts long enough to be seen in the timeline.
const BEAT: Duration = Duration::from_millis(250);

/// The sessions stay open for as long as they are kept.
pub fn set(laptop: &Station, desk: &Station) -> anyhow::Result<Vec<Session>> {
    let mut api = laptop.open_new("api")?;
    let mut web = desk.open_new("web")?;
    let mut docs = desk.open_new("docs")?;
    let create = json!({"name": "checkout", "topic": "Move checkout to the new payments API", "targets": [web.target()?, docs.target()?]});
    let collab = api.call("ws_create_collab", &create)?["collabId"].take();
    web.join(&collab)?;
    docs.join(&collab)?;
    let plan = "The endpoint is on staging. Two fields change:\n\n| Field | Was | Is |\n|---|---|---|\n\
        | `amount` | a float | whole cents |\n| `currency` | optional | **required** |";
    let plan = say(&mut api, &collab, json!({"text": plan}))?;
    let code = "Rounding goes in one place:\n\n```js\nexport function cents(price) {\n  // 19.99 * 100 is 1998.999…\n  return Math.round(price * 100);\n}\n```";
    say(&mut web, &collab, json!({"text": code, "replyTo": plan}))?;
    say(
        &mut web,
        &collab,
        json!({"type": "progress", "text": "The cart sends cents. Refunds are next."}),
    )?;
    say(&mut docs, &collab, json!({"type": "progress", "text": "迁移指南已经写完，等待审阅。"}))?;

    let create = json!({"mode": "forum", "name": "retries", "topic": "Who retries a failed payment?", "targets": [api.target()?]});
    let forum = web.call("ws_create_collab", &create)?["collabId"].take();
    api.join(&forum)?;
    let question =
        say(&mut web, &forum, json!({"text": "Should the client retry, or only the server?"}))?;
    api.woken_by("only the server")?;
    say(
        &mut api,
        &forum,
        json!({"text": "Either can, with the same `Idempotency-Key`.", "replyTo": question}),
    )?;
    api.call("ws_set_mute", &json!({"collabId": forum, "muted": true}))?;
    docs.call(
        "ws_create_collab",
        &json!({"name": "changelog", "topic": "Review the notes", "targets": [api.target()?]}),
    )?;
    Ok([api, web, docs].into_iter().chain(crew(laptop)?).collect())
}

fn say(session: &mut Session, collab: &Value, mut message: Value) -> anyhow::Result<Value> {
    message["collabId"] = collab.clone();
    Ok(session.call("ws_send_message", &message)?["msgId"].take())
}

fn crew(station: &Station) -> anyhow::Result<[Session; 3]> {
    let mut master = station.open_as("master", "lead")?;
    let create = json!({"mode": "dispatch", "name": "payments", "topic": "Ship the payments API", "autoClaim": true});
    let group = master.call("ws_create_collab", &create)?["collabId"].take();
    let mut workers = [station.open_as("worker", "w3")?, station.open_as("worker", "w4")?];
    workers.iter().try_for_each(|worker| worker.woken_by("dispatch-bound").map(drop))?;
    let evidence = json!({"commit": "4be1c07", "tests": {"pass": 48, "fail": 0}});
    for (at, task, text, acceptance, answer) in [
        (
            0,
            "schema",
            "Store amounts as whole cents.",
            "The migration can be undone.",
            json!({"text": "Migrated.", "evidence": evidence}),
        ),
        (
            1,
            "sandbox",
            "Test against the provider's sandbox.",
            "A payment goes through.",
            json!({"type": "error", "text": "The sandbox refuses our key."}),
        ),
        (
            0,
            "refunds",
            "Support partial refunds.",
            "No refund exceeds its payment.",
            json!({"type": "progress", "text": "The ledger entries are written."}),
        ),
        (
            1,
            "webhooks",
            "Verify each webhook's signature.",
            "A forged one is refused.",
            Value::Null,
        ),
    ] {
        let assignment = json!({"toSessionIds": [format!("w{}", at + 3)], "taskId": task, "text": text, "acceptance": [acceptance]});
        say(&mut master, &group, assignment)?;
        std::thread::sleep(BEAT);
        if let Value::Object(mut answer) = answer {
            answer.insert("taskId".into(), task.into());
            say(&mut workers[at], &group, answer.into())?;
        }
    }
    let last = json!({"toSessionIds": ["any"], "taskId": "release", "text": "Tag the release.", "dependsOn": ["refunds", "webhooks"], "paths": ["CHANGELOG.md"]});
    say(&mut master, &group, last)?;
    let [first, second] = workers;
    Ok([master, first, second])
}
