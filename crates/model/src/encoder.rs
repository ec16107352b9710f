//! BERT's forward pass.
//!
//! A multilingual model is mostly its table of words. That stays in the file, and a text reads only its
//! own rows, which is what keeps the helper process small.

use std::{f32::consts::FRAC_1_SQRT_2, path::Path};

use anyhow::ensure;
use ndarray::{Array1, Array2, s};
use serde::Deserialize;

use crate::weights::Weights;

/// `config.json`.
#[derive(Deserialize)]
pub struct Shape {
    model_type: Family,
    hidden_act: Activation,
    hidden_size: usize,
    intermediate_size: usize,
    num_attention_heads: usize,
    num_hidden_layers: usize,
    layer_norm_eps: f32,
    pad_token_id: usize,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Family {
    Bert,
    Roberta,
    XlmRoberta,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Activation {
    Gelu,
}

impl Activation {
    fn apply(self, x: f32) -> f32 {
        match self {
            Self::Gelu => 0.5 * x * (1.0 + libm::erff(x * FRAC_1_SQRT_2)),
        }
    }
}

struct Linear {
    weight: Array2<f32>,
    bias: Array1<f32>,
}

impl Linear {
    fn apply(&self, input: &Array2<f32>) -> Array2<f32> {
        input.dot(&self.weight.t()) + &self.bias
    }
}

struct Norm {
    weight: Array1<f32>,
    bias: Array1<f32>,
    epsilon: f32,
}

impl Norm {
    fn apply(&self, mut states: Array2<f32>) -> Array2<f32> {
        for mut row in states.rows_mut() {
            let count = row.len() as f32;
            row -= row.sum() / count;
            row /= (row.dot(&row) / count + self.epsilon).sqrt();
        }
        states * &self.weight + &self.bias
    }
}

struct Layer {
    query: Linear,
    key: Linear,
    value: Linear,
    attended: Linear,
    attended_norm: Norm,
    widen: Linear,
    narrow: Linear,
    output_norm: Norm,
}

impl Layer {
    fn attend(&self, states: &Array2<f32>, head_size: usize) -> Array2<f32> {
        let [query, key, value] = [&self.query, &self.key, &self.value].map(|it| it.apply(states));
        let mut mixed = Array2::zeros(states.raw_dim());
        for start in (0..states.ncols()).step_by(head_size) {
            let head = s![.., start..start + head_size];
            let mut scores =
                query.slice(head).dot(&key.slice(head).t()) / (head_size as f32).sqrt();
            for mut row in scores.rows_mut() {
                let highest = row.fold(f32::MIN, |highest, score| highest.max(*score));
                row.mapv_inplace(|score| (score - highest).exp());
                row /= row.sum();
            }
            mixed.slice_mut(head).assign(&scores.dot(&value.slice(head)));
        }
        self.attended_norm.apply(self.attended.apply(&mixed) + states)
    }
}

pub struct Encoder {
    weights: Weights,
    width: usize,
    head_size: usize,
    first_position: usize,
    activation: Activation,
    input_norm: Norm,
    layers: Vec<Layer>,
}

impl Encoder {
    pub fn load(path: &Path, shape: &Shape) -> anyhow::Result<Self> {
        let weights = Weights::open(path)?;
        let width = shape.hidden_size;
        let wide = shape.intermediate_size;
        let heads = shape.num_attention_heads;
        ensure!(width > 0 && width.is_multiple_of(heads), "its heads do not divide its width");

        let linear = |name: String, inputs, outputs| {
            let weight = weights.rows(&format!("{name}.weight"), 0..outputs, inputs)?;
            anyhow::Ok(Linear { weight, bias: weights.row(&format!("{name}.bias"), 0, outputs)? })
        };
        let norm = |name: String| {
            let weight = weights.row(&format!("{name}.LayerNorm.weight"), 0, width)?;
            let bias = weights.row(&format!("{name}.LayerNorm.bias"), 0, width)?;
            anyhow::Ok(Norm { weight, bias, epsilon: shape.layer_norm_eps })
        };
        let layer = |number| {
            let name = |part| format!("encoder.layer.{number}.{part}");
            anyhow::Ok(Layer {
                query: linear(name("attention.self.query"), width, width)?,
                key: linear(name("attention.self.key"), width, width)?,
                value: linear(name("attention.self.value"), width, width)?,
                attended: linear(name("attention.output.dense"), width, width)?,
                attended_norm: norm(name("attention.output"))?,
                widen: linear(name("intermediate.dense"), width, wide)?,
                narrow: linear(name("output.dense"), wide, width)?,
                output_norm: norm(name("output"))?,
            })
        };

        Ok(Self {
            width,
            head_size: width / heads,
            first_position: match shape.model_type {
                Family::Bert => 0,
                Family::Roberta | Family::XlmRoberta => shape.pad_token_id + 1,
            },
            activation: shape.hidden_act,
            input_norm: norm("embeddings".into())?,
            layers: (0..shape.num_hidden_layers).map(layer).collect::<Result<_, _>>()?,
            weights,
        })
    }

    /// Returns a row for each token.
    pub fn run(&self, tokens: &[u32]) -> anyhow::Result<Array2<f32>> {
        let Self { weights, width, .. } = self;
        let positions = self.first_position..self.first_position + tokens.len();
        let mut states =
            weights.rows("embeddings.position_embeddings.weight", positions, *width)?;
        states += &weights.row("embeddings.token_type_embeddings.weight", 0, *width)?;
        for (mut state, token) in states.rows_mut().into_iter().zip(tokens) {
            state += &weights.row("embeddings.word_embeddings.weight", *token as usize, *width)?;
        }

        states = self.input_norm.apply(states);
        for layer in &self.layers {
            let attended = layer.attend(&states, self.head_size);
            let widened = layer.widen.apply(&attended).mapv_into(|x| self.activation.apply(x));
            states = layer.output_norm.apply(layer.narrow.apply(&widened) + attended);
        }
        Ok(states)
    }
}
