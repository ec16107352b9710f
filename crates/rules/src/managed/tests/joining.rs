//! Requests to join.

use waystation_protocol::{
    consent::Gate, error::Code, ids::InviteId, ledger::SeatState, notice::Event, text::Name,
};

use super::lan::{Answered, DAY, Lan, code, id, station};
use crate::{
    arguments::{Invitee, SeatCommand},
    collab::Invite,
    managed,
    request::{Ask, Denial, Done},
};

fn ask(lan: &mut Lan, name: &str, manager: &str) -> Answered<Done> {
    let request = InviteId(lan.next_id());
    lan.command(
        name,
        managed::Join { request, home: station(manager), name: Name::fitted("release") },
    )
}

fn answer(name: &str, approve: bool) -> managed::AnswerJoin {
    managed::AnswerJoin { wanted: name.into(), approve, reason: None }
}

#[test]
fn a_stranger_is_seated_only_with_the_consent_of_the_managers_user_whatever_the_gate() {
    let mut lan = Lan::created_by("ann", &["bo"]);
    lan.configure(|config| config.gates.set(Gate::Join, false));
    ask(&mut lan, "bo", "ann").unwrap();
    assert_eq!(
        (lan.wakes("ann"), lan.seat("bo"), lan.trusted()),
        (vec![Event::JoinRequest], Some(SeatState::Joining), 0)
    );
    assert!(matches!(
        lan.command("ann", answer("bo", true)),
        Err(Denial::NeedsConsent { ask: Ask::Always, .. })
    ));
    lan.with_consent("ann", answer("bo", true)).unwrap();
    assert_eq!(
        (lan.agreed_roster().len(), lan.wakes("bo"), lan.trusted()),
        (2, vec![Event::Joined], 2)
    );
    assert!(lan.command("ann", answer("bo", true)).is_ok(), "repeating is harmless");
}

#[test]
fn a_trusted_request_is_guarded_by_a_dialog_and_with_the_gate_off_by_nothing() {
    let mut lan = Lan::created_by("ann", &["al", "abe"]);
    ask(&mut lan, "al", "ann").unwrap();
    assert!(matches!(
        lan.command("ann", answer("al", true)),
        Err(Denial::NeedsConsent { ask: Ask::InDialog, .. })
    ));
    lan.configure(|config| config.gates.set(Gate::Join, false));
    ask(&mut lan, "abe", "ann").unwrap();
    assert_eq!(lan.agreed_roster(), ["ann", "abe"]);
}

#[test]
fn a_request_is_not_answered_by_an_invitation() {
    let mut lan = Lan::created_by("ann", &["bo"]);
    ask(&mut lan, "bo", "ann").unwrap();
    let invitee = Invitee {
        invite: InviteId(lan.next_id()),
        station: station("bo"),
        session: Some(id("bo").code()),
    };
    assert_eq!(code(lan.command("ann", Invite(vec![invitee]))), Code::InvalidTargets);
    assert_eq!(code(lan.answer("bo", true)), Code::InviteNotFound);
}

#[test]
fn whoever_is_declined_left_waiting_or_overtaken_by_a_handover_is_told() {
    let mut lan = Lan::created_by("ann", &["bo", "cy", "di", "ed"]);
    lan.join("ed");
    ask(&mut lan, "bo", "ann").unwrap();
    assert_eq!(code(lan.command("ed", answer("bo", true))), Code::ManagerRequired);
    lan.command("ann", answer("bo", false)).unwrap();
    ask(&mut lan, "cy", "ann").unwrap();
    lan.advance(DAY + DAY / 24);
    assert_eq!(code(lan.command("ann", answer("cy", true))), Code::JoinRequestNotFound);
    ask(&mut lan, "di", "ann").unwrap();
    lan.close(&["ann"]);
    assert_eq!(["bo", "cy", "di"].map(|name| lan.wakes(name)), [[Event::JoinFailed]; 3]);
}

#[test]
fn a_resumed_manager_asks_its_successor_or_if_there_is_none_has_its_role_back() {
    let mut lan = Lan::managed(&["ann", "bo"]);
    lan.power_off("bo");
    lan.close(&["ann"]);
    lan.open("ann");
    ask(&mut lan, "ann", "ann").unwrap();
    lan.power_on("bo");
    assert_eq!(lan.agreed_manager(), ("ann".into(), 2));

    lan.close(&["ann"]);
    lan.open("ann");
    ask(&mut lan, "ann", "bo").unwrap();
    lan.with_consent("bo", answer("ann", true)).unwrap();
    assert_eq!(
        (lan.agreed_manager(), lan.agreed_roster()),
        (("bo".into(), 3), vec!["bo".into(), "ann".into()])
    );
}

#[test]
fn a_request_from_a_listed_member_shows_that_it_has_left() {
    let mut lan = Lan::managed(&["ann", "bo", "cy"]);
    lan.split(&["cy"], &["ann", "bo"]);
    lan.command("cy", SeatCommand::Leave).unwrap();
    lan.close(&["ann"]);
    ask(&mut lan, "cy", "bo").unwrap();
    lan.heal(&["cy"], &["bo"]);
    lan.command("bo", answer("cy", false)).unwrap();
    assert_eq!(lan.agreed_roster(), ["bo"]);
}
