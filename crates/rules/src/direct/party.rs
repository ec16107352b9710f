//! One side of a conversation, and how it follows its session.

use serde::{Deserialize, Serialize};
use waystation_protocol::{mail::Author, time::Timestamp};

use super::{
    idle::Watch,
    withheld::{Verdict, Withheld},
};
use crate::step::Step;

/// Only `who` and `has_written` are kept of a party on another station.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Party {
    pub who: Author,
    /// Its mail has come here, so a worker may answer it.
    pub has_written: bool,
    /// Set while its session is closed: when that began, or when the last mail for it came.
    pub closed_since: Option<Timestamp>,
    /// It has muted this conversation.
    pub mutes_sender: bool,
    /// It has muted this conversation, or all direct mail.
    pub is_muted: bool,
    /// What its user has said about the other party.
    pub verdict: Verdict,
    /// Mail for it that is stored, but not in its inbox. Oldest first.
    pub withheld: Vec<Withheld>,
    pub watch: Option<Watch>,
}

impl Party {
    pub fn new(who: Author) -> Self {
        Self {
            who,
            has_written: false,
            closed_since: None,
            mutes_sender: false,
            is_muted: false,
            verdict: Verdict::NotAsked,
            withheld: Vec::new(),
            watch: None,
        }
    }

    /// Takes over the session's name, whether it is closed, and whether it is muted.
    pub fn follow_session(&mut self, step: &mut Step) {
        let world = step.world;
        let session = self.who.seat.session.clone();
        match world.author(&session) {
            Some(who) if who != self.who || self.closed_since.is_some() => {
                self.who = who;
                self.closed_since = None;
                step.save();
            }
            None if self.closed_since.is_none() => {
                self.closed_since = Some(world.now);
                step.save();
            }
            _ => {}
        }

        let is_muted = self.mutes_sender || world.muting_direct.contains_key(&session);
        if is_muted != self.is_muted {
            self.is_muted = is_muted;
            if is_muted {
                step.mute(&session)
            } else {
                step.unmute(&session)
            }
            step.save();
        }
    }
}
