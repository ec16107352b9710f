//! A scripted session: the calls that it makes, and the pushes that wake it.

use std::{fmt, io, process::Command};

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use uuid::Uuid;
use waystation_protocol::notice::Event;

use super::{
    client::{McpClient, PushSocket, feed},
    printer::Printer,
    push::Entry,
    station::Station,
    wait::{STEP_LIMIT, until},
};

/// Dropping it kills its bridge.
pub struct Session {
    pub name: &'static str,
    pub id: Uuid,
    mcp: McpClient,
    socket: PushSocket,
    /// What has been pushed, and has not been waited for yet, oldest first.
    received: Vec<Entry>,
    /// The last call and its result. A poll that gets the same result is not printed again.
    last_call: (String, Value),
    out: Printer,
}

impl Session {
    pub fn start(
        mut bridge: Command,
        socket: PushSocket,
        name: &'static str,
        id: Uuid,
        out: Printer,
    ) -> anyhow::Result<Self> {
        bridge.env("WAYSTATION_SESSION_NAME", name);
        socket.offer_to(&mut bridge, &id.to_string());
        let mcp = McpClient::start(bridge, "claude-code", &json!({}))?;
        Ok(Self { name, id, mcp, socket, received: Vec::new(), last_call: Default::default(), out })
    }

    /// Calls a tool that may refuse.
    pub fn try_call(&mut self, tool: &str, arguments: &Value) -> anyhow::Result<Value> {
        self.receive_waiting_pushes()?;
        let result = self.mcp.call(tool, arguments).with_context(|| format!("calling {tool}"))?;

        let title = format!("{self} calls {tool} {arguments}");
        if self.last_call.0 != title || self.last_call.1 != result {
            self.out.detail(&title, &result.to_string())?;
            self.last_call = (title, result.clone());
        }
        Ok(result)
    }

    pub fn call(&mut self, tool: &str, arguments: &Value) -> anyhow::Result<Value> {
        let result = self.try_call(tool, arguments)?;
        ensure!(result["ok"] == true, "{tool} failed: {result}");
        Ok(result)
    }

    /// Makes a call that returns only once `meanwhile` has done its part.
    pub fn call_while(
        &mut self,
        tool: &str,
        arguments: &Value,
        meanwhile: impl FnOnce() -> anyhow::Result<()>,
    ) -> anyhow::Result<Value> {
        let call = self.mcp.begin_call(tool, arguments)?;
        self.out.detail(&format!("{self} calls {tool} {arguments}"), "")?;
        meanwhile()?;
        let result = self.mcp.end_call(call)?;
        self.out.detail(&format!("that call of {self} returns"), &result.to_string())?;
        Ok(result)
    }

    /// Makes a call that must ask for consent, and repeats it as if the user had agreed.
    pub fn call_with_consent(&mut self, tool: &str, mut arguments: Value) -> anyhow::Result<Value> {
        let refusal = self.try_call(tool, &arguments)?;
        ensure!(refusal["confirmToken"].is_string(), "{tool} did not ask for consent: {refusal}");

        arguments["confirmToken"] = refusal["confirmToken"].clone();
        self.call(tool, &arguments)
    }

    /// Runs the hook as a client would, and returns what that adds to the model's context.
    pub fn run_hook(&self, station: &Station, mut input: Value) -> anyhow::Result<String> {
        input["session_id"] = self.id.to_string().into();
        let output = feed(station.command()?.arg("hook"), input.to_string())?;
        let output: Value =
            serde_json::from_slice(&output.stdout).context("the hook said nothing")?;

        let added = output["hookSpecificOutput"]["additionalContext"].as_str().unwrap_or_default();
        self.out.detail(&format!("{self} runs its hook with {input}"), added)?;
        Ok(added.into())
    }

    /// This session as the target of an invitation.
    pub fn as_target(&mut self) -> anyhow::Result<Value> {
        let status = self.call("ws_status", &json!({}))?;
        let code = &status["session"]["sessionCode"];
        Ok(json!({"instanceId": status["instanceId"], "targetSessionId": code}))
    }

    /// Returns the new collab's id.
    pub fn create_collab(&mut self, arguments: &Value) -> anyhow::Result<Value> {
        Ok(self.call("ws_create_collab", arguments)?["collabId"].take())
    }

    pub fn end_collab(&mut self, collab: &Value) -> anyhow::Result<()> {
        self.call("ws_end_collab", &json!({"collabId": collab}))?;
        Ok(())
    }

    /// Waits for an invitation, and accepts it with the user's consent.
    pub fn join(&mut self, collab: &Value) -> anyhow::Result<()> {
        self.await_notice(Event::Invite)?;

        let approve = json!({"collabId": collab, "approve": true});
        self.call_with_consent("ws_approve_invite", approve.clone())?;
        until("the session has its seat", || {
            Ok(self.call("ws_approve_invite", &approve)?["joined"] == true)
        })
    }

    pub fn send(&mut self, collab: &Value, mut message: Value) -> anyhow::Result<Value> {
        message["collabId"] = collab.clone();
        self.call("ws_send_message", &message)
    }

    pub fn send_text(&mut self, collab: &Value, text: &str) -> anyhow::Result<Value> {
        self.send(collab, json!({"text": text}))
    }

    pub fn await_notice(&mut self, event: Event) -> anyhow::Result<Entry> {
        self.await_entry(&format!("the notice {event}"), |entry| entry.is_notice(event))
    }

    /// Waits for a message or a task from another session that contains `text`.
    pub fn await_message(&mut self, text: &str) -> anyhow::Result<Entry> {
        let is_wanted = |entry: &Entry| entry.sender().is_ok() && entry.body.contains(text);
        self.await_entry(&format!("{text:?}"), is_wanted)
    }

    /// What has been pushed so far and has not been waited for, oldest first.
    pub fn received(&self) -> &[Entry] {
        &self.received
    }

    fn await_entry(
        &mut self,
        what: &str,
        is_wanted: impl Fn(&Entry) -> bool,
    ) -> anyhow::Result<Entry> {
        loop {
            if let Some(index) = self.received.iter().position(&is_wanted) {
                return Ok(self.received.remove(index));
            }

            let pushed = self.socket.pushes.recv_timeout(STEP_LIMIT);
            let (push, _) = pushed.with_context(|| format!("{self} did not get {what}"))?;
            self.receive(&push)?;
        }
    }

    fn receive_waiting_pushes(&mut self) -> io::Result<()> {
        while let Ok((push, _)) = self.socket.pushes.try_recv() {
            self.receive(&push)?;
        }
        Ok(())
    }

    fn receive(&mut self, push: &str) -> io::Result<()> {
        self.received.extend(Entry::all_in(push));
        self.out.detail(&format!("pushed to {self}:"), push)
    }
}

impl fmt::Display for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl Drop for Session {
    /// `--verbose` also shows the pushes that the script did not wait for.
    fn drop(&mut self) {
        let _ = self.receive_waiting_pushes();
    }
}
