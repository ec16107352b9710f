//! What one session has been given.

use serde_json::Value;
use tokio::time::Instant;

use crate::sim::client::Client;

pub struct Mail {
    inbox: Vec<Value>,
    /// The id of each message in each push, oldest first.
    pushes: Vec<(String, Instant)>,
}

impl Mail {
    /// This makes the whole inbox `seen`.
    pub async fn read(client: &Client) -> Self {
        let mut pushes = Vec::new();
        for (push, at) in client.timed_pushes() {
            pushes.extend(push.msg_ids.iter().map(|id| (id.to_string(), at)));
        }
        pushes.sort_by_key(|(_, at)| *at);
        Self { pushes, inbox: client.inbox().await }
    }

    pub fn letters(&self) -> impl Iterator<Item = &Value> {
        self.inbox.iter().filter(|entry| entry["type"] != "notice")
    }

    pub fn copies(&self, text: &str) -> usize {
        self.letters().filter(|letter| letter["text"] == text).count()
    }

    pub fn push_times(&self, msg_id: &Value) -> Vec<Instant> {
        self.pushes.iter().filter(|(id, _)| msg_id == id).map(|(_, at)| *at).collect()
    }

    pub fn was_pushed(&self, msg_id: &Value) -> bool {
        self.pushes.iter().any(|(id, _)| msg_id == id)
    }

    /// The texts of the notices which say that this message may not have reached `receiver`.
    pub fn failure_notices(&self, msg_id: &Value, receiver: &Client) -> Vec<&str> {
        let msg_id = msg_id.as_str().unwrap();
        let receiver = format!("session {}", receiver.id.code());
        let notices = self.inbox.iter().filter(|entry| entry["event"] == "delivery-failed");
        let texts = notices.map(|notice| notice["text"].as_str().unwrap());
        texts.filter(|text| text.contains(msg_id) && text.contains(&receiver)).collect()
    }
}
