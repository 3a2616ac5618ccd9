//! Combinations of features whose target statistics may say more than each feature does alone.

use super::Recipe;
use super::screening::{Candidates, Division, pairs};
use super::statistics::{Cells, key_part};
use super::view::TrainingView;
use crate::error::Result;
use crate::runtime::Workers;

const MOST_PARTS: usize = 3;
/// Trees cross so few cells well enough themselves.
const FEWEST_CELLS: usize = 32;

struct CrossedFeature {
    feature: usize,
    cells: Cells,
    is_discrete: bool,
}

pub struct Crosses(Vec<CrossedFeature>);

impl Crosses {
    pub fn new(view: &TrainingView<'_>, features: &[usize], workers: Workers) -> Result<Self> {
        let part = |&feature: &usize| {
            let (part, is_discrete) = key_part(view, feature);
            Ok(CrossedFeature { feature, cells: Cells::of_part(view, part)?, is_discrete })
        };
        workers.map(features, part).map(Self)
    }

    fn parts<'a>(&'a self, features: &'a [usize]) -> impl Iterator<Item = &'a CrossedFeature> {
        self.0.iter().filter(|part| features.contains(&part.feature))
    }

    fn cross(&self, features: &[usize]) -> Option<Recipe> {
        let n_cells = self.parts(features).map(|part| part.cells.keys.len());
        let n_cells = n_cells.fold(1, usize::saturating_mul);
        let ordered = self.parts(features).map(|part| part.feature);
        (n_cells >= FEWEST_CELLS).then(|| Recipe::Statistics(ordered.collect()))
    }
}

impl Candidates for Crosses {
    /// Statistics of rare combinations are noisy, so one that overlaps another still adds to it.
    const CLAIMED: f32 = 0.5;

    /// Trees follow a smooth pattern better than a grid does, so buckets come in only later.
    fn first(&self) -> Vec<Recipe> {
        let discrete = self.0.iter().filter(|part| part.is_discrete);
        let discrete: Vec<usize> = discrete.map(|part| part.feature).collect();
        pairs(&discrete).filter_map(|(&a, &b)| self.cross(&[a, b])).collect()
    }

    fn after(&self, chosen: &Recipe) -> Vec<Recipe> {
        let Recipe::Statistics(features) = chosen else { unreachable!("a candidate is a cross") };
        let others = self.0.iter().map(|part| part.feature).filter(|at| !features.contains(at));
        let longer = others.filter_map(|other| self.cross(&[features, &[other][..]].concat()));
        longer.filter(|_| features.len() < MOST_PARTS).collect()
    }

    fn divide(&self, recipe: &Recipe) -> Division {
        let Recipe::Statistics(features) = recipe else { unreachable!("a candidate is a cross") };
        let (mut keys, mut size) = (vec![0; self.0[0].cells.of_rows.len()], 1);
        for CrossedFeature { cells, .. } in self.parts(features) {
            let radix = cells.keys.len() as u64;
            let digits = keys.iter_mut().zip(&cells.of_rows);
            digits.for_each(|(key, &digit)| *key = *key * radix + u64::from(digit));
            size *= radix;
        }
        let Cells { of_rows, keys } = Cells::new(&keys, size);
        (of_rows, keys.len())
    }
}
