//! Invitations, seats, mail and the board.

use waystation_protocol::{
    consent::Gate,
    delivery::{Urgency, Why},
    error::Code,
    ledger::SeatState,
    mail::MessageType,
    notice::Event,
    peer::Refusal,
};

use super::lan::{DAY, Lan, MINUTE, code, id};
use crate::{
    arguments::{InviteSelector, SeatCommand},
    request::Denial,
};

#[test]
fn an_invitee_is_seated_only_with_its_users_consent() {
    let mut lan = Lan::created_by("ann", &["bo"]);
    lan.invite("bo");
    assert_eq!(lan.notices("bo"), [(Event::Invite, Urgency::Wake)]);
    assert!(matches!(lan.answer("bo", true), Err(Denial::NeedsConsent { .. })));
    assert_eq!((lan.seat("bo"), lan.trusted()), (None, 0));

    lan.accept("bo");
    assert_eq!((lan.seat("bo"), lan.trusted()), (Some(SeatState::Member), 2));
    assert_eq!(lan.agreed_roster(), ["ann", "bo"]);
    assert_eq!(lan.notices("ann"), [(Event::MemberJoined, Urgency::Wake)]);
    assert!(lan.answer("bo", true).is_ok(), "repeating is harmless");
}

#[test]
fn each_session_of_a_station_answers_for_itself() {
    let mut lan = Lan::created_by("ann", &["bo", "bea", "ben"]);
    lan.invite_station_of("bo");
    lan.accept("bo");
    lan.answer("bea", false).unwrap();
    assert_eq!(lan.open_invitations(), 1);
    lan.accept("ben");
    assert_eq!(lan.agreed_roster(), ["ann", "bo", "ben"]);
    assert_eq!((lan.seat("bea"), lan.open_invitations()), (None, 0));
    assert!(lan.notices("ann").contains(&(Event::InviteDeclined, Urgency::Wake)));
}

#[test]
fn a_session_on_the_managers_station_takes_the_same_path() {
    let mut lan = Lan::managed(&["ann", "al", "bo"]);
    lan.send("ann", "to all").unwrap();
    lan.send("al", "to ann").unwrap();
    assert_eq!(
        [lan.mail("ann"), lan.mail("al"), lan.mail("bo")],
        [["to ann"], ["to all"], ["to all"]]
    );
}

#[test]
fn with_the_gate_off_only_a_trusted_invitation_by_name_is_accepted_unasked() {
    let mut lan = Lan::created_by("ann", &["al", "abe", "bo"]);
    lan.configure(|config| config.gates.set(Gate::Invite, false));
    lan.invite("bo");
    lan.invite("al");
    lan.invite_station_of("abe");
    assert_eq!(lan.agreed_roster(), ["ann", "al"]);
    assert!(matches!(lan.answer("bo", true), Err(Denial::NeedsConsent { .. })));
    assert!(lan.answer("abe", true).is_ok());
}

#[test]
fn an_acceptance_that_crosses_a_withdrawal_seats_nobody() {
    let mut lan = Lan::created_by("ann", &["bo"]);
    let invite = lan.invite("bo");
    lan.hold();
    lan.command("ann", SeatCommand::Withdraw(InviteSelector::Id(invite))).unwrap();
    lan.accept("bo");
    assert_eq!(lan.seat("bo"), Some(SeatState::Joining));
    lan.release();
    assert_eq!((lan.seat("bo"), lan.trusted()), (None, 0));
    assert_eq!(lan.notices("bo").last(), Some(&(Event::JoinFailed, Urgency::Wake)));
}

fn join_too_slowly(lan: &mut Lan, name: &str) {
    lan.invite(name);
    lan.hold();
    lan.accept(name);
    lan.carry(name, "ann");
    lan.advance(MINUTE);
    lan.release();
}

#[test]
fn a_seat_that_is_not_confirmed_in_time_is_given_up() {
    let mut lan = Lan::created_by("ann", &["bo"]);
    join_too_slowly(&mut lan, "bo");
    assert_eq!((lan.seat("bo"), lan.agreed_roster()), (None, vec!["ann".into()]));
}

#[test]
fn a_failed_return_leaves_every_member_with_the_same_roster() {
    let mut lan = Lan::managed(&["ann", "bo", "cy"]);
    lan.command("bo", SeatCommand::Leave).unwrap();
    join_too_slowly(&mut lan, "bo");
    let mut listed = |name| lan.ledger(name)["members"].as_array().unwrap().len();
    assert_eq!(listed("cy"), listed("ann"));
}

#[test]
fn an_expired_invitation_is_forgotten_on_both_sides() {
    let mut lan = Lan::created_by("ann", &["bo"]);
    lan.invite("bo");
    lan.advance(DAY);
    assert_eq!(code(lan.answer("bo", true)), Code::CollabNotFound);
    assert_eq!((lan.summary("bo"), lan.open_invitations()), (None, 0));
}

#[test]
fn the_thirty_third_seat_is_refused() {
    let names: Vec<_> = (0..32).map(|n| format!("b{n}")).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    let mut lan = Lan::created_by("ann", &names);
    lan.invite_station_of("b0");
    for name in names {
        lan.accept(name);
    }
    assert_eq!((lan.agreed_roster().len(), lan.seat("b31")), (32, None));
    assert_eq!(lan.wire.refusals, [Refusal::CollabFull]);
}

#[test]
fn the_first_dormant_seat_gives_way_when_all_are_taken() {
    let names: Vec<_> = (0..31).map(|n| format!("b{n}")).collect();
    let names: Vec<_> = ["ann"].into_iter().chain(names.iter().map(String::as_str)).collect();
    let mut lan = Lan::lasting(&names);
    lan.close(&["b7", "b3"]);
    lan.open("b31");
    lan.join("b31");
    assert_eq!((lan.seat("b3"), lan.seat("b7")), (Some(SeatState::Left), Some(SeatState::Member)));
    assert_eq!(lan.seat("b31"), Some(SeatState::Member));
}

#[test]
fn mail_for_an_invited_session_waits_for_its_seat_and_the_inviter_is_woken() {
    let mut lan = Lan::created_by("ann", &["bo", "cy"]);
    lan.invite("bo");
    lan.invite("cy");
    let sent = lan.send("ann", "for all").unwrap();
    let (_, to) = sent.message().unwrap();
    assert!(to.len() == 2 && to.iter().all(|to| to.held == Some(Why::Invited)));
    lan.send_to("ann", "bo", "for bo").unwrap();
    assert_eq!(lan.mail("bo"), [""; 0]);

    lan.accept("bo");
    lan.send("ann", "later").unwrap();
    lan.accept("cy");
    assert_eq!(lan.mail("bo"), ["for all", "for bo", "later"]);
    assert_eq!(lan.mail("cy"), ["for all", "later"]);
    assert_eq!(lan.wakes("ann"), [Event::MemberJoined; 2]);
}

#[test]
fn members_write_only_to_the_manager() {
    let mut lan = Lan::managed(&["ann", "bo", "cy"]);
    assert_eq!(code(lan.send_to("bo", "cy", "psst")), Code::InvalidTargets);
    lan.send_to("ann", "cy", "for cy").unwrap();
    assert_eq!((lan.mail("bo").len(), lan.mail("cy")), (0, vec!["for cy".into()]));
    assert_eq!(code(lan.command("bo", SeatCommand::End)), Code::ManagerRequired);
    assert_eq!(code(lan.command("bo", SeatCommand::Remove("cy".into()))), Code::ManagerRequired);
}

#[test]
fn only_the_manager_sets_the_topic_and_a_late_member_gets_the_board() {
    let mut lan = Lan::created_by("ann", &["bo", "cy"]);
    lan.join("bo");
    lan.send_as("bo", MessageType::Topic, "mine").unwrap();
    lan.send_as("ann", MessageType::Topic, "ours").unwrap();
    assert_eq!(code(lan.send_as("ann", MessageType::Topic, "two\nlines")), Code::InvalidTopic);
    for n in 0..205 {
        lan.send_as("bo", MessageType::Progress, &format!("step {n}")).unwrap();
    }
    lan.join("cy");
    let ledger = lan.ledger("cy");
    assert_eq!((&ledger["topic"], &ledger["board"]), (&"ours".into(), &lan.ledger("ann")["board"]));
    let oldest = lan.page("cy", Some(10));
    assert_eq!((&oldest["board"][0]["text"], lan.mail("cy").len()), (&"step 5".into(), 0));
}

#[test]
fn a_removed_member_is_told_and_its_crossing_mail_is_refused() {
    let mut lan = Lan::managed(&["ann", "bo", "cy"]);
    lan.hold();
    lan.command("ann", SeatCommand::Remove(id("bo").code().to_string())).unwrap();
    lan.send("bo", "too late").unwrap();
    lan.release();
    assert_eq!((lan.seat("bo"), lan.mail("ann").len()), (Some(SeatState::Left), 0));
    assert_eq!(lan.wire.refusals, [Refusal::NotEntitled]);
    assert_eq!(lan.notices("bo").last(), Some(&(Event::SeatLeft, Urgency::Wake)));
    assert_eq!(code(lan.send("bo", "again")), Code::NotMember);

    lan.join("bo");
    assert_eq!(lan.agreed_roster(), ["ann", "cy", "bo"]);
}

#[test]
fn a_past_seat_reads_nothing_that_came_after_it() {
    let mut lan = Lan::created_by("ann", &["al", "bo", "bea", "cy"]);
    for name in ["al", "bo", "bea"] {
        lan.join(name);
    }
    lan.send_as("ann", MessageType::Progress, "before").unwrap();
    lan.command("ann", SeatCommand::Remove("al".into())).unwrap();
    lan.command("bo", SeatCommand::Leave).unwrap();
    lan.send_as("ann", MessageType::Progress, "secret").unwrap();
    lan.send_as("ann", MessageType::Topic, "secret").unwrap();
    lan.join("cy");
    for name in ["al", "bo"] {
        let ledger = lan.ledger(name);
        assert_eq!(ledger["members"].as_array().unwrap().len(), 4);
        assert!(ledger["board"][0]["text"] == "before" && !ledger.to_string().contains("secret"));
    }
    lan.join("bo");
    assert_eq!(lan.ledger("bo")["board"], lan.ledger("ann")["board"]);
}

#[test]
fn progress_for_one_member_stays_off_the_board() {
    let mut lan = Lan::managed(&["ann", "bo", "cy"]);
    lan.write("ann", MessageType::Progress, Some("bo"), "for bo").unwrap();
    assert_eq!((lan.mail("bo").len(), &lan.ledger("cy")["board"][0]), (1, &().into()));
}
