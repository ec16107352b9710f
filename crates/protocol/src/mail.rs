//! Messages, their authors, and what an inbox holds.

use std::{path::Path, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{
    contact::Names,
    files::{Attachments, ShownFile},
    ids::{MsgId, SeatId, SessionCode},
    is_false,
    notice::Notice,
    session::{Nameable, Role},
    task::Work,
    text::{Body, Name, Search},
};

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum MessageType {
    Topic,
    Task,
    Progress,
    Issue,
    Stop,
    #[default]
    Reply,
    Result,
    Error,
    Question,
    Cancel,
    Accept,
}

impl MessageType {
    pub fn is_only_for_dispatch(self) -> bool {
        matches!(self, Self::Result | Self::Error | Self::Cancel | Self::Accept)
    }
}

/// What a sender wrote.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    pub msg_id: MsgId,
    #[serde(rename = "type")]
    pub kind: MessageType,
    pub text: Body,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply_to: Option<MsgId>,
    /// How many wakes in a row led to this message, with no person in between.
    #[serde(default)]
    pub hop: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files: Option<Arc<Attachments>>,
    #[serde(flatten)]
    pub work: Arc<Work>,
}

impl Message {
    pub fn shown_files(&self, data_dir: &Path, sender: &Author) -> Vec<ShownFile> {
        match &self.files {
            Some(attachments) => attachments.show(data_dir, sender.seat.station),
            None => Vec::new(),
        }
    }

    /// Returns the text with its dispatch fields below it. The files are shown separately, so that
    /// no text can pass for a file.
    pub fn in_full(&self) -> String {
        self.work.below(self.text.as_str())
    }
}

/// A seat with the names that it goes by.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Author {
    #[serde(flatten)]
    pub seat: SeatId,
    pub identity_name: Name,
    pub name: Name,
}

impl Nameable for Author {
    fn code(&self) -> SessionCode {
        self.seat.session.code()
    }

    fn name(&self) -> Option<&Name> {
        Some(&self.name)
    }
}

impl Author {
    pub fn new(seat: SeatId, names: Names) -> Self {
        Self { seat, identity_name: names.station, name: names.session }
    }

    pub fn names(&self) -> Names {
        Names { station: self.identity_name.clone(), session: self.name.clone() }
    }

    /// For use inside one of our own sentences.
    pub fn label(&self) -> String {
        let name = self.name.quoted();
        let station = self.identity_name.quoted();
        format!("{name} ({}) on {station}", self.seat.session.code())
    }
}

/// A message as a station keeps it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Letter {
    #[serde(flatten)]
    pub message: Message,
    pub from: Author,
    pub collab_name: Name,
    /// The sender's role, as the receiving station knew it.
    pub role: Role,
    /// It is a post in a forum, so an answer goes to everyone.
    #[serde(default, skip_serializing_if = "is_false")]
    pub is_post: bool,
}

impl Letter {
    /// It is a task from the receiver's own master.
    pub fn is_delegated(&self) -> bool {
        self.role == Role::Master && self.message.kind == MessageType::Task
    }
}

/// What an inbox holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Content {
    Letter(Letter),
    Notice(Notice),
}

impl Content {
    pub fn letter(&self) -> Option<&Letter> {
        if let Self::Letter(letter) = self { Some(letter) } else { None }
    }

    pub fn is_found_by(&self, search: &Search) -> bool {
        if search.is_empty() {
            return true;
        }
        match self {
            Self::Letter(Letter { message: Message { text, work, .. }, .. }) => {
                let task = work.task_id.as_ref().map_or("", |task| task.0.as_str());
                search.finds(&format!("{task}\n{}", work.below(text.as_str())))
            }
            Self::Notice(notice) => search.finds(&notice.text),
        }
    }
}
