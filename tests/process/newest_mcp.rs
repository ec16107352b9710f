//! MCP 2026-07-28, which has no handshake, and in which a dialog is a call's result.

use std::{
    io::{BufRead, BufReader, Lines, Write},
    process::{Child, ChildStdout, Stdio},
};

use serde_json::{Value, json};

use crate::support::{Station, crew, items, text, until};

struct Client {
    bridge: Child,
    output: Lines<BufReader<ChildStdout>>,
    last_id: u32,
    notifications: Vec<Value>,
}

impl Client {
    fn start(station: &Station) -> Self {
        let mut bridge =
            station.command().stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(bridge.stdout.take().unwrap()).lines();
        Self { bridge, output, last_id: 0, notifications: Vec::new() }
    }

    fn send(&mut self, method: &str, mut params: Value) {
        params["_meta"] = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientInfo": {"name": "newest", "version": "1"},
            "io.modelcontextprotocol/clientCapabilities": {"elicitation": {"form": {}}},
        });
        self.last_id += 1;
        let request =
            json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params});
        writeln!(self.bridge.stdin.as_mut().unwrap(), "{request}").unwrap();
    }

    fn request(&mut self, method: &str, params: Value) -> Value {
        self.send(method, params);
        loop {
            let mut message: Value =
                serde_json::from_str(&self.output.next().unwrap().unwrap()).unwrap();
            if message["id"] == self.last_id {
                return message["result"].take();
            }
            self.notifications.push(message["method"].take());
        }
    }

    /// Repeats `call` with an answer to `dialog`, and returns the tool's result.
    fn answer(&mut self, mut call: Value, dialog: &Value, action: &str) -> Value {
        call["requestState"] = dialog["requestState"].clone();
        call["inputResponses"] = json!({"consent": {"action": action}});
        serde_json::from_str(text(&self.request("tools/call", call)["content"][0]["text"])).unwrap()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.bridge.kill().and_then(|()| self.bridge.wait());
    }
}

#[test]
fn a_client_is_listed_asks_its_user_and_hears_of_new_tools() {
    let station = Station::new("one", json!({}));
    let mut client = Client::start(&station);
    let found = client.request("server/discover", json!({}));
    assert!(
        items(&found["supportedVersions"]).contains(&json!("2026-07-28"))
            && found["instructions"].is_string()
    );
    let tools = client.request("tools/list", json!({}));
    client.send("subscriptions/listen", json!({"notifications": {"toolsListChanged": true}}));
    until("it is listed before any call", || station.cli(&["hosts"]).contains("newest"));

    let boss = station.master("boss");
    crew(&boss, &[]);
    let claim =
        boss.ok("ws_dispatch_claim", json!({"sessionIds": ["newest"]}))["results"][0]["claimId"]
            .take();
    let call =
        json!({"name": "ws_dispatch_approve", "arguments": {"claimId": claim, "approve": true}});
    let declined = client.request("tools/call", call.clone());
    assert!(
        text(&declined["inputRequests"]["consent"]["params"]["message"]).contains("boss"),
        "{declined}"
    );
    assert_eq!(client.answer(call.clone(), &declined, "decline")["code"], "user-declined");

    // An answer counts once, for a dialog that was shown, and only for its own call.
    let other_call = json!({"name": "ws_status", "arguments": {}});
    let for_other_call = client.request("tools/call", call.clone());
    for (call, dialog) in
        [(&call, &declined), (&call, &json!({"requestState": "0"})), (&other_call, &for_other_call)]
    {
        assert_eq!(client.answer(call.clone(), dialog, "accept")["code"], "user-declined");
    }
    assert_eq!(boss.status()["dispatch"]["slaves"], json!([]));

    let dialog = client.request("tools/call", call.clone());
    assert_eq!(client.answer(call, &dialog, "accept")["ok"], true);
    until("it has a worker's tools", || client.request("tools/list", json!({})) != tools);
    until("it is told", || {
        client.request("tools/list", json!({}));
        client.notifications.contains(&json!("notifications/tools/list_changed"))
    });
}
