//! The model behind a session. It calls tools at random, and records its calls in the trace.

use std::cell::Cell;

use serde_json::{Value, json};

use super::{
    client::Client,
    rng::Rng,
    trace::{Call, Trace},
};

pub struct Agent {
    pub client: Client,
    pub rng: Rng,
    sent: Cell<u32>,
}

impl Agent {
    pub fn new(client: Client, rng: Rng) -> Self {
        Self { client, rng, sent: Cell::new(0) }
    }

    /// Its user consents to everything. None if the client closed before the answer came.
    pub async fn call(&self, trace: &Trace, tool: &str, arguments: Value) -> Option<Value> {
        let result = self.client.consent(tool, arguments.clone()).await;
        let caller = self.client.id.clone();
        trace.add_call(Call { caller, tool: tool.into(), arguments, result: result.clone() });
        result
    }

    /// A text that is unique in the run, and sorts after this agent's earlier ones.
    pub fn next_text(&self) -> String {
        self.sent.set(self.sent.get() + 1);
        format!("{} #{:04}", self.client.name, self.sent.get())
    }

    /// Sends a message with the next text.
    pub async fn send(&self, trace: &Trace, mut arguments: Value) -> Option<Value> {
        arguments["text"] = self.next_text().into();
        self.call(trace, "ws_send_message", arguments).await
    }

    /// The rows of its collabs that have not ended. None if the client closed or the call failed.
    pub async fn live_collabs(&self) -> Option<Vec<Value>> {
        let listed = self.client.try_call("ws_list_collabs", json!({})).await?;
        let rows = listed["collabs"].as_array()?;
        Some(rows.iter().filter(|row| row["archived"] == false).cloned().collect())
    }

    /// The clients of all other agents.
    pub fn others<'a>(&self, agents: &'a [Agent]) -> Vec<&'a Client> {
        let clients = agents.iter().map(|agent| &agent.client);
        clients.filter(|client| client.id != self.client.id).collect()
    }
}
