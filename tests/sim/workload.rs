//! What the sessions do: form managed collabs, write in them, and come and go.

use std::{
    cell::{Cell, Ref, RefCell},
    time::Duration,
};

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use waystation_protocol::ids::SessionId;

use super::{client::Client, dice::Dice};

/// One attempt to send. Its text is unique.
pub struct Send {
    pub sender: SessionId,
    pub collab: Value,
    pub text: String,
    /// None if the client closed before the answer.
    pub result: Option<Value>,
}

pub struct Diary {
    began: Instant,
    story: RefCell<Vec<String>>,
    sends: RefCell<Vec<Send>>,
}

impl Default for Diary {
    fn default() -> Self {
        Self { began: Instant::now(), story: RefCell::default(), sends: RefCell::default() }
    }
}

impl Diary {
    pub fn note(&self, line: impl std::fmt::Display) {
        self.story.borrow_mut().push(format!("{:6} {line}", self.began.elapsed().as_millis()));
    }

    pub fn story(&self) -> Vec<String> {
        self.story.borrow().clone()
    }

    pub fn sends(&self) -> Ref<'_, Vec<Send>> {
        self.sends.borrow()
    }
}

pub struct Actor {
    pub client: Client,
    /// Something has died here that may have stood between a push and its record.
    pub may_see_repeats: Cell<bool>,
    sent: Cell<u32>,
    pub dice: Dice,
}

impl Actor {
    pub fn new(client: Client, dice: Dice) -> Self {
        Self { client, may_see_repeats: Cell::new(false), sent: Cell::new(0), dice }
    }

    /// One who `leads` keeps a collab going, and invites `everyone` to it.
    pub async fn work(&self, leads: bool, everyone: &[Actor], diary: &Diary, span: Duration) {
        let began = Instant::now();
        while began.elapsed() < span {
            self.act(leads, everyone, diary).await;
            sleep(self.dice.millis(100, 2_000)).await;
        }
    }

    pub async fn call(&self, diary: &Diary, tool: &str, arguments: Value) -> Option<Value> {
        let result = self.client.consent(tool, arguments.clone()).await;
        diary.note(format!("{} {tool} {arguments} -> {}", self.client.name, json!(result)));
        result
    }

    async fn act(&self, leads: bool, everyone: &[Actor], diary: &Diary) -> Option<()> {
        let listed = self.client.try_call("ws_list_collabs", json!({})).await?;
        let live = || {
            listed["collabs"].as_array().into_iter().flatten().filter(|c| c["archived"] == false)
        };
        for collab in live().filter(|collab| collab["sessionRole"].is_null()) {
            if let Some(invite) = collab["pendingInvites"].get(0) {
                let arguments =
                    json!({"collabId": collab["collabId"], "inviteId": invite["inviteId"]});
                let result = self.client.accept(arguments).await?;
                diary.note(format!(
                    "{} accepts {} -> {result}",
                    self.client.name, collab["collabId"]
                ));
            }
        }
        let others: Vec<_> =
            everyone.iter().map(|a| &a.client).filter(|c| c.id != self.client.id).collect();
        if leads && live().all(|collab| collab["sessionRole"] != "manager") {
            let targets: Vec<_> = others.iter().map(|other| other.target()).collect();
            let create = json!({"name": self.client.name, "topic": "t", "targets": targets});
            return self.call(diary, "ws_create_collab", create).await.map(drop);
        }
        let seated: Vec<_> = live().filter(|collab| collab["sessionState"] == "member").collect();
        let collab = *(!seated.is_empty()).then(|| self.dice.pick(&seated))?;
        let id = &collab["collabId"];
        let other = self.dice.pick(&others);
        let manages = collab["sessionRole"] == "manager";
        let (tool, arguments) = match self.dice.between(0, 99) {
            0..25 if manages && collab["memberCount"].as_u64()? <= others.len() as u64 => {
                ("ws_invite", json!({"collabId": id, "targets": [other.target()]}))
            }
            25..28 if manages => {
                ("ws_leave_collab", json!({"collabId": id, "sessionId": other.id}))
            }
            25..28 => ("ws_leave_collab", json!({"collabId": id})),
            28 if manages => ("ws_end_collab", json!({"collabId": id})),
            29..34 => ("ws_set_mute", json!({"collabId": id, "muted": collab["muted"] == false})),
            _ => {
                for _ in 0..self.dice.between(1, 3) {
                    self.send(diary, id, (manages && self.dice.chance(0.3)).then_some(&other.id))
                        .await;
                }
                return Some(());
            }
        };
        self.call(diary, tool, arguments).await.map(drop)
    }

    async fn send(&self, diary: &Diary, collab: &Value, to: Option<&SessionId>) {
        let kind = self.dice.pick(&["reply", "reply", "task", "progress", "topic"]);
        self.write(diary, json!({"collabId": collab, "type": kind, "toSessionId": to})).await;
    }

    /// Sends a message with a text of its own.
    pub async fn write(&self, diary: &Diary, mut arguments: Value) -> Option<Value> {
        self.sent.set(self.sent.get() + 1);
        let text = format!("{} #{:04}", self.client.name, self.sent.get());
        arguments["text"] = text.as_str().into();
        let collab = arguments["collabId"].clone();
        let result = self.call(diary, "ws_send_message", arguments).await;
        diary.sends.borrow_mut().push(Send {
            sender: self.client.id.clone(),
            collab,
            text,
            result: result.clone(),
        });
        result
    }
}
