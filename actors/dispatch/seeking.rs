//! Sessions that the master has asked for and that are not workers yet, and why some never are.

use super::{Group, SPAWN_PATIENCE, branches, state::Sought};
use crate::{
    collab::Step,
    protocol::{
        delivery::Urgency,
        error::{Code, Failure},
        ids::{SeatId, SessionId},
        mail::Author,
        notice::{Event, Notice},
        team::{Grant, Setback, Word},
        to_json,
    },
};

/// More than can be open at once, so only those that have come to nothing are forgotten.
const MAX_SOUGHT: usize = 128;

impl Group {
    /// `word` goes to the session's station, if that is another.
    pub(super) fn seek(&mut self, step: &mut Step, who: Author, by: Grant, word: Option<Word>) {
        if let Some(word) = word {
            self.open_branch(step, who.seat.station);
            branches::post(step, who.seat.station, word);
        }
        let sought = &mut self.state.sought;
        sought.retain(|earlier| earlier.who.seat != who.seat);
        if sought.len() >= MAX_SOUGHT {
            sought.remove(sought.iter().position(|earlier| earlier.setback.is_some()).unwrap_or(0));
        }
        sought.push(Sought { who, since: step.world.now, by, setback: None });
        step.save();
    }

    /// A session here will not be a worker.
    pub(super) fn set_back(&mut self, step: &mut Step, session: &SessionId, setback: Setback) {
        self.tell_home(step, Word::Setback { session: session.clone(), setback: setback.clone() });
        self.on_setback(step, &step.world.seat(session), setback);
        step.save();
    }

    pub(super) fn on_setback(&mut self, step: &mut Step, seat: &SeatId, setback: Setback) {
        let (world, session) = (step.world, &seat.session);
        let sought = self
            .state
            .sought
            .iter_mut()
            .find(|sought| sought.who.seat == *seat && sought.setback.is_none());
        let (who, event, urgency) = match sought {
            Some(sought) => {
                sought.setback = Some(setback.clone());
                step.save();
                // The call that waits for a spawn has the cause in its result.
                let urgency = if world.now.since(sought.since) < SPAWN_PATIENCE {
                    Urgency::Ride
                } else {
                    Urgency::Wake
                };
                match sought.by {
                    Grant::Spawn => (sought.who.label(), Event::DispatchSpawnFailed, urgency),
                    Grant::Dispatch => (sought.who.label(), setback.event(), Urgency::Wake),
                }
            }
            None if seat.station != world.me => return,
            None => (
                world.author(session).map_or_else(|| session.code().to_string(), |who| who.label()),
                setback.event(),
                Urgency::Wake,
            ),
        };
        let notice = event.saying(format!("Session {who} {}", setback.words()));
        self.tell_master(step, urgency, Notice { session_id: Some(session.clone()), ..notice });
    }
}

impl Sought {
    pub fn failure(&self) -> Option<Failure> {
        let setback = self.setback.as_ref()?;
        let code = match (setback, self.by) {
            (Setback::NotGranted(_), _) => Code::NotGranted,
            (_, Grant::Spawn) => Code::SpawnFailed,
            (_, Grant::Dispatch) => Code::ClaimRejected,
        };
        Some(code.because(format!("Session {} {}", self.who.label(), setback.words())))
    }
}

impl Setback {
    fn event(&self) -> Event {
        if matches!(self, Self::Expired | Self::Closed) {
            Event::DispatchClaimExpired
        } else {
            Event::DispatchClaimDeclined
        }
    }

    fn words(&self) -> String {
        match self {
            Self::Declined => "declined the claim.".into(),
            Self::Expired => "did not accept the claim in time.".into(),
            Self::Closed => "closed without answering the claim.".into(),
            Self::Rejected(why) => format!("cannot be claimed: {}", why.quoted()),
            Self::NotStarted(why) => format!("did not start: {}", to_json(why)),
            Self::NotGranted(grant) => {
                format!("is out of reach: its station has not granted this one `{grant}`.")
            }
        }
    }
}
