//! A collab in any mode.
//!
//! No `match` on a mode has a wildcard. To add a mode, write its folder and add it to [`Collab`].
//! The compiler then shows what else it must provide, here and in the other crates.

mod person;
mod requests;
#[cfg(test)]
mod tests;
mod view;

pub use person::{AnswerAsk, Post, ReadAsks};
pub use requests::{
    Invite, Ledger, MayInvite, ReadLedger, ReadSummary, SendDirect, SendMessage, Sent,
};
use serde::{Deserialize, Serialize};
use waystation_protocol::{
    error::{Code, Failure},
    ids::{CollabId, SessionId, StationId},
    mode::ModeName,
    peer::{Opening, Payload},
};

use crate::{
    direct::{self, Conversation},
    dispatch::{self, Group},
    forum::{self, Forum},
    managed::{self, Managed},
    mode::{Mode, Rows},
    request::{Caller, Request},
    step::Step,
    timing::Due,
    world::World,
};

pub enum Collab {
    Managed(Box<Managed>),
    Forum(Box<Forum>),
    Dispatch(Box<Group>),
    Direct(Box<Conversation>),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ModeTimer {
    Managed(managed::Timer),
    Forum(forum::Timer),
    Dispatch(dispatch::Timer),
    Direct(direct::Timer),
}

/// A collab's stored state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Saved {
    Managed(Box<managed::State>),
    Forum(Box<forum::State>),
    Dispatch(Box<dispatch::State>),
    Direct(Box<Conversation>),
}

impl Collab {
    pub fn load(saved: Saved, rows: Rows) -> Self {
        match saved {
            Saved::Managed(state) => Managed::load(*state, rows).into_collab(),
            Saved::Forum(state) => Forum::load(*state, rows.log).into_collab(),
            Saved::Dispatch(state) => Group::load(*state, rows).into_collab(),
            Saved::Direct(conversation) => Self::Direct(conversation),
        }
    }

    /// The empty collab that another station's first payload introduces, if it introduces one.
    ///
    /// An invitation must show what the collab's id is derived from. A group's info gets this far
    /// only from a station that has a grant. It proves nothing about its id, so the group
    /// gives way to a collab that does.
    pub(crate) fn introduced_by(
        id: CollabId,
        world: &World,
        from: StationId,
        payload: &Payload,
    ) -> Option<Self> {
        match payload.opening()? {
            Opening::Managed(invite) | Opening::Forum(invite) if invite.seed(from).id() != id => {
                None
            }
            Opening::Managed(invite) => {
                let managed =
                    Managed::new(invite.seed(from), invite.name.clone(), invite.topic.clone());
                Some(managed.into_collab())
            }
            Opening::Forum(invite) => {
                let forum =
                    Forum::new(invite.seed(from), invite.name.clone(), invite.topic.clone());
                Some(forum.into_collab())
            }
            Opening::Dispatch(_) if id.is_for_conversation() => None,
            Opening::Dispatch(group_info) => {
                Some(Group::replica(id, from, group_info).into_collab())
            }
            Opening::Direct(mail) => {
                Conversation::opened_by(id, world, from, mail).map(Target::into_collab)
            }
        }
    }

    pub fn saved(&self) -> Saved {
        match self {
            Self::Managed(managed) => Saved::Managed(Box::new(managed.state().clone())),
            Self::Forum(forum) => Saved::Forum(Box::new(forum.state().clone())),
            Self::Dispatch(group) => Saved::Dispatch(Box::new(group.state().clone())),
            Self::Direct(conversation) => Saved::Direct(conversation.clone()),
        }
    }

    pub(crate) fn mode_name(&self) -> ModeName {
        match self {
            Self::Managed(_) => ModeName::Managed,
            Self::Forum(_) => ModeName::Forum,
            Self::Dispatch(_) => ModeName::Dispatch,
            Self::Direct(_) => ModeName::Direct,
        }
    }

    pub(crate) fn has_ended(&self) -> bool {
        match self {
            Self::Managed(managed) => managed.has_ended(),
            Self::Forum(forum) => forum.has_ended(),
            Self::Dispatch(group) => group.has_ended(),
            Self::Direct(conversation) => conversation.has_ended(),
        }
    }

    pub fn mode(&self) -> &dyn Mode {
        match self {
            Self::Managed(managed) => managed.as_ref(),
            Self::Forum(forum) => forum.as_ref(),
            Self::Dispatch(group) => group.as_ref(),
            Self::Direct(conversation) => conversation.as_ref(),
        }
    }

    pub(crate) fn mode_mut(&mut self) -> &mut dyn Mode {
        match self {
            Self::Managed(managed) => managed.as_mut(),
            Self::Forum(forum) => forum.as_mut(),
            Self::Dispatch(group) => group.as_mut(),
            Self::Direct(conversation) => conversation.as_mut(),
        }
    }

    /// Every timer that should be running. One that stays in this list is not restarted.
    pub(crate) fn timers(&self, world: &World) -> Vec<(ModeTimer, Due)> {
        fn tagged<T>(timers: Vec<(T, Due)>, tag: fn(T) -> ModeTimer) -> Vec<(ModeTimer, Due)> {
            timers.into_iter().map(|(timer, due)| (tag(timer), due)).collect()
        }
        match self {
            Self::Managed(managed) => tagged(managed.timers(world), ModeTimer::Managed),
            Self::Forum(forum) => tagged(forum.timers(world), ModeTimer::Forum),
            Self::Dispatch(group) => tagged(group.timers(world), ModeTimer::Dispatch),
            Self::Direct(conversation) => tagged(conversation.timers(world), ModeTimer::Direct),
        }
    }

    /// A timer of another mode is left over from a collab that was forgotten, and does nothing.
    pub(crate) fn on_timer(&mut self, step: &mut Step, timer: ModeTimer) {
        match self {
            Self::Managed(managed) => {
                if let ModeTimer::Managed(timer) = timer {
                    managed.on_timer(step, timer);
                }
            }
            Self::Forum(forum) => {
                if let ModeTimer::Forum(timer) = timer {
                    forum.on_timer(step, timer);
                }
            }
            Self::Dispatch(group) => {
                if let ModeTimer::Dispatch(timer) = timer {
                    group.on_timer(step, timer);
                }
            }
            Self::Direct(conversation) => {
                if let ModeTimer::Direct(timer) = timer {
                    conversation.on_timer(step, timer);
                }
            }
        }
    }
}

impl Saved {
    /// The session whose mail waits for a successor if it closes.
    pub fn role_holder(&self, me: StationId) -> Option<&SessionId> {
        match self {
            Self::Managed(state) => state.role_holder(me),
            Self::Forum(_) | Self::Direct(_) => None,
            Self::Dispatch(state) => state.role_holder(me),
        }
    }

    /// Whether a seat's mail waits for it if its session closes.
    pub fn is_lasting(&self) -> bool {
        match self {
            Self::Managed(state) => state.is_lasting(),
            Self::Forum(state) => state.is_lasting(),
            Self::Dispatch(_) => false,
            Self::Direct(conversation) => !conversation.has_ended(),
        }
    }

    pub fn mode_name(&self) -> ModeName {
        match self {
            Self::Managed(_) => ModeName::Managed,
            Self::Forum(_) => ModeName::Forum,
            Self::Dispatch(_) => ModeName::Dispatch,
            Self::Direct(_) => ModeName::Direct,
        }
    }
}

/// What a request or a query can be addressed to: one mode, or a collab in any mode.
pub trait Target {
    /// Fails if `collab` is in another mode.
    fn select(collab: &Collab) -> Result<&Self, Failure>;
    fn select_mut(collab: &mut Collab) -> Result<&mut Self, Failure>;
    fn into_collab(self) -> Collab;
}

impl Target for Collab {
    fn select(collab: &Collab) -> Result<&Self, Failure> {
        Ok(collab)
    }

    fn select_mut(collab: &mut Collab) -> Result<&mut Self, Failure> {
        Ok(collab)
    }

    fn into_collab(self) -> Collab {
        self
    }
}

macro_rules! target {
    ($mode:ty, $variant:ident) => {
        impl Target for $mode {
            fn select(collab: &Collab) -> Result<&Self, Failure> {
                match collab {
                    Collab::$variant(mode) => Ok(mode),
                    other => Err(wrong_mode(ModeName::$variant, other.mode_name())),
                }
            }

            fn select_mut(collab: &mut Collab) -> Result<&mut Self, Failure> {
                match collab {
                    Collab::$variant(mode) => Ok(mode),
                    other => Err(wrong_mode(ModeName::$variant, other.mode_name())),
                }
            }

            fn into_collab(self) -> Collab {
                Collab::$variant(Box::new(self))
            }
        }
    };
}

target!(Managed, Managed);
target!(Forum, Forum);
target!(Group, Dispatch);
target!(Conversation, Direct);

pub fn wrong_mode(needed: ModeName, found: ModeName) -> Failure {
    let problem = format!("That is for {}, and this is {}.", needed.described(), found.described());
    Code::ModeUnsupported.because(problem).hint("ws_list_collabs has each collab's mode.")
}

/// A request that a session makes.
pub trait SessionRequest: Request<Target: Target, Caller = Caller> {}

impl<R: Request<Target: Target, Caller = Caller>> SessionRequest for R {}
