//! Hooks and recall as the memory grows, beside a process that does nothing and a bare FTS5 query.

use rand::{RngExt, SeedableRng, rngs::SmallRng};
use rusqlite::Connection;
use serde_json::{Value, json};

use crate::{
    Samples,
    support::{Station, feed, text},
};

const ROUNDS: usize = 3;
/// Five records have this word, whatever the size of the memory.
const RARE_WORD: &str = "zeppelin";

pub fn lines(file: &str) -> Vec<Value> {
    file.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Half of one body of the recall test and half of another, so that words are as common as they are there.
pub fn splice(bodies: &[&str], dice: &mut SmallRng) -> String {
    let mut halves = || {
        let body = bodies[dice.random_range(0..bodies.len())];
        let middle = body.floor_char_boundary(body.len() / 2);
        body.split_at(body[..middle].rfind([' ', '，']).unwrap_or(middle))
    };
    format!("{} {}", halves().0, halves().1.trim())
}

pub fn record(number: usize, body: &str) -> Value {
    let kind = ["state", "deadend", "conclusion", "guide", "conclusion"][number % 5];
    let mut record = json!({"kind": kind, "body": body, "criteria": "-", "source": {"quote": "-"}});
    if kind == "state" {
        record["new_topic"] = format!("t{number}").into();
        record["next"] = "-".into();
    }
    record
}

/// Chinese characters are set apart and asked for in pairs, or FTS5 would find none of their words.
fn spaced(text: &str) -> String {
    text.chars().map(|c| if c.is_ascii() { c.into() } else { format!(" {c} ") }).collect()
}

fn any_word(question: &str) -> String {
    let words = question
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(Into::into);
    let chars: Vec<_> = question.chars().collect();
    let pairs =
        chars.windows(2).filter(|pair| pair.iter().all(|c| !c.is_ascii() && c.is_alphabetic()));
    let all = words.chain(pairs.map(|pair| format!("{} {}", pair[0], pair[1])));
    all.map(|word: String| format!("\"{word}\"")).collect::<Vec<_>>().join(" OR ")
}

pub fn measure(station: &Station) {
    let records = lines(include_str!("../../tests/process/memory/questions/records.jsonl"));
    let questions = lines(include_str!("../../tests/process/memory/questions/questions.jsonl"));
    let bodies: Vec<_> = records.iter().map(|record| text(&record["body"])).collect();
    let ann = station.claude("ann");
    let mut dice = SmallRng::seed_from_u64(1);
    let mut written = 0;
    let bare = Connection::open(station.home().join("bare.db")).unwrap();
    bare.execute_batch("PRAGMA journal_mode = WAL; CREATE VIRTUAL TABLE t USING fts5(body)")
        .unwrap();
    for body in &bodies[..20] {
        station.cli(&["memory", "add", body]);
    }
    ann.remember((0..5).map(|n| record(2, &format!("{RARE_WORD} {}", bodies[n]))).collect());

    println!(
        "\np50 ms   --version  start-up hook  no core  write  rare word  language  bare FTS5  matches  recall  prompt hook"
    );
    for size in [1_000, 10_000, 100_000] {
        while written < size {
            let batch: Vec<_> = (0..100).map(|_| splice(&bodies, &mut dice)).collect();
            bare.execute(
                "INSERT INTO t SELECT value FROM json_each(?)",
                [json!(batch.iter().map(|body| spaced(body)).collect::<Vec<_>>()).to_string()],
            )
            .unwrap();
            ann.remember(
                batch.iter().zip(written..).map(|(body, number)| record(number, body)).collect(),
            );
            written += batch.len();
        }
        let [mut version, mut start, mut no_core, mut write, mut rare] = Default::default();
        let start_up = || {
            json!({"session_id": uuid::Uuid::new_v4(), "hook_event_name": "SessionStart", "source": "startup"}).to_string()
        };
        let run = |samples: &mut Samples, argument: &str| {
            samples.time(|| feed(station.command().arg(argument), &start_up())).stdout.len()
        };
        for _ in 0..200 {
            run(&mut version, "--version");
            assert!(run(&mut start, "hook") > 5_000);
        }
        for _ in 0..100 {
            let one = json!([record(2, &splice(&bodies, &mut dice))]);
            Samples::time(&mut write, || ann.remember(one));
        }
        for _ in 0..200 {
            assert_eq!(
                Samples::time(&mut rare, || ann.recall(json!({"query": RARE_WORD}))).len(),
                5
            );
        }
        let by_language = ["en", "zh"].map(|language| {
            let [mut fts5, mut recall, mut prompt]: [Samples; 3] = Default::default();
            let asked = questions
                .iter()
                .filter(|question| question["lang"] == language)
                .map(|question| text(&question["question"]));
            let asked: Vec<_> = std::iter::repeat_n(asked, ROUNDS).flatten().collect();
            // The bare queries run apart. They are so long that the core would fall asleep between its calls.
            for question in &asked {
                let mut select = bare
                    .prepare_cached("SELECT body FROM t WHERE t MATCH ? ORDER BY rank LIMIT 20")
                    .unwrap();
                fts5.time(|| {
                    select
                        .query_map([any_word(question)], |row| row.get::<_, String>(0))
                        .unwrap()
                        .count()
                });
            }
            let mut matches = Vec::new();
            for question in asked {
                let found = recall.time(|| ann.ok("waystone_recall", json!({"query": question})));
                matches.push(found["total"].as_u64().unwrap());
                prompt.time(|| ann.types(question));
            }
            matches.sort();
            (
                language,
                matches[matches.len() / 2],
                [fts5, recall, prompt].map(|samples| samples.percentile_ms(50)),
            )
        });
        station.cli(&["core", "stop"]);
        for _ in 0..50 {
            run(&mut no_core, "hook");
        }
        ann.ok("waystone_status", json!({}));
        let [version, start, no_core, write, rare] =
            [version, start, no_core, write, rare].map(|samples| samples.percentile_ms(50));
        for (language, matches, [fts5, recall, prompt]) in by_language {
            println!(
                "{size:<9}{version:>9.2}{start:>15.2}{no_core:>9.2}{write:>7.2}{rare:>11.2}{language:>10}{fts5:>11.2}{matches:>9}{recall:>8.2}{prompt:>13.2}"
            );
        }
    }
    println!("memory.db: {} bytes", ann.ok("waystone_status", json!({}))["sizeBytes"]);
}
