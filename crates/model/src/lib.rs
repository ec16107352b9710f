//! Turns a text into a vector, with a model of the BERT family in the layout of sentence-transformers.
//!
//! This crate is optimised in every profile, so all arithmetic on vectors belongs here.

mod encoder;
mod weights;

use std::{fs, path::Path};

use anyhow::{Context, anyhow, ensure};
use encoder::{Encoder, Shape};
use ndarray::Axis;
use serde::{Deserialize, de::DeserializeOwned};
use tokenizers::{EncodeOptions, Override, Tokenizer, TruncationParams};

const CONFIG: &str = "config.json";
const POOLING: &str = "1_Pooling/config.json";
const TOKENIZER: &str = "tokenizer.json";
const WEIGHTS: &str = "model.safetensors";
/// All that a model's folder must have. The largest comes last.
pub const FILES: [&str; 4] = [CONFIG, POOLING, TOKENIZER, WEIGHTS];

/// The rest of a longer text is ignored. It bounds how long a question waits behind a record.
const MAX_TOKENS: usize = 192;

/// Without the flag, the tokens' mean stands for a text.
#[derive(Deserialize)]
struct Pooling {
    pooling_mode_cls_token: bool,
}

pub struct Model {
    tokenizer: Tokenizer,
    encoder: Encoder,
    pooling: Pooling,
}

fn read_json<T: DeserializeOwned>(folder: &Path, name: &str) -> anyhow::Result<T> {
    let read = || anyhow::Ok(serde_json::from_slice(&fs::read(folder.join(name))?)?);
    read().with_context(|| unusable(folder, name))
}

fn unusable(folder: &Path, name: &str) -> String {
    format!("{} cannot be used", folder.join(name).display())
}

/// Fails if the model whose `config.json` is in `folder` is of a kind that cannot be run.
pub fn check_kind(folder: &Path) -> anyhow::Result<()> {
    read_json::<Shape>(folder, CONFIG).map(drop)
}

impl Model {
    pub fn load(folder: &Path) -> anyhow::Result<Self> {
        let shape = read_json(folder, CONFIG)?;
        let pooling = read_json(folder, POOLING)?;
        let tokenizer = tokenizers::from_file(folder.join(TOKENIZER))
            .map_err(|error| anyhow!(error).context(unusable(folder, TOKENIZER)))?;
        let encoder = Encoder::load(&folder.join(WEIGHTS), &shape)
            .with_context(|| unusable(folder, WEIGHTS))?;
        Ok(Self { tokenizer, encoder, pooling })
    }

    /// Returns the direction of `text`, with its largest component at 127.
    pub fn embed(&self, text: &str) -> anyhow::Result<Vec<i8>> {
        let mut truncation = TruncationParams::default();
        truncation.max_length = MAX_TOKENS;
        let mut options = EncodeOptions::default();
        options.padding = Override::Off;
        options.truncation = truncation.into();
        let encoded =
            self.tokenizer.encode(text, &options).wait().map_err(|error| anyhow!(error))?;
        let tokens = encoded.first().map(|encoding| encoding.ids()).unwrap_or_default();
        ensure!(!tokens.is_empty(), "the tokenizer gives no tokens");

        let states = self.encoder.run(tokens)?;
        let pooled = if self.pooling.pooling_mode_cls_token {
            states.row(0).to_owned()
        } else {
            states.sum_axis(Axis(0))
        };
        let largest = pooled.fold(0.0, |largest: f32, value| largest.max(value.abs()));
        ensure!(pooled.sum().is_finite() && largest > 0.0, "the model's weights are damaged");
        Ok(pooled.iter().map(|value| (value / largest * 127.0).round() as i8).collect())
    }
}

/// Vectors of one length, in one block of memory.
#[derive(Default)]
pub struct Vectors {
    components: Vec<i8>,
    norms: Vec<f32>,
}

fn dot(one: &[i8], other: &[i8]) -> f32 {
    // Checked arithmetic would keep this from being vectorised, and no vector is long enough to overflow.
    let products = one.iter().zip(other).map(|(a, b)| i32::from(*a).wrapping_mul(i32::from(*b)));
    products.fold(0, i32::wrapping_add) as f32
}

impl Vectors {
    pub fn push(&mut self, vector: &[i8]) {
        self.components.extend(vector);
        self.norms.push(dot(vector, vector).sqrt());
    }

    /// The `count` vectors that are nearest to `question`, in no order. Each is given by how many were
    /// pushed before it, with its cosine.
    pub fn nearest(&self, question: &[i8], count: usize) -> Vec<(usize, f32)> {
        let own_norm = dot(question, question).sqrt();
        let vectors = self.components.chunks_exact(question.len()).zip(&self.norms);
        let cosines = vectors.map(|(vector, norm)| dot(vector, question) / (norm * own_norm));
        let mut all: Vec<_> = cosines.enumerate().collect();
        if all.len() > count {
            all.select_nth_unstable_by(count, |(_, one), (_, other)| other.total_cmp(one));
            all.truncate(count);
        }
        all
    }
}
