//! Recall by meaning, with a tiny model that knows two subjects. `quality.rs` measures the real one.

use std::{collections::BTreeMap, thread};

use rusqlite::Connection;
use serde_json::{Value, json};

use super::{alone, fact};
use crate::support::{Session, outcome, text, until};

const WIDTH: usize = 4;
/// The words of one subject have the same vector. Every other word has none.
const WORDS: [(&str, [f32; WIDTH]); 5] = [
    ("[UNK]", [0.0; WIDTH]),
    ("car", [1.0, -1.0, 0.0, 0.0]),
    ("automobile", [1.0, -1.0, 0.0, 0.0]),
    ("build", [0.0, 0.0, 1.0, -1.0]),
    ("compile", [0.0, 0.0, 1.0, -1.0]),
];

fn weights() -> Vec<u8> {
    let mut header = serde_json::Map::new();
    let mut data = Vec::new();
    for (name, shape, values) in [
        (
            "word_embeddings.weight",
            json!([WORDS.len(), WIDTH]),
            WORDS.iter().flat_map(|(_, row)| *row).collect(),
        ),
        ("position_embeddings.weight", json!([512, WIDTH]), vec![0.0_f32; 512 * WIDTH]),
        ("token_type_embeddings.weight", json!([1, WIDTH]), vec![0.0; WIDTH]),
        ("LayerNorm.weight", json!([WIDTH]), vec![1.0; WIDTH]),
        ("LayerNorm.bias", json!([WIDTH]), vec![0.001; WIDTH]),
    ] {
        let start = data.len();
        data.extend(values.into_iter().flat_map(f32::to_le_bytes));
        let tensor = json!({"dtype": "F32", "shape": shape, "data_offsets": [start, data.len()]});
        header.insert(format!("embeddings.{name}"), tensor);
    }
    let header = Value::from(header).to_string();
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &data].concat()
}

fn files() -> BTreeMap<&'static str, Vec<u8>> {
    let config = json!({
        "model_type": "bert", "hidden_act": "gelu", "hidden_size": WIDTH, "intermediate_size": WIDTH,
        "num_attention_heads": 1, "num_hidden_layers": 0, "layer_norm_eps": 1e-6, "pad_token_id": 0,
    });
    let vocabulary: BTreeMap<_, _> = WORDS.iter().map(|(word, _)| *word).zip(0..).collect();
    let tokenizer = json!({
        "version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "BertPreTokenizer"},
        "model": {
            "type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100, "vocab": vocabulary,
        },
    });
    BTreeMap::from([
        ("config.json", config.to_string().into()),
        ("1_Pooling/config.json", json!({"pooling_mode_cls_token": false}).to_string().into()),
        ("tokenizer.json", tokenizer.to_string().into()),
        ("model.safetensors", weights()),
    ])
}

/// A hub that has `tiny/model`, and `tiny/cut` whose weights are cut short.
fn hub() -> String {
    let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
    let url = format!("http://{}", server.server_addr());
    thread::spawn(move || {
        for request in server.incoming_requests() {
            let (name, file) = request.url().split_once("/resolve/main/").unwrap();
            let mut bytes = files()[file].clone();
            if (name, file) == ("/tiny/cut", "model.safetensors") {
                bytes.pop();
            }
            let status = if name.starts_with("/tiny/") { 200 } else { 401 };
            let _ = request.respond(tiny_http::Response::from_data(bytes).with_status_code(status));
        }
    });
    url
}

pub(super) fn await_vectors(session: &Session) {
    let pending = || session.ok("waystone_status", json!({}))["model"]["pending"].take();
    // Each step has its own time limit, so that a large model gets as long as it needs.
    let mut last = pending();
    while last != 0 {
        until("another record is embedded", || pending() != last);
        last = pending();
    }
}

fn vectors(session: &Session) -> u32 {
    let db = Connection::open(session.station.root().join("memory/memory.db")).unwrap();
    db.query_row("SELECT count(*) FROM vector", [], |row| row.get(0)).unwrap()
}

#[test]
fn a_model_is_fetched_when_asked_for_and_finds_a_record_by_other_words() {
    let ann = alone(json!({"rulesMax": 40}));
    let station = &ann.station;
    let ids = ann.remember(json!([fact("the car is red"), fact("we compile with make")]));
    let found = || ann.recall(json!({"query": "automobile"}));
    assert!(found().is_empty() && ann.ok("waystone_status", json!({})).get("model").is_none());

    let hub = hub();
    let install = |name| {
        outcome(
            station.command().env("HF_ENDPOINT", &hub).args(["memory", "model", "install", name]),
        )
    };
    for (name, cause) in
        [("no/such", "no public model"), ("tiny/cut", "model.safetensors"), ("../up", "no folder")]
    {
        let (code, said) = install(name);
        assert!(code == 1 && said.contains(cause), "{said}");
    }
    assert_eq!(install("tiny/model").0, 0);
    assert_eq!(
        station.json(".waystation/config.json")["memory"],
        json!({"rulesMax": 40, "model": "tiny/model"})
    );

    await_vectors(&ann);
    assert_eq!(found(), ["the car is red"]);
    assert!(station.cli(&["memory", "search", "build"]).contains("compile"));
    assert!(ann.recall(json!({"query": "automobile", "kind": "rule"})).is_empty());

    station.cli(&["memory", "model", "rebuild"]);
    await_vectors(&ann);
    station.cli(&["memory", "forget", text(&ids[0]), "--yes"]);
    assert_eq!((found(), vectors(&ann)), (Vec::new(), 1));

    station.cli(&["memory", "model", "remove"]);
    assert!(vectors(&ann) == 0 && !station.root().join("models").exists());
}

#[test]
fn a_missing_or_damaged_model_leaves_recall_by_words_and_doctor_says_so() {
    let ann = alone(json!({"model": "~/mine"}));
    let station = &ann.station;
    ann.remember(json!([fact("the car is red")]));
    let fails_for = |file: &str| {
        assert_eq!(ann.recall(json!({"query": "car"})), ["the car is red"]);
        let model = ann.ok("waystone_status", json!({}))["model"].take();
        assert!(model["pending"] == 1 && text(&model["problem"]).contains(file), "{model}");
        let (_, said) = station.operate(&["doctor"]);
        assert!(said.contains("by words alone") && said.contains(file), "{said}");
    };
    fails_for("config.json");

    for (name, bytes) in files() {
        station.write(&format!("mine/{name}"), bytes);
    }
    station.write("mine/model.safetensors", "damaged");
    assert!(station.operate(&["memory", "model", "rebuild"]).1.contains("vectors are kept"));
    station.cli(&["core", "stop"]);
    fails_for("model.safetensors");

    station.write("mine/model.safetensors", weights());
    station.cli(&["memory", "model", "install", "mine"]);
    await_vectors(&ann);
    assert_eq!(ann.recall(json!({"query": "automobile"})), ["the car is red"]);
}
