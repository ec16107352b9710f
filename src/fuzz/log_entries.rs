//! What a station signs: log entries, shared records and ledgers. Each line of the input is signed with
//! the peer's key, so that it gets past the check of the signature.

use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};
use waystation_protocol::{
    ids::{CollabId, EntryId, Epoch, TermId},
    ledger::Ledger,
    log::{Act, Entry, SharedRecords},
    memory::{Record, RecordId},
    mode::ModeName,
    peer::Payload,
    sharing::{Outgoing, Texts},
    term::Term,
    to_json,
};

use super::{
    round_trip::read,
    scene::{ALL_MOVES, INVITE, Input, NONCE, Scene},
    seeds::lines,
    side::Side,
    station::{Station, numbered},
};

const WRITTEN: &str = include_str!("../../fuzz/seeds/log_entries.jsonl");

pub fn seeds() -> Vec<Vec<u8>> {
    let seed = |line: &String| {
        let is_ledger = line.contains("managerTerm");
        let mode = if is_ledger { ModeName::Managed } else { ModeName::Forum };
        // A forum's first entry is new only to a station that has had nothing but the invitation.
        let moves = if line.contains(r#""kind":"open""#) { 1 } else { ALL_MOVES };
        Scene { mode, opener: Side::Peer }.input(moves, line.as_bytes())
    };
    lines(WRITTEN).iter().map(seed).collect()
}

/// Accepts an input if the station takes each of its lines that is JSON.
pub fn run(input: &[u8]) -> bool {
    let Some(input) = Input::split(input) else { return false };
    let mut texts: Vec<_> =
        input.lines.iter().filter_map(|line| str::from_utf8(line).ok()).collect();
    texts.retain(|text| serde_json::from_str::<IgnoredAny>(text).is_ok());
    if texts.is_empty() {
        return false;
    }

    let mut station = input.station();
    let mut is_taken = true;
    for (seq, text) in (1..).zip(texts) {
        let Some(payload) = signed(filled_in(text, &station), &station) else {
            is_taken = false;
            continue;
        };
        let data = numbered(station.collab, Epoch(2), seq, &payload);
        is_taken &= station.receive_data(&data);
    }
    station.go_on();
    is_taken
}

/// Replaces the names that stand for hashes and keys, which the fuzzer could not guess.
fn filled_in(text: &str, station: &Station) -> String {
    let peer = Side::Peer.world();
    text.replace(r#""$HEADS""#, &to_json(&heads(station)))
        .replace(r#""$SEAT""#, &to_json(&peers_seat(station)))
        .replace("$OWN", &Side::Own.world().me.to_string())
        .replace("$PEER_KEY", &peer.signer.key().to_string())
        .replace("$PEER", &peer.me.to_string())
        .replace("$NONCE", &NONCE.to_string())
        .replace("$INVITE", &INVITE.to_string())
        .replace("$FIRST_TERM", &TermId::first(station.collab).to_string())
        .replace("$RECORD", &RecordId::salted(peer.me, NONCE).to_string())
}

/// The parents for an entry that follows the newest one.
fn heads(station: &Station) -> Vec<EntryId> {
    station.log.last().map(|newest| newest.id).into_iter().collect()
}

/// In a forum, the entry that seated the peer's session.
fn peers_seat(station: &Station) -> Option<EntryId> {
    let seating = station.log.iter().find(|appended| match appended.signed.read() {
        Some(Entry { act: Act::Open { who, .. } | Act::Seat { who, .. }, .. }) => {
            who.seat.station == Side::Peer.world().me
        }
        _ => false,
    });
    seating.map(|appended| appended.id)
}

/// The payload that carries `text`, which is an entry, a record or a ledger.
fn signed(text: String, station: &Station) -> Option<Payload> {
    if let Some(entry) = read::<Entry>(text.as_bytes()) {
        if let Some(shared) = entry.act.shared() {
            check_records(shared);
        }
        Some(signed_entry(station.collab, text, Texts::new()))
    } else if let Some(record) = read::<Record>(text.as_bytes()) {
        shared_record(&record, station)
    } else {
        signed_ledger(station.collab, &text)
    }
}

fn signed_entry(collab: CollabId, text: String, texts: Texts) -> Payload {
    let entry = Side::Peer.world().signer.sign_text::<Entry>(collab, text).beside(texts);
    Payload::Entry { entry, tracked: None }
}

fn check_records(shared: &SharedRecords) {
    let peer = Side::Peer.world().me;
    for packed in &shared.records {
        if let Some(record) = packed.open(peer, &Texts::new()) {
            assert_eq!(record.id, packed.id(peer), "a station writes under another's id");
        }
    }
}

/// Packs `record` as the peer would, and checks what can be read with its text and without it.
fn shared_record(record: &Record, station: &Station) -> Option<Payload> {
    let peer = Side::Peer.world();
    let author = Side::Peer.author(&Side::Peer.session());
    let outgoing = [Outgoing::new(NONCE, NONCE, record)];
    let (act, texts) = SharedRecords::pack(&author, &outgoing).next()?;

    let [Outgoing { packed, .. }] = &outgoing;
    if let Some(whole) = packed.open(peer.me, &texts) {
        assert_eq!(whole.body, record.body);
        assert_eq!(whole.clause(), whole.quote(), "the user's clause is shared");
        assert_eq!(packed.open(peer.me, &Texts::new()), Some(whole.outline()));
        assert_eq!(packed.open(Side::Own.world().me, &texts), None);
    }

    let entry = Entry { parents: heads(station), seat: peers_seat(station), ts: peer.now, act };
    Some(signed_entry(station.collab, to_json(&entry), texts))
}

/// Signs each of the ledger's terms, and then the ledger with all of its fields.
fn signed_ledger(collab: CollabId, text: &str) -> Option<Payload> {
    let signer = &Side::Peer.world().signer;
    let mut ledger: Map<String, Value> = serde_json::from_str(text).ok()?;
    if let Some(Value::Array(terms)) = ledger.get_mut("terms") {
        for term in terms {
            let signed = signer.sign_text::<Term>(collab, term.to_string());
            *term = json!(signed);
        }
    }
    let seal = signer.sign_text::<Ledger>(collab, to_json(&ledger)).seal;
    serde_json::from_value(json!({"kind": "ledger", "ledger": ledger, "seal": seal})).ok()
}
