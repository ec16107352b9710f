//! A scripted API on loopback, for each client. Its model calls a tool when it reads `CALL <tool> <json>`.

use std::sync::{Arc, Mutex, OnceLock};

use serde_json::{Value, json};
use tiny_http::{Header, Response, Server};

use crate::support::{Station, items};

pub struct MockApi {
    pub url: String,
    /// What was new to the model in each of its turns.
    inputs: Arc<Mutex<Vec<String>>>,
    /// The whole request of each of its turns.
    turns: Arc<Mutex<Vec<Value>>>,
    /// All the messages of its last turn.
    pub context: Arc<Mutex<String>>,
    /// For Claude Code: gives the line of script for an input that can hold none, such as a notice.
    pub reflex: Arc<OnceLock<Reflex>>,
}

pub type Reflex = fn(&str) -> Option<String>;

impl MockApi {
    pub fn start() -> Self {
        Self::serving(Server::http("127.0.0.1:0").unwrap())
    }

    /// On the loopback of a machine that is plugged into a switch.
    pub fn start_on(station: &Station) -> Self {
        Self::serving(station.on_its_network(|| Server::http("127.0.0.1:0").unwrap()))
    }

    fn serving(server: Server) -> Self {
        let api = Self {
            url: format!("http://{}", server.server_addr()),
            inputs: Arc::default(),
            turns: Arc::default(),
            context: Arc::default(),
            reflex: Arc::default(),
        };
        let inputs = api.inputs.clone();
        let turns = api.turns.clone();
        let context = api.context.clone();
        let reflex = api.reflex.clone();
        std::thread::spawn(move || {
            for mut request in server.incoming_requests() {
                let body: Value = serde_json::from_reader(request.as_reader()).unwrap_or_default();
                if is_turn(&body) {
                    turns.lock().unwrap().push(body.clone());
                }
                let (kind, answer) = if request.url().ends_with("/chat/completions") {
                    let input = if is_turn(&body) { newest_input(&body) } else { String::new() };
                    let events = chat_events(&input);
                    inputs.lock().unwrap().push(input);
                    ("text/event-stream", events)
                } else if request.url().ends_with(":generateContent") {
                    // Gemini CLI asks for a summary in this way.
                    (
                        "application/json",
                        gemini_answer(&json!({"text": "<state_snapshot>ok</state_snapshot>"}))
                            .to_string(),
                    )
                } else if let Some((input, events)) = other_apis(&body) {
                    inputs.lock().unwrap().push(input);
                    ("text/event-stream", events)
                } else if body["stream"] == true {
                    let is_turn = is_turn(&body);
                    let input = if is_turn { newest_input(&body) } else { String::new() };
                    if is_turn {
                        *context.lock().unwrap() = body["messages"].to_string();
                    }
                    let scripted = reflex.get().and_then(|reflex| reflex(&input));
                    let events = events(&body["model"], scripted.as_ref().unwrap_or(&input));
                    inputs.lock().unwrap().push(input);
                    ("text/event-stream", events)
                } else {
                    ("application/json", json!({"input_tokens": 1}).to_string())
                };
                let _ = request.respond(
                    Response::from_string(answer)
                        .with_header(Header::from_bytes("content-type", kind).unwrap()),
                );
            }
        });
        api
    }

    pub fn times_read(&self, wanted: &str) -> usize {
        self.inputs().concat().matches(wanted).count()
    }

    pub fn turns(&self) -> Vec<Value> {
        self.turns.lock().unwrap().clone()
    }

    pub fn inputs(&self) -> Vec<String> {
        self.inputs.lock().unwrap().clone()
    }
}

/// The line that makes the model call one of our tools.
pub fn script(tool: &str, arguments: &Value) -> String {
    format!("CALL mcp__waystation__{tool} {arguments}")
}

pub fn flatten(content: &Value) -> String {
    match content {
        Value::String(text) => format!("{text}\n"),
        Value::Array(blocks) => blocks.iter().map(flatten).collect(),
        Value::Object(block) => {
            let keys = [
                "text",
                "content",
                "encrypted_content",
                "output",
                "parts",
                "functionResponse",
                "response",
            ];
            keys.iter().flat_map(|key| block.get(*key)).map(flatten).collect()
        }
        _ => String::new(),
    }
}

/// The tool and the arguments that `input` asks for. A bell asks for the inbox, and a result may hold mail.
fn wanted_call(input: &str) -> Option<(String, String)> {
    if input.contains("Call the waystation tool ws_check_inbox")
        || input.contains("too long to show here")
    {
        return Some(("ws_check_inbox".into(), json!({"unread": true}).to_string()));
    }
    let result = input.find("{\"ok\":").and_then(|at| {
        serde_json::Deserializer::from_str(&input[at..]).into_iter::<Value>().next()?.ok()
    });
    let text = result.map_or(input.into(), |result| flatten(&result["messages"]));
    text.lines()
        .find_map(|line| line.strip_prefix("CALL ")?.split_once(' '))
        .map(|(tool, arguments)| (tool.into(), arguments.into()))
}

/// False for a request on the side, as for a title. Codex offers tools in every request, within its input.
fn is_turn(request: &Value) -> bool {
    match request["input"].as_array() {
        Some(input) => {
            input.last().is_some_and(|last| !flatten(last).contains("single-line task title"))
        }
        None => request["tools"][0].is_object(),
    }
}

fn gemini_answer(part: &Value) -> Value {
    json!({"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}], "usageMetadata": {"promptTokenCount": 50_000}})
}

/// The answer to DSH, which speaks OpenAI's chat completions.
fn chat_events(input: &str) -> String {
    let (delta, reason) = match wanted_call(input) {
        Some((name, arguments)) => {
            let call = json!({"index": 0, "id": uuid::Uuid::new_v4(), "type": "function", "function": {"name": name, "arguments": arguments}});
            (json!({"tool_calls": [call]}), "tool_calls")
        }
        None => (json!({"content": "ok"}), "stop"),
    };
    let chunk = json!({"choices": [{"index": 0, "delta": delta, "finish_reason": reason}], "usage": {"prompt_tokens": 1, "completion_tokens": 1}});
    format!("data: {chunk}\n\ndata: [DONE]\n\n")
}

/// What is new in a request of Codex or Gemini CLI, and the answer to it.
fn other_apis(request: &Value) -> Option<(String, String)> {
    let history = request["input"].as_array().or(request["contents"].as_array())?;
    let is_models = |item: &Value| {
        item["role"] == "assistant"
            || item["role"] == "model"
            || item["type"] == "function_call"
            || item["type"] == "custom_tool_call"
    };
    let is_turn = is_turn(request);
    let input: String = history
        .rsplit(is_models)
        .next()
        .into_iter()
        .flatten()
        .filter(|_| is_turn)
        .map(flatten)
        .collect();
    let events = match (request["input"].is_array(), wanted_call(&input)) {
        (true, call) => {
            let item = match call {
                // Its default model runs commands from a script.
                Some((name, script)) if name == "exec" => json!({
                "type": "custom_tool_call", "call_id": uuid::Uuid::new_v4(), "namespace": "functions", "name": name, "input": script,
                }),
                Some((name, arguments)) => {
                    let (namespace, name) =
                        name.split_once('.').unwrap_or(("mcp__waystation", &name));
                    json!({
                        "type": "function_call", "call_id": uuid::Uuid::new_v4(),
                        "namespace": namespace, "name": name, "arguments": arguments,
                    })
                }
                None => {
                    json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "ok"}]})
                }
            };
            stream(&[
                json!({"type": "response.output_item.done", "item": item}),
                json!({"type": "response.completed", "response": {"id": "r"}}),
            ])
        }
        (false, call) => {
            let part = call.map_or(json!({"text": "ok"}), |(name, arguments)| {
                json!({"functionCall": {"name": name, "args": serde_json::from_str::<Value>(&arguments).unwrap()}})
            });
            format!("data: {}\n\n", gemini_answer(&part))
        }
    };
    Some((input, events))
}

fn stream(events: &[Value]) -> String {
    events
        .iter()
        .map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap()))
        .collect()
}

fn newest_input(request: &Value) -> String {
    let since_the_model =
        items(&request["messages"]).rsplit(|message| message["role"] == "assistant").next();
    since_the_model.into_iter().flatten().map(flatten).collect()
}

fn events(model: &Value, input: &str) -> String {
    let id = uuid::Uuid::new_v4().simple();
    let (block, delta, stop) =
        match input.lines().find_map(|line| line.strip_prefix("CALL ")?.split_once(' ')) {
            Some((tool, arguments)) => (
                json!({"type": "tool_use", "id": format!("toolu_{id}"), "name": tool, "input": {}}),
                json!({"type": "input_json_delta", "partial_json": arguments}),
                "tool_use",
            ),
            None => (
                json!({"type": "text", "text": ""}),
                json!({"type": "text_delta", "text": "ok"}),
                "end_turn",
            ),
        };
    let usage = json!({"input_tokens": 1, "output_tokens": 1});
    let message = json!({"id": format!("msg_{id}"), "type": "message", "role": "assistant", "model": model, "content": [], "usage": usage});
    stream(&[
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}),
        json!({"type": "message_stop"}),
    ])
}

impl Drop for MockApi {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The model last read: {:?}", self.inputs().last());
        }
    }
}
