//! Gives a direct message to the send that waits for it, so that it is not pushed as well.

use tokio::time::Instant;
use waystation_protocol::{
    delivery::Stage,
    ids::{CollabId, MsgId},
    mail::Content,
};
use waystation_store::inbox::{self, Item};

use super::SessionActor;
use crate::{messages::AnswerReply, runtime::Cx};

/// A send with `waitMs`.
pub(super) struct Asker {
    pub conversation: CollabId,
    pub question: MsgId,
    pub reply: AnswerReply,
}

impl SessionActor {
    /// The conversation and the message of each send that waits.
    pub(super) fn open_questions(&self) -> Vec<(CollabId, MsgId)> {
        self.askers.iter().map(|asker| (asker.conversation, asker.question)).collect()
    }

    /// Serves the waiting sends in the order in which they were made. Each letter answers one of them.
    pub(super) async fn answer_askers(&mut self, cx: &mut Cx<Self>) {
        for asker in std::mem::take(&mut self.askers) {
            if asker.reply.is_abandoned() {
                continue;
            }
            let Asker { conversation, question, .. } = asker;
            let id = self.id.clone();
            let in_transit = self.in_transit();
            let found = self.hub.read(move |tx| {
                let answers = inbox::answers(tx, &id, conversation, question)?;
                match answers.into_iter().find(|cursor| !in_transit.contains(cursor)) {
                    Some(cursor) => inbox::item(tx, cursor),
                    None => Ok(None),
                }
            });
            let found = found.await;
            let Some(Item { cursor, msg_id, stage, content: Content::Letter(letter), .. }) =
                self.or_retry(cx, found).flatten()
            else {
                self.askers.push(asker);
                continue;
            };

            // A new core may have pushed it before the send was repeated there.
            if stage == Stage::Pushed {
                self.unreceipted.overtake([(msg_id, cursor)]);
            }
            // Without this, two sessions that always wait could talk past `maxReplyChain`.
            // Each command is a person's or a script's own act, so it starts a new chain.
            if !self.is_command_line() {
                self.chain = Some((letter.message.hop, Instant::now()));
            }
            asker.reply.send((letter, self.lease(cx, vec![cursor])));
        }
    }
}
