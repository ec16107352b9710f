//! Finds all that waits for the person now.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use futures_util::future::join_all;
use waystation_protocol::{
    ask::{Ask, AskContent, MAX_OPEN, NamedCollab},
    error::Failure,
    ids::CollabId,
};
use waystation_rules::{asks::OpenAsk, collab::ReadAsks};
use waystation_store::{
    asks::{AskRow, Source},
    messages,
};

use super::{Asks, permissions, questions, rules};
use crate::{collab, hub::Hub, messages::CollabsMsg, runtime::Cx};

/// The most asks of all collabs together. Others are listed as these are answered.
const MAX_OF_COLLABS: usize = 100;
const _: () = assert!(
    MAX_OF_COLLABS + questions::MAX_OPEN + permissions::MAX_OPEN + rules::MAX_OPEN as usize
        <= MAX_OPEN,
    "a paired station takes the ids of all open asks"
);
/// How long a collab or the memory may take to answer. Until it has, its asks stay as they were.
pub(super) const SOURCE_LIMIT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Found {
    /// By the sources' keys.
    pub present: BTreeMap<String, (Source, Draft)>,
    pub unknown: Vec<Unknown>,
}

/// An ask before its row is known.
pub(super) enum Draft {
    Own(Box<AskContent>),
    /// Another station's ask, or one that is listed already.
    Whole(Arc<Ask>),
}

/// What has not answered.
pub(super) enum Unknown {
    Collabs,
    Collab(CollabId),
    Memory(PathBuf),
}

impl Found {
    pub fn add(&mut self, source: Source, content: AskContent) {
        self.present.insert(source.key(), (source, Draft::Own(content.into())));
    }

    pub fn add_whole(&mut self, source: Source, ask: Arc<Ask>) {
        self.present.insert(source.key(), (source, Draft::Whole(ask)));
    }
}

impl Draft {
    pub fn into_ask(self, hub: &Hub, row: &AskRow) -> Arc<Ask> {
        match self {
            Self::Whole(ask) => ask,
            Self::Own(content) => Arc::new(Ask {
                id: row.id,
                home: hub.id,
                station: hub.config().identity_name.clone(),
                since: row.since,
                content: *content,
            }),
        }
    }
}

impl Unknown {
    pub fn covers(&self, source: &Source) -> bool {
        match (self, source) {
            (Self::Collabs, Source::Collab(..)) => true,
            (Self::Collab(id), Source::Collab(other, _)) => id == other,
            (Self::Memory(dir), Source::Rule(other, _)) => dir == other,
            _ => false,
        }
    }
}

impl Asks {
    pub(super) async fn find_sources(&mut self, cx: &mut Cx<Self>) -> Found {
        let mut found = Found::default();
        if self.find_in_collabs(&mut found).await.is_err() {
            found.unknown.push(Unknown::Collabs);
        }
        self.rules.find(&self.hub, &mut found).await;
        self.find_questions(&mut found).await;
        self.find_permissions(&mut found);
        self.copies.find(cx, &self.hub, &mut found);
        found
    }

    /// Adds a source, and calls `content` only if its ask is not listed yet. A tool's input can take
    /// milliseconds to copy, and each review finds every source again.
    pub(super) fn add_source(
        &self,
        found: &mut Found,
        source: Source,
        content: impl FnOnce() -> AskContent,
    ) {
        match self.listed.get(&source.key()) {
            Some(ask) => found.add_whole(source, ask.clone()),
            None => found.add(source, content()),
        }
    }

    async fn find_in_collabs(&self, found: &mut Found) -> Result<(), Failure> {
        let hub = &self.hub;
        let mut summaries = hub.collabs.ask(CollabsMsg::List).await?;
        summaries.retain(|summary| !summary.state.has_ended());
        // There may be very many conversations, and only one with a held sender asks anything.
        summaries.retain(|summary| summary.conversation.is_none() || !summary.todo.is_empty());
        let read = |id| hub.time().within(SOURCE_LIMIT, collab::query(hub, id, ReadAsks));
        let answers = join_all(summaries.iter().map(|summary| read(summary.id))).await;

        let mut all = Vec::new();
        for (summary, answer) in summaries.iter().zip(answers) {
            match answer {
                Some(Ok(asks)) => all.extend(asks.into_iter().map(|ask| (summary, ask))),
                _ => found.unknown.push(Unknown::Collab(summary.id)),
            }
        }
        // Strangers come last, so that their invitations push out nothing else. Among the others, those
        // that are listed keep their places.
        all.sort_by_cached_key(|(summary, ask)| {
            let is_strangers = ask.matter.sender().is_some_and(|sender| !sender.is_trusted);
            (
                is_strangers,
                !self.listed.contains_key(&Source::Collab(summary.id, ask.subject.clone()).key()),
            )
        });

        let mut open = 0;
        for (summary, OpenAsk { subject, from, matter }) in all {
            let letter = subject.letter();
            let source = Source::Collab(summary.id, subject);
            let key = source.key();
            // An ask that the person has dismissed keeps its row, and takes no place.
            let is_dismissed = self.rows.get(&key).is_some_and(|row| !row.is_open());
            if !is_dismissed {
                open += 1;
                if open > MAX_OF_COLLABS {
                    continue;
                }
            }

            let words = match letter {
                Some(id) if !is_dismissed && !self.listed.contains_key(&key) => {
                    hub.read(move |tx| messages::texts(tx, &[id])).await?.pop()
                }
                _ => None,
            };
            let collab = Some(NamedCollab { id: summary.id, name: summary.name.clone() });
            found.add(source, AskContent { from, collab, words, matter });
        }
        Ok(())
    }
}
