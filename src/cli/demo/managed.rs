//! The first act: a managed collab across two stations, one of which loses power.

use std::time::Instant;

use anyhow::ensure;
use serde_json::{Value, json};

use super::{
    cast::{Session, Station, until},
    quote,
};
use crate::cli::output::print;

pub fn play(laptop: &Station, desk: &mut Station) -> anyhow::Result<()> {
    let [ann_id, bo_id] = [(); 2].map(|()| uuid::Uuid::new_v4().to_string());
    let mut ann = laptop.open_session("ann", &ann_id)?;
    let mut bo = desk.open_session("bo", &bo_id)?;
    let collab = meet(&mut ann, &mut bo, desk.port)?;
    talk(&mut ann, &mut bo, &collab)?;

    print("\n3. desk loses power")?;
    drop(bo);
    desk.power_off();
    let texts = ["Tag the release.", "Then publish the notes."];
    for text in texts {
        send(&mut ann, "ann", &collab, text)?;
    }
    desk.power_on()?;
    let mut bo = desk.open_session("bo", &bo_id)?;
    let pushed = bo.woken_by(texts[1])?;
    let counts = texts.map(|text| pushed.matches(text).count());
    ensure!(counts == [1, 1] && pushed.find(texts[0]) < pushed.find(texts[1]), "bo got: {pushed}");
    print("   desk starts again and bo resumes: both messages are pushed, once and in order")?;
    bo.call("ws_check_inbox", &json!({"unread": true}))?;
    until("ann hears that bo has read them", || {
        let status = ann.call("ws_delivery_status", &json!({}))?;
        Ok(status["rows"]
            .as_array()
            .is_some_and(|rows| rows.iter().all(|row| row["stage"] == "seen")))
    })?;
    print("   bo reads the inbox, and ann's delivery status for every message becomes: seen")?;

    print("\n4. ann ends the collab")?;
    ann.call("ws_end_collab", &json!({"collabId": collab}))?;
    quote(&bo.woken_by("ended")?)
}

fn meet(ann: &mut Session, bo: &mut Session, desk_port: u16) -> anyhow::Result<Value> {
    print("\n1. ann, on laptop, finds desk and invites its session")?;
    bo.call("ws_status", &json!({}))?;
    ann.call("ws_ping", &json!({"address": "127.0.0.1", "port": desk_port}))?;
    let host = ann.call("ws_list_hosts", &json!({}))?["hosts"][0].take();
    print(&format!(
        "   found {}: {}, with sessions {}",
        host["identityName"], host["trust"], host["sessions"]
    ))?;
    let create = json!({"name": "release", "topic": "ship 2.0", "targets": [host]});
    let collab = ann.call("ws_create_collab", &create)?["collabId"].take();
    bo.woken_by("ws_approve_invite")?;
    let mut approve = json!({"collabId": collab, "approve": true});
    let mut challenge = bo.try_call("ws_approve_invite", &approve)?;
    print("   bo is woken, and must ask its user:")?;
    quote(challenge["summary"].as_str().unwrap_or_default())?;
    approve["confirmToken"] = challenge["confirmToken"].take();
    until("bo is seated", || Ok(bo.call("ws_approve_invite", &approve)?["joined"] == true))?;
    print("   the user agrees, and bo joins")?;
    Ok(collab)
}

fn talk(ann: &mut Session, bo: &mut Session, collab: &Value) -> anyhow::Result<()> {
    print("\n2. A message wakes the idle session")?;
    send(ann, "ann", collab, "Is the migration done?")?;
    print("   bo's model reads:")?;
    quote(&bo.woken_by("Is the migration done?")?)?;
    send(bo, "bo", collab, "Yes, 迁移完成.")?;
    ann.woken_by("迁移完成").map(drop)
}

pub fn send(session: &mut Session, name: &str, collab: &Value, text: &str) -> anyhow::Result<()> {
    let began = Instant::now();
    let sent = session.call("ws_send_message", &json!({"collabId": collab, "text": text}))?;
    let target = &sent["delivery"]["targets"][0];
    let took = began.elapsed();
    let status = target["status"].as_str().unwrap_or_default();
    let reason = target["reason"].as_str().map(|reason| format!(" ({reason})")).unwrap_or_default();
    Ok(print(&format!("   {name} sends {text:?}: {status}{reason}, after {took:.1?}"))?)
}
