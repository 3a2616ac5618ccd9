//! The model file, which `docs/model-file.md` describes.
//!
//! A model always gives the same bytes. Any bytes give a valid model or an error that says what is
//! wrong with them, in memory bounded by a multiple of their length.

mod atomic;
mod attachment;
mod columns;
mod derived;
mod envelope;
mod planes;
mod section;
#[cfg(test)]
pub(super) mod tests;

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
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
use derived::Item;

/// A section takes whole trees until it has this many nodes, where so many values count as one.
const SECTION_SIZE: usize = 1 << 13;
const VALUES_PER_NODE: usize = 32;
/// The bytes read before the header is checked: all of a small file.
const FIRST_READ: usize = 1 << 14;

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

fn failed_at(path: &Path) -> impl Fn(io::Error) -> Error + Copy {
    |source| Error::Io { path: path.into(), source }
}

/// `metadata` is kept as it is, for the caller.
pub fn encode(model: &Model, metadata: &str, workers: Workers) -> Result<Vec<u8>> {
    Ok(parts(model, metadata, workers)?.concat())
}

/// Writes what [`encode`] gives, as [`write`] does.
pub fn save(model: &Model, metadata: &str, path: &Path, workers: Workers) -> Result<()> {
    atomic::replace(path, &parts(model, metadata, workers)?).map_err(failed_at(path))
}

fn parts(model: &Model, metadata: &str, workers: Workers) -> Result<Vec<Vec<u8>>> {
    let head = section::pack(&Head {
        metadata: metadata.into(),
        schema: Arc::clone(&model.schema),
        derived: model.derived.iter().map(Item::of).collect(),
        link: model.link,
        base_scores: model.base_scores.clone(),
        combination: model.combination.clone(),
        costs: model.costs.clone(),
    })?;
    let mut sections = workers.map(batches(&model.trees), section::pack_trees)?;
    sections.insert(0, head);
    Ok(envelope::seal(model.schema.format_version(), sections))
}

/// Returns the model and its metadata.
pub fn decode(bytes: &[u8], workers: Workers) -> Result<(Model, String)> {
    let mut sections = section::split(envelope::open(bytes)?)?.into_iter();
    let head = sections.next().ok_or_else(|| malformed("it is empty"))?;
    let Head { metadata, schema, derived, link, base_scores, combination, costs } =
        head.unpack()?;
    let derived =
        derived.into_iter().map(Item::restore).collect::<Result<_>>().map_err(malformed)?;
    let batches = workers.map(sections, |batch| batch.unpack_trees())?;
    let trees = batches.into_iter().flatten().collect();
    let model = Model::checked(schema, derived, link, base_scores, trees, workers)
        .and_then(|model| model.combined_by(combination))
        .and_then(|model| costs.into_iter().try_fold(model, Model::with_costs));
    workers.check()?;
    Ok((model.map_err(malformed)?, metadata))
}

/// Replaces the file at `path` all at once, or leaves it as it was.
pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    atomic::replace(path, &[bytes]).map_err(failed_at(path))
}

/// Reads the bytes for [`decode`]. Of a file that is no model, it reads only the start.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let failed = failed_at(path);
    let mut file = File::open(path).map_err(failed)?;
    let mut bytes = Vec::with_capacity(FIRST_READ);
    file.by_ref().take(FIRST_READ as u64).read_to_end(&mut bytes).map_err(failed)?;
    envelope::read_header(&bytes)?;
    if bytes.len() == FIRST_READ {
        file.read_to_end(&mut bytes).map_err(failed)?;
    }
    Ok(bytes)
}

/// Whether a model is one section's work, which more threads could not share.
pub fn is_quick_to_encode(model: &Model) -> bool {
    batches(&model.trees).len() < 2
}

pub fn is_quick_to_decode(bytes: &[u8]) -> bool {
    let body = bytes.get(envelope::HEADER_LEN..).unwrap_or_default();
    !section::split(body).is_ok_and(|head_and_trees| head_and_trees.len() > 2)
}

fn batches(trees: &[Tree]) -> Vec<&[Tree]> {
    let size = |tree: &Tree| tree.nodes.len() + tree.values.len() / VALUES_PER_NODE;
    let mut total = 0;
    let fills_section = |tree: &Tree| {
        total = if total >= SECTION_SIZE { 0 } else { total } + size(tree);
        total >= SECTION_SIZE
    };
    trees.split_inclusive(fills_section).collect()
}
