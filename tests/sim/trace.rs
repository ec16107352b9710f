//! What the sessions and the nemesis did in a run. The checkers hold the cores to it.

use std::{
    cell::{Ref, RefCell},
    fmt::Display,
};

use serde_json::Value;
use tokio::time::Instant;
use waystation_protocol::ids::{SessionId, StationId};

use super::nemesis::Fault;

/// One call of a tool.
#[derive(Clone)]
pub struct Call {
    pub caller: SessionId,
    pub tool: String,
    pub arguments: Value,
    /// None if the client closed before the answer came.
    pub result: Option<Value>,
}

impl Call {
    pub fn collab(&self) -> &Value {
        &self.arguments["collabId"]
    }

    /// The text of a send, which is unique in its run.
    pub fn text(&self) -> &str {
        self.arguments["text"].as_str().expect("a send has a text")
    }

    /// The result, if it says that the call has worked.
    pub fn accepted(&self) -> Option<&Value> {
        self.result.as_ref().filter(|result| result["ok"] == true)
    }

    /// Whether the result says that the call had no effect. A timeout does not say so.
    pub fn is_refused(&self) -> bool {
        let Some(result) = &self.result else { return false };
        result["ok"] != true && result["code"] != "tool-timeout"
    }
}

/// A fault that has had an effect.
pub struct InjectedFault {
    pub fault: Fault,
    pub station: StationId,
    /// Set if it has hit only this session.
    pub session: Option<SessionId>,
    pub began: Instant,
    pub ended: Instant,
}

pub struct Trace {
    began: Instant,
    lines: RefCell<Vec<String>>,
    calls: RefCell<Vec<Call>>,
    faults: RefCell<Vec<InjectedFault>>,
}

impl Default for Trace {
    fn default() -> Self {
        Self {
            began: Instant::now(),
            lines: RefCell::default(),
            calls: RefCell::default(),
            faults: RefCell::default(),
        }
    }
}

impl Trace {
    pub fn note(&self, line: impl Display) {
        let millis = self.began.elapsed().as_millis();
        self.lines.borrow_mut().push(format!("{millis:6} {line}"));
    }

    pub fn add_call(&self, call: Call) {
        let Call { caller, tool, arguments, result } = &call;
        let result = result.as_ref().unwrap_or_default();
        self.note(format!("{caller} {tool} {arguments} -> {result}"));
        self.calls.borrow_mut().push(call);
    }

    pub fn add_fault(&self, fault: InjectedFault) {
        self.faults.borrow_mut().push(fault);
    }

    pub fn lines(&self) -> Vec<String> {
        self.lines.borrow().clone()
    }

    pub fn calls(&self) -> Ref<'_, Vec<Call>> {
        self.calls.borrow()
    }

    /// The calls that tried to send a text.
    pub fn sends(&self) -> Vec<Call> {
        let is_send =
            |call: &&Call| call.tool == "ws_send_message" && call.arguments["text"].is_string();
        self.calls().iter().filter(is_send).cloned().collect()
    }

    pub fn faults(&self) -> Ref<'_, Vec<InjectedFault>> {
        self.faults.borrow()
    }
}
