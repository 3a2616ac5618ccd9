//! The model file, which `docs/model-file.md` describes.
//!
//! A model always gives the same bytes. Any bytes give a valid model or an error that says what is
//! wrong with them, in memory bounded by a multiple of their length.

mod atomic;
mod attachment;
mod columns;
mod derived;
mod envelope;
mod floats;
mod section;
#[cfg(test)]
pub(super) mod tests;

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use attachment::{pack_attachment, unpack_attachment};

use super::{Combination, Model};
use crate::data::Schema;
use crate::error::{Error, Result};
use crate::loss::Link;
use crate::runtime::Workers;
use crate::tree::Tree;
use columns::Columns;
use derived::Item;

/// A section takes whole trees until it has this many nodes.
const SECTION_NODES: usize = 1 << 15;

/// The first section. The rest hold trees.
#[derive(Serialize, Deserialize)]
struct Head {
    metadata: String,
    schema: Arc<Schema>,
    derived: Vec<Item>,
    link: Link,
    base_scores: Vec<f64>,
    combination: Combination,
    costs: Option<Vec<f64>>,
}

fn malformed(cause: impl Display) -> Error {
    Error::Value(format!("the model file's checksum is right, but its content is invalid: {cause}"))
}

/// `metadata` is kept as it is, for the caller.
pub fn encode(model: &Model, metadata: &str, workers: Workers) -> Result<Vec<u8>> {
    let head = section::pack(&Head {
        metadata: metadata.into(),
        schema: Arc::clone(&model.schema),
        derived: model.derived.iter().map(Item::of).collect(),
        link: model.link,
        base_scores: model.base_scores.clone(),
        combination: model.combination.clone(),
        costs: model.costs.clone(),
    })?;
    let mut sections =
        workers.map(batches(&model.trees), |trees| section::pack(&Columns::of(trees)))?;
    sections.insert(0, head);
    Ok(envelope::seal(&sections))
}

/// Returns the model and its metadata.
pub fn decode(bytes: &[u8], workers: Workers) -> Result<(Model, String)> {
    let mut sections = section::split(envelope::open(bytes)?)?.into_iter();
    let head = sections.next().ok_or_else(|| malformed("it is empty"))?;
    let Head { metadata, schema, derived, link, base_scores, combination, costs } =
        head.unpack()?;
    let derived =
        derived.into_iter().map(Item::restore).collect::<Result<_>>().map_err(malformed)?;
    let batches = workers.map(sections, |batch| {
        batch.unpack::<Columns>()?.into_trees().ok_or_else(|| malformed("a tree is malformed"))
    })?;
    let trees = batches.into_iter().flatten().collect();
    let model = Model::with_derived(schema, derived, link, base_scores, trees)
        .and_then(|model| model.combined_by(combination))
        .and_then(|model| costs.into_iter().try_fold(model, Model::with_costs));
    Ok((model.map_err(malformed)?, metadata))
}

/// Replaces the file at `path` all at once, or leaves it as it was.
pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    atomic::replace(path, bytes).map_err(|source| Error::Io { path: path.into(), source })
}

/// Reads the bytes for [`decode`]. Of a file that is no model, it reads only the start.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let failed = |source| Error::Io { path: path.into(), source };
    let mut file = File::open(path).map_err(failed)?;
    let mut bytes = Vec::new();
    file.by_ref().take(envelope::HEADER_LEN as u64).read_to_end(&mut bytes).map_err(failed)?;
    envelope::read_header(&bytes)?;
    file.read_to_end(&mut bytes).map_err(failed)?;
    Ok(bytes)
}

fn batches(trees: &[Tree]) -> Vec<&[Tree]> {
    let mut nodes = 0;
    let fills_section = |tree: &Tree| {
        nodes = if nodes >= SECTION_NODES { 0 } else { nodes } + tree.nodes.len();
        nodes >= SECTION_NODES
    };
    trees.split_inclusive(fills_section).collect()
}
