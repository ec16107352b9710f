//! Payloads that release 0.1 stored in the outbox, and that are sent after an upgrade.

use super::lan::Lan;
use crate::arguments::SeatCommand;

#[test]
fn a_members_mail_without_a_term_reaches_the_manager() {
    let mut lan = Lan::managed(&["ann", "bo"]);
    lan.hold();
    lan.send("bo", "written before the upgrade").unwrap();
    lan.wire.remove_field("term");
    lan.release();
    assert_eq!(lan.mail("ann").len(), 1);
    assert_eq!(lan.wire.refusals, []);
}

#[test]
fn a_closing_ledger_without_a_signature_is_signed_and_sent_again() {
    let mut lan = Lan::managed(&["ann", "bo"]);
    lan.hold();
    lan.command("ann", SeatCommand::End).unwrap();
    lan.wire.remove_field("seal");
    lan.release();
    assert_eq!(lan.wire.refusals.len(), 1);
    assert_eq!(lan.state("bo"), "completed");
}
