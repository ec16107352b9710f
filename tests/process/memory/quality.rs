//! The quality of recall, and of what prompts bring. All the texts are model-written and model-labelled.
//!
//! The odd lines of `paraphrases.jsonl` and `idle-prompts.txt` were used for tuning. The even ones were not.

use rusqlite::Connection;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{alone, meaning::await_vectors, quoting};
use crate::support::Session;

#[derive(Deserialize)]
struct Record {
    id: String,
    kind: String,
    body: String,
}

#[derive(Deserialize)]
struct Question {
    lang: String,
    question: String,
    answers: Vec<String>,
}

/// Gives the bodies that a question finds, best first.
type Ranking<'a> = Box<dyn Fn(&str) -> Vec<String> + 'a>;

fn lines<T: serde::de::DeserializeOwned>(text: &str) -> Vec<T> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn words(question: &str) -> Vec<String> {
    question
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .collect()
}

/// FTS5's own BM25, over any of the question's words, after `prepare` has been done to both sides.
fn fts5(records: &[Record], tokenizer: &str, prepare: fn(&str) -> String) -> Ranking<'static> {
    let db = Connection::open_in_memory().unwrap();
    db.execute(
        &format!(
            "CREATE VIRTUAL TABLE t USING fts5(text, body UNINDEXED, tokenize = '{tokenizer}')"
        ),
        [],
    )
    .unwrap();
    for record in records.iter() {
        db.execute("INSERT INTO t VALUES (?, ?)", [&prepare(&record.body), &record.body]).unwrap();
    }
    Box::new(move |question| {
        let any: Vec<_> =
            words(&prepare(question)).iter().map(|word| format!("\"{word}\"")).collect();
        let mut select =
            db.prepare("SELECT body FROM t WHERE t MATCH ? ORDER BY rank LIMIT 100").unwrap();
        select
            .query_map([any.join(" OR ")], |row| row.get(0))
            .unwrap()
            .map(Result::unwrap)
            .collect()
    })
}

fn split_chinese(text: &str) -> String {
    text.chars().map(|c| if c.is_ascii() { c.into() } else { format!(" {c} ") }).collect()
}

fn substrings(records: &[Record]) -> Ranking<'_> {
    Box::new(|question| {
        let count = |record: &Record| {
            words(question).iter().filter(|word| record.body.to_lowercase().contains(*word)).count()
        };
        let mut found: Vec<_> = records.iter().filter(|record| count(record) > 0).collect();
        found.sort_by_cached_key(|record| std::cmp::Reverse(count(record)));
        found.into_iter().take(100).map(|record| record.body.clone()).collect()
    })
}

fn with_records(records: &[Record], settings: Value) -> Session {
    let ann = alone(settings);
    // As conclusions, so that the check of facts has no say in what can be found.
    let kind = |record: &Record| record.kind.replace("fact", "conclusion");
    for batch in records.chunks(100) {
        let bare = |record| {
            super::with(quoting(&kind(record), &record.body, "-"), json!({"criteria": "-"}))
        };
        ann.remember(batch.iter().map(bare).collect::<Value>());
    }
    ann
}

fn held_out<T>(all: impl IntoIterator<Item = T>) -> Vec<T> {
    all.into_iter().skip(1).step_by(2).collect()
}

/// The part of `all` for which `holds`, printed as `what`.
fn rate<T>(what: &str, all: &[T], holds: impl Fn(&T) -> bool) -> f64 {
    let rate = all.iter().filter(|each| holds(each)).count() as f64 / all.len() as f64;
    println!("{rate:.3} of {:>3}: {what}", all.len());
    rate
}

struct Scores {
    hit_at_10: f64,
    paraphrases_in_top_3: f64,
    idle_prompts_that_bring_any: f64,
    prompts_that_bring_the_answer: f64,
}

fn scores(ann: &Session, records: &[Record]) -> Scores {
    let questions: Vec<Question> = lines(include_str!("questions/questions.jsonl"));
    let paraphrases = held_out(lines::<Question>(include_str!("questions/paraphrases.jsonl")));
    let idle = held_out(include_str!("questions/idle-prompts.txt").lines());
    let answers = |asked: &Question, text: &str| {
        // A guide is brought by its title, which is the start of its body.
        let start = |body: &str| body.chars().take(16).collect::<String>();
        records
            .iter()
            .any(|record| asked.answers.contains(&record.id) && text.contains(&start(&record.body)))
    };
    let finds = |asked: &Question, limit: usize| {
        answers(asked, &ann.recall(json!({"query": asked.question, "limit": limit})).concat())
    };
    // Each prompt has a context of its own, whose block may have the record already.
    let brought = |prompt: &str| (ann.block(), ann.types(prompt));

    Scores {
        hit_at_10: rate("questions with the answer in the top 10", &questions, |asked| {
            finds(asked, 10)
        }),
        paraphrases_in_top_3: rate("paraphrases with it in the top 3", &paraphrases, |asked| {
            finds(asked, 3)
        }),
        idle_prompts_that_bring_any: rate("idle prompts that bring a record", &idle, |prompt| {
            brought(prompt).1.contains("match the prompt")
        }),
        prompts_that_bring_the_answer: rate(
            "questions that bring it as a prompt",
            &held_out(questions),
            |asked| {
                let (block, added) = brought(&asked.question);
                answers(asked, &(block + &added))
            },
        ),
    }
}

#[test]
fn by_words_recall_finds_the_answer_and_idle_prompts_bring_nothing() {
    let records: Vec<Record> = lines(include_str!("questions/records.jsonl"));
    let scores = scores(&with_records(&records, json!({})), &records);
    assert!(scores.hit_at_10 >= 0.89);
    assert!(
        scores.idle_prompts_that_bring_any <= 0.2 && scores.prompts_that_bring_the_answer >= 0.4
    );
}

#[test]
#[ignore = "needs the default model's folder, named by MODEL_DIR"]
fn by_meaning_recall_also_finds_paraphrases_and_idle_prompts_bring_nothing() {
    let records: Vec<Record> = lines(include_str!("questions/records.jsonl"));
    let model = std::env::var("MODEL_DIR").expect("MODEL_DIR names the model's folder");
    let ann = with_records(&records, json!({"model": model}));
    await_vectors(&ann);

    let scores = scores(&ann, &records);
    assert!(scores.hit_at_10 >= 0.93 && scores.paraphrases_in_top_3 >= 0.75);
    assert!(
        scores.idle_prompts_that_bring_any <= 0.2 && scores.prompts_that_bring_the_answer >= 0.65
    );
}

#[test]
fn recall_beats_plain_bm25_and_substring_counting() {
    let records: Vec<Record> = lines(include_str!("questions/records.jsonl"));
    let questions: Vec<Question> = lines(include_str!("questions/questions.jsonl"));
    let ann = with_records(&records, json!({}));
    let rankings: [(_, Ranking); 4] = [
        (
            "waystone_recall",
            Box::new(|question| ann.recall(json!({"query": question, "limit": 100}))),
        ),
        ("plain FTS5 BM25", fts5(&records, "unicode61", str::to_owned)),
        ("substring counting", substrings(&records)),
        ("FTS5, Porter, Chinese split", fts5(&records, "porter unicode61", split_chinese)),
    ];
    for language in ["", "en", "zh"] {
        let asked: Vec<_> =
            questions.iter().filter(|question| question.lang.starts_with(language)).collect();
        let scores = rankings.each_ref().map(|(name, rank)| {
            let place = |asked: &&Question| {
                let is_answer = |body: &String| {
                    records
                        .iter()
                        .any(|record| record.body == *body && asked.answers.contains(&record.id))
                };
                rank(&asked.question).iter().position(is_answer)
            };
            let places: Vec<_> = asked.iter().filter_map(place).collect();
            let hits =
                places.iter().filter(|place| **place < 10).count() as f64 / asked.len() as f64;
            let mrr = places.iter().map(|place| 1.0 / (place + 1) as f64).sum::<f64>()
                / asked.len() as f64;
            println!(
                "{:>3} questions {language:<3}{name:<30} hit@10 {hits:.3}  MRR {mrr:.3}",
                asked.len()
            );
            (hits, mrr)
        });
        assert!(
            scores[1..3].iter().all(|other| scores[0].0 > other.0 && scores[0].1 > other.1),
            "{language}: {scores:?}"
        );
    }
}
