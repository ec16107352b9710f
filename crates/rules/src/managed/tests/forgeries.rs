//! A member's station that sends what it has no right to.

use waystation_protocol::{
    ids::{OfferId, SeatId},
    ledger::{CollabState, Ledger, SignedLedger},
    mail::MessageType,
    peer::{Payload, Refusal},
    term::{Term, Via},
};

use super::lan::{Lan, id, station};
use crate::{
    arguments::SeatCommand,
    collab::Saved,
    managed::{State, chain, forks::CONTEST_DURATION},
};

pub(super) fn state(lan: &Lan, name: &str) -> State {
    let Some(Saved::Managed(state)) = &lan.wire.stations[&station(name)].saved else {
        panic!("no collab")
    };
    (**state).clone()
}

/// Sends `payload` from cy's station to the others, and returns what each says. Nothing may change.
#[track_caller]
fn verdicts(lan: &mut Lan, payload: &Payload) -> [Result<(), Refusal>; 2] {
    ["ann", "bo"].map(|victim| {
        let before = state(lan, victim);
        let verdict = lan.wire.forge((station("cy"), station(victim)), lan.collab, payload);
        assert_eq!(state(lan, victim), before);
        verdict
    })
}

fn signed_by_cy(lan: &mut Lan, change: impl FnOnce(&mut Ledger)) -> Payload {
    let mut ledger = state(lan, "cy").ledger.unwrap();
    ledger.version += 1;
    change(&mut ledger);
    Payload::Ledger(SignedLedger::new(&lan.world("cy").signer.clone(), lan.collab, &ledger))
}

/// A ledger in which cy has made itself the manager.
fn usurpation(lan: &mut Lan, via: Via) -> Payload {
    let collab = lan.collab;
    let signer = lan.world("cy").signer.clone();
    signed_by_cy(lan, |ledger| {
        let position = chain::position(collab, ledger);
        let manager = SeatId { station: station("cy"), session: id("cy") };
        let term = Term {
            number: position.number + 1,
            previous: position.term,
            manager,
            via,
            version: ledger.version,
        };
        ledger.terms.push(signer.sign(collab, &term));
        ledger.manager = Some(term.manager);
        ledger.manager_term = term.number;
    })
}

#[test]
fn a_ledger_or_a_term_that_the_manager_did_not_sign_is_refused() {
    let mut lan = Lan::managed(&["ann", "bo", "cy"]);
    let genuine =
        serde_json::to_string(&Payload::Ledger(state(&lan, "cy").replica.signed_ledger.unwrap()))
            .unwrap();
    for forgery in [
        signed_by_cy(&mut lan, |ledger| ledger.status = CollabState::Completed),
        signed_by_cy(&mut lan, |ledger| {
            ledger.manager = Some(SeatId { station: station("cy"), session: id("cy") })
        }),
        usurpation(&mut lan, Via::Handover),
        serde_json::from_str(&genuine.replace("ship it", "sink it")).unwrap(),
        serde_json::from_str(&genuine.replace("\"seal\"", "\"no seal\"")).unwrap(),
    ] {
        assert_eq!(verdicts(&mut lan, &forgery), [Err(Refusal::NotEntitled); 2]);
    }
}

#[test]
fn a_replayed_ledger_is_refused_within_its_term_and_after_it() {
    let mut lan = Lan::managed(&["ann", "bo", "cy"]);
    let old = Payload::Ledger(state(&lan, "cy").replica.signed_ledger.unwrap());
    lan.send_as("ann", MessageType::Topic, "newer").unwrap();
    assert_eq!(verdicts(&mut lan, &old), [Err(Refusal::Stale); 2]);
    let offer = lan.offer_role("ann", "bo");
    lan.accept_role("bo", offer).unwrap();
    assert_eq!(verdicts(&mut lan, &old), [Err(Refusal::Stale); 2]);
}

#[test]
fn a_forced_term_is_refused_while_the_manager_answers() {
    let mut lan = Lan::managed(&["ann", "bo", "cy"]);
    let forced = usurpation(&mut lan, Via::Forced);
    assert_eq!(verdicts(&mut lan, &forced), [Err(Refusal::NotYet); 2]);
    lan.advance(CONTEST_DURATION);
    assert_eq!(verdicts(&mut lan, &forced), [Err(Refusal::ManagerAlive); 2]);
    assert_eq!(lan.agreed_manager(), ("ann".into(), 1));
}

#[test]
fn a_past_member_cannot_force_a_term_even_on_a_frozen_collab() {
    let mut lan = Lan::managed(&["ann", "bo", "cy"]);
    let forced = usurpation(&mut lan, Via::Forced);
    lan.command("ann", SeatCommand::Remove("cy".into())).unwrap();
    lan.split(&["ann"], &["bo"]);
    assert_eq!(verdicts(&mut lan, &forced), [Err(Refusal::NotYet); 2]);
    lan.advance(CONTEST_DURATION);
    assert_eq!(verdicts(&mut lan, &forced), [Err(Refusal::ManagerAlive); 2]);
}

#[test]
fn nobody_takes_a_role_that_was_not_offered_or_speaks_for_the_host() {
    let mut lan = Lan::managed(&["ann", "bo", "cy"]);
    let offer = lan.offer_role("ann", "bo");
    let term = chain::position(lan.collab, &state(&lan, "cy").ledger.unwrap()).term;
    for forgery in [
        Payload::OfferAnswer { offer, accept: true, reason: None },
        Payload::HeirReady { session: id("cy"), term },
        Payload::TakeOver { session: id("cy"), term },
        Payload::AskHeir { session: id("bo"), term },
        Payload::Offer { offer: OfferId(lan.next_id()), session: id("bo"), ttl_ms: 1_000 },
    ] {
        assert!(verdicts(&mut lan, &forgery).iter().all(Result::is_err), "{forgery:?}");
    }
}
