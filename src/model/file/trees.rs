//! A tree model in a file: a section for all but its trees, and then sections of whole trees.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::derived::Item;
use super::malformed;
use super::section::{self, Section};
use crate::data::{Background, Schema};
use crate::error::{Error, Result};
use crate::loss::Link;
use crate::model::{Combination, Model};
use crate::runtime::Workers;
use crate::tree::Tree;

/// A section takes whole trees until it has this many nodes, where so many values count as one.
const SECTION_SIZE: usize = 1 << 13;
const VALUES_PER_NODE: usize = 32;

#[derive(Serialize, Deserialize)]
pub struct Head {
    pub schema: Arc<Schema>,
    pub derived: Vec<Item>,
    pub link: Link,
    pub base_scores: Vec<f64>,
    pub extras: Vec<Extra>,
}

/// What only some models have. A variant is stored as its position, so new ones go last, and
/// earlier files then stay valid. The same holds for the kinds of derived column in [`Item`].
#[derive(Serialize, Deserialize)]
pub enum Extra {
    Combination(Combination),
    Costs(Vec<f64>),
    /// That of the item at this place among the derived columns.
    Background(usize, Background),
}

impl Extra {
    pub fn list(combination: Combination, costs: Option<Vec<f64>>) -> Vec<Self> {
        [Self::Combination(combination)].into_iter().chain(costs.map(Self::Costs)).collect()
    }

    fn add_to(self, mut model: Model) -> Result<Model> {
        match self {
            Self::Combination(combination) => model.combined_by(combination),
            Self::Costs(costs) => model.with_costs(costs),
            Self::Background(place, background) => {
                let item = model.derived.get_mut(place);
                let item = item.ok_or_else(|| Error::Value("a background has no column".into()))?;
                item.set_background(background);
                item.check_background(&model.schema).map(|()| model)
            }
        }
    }
}

pub fn pack(model: &Model, workers: Workers) -> Result<Vec<Vec<u8>>> {
    let mut extras = Extra::list(model.combination.clone(), model.costs.clone());
    for (place, item) in model.derived.iter().enumerate() {
        extras.extend(item.background().map(|own| Extra::Background(place, own.clone())));
    }
    let head = Head {
        schema: Arc::clone(&model.schema),
        derived: model.derived.iter().map(Item::of).collect(),
        link: model.link,
        base_scores: model.base_scores.clone(),
        extras,
    };
    let mut sections = workers.map(batches(&model.trees), section::pack_trees)?;
    sections.insert(0, section::pack(&head)?);
    Ok(sections)
}

pub fn unpack(head: Head, batches: &[Section], workers: Workers) -> Result<Model> {
    let Head { schema, derived, link, base_scores, extras } = head;
    let derived =
        derived.into_iter().map(Item::restore).collect::<Result<_>>().map_err(malformed)?;
    let trees = workers.map(batches, Section::unpack_trees)?.into_iter().flatten().collect();
    let model = Model::checked(schema, derived, link, base_scores, trees, workers)
        .and_then(|model| extras.into_iter().try_fold(model, |model, extra| extra.add_to(model)));
    workers.check()?;
    model.map_err(malformed)
}

pub fn batches(trees: &[Tree]) -> Vec<&[Tree]> {
    let size = |tree: &Tree| tree.nodes.len() + tree.values.len() / VALUES_PER_NODE;
    let mut total = 0;
    let fills_section = |tree: &Tree| {
        total = if total >= SECTION_SIZE { 0 } else { total } + size(tree);
        total >= SECTION_SIZE
    };
    trees.split_inclusive(fills_section).collect()
}
