//! The table in `docs/collabs.md`, row by row.

use std::time::Duration;

use waystation_protocol::{
    error::Code, ledger::SeatState, mail::MessageType, notice::Event, peer::Payload,
};

use super::{
    forgeries::state,
    lan::{DAY, Lan, MINUTE, code, station},
};
use crate::{
    arguments::SeatCommand,
    managed::{self, forks::CONTEST_DURATION},
};

const MANAGER_LOSS: Duration = Duration::from_secs(5 * 60);
const TAKEOVER_WINDOW: Duration = MINUTE;
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(120);
const SECOND: Duration = Duration::from_secs(1);
const TERMINATE: managed::Terminate = managed::Terminate;
const OFFLINE: &str = "frozen: manager-offline";
const FORK: &str = "frozen: manager-fork";

fn manager(name: &str, term: u64) -> (String, u64) {
    (name.into(), term)
}

/// ann's station has been off for long enough.
fn frozen(names: &[&str]) -> Lan {
    let mut lan = Lan::managed(names);
    lan.power_off("ann");
    lan.advance(MANAGER_LOSS);
    lan
}

// The manager's seat leaves, and its station is up.

#[test]
fn the_earliest_member_inherits_unasked_and_a_window_opens() {
    let mut lan = Lan::managed(&["ann", "bo", "cy"]);
    lan.close(&["ann"]);
    assert_eq!(
        (lan.agreed_manager(), lan.agreed_roster()),
        (manager("bo", 2), vec!["bo".into(), "cy".into()])
    );
    assert_eq!([lan.wakes("bo"), lan.wakes("cy")], [[Event::ManagerChanged]; 2]);
    assert!(lan.ledger("cy")["managerWindow"]["expiresAt"].is_string());
    assert_eq!(lan.wire.refusals, []);
}

#[test]
fn a_member_that_cannot_be_reached_is_passed_over() {
    let mut lan = Lan::managed(&["ann", "bo", "cy"]);
    lan.power_off("bo");
    lan.command("ann", SeatCommand::Leave).unwrap();
    lan.power_on("bo");
    assert_eq!((lan.agreed_manager(), lan.seat("bo")), (manager("cy", 2), Some(SeatState::Member)));
}

#[test]
fn with_nobody_left_it_is_completed_with_no_roster_and_no_manager() {
    let mut lan = Lan::managed(&["ann", "bo"]);
    lan.close(&["ann", "bo"]);
    let ledger = lan.ledger("ann");
    assert_eq!((lan.state("ann"), &ledger["manager"]), ("completed".into(), &().into()));
    assert!(ledger["members"].as_array().unwrap().iter().all(|member| member["state"] == "left"));
}

#[test]
fn with_nobody_reachable_it_is_frozen_until_someone_is() {
    let mut lan = Lan::managed(&["ann", "bo"]);
    lan.power_off("bo");
    lan.close(&["ann"]);
    assert_eq!(lan.state("ann"), OFFLINE);
    lan.power_on("bo");
    assert_eq!(lan.agreed_manager(), manager("bo", 2));
}

#[test]
fn the_last_words_of_a_manager_arrive_even_behind_its_successors_ledger() {
    let mut lan = Lan::managed(&["ann", "bo", "cy"]);
    lan.split(&["ann"], &["cy"]);
    lan.send("ann", "over to bo").unwrap();
    lan.close(&["ann"]);
    assert_eq!(lan.agreed_manager(), manager("bo", 2));
    lan.heal(&["ann"], &["cy"]);
    assert_eq!(lan.mail("cy"), ["over to bo"]);
}

#[test]
fn the_board_and_the_right_to_invite_go_with_the_role() {
    let mut lan = Lan::created_by("ann", &["bo", "cy"]);
    lan.join("bo");
    lan.send_as("ann", MessageType::Progress, "half done").unwrap();
    lan.close(&["ann"]);
    lan.join("cy");
    assert_eq!(
        (lan.agreed_manager(), &lan.ledger("cy")["board"][0]["text"]),
        (manager("bo", 2), &"half done".into())
    );
}

#[test]
fn a_leave_that_crosses_a_handover_reaches_the_new_manager() {
    let mut lan = Lan::managed(&["ann", "bo", "cy"]);
    lan.split(&["cy"], &["ann", "bo"]);
    lan.command("cy", SeatCommand::Leave).unwrap();
    lan.close(&["ann"]);
    lan.heal(&["cy"], &["ann", "bo"]);
    assert_eq!(lan.agreed_roster(), ["bo"]);
}

#[test]
fn a_dormant_manager_hands_over_only_if_a_member_is_live() {
    let mut lan = Lan::lasting(&["ann", "bo", "cy"]);
    lan.close(&["ann", "bo", "cy"]);
    lan.advance(DAY);
    assert_eq!(
        (lan.agreed_manager(), &lan.ledger("bo")["members"][0]["presence"]),
        (manager("ann", 1), &"dormant".into())
    );
    lan.open("cy");
    assert_eq!((lan.agreed_manager(), lan.agreed_roster().len()), (manager("cy", 2), 3));
    lan.open("ann");
    lan.advance(7 * DAY);
    assert_eq!(lan.agreed_roster(), ["ann", "cy"]);
}

// `ws_take_over` in the window.

#[test]
fn the_first_request_in_the_window_wins_and_closes_it() {
    let mut lan = Lan::managed(&["ann", "bo", "cy", "di"]);
    lan.close(&["ann"]);
    lan.hold();
    lan.take_over("di").unwrap();
    lan.take_over("cy").unwrap();
    lan.release();
    assert_eq!((lan.agreed_manager(), lan.seat("bo")), (manager("di", 3), Some(SeatState::Member)));
    assert_eq!(code(lan.take_over("cy")), Code::TakeoverRefused);
}

#[test]
fn the_window_closes_by_itself_even_on_a_request_that_is_under_way() {
    let mut lan = Lan::managed(&["ann", "bo", "cy"]);
    lan.close(&["ann"]);
    lan.advance(TAKEOVER_WINDOW - SECOND);
    lan.hold();
    lan.take_over("cy").unwrap();
    lan.advance(SECOND);
    lan.release();
    assert_eq!(
        (lan.agreed_manager(), lan.wakes("cy").pop()),
        (manager("bo", 2), Some(Event::TakeoverRefused))
    );
    assert_eq!(code(lan.take_over("cy")), Code::TakeoverRefused);
}

// The manager's station is silent.

#[test]
fn a_silent_manager_freezes_it_with_no_election_and_its_return_thaws_it() {
    let mut lan = Lan::managed(&["ann", "bo", "cy"]);
    lan.power_off("ann");
    lan.send("bo", "accepted before").unwrap();
    lan.advance(MANAGER_LOSS - SECOND);
    assert_eq!(lan.state("bo"), "active");
    lan.advance(SECOND);
    assert_eq!([lan.state("bo"), lan.state("cy")], [OFFLINE; 2]);
    assert_eq!(code(lan.send("bo", "refused")), Code::CollabFrozen);

    lan.advance(5 * DAY);
    lan.power_on("ann");
    assert_eq!(
        (lan.agreed_manager(), lan.mail("ann")),
        (manager("ann", 1), vec!["accepted before".into()])
    );
    assert_eq!(lan.wakes("cy"), [Event::Frozen, Event::Frozen, Event::Thawed], "with one reminder");
}

#[test]
fn a_frozen_member_gets_what_it_has_missed_from_the_others() {
    let mut lan = Lan::managed(&["ann", "bo", "cy"]);
    lan.split(&["ann"], &["cy"]);
    lan.command("ann", SeatCommand::End).unwrap();
    lan.advance(MANAGER_LOSS);
    assert_eq!(lan.state("cy"), "completed");
}

// `ws_take_over` while frozen.

#[test]
fn a_takeover_removes_the_old_manager_who_learns_so_on_return() {
    let mut lan = frozen(&["ann", "al", "bo", "cy"]);
    lan.take_over("cy").unwrap();
    assert_eq!([lan.state("bo"), lan.state("cy")], ["active"; 2]);
    lan.power_on("ann");
    assert_eq!((lan.agreed_manager(), lan.agreed_roster().len()), (manager("cy", 2), 3));
    assert_eq!((lan.seat("ann"), lan.wakes("ann")), (Some(SeatState::Left), vec![Event::SeatLeft]));
}

#[test]
fn a_takeover_is_refused_if_the_manager_answers_any_member() {
    let mut lan = Lan::managed(&["ann", "bo", "cy"]);
    assert_eq!(code(lan.take_over("cy")), Code::TakeoverRefused);
    lan.split(&["ann"], &["cy"]);
    lan.advance(MANAGER_LOSS);
    assert_eq!(
        (lan.state("cy"), code(lan.take_over("cy"))),
        (OFFLINE.into(), Code::TakeoverRefused)
    );
}

#[test]
fn a_takeover_is_refused_while_a_member_has_a_newer_ledger() {
    let mut lan = Lan::managed(&["ann", "bo", "cy"]);
    lan.split(&["ann"], &["cy"]);
    lan.send_as("ann", MessageType::Topic, "newer").unwrap();
    lan.power_off("ann");
    lan.hold();
    lan.advance(MANAGER_LOSS);
    assert_eq!(code(lan.take_over("cy")), Code::TakeoverRefused);
    lan.release();
    lan.take_over("cy").unwrap();
    assert_eq!(lan.ledger("cy")["topic"], "newer");
}

#[test]
fn a_takeover_is_refused_if_other_member_stations_exist_and_none_answers() {
    let mut lan = frozen(&["ann", "bo", "cy"]);
    lan.power_off("bo");
    assert_eq!(code(lan.take_over("cy")), Code::TakeoverRefused);

    let mut alone = frozen(&["ann", "bo"]);
    alone.take_over("bo").unwrap();
    alone.power_on("ann");
    assert_eq!(alone.agreed_manager(), manager("bo", 2));
}

#[test]
fn of_two_who_take_over_at_once_one_is_refused() {
    let mut lan = frozen(&["ann", "bo", "cy"]);
    lan.hold();
    lan.take_over("bo").unwrap();
    assert_eq!(code(lan.take_over("cy")), Code::TakeoverRefused);
    lan.release();
    assert_eq!([lan.state("bo"), lan.state("cy")], ["active"; 2]);
}

#[test]
fn the_old_manager_does_not_wait_for_a_member_that_is_asleep() {
    let mut lan = frozen(&["ann", "bo", "cy", "di"]);
    lan.power_off("di");
    lan.take_over("bo").unwrap();
    lan.power_on("ann");
    lan.power_on("di");
    assert_eq!(lan.agreed_manager(), manager("bo", 2));
}

#[test]
fn the_old_manager_yields_even_to_a_member_that_it_has_removed_meanwhile() {
    let mut lan = Lan::managed(&["ann", "bo", "cy"]);
    lan.split(&["ann"], &["bo", "cy"]);
    lan.advance(MANAGER_LOSS);
    lan.take_over("bo").unwrap();
    lan.command("ann", SeatCommand::Remove("bo".into())).unwrap();
    lan.heal(&["ann"], &["bo", "cy"]);
    assert_eq!(lan.agreed_manager(), manager("bo", 2));
}

#[test]
fn a_manager_who_left_meanwhile_yields_instead_of_handing_over() {
    let mut lan = Lan::managed(&["ann", "bo", "cy"]);
    lan.split(&["ann"], &["bo", "cy"]);
    lan.close(&["ann"]);
    lan.advance(MANAGER_LOSS);
    lan.take_over("cy").unwrap();
    lan.heal(&["ann"], &["bo", "cy"]);
    assert_eq!(lan.agreed_manager(), manager("cy", 2));
}

// `ws_handover`.

#[test]
fn the_target_consents_and_the_old_manager_becomes_a_member_with_no_window() {
    for target in ["al", "bo"] {
        let mut lan = Lan::managed(&["ann", "al", "bo", "cy"]);
        let offer = lan.offer_role("ann", target);
        assert_eq!(
            (lan.wakes(target), lan.agreed_manager()),
            (vec![Event::HandoverOffer], manager("ann", 1))
        );
        assert_eq!(code(lan.accept_role("cy", offer)), Code::OfferNotFound);
        lan.accept_role(target, offer).unwrap();
        assert_eq!(
            (lan.agreed_manager(), lan.seat("ann")),
            (manager(target, 2), Some(SeatState::Member))
        );
        assert_eq!(code(lan.take_over("cy")), Code::TakeoverRefused);
        lan.send("ann", "as a member").unwrap();
        assert_eq!(lan.mail(target), ["as a member"]);
    }
}

#[test]
fn an_offer_that_is_rejected_or_not_accepted_in_time_changes_nothing() {
    let mut lan = Lan::managed(&["ann", "bo"]);
    let offer = lan.offer_role("ann", "bo");
    lan.command("bo", managed::AnswerOffer { offer, accept: false, reason: None }).unwrap();
    let offer = lan.offer_role("ann", "bo");
    lan.advance(HANDOVER_TIMEOUT);
    assert_eq!(code(lan.accept_role("bo", offer)), Code::OfferNotFound);
    assert_eq!(
        (lan.agreed_manager(), lan.wakes("ann")),
        (manager("ann", 1), vec![Event::HandoverFailed; 2])
    );
}

#[test]
fn a_member_follows_more_terms_than_a_ledger_carries_and_a_newcomer_joins_after_them() {
    let mut lan = Lan::created_by("ann", &["bo", "cy", "di"]);
    for name in ["bo", "cy"] {
        lan.join(name);
    }
    for (from, to) in [("ann", "bo"), ("bo", "ann")].repeat(35) {
        let offer = lan.offer_role(from, to);
        lan.accept_role(to, offer).unwrap();
    }
    lan.join("di");
    assert_eq!((lan.agreed_manager(), lan.agreed_roster().len()), (manager("ann", 71), 4));
}

// Two terms, neither descending from the other.

#[test]
fn two_terms_freeze_every_station_that_learns_of_them_and_only_terminate_leads_out() {
    let left = ["bo", "cy"];
    let right = ["di", "ed"];
    let mut lan = frozen(&["ann", "bo", "cy", "di", "ed"]);
    lan.split(&left, &right);
    lan.take_over("bo").unwrap();
    lan.take_over("di").unwrap();
    lan.heal(&left, &right);
    lan.advance(DAY);
    assert_eq!(["bo", "cy", "di", "ed"].map(|name| lan.state(name)), [FORK; 4]);
    assert_eq!(
        (code(lan.send("bo", "no")), code(lan.take_over("cy"))),
        (Code::CollabFrozen, Code::TakeoverRefused)
    );

    lan.command("bo", TERMINATE).unwrap();
    lan.command("ed", TERMINATE).unwrap();
    assert_eq!(
        ["bo", "cy", "di", "ed"].map(|name| lan.state(name)),
        ["terminated", "terminated", FORK, "terminated"]
    );
}

#[test]
fn a_member_that_has_missed_a_fork_learns_of_it_from_the_deposed_host() {
    let left = ["bo", "cy"];
    let right = ["di", "ed"];
    let mut lan = frozen(&["ann", "bo", "cy", "di", "ed", "fay"]);
    lan.power_off("fay");
    lan.split(&left, &right);
    lan.take_over("bo").unwrap();
    lan.take_over("di").unwrap();
    lan.heal(&left, &right);
    lan.split(&["ann"], &right);
    lan.power_on("ann");
    // ann has no seat since the takeover, so only a later ledger shows it the fork.
    let ledger = Payload::Ledger(state(&lan, "bo").replica.signed_ledger.unwrap());
    lan.wire.forge((station("bo"), station("ann")), lan.collab, &ledger).unwrap();

    lan.wire.lose_frames_to(station("fay"));
    lan.split(&["fay"], &[left, right].concat());
    lan.power_on("fay");
    lan.advance(2 * MINUTE);
    assert_eq!(lan.state("fay"), FORK);
}

#[test]
fn a_manager_who_still_has_members_does_not_yield_and_is_not_hidden() {
    let left = ["ann", "bo"];
    let right = ["cy", "di"];
    let mut lan = Lan::managed(&["ann", "bo", "cy", "di"]);
    lan.split(&left, &right);
    lan.advance(MANAGER_LOSS);
    lan.take_over("cy").unwrap();
    lan.heal(&left, &right);
    lan.advance(CONTEST_DURATION);
    assert_eq!(["ann", "bo", "cy", "di"].map(|name| lan.state(name)), [FORK; 4]);
}

#[test]
fn a_fork_is_found_even_if_neither_branch_knows_the_others_newcomers() {
    let mut lan = Lan::created_by("ann", &["bo", "cy", "zed"]);
    let left = ["ann", "zed"];
    let right = ["bo", "cy"];
    lan.join("bo");
    lan.split(&left, &right);
    lan.advance(MANAGER_LOSS);
    lan.join("zed");
    lan.command("ann", SeatCommand::Leave).unwrap();
    lan.take_over("bo").unwrap();
    lan.join("cy");
    lan.split(&["ann"], &["zed"]);
    lan.heal(&["zed"], &right);
    assert_eq!(["bo", "cy", "zed"].map(|name| lan.state(name)), [FORK; 3]);
}

#[test]
fn a_forced_term_that_no_member_follows_freezes_alone_and_gives_its_seat_up() {
    let mut lan = Lan::created_by("ann", &["bo", "zed"]);
    lan.join("bo");
    lan.split(&["ann", "zed"], &["bo"]);
    lan.advance(MANAGER_LOSS);
    lan.join("zed");
    lan.take_over("bo").unwrap();
    lan.heal(&["ann", "zed"], &["bo"]);
    lan.advance(2 * MINUTE);
    assert_eq!(
        (lan.state("bo"), lan.agreed_roster()),
        (FORK.into(), vec!["ann".into(), "zed".into()])
    );
}

#[test]
fn a_seat_that_left_the_losing_branch_is_given_up_in_the_other_too() {
    let mut lan = Lan::created_by("ann", &["bo", "bea", "zed"]);
    for name in ["bo", "bea"] {
        lan.join(name);
    }
    lan.split(&["ann", "zed"], &["bo"]);
    lan.advance(MANAGER_LOSS);
    lan.join("zed");
    lan.take_over("bo").unwrap();
    lan.command("bea", SeatCommand::Leave).unwrap();
    lan.heal(&["ann", "zed"], &["bo"]);
    lan.advance(2 * MINUTE);
    assert_eq!(lan.agreed_roster(), ["ann", "zed"]);
}

#[test]
fn a_member_that_slept_through_a_handover_and_the_end_learns_of_them_from_a_fellow() {
    let mut lan = Lan::managed(&["ann", "bo", "cy", "di"]);
    lan.power_off("di");
    let offer = lan.offer_role("ann", "bo");
    lan.accept_role("bo", offer).unwrap();
    for name in ["ann", "bo"] {
        lan.power_off(name);
    }
    lan.advance(MANAGER_LOSS);
    lan.command("cy", TERMINATE).unwrap();
    lan.power_on("di");
    lan.advance(MANAGER_LOSS);
    assert_eq!(lan.ledger("di")["managerTerm"], 2);
}

#[test]
fn a_station_that_has_terminated_for_itself_can_be_invited_back() {
    let mut lan = frozen(&["ann", "bo"]);
    lan.command("bo", TERMINATE).unwrap();
    lan.power_on("ann");
    assert_eq!((lan.state("bo"), lan.agreed_roster().len()), ("terminated".into(), 1));
    lan.join("bo");
    assert_eq!(lan.agreed_roster(), ["ann", "bo"]);
}

#[test]
fn there_is_nothing_to_decide_unless_it_is_frozen() {
    let mut lan = Lan::managed(&["ann", "bo"]);
    assert_eq!(code(lan.command("bo", TERMINATE)), Code::NothingToDecide);
}

// `ws_end_collab`.

#[test]
fn only_the_manager_ends_it_and_every_station_archives_the_final_ledger() {
    let mut lan = Lan::managed(&["ann", "bo", "cy"]);
    lan.send_as("bo", MessageType::Progress, "done").unwrap();
    assert_eq!(code(lan.command("bo", SeatCommand::End)), Code::ManagerRequired);
    lan.command("ann", SeatCommand::End).unwrap();
    for name in ["bo", "cy"] {
        assert_eq!((lan.state(name), lan.wakes(name)), ("completed".into(), vec![Event::Ended]));
        assert_eq!(
            (lan.ledger(name), code(lan.send(name, "more"))),
            (lan.ledger("ann"), Code::CollabEnded)
        );
    }
}

#[test]
fn a_collab_that_never_became_active_is_terminated_with_its_invitations() {
    let mut lan = Lan::created_by("ann", &["bo"]);
    assert_eq!(code(lan.send("ann", "anyone?")), Code::InvalidTargets);
    lan.invite("bo");
    lan.command("ann", SeatCommand::End).unwrap();
    assert_eq!(lan.state("ann"), "terminated");
    assert_eq!(code(lan.answer("bo", true)), Code::InviteNotFound);
}
