//! Recall by meaning: what the core and the model's process say to each other, and how the nearest
//! records are ranked together with those that have the question's words.

use std::{collections::HashMap, path::PathBuf};

use serde::{Deserialize, Serialize};
use waystation_protocol::{config::ModelName, ids::Nonce, memory::Record};

use crate::{
    db::{Entry, Filter},
    ids::Place,
    ranking::Ranked,
};

/// How many records each of the two rankings contributes.
pub const CANDIDATES: usize = 100;
/// Some record is always nearest, so only this many can be found by their meaning alone.
const MAX_WITHOUT_WORDS: usize = 10;

#[derive(Serialize, Deserialize)]
pub enum ToModel {
    Record(String),
    Question(Question),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Question {
    pub text: String,
    /// The folder of the store.
    pub store: PathBuf,
    pub place: Place,
    pub filter: Filter,
}

#[derive(Serialize, Deserialize)]
pub enum FromModel {
    /// The model is loaded. Another model has another fingerprint.
    Ready(Nonce),
    Vector(Vec<i8>),
    /// Each record with its cosine, nearest first.
    Nearest(Vec<(Entry, f32)>),
    Failed(String),
}

/// How a family of models is used. Their cosines are on different scales.
#[derive(Clone, Copy)]
pub struct Tuning {
    pub question_prefix: &'static str,
    pub record_prefix: &'static str,
    /// What a record gains by having all of the question's words. It is about three standard
    /// deviations of the cosines of unrelated texts.
    words: f32,
    /// A record whose cosine is lower is not found by its meaning.
    related: f32,
    /// A prompt brings a record that scores this much. None if no score tells that well enough.
    pub(crate) bears_on_prompt: Option<f32>,
}

impl Tuning {
    pub fn of(model: &ModelName) -> Self {
        let name = model.0.to_lowercase();
        let has_part = |part| name.split(['/', '\\', '-']).any(|own| own == part);
        let other = Self {
            question_prefix: "",
            record_prefix: "",
            words: 0.35,
            related: 0.2,
            bears_on_prompt: None,
        };
        if has_part("granite") && has_part("multilingual") {
            Self { words: 0.15, related: 0.58, bears_on_prompt: Some(0.69), ..other }
        } else if has_part("e5") {
            Self {
                question_prefix: "query: ",
                record_prefix: "passage: ",
                words: 0.07,
                related: 0.75,
                ..other
            }
        } else {
            other
        }
    }
}

/// The text whose vector stands for `record`.
pub fn text_of(record: &Record) -> String {
    let thread = record.thread_of_state().map(|thread| thread.name.as_str());
    let parts = [thread, Some(&record.body), record.next.as_deref()];
    parts.into_iter().flatten().collect::<Vec<_>>().join("\n")
}

#[derive(Clone)]
pub struct Nearest {
    pub found: Vec<(Entry, f32)>,
    pub tuning: Tuning,
}

impl Nearest {
    /// Scores the records of both rankings, and returns them best first. Equal scores keep the order
    /// of `by_words`.
    ///
    /// Words count by the square of their share. Fusing by rank would let one chance word outweigh
    /// the meaning, in just those questions that are put in other words than the record's.
    pub(crate) fn fuse(&self, by_words: &[Ranked]) -> Vec<(Entry, f32)> {
        let mut cosines: HashMap<_, _> = self.found.iter().copied().collect();
        // A record that is not among the nearest is at most as near as the last of them. One that has
        // no vector yet must not fall below what is merely related.
        let farthest =
            self.found.last().map_or(0.0, |(_, cosine)| *cosine).max(self.tuning.related);

        let score = |ranked: &Ranked| {
            let cosine = cosines.remove(&ranked.entry).unwrap_or(farthest);
            (ranked.entry, cosine + self.tuning.words * ranked.share.powi(2))
        };
        let mut fused: Vec<_> = by_words.iter().map(score).collect();
        let nearest = self.found.iter().take(MAX_WITHOUT_WORDS);
        fused.extend(nearest.filter(|(entry, cosine)| {
            cosines.contains_key(entry) && *cosine >= self.tuning.related
        }));
        fused.sort_by(|(_, one), (_, other)| other.total_cmp(one));
        fused
    }
}
