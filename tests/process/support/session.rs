use std::{
    cell::{RefCell, RefMut},
    io::Write,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::{
    Station,
    client::{McpClient, PushSocket},
    eventually, feed, items, text, until,
};

type Variables = &'static [(&'static str, &'static str)];

pub struct Session {
    mcp: RefCell<McpClient>,
    socket: Option<PushSocket>,
    pushes: RefCell<Vec<(String, Instant)>>,
    /// Claude Code's session file.
    file: RefCell<Value>,
    /// What its bridge was started with, beside what the client gives it.
    variables: Variables,
    pub id: String,
    pub name: String,
    // Last, so that the bridge is gone before its station.
    pub station: Station,
}

impl Session {
    pub fn claude(station: &Station, name: &str, id: &str) -> Self {
        Self::claude_with(station, name, id, &[])
    }

    pub fn claude_with(station: &Station, name: &str, id: &str, variables: Variables) -> Self {
        let socket = PushSocket::open(station.home()).unwrap();
        let mut bridge = station.command();
        socket.offer_to(bridge.envs(variables.iter().copied()), id);
        let file = json!({"sessionId": id, "name": name, "status": "idle", "messagingSocketPath": socket.path});
        write_session_file(station, &socket, &file);
        Self {
            socket: Some(socket),
            file: file.into(),
            variables,
            ..Self::start(station, bridge, "claude-code", name, id)
        }
    }

    pub fn plain(station: &Station, name: &str, id: &str) -> Self {
        let mut bridge = station.command();
        bridge.env("WAYSTATION_SESSION_ID", id).env("WAYSTATION_SESSION_NAME", name);
        Self::start(station, bridge, "plain", name, id)
    }

    pub fn start(station: &Station, bridge: Command, client: &str, name: &str, id: &str) -> Self {
        // Claude Code declares elicitation even when it is headless.
        let capabilities = if matches!(client, "plain" | "codex-mcp-client") {
            json!({})
        } else {
            json!({"elicitation": {}})
        };
        Self {
            mcp: McpClient::start(bridge, client, &capabilities).unwrap().into(),
            socket: None,
            pushes: RefCell::default(),
            file: RefCell::default(),
            variables: &[],
            id: id.into(),
            name: name.into(),
            station: station.clone(),
        }
    }

    /// The same conversation in a new Claude Code.
    pub fn resume(&self) -> Self {
        Self::claude_with(
            &self.station,
            &self.name,
            text(&self.file.borrow()["sessionId"]),
            self.variables,
        )
    }

    pub fn mcp(&self) -> RefMut<'_, McpClient> {
        self.mcp.borrow_mut()
    }

    #[cfg_attr(windows, allow(dead_code, reason = "its tests send signals"))]
    pub fn pid(&self) -> u32 {
        self.mcp().server.id()
    }

    pub fn code(&self) -> &str {
        &self.id[..8]
    }

    pub fn kill(&self) {
        let server = &mut self.mcp().server;
        server.kill().and_then(|()| server.wait()).unwrap();
    }

    pub fn update_file(&self, key: &str, value: &str) {
        self.file.borrow_mut()[key] = value.into();
        write_session_file(&self.station, self.socket.as_ref().unwrap(), &self.file.borrow());
    }

    pub fn call(&self, tool: &str, arguments: Value) -> Value {
        self.mcp().call(tool, &arguments).unwrap()
    }

    /// Makes all the calls before it waits for any. The results are in the order in which they came.
    pub fn call_many(&self, tool: &str, calls: &[Value]) -> Vec<Value> {
        let mut mcp = self.mcp();
        for arguments in calls {
            mcp.begin_call(tool, arguments).unwrap();
        }
        let mut results = Vec::new();
        while results.len() < calls.len() {
            let reply = mcp.receive().unwrap();
            if let Some(result) = reply["result"]["content"][0]["text"].as_str() {
                results.push(serde_json::from_str(result).unwrap());
            }
        }
        results
    }

    /// A call with the `_meta` that its client adds.
    pub fn call_with(&self, meta: &Value, tool: &str, arguments: Value) -> Value {
        let call = json!({"name": tool, "arguments": arguments, "_meta": meta});
        let call = self.mcp().request("tools/call", &call).unwrap();
        self.mcp().end_call(call).unwrap()
    }

    #[track_caller]
    pub fn ok(&self, tool: &str, arguments: Value) -> Value {
        let result = self.call(tool, arguments);
        assert_eq!(result["ok"], true, "{tool}: {result}");
        result
    }

    /// The failure's message and hint.
    #[track_caller]
    pub fn refused(&self, code: &str, tool: &str, arguments: Value) -> String {
        let result = self.call(tool, arguments);
        assert_eq!(result["code"], code, "{tool}: {result}");
        format!("{} {}", text(&result["message"]), text(&result["hint"]))
    }

    /// Makes a call that asks for consent, as with a user who agrees.
    #[track_caller]
    pub fn consent(&self, tool: &str, mut arguments: Value) -> Value {
        let mut challenge = self.call(tool, arguments.clone());
        assert_eq!(challenge["code"], "user-confirmation-required", "{tool}: {challenge}");
        arguments["confirmToken"] = challenge["confirmToken"].take();
        self.ok(tool, arguments)
    }

    /// The ids of `records`, which must all be accepted.
    #[track_caller]
    pub fn remember(&self, records: Value) -> Vec<Value> {
        let written = self.ok("waystone_write", json!({"records": records}));
        assert_eq!(written["rejected"], json!([]));
        items(&written["accepted"]).into()
    }

    /// The bodies of the hits.
    #[track_caller]
    pub fn recall(&self, arguments: Value) -> Vec<String> {
        items(&self.ok("waystone_recall", arguments)["hits"])
            .iter()
            .map(|hit| text(&hit["body"]).into())
            .collect()
    }

    /// What the hook adds to a prompt.
    pub fn types(&self, prompt: &str) -> String {
        self.context("UserPromptSubmit", json!({"prompt": prompt}))
    }

    /// What the hook gives after a compaction.
    pub fn block(&self) -> String {
        self.context("SessionStart", json!({"source": "compact"}))
    }

    /// A forum's newest posts.
    pub fn posts(&self, forum: &Value) -> Vec<String> {
        let view = self.ok("ws_view_ledger", json!({"collabId": forum, "limit": 500}));
        items(&view["posts"]).iter().map(|post| text(&post["text"]).into()).collect()
    }

    pub fn status(&self) -> Value {
        self.ok("ws_status", json!({"view": "full"}))
    }

    pub fn target(&self) -> Value {
        let status = self.status();
        json!({
            "instanceId": status["instanceId"], "address": "127.0.0.1", "port": self.station.port,
            "targetSessionId": status["session"]["sessionCode"],
        })
    }

    /// This session's row of `ws_list_collabs`.
    pub fn entry(&self, collab: &Value) -> Value {
        let listed = self.ok("ws_list_collabs", json!({}));
        items(&listed["collabs"])
            .iter()
            .find(|row| row["collabId"] == *collab)
            .cloned()
            .unwrap_or_default()
    }

    /// Accepts the invitation, as with a user who agrees, and reads what joining has set off.
    pub fn join(&self, collab: &Value) {
        until("the invitation", || self.entry(collab)["pendingInvites"][0].is_object());
        if self.socket.is_some() {
            self.pushed(text(collab));
        }
        self.consent("ws_approve_invite", json!({"collabId": collab, "approve": true}));
        until("the seat", || self.entry(collab)["sessionState"] == "member");
        self.inbox();
    }

    #[track_caller]
    pub fn send(&self, collab: &Value, text: &str) -> Value {
        self.ok("ws_send_message", json!({"collabId": collab, "text": text}))
    }

    /// Sends direct mail.
    #[track_caller]
    pub fn write_to(&self, to: &str, text: &str) -> Value {
        self.ok("ws_send_message", json!({"to": to, "text": text}))
    }

    /// Where a sent message stands with its first receiver.
    pub fn delivery(&self, sent: &Value) -> Value {
        self.ok("ws_delivery_status", json!({"msgId": sent["msgId"]}))["rows"][0].take()
    }

    #[track_caller]
    pub fn await_stage(&self, sent: &Value, stage: &str) {
        until(stage, || self.delivery(sent)["stage"] == stage);
    }

    /// Reading makes mail `seen`, so it may then never be pushed.
    pub fn inbox(&self) -> Vec<Value> {
        let mut entries = Vec::new();
        let mut page = json!({"cursor": 0, "more": true});
        while page["more"] == true {
            page = self.ok("ws_check_inbox", json!({"after": page["cursor"], "limit": 500}));
            entries.extend_from_slice(items(&page["messages"]));
        }
        entries
    }

    pub fn notices(&self, event: &str) -> Vec<Value> {
        self.inbox().into_iter().filter(|entry| entry["event"] == event).collect()
    }

    pub fn texts(&self) -> Vec<String> {
        let inbox = self.inbox();
        inbox
            .iter()
            .filter(|entry| entry["type"] != "notice")
            .map(|entry| text(&entry["text"]).into())
            .collect()
    }

    /// All that has been pushed so far.
    pub fn pushes(&self) -> Vec<String> {
        self.pushes
            .borrow_mut()
            .extend(self.socket.iter().flat_map(|socket| socket.pushes.try_iter()));
        self.pushes.borrow().iter().map(|(push, _)| push.clone()).collect()
    }

    /// The first push that holds `wanted`, and when it came.
    #[track_caller]
    pub fn pushed_at(&self, wanted: &str) -> (String, Instant) {
        eventually(&format!("a push with {wanted:.60}"), || {
            let mut pushes = self.pushes.borrow_mut();
            let found = pushes.iter().find(|(push, _)| push.contains(wanted)).cloned();
            if found.is_none() {
                pushes.extend(self.socket.as_ref()?.pushes.recv_timeout(Duration::from_secs(1)));
            }
            found.or_else(|| pushes.last().filter(|(push, _)| push.contains(wanted)).cloned())
        })
    }

    #[track_caller]
    pub fn pushed(&self, wanted: &str) -> String {
        self.pushed_at(wanted).0
    }

    /// What `waystation hook` prints.
    pub fn hook(&self, event: &str, mut input: Value) -> Value {
        let mut hook = self.station.command();
        let file = self.file.borrow();
        for socket in self.socket.iter() {
            socket.offer_to(&mut hook, &self.id);
        }
        input["session_id"] = file.get("sessionId").cloned().unwrap_or(self.id.as_str().into());
        input["hook_event_name"] = event.into();
        let done = feed(hook.arg("hook"), &input.to_string());
        assert!(done.status.success() && done.stderr.is_empty(), "{done:?}");
        serde_json::from_slice(&done.stdout).unwrap_or_default()
    }

    /// Starts the hook for a permission request, in this session's environment. It prints its decision.
    pub fn requests_permission(&self, tool: &str, input: Value) -> Child {
        let mut hook = self.station.command();
        hook.arg("hook").envs(self.variables.iter().copied());
        let mut hook = hook.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let request = json!({
            "session_id": self.id, "hook_event_name": "PermissionRequest", "cwd": "/srv/app", "tool_name": tool, "tool_input": input,
        });
        hook.stdin.take().unwrap().write_all(request.to_string().as_bytes()).unwrap();
        hook
    }

    /// The context that a hook adds.
    pub fn context(&self, event: &str, input: Value) -> String {
        self.hook(event, input)["hookSpecificOutput"]["additionalContext"]
            .as_str()
            .unwrap_or_default()
            .into()
    }

    /// Waits for a push, and reports it as the client does when its model reads it.
    pub fn read_push(&self, wanted: &str) -> Value {
        self.hook("UserPromptSubmit", json!({"prompt": self.pushed(wanted)}))
    }
}

fn write_session_file(station: &Station, socket: &PushSocket, file: &Value) {
    let name = socket.path.file_stem().unwrap().display();
    station.write(&format!(".claude/sessions/{name}.json"), file.to_string());
}
