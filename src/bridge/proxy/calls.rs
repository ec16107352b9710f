//! Calls that await an answer. Each is repeated to the next core until one answers it.
//!
//! Repeating is safe because a call keeps its id, and the core commits that id with the call's writes.

use std::time::Duration;

use actors::runtime::{Cx, Reply};
use waystation_protocol::{
    error::{Code, Failure},
    ids::CallId,
    ipc::{Call, MAX_FRAME_BYTES, ToCore, ToolResult},
    to_json,
};
use waystation_rules::timing::Due;

use super::{Proxy, Timer};
use crate::bridge::PendingLease;

/// How long a call waits for a core.
const CORE_WAIT: Duration = Duration::from_secs(10);
/// How long a core may take over a call, beside any wait that the call asks for.
const ANSWER_WAIT: Duration = Duration::from_secs(25);
/// Calls that may be open at once.
pub const MAX_CALLS: usize = 256;

pub struct Pending {
    /// Its `repeat` is set once a core may have got it.
    call: Call,
    reply: Reply<(ToolResult, Option<PendingLease>)>,
}

impl Proxy {
    pub(super) fn call(
        &mut self,
        cx: &mut Cx<Self>,
        call: Call,
        reply: Reply<(ToolResult, Option<PendingLease>)>,
    ) {
        let bytes = to_json(&ToCore::Call(call.clone())).len();
        let refusal = if self.is_replaced {
            replaced()
        } else if bytes > MAX_FRAME_BYTES {
            Code::MessageTooLong
                .because(format!("The call has {bytes} bytes; the limit is {MAX_FRAME_BYTES}."))
        } else if self.calls.len() >= MAX_CALLS {
            Code::LimitReached.because(format!("This session has {MAX_CALLS} calls running."))
        } else {
            let id = call.id;
            self.calls.insert(id, Pending { call, reply });
            return self.forward(cx, id);
        };
        reply.send((refusal.into(), None));
    }

    pub(super) fn forward_all(&mut self, cx: &mut Cx<Self>) {
        let ids: Vec<_> = self.calls.keys().copied().collect();
        for id in ids {
            self.forward(cx, id);
        }
    }

    /// Sends the call to the core, or lets it wait for one.
    fn forward(&mut self, cx: &mut Cx<Self>, id: CallId) {
        if !self.is_attached() {
            return cx.keep_armed(Timer::NoCore(id), Due::In(CORE_WAIT));
        }
        let Some(Pending { call, .. }) = self.calls.get_mut(&id) else { return };
        let asked = actors::tools::patience(call);
        cx.disarm(&Timer::NoCore(id));
        cx.keep_armed(Timer::NoAnswer(id), Due::In(ANSWER_WAIT + asked));

        // The first frame goes out with `repeat` unset. Every later one must have it, or the core would
        // not look for a stored outcome, and would run the call a second time.
        let frame = ToCore::Call(call.clone());
        call.repeat = true;
        self.send(frame);
    }

    pub(super) fn finish(&mut self, cx: &mut Cx<Self>, id: CallId) -> Option<Pending> {
        cx.disarm(&Timer::NoCore(id));
        cx.disarm(&Timer::NoAnswer(id));
        self.calls.remove(&id)
    }

    pub(super) fn answer(
        &mut self,
        cx: &mut Cx<Self>,
        id: CallId,
        result: ToolResult,
        lease: Option<PendingLease>,
    ) {
        if let Some(pending) = self.finish(cx, id) {
            pending.reply.send((result, lease));
        }
    }

    /// Fails a call. If a core may have got it, the failure says that it may have taken effect.
    /// Otherwise the model would send it again under a new id, and a message could arrive twice.
    pub(super) fn fail(&mut self, cx: &mut Cx<Self>, id: CallId, failure: Failure) {
        let Some(Pending { call, reply }) = self.finish(cx, id) else { return };
        if call.repeat {
            self.send(ToCore::Cancel { call: id });
        }

        let failure = if call.repeat && failure.code != Code::ToolTimeout {
            let hint = format!("{} {}", Code::ToolTimeout.hint(), failure.hint);
            failure.hint(hint)
        } else {
            failure
        };
        reply.send((failure.into(), None));
    }

    pub(super) fn fail_all(&mut self, cx: &mut Cx<Self>, failure: &Failure) {
        for id in self.calls.keys().copied().collect::<Vec<_>>() {
            self.fail(cx, id, failure.clone());
        }
    }
}

pub(super) fn replaced() -> Failure {
    Code::SessionReplaced.because("A newer client has taken over this session.")
}
