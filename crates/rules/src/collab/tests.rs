//! The stored form of replies. A bridge may repeat a call to a core of a later release.

use serde_json::{Value, json};
use uuid::Uuid;

use super::{Invite, SendMessage};
use crate::{
    arguments::{InviteAnswer, SeatCommand},
    dispatch, forum, managed,
    request::{Request, StoredReply},
};

#[track_caller]
fn assert_stored_as<R: Request>(stored: Value) {
    let row: StoredReply = serde_json::from_value(stored.clone()).unwrap();
    let reply = row.read::<R>().unwrap();
    assert_eq!(json!(StoredReply::new::<R>(&reply)), stored);
}

#[test]
fn replies_are_stored_as_earlier_releases_stored_them() {
    let id = Uuid::from_u128(7);
    let at = "2026-01-01T00:00:00.000Z";
    let invited = json!({"invited": {"invites": [id], "expires": at}});
    assert_stored_as::<Invite>(invited.clone());
    assert_stored_as::<managed::Create>(invited.clone());
    assert_stored_as::<forum::Create>(invited);
    assert_stored_as::<SeatCommand>(json!("done"));
    assert_stored_as::<InviteAnswer>(json!("accepted"));
    assert_stored_as::<managed::AnswerJoin>(json!("declined"));
    assert_stored_as::<managed::AnswerOffer>(json!("asked"));
    assert_stored_as::<managed::OfferRole>(json!({"offered": {"offer": id, "expires": at}}));
    assert_stored_as::<SendMessage>(json!({"sent": {"msg_id": id, "to": []}}));
    assert_stored_as::<SendMessage>(json!({"dispatch": {"sent": [id, [], null]}}));
    assert_stored_as::<SendMessage>(json!({"dispatch": {"acked": null}}));
    let queued_for = json!({"msg_id": id, "to": [], "status": "blocked", "warnings": []});
    assert_stored_as::<SendMessage>(json!({"dispatch": {"booked": queued_for}}));
    assert_stored_as::<dispatch::AnswerClaim>(json!({"dispatch": {"approved": true}}));
    assert_stored_as::<dispatch::SpawnWorker>(json!({"dispatch": {"spawning": {"workers": 1}}}));
    assert_stored_as::<dispatch::Release>(json!({"dispatch": {"released": "w1"}}));
}

#[test]
fn a_repeated_takeover_reads_the_reply_of_its_second_step() {
    assert_stored_as::<managed::FinishTakeover>(json!("done"));
    assert_stored_as::<managed::TakeOver>(json!("done"));
}
