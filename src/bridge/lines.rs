//! Splits what a client writes into messages. It holds at most one line of the longest allowed length,
//! and finds the id of a request that cannot be read, so that every request gets an answer.

use std::io;

use bytes::BytesMut;
use rmcp::{
    ErrorData, RoleServer,
    model::{
        CallToolRequest, CallToolResult, ContentBlock, JsonRpcMessage, JsonRpcRequest, RequestId,
        ServerResult,
    },
    service::{RxJsonRpcMessage, TxJsonRpcMessage},
};
use serde::Deserialize;
use tokio_util::codec::Decoder;
use waystation_protocol::{
    error::Code,
    ipc::{MAX_FRAME_BYTES, ToolResult},
};

/// The most JSON values in a message. A value takes a hundred times more memory than its shortest text.
const MAX_VALUES: usize = 10_000;
/// Enough for a message's `id` or `method`, with its key.
const MAX_FIELD_BYTES: usize = 512;

pub enum Line {
    /// A message, with the length of its line.
    Message(Box<RxJsonRpcMessage<RoleServer>>, usize),
    /// The answer to a line that was not acted on.
    Refused(Box<TxJsonRpcMessage<RoleServer>>),
}

#[derive(Default)]
pub struct Lines {
    /// How much of the buffer is known to have no line break.
    searched: usize,
    /// Set while the rest of a line that is too long is passed over.
    too_long: Option<Scan>,
}

impl Decoder for Lines {
    type Item = Line;
    type Error = io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Line>> {
        while let Some(at) = memchr::memchr(b'\n', &buffer[self.searched..]) {
            let bytes = buffer.split_to(std::mem::take(&mut self.searched) + at + 1);
            let line = match self.too_long.take() {
                Some(scan) => scan.of(&bytes).refuse_by_size(),
                None => read(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes)),
            };
            if line.is_some() {
                return Ok(line);
            }
        }
        if self.too_long.is_some() || buffer.len() > MAX_FRAME_BYTES {
            self.too_long = Some(self.too_long.take().unwrap_or_default().of(buffer));
            buffer.clear();
        }
        self.searched = buffer.len();
        Ok(None)
    }
}

/// Returns None for a line that neither can be read nor calls for an answer.
fn read(line: &[u8]) -> Option<Line> {
    if line.len() > MAX_VALUES {
        let scan = Scan::default().of(line);
        if scan.bytes > MAX_FRAME_BYTES || scan.values > MAX_VALUES {
            return scan.refuse_by_size();
        }
    }

    // rmcp tries each kind of request in turn, which takes longer than all else that a bridge does.
    let message = match serde_json::from_slice::<JsonRpcRequest<CallToolRequest>>(line) {
        Ok(call) => Ok(JsonRpcMessage::request(call.request.into(), call.id)),
        Err(_) => serde_json::from_slice(line),
    };
    let cause = match message {
        Ok(message) => return Some(Line::Message(Box::new(message), line.len())),
        Err(cause) => cause,
    };
    let error = if cause.is_data() {
        ErrorData::invalid_request("This is no request of MCP, and nothing was done.", None)
    } else {
        let problem =
            format!("The request is not valid Unicode JSON, and nothing was done: {cause}");
        ErrorData::parse_error(problem, None)
    };
    match Scan::default().of(line).head {
        // It is JSON, such as a batch, and so its sender may be waiting.
        Head { id: None, method: None } if cause.is_data() => {
            Some(Line::Refused(Box::new(JsonRpcMessage::error(error, None))))
        }
        head => head.refuse(error),
    }
}

/// The fields of a message that say whether it is to be answered, and how.
#[derive(Default, Deserialize)]
struct Head {
    id: Option<RequestId>,
    method: Option<String>,
}

impl Head {
    fn refuse(self, error: ErrorData) -> Option<Line> {
        let id = Some(self.id?);
        Some(match self.method {
            Some(_) => Line::Refused(Box::new(JsonRpcMessage::error(error, id))),
            // It answers a request of ours, which must not wait for ever.
            None => Line::Message(Box::new(JsonRpcMessage::error(error, id)), 0),
        })
    }
}

/// One pass over a line, which keeps nothing of it but its head. A parser would not do, because some
/// clients write the id last, after what is too long or malformed.
#[derive(Default)]
struct Scan {
    head: Head,
    bytes: usize,
    values: usize,
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
    /// The start of the present field of the outermost object.
    field: Vec<u8>,
}

impl Scan {
    fn of(mut self, bytes: &[u8]) -> Self {
        self.bytes += bytes.len();
        for &byte in bytes {
            let was_inside = self.depth > 0;
            let ends_field = !self.is_in_string && self.depth == 1 && matches!(byte, b',' | b'}');
            self.follow(byte);
            if ends_field || byte == b'\n' {
                self.end_field();
            } else if was_inside && self.field.len() < MAX_FIELD_BYTES {
                self.field.push(byte);
            }
        }
        self
    }

    fn follow(&mut self, byte: u8) {
        match byte {
            _ if self.is_escaped => self.is_escaped = false,
            b'"' => self.is_in_string = !self.is_in_string,
            b'\\' => self.is_escaped = self.is_in_string,
            _ if self.is_in_string => {}
            b'{' | b'[' => {
                self.depth += 1;
                self.values += 1;
            }
            b'}' | b']' => self.depth = self.depth.saturating_sub(1),
            b',' => self.values += 1,
            _ => {}
        }
    }

    fn end_field(&mut self) {
        let object = [b"{", &self.field[..], b"}"].concat();
        self.field.clear();
        if let Ok(Head { id, method }) = serde_json::from_slice(&object) {
            self.head.id = id.or(self.head.id.take());
            self.head.method = method.or(self.head.method.take());
        }
    }

    fn refuse_by_size(self) -> Option<Line> {
        let Self { head, bytes, values, .. } = self;
        let problem = if bytes > MAX_FRAME_BYTES {
            format!("The call has {bytes} bytes; the limit is {MAX_FRAME_BYTES}.")
        } else {
            format!("The call has {values} JSON values; the limit is {MAX_VALUES}.")
        };
        if head.method.as_deref() != Some("tools/call") {
            return head.refuse(ErrorData::invalid_request(problem, None));
        }

        // A model is shown a tool's failure, and may not be shown an error of the protocol.
        let ToolResult { json, .. } = Code::MessageTooLong.because(problem).into();
        let result =
            ServerResult::CallToolResult(CallToolResult::error(vec![ContentBlock::text(json)]));
        Some(Line::Refused(Box::new(JsonRpcMessage::response(result, head.id?))))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// The answer to a refused line, which comes in pieces as it would from a pipe.
    fn refusal(line: &str) -> Value {
        let mut lines = Lines::default();
        let mut buffer = BytesMut::new();
        for piece in format!("{line}\n").as_bytes().chunks(65_536) {
            buffer.extend_from_slice(piece);
            match lines.decode(&mut buffer).unwrap() {
                Some(Line::Refused(answer)) => return json!(answer),
                Some(Line::Message(..)) => return json!("taken"),
                None => assert!(buffer.len() <= MAX_FRAME_BYTES),
            }
        }
        Value::Null
    }

    fn call(arguments: &str) -> String {
        format!(
            r#"{{"method":"tools/call","params":{{"name":"t","arguments":{arguments}}},"jsonrpc":"2.0","id":7}}"#
        )
    }

    #[test]
    fn a_call_that_is_too_large_fails_as_a_tool_does_though_its_id_comes_last() {
        let long = format!(r#"{{"id":1,"text":"{}"}}"#, r#"\",}"#.repeat(1 << 19));
        let many = format!(r#"{{"list":[{}0]}}"#, "{},".repeat(MAX_VALUES));
        for arguments in [long, many] {
            let answer = refusal(&call(&arguments));
            assert_eq!((&answer["id"], &answer["result"]["isError"]), (&json!(7), &json!(true)));
            assert!(answer.to_string().contains("message-too-long"), "{answer}");
        }
        let commas = format!(r#"{{"text":"{}"}}"#, ",".repeat(2 * MAX_VALUES));
        assert_eq!(refusal(&call(&commas)), "taken");
    }

    #[test]
    fn a_malformed_request_of_any_size_is_answered_by_its_id() {
        let deep = format!("{}{}", "[".repeat(200), "]".repeat(200));
        let cut_off = r#"{"id":7,"method":"tools/call","params":{"name":"#;
        let large = call(&format!(r#"{{"text":"{}\ud83d"}}"#, "x".repeat(2 << 20)));
        for line in [&call(r#"{"text":"\ud83d"}"#), &call("{oops}"), &call(&deep), cut_off, &large]
        {
            assert_eq!(refusal(line)["id"], 7, "{line:.80}");
        }
        assert_eq!(refusal(&format!("[{}]", call("{}")))["error"]["code"], -32600);
        for line in ["", "noise", r#"{"method":"notifications/x","params":oops}"#] {
            assert_eq!(refusal(line), Value::Null, "{line}");
        }
    }
}
