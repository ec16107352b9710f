//! Recall by meaning among 100,000 records, beside the time that the model takes for the question alone.

use std::{fs, time::Duration};

use rand::{SeedableRng, rngs::SmallRng};
use rusqlite::Connection;
use serde_json::json;
use waystation_model::Model;

use crate::{
    Samples,
    memory::{lines, record, splice},
    status_mb,
    support::{Station, text},
};

const RECORDS: usize = 100_000;

pub fn measure(station: &Station) {
    let folder = std::env::var("MODEL_DIR").expect("MODEL_DIR names the model's folder");
    let records = lines(include_str!("../../tests/process/memory/questions/records.jsonl"));
    let questions = lines(include_str!("../../tests/process/memory/questions/questions.jsonl"));
    let bodies: Vec<_> = records.iter().map(|record| text(&record["body"])).collect();
    let ann = station.claude("ann");
    let mut dice = SmallRng::seed_from_u64(1);
    let mut write = |first: usize| {
        let batch = (first..first + 100).map(|number| record(number, &splice(&bodies, &mut dice)));
        ann.remember(batch.collect());
    };

    // Embedding them all would take hours, so the vectors of the first hundred stand in for the others'.
    station.configure("memory", json!({"model": folder}));
    let mut indexing = Samples::default();
    write(0);
    indexing.time(|| {
        while ann.ok("waystone_status", json!({}))["model"]["pending"] != 0 {
            std::thread::sleep(Duration::from_millis(100));
        }
    });
    station.configure("memory", json!({}));
    (100..RECORDS).step_by(100).for_each(write);
    station.cli(&["core", "stop"]);
    let fill = "INSERT INTO vector (seq, components)
                SELECT s.seq, components FROM standing s JOIN vector v ON v.seq = 1 + s.seq % 100 WHERE NOT has_vector;
                UPDATE standing SET has_vector = 1";
    Connection::open(station.root().join("memory/memory.db")).unwrap().execute_batch(fill).unwrap();

    let model = Model::load(folder.as_ref()).unwrap();
    println!(
        "\np50 ms among {RECORDS} records   embedding alone  recall  prompt hook  core's unshared MB"
    );
    let mut core = 0;
    for (name, settings) in [("no model", json!({})), ("a warm model", json!({"model": folder}))] {
        station.configure("memory", settings);
        ann.recall(json!({"query": "load the model"}));
        let [mut embedding, mut recall, mut prompt]: [Samples; 3] = Default::default();
        for question in questions.iter().map(|question| text(&question["question"])) {
            embedding.time(|| model.embed(question).unwrap());
            recall.time(|| ann.recall(json!({"query": question})));
            prompt.time(|| ann.types(question));
        }
        let [embedding, recall, prompt] =
            [embedding, recall, prompt].map(|it| it.percentile_ms(50));
        core = station.core_pid().unwrap();
        println!(
            "{name:<30}{embedding:>16.1}{recall:>8.1}{prompt:>13.1}{:>20.1}",
            status_mb(core, "RssAnon")
        );
    }
    let helper = fs::read_to_string(format!("/proc/{core}/task/{core}/children")).unwrap();
    println!(
        "the helper's unshared MB: {:.0}",
        status_mb(helper.trim().parse().unwrap(), "RssAnon")
    );
    println!("loading the model and embedding 100 records: {:.0} ms", indexing.percentile_ms(50));
}
