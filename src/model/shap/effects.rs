//! What each source of a derived column did to that column's main effect in a row.
//!
//! The main effect is a step function: the model's expected output when only that column is known.
//! A few sources get their Shapley values of it, where an unknown source takes the values of the
//! column's [`Background`]. The terms of a long sum get their values times its slope.

use super::plan::{node_means, shares};
use crate::data::{Background, Derived, Table, Term};
use crate::model::Model;
use crate::tree::Rule;

/// For each source, its step through its quantiles. They form a lattice, so that the pairs of any
/// two sources' values are spread evenly.
const STRIDES: [usize; Background::MOST_SOURCES] = [1, 7, 13, 27];

#[derive(Clone, Default)]
pub struct MainEffect {
    /// The column's distinct thresholds, in increasing order.
    edges: Vec<f64>,
    /// Of shape (edges + 2, outputs): each interval between edges, and then a missing value.
    steps: Vec<f64>,
    n_outputs: usize,
}

impl MainEffect {
    /// One for each column of the model, which is empty unless the column `is_wanted`.
    pub fn of_columns(model: &Model, is_wanted: &[bool]) -> Vec<Self> {
        let n_outputs = model.n_outputs();
        let mut effects = vec![Self { n_outputs, ..Self::default() }; is_wanted.len()];
        for split in model.trees.iter().flat_map(|tree| tree.splits()) {
            if let (Rule::Below(edge), true) = (&split.rule, is_wanted[split.feature as usize]) {
                effects[split.feature as usize].edges.push(*edge);
            }
        }
        for effect in effects.iter_mut().filter(|effect| !effect.edges.is_empty()) {
            effect.edges.sort_unstable_by(f64::total_cmp);
            effect.edges.dedup();
            effect.steps = vec![0.0; (effect.edges.len() + 2) * n_outputs];
        }
        for tree in &model.trees {
            let (means, width) = (node_means(tree), tree.width());
            let mut parents = vec![0; tree.nodes.len()];
            for (node, split) in tree.nodes.iter().map(|node| &node.split).enumerate() {
                let Some(split) = split else { continue };
                let left = split.left as usize;
                parents[left..left + 2].fill(node);
                let effect = &mut effects[split.feature as usize];
                for child in (left..left + 2).filter(|_| is_wanted[split.feature as usize]) {
                    // Which values of the column lead to the child, and with what chance.
                    let (mut low, mut high, mut takes_missing) = (0, effect.edges.len() + 1, true);
                    let (mut at, mut chance) = (child, 1.0 / model.divisor());
                    while let (1.., Some(above)) = (at, &tree.nodes[parents[at]].split) {
                        let first = above.left as usize;
                        match above.rule {
                            Rule::Below(edge) if above.feature == split.feature => {
                                let cut = effect.interval(edge);
                                (low, high) = match at == first {
                                    true => (low, high.min(cut)),
                                    false => (low.max(cut), high),
                                };
                                takes_missing &= above.missing_left == (at == first);
                            }
                            _ => chance *= shares(tree, [first, first + 1])[at - first],
                        }
                        at = parents[at];
                    }
                    let missing = takes_missing.then_some(effect.edges.len() + 1);
                    for output in 0..width {
                        let change = means[child * width + output] - means[node * width + output];
                        for step in (low..high).chain(missing) {
                            effect.steps[step * n_outputs + tree.first_output + output] +=
                                chance * change;
                        }
                    }
                }
            }
        }
        effects
    }

    #[inline]
    fn interval(&self, value: f64) -> usize {
        match value.is_nan() {
            true => self.edges.len() + 1,
            false => self.edges.partition_point(|&edge| edge <= value),
        }
    }

    fn step(&self, interval: usize) -> &[f64] {
        &self.steps[interval * self.n_outputs..][..self.n_outputs]
    }

    /// The effect on each output.
    #[inline]
    pub fn at(&self, value: f64) -> &[f64] {
        self.step(self.interval(value))
    }

    /// Each term's part of the effect, into `parts` of shape (terms, outputs).
    ///
    /// A term's Shapley value is about its own value times the mean slope of the effect where the
    /// other terms' partial sums fall. Those lie around half of the sum, and are spread the wider
    /// the more the terms cancel. A triangle of that mean and variance stands in for them.
    pub fn divide_sum(&self, terms: &[Term], value_of: impl Fn(usize) -> f64, parts: &mut [f64]) {
        let values = Vec::from_iter(terms.iter().map(|term| term.value(value_of(term.feature))));
        let sum: f64 = values.iter().sum();
        let squares: f64 = values.iter().map(|value| value * value).sum();
        let edges = || self.edges.iter().enumerate().filter(|(_, edge)| edge.is_finite());
        // The column is centred, and its thresholds are some of its quantiles.
        let variance = edges().map(|(_, edge)| edge * edge).sum::<f64>() / self.edges.len() as f64;
        let reach = (6.0 * (squares / 2.0 + variance / 4.0 + sum * sum / 12.0)).sqrt();
        let mut slopes = vec![0.0; self.n_outputs];
        for (below, edge) in edges() {
            let density = (1.0 - (edge - sum / 2.0).abs() / reach).max(0.0) / reach;
            add_scaled(&mut slopes, density, self.step(below + 1));
            add_scaled(&mut slopes, -density, self.step(below));
        }
        for (value, parts) in values.iter().zip(parts.chunks_exact_mut(self.n_outputs)) {
            for (part, slope) in parts.iter_mut().zip(&slopes) {
                *part = Some(value * slope).filter(|part| part.is_finite()).unwrap_or(0.0);
            }
        }
    }
}

/// An item's columns in one row, with each proper subset of its sources known.
#[derive(Default)]
pub struct Coalitions {
    n_sources: usize,
    /// Of shape (sources, subsets, background). Subset `s` knows the sources in the bits of `s + 1`.
    inputs: Vec<f64>,
    /// Of shape (columns, subsets, background).
    values: Vec<f64>,
    keys: Vec<u64>,
    worths: Vec<f64>,
}

impl Coalitions {
    fn n_rows(&self) -> usize {
        ((1 << self.n_sources) - 2) * Background::SIZE
    }

    /// `sources` are the item's, and `background` its own.
    pub fn evaluate(
        &mut self,
        (item, sources, background): (&Derived, &[usize], &Background),
        table: &Table,
        value_of: impl Fn(usize) -> f64,
    ) {
        self.n_sources = sources.len();
        self.inputs.clear();
        for (place, typical) in background.by_source().enumerate() {
            let own = value_of(sources[place]);
            for known in 1..(1usize << sources.len()) - 1 {
                self.inputs.extend((0..Background::SIZE).map(|at| match known >> place & 1 {
                    1 => own,
                    _ => typical[at * STRIDES[place] % Background::SIZE],
                }));
            }
        }
        let (n_rows, inputs) = (self.n_rows(), &self.inputs);
        let place = |feature| sources.partition_point(|&source| source < feature);
        let source = |feature| &inputs[place(feature) * n_rows..][..n_rows];
        self.values.resize(item.width() * n_rows, 0.0);
        item.evaluate((table, 0..0), source, &mut self.keys, &mut self.values);
    }

    /// Each source's Shapley value of the effect of the column at `place`, whose value in the row
    /// is `own`, into `parts` of shape (sources, outputs).
    pub fn divide(&mut self, place: usize, own: f64, effect: &MainEffect, parts: &mut [f64]) {
        let (n, n_rows, n_outputs) = (self.n_sources, self.n_rows(), effect.n_outputs);
        // With no source known the effect is zero, by its definition.
        self.worths.clear();
        self.worths.resize(((1 << n) - 1) * n_outputs, 0.0);
        let subsets = self.values[place * n_rows..][..n_rows].chunks_exact(Background::SIZE);
        for (values, worths) in subsets.zip(self.worths.chunks_exact_mut(n_outputs).skip(1)) {
            for &value in values {
                add_scaled(worths, 1.0 / Background::SIZE as f64, effect.at(value));
            }
        }
        self.worths.extend_from_slice(effect.at(own));
        let factorial = |n: usize| (1..=n).product::<usize>() as f64;
        let worth = |known: usize| &self.worths[known * n_outputs..][..n_outputs];
        parts.fill(0.0);
        for (source, parts) in parts.chunks_exact_mut(n_outputs).enumerate() {
            for others in (0..1usize << n).filter(|others| others >> source & 1 == 0) {
                let size = others.count_ones() as usize;
                let weight = factorial(size) * factorial(n - size - 1) / factorial(n);
                add_scaled(parts, weight, worth(others | (1 << source)));
                add_scaled(parts, -weight, worth(others));
            }
        }
    }
}

#[inline]
pub fn add_scaled(totals: &mut [f64], factor: f64, values: &[f64]) {
    totals.iter_mut().zip(values).for_each(|(total, value)| *total += factor * value);
}
