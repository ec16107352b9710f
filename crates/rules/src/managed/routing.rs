//! Passes each payload between the host and its guests to the rule that handles it.

use waystation_protocol::{
    ids::{SeatId, StationId},
    ledger::LedgerChange,
    peer::{Payload, Refusal},
};

use super::Managed;
use crate::step::Step;

impl Managed {
    pub(super) fn on_host_payload(
        &mut self,
        step: &mut Step,
        payload: Payload,
    ) -> Result<(), Refusal> {
        match payload {
            Payload::Admit { invite, session } => self.on_admit(step, invite, session)?,
            Payload::Dismiss { invite, session, reason } => {
                self.on_dismiss(step, invite, &session, reason)
            }
            Payload::Offer { offer, session, ttl_ms } => {
                self.on_offer(step, offer, session, ttl_ms)?
            }
            Payload::AskHeir { session, term } => self.on_asked_to_inherit(step, session, term)?,
            _ => return Err(Refusal::NotEntitled),
        }
        Ok(())
    }

    pub(super) fn on_guest_payload(
        &mut self,
        step: &mut Step,
        from: StationId,
        payload: Payload,
    ) -> Result<(), Refusal> {
        let seat = |session| SeatId { station: from, session };
        match payload {
            Payload::Accept { invite, session, names } => {
                self.on_accept(step, seat(session), invite, names)
            }
            Payload::Decline { invite, session, reason } => {
                let (_, urgency, notice) = self.state.invitations.declined(
                    step,
                    &self.state.name,
                    from,
                    (invite, session),
                    reason,
                )?;
                self.tell_manager(step, urgency, notice);
                Ok(())
            }
            Payload::Confirm { invite, session } => self.on_confirm(step, &seat(session), invite),
            Payload::Rename { session, names, dormant } => {
                self.on_rename(step, &seat(session), names, dormant)
            }
            Payload::Leave { session } => self.unseat(step, &seat(session), LedgerChange::Left),
            Payload::AskJoin { request, session, names, ttl_ms } => {
                self.on_request(step, request, seat(session), names, ttl_ms)
            }
            Payload::OfferAnswer { offer, accept, reason } => {
                self.on_offer_answer(step, from, offer, accept, reason)
            }
            Payload::HeirReady { session, term } => {
                self.on_heir_confirmed(step, seat(session), term)
            }
            Payload::TakeOver { session, term } => self.on_take_over(step, seat(session), term),
            _ => Err(Refusal::NotEntitled),
        }
    }
}
