//! A model's `model.safetensors`.

use std::{fs::File, ops::Range, path::Path};

use anyhow::{Context, bail, ensure};
use half::{bf16, f16};
use memmap2::Mmap;
use ndarray::{Array1, Array2};
use safetensors::{Dtype, SafeTensors, tensor::Metadata};

/// The file starts with the length of its header.
const LENGTH_BYTES: usize = 8;

pub struct Weights {
    file: Mmap,
    start: usize,
    tensors: Metadata,
}

impl Weights {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        // SAFETY: An install replaces the file, and never writes to it. If someone else cuts it short,
        // only the helper process ends.
        let file = unsafe { Mmap::map(&File::open(path)?) }?;
        let (header_bytes, tensors) = SafeTensors::read_metadata(&file)?;
        Ok(Self { file, start: LENGTH_BYTES + header_bytes, tensors })
    }

    /// Reads some rows of a matrix that must have `columns`.
    pub fn rows(
        &self,
        name: &str,
        rows: Range<usize>,
        columns: usize,
    ) -> anyhow::Result<Array2<f32>> {
        let tensor = self.tensors.info(name).with_context(|| format!("it has no {name}"))?;
        let (first, last) = tensor.data_offsets;
        let row_bytes = columns * tensor.dtype.bitsize() / 8;
        let all = &self.file[self.start + first..self.start + last];
        let bytes = all.get(rows.start * row_bytes..rows.end * row_bytes);
        let bytes = bytes.with_context(|| format!("its {name} is too short"))?;
        ensure!(tensor.shape.last() == Some(&columns), "its {name} does not fit config.json");

        let halves = || bytes.as_chunks().0.iter().copied();
        let values = match tensor.dtype {
            Dtype::F32 => bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect(),
            Dtype::BF16 => halves().map(|bits| bf16::from_le_bytes(bits).to_f32()).collect(),
            Dtype::F16 => halves().map(|bits| f16::from_le_bytes(bits).to_f32()).collect(),
            other => bail!("its {name} has numbers of the type {other}"),
        };
        Ok(Array2::from_shape_vec((rows.len(), columns), values)?)
    }

    pub fn row(&self, name: &str, row: usize, columns: usize) -> anyhow::Result<Array1<f32>> {
        Ok(self.rows(name, row..row + 1, columns)?.into_flat())
    }
}
