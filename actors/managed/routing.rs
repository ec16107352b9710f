//! Which rule takes each motion, and each payload between the host and its guests.

use super::{Managed, Motion};
use crate::{
    collab::{Caller, Denial, Outcome, Step},
    protocol::{
        ids::{SeatId, StationId},
        ledger::Change,
        peer::{Payload, Refusal},
    },
};

impl Managed {
    pub(super) fn govern(
        &mut self,
        step: &mut Step,
        caller: &Caller,
        motion: Motion,
    ) -> Result<Outcome, Denial> {
        let session = &caller.session;
        Ok(match motion {
            Motion::Join { request, home, .. } => self.ask_to_join(step, session, request, home)?,
            Motion::AnswerJoin { wanted, approve, reason } => {
                self.answer_request(step, caller, &wanted, approve, reason)?
            }
            Motion::HandOver { offer, station, session: member } => {
                self.offer_role(step, session, offer, station.as_deref(), member.as_deref())?
            }
            Motion::AnswerHandover { offer, accept, reason } => {
                self.answer_offer(step, caller, offer, accept, reason)?
            }
            Motion::TakeOver if self.state.replica.freeze.is_some() => {
                return self.canvass(step, caller);
            }
            Motion::TakeOver => self.ask_in_window(step, caller)?,
            Motion::Seize { term, votes } => self.seize(step, session, term, &votes)?,
            Motion::Terminate => self.terminate(step, session)?,
        })
    }

    pub(super) fn on_hosts_word(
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
            Payload::Sound { session, term } => self.on_sound(step, session, term)?,
            _ => return Err(Refusal::NotEntitled),
        }
        Ok(())
    }

    pub(super) fn on_guests_word(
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
                let word = self.state.invitations.declined(
                    step,
                    &self.state.name,
                    from,
                    (invite, session),
                    reason,
                )?;
                self.tell_manager(step, word.1, word.2);
                Ok(())
            }
            Payload::Confirm { invite, session } => self.on_confirm(step, &seat(session), invite),
            Payload::Rename { session, names, dormant } => {
                self.on_rename(step, &seat(session), names, dormant)
            }
            Payload::Leave { session } => self.unseat(step, &seat(session), Change::Left),
            Payload::AskJoin { request, session, names, ttl_ms } => {
                self.on_request(step, request, seat(session), names, ttl_ms)
            }
            Payload::OfferAnswer { offer, accept, reason } => {
                self.on_offer_answer(step, from, offer, accept, reason)
            }
            Payload::Willing { session, term } => self.on_willing(step, seat(session), term),
            Payload::TakeOver { session, term } => self.on_take_over(step, seat(session), term),
            _ => Err(Refusal::NotEntitled),
        }
    }
}
